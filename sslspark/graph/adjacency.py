"""A graph as it is stored: each shard's rows of W in CSR form, and the tables for users."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from sslspark.graph.points import Invalid
from sslspark.maths.arrays import Vector, groups, ordered_by, owner, spans
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, Sends, send, take, to_driver
from sslspark.store.format import Adjacency, Layout

EDGES_AT_ONCE = 2**18
NO_VERTEX = np.int32(-1)
NO_FINGERPRINT = -1  # of a stored row that has none


class Members(NamedTuple):
    """A shard's rows, in order of `point`: their vertex, counted from the shard's first."""

    id: pa.Array
    point: Vector
    fingerprint: Vector | None = None
    former: Vector | None = None  # while a graph grows: each row's vertex before, or NO_VERTEX

    def at(self, point: Vector) -> "Members":
        """These rows at these points, in an order that does not depend on how they came."""
        moved = self._replace(point=point.astype(np.int32))
        return take(moved, ordered_by(point, keys.hashes(self.id)))

    @property
    def is_copy(self) -> Vector:
        """Of the rows that share a vertex, the first stands for it."""
        return np.r_[False, np.diff(self.point) == 0]


class Degrees(NamedTuple):
    degree: Vector


class ShardSize(NamedTuple):
    vertices: int


class EdgeReport(NamedTuple):
    edges: int
    least_weight: float
    most_degree: float
    most_edges: int

    @classmethod
    def of(cls, W: sparse.csr_array, degree: Vector) -> "EdgeReport":
        least_weight, most_edges = W.data.min(initial=np.inf), np.diff(W.indptr).max()
        return cls(W.nnz, least_weight, degree.max(initial=0), most_edges)


class Names(NamedTuple):
    """The ids of some vertices, for a shard whose edges point to them."""

    vertex: Vector
    id: pa.Array


def vertex_starts(reports: Inbox, shards: int) -> Vector:
    """Each shard's first vertex, and then the number of vertices."""
    sizes = np.zeros(shards + 1, np.int64)
    for shard, size in reports.by_sender(ShardSize):
        sizes[shard + 1] = size.vertices
    return np.cumsum(sizes)


def layout(reports: Inbox, starts: Vector) -> Layout:
    shards = reports.all(EdgeReport)
    edges = sum(int(shard.edges) for shard in shards)
    return Layout(
        starts=starts.tolist(),
        edges=edges,
        least_weight=float(min(shard.least_weight for shard in shards)) if edges else 1.0,
        most_degree=float(max(shard.most_degree for shard in shards)) or 1.0,
        most_edges=int(max(shard.most_edges for shard in shards)),
    )


def adjacency_messages(
    shard: int, W: sparse.csr_array
) -> list[Message[Adjacency | Degrees | EdgeReport]]:
    degree = degrees(W)
    return [
        send(shard, of_matrix(W)),
        send(shard, Degrees(degree)),
        to_driver(EdgeReport.of(W, degree)),
    ]


def degrees(W: sparse.csr_array) -> Vector:
    """Summed in float64, whatever the weights' precision."""
    degree, linked = np.zeros(W.shape[0]), np.flatnonzero(np.diff(W.indptr))
    degree[linked] = np.add.reduceat(W.data.astype(np.float64, copy=False), W.indptr[linked])
    return degree


def row_of_each(indptr: Vector) -> Vector:
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def as_matrix(W: Adjacency, columns: int) -> sparse.csr_array:
    return sparse.csr_array((W.data, W.indices, W.indptr), shape=(len(W.indptr) - 1, columns))


def of_matrix(W: sparse.csr_array) -> Adjacency:
    return Adjacency(W.indptr, W.indices.astype(np.int32, copy=False), W.data)


def leaving(W: Adjacency, first: int, end: int) -> Vector:
    """The edges that point outside these vertices."""
    return np.flatnonzero((W.indices < int(first)) | (W.indices >= int(end)))


def borders(W: Adjacency, starts: Vector, partition: int) -> Iterator[tuple[int, Vector]]:
    """Each other partition that these rows have edges to, with the rows that have them, ascending.

    W is symmetric, so these are exactly the rows that the other partition's edges point to.
    """
    away = leaving(W, *starts[partition : partition + 2])
    rows = owner(W.indptr, away)
    for other, these in groups(owner(starts, W.indices[away])):
        ascending = rows[these]
        yield other, ascending[np.r_[True, ascending[1:] != ascending[:-1]]]


def places(W: Adjacency, first: int, end: int, known: Vector) -> Vector:
    """Where each edge's far end is among the `known` vertices, which ascend and take in its own."""
    away = leaving(W, first, end)
    place = W.indices + np.int32(np.searchsorted(known, first) - first)
    place[away] = np.searchsorted(known, W.indices[away])
    return place


def with_names(runtime: Runtime, starts: Vector, built: Messages) -> Messages:
    """Tell each shard the ids of the vertices that its edges point to."""
    work = partial(_introduce, starts)
    return built + runtime.step(work, len(starts) - 1, built)


def _introduce(starts: Vector, inbox: Inbox[Adjacency | Members]) -> Sends[Names]:
    members, first = inbox.one(Members), starts[inbox.partition]
    ids = members.id.filter(~members.is_copy)
    yield send(inbox.partition, Names(first + np.arange(len(ids)), ids))
    for shard, rows in borders(inbox.one(Adjacency), starts, inbox.partition):
        yield send(shard, Names(first + rows, ids.take(rows)))


def edge_rows(starts: Vector, inbox: Inbox[Adjacency | Names | Members]) -> Iterator[list]:
    """Columns of `src`, `dst` and `weight`. A copy has one edge, to the row that stands for it."""
    W, names, members = inbox.one(Adjacency), inbox.joined(Names), inbox.one(Members)
    first, end = starts[inbox.partition : inbox.partition + 2]
    src, offset = row_of_each(W.indptr), np.searchsorted(names.vertex, first)
    dst = places(W, first, end, names.vertex)
    for span in spans(len(src), EDGES_AT_ONCE):
        yield [names.id.take(offset + src[span]), names.id.take(dst[span]), W.data[span]]

    copies = np.flatnonzero(members.is_copy)
    for span in spans(len(copies), EDGES_AT_ONCE):
        copy, original = members.id.take(copies[span]), offset + members.point[copies[span]]
        yield [copy, names.id.take(original), np.ones(len(copy))]
        yield [names.id.take(original), copy, np.ones(len(copy))]


def vertex_rows(starts: Vector, inbox: Inbox[Members | Degrees | Invalid]) -> Iterator[list]:
    """Columns of `id`, its degree in `edge_rows`, its vertex and its fingerprint."""
    for invalid in inbox.all(Invalid):
        count = len(invalid.id)
        yield [invalid.id, np.zeros(count), pa.nulls(count), pa.nulls(count)]
    if Members in inbox:
        ids, point, fingerprint, _ = members = inbox.one(Members)
        degree = inbox.one(Degrees).degree + (np.bincount(point) - 1)
        yield [
            ids,
            np.where(members.is_copy, 1, degree[point]),
            starts[inbox.partition] + point,
            pa.nulls(len(ids))
            if fingerprint is None
            else pa.array(fingerprint, mask=fingerprint == NO_FINGERPRINT),
        ]
