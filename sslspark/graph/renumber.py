"""Number a graph's vertices again, so that a range of them has few edges to the rest."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sslspark.graph import adjacency, regions
from sslspark.graph.adjacency import Degrees, EdgeReport, Members, ShardSize, row_of_each
from sslspark.graph.regions import Placed
from sslspark.maths.arrays import Vector
from sslspark.maths.communities import ordering
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, scatter, send, to_driver
from sslspark.store.format import Adjacency, Layout


class Movers(NamedTuple):
    """Vertices at their new shard, with their old numbers, ascending, and their counts of edges."""

    id: pa.Array
    old: Vector
    counts: Vector


class Outgoing(NamedTuple):
    """The edges of Movers, in their order."""

    far_old: Vector
    far_shard: Vector
    weight: Vector


class Incoming(NamedTuple):
    """Edges from the sender's new `row` to the receiver's `old` vertex."""

    old: Vector
    row: Vector
    weight: Vector


class Positions(NamedTuple):
    old: Vector
    row: Vector


def by_structure(runtime: Runtime, starts: Vector, graph: Messages) -> tuple[Messages, Layout]:
    """From each shard's Adjacency and Members to all that a graph is written from."""
    shards = len(starts) - 1
    if shards > 1:
        graph += regions.place(runtime, starts, graph)
    moved = runtime.step(partial(_move, starts), shards, graph)
    ordered, reports = runtime.save(runtime.step(_order, shards, moved), "ordered")
    starts = adjacency.vertex_starts(reports, shards)
    linked = runtime.step(partial(_assemble, starts), shards, ordered)
    linked, reports = runtime.save(linked, "edges")
    built = adjacency.with_names(runtime, starts, linked + ordered.only(Members))
    return built, adjacency.layout(reports, starts)


def _move(starts: Vector, inbox: Inbox[Adjacency | Members | Placed]) -> Sends[Movers | Outgoing]:
    W, ids = inbox.one(Adjacency), inbox.one(Members).id
    alone = Placed(np.zeros(len(ids), np.int32), np.zeros(len(W.data), np.int32))
    placed = inbox.one(Placed) if Placed in inbox else alone
    old = np.arange(*starts[inbox.partition : inbox.partition + 2], dtype=np.int32)
    movers = Movers(ids, old, np.diff(W.indptr))
    edges = Outgoing(W.indices, placed.far_shard, W.data)
    yield from scatter(placed.shard, movers)
    yield from scatter(np.repeat(placed.shard, movers.counts), edges)


def _order(inbox: Inbox[Movers | Outgoing]) -> Sends[Members | Positions | Incoming | ShardSize]:
    movers, here = inbox.joined(Movers), inbox.partition
    count, src = len(movers.old), row_of_each(np.r_[0, np.cumsum(movers.counts)])
    order = np.arange(count)
    if Outgoing in inbox:
        edges = inbox.joined(Outgoing)
        inner = edges.far_shard == here
        ends = src[inner], _places(movers.old, edges.far_old[inner])
        W = sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), shape=(count, count))
        order = ordering(W, movers.counts + 1.0)
    row = np.argsort(order).astype(np.int32)
    yield send(here, Members(movers.id.take(order), np.arange(count, dtype=np.int32)))
    yield send(here, Positions(movers.old, row))
    yield to_driver(ShardSize(count))
    if Outgoing in inbox:
        yield from scatter(edges.far_shard, Incoming(edges.far_old, row[src], edges.weight))


def _assemble(
    starts: Vector, inbox: Inbox[Positions | Incoming]
) -> Sends[Adjacency | Degrees | EdgeReport]:
    own = inbox.one(Positions)
    W = sparse.csr_array((len(own.old), starts[-1]))
    if Incoming in inbox:
        edges = inbox.joined(Incoming)
        col = np.concatenate([np.int32(starts[by]) + e.row for by, e in inbox.by_sender(Incoming)])
        W = sparse.csr_array((edges.weight, (own.row[_places(own.old, edges.old)], col)), W.shape)
    yield from adjacency.adjacency_messages(inbox.partition, W)


def _places(vertices: Vector, wanted: Vector) -> Vector:
    """By hashing, which is several times faster than a binary search in no order."""
    return pc.index_in(wanted, pa.array(vertices)).to_numpy()
