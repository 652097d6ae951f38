"""Bring a stored graph's neighbours up to date, searching only for points that lack some.

Each old point's list is read back from W and σ, and renumbered. A new point searches more widely
than usual, and an old point that it meets adopts it if it is closer than its k-th neighbour.
"""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.graph.adjacency import NO_VERTEX, Members, borders, places, row_of_each
from sslspark.graph.search import Search, Standing, Underway, adopted, finish, set_out
from sslspark.maths import weights
from sslspark.maths.arrays import NONE, Vector, groups, owner, spans
from sslspark.maths.distances import Pairs, Shortlists
from sslspark.maths.index import Index
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_owners
from sslspark.store.format import Adjacency, Points, Scale

# A point at the edge of a cluster may want a new one that would never have looked for it.
WIDER, WIDER_BY = 2, 0.5
EDGES_IN_CACHE = 2**15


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
    return runtime.step(work, shards, (renamed + old.only(Adjacency)).once())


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
    rows = row_of_each(W.indptr) + np.int32(np.searchsorted(known.old, first))
    cols, parts = places(W, first, end, known.old), []
    for span in spans(len(rows), EDGES_IN_CACHE):
        i, j = rows[span].astype(np.intp), cols[span].astype(np.intp)
        own, row, col = known.sigma[i], known.new[i], known.new[j]
        d2 = weights.lengths(W.data[span], own, known.sigma[j], sigma)
        is_kept = (d2 <= (1 + weights.ROUNDING) * own**2) & (row != NO_VERTEX) & (col != NO_VERTEX)
        parts.append(Pairs(row, col, d2).where(np.flatnonzero(is_kept)))
    pairs = Pairs.join(parts)
    for shard, these in groups(owner(starts, pairs.row)):
        part = pairs if len(these) == len(pairs.row) else pairs.where(these)  # most stay put
        yield send(shard, part._replace(row=part.row - np.int32(starts[shard])))


def updated(
    runtime: Runtime, search: Search, share: float, settled: Messages, kept: Messages
) -> Messages:
    """What `find_neighbours` would give, when about this share of the points are new."""
    wider = replace(
        search,
        shard_slack=WIDER * search.shard_slack + WIDER_BY,
        cell_slack=WIDER * search.cell_slack + WIDER_BY,
        waves=ceil(WIDER * share * search.waves) or 1,
    )
    known = kept.once() + settled.only(Members, Points)
    asked = runtime.step(partial(_ask, wider), search.shards, known)
    return finish(runtime, wider, settled.only(Points), asked)


def _ask(search: Search, inbox: Inbox[Points | Members | Pairs]) -> Sends[Underway]:
    """An old point whose list has come back short searches too, but is not adopted again."""
    index, members, shard = Index(*inbox.one(Points)), inbox.one(Members), inbox.partition
    assert members.former is not None
    count, kept = len(index.points), Pairs.join(inbox.all(Pairs))
    is_short = np.bincount(kept.row, minlength=count) < search.k
    if is_short[kept.row].any():
        kept = kept.where(~is_short[kept.row])
    yield send(shard, kept)

    rows, bound = np.flatnonzero(is_short).astype(np.int32), kept.farthest(count)
    if len(rows):
        vertex = np.arange(*search.starts[shard : shard + 2], dtype=np.int32)
        vertex[members.point[members.former != NO_VERTEX]] = NONE
        X, hosts = index.points[rows], Shortlists(bound, search.k)
        at_home, lists = index.around(X, search.k, search.cell_slack, rows, hosts)
        yield send(shard, adopted(hosts, vertex[rows]))
        yield from set_out(search, shard, rows, X, vertex[rows], at_home, lists)
        bound[rows] = lists.at(search.k - 1).d2
    yield send(shard, Standing(bound))
