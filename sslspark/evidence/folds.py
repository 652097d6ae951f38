"""From labelled rows to seeds: one label for a vertex, and each class shared evenly among folds."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import Votes
from sslspark.maths.arrays import NONE, Vector, rank_in_run, scramble
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, scatter, send, stack, take, to_driver, to_owners

GATHERED = 2**20  # labels of one class that a task puts in order


class Labelled(NamedTuple):
    """The vertex and the class of each labelled row. Copies repeat a vertex."""

    vertex: Vector
    label: Vector


class Drawn(Labelled):
    """Those of the Labelled rows that were drawn at random, and as SKIPPED any that got a `?`."""


class Tested(NamedTuple):
    """The test sample, which never spreads.

    A label is NONE if the row's true class has no label, and SKIPPED if the row has no answer.
    """

    vertex: Vector
    label: Vector
    sheet_order: Vector


class Seeds(NamedTuple):
    """Labelled vertices. A class's labels have consecutive turns, which start at its number."""

    vertex: Vector
    label: Vector
    turn: Vector


class ClassCounts(NamedTuple):
    counts: Vector


def take_turns(runtime: Runtime, plan: Plan, labelled: Messages) -> tuple[Messages, Vector]:
    """Each shard's Seeds, and how many each class has."""
    shards = plan.layout.shards
    by_class = runtime.step(partial(_one_for_each_vertex, shards), shards, labelled)
    seeds, reports = runtime.save(runtime.step(partial(_turns, plan), shards, by_class), "seeds")
    counts = (each.counts for each in reports.all(ClassCounts))
    return seeds, sum(counts, np.zeros(plan.columns, int))


def samples_all(plan: Plan, given: Vector) -> bool:
    """Whether the sample has every label, for these counts of them."""
    most = min(plan.labels_of_a_class, GATHERED // plan.layout.shards)
    return bool(plan.class_stride == 1 and given.max() <= most)


def count_votes(labelled: Labelled, drawn: Labelled, watched: Vector) -> Votes:
    """Of the labelled rows at these vertices, and of all those that were drawn."""
    rows = stack([take(labelled, np.isin(labelled.vertex, watched)), drawn])
    is_drawn = np.arange(len(rows.vertex)) >= len(rows.vertex) - len(drawn.vertex)
    pairs, pair = np.unique(np.column_stack(rows), axis=0, return_inverse=True)
    counts = (np.bincount(pair.ravel()[each], None, len(pairs)) for each in (~is_drawn, is_drawn))
    return Votes._make([*pairs.T, *counts])


def _one_for_each_vertex(partitions: int, inbox: Inbox[Labelled]) -> Sends[Labelled | Seeds]:
    """Where copies disagree, the commonest label stands. Each class then comes together.

    Past its share of GATHERED, a shard gives a class's labels their turns itself.
    """
    pairs, votes = np.unique(np.column_stack(inbox.joined(Labelled)), axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-votes, pairs[:, 0]))]
    vertex, label = labelled = _shuffled(Labelled(*pairs[np.r_[True, np.diff(pairs[:, 0]) != 0]].T))
    rank = rank_in_run(label)
    is_late = rank >= max(2, GATHERED // partitions)
    yield send(inbox.partition, take(Seeds(vertex, label, GATHERED + rank + label), is_late))
    labelled = take(labelled, ~is_late)
    yield from scatter(labelled.label % partitions, labelled)


def _shuffled(labelled: Labelled) -> Labelled:
    """By class, and at random within each."""
    return take(labelled, np.lexsort((scramble(labelled.vertex), labelled.label)))


def _turns(plan: Plan, inbox: Inbox[Labelled | Seeds]) -> Sends[Seeds | ClassCounts]:
    found = inbox.all(Seeds)
    if Labelled in inbox:
        vertex, label = _shuffled(inbox.joined(Labelled))
        # A class's only label is never held out: nothing would be left to vouch for it.
        turn = np.where(np.bincount(label)[label] > 1, rank_in_run(label) + label, NONE)
        found.append(Seeds(vertex, label, turn))
    seeds = stack(found)
    yield to_driver(ClassCounts(np.bincount(seeds.label, minlength=plan.columns)))
    yield from to_owners(plan.layout.starts, seeds._replace(turn=seeds.turn.astype(np.int32)))
