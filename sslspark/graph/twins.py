"""Join the halves of a clump that the border between two shards has cut.

A clump near a border calls on the shards beyond it. If one has a twin of it, the rows of the two
meet in the lower shard, and the other point is dropped.
"""

from typing import NamedTuple

import numpy as np

from sslspark.graph.adjacency import Members
from sslspark.graph.shards import ShardMap
from sslspark.maths import clumps
from sslspark.maths.arrays import Matrix, Vector, groups, unique
from sslspark.maths.index import Index
from sslspark.runtime.messages import Inbox, Sends, scatter, send, stack, take, to_driver
from sslspark.store.format import Points

ROUNDING = 1e-3
HOPS = 2  # a twin may have a lower twin of its own


class Calls(NamedTuple):
    """Some of a shard's points, and how far off their copies may lie."""

    shard: Vector
    point: Vector
    X: Matrix
    radius: Vector


class Twins(NamedTuple):
    """The receiver's `point` is a copy of point `twin` in its own `shard`, or a lower one."""

    point: Vector
    shard: Vector
    twin: Vector


class Pending(NamedTuple):
    """A report that there are Calls to answer, or Twins to join."""

    points: int


def call(shard_map: ShardMap, shard: int, merged: clumps.Clumped) -> Sends[Calls | Pending]:
    callers = np.flatnonzero(merged.radius)
    X = merged.points.points[callers]
    calls = Calls(np.full(len(X), shard), callers, X, merged.radius[callers])
    to_home = shard_map.distance(calls.X, shard)
    margin = (np.sqrt(to_home) + calls.radius) ** 2 - (1 - ROUNDING) * to_home
    visits = list(shard_map.visits(calls.X, shard, margin))
    yield from (send(other, take(calls, these)) for other, these in visits)
    if visits:
        yield to_driver(Pending(len(callers)))


def answer(inbox: Inbox[Points | Calls]) -> Sends[Twins | Pending]:
    """A caller with a whole crowd of twins has met a dense region, and has none."""
    if Points not in inbox or Calls not in inbox:
        return
    calls, here = inbox.joined(Calls), inbox.partition
    near = Index(*inbox.one(Points)).close_to(calls.X, calls.radius, clumps.NEARBY)
    near = near.where(near.d2 <= calls.radius[near.row] ** 2)
    near = near.where(np.bincount(near.row)[near.row] < clumps.NEARBY)
    for there, these in groups(calls.shard[near.row]):
        ends = {there: calls.point[near.row[these]], here: near.col[these]}
        low, high = sorted(ends)
        yield send(high, Twins(ends[high], np.full(len(these), low), ends[low]))
    if len(near.row):
        near = near.where(np.lexsort((near.col, near.row)))
        first = near.col[np.searchsorted(near.row, near.row)]  # a caller's twins are twins too
        yield send(here, Twins(near.col, np.full(len(first), here), first))
        yield to_driver(Pending(len(near.row)))


def hand_over(inbox: Inbox[Members | Twins]) -> Sends[Members]:
    """Members, to their point's lowest twin, or else to the point itself."""
    if Members not in inbox:
        return
    members, here = inbox.joined(Members), inbox.partition
    count = members.point.max() + 1
    themselves = Twins(np.arange(count), np.full(count, here), np.arange(count))
    twins = stack([themselves, *inbox.all(Twins)])
    twins = take(twins, np.lexsort((twins.twin, twins.shard)))
    lowest = take(twins, np.unique(twins.point, return_index=True)[1])
    moved = members._replace(point=lowest.twin[members.point])
    yield from scatter(lowest.shard[members.point], moved)


def rejoined(k: int, inbox: Inbox[Points | Members]) -> tuple[Index, Members]:
    """A shard's points that still have rows."""
    members, before = inbox.joined(Members), Index(*inbox.one(Points))
    index, kept = before.only(unique(members.point), k)
    place = np.empty(len(before.points), np.int32)
    place[kept] = np.arange(len(kept))
    return index, members.at(place[members.point])
