"""Nearest neighbours across shards, in three steps: ask, answer, choose.

A query searches its own shard first, and then travels once to each other shard that may hold a
closer point. The same steps serve the stored points themselves and, for `predict`, new rows.
"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sslspark.graph.shards import ShardMap
from sslspark.maths.arrays import Matrix, Vector, groups, owner
from sslspark.maths.distances import Pairs, best
from sslspark.maths.index import AtHome, Index
from sslspark.runtime.base import Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Message, Sends, send, take
from sslspark.store.format import Points, Scale


@dataclass(frozen=True)
class Search:
    """How widely to look. Infinite slacks give exact neighbours.

    When new rows outnumber the stored ones, each shard is copied into several lanes, and partition
    `lane × shards + shard` serves it. To bound an inbox, queries may set out in several waves.
    """

    shard_map: ShardMap
    starts: Vector
    k: int
    shard_slack: float
    cell_slack: float
    waves: int = 1
    lanes: int = 1

    @property
    def shards(self) -> int:
        return len(self.starts) - 1

    @property
    def partitions(self) -> int:
        return self.shards * self.lanes

    def in_lane(self, partition: int, shard: int) -> int:
        """The partition that serves this shard in the lane of `partition`."""
        return partition - partition % self.shards + shard


class NewPoints(NamedTuple):
    """Points that are not in the index, at the partition of their home shard."""

    X: Matrix


class Queries(NamedTuple):
    """Some of the sender's rows, with how far to look for centres and for points."""

    row: Vector
    X: Matrix
    radius: Vector
    bound: Vector


class Near(NamedTuple):
    """The sender's `row` has the receiver's `point` among its k nearest."""

    point: Vector
    row: Vector
    d2: Vector
    sigma: Vector  # that row's distance to its k-th neighbour


def find_neighbours(
    runtime: Runtime, search: Search, indexes: Messages, new: Messages | None = None
) -> Messages:
    """Near, at the partition of each neighbour, and Scale, at that of each query.

    `indexes` are Points. Without NewPoints in `new`, the points query one another.
    """
    waves, queries = [], indexes if new is None else indexes + new
    for wave in range(search.waves):
        found = runtime.step(partial(_ask, search, wave, new is None), search.partitions, queries)
        found = runtime.step(partial(answer, search), search.partitions, found.once() + indexes)
        found = runtime.step(partial(choose, search), search.partitions, found.once())
        waves.append(runtime.save(found, f"neighbours-{wave}")[0])
    return total(waves)


def _ask(
    search: Search, wave: int, own: bool, inbox: Inbox[Points | NewPoints]
) -> Sends[Pairs | Queries]:
    if not (own or NewPoints in inbox):
        return
    index = Index(*inbox.one(Points))
    X = index.points if own else inbox.one(NewPoints).X
    first, end = len(X) * wave // search.waves, len(X) * (wave + 1) // search.waves
    if first < end:
        rows = np.arange(first, end, dtype=np.int32)
        yield from ask(search, inbox.partition, index, X[first:end], rows, own)


def ask(
    search: Search, partition: int, index: Index, X: Matrix, rows: Vector, own: bool
) -> Generator[Message[Pairs | Queries], None, AtHome]:
    """Search at home, and send Queries on. If the points are the index's `own`, X is its `rows`."""
    shard = partition % search.shards
    start, lists = index.around(X, search.k, search.cell_slack, rows if own else None)
    queries = Queries(rows, X, start.radius(search.cell_slack), lists.at(search.k - 1).d2)

    found = lists.pairs()
    vertex = found.col + np.int32(search.starts[shard])
    yield send(partition, Pairs(rows[found.row], vertex, found.d2))
    for other, these in search.shard_map.visits(X, shard, search.shard_slack * start.unit):
        yield send(search.in_lane(partition, other), take(queries, these))
    return start


def answer(search: Search, inbox: Inbox[Points | Pairs | Queries]) -> Sends[Pairs]:
    yield from (send(inbox.partition, found) for found in inbox.all(Pairs))
    if Queries not in inbox:
        return
    index, first = Index(*inbox.one(Points)), search.starts[inbox.partition % search.shards]
    queries = inbox.joined(Queries)
    found = index.search(queries.X, queries.radius, queries.bound, search.k)
    answers = Pairs(queries.row[found.row], found.col + np.int32(first), found.d2)
    asked = inbox.by_sender(Queries)
    ends = np.searchsorted(found.row, np.cumsum([0, *(len(own.row) for _, own in asked)]))
    for (sender, _), (start, end) in zip(asked, pairwise(ends), strict=True):
        yield send(sender, answers.where(slice(start, end)))


def choose(search: Search, inbox: Inbox[Pairs]) -> Sends[Scale | Near]:
    found = best(inbox.all(Pairs), search.k)
    counts = np.bincount(found.row)
    rows = np.flatnonzero(counts).astype(np.int32)
    ends, counts = np.cumsum(counts)[rows], counts[rows]
    sigma, closest = np.sqrt(found.d2[ends - 1]), np.sqrt(found.d2[ends - counts])
    yield send(inbox.partition, Scale(rows, sigma, closest))
    near = Near(found.col, found.row, found.d2, np.repeat(sigma, counts))
    for shard, these in groups(owner(search.starts, found.col)):
        own = take(near, these)
        point = own.point - np.int32(search.starts[shard])
        yield send(search.in_lane(inbox.partition, shard), own._replace(point=point))
