"""Sources of labels that do not suit the task or the run, or that say nothing."""

import logging
from collections.abc import Sequence
from typing import Any

from sslspark.annotations import classes
from sslspark.annotations.notations import NOTATIONS, Notation
from sslspark.annotations.sources import Source
from sslspark.errors import InputError, some
from sslspark.settings import MAX_LABELS, LabelSettings

log = logging.getLogger(__name__)


def refuse_for_task(
    task: str,
    sources: Sequence[Source],
    values: list[classes.ValueCounts],
    guesses: Sequence[Source],
) -> None:
    if guesses and not NOTATIONS[task].is_one_class:
        raise InputError(
            f"--guesses are weighed by how often they name a row's one class, but these labels are "
            f"{task}. Leave the guesses out, or give the model's output as a feature."
        )
    for source, own in zip(sources, values, strict=False):
        if len(own.counts) > MAX_LABELS:
            raise InputError(
                f"there may be at most {MAX_LABELS:,} different labels, but {source.name} has "
                "more. Label a sample of the rows, or round the values."
            )
        if source.task and task not in NOTATIONS[source.task].may_become:
            raise InputError(
                f"a run of {source.task} cannot be read as {task}, but {source.name} is one. Drop "
                "--task, or leave that run out."
            )


def refuse_strangers(
    sources: Sequence[Source],
    found: classes.Vocabulary,
    guessed: list[dict[str, int]],
    notation: Notation,
) -> None:
    """True labels that share no class with the run would only measure their spelling."""

    def named(*meanings: dict[str, int]) -> list[Any]:
        places = {place for meaning in meanings for place in meaning.values() if place >= 0}
        return notation.classes_among(found.names[place] for place in places)

    pairs = list(zip(sources, found.meaning, strict=True))
    own = named(*guessed, *(meaning for source, meaning in pairs if not source.is_test))
    for source, meaning in pairs:
        if source.is_test and own and (theirs := named(meaning)) and set(own).isdisjoint(theirs):
            raise InputError(
                f"true labels must name the run's classes ({some(own, 4)}), but {source.name} has "
                f"only others: {some(theirs, 4)}. Spell them as the run does, or name another "
                "column."
            )


def warn_of_idle_inputs(
    sources: Sequence[Source], found: classes.Vocabulary, settings: LabelSettings
) -> None:
    for source, meaning in zip(sources, found.meaning, strict=True):
        if not meaning and not (source.is_column or source.origins):
            log.warning("there is no label in %s", source.name)
    goes_on = any(source.origins for source in sources)
    if settings.unlabeled not in (None, "none") and not (found.unlabeled_matched or goes_on):
        log.warning("--unlabeled %s matches no label", settings.unlabeled)
