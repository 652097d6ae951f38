"""Nearest neighbours across shards, in three steps: ask, answer, choose.

A query searches its own shard first, and then travels once to each other shard that may hold a
closer point. The same steps serve the stored points themselves and, for `predict`, new rows. Where
the queries are points of the graph, the points that they meet on the way may adopt them too.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.graph.shards import ShardMap
from sslspark.maths.arrays import NONE, Matrix, Vector, groups, owner
from sslspark.maths.distances import Pairs, Shortlists, best
from sslspark.maths.index import AtHome, Index
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take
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
    vertex: Vector  # as which each may be adopted, or NONE


class Waiting(NamedTuple):
    """Queries that have not yet set out, with how far to look for shards."""

    row: Vector
    X: Matrix
    radius: Vector
    bound: Vector
    vertex: Vector
    margin: Vector


class Standing(NamedTuple):
    """The d² within which each of a shard's points adopts a visitor."""

    bound: Vector


Underway = Pairs | Queries | Waiting | Standing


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
    queries = indexes if new is None else indexes + new
    asked = runtime.step(partial(_ask, search, new is None), search.partitions, queries)
    return finish(runtime, search, indexes, asked)


def finish(runtime: Runtime, search: Search, indexes: Messages, asked: Messages) -> Messages:
    """As `find_neighbours`, from a step in which queries have searched at home and `set_out`."""
    for left in reversed(range(search.waves)):
        work = partial(_answer, search, left)
        asked = runtime.step(work, search.partitions, asked.once() + indexes)
        if left:
            asked, _ = runtime.save(asked, f"wave-{left}")
            runtime.drop(f"wave-{left + 1}")
    chosen = runtime.step(partial(_choose, search), search.partitions, asked.once())
    return runtime.save(chosen, "neighbours")[0]


def _ask(search: Search, own: bool, inbox: Inbox[Points | NewPoints]) -> Sends[Underway]:
    if not (own or NewPoints in inbox):
        return
    index, k, slack = Index(*inbox.one(Points)), search.k, search.cell_slack
    X = index.points if own else inbox.one(NewPoints).X
    rows = np.arange(len(X), dtype=np.int32)
    if own and np.isfinite(slack):  # in an exact search, every point visits all that it needs
        at_home, lists = index.mutual(k, slack)
        vertex = rows + np.int32(search.starts[inbox.partition])
        yield send(inbox.partition, Standing(lists.at(k - 1).d2))
    else:
        at_home, lists = index.around(X, k, slack, rows if own else None)
        vertex = np.full(len(X), NONE, np.int32)
    yield from set_out(search, inbox.partition, rows, X, vertex, at_home, lists)


def set_out(
    search: Search,
    partition: int,
    rows: Vector,
    X: Matrix,
    vertex: Vector,
    at_home: AtHome,
    lists: Shortlists,
) -> Sends[Pairs | Queries | Waiting]:
    """Keep what these rows have found in their own shard, and send the first wave of them on."""
    found, first = lists.pairs(), np.int32(search.starts[partition % search.shards])
    yield send(partition, Pairs(rows[found.row], found.col + first, found.d2))
    radius, margin = at_home.radius(search.cell_slack), search.shard_slack * at_home.unit
    waiting = Waiting(rows, X, radius, lists.at(search.k - 1).d2, vertex, margin)
    yield from _wave(search, partition, waiting, search.waves)


def _wave(search: Search, partition: int, waiting: Waiting, left: int) -> Sends[Queries | Waiting]:
    """The next of the waves that are `left`."""
    count = ceil(len(waiting.row) / left)
    if count < len(waiting.row):
        yield send(partition, take(waiting, slice(count, None)))
    *fields, margin = take(waiting, slice(count))
    queries = Queries(*fields)
    for other, these in search.shard_map.visits(queries.X, partition % search.shards, margin):
        yield send(search.in_lane(partition, other), take(queries, these))


def _answer(search: Search, left: int, inbox: Inbox[Points | Underway]) -> Sends[Underway]:
    """So many waves are `left` after the one that is answered."""
    here, known = inbox.partition, inbox.all(Pairs)
    if known and left < search.waves - 1:  # the answers to earlier waves must not pile up
        known = [best(known, search.k)]
    yield from (send(here, found) for found in known)
    if left:
        yield from (send(here, standing) for standing in inbox.all(Standing))
        for waiting in inbox.all(Waiting):
            yield from _wave(search, here, waiting, left)
    if Queries not in inbox:
        return

    index, first = Index(*inbox.one(Points)), search.starts[here % search.shards]
    queries = inbox.joined(Queries)
    hosts = Shortlists(inbox.one(Standing).bound, search.k) if Standing in inbox else None
    found = index.search(queries.X, queries.radius, queries.bound, search.k, hosts)
    if hosts:
        yield send(here, adopted(hosts, queries.vertex))
    answers = Pairs(queries.row[found.row], found.col + np.int32(first), found.d2)
    asked = inbox.by_sender(Queries)
    ends = np.searchsorted(found.row, np.cumsum([0, *(len(own.row) for _, own in asked)]))
    for (sender, _), (start, end) in zip(asked, pairwise(ends), strict=True):
        yield send(sender, answers.where(slice(start, end)))


def adopted(hosts: Shortlists, vertex: Vector) -> Pairs:
    """The visitors on the hosts' lists, of those that have a `vertex`."""
    found = hosts.pairs()
    found = found._replace(col=vertex[found.col])
    return found.where(found.col != NONE)


def _choose(search: Search, inbox: Inbox[Pairs]) -> Sends[Scale | Near]:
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
