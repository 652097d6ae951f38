"""What merging has found: refuse to lose or misplace a label, and say which were left out."""

import logging
from collections.abc import Sequence
from typing import Any

from sslspark.errors import InputError
from sslspark.labels import classes, reading
from sslspark.labels.merge import Outcome
from sslspark.labels.sources import Source

log = logging.getLogger(__name__)


def refuse_conflicts(outcome: Outcome, sources: list[Source], names: list[Any]) -> None:
    for rank, id_, *labels in outcome.conflicts:
        if sources[rank].is_column:
            raise InputError(
                f"every row needs an id of its own, but id {id_} occurs twice or more. "
                "Drop the repeats, or name another column with --id-col."
            )
        first, second = ("?" if label == classes.SKIPPED else names[label] for label in labels)
        raise InputError(
            f"an id may have one label in a file, but in {sources[rank].name} id {id_} has both "
            f"{first!r} and {second!r}. Remove one."
        )


def check_followed(
    outcome: Outcome, sources: list[Source], replaced: int | None, discard: bool
) -> int:
    """Gives how many of the replaced run's labels are for rows that are gone."""
    gone = 0
    for rank in sorted({each.rank for each in outcome.followed}):
        name = sources[rank].name
        own = [each for each in outcome.followed if each.rank == rank]
        moved, lost = sum(each.moved for each in own), sum(each.lost for each in own)
        if rank == replaced:
            gone = lost
        elif lost and not discard:
            example = next(each.example for each in own if each.lost)
            raise InputError(
                f"a label must land on the row that it was meant for, but {lost:,} in {name}, as "
                f"for row {example}, are for features that no row has now. Give the rows as they "
                "were, or add --discard-labels to go on without those."
            )
        elif lost or moved:
            message = "the rows have changed since %s: %d labels followed theirs, and %d have none"
            log.warning(message, name, moved, lost)
    return gone


def refuse_unmatched(
    outcome: Outcome, sources: Sequence[Source], scanned: reading.Contents
) -> None:
    for rank, source in enumerate(sources):
        if outcome.sent[rank] and not outcome.matched[rank]:
            raise InputError(
                f"labels need the ids of the rows, but no id in {source.name} matches: it has "
                f"{scanned.examples[rank]}, and the rows have {scanned.row_example}. "
                "Check --id-col."
            )


def refuse_dropping(replaced: Source, count: int, example: str) -> None:
    example = f", as for id {example}" if example else ""
    raise InputError(
        f"a fresh start must not lose labels, but this one would drop {count:,} that "
        f"{replaced.name} was given{example}. Keep them with --labels {replaced.name}, or let "
        "them go with --discard-labels."
    )


def warn_of_unused(outcome: Outcome, sources: Sequence[Source]) -> None:
    for source, outdated, left_out in zip(
        sources, outcome.outdated, outcome.left_out, strict=False
    ):
        if outdated and not source.once:
            log.warning(
                "%s was taken in before, and %s of its labels have been corrected since. The "
                "corrections stand: to undo one, give that line alone, in a new file",
                source.name,
                f"{outdated:,}",
            )
        if left_out:
            message = "%s rows of %s are left out of the test sample, since they have a given label"
            log.warning(message, f"{left_out:,}", source.name)
