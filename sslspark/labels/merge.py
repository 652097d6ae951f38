"""Merge all the labels that an id has been given into one, and find any that would be dropped."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.inputs.ids import shown
from sslspark.labels import fingerprints, reading
from sslspark.labels.classes import SKIPPED
from sslspark.labels.fingerprints import Followed, Given, Marked
from sslspark.labels.reading import NO_LABEL, Meanings, RowIds, Unparsed
from sslspark.labels.rows import Fingerprints
from sslspark.maths.arrays import Vector, scramble
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take, to_driver


class Plan(NamedTuple):
    """`replaced` is the rank of the run that this one would replace. It gives no label.

    A label of that run's may be changed only by a source that `corrects`: one that it has not seen.
    """

    meanings: Meanings
    classes: int
    partitions: int
    follows: bool
    matches_rows: bool
    keeps_strays: bool
    replaced: int | None
    corrects: Vector


class Merged(NamedTuple):
    """One label, or SKIPPED, for each id, whether or not a row has that id."""

    id: pa.Array
    label: Vector
    source: Vector


class Conflict(NamedTuple):
    rank: int
    id: str
    first: int
    second: int


class Report(NamedTuple):
    counts: Vector  # by class
    sent: Vector  # by rank
    matched: Vector  # by rank
    unmatched: int
    skipped: int
    digest: int  # of the counted labels and their ids
    dropped: int
    dropped_example: str


@dataclass(frozen=True)
class Outcome:
    """The sum of all Reports."""

    counts: list[int]
    sent: list[int]
    matched: list[int]
    unmatched: int
    skipped: int
    digest: int
    dropped: int
    dropped_example: str
    conflicts: list[Conflict]
    followed: list[Followed]


def merge(plan: Plan, runtime: Runtime, scanned: Messages) -> tuple[Messages, Outcome]:
    dealt = runtime.map(partial(reading.deal, plan.meanings, plan.partitions), scanned)
    followed: list[Followed] = []
    if plan.follows:
        dealt, _ = runtime.save(dealt, "dealt")
        follow = partial(fingerprints.follow, plan.partitions)
        marked = dealt.only(Marked, Fingerprints)
        found, reports = runtime.save(runtime.step(follow, plan.partitions, marked), "followed")
        dealt = dealt.only(Given, RowIds, Unparsed) + found
        followed = reports.all(Followed)
    merged = runtime.step(partial(_merge, plan), plan.partitions, dealt)
    merged, reports = runtime.save(merged, "merged")

    parts = [_blank(plan), *reports.all(Report)]
    sums = {
        name: np.sum([getattr(part, name) for part in parts], axis=0).tolist()
        for name in Report._fields[:-1]
    }
    example = max(part.dropped_example for part in parts)
    conflicts = reports.all(Conflict)[:1]
    return merged, Outcome(**sums, dropped_example=example, conflicts=conflicts, followed=followed)


def _blank(plan: Plan) -> Report:
    by_rank = np.zeros(len(plan.meanings.labels), int)
    return Report(np.zeros(plan.classes, int), by_rank, by_rank, 0, 0, 0, 0, "")


def _merge(plan: Plan, inbox: Inbox) -> Iterator[Message]:
    blank = _blank(plan)
    ranks = len(plan.meanings.labels)
    for rank, count in inbox.all(Unparsed):
        if rank == plan.replaced:
            yield to_driver(blank._replace(dropped=count))
        else:
            sent = count * (np.arange(ranks) == rank)
            yield to_driver(blank._replace(sent=sent, unmatched=count))
    if Given not in inbox or not len((given := inbox.joined(Given)).id):
        return
    code = pc.dictionary_encode(given.id, null_encoding="encode").indices.to_numpy()
    order = np.lexsort((given.label, given.rank, code))
    given, code = take(given, order), code[order]
    is_replaced = given.rank == plan.replaced
    earlier, earlier_code = take(given, is_replaced), code[is_replaced]
    given, code = take(given, ~is_replaced), code[~is_replaced]
    yield from _conflict(given, code)

    known = np.full(len(code), not plan.matches_rows)
    if RowIds in inbox:
        row_ids = inbox.joined(RowIds).id
        labelled = row_ids.filter(pc.is_in(row_ids, given.id))  # hashes the labels, which are few
        known = pc.is_in(given.id, labelled).to_numpy(zero_copy_only=False)
    is_last = np.diff(code, append=-1) != 0
    latest, is_row = take(given, is_last), known[is_last]
    yield send(inbox.partition, Merged(latest.id, latest.label, latest.source))

    is_label = latest.label != SKIPPED
    is_counted = is_label & (is_row | plan.keeps_strays)
    dropped = _dropped(plan, earlier, earlier_code, latest, code[is_last])
    yield to_driver(
        Report(
            counts=np.bincount(latest.label[is_counted], minlength=plan.classes),
            sent=np.bincount(given.rank, minlength=ranks),
            matched=np.bincount(given.rank[known], minlength=ranks),
            unmatched=np.sum(is_label & ~is_row),
            skipped=np.sum(~is_label),
            digest=_digest(take(latest, is_counted)),
            dropped=len(dropped),
            dropped_example=shown(dropped) if len(dropped) else "",
        )
    )


def _digest(given: Given) -> int:
    """Unlike `keys.digest`, those of partitions add up, as the rest of a Report does."""
    return int(np.sum(scramble(keys.hashes(given.id) + given.label) >> 32))


def _conflict(given: Given, code: Vector) -> Iterator[Message]:
    """One id that has two labels in one source. They are sorted by id and then by source."""
    is_repeat = (np.diff(code) == 0) & (np.diff(given.rank) == 0)
    for row in np.flatnonzero(is_repeat & (np.diff(given.label) != 0))[:1]:
        first, second = given.label[row : row + 2]
        yield to_driver(Conflict(given.rank[row], shown(given.id[row:]), first, second))


def _dropped(
    plan: Plan, earlier: Given, earlier_code: Vector, now: Given, code: Vector
) -> pa.Array:
    """The ids whose labels in the replaced run are neither kept nor corrected."""
    size = max(earlier_code.max(initial=0), code.max(initial=0)) + 1
    label, corrects = np.full(size, NO_LABEL), np.zeros(size, bool)
    label[code], corrects[code] = now.label, plan.corrects[now.source]
    label, corrects = label[earlier_code], corrects[earlier_code]
    is_kept = (label == earlier.label) | ((earlier.label == SKIPPED) & (label == NO_LABEL))
    return earlier.id.filter(~(is_kept | corrects))
