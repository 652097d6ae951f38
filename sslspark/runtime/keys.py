"""One hash for ids of any type, the same on every runtime and processor."""

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from sslspark.maths.arrays import Vector, groups, scramble
from sslspark.runtime.messages import Body, Sends, scatter, send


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


def digest(ids: pa.Array) -> int:
    """The same for the same ids, in any order. Digests of pieces combine by exclusive or."""
    return int(np.bitwise_xor.reduce(hashes(ids)))
