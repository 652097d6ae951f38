"""Which labels a run has: the rows' own or an earlier run's, and then those in files."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.annotations import classes, merge, outcomes, reading, repeats
from sslspark.annotations import guesses as guessing
from sslspark.annotations.answers import GIVEN, NO_LABEL, TEST, UNANSWERED
from sslspark.annotations.notations import NOTATIONS, Notation, task_of
from sslspark.annotations.reading import Meaning, Meanings
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import Source, class_array, entry_type, kind_of
from sslspark.annotations.spelling import class_text
from sslspark.errors import InputError, some
from sslspark.inputs.ids import IdFormat
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.tables import Table
from sslspark.settings import CLASSES, MAX_LABELS, TAGS, VALUES, LabelSettings
from sslspark.store.format import LabelSource, ScoredManifest

log = logging.getLogger(__name__)

INFERRED = {classes.TEXT: pa.string(), classes.WHOLE: pa.int64(), classes.TRUTH: pa.bool_()}
BYTES_PER_ID = 128  # while it is being matched


@dataclass(frozen=True)
class Labels:
    """Merged, in `partitions` by the hash of their ids. Each label is a place in `names`."""

    messages: Messages  # Merged and Disputed, and with any guesses Guessed
    partitions: int
    names: list[Any]
    texts: list[str]  # of the names, and then of classes that only overruled answers have
    type: pa.DataType
    sources: list[LabelSource]
    id_format: IdFormat
    outcome: outcomes.Outcome
    declared: list[Any]
    unlabeled: Any
    retired: dict[str, str]
    readings: list[str]
    guess_sources: list[str]
    is_class: list[bool]  # for each name: some row has it as a label that spreads, or as a guess
    task: str = CLASSES

    @property
    def digest(self) -> int:
        """Of the labels that are on rows, with their ids and their roles."""
        return self.outcome.digest

    @property
    def notation(self) -> Notation:
        return NOTATIONS[self.task]

    @cached_property
    def _by_class(self) -> dict[Any, int]:
        counts = Counter[Any]()
        for name, count in compress(
            zip(self.names, self.outcome.counts, strict=True), self.is_class
        ):
            for each in self.notation.classes_in(name):
                counts[each] += count
        return dict(sorted(counts.items()))

    @property
    def classes(self) -> list[Any]:
        """Or the tags. Values have none."""
        return list(self._by_class)

    @property
    def counts(self) -> list[int]:
        """Of the rows with each of those."""
        return list(self._by_class.values())

    @property
    def total(self) -> int:
        """The rows with a label that spreads."""
        return sum(self.outcome.counts)

    @property
    def is_placed(self) -> list[bool]:
        """For each name. A test row's tags or value are of use even if no other row has them."""
        return self.is_class if self.task == CLASSES else [True] * len(self.names)

    @cached_property
    def placed(self) -> pa.Array:
        """Once a label is on a vertex, it is a place in this column."""
        return class_array(list(compress(self.names, self.is_placed)), self.type)

    @property
    def unused(self) -> list[Any]:
        return [name for name in self.declared if name not in self._by_class]

    @property
    def kind(self) -> str:
        return kind_of(entry_type(self.type))


def id_partitions(runtime: Runtime, rows: int) -> int:
    return max(1, ceil(rows * BYTES_PER_ID / runtime.partition_bytes))


def gather(
    runtime: Runtime,
    rows: TargetRows,
    sources: Sequence[Source],
    settings: LabelSettings,
    replaced: Source | None = None,
    discard: bool = False,
    guesses: Sequence[Source] = (),
    open_world: bool = False,
) -> Labels:
    """A later source corrects an earlier one.

    It refuses to lose labels that were added to the `replaced` run and, unless told to `discard`
    them, labels whose numbered rows are gone.
    """
    every = [*sources, *([replaced] if replaced else [])]
    follows = rows.identity is not None and any(source.has_fingerprints for source in every)
    every = every if follows else [_by_id_alone(source) for source in every]
    more = [rows.identity.scan(runtime)] if rows.identity and follows else []
    task = settings.task or next((source.task for source in sources if source.task), None)
    most = [_most_labels(source, task) for source in every]
    scanned = reading.scan(runtime, rows, every, most, *more)
    whole = zip(scanned.values[: len(sources)], most, strict=False)
    task = task or task_of([values for values, limit in whole if len(values.counts) <= limit])
    _refuse_misfits(task, sources, scanned.values, guesses)
    notation = NOTATIONS[task]

    guessed = guessing.scan(runtime, guesses) if guesses else None

    own = [*scanned.values[: len(sources)], *(guessed.values if guessed else [])]
    retired = {old: new for source in sources for old, new in source.retired.items()}
    new = [*settings.new_class, *(name for source in sources for name in source.new_classes)]
    settings = replace(settings, new_class=new)
    by_name = rows.has_text and not guessed
    found = notation.resolve(own, rows.table.rows, settings, retired, open_world, by_name)
    label_type = notation.type(_class_type([*sources, *guesses], found, notation))
    guess_meanings = found.meaning[len(sources) :]
    found = found._replace(meaning=found.meaning[: len(sources)])

    if not open_world:
        _refuse_strangers(sources, found, guess_meanings, notation)
    recorded, origins = repeats.record(sources, scanned.digests, rows.table.rows)
    pairs = zip(sources, origins, strict=True)
    remembered = {int(place) for source, places in pairs if source.origins for place in places}
    seen = set()
    if replaced:
        origins.append(np.array([NO_LABEL if o.is_column else 0 for o in replaced.origins]))
        seen = {origin.digest for origin in replaced.origins}
    meanings, texts = _meanings(every, scanned, found, origins, rows.table.rows)
    size = rows.table.rows + sum(source.table.rows for source in [*every, *guesses] if source.table)
    plan = merge.Plan(
        meanings,
        classes=len(found.names),
        partitions=id_partitions(runtime, size),
        follows=follows,
        matches_rows=any(source.needs_matching for source in every),
        keeps_strays=rows.are_vertices,
        replaced=len(sources) if replaced else None,
        is_run=np.array([bool(source.origins) for source in every], bool),
        sheets=repeats.sheets_of(recorded, remembered),
        corrects=np.array([not o.is_column and o.digest not in seen for o in recorded], bool),
        shows_labels=np.array([origin.shows_labels for origin in recorded], bool),
    )
    work = partial(merge.merge, plan)
    merged, outcome = runtime.run(
        work, scanned.messages, "labels", size * BYTES_PER_ID, outcomes.Outcome
    )

    outcomes.refuse_conflicts(outcome, every, found.names)
    dropped = outcome.dropped + outcomes.check_followed(outcome, every, plan.replaced, discard)
    outcomes.refuse_unmatched(outcome, sources, scanned)
    if replaced and dropped:
        outcomes.refuse_dropping(replaced, dropped, outcome.dropped_example)
    outcomes.warn_of_unused(outcome, sources)
    _warn_of_idle_inputs(sources, found, settings)
    if guessed:
        deal = partial(guessing.deal, guess_meanings, scanned.id_format, plan.partitions)
        merged += runtime.map(deal, guessed.messages)
    is_guessed = {place for meaning in guess_meanings for place in meaning.values()}
    if by_name and found.kind == classes.TEXT:
        named = set(notation.alone(found.declared))
        is_guessed = {place for place, name in enumerate(found.names) if name in named}
    return Labels(
        messages=merged,
        partitions=plan.partitions,
        names=found.names,
        texts=texts,
        type=label_type,
        sources=repeats.with_sheets(recorded, outcome.sheet_of_source),
        id_format=scanned.id_format,
        outcome=outcome,
        declared=found.declared,
        unlabeled=found.unlabeled,
        retired=found.renaming.retired,
        readings=[source.reading for source in [*sources, *guesses] if source.reading],
        guess_sources=guessed.sources if guessed else [],
        is_class=[count > 0 or place in is_guessed for place, count in enumerate(outcome.counts)],
        task=task,
    )


def _most_labels(source: Source, task: str | None) -> int:
    """Distinct ones. Lists, and sheets that may hold them, can still turn out to be tags."""
    if task is None and (source.in_lists or source.type is None):
        return MAX_LABELS
    return max(NOTATIONS[each or CLASSES].most for each in (task, source.task))


def _refuse_misfits(
    task: str, sources: Sequence[Source], values: list[classes.Values], guesses: Sequence[Source]
) -> None:
    if guesses and task != CLASSES:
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
        if source.task == TAGS != task or (source.task, task) == (VALUES, TAGS):
            raise InputError(
                f"a run of {source.task} cannot be read as {task}, but {source.name} is one. Drop "
                "--task, or leave that run out."
            )


def gather_beside(
    runtime: Runtime,
    rows: TargetRows,
    source: Source,
    run: ScoredManifest,
    scored: Table,
    to_spread: LabelSettings | None = None,
) -> Labels:
    """Labels that are no part of a run, such as the truth, read as the run's own would be.

    Their `names` include all the run's classes. A placeholder or another spelling of a class is
    read for what it most likely is, unless they are `to_spread` with these settings. Of a source
    that `is_test`, a blank line is Merged too, as SKIPPED.
    """
    known = Source(
        "the run",
        None,
        entry_type(scored.type_of("prediction")),
        origins=[LabelSource("")],
        values=dict.fromkeys(map(class_text, NOTATIONS[run.task].alone(run.classes)), 0),
        retired=run.retired,
        task=run.task,
    )
    sources = [known, replace(source, is_aside=to_spread is None)]
    settings = to_spread or LabelSettings(unlabeled=run.settings.get("unlabeled"))
    return gather(runtime, rows, sources, settings, open_world=bool(run.settings.get("open")))


def require_classes(labels: Labels, open_world: bool) -> None:
    if not (labels.classes or labels.total):
        places = " or ".join(source.name for source in labels.sources) or "a column called 'label'"
        raise InputError(
            f"some rows need a label, but there is none in {places}. Name the column with "
            "--label-col, or give a file with --labels or --guesses. For text, --classes is enough."
        )
    if labels.task == CLASSES and len(labels.classes) < 2 and not open_world:
        raise InputError(
            f"there must be labels for at least two classes, but all are of one class, "
            f"{some(labels.classes)}. Label some rows of another class, "
            "or give --open to find more rows like these."
        )


def _by_id_alone(source: Source) -> Source:
    if source.table is None or not source.has_fingerprints:
        return source
    kept = [name for name in source.table.names if name != "fingerprint"]
    return replace(source, table=source.table.only(kept))


def _meanings(
    sources: Sequence[Source],
    scanned: reading.Contents,
    found: classes.Classes,
    origins: list[Vector],
    rows: int,
) -> tuple[Meanings, list[str]]:
    """Also gives the text of each place: the classes, and then those that only past answers have.

    The last of the `sources` may be a replaced run, which had no say in the classes.
    """
    places = {class_text(name): place for place, name in enumerate(found.names)}

    def place_of(text: str) -> int:
        name = found.renaming.label(text)
        return places.setdefault(name, len(places)) if name else classes.SKIPPED

    taken = [origin for source in sources[: len(found.meaning)] for origin in source.origins]
    meanings = []
    for rank, (source, values) in enumerate(zip(sources, scanned.values, strict=True)):
        if rank < len(found.meaning):
            labels = found.meaning[rank]
        else:
            labels = {text: place_of(text) for text in values.counts}
        # Where most of all the rows are blank, the file is a column, and those were never drawn.
        blanks = sum(count for text, count in values.counts.items() if text not in labels)
        past = sorted(scanned.past[rank].keys() - values.counts.keys())
        meaning = Meaning(
            labels=labels | {text: place_of(text) for text in past},
            origins=origins[rank],
            blank=UNANSWERED if source.is_test and 2 * blanks <= rows else NO_LABEL,
            role=TEST if source.is_test else GIVEN,
            is_past=repeats.is_taken_in(source, scanned.digests[rank], taken),
        )
        meanings.append(meaning)
    return Meanings(meanings, scanned.id_format), list(places)


def _class_type(sources: list[Source], found: classes.Classes, notation: Notation) -> pa.DataType:
    """The first source's own type, unless a sheet has added a class that does not fit it."""
    used = (source for source, meaning in zip(sources, found.meaning, strict=True) if meaning)
    typed = (source.type for source in used if source.kind == found.kind)
    label_type: pa.DataType = next(typed, INFERRED[found.kind])
    names = _classes_in(found.names, notation)
    if not (names and pa.types.is_integer(label_type)):
        return label_type
    limit = 2 ** (label_type.bit_width - 1)
    return label_type if -limit <= names[0] <= names[-1] < limit else pa.int64()


def _classes_in(names: Sequence[Any], notation: Notation) -> list[Any]:
    return sorted({each for name in names for each in notation.classes_in(name)})


def _refuse_strangers(
    sources: Sequence[Source],
    found: classes.Classes,
    guessed: list[dict[str, int]],
    notation: Notation,
) -> None:
    """True labels that share no class with the run would only measure their spelling."""

    def named(*meanings: dict[str, int]) -> list[Any]:
        places = {place for meaning in meanings for place in meaning.values() if place >= 0}
        return _classes_in([found.names[place] for place in places], notation)

    pairs = list(zip(sources, found.meaning, strict=True))
    own = named(*guessed, *(meaning for source, meaning in pairs if not source.is_test))
    for source, meaning in pairs:
        if source.is_test and own and (theirs := named(meaning)) and set(own).isdisjoint(theirs):
            raise InputError(
                f"true labels must name the run's classes ({some(own, 4)}), but {source.name} has "
                f"only others: {some(theirs, 4)}. Spell them as the run does, or name another "
                "column."
            )


def _warn_of_idle_inputs(
    sources: Sequence[Source], found: classes.Classes, settings: LabelSettings
) -> None:
    for source, meaning in zip(sources, found.meaning, strict=True):
        if not meaning and not (source.is_column or source.origins):
            log.warning("there is no label in %s", source.name)
    goes_on = any(source.origins for source in sources)
    if settings.unlabeled not in (None, "none") and not (found.unlabeled_matched or goes_on):
        log.warning("--unlabeled %s matches no label", settings.unlabeled)
