"""One hash for ids of any type, the same on every runtime and processor."""

import numpy as np
import pyarrow as pa

from sslspark.maths.arrays import Vector, scramble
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
    content = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets, lengths = offsets - offsets[0], np.diff(offsets)
    place = np.arange(len(content)) - np.repeat(offsets[:-1], lengths)
    multipliers = scramble(scramble(np.arange(lengths.max(initial=0))))
    running = np.r_[np.uint64(0), np.cumsum((content + np.uint64(1)) * multipliers[place])]
    return np.diff(running[offsets])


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
