"""From labelled rows to seeds: one label for a vertex, and each class dealt evenly into folds."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sslspark.maths.arrays import Vector, groups, owner, rank_in_run, scramble
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, stack, take, to_driver
from sslspark.solve.blocks import NONE, Seeds
from sslspark.solve.spread import Job
from sslspark.store.format import Adjacency, Layout

GATHERED = 2**20  # labels of one class that a task deals


class Labelled(NamedTuple):
    """The vertex and the class of each labelled row. Copies repeat a vertex."""

    vertex: Vector
    label: Vector


class ClassCounts(NamedTuple):
    counts: Vector


def to_shards(layout: Layout, body: Any) -> Iterator[Message]:
    for shard, these in groups(owner(np.array(layout.starts), body.vertex)):
        yield send(shard, take(body, these))


def deal_seeds(runtime: Runtime, job: Job, messages: Messages) -> tuple[Messages, Vector]:
    """From Adjacency and Labelled to Adjacency and Seeds, and the number of each class's seeds."""
    shards = job.layout.shards
    dealt = runtime.step(partial(_one_for_each_vertex, shards), shards, messages.only(Labelled))
    seeds, reports = runtime.save(runtime.step(partial(_deal, job), shards, dealt), "seeds")
    given = sum((each.counts for each in reports.all(ClassCounts)), np.zeros(job.classes, int))
    return messages.only(Adjacency) + seeds, given


def _one_for_each_vertex(partitions: int, inbox: Inbox) -> Iterator[Message]:
    """Where copies disagree, the commonest label stands. Each class then comes together.

    Past its share of GATHERED, a shard deals a class's labels itself.
    """
    pairs, votes = np.unique(np.column_stack(inbox.joined(Labelled)), axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-votes, pairs[:, 0]))]
    vertex, label = labelled = _shuffled(Labelled(*pairs[np.r_[True, np.diff(pairs[:, 0]) != 0]].T))
    rank = rank_in_run(label)
    is_late = rank >= max(2, GATHERED // partitions)
    yield send(inbox.partition, take(Seeds(vertex, label, GATHERED + rank + label), is_late))
    labelled = take(labelled, ~is_late)
    for partition, these in groups(labelled.label % partitions):
        yield send(partition, take(labelled, these))


def _shuffled(labelled: Labelled) -> Labelled:
    """By class, and at random within each."""
    return take(labelled, np.lexsort((scramble(labelled.vertex), labelled.label)))


def _deal(job: Job, inbox: Inbox) -> Iterator[Message]:
    dealt = inbox.all(Seeds)
    if Labelled in inbox:
        vertex, label = _shuffled(inbox.joined(Labelled))
        # A class's only label is never held out: nothing would be left to vouch for it.
        deal = np.where(np.bincount(label)[label] > 1, rank_in_run(label) + label, NONE)
        dealt.append(Seeds(vertex, label, deal))
    seeds = stack(dealt)
    yield to_driver(ClassCounts(np.bincount(seeds.label, minlength=job.classes)))
    yield from to_shards(job.layout, seeds._replace(fold=seeds.fold.astype(np.int32)))
