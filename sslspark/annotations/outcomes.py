"""What merging has found: refuse to lose or misplace a label, and say which were left out."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sslspark.annotations import classes, reading
from sslspark.annotations.fingerprints import Followed
from sslspark.annotations.sources import Source
from sslspark.errors import InputError

log = logging.getLogger(__name__)


class Example(NamedTuple):
    """An id, and the two labels that it has had."""

    rank: int
    id: str
    first: int
    second: int


class Conflict(Example):
    """Both are in one source."""


class Changed(Example):
    """The second has overruled the first."""


class Report(NamedTuple):
    """`sums` is JSON: a partition's part of some of the Outcome's numbers."""

    sums: str
    dropped_example: str = ""

    @classmethod
    def of(cls, dropped_example: str = "", **sums: Any) -> "Report":
        plain = {name: np.asarray(value).tolist() for name, value in sums.items()}
        return cls(json.dumps(plain), dropped_example)


@dataclass(frozen=True)
class Outcome:
    conflicts: list[Example]
    changes: list[Example]
    followed: list[Followed]
    sheet_of_source: list[int]
    dropped_example: str
    counts: list[int]  # by class, of the labels that spread
    sent: list[int]  # by rank, as are the next three
    matched: list[int]
    outdated: list[int]  # lines that repeat an answer which has been corrected since
    left_out: list[int]  # test labels on rows that have a label
    unmatched: int = 0  # labelled ids that are not among the rows
    skipped: int = 0
    random: int = 0
    random_skipped: int = 0
    tested: int = 0
    unanswered: int = 0
    changed: int = 0
    disputed: int = 0
    digest: int = 0  # of the labels that are on rows, with their ids and roles
    dropped: int = 0  # of the replaced run's labels


def check(
    outcome: Outcome,
    sources: Sequence[Source],
    replaced: Source | None,
    scanned: reading.Contents,
    names: list[Any],
    discard: bool,
) -> None:
    every = [*sources, *([replaced] if replaced else [])]
    _refuse_conflicts(outcome, every, names)
    gone = _check_followed(outcome, every, len(sources) if replaced else None, discard)
    _refuse_unmatched(outcome, sources, scanned)
    if replaced and (dropped := outcome.dropped + gone):
        _refuse_dropping(replaced, dropped, outcome.dropped_example)
    _warn_of_unused(outcome, sources)


def _refuse_conflicts(outcome: Outcome, sources: list[Source], names: list[Any]) -> None:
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


def _check_followed(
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


def _refuse_unmatched(
    outcome: Outcome, sources: Sequence[Source], scanned: reading.Contents
) -> None:
    for rank, source in enumerate(sources):
        if outcome.sent[rank] and not (outcome.matched[rank] or source.has_known_ids):
            raise InputError(
                f"labels need the ids of the rows, but no id in {source.name} matches: it has "
                f"{scanned.examples[rank]}, and the rows have {scanned.row_example}. "
                "Check --id-col."
            )


def _refuse_dropping(replaced: Source, count: int, example: str) -> None:
    example = f", as for id {example}" if example else ""
    raise InputError(
        f"a fresh start must not lose labels, but this one would drop {count:,} that "
        f"{replaced.name} was given{example}. Keep them with --labels {replaced.name}, or let "
        "them go with --discard-labels."
    )


def _warn_of_unused(outcome: Outcome, sources: Sequence[Source]) -> None:
    for source, outdated, left_out in zip(
        sources, outcome.outdated, outcome.left_out, strict=False
    ):
        if outdated and not source.once:
            message = (
                "%s was taken in before, so corrections made since then stand, on %s of its rows. "
                "To undo one, give that line alone, in a new file"
            )
            log.warning(message, source.name, f"{outdated:,}")
        if left_out:
            message = "the test sample leaves out rows that have a given label: %s of those in %s"
            log.warning(message, f"{left_out:,}", source.name)
