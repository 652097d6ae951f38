"""A user's own edges, from batches of (src, dst, weight) to the stored graph.

With no features to follow, vertices are first dealt into shards by a hash of their id. Once they
have their edges, they are numbered again so that neighbours lie together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sslspark.errors import InputError, as_typed
from sslspark.graph import adjacency, renumber
from sslspark.graph.adjacency import Members, ShardSize
from sslspark.inputs.ids import shown
from sslspark.maths.arrays import Vector
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, scatter, send, to_driver
from sslspark.store.format import Adjacency, Layout

BYTES_PER_EDGE = 400  # while building, with ids of ordinary length
SHARD_BYTES_PER_EDGE = 128
EDGES_AT_ONCE = 2**18
LARGEST_WEIGHT = 1e150


class Ends(NamedTuple):
    """Edges, at the shard of the end `id`."""

    id: pa.Array
    far_id: pa.Array
    far_shard: Vector
    weight: Vector


class Links(NamedTuple):
    """Edges from the sender's `row` to the receiver's `id`."""

    id: pa.Array
    row: Vector
    weight: Vector


class Fault(NamedTuple):
    message: str


class Digest(NamedTuple):
    """Of some vertices' ids."""

    digest: int


@dataclass(frozen=True)
class Linked:
    layout: Layout
    digest: int


def scan_edges(shards: int, id_type: pa.DataType, batches: Batches) -> Sends[Ends | Fault]:
    """Send each edge to both its ends. With no column of weights, each is 1."""
    for edges in _rebatched(batches):
        src, dst = edges["src"].cast(id_type), edges["dst"].cast(id_type)
        try:
            weight = _checked_weights(src, dst, edges)
        except InputError as error:  # Spark would try the task again
            yield to_driver(Fault(as_typed(error)))
            return
        src_shard, dst_shard = ((keys.hashes(end) % shards).astype(np.int32) for end in (src, dst))
        yield from scatter(src_shard, Ends(src, dst, dst_shard, weight))
        yield from scatter(dst_shard, Ends(dst, src, src_shard, weight))


def scan_vertices(shards: int, batches: Batches) -> Sends[Ends | Fault | Digest]:
    """Each id as a self-loop, which is dropped but leaves its vertex."""
    for batch in _rebatched(batches):
        yield to_driver(Digest(keys.digest(batch["id"])))
        loops = pa.record_batch({"src": batch["id"], "dst": batch["id"]})
        yield from scan_edges(shards, batch["id"].type, [loops])


def _checked_weights(src: pa.Array, dst: pa.Array, edges: pa.RecordBatch) -> Vector:
    def first(wrong: Vector) -> str:
        row = np.argmax(wrong)
        return f"from {shown(src[row:])} to {shown(dst[row:])}"

    loose = pc.or_(src.is_null(nan_is_null=True), dst.is_null(nan_is_null=True))
    if loose.true_count:
        raise InputError(
            f"every edge needs two ends, but one goes {first(loose.to_numpy(False))}. "
            "Drop it, or check --src-col and --dst-col."
        )
    if "weight" not in edges.schema.names:
        return np.ones(len(edges))
    rule, fix = "a weight must be a finite number, 0 or more", "Mend it, or check --weight-col."
    try:
        weight = edges["weight"].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException as error:
        raise InputError(f"{rule}, but one is not ({error}). {fix}") from None
    wrong = ~((weight >= 0) & (weight <= LARGEST_WEIGHT))
    if wrong.any():
        value = shown(edges["weight"].filter(wrong))
        raise InputError(f"{rule}, but the edge {first(wrong)} has {value}. {fix}")
    return weight


def _rebatched(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Larger batches, so that a message to each of many shards is still worth its envelope."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= EDGES_AT_ONCE:
            yield from pa.Table.from_batches(held).combine_chunks().to_batches()
            held = []
    if held:
        yield from pa.Table.from_batches(held).combine_chunks().to_batches()


def refuse_faults(reports: Inbox) -> None:
    for fault in reports.all(Fault):
        raise InputError(fault.message)


def digest_of(reports: Inbox) -> int:
    return int(np.bitwise_xor.reduce(reports.joined(Digest).digest))


def build(shards: int, runtime: Runtime, scanned: Messages) -> tuple[Messages, Linked]:
    numbered, reports = runtime.save(runtime.step(_number, shards, scanned), "numbered")
    starts, digest = adjacency.vertex_starts(reports, shards), digest_of(reports)
    hashed = runtime.step(partial(_assemble, starts), shards, numbered)
    hashed, _ = runtime.save(hashed, "hashed")
    built, layout = renumber.by_structure(runtime, starts, hashed + numbered.only(Members))
    return built, Linked(layout, digest)


def _number(inbox: Inbox[Ends]) -> Sends[Members | Links | ShardSize | Digest]:
    """Number this shard's vertices in order of id, and tell each edge's far end."""
    ends = inbox.joined(Ends)
    ids = ends.id.unique().sort()
    yield send(inbox.partition, Members(ids, np.arange(len(ids), dtype=np.int32)))
    yield to_driver(ShardSize(len(ids)))
    yield to_driver(Digest(keys.digest(ids)))
    links = Links(ends.far_id, pc.index_in(ends.id, ids).to_numpy(), ends.weight)
    yield from scatter(ends.far_shard, links)


def _assemble(starts: Vector, inbox: Inbox[Members | Links]) -> Sends[Adjacency]:
    ids, links = inbox.one(Members).id, inbox.joined(Links)
    row = pc.index_in(links.id, ids).to_numpy()
    col = np.concatenate([starts[by] + own.row for by, own in inbox.by_sender(Links)])
    W = mean_weights(starts, inbox.partition, row, col, links.weight)
    yield send(inbox.partition, adjacency.of_matrix(W))


def mean_weights(
    starts: Vector, shard: int, row: Vector, col: Vector, weight: Vector
) -> sparse.csr_array:
    """A shard's rows of W. A pair that is listed again has the mean, and self-loops are dropped."""
    keep = col != starts[shard] + row
    at = row[keep].astype(np.int32), col[keep].astype(np.int32)
    shape = starts[shard + 1] - starts[shard], starts[-1]
    W = sparse.csr_array((weight[keep], at), shape=shape)
    W.data /= sparse.csr_array((np.ones(len(at[0])), at), shape=shape).data
    W.eliminate_zeros()
    return W
