"""Merge all the answers that an id has been given into one, and find any that would be dropped."""

import json
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations import fingerprints, reading, repeats
from sslspark.annotations.answers import (
    NO_LABEL,
    NO_LINE,
    RANDOM,
    TEST,
    UNANSWERED,
    UNDONE,
    Annotations,
    Verdict,
    rivals,
    weigh,
)
from sslspark.annotations.classes import SKIPPED
from sslspark.annotations.fingerprints import Followed
from sslspark.annotations.outcomes import Changed, Conflict, Outcome, Report
from sslspark.annotations.reading import Meanings, RowIds, Unparsed
from sslspark.annotations.repeats import Overlap, Sheets
from sslspark.inputs.ids import shown
from sslspark.maths.arrays import Vector, scramble
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver

EXAMPLES = 3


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
    is_run: Vector  # by rank
    sheets: Sheets
    corrects: Vector  # by source
    shows_labels: Vector  # by source


class Merged(NamedTuple):
    """One label, or SKIPPED, for each id, whether or not a row has that id."""

    id: pa.Array
    label: Vector
    source: Vector
    role: Vector
    earlier: pa.Array  # a list of the other sheets' answers, each a label and a source

    @classmethod
    def none(cls, ids: pa.Array) -> "Merged":
        """With no rows, and with ids of this type."""
        numbers = np.empty(0, np.int32)
        return cls(ids[:0], numbers, numbers, numbers, _lists(numbers, numbers, numbers))


class Disputed(NamedTuple):
    """Rows on which two labellers disagree: `label` stands, and it has overruled `rival`."""

    id: pa.Array
    label: Vector
    rival: Vector


def merge(plan: Plan, runtime: Runtime, scanned: Messages) -> tuple[Messages, Outcome]:
    dealt = runtime.map(partial(reading.deal, plan.meanings, plan.partitions), scanned)
    followed: list[Followed] = []
    if plan.follows:
        dealt, _ = runtime.save(dealt, "dealt")
        follow = partial(fingerprints.follow, plan.partitions)
        found, reports = runtime.save(runtime.step(follow, plan.partitions, dealt), "followed")
        dealt = dealt.only(Annotations, RowIds, Unparsed) + found
        followed = reports.all(Followed)

    def step(plan: Plan, name: str) -> tuple[Messages, Inbox]:
        return runtime.save(runtime.step(partial(_merge, plan), plan.partitions, dealt), name)

    merged, reports = step(plan, "merged")
    if copies := repeats.copies(plan.sheets, reports):  # which takes all partitions to tell
        plan = plan._replace(sheets=plan.sheets.with_copies(copies))
        merged, reports = step(plan, "merged-copies")

    by_rank = "sent", "matched", "outdated", "left_out"
    sums: dict[str, Any] = {name: [0] * len(plan.is_run) for name in by_rank}
    sums["counts"] = [0] * plan.classes
    for report in reports.all(Report):
        for name, value in json.loads(report.sums).items():
            sums[name] = np.add(sums.get(name, 0), value).tolist()
    return merged, Outcome(
        **sums,
        dropped_example=max((each.dropped_example for each in reports.all(Report)), default=""),
        conflicts=[*reports.all(Conflict)[:1]],
        changes=[*reports.all(Changed)[:EXAMPLES]],
        followed=followed,
        sheet_of_source=plan.sheets.of_source.tolist(),
    )


def _merge(
    plan: Plan, inbox: Inbox[Annotations | RowIds | Unparsed]
) -> Sends[Merged | Disputed | Report | Conflict | Changed | Overlap]:
    for rank, count in inbox.all(Unparsed):
        if rank == plan.replaced:
            yield to_driver(Report.of(dropped=count))
        else:
            sent = count * (np.arange(len(plan.is_run)) == rank)
            yield to_driver(Report.of(sent=sent, unmatched=count))
    if Annotations not in inbox:
        return
    if not len((every := _without_undone(plan, inbox.joined(Annotations))).id):
        return
    code = pc.dictionary_encode(every.id, null_encoding="encode").indices.to_numpy()
    order = np.lexsort((~every.is_past, every.rank, code))
    is_replaced = every.rank[order] == plan.replaced
    own, replaced = order[~is_replaced], order[is_replaced]
    answers, row = take(every, own), code[own]
    yield from _conflict(answers, row)

    is_new = ~plan.is_run[answers.rank]
    yield from repeats.overlaps(plan.sheets, answers, row, is_new)
    verdict = weigh(answers, row, plan.sheets.of_source[answers.source], is_new)
    has_label = verdict.standing != NO_LINE
    merged = _merged(answers, row, verdict)
    yield send(inbox.partition, merged)

    is_known = _is_known(plan, answers.id, inbox)
    is_row = is_known[verdict.standing[has_label]]
    rival = rivals(answers, row, verdict, plan.classes)[has_label]
    is_disputed = (rival != NO_LABEL) & is_row & ~plan.shows_labels[merged.source]
    yield send(inbox.partition, take(Disputed(merged.id, merged.label, rival), is_disputed))

    changes = _changes(answers, row, verdict, is_new)
    for line in changes[:EXAMPLES]:
        first, second = answers.label[[verdict.replaces[line], line]]
        yield to_driver(Changed(answers.rank[line], shown(answers.id[line:]), first, second))

    def by_rank(these: Vector) -> Vector:
        return np.bincount(answers.rank[these & ~answers.is_past], minlength=len(plan.is_run))

    is_label, is_test = merged.label != SKIPPED, merged.role == TEST
    is_counted = is_label & ~is_test & (is_row | plan.keeps_strays)
    dropped = _dropped(plan, take(every, replaced), code[replaced], merged, has_label)
    yield to_driver(
        Report.of(
            counts=np.bincount(merged.label[is_counted], minlength=plan.classes),
            sent=by_rank(np.ones(len(row), bool)),
            matched=by_rank(is_known),
            outdated=by_rank(
                verdict.is_repeat & (answers.label != answers.label[verdict.standing[row]])
            ),
            left_out=by_rank(verdict.is_left_out & ~verdict.is_repeat & (answers.label >= 0)),
            unmatched=np.sum(is_label & ~is_row),
            skipped=np.sum(~is_label & ~is_test),
            random=np.sum(is_counted & (merged.role == RANDOM)),
            random_skipped=np.sum(~is_label & (merged.role == RANDOM)),
            tested=np.sum(is_test & is_row & is_label),
            unanswered=np.sum(is_test & is_row & ~is_label),
            changed=len(changes),
            disputed=np.sum(is_disputed),
            digest=_digest(take(merged, is_counted | (is_test & is_row))),
            dropped=len(dropped),
            dropped_example=shown(dropped) if len(dropped) else "",
        )
    )


def _without_undone(plan: Plan, answers: Annotations) -> Annotations:
    """A journal's rank follows that of its run, which may be the replaced one as well."""
    is_undone = answers.role == UNDONE
    for rank in np.unique(answers.rank[is_undone]):
        ids = answers.id.filter((answers.rank == rank) & (answers.role == UNDONE))
        is_saved = (answers.rank == rank - 1) | (answers.rank == plan.replaced)
        is_undone |= is_saved & pc.is_in(answers.id, ids).to_numpy(zero_copy_only=False)
    return take(answers, ~is_undone) if is_undone.any() else answers


def _merged(answers: Annotations, row: Vector, verdict: Verdict) -> Merged:
    has_label = verdict.standing != NO_LINE
    line, past = verdict.standing[has_label], verdict.is_remembered
    label = np.where(answers.label[line] == UNANSWERED, SKIPPED, answers.label[line])
    lengths = np.bincount(row[past], minlength=len(has_label))[has_label]
    earlier = _lists(lengths, answers.label[past], answers.source[past])
    ids = answers.id.take(line)
    return Merged(ids, label, answers.source[line], verdict.role[has_label], earlier)


def _lists(lengths: Vector, label: Vector, source: Vector) -> pa.Array:
    answers = pa.StructArray.from_arrays([label, source], ["label", "source"])
    return pa.ListArray.from_arrays(np.r_[0, np.cumsum(lengths)].astype(np.int32), answers)


def _is_known(plan: Plan, ids: pa.Array, inbox: Inbox) -> Vector:
    if RowIds not in inbox:
        return np.full(len(ids), not plan.matches_rows)
    row_ids = inbox.joined(RowIds).id
    labelled = row_ids.filter(pc.is_in(row_ids, ids))  # hashes the labels, which are few
    return pc.is_in(ids, labelled).to_numpy(zero_copy_only=False)


def _changes(answers: Annotations, row: Vector, verdict: Verdict, is_new: Vector) -> Vector:
    """For each row, the first answer that turned one class into another.

    What a run says over the rows' own column is no news: it made those corrections before.
    """
    lines = np.flatnonzero((verdict.replaces != NO_LINE) & (answers.label >= 0))
    before = verdict.replaces[lines]
    differs = (answers.label[before] >= 0) & (answers.label[before] != answers.label[lines])
    lines = lines[differs & (is_new[lines] | ~is_new[before])]
    return lines[np.unique(row[lines], return_index=True)[1]]


def _digest(merged: Merged) -> int:
    """Unlike `keys.digest`, those of partitions add up, as the rest of a Report does."""
    content = merged.label + (merged.role.astype(np.int64) << 16)
    return int(np.sum(scramble(keys.hashes(merged.id) + content) >> 32))


def _conflict(answers: Annotations, row: Vector) -> Sends[Conflict]:
    """One id that has two labels in one source. They are sorted by id and then by source."""
    lines = np.flatnonzero(~answers.is_past & (answers.label != UNANSWERED))
    is_twice = (np.diff(row[lines]) == 0) & (np.diff(answers.rank[lines]) == 0)
    for place in np.flatnonzero(is_twice & (np.diff(answers.label[lines]) != 0))[:1]:
        line, (first, second) = lines[place], sorted(answers.label[lines[place : place + 2]])
        yield to_driver(Conflict(answers.rank[line], shown(answers.id[line:]), first, second))


def _dropped(plan: Plan, old: Annotations, row: Vector, now: Merged, has_label: Vector) -> pa.Array:
    """The ids whose labels in the replaced run are neither kept nor corrected.

    An answer that the run has overruled corrects nothing: it is an old sheet's.
    """
    size = max(row.max(initial=0) + 1, len(has_label))
    label, corrects = np.full(size, NO_LABEL), np.zeros(size, bool)
    labelled = np.flatnonzero(has_label)
    label[labelled], corrects[labelled] = now.label, plan.corrects[now.source]
    corrects[row[old.is_past & (old.label == label[row])]] = False
    is_kept = (label[row] == old.label) | ((old.label == SKIPPED) & (label[row] == NO_LABEL))
    return old.id.filter(~(old.is_past | is_kept | corrects[row]))
