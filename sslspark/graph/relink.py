"""Bring a stored graph's neighbours up to date, searching only for points that lack some.

Each old point's list is read back from W and σ, and renumbered. A new point searches as usual, and
also announces itself nearby: an old point adopts it if it is closer than its k-th neighbour.
"""

from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.graph import search as searching
from sslspark.graph.adjacency import NO_VERTEX, Members, borders, places, row_of_each
from sslspark.graph.search import Queries, Search
from sslspark.maths import weights
from sslspark.maths.arrays import Matrix, Vector, groups, owner
from sslspark.maths.distances import Pairs
from sslspark.maths.index import Index
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_owners
from sslspark.store.format import Adjacency, Points, Scale

# A point at the edge of a cluster may want a new one that would never have looked for it.
WIDER, WIDER_BY = 2, 0.5


class Moves(NamedTuple):
    """Some of an old shard's vertices, and what each is in the new graph."""

    old: Vector
    new: Vector


class Heirs(Moves):
    """Where several old vertices have become one, the lowest keeps its edges."""


class Renamed(NamedTuple):
    """Old vertices that the receiver's edges point to, ascending. A dropped one is NO_VERTEX."""

    old: Vector
    new: Vector
    sigma: Vector


class Standing(NamedTuple):
    """A shard's d² to each k-th neighbour, infinite if unknown, and which points are new."""

    bound: Vector
    new: Vector


class Announced(NamedTuple):
    vertex: Vector
    X: Matrix
    radius: Vector


def moves(old_starts: Vector, starts: Vector, inbox: Inbox[Members]) -> Sends[Moves | Heirs]:
    """From a new shard's Members to Moves and Heirs at the old shards."""
    members = inbox.one(Members)
    assert members.former is not None
    old, first = np.unique(members.former, return_index=True)
    moved = Moves(old, members.point[first] + np.int32(starts[inbox.partition]))
    moved = take(moved, old != NO_VERTEX)
    heirs = take(Heirs(*moved), np.unique(moved.new, return_index=True)[1])
    yield from to_owners(old_starts, moved)
    yield from to_owners(old_starts, heirs)


def kept_neighbours(
    runtime: Runtime, old_starts: Vector, search: Search, sigma: float | None, old: Messages
) -> Messages:
    """From the old shards' Adjacency, Scale and Heirs to Pairs at the new shards."""
    shards = len(old_starts) - 1
    renamed = runtime.step(partial(_rename, old_starts), shards, old)
    work = partial(_read_back, old_starts, search.starts, sigma)
    return runtime.step(work, shards, renamed + old.only(Adjacency))


def _rename(old_starts: Vector, inbox: Inbox[Adjacency | Scale | Heirs]) -> Sends[Renamed]:
    first, end = old_starts[inbox.partition : inbox.partition + 2]
    own = Renamed(np.arange(first, end), np.full(end - first, NO_VERTEX), np.zeros(end - first))
    for heirs in inbox.all(Heirs):
        own.new[heirs.old - first] = heirs.new
    for scale in inbox.all(Scale):
        own.sigma[scale.row] = scale.sigma
    yield send(inbox.partition, own)
    for shard, rows in borders(inbox.one(Adjacency), old_starts, inbox.partition):
        yield send(shard, take(own, rows))


def _read_back(
    old_starts: Vector, starts: Vector, sigma: float | None, inbox: Inbox[Adjacency | Renamed]
) -> Sends[Pairs]:
    W, known = inbox.one(Adjacency), inbox.joined(Renamed)
    first, end = old_starts[inbox.partition : inbox.partition + 2]
    i = row_of_each(W.indptr) + np.int32(np.searchsorted(known.old, first))
    j = places(W, first, end, known.old)

    own = known.sigma[i]
    d2 = weights.lengths(W.data, own, known.sigma[j], sigma)
    kept = np.flatnonzero(d2 <= (1 + weights.ROUNDING) * own**2)
    pairs = Pairs(known.new[i[kept]], known.new[j[kept]], d2[kept])
    pairs = pairs.where((pairs.row != NO_VERTEX) & (pairs.col != NO_VERTEX))
    for shard, these in groups(owner(starts, pairs.row)):
        part = pairs.where(these)
        yield send(shard, part._replace(row=part.row - np.int32(starts[shard])))


def updated(
    runtime: Runtime, search: Search, share: float, settled: Messages, kept: Messages
) -> Messages:
    """What `find_neighbours` would give, when about this share of the points are new."""
    indexes = settled.only(Points)
    lists = runtime.step(partial(_stand, search.k), search.shards, kept + settled.only(Members))
    lists, _ = runtime.save(lists, "kept")
    standing, found = lists.only(Standing), lists.only(Pairs)
    waves = ceil((1 + WIDER) * share * search.waves) or 1
    for wave in range(waves):
        asked = runtime.step(partial(_ask, search, wave, waves), search.shards, indexes + standing)
        answers = runtime.step(partial(_answer, search), search.shards, asked + indexes + standing)
        found += runtime.save(answers, f"found-{wave}")[0]
    chosen = runtime.step(partial(searching.choose, search), search.shards, found)
    return runtime.save(chosen, "updated")[0]


def _stand(k: int, inbox: Inbox[Members | Pairs]) -> Sends[Pairs | Standing]:
    """A point whose list has come back short is searched for again."""
    members, pairs = inbox.one(Members), Pairs.join(inbox.all(Pairs))
    assert members.former is not None
    count = members.point[-1] + 1
    bound, is_new = pairs.farthest(count), np.ones(count, bool)
    bound[np.bincount(pairs.row, minlength=count) < k] = np.inf
    is_new[members.point[members.former != NO_VERTEX]] = False
    yield send(inbox.partition, pairs.where(np.isfinite(bound)[pairs.row]))
    yield send(inbox.partition, Standing(bound, np.flatnonzero(is_new)))


def _ask(
    search: Search, wave: int, waves: int, inbox: Inbox[Points | Standing]
) -> Sends[Pairs | Queries | Announced]:
    index, standing, shard = Index(*inbox.one(Points)), inbox.one(Standing), inbox.partition
    rows = np.flatnonzero(np.isinf(standing.bound))[wave::waves].astype(np.int32)
    if not len(rows):
        return
    start = yield from searching.ask(search, shard, index, index.points[rows], rows, own=True)
    is_new = np.isin(rows, standing.new)
    rows, start = rows[is_new], take(start, is_new)
    radius = start.radius(WIDER * search.cell_slack + WIDER_BY)
    new = Announced(rows + np.int32(search.starts[shard]), index.points[rows], radius)
    yield send(shard, new)
    margin = (WIDER * search.shard_slack + WIDER_BY) * start.unit
    yield from (
        send(to, take(new, own)) for to, own in search.shard_map.visits(new.X, shard, margin)
    )


def _answer(
    search: Search, inbox: Inbox[Points | Standing | Pairs | Queries | Announced]
) -> Sends[Pairs]:
    yield from searching.answer(search, inbox)
    if Announced in inbox:
        new, bound = inbox.joined(Announced), inbox.one(Standing).bound
        adopted = Index(*inbox.one(Points)).reached_by(new.X, new.radius, bound, search.k)
        yield send(inbox.partition, adopted._replace(col=new.vertex[adopted.col]))
