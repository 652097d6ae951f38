"""The user's own edges among rows that have features: two graphs on one set of vertices.

Rows with equal features may have different edges, so each row is a vertex. The neighbour graph's
vertices keep their order, and each shard's copies follow them. The edges then find their two ends
by id. A fit spreads labels over a `mixture` of the two graphs.
"""

from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sslspark.errors import InputError
from sslspark.graph import adjacency, edge_list
from sslspark.graph.adjacency import Degrees, EdgeReport, Members, ShardSize, row_of_each
from sslspark.graph.edge_list import Ends
from sslspark.graph.points import InputStats, Invalid
from sslspark.inputs.edges import EdgeTable
from sslspark.inputs.ids import IdFormat, shown
from sslspark.maths.arrays import NONE, Vector, owner
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Runtime
from sslspark.runtime.messages import (
    Inbox,
    Message,
    Sends,
    scatter,
    send,
    take,
    to_driver,
    to_owners,
)
from sslspark.store.format import (
    Adjacency,
    Landmarks,
    Layout,
    NeighbourGraph,
    OwnEdges,
    Points,
    Scale,
)

BYTES_PER_NEIGHBOUR = 60  # while the neighbour graph is numbered again
KEPT = Invalid, Landmarks, Scale  # as they are, since a graph is stored from one saved result


class Directory(NamedTuple):
    """The vertices of the ids that hash to a partition."""

    id: pa.Array
    vertex: Vector


class Halfway(NamedTuple):
    """Edges that have found one end, at the partition that knows the other."""

    id: pa.Array
    far: Vector
    weight: Vector


class Entries(NamedTuple):
    """Of W, at the shard of `vertex`."""

    vertex: Vector
    far: Vector
    weight: Vector


class Stranger(NamedTuple):
    """An id that an edge has and no valid row, as a message shows it."""

    id: str


class Sums(NamedTuple):
    """A shard's ends of listed edges, its rows that have none, and each graph's weight."""

    ends: int
    rows_without: int
    weight: float
    neighbour_weight: float


class Joined(NamedTuple):
    layout: Layout  # of the user's edges
    facts: OwnEdges


def join(
    runtime: Runtime,
    edges: EdgeTable,
    id_type: pa.DataType,
    built: Messages,
    before: Layout,
    stats: InputStats,
) -> tuple[Messages, Joined]:
    """From a `built` neighbour graph to all that is written and stored."""
    listed = edges.table.rows
    load = (listed + stats.valid) * edge_list.SHARD_BYTES_PER_EDGE
    partitions = ceil(load / runtime.partition_bytes)
    scanned = runtime.scan(partial(_scan, partitions, id_type), edges.table)
    scanned, reports = runtime.save(scanned, "scan-edges")
    edge_list.refuse_faults(reports)
    strangers = [str(each.id) for each in reports.all(Stranger)]

    size = listed * edge_list.BYTES_PER_EDGE + before.edges * BYTES_PER_NEIGHBOUR
    size += 2 * stats.valid * stats.row_bytes
    work = partial(_build, before, partitions, listed, strangers)
    inputs = scanned.only(Ends) + built.only(Adjacency, Members, Points, *KEPT)
    built, joined = runtime.run(work, inputs, "own-edges", size, Joined)
    if not joined.layout.edges:
        stranger = joined.facts.unknown_id
        example = f": no row has id {stranger}, for one" if stranger else ""
        raise InputError(
            f"--edges must join some rows by their ids, but none of its {listed:,} edges "
            f"does{example}. Check --id-col, --src-col and --dst-col."
        )
    return built, joined


def _scan(partitions: int, id_type: pa.DataType, batches: Batches) -> Iterator[Message]:
    """An end that cannot be read in the ids' type is no row's."""
    strangers: list[str] = []

    def in_type(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        is_kept = np.ones(len(batch), bool)
        for end in "src", "dst":
            columns[end] = IdFormat(id_type, None).parse(batch[end])
            is_strange = pc.and_(columns[end].is_null(), batch[end].is_valid())
            if is_strange.true_count and not strangers:
                strangers.append(shown(batch[end].filter(is_strange)))
            is_kept &= ~is_strange.to_numpy(zero_copy_only=False)
        return pa.record_batch(columns).filter(is_kept)

    yield from edge_list.scan_edges(partitions, id_type, map(in_type, batches))
    yield from (to_driver(Stranger(each)) for each in strangers)


def _build(
    before: Layout,
    partitions: int,
    listed: int,
    strangers: list[str],
    runtime: Runtime,
    messages: Messages,
) -> tuple[Messages, Joined]:
    shards = before.shards
    starts = adjacency.vertex_starts(
        runtime.collect(runtime.step(_count, shards, messages)), shards
    )
    split = runtime.step(
        partial(_split, np.array(before.starts), starts, partitions), shards, messages
    )
    split, reports = runtime.save(split, "split")
    neighbours = adjacency.layout(reports, starts)

    halfway = runtime.step(_find_first_end, partitions, messages.only(Ends) + split)
    halfway, reports = runtime.save(halfway, "halfway")
    strangers = strangers + [str(each.id) for each in reports.all(Stranger)]
    entries = runtime.step(partial(_find_other_end, starts), partitions, halfway + split)
    linked = runtime.step(partial(_assemble, starts), shards, entries + split)
    linked, reports = runtime.save(linked, "linked")

    ends, rows_without, weight, neighbour_weight = map(np.sum, reports.joined(Sums))
    facts = OwnEdges(
        neighbours=neighbours,
        unit=float(weight / (neighbour_weight or 1)),
        unknown=listed - int(ends) // 2,
        unknown_id=min(strangers, default=None),
        rows_without=int(rows_without),
    )
    built = linked + split.only(NeighbourGraph, Members, Points) + messages.only(*KEPT)
    built = adjacency.with_names(runtime, starts, built)
    return built, Joined(adjacency.layout(reports, starts), facts)


def _count(inbox: Inbox[Members]) -> Sends[ShardSize]:
    yield to_driver(ShardSize(len(inbox.one(Members).id)))


def _split(
    before: Vector, starts: Vector, partitions: int, inbox: Inbox[Adjacency | Members | Points]
) -> Sends[NeighbourGraph | EdgeReport | Members | Points | Directory]:
    """A copy hangs on the row that stood for it. Together they weigh as much as its neighbours."""
    W, members, index = inbox.one(Adjacency), inbox.one(Members), inbox.one(Points)
    members = take(members, np.argsort(members.is_copy, kind="stable"))
    first, points, rows = starts[inbox.partition], len(index.points), len(members.id)
    copy, original = np.arange(points, rows), members.point[points:]
    near = row_of_each(W.indptr)
    degree = np.bincount(near, W.data, points)[original]
    tie = np.where(degree > 0, degree, 1) / np.bincount(original)[original]
    far = W.indices + (starts - before)[owner(before, W.indices)]
    at = np.r_[near, copy, original], np.r_[far, first + original, first + copy]
    K = sparse.csr_array((np.r_[W.data, tie, tie], at), shape=(rows, starts[-1]))

    yield send(inbox.partition, NeighbourGraph(*adjacency.of_matrix(K)))
    yield to_driver(EdgeReport.of(K, adjacency.degrees(K)))
    yield send(inbox.partition, index._replace(points=index.points[members.point]))
    yield send(inbox.partition, members._replace(point=np.arange(rows, dtype=np.int32)))
    vertex = np.arange(first, first + rows, dtype=np.int32)
    yield from keys.deal(Directory(members.id, vertex), members.id, partitions)


def _vertices(ids: pa.Array, inbox: Inbox) -> Vector:
    """NONE for an id that no valid row has."""
    if Directory not in inbox:
        return np.full(len(ids), NONE, np.int32)
    known = inbox.joined(Directory)
    return np.append(known.vertex, np.int32(NONE))[keys.places(ids, known.id)]


def _find_first_end(inbox: Inbox[Ends | Directory]) -> Sends[Halfway | Stranger]:
    if Ends in inbox:
        ends = inbox.joined(Ends)
        vertex = _vertices(ends.id, inbox)
        if (vertex == NONE).any():
            yield to_driver(Stranger(shown(ends.id.filter(vertex == NONE).sort())))
        found = take(Halfway(ends.far_id, vertex, ends.weight), vertex != NONE)
        yield from scatter(ends.far_shard[vertex != NONE], found)


def _find_other_end(starts: Vector, inbox: Inbox[Halfway | Directory]) -> Sends[Entries]:
    if Halfway in inbox:
        ids, far, weight = inbox.joined(Halfway)
        vertex = _vertices(ids, inbox)
        yield from to_owners(starts, take(Entries(vertex, far, weight), vertex != NONE))


def _assemble(
    starts: Vector, inbox: Inbox[Entries | NeighbourGraph]
) -> Sends[Adjacency | Degrees | EdgeReport | Sums]:
    none = Entries(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    vertex, far, weight = inbox.joined(Entries) if Entries in inbox else none
    W = edge_list.mean_weights(
        starts, inbox.partition, vertex - starts[inbox.partition], far, weight
    )
    yield from adjacency.adjacency_messages(inbox.partition, W)
    rows_without = int(np.count_nonzero(np.diff(W.indptr) == 0))
    yield to_driver(
        Sums(len(far), rows_without, W.data.sum(), inbox.one(NeighbourGraph).data.sum())
    )
