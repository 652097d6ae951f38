"""One hash for ids of any type, the same on every runtime and processor."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from sslspark.maths.arrays import NONE, Vector, grouped, groups, scramble
from sslspark.runtime.messages import Body, Sends, scatter, send

IDS_IN_CACHE = 2**14


def hashes(values: pa.Array) -> Vector:
    """A non-negative int64 for each value. A whole number hashes alike at any width."""
    if pa.types.is_integer(values.type):
        words = values.fill_null(0).to_numpy().astype(np.int64)
    else:
        words = _sum_of_bytes(values)
    return (scramble(scramble(words)) >> np.uint64(1)).astype(np.int64)


def _sum_of_bytes(values: pa.Array) -> Vector:
    """Σ (byte + 1) × a random multiplier for its place in the value."""
    if not (pa.types.is_string(values.type) or pa.types.is_binary(values.type)):
        values = values.cast(pa.string())
    values = values.cast(pa.large_binary()).fill_null(b"")
    _, offset_buffer, data = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[values.offset :][: len(values) + 1]
    content, lengths = np.frombuffer(data or b"", np.uint8), np.diff(offsets)
    multipliers = scramble(scramble(np.arange(lengths.max(initial=0))))
    sums = np.r_[np.uint64(0), np.cumsum(multipliers)][lengths]
    for length, these in groups(lengths):  # values of one length make a matrix
        rows = sliding_window_view(content, length)[offsets[these]]
        sums[these] += np.einsum("ij,j->i", rows, multipliers[:length])
    return sums


def in_sample(id_hashes: Vector, share: float) -> Vector:
    """Marks about this share of the rows: the same ones, whatever their order or partition."""
    return id_hashes <= share * 2.0**63


def deal(body: Body, ids: pa.Array, partitions: int) -> Sends[Body]:
    """Send each of a body's rows to the partition that its id hashes to."""
    if partitions == 1:
        yield send(0, body)
    else:
        yield from scatter(hashes(ids) % partitions, body)


def places(ids: pa.Array, among: pa.Array) -> Vector:
    """Where each id first is among others, or NONE.

    Arrow's hash table is several times slower once it outgrows the cache, so ids meet in buckets.
    """
    count, found = 1 + len(among) // IDS_IN_CACHE, np.empty(len(ids), np.int64)
    buckets = (grouped((hashes(each) >> 32) * count >> 31, count) for each in (ids, among))
    sought, known = (np.split(order, starts[1:-1]) for order, starts in buckets)
    for own, others in zip(sought, known, strict=True):
        place = pc.index_in(ids.take(own), among.take(others)).fill_null(NONE).to_numpy()
        found[own] = np.append(others, NONE)[place]
    return found


def digest(ids: pa.Array) -> int:
    """The same for the same ids, in any order. Digests of pieces combine by exclusive or."""
    return int(np.bitwise_xor.reduce(hashes(ids)))
