"""A row's number means another row once the input changes. A hash of its features does not.

So a sheet for numbered rows has their fingerprints, and a label follows its fingerprint.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.answers import UNANSWERED, Annotations
from sslspark.annotations.rows import INVALID, Fingerprints
from sslspark.inputs.ids import from_hex, shown
from sslspark.maths.arrays import Vector
from sslspark.runtime import keys
from sslspark.runtime.messages import Inbox, Sends, take, to_driver

PREFIX = "f"  # so that no spreadsheet takes the digits for a number


class Marked(NamedTuple):
    """Annotations, with the fingerprint of the row that each was meant for."""

    id: pa.Array
    label: Vector
    rank: Vector
    source: Vector
    role: Vector
    is_past: Vector
    fingerprint: Vector


class Followed(NamedTuple):
    """How many of a source's labels `moved` to another id, or are `lost` with their rows."""

    rank: int
    moved: int
    lost: int
    example: str


def to_text(values: pa.ChunkedArray) -> pa.Array:
    numbers = values.fill_null(0).to_numpy().view(np.uint64)
    texts = np.char.mod(f"{PREFIX}%016x", numbers.astype(object))
    return pa.array(texts.astype(str), pa.string())  # with none, NumPy 1 gives floats


def parse(values: pa.Array) -> pa.Array:
    """From a sheet's text or a run's numbers. A line that someone added has none."""
    if pa.types.is_integer(values.type):
        return values.cast(pa.int64())
    is_whole = pc.match_substring_regex(values, f"^{PREFIX}[0-9a-f]{{16}}$").fill_null(False)
    digits = pc.if_else(is_whole, pc.utf8_slice_codeunits(values, len(PREFIX)), "0" * 16)
    data = from_hex(digits).cast(pa.binary(8)).buffers()[1]
    numbers = np.frombuffer(data or b"", ">i8", len(values)).astype(np.int64)
    return pa.array(numbers, mask=~is_whole.to_numpy(zero_copy_only=False))


def deal(body: Marked | Fingerprints, partitions: int) -> Sends[Marked | Fingerprints]:
    return keys.deal(body, pa.array(body.fingerprint), partitions)


def follow(partitions: int, inbox: Inbox[Marked | Fingerprints]) -> Sends[Annotations | Followed]:
    """A label stays if its id still has its fingerprint, or goes to the first row that has."""
    if Marked not in inbox:
        return
    given = inbox.joined(Marked)
    rows = Fingerprints(given.id[:0], np.empty(0, np.int64))
    if Fingerprints in inbox:
        rows = inbox.joined(Fingerprints)
        rows = take(rows, np.isin(rows.fingerprint, given.fingerprint))
        rows = take(rows, pc.sort_indices(rows.id).to_numpy())

    def position(values: pa.Array, among: pa.Array) -> Vector:
        return pc.index_in(values, among).fill_null(-1).to_numpy()

    by_id = position(given.id, rows.id)
    by_features = position(pa.array(given.fingerprint), pa.array(rows.fingerprint))
    stays = (by_id >= 0) & (np.r_[rows.fingerprint, 0][by_id] == given.fingerprint)
    row = np.select([stays, given.fingerprint != INVALID], [by_id, by_features], -1)
    has_left = ~stays & ~given.is_past & (given.label != UNANSWERED)
    for rank in np.unique(given.rank[has_left]):
        moved = (given.rank == rank) & has_left & (row >= 0)
        lost = (given.rank == rank) & has_left & (row < 0)
        example = shown(given.id.filter(lost if lost.any() else moved))
        yield to_driver(Followed(rank, moved.sum(), lost.sum(), example))
    found = take(Annotations(*given[:-1]), row >= 0)
    found = found._replace(id=rows.id.take(row[row >= 0]))
    yield from keys.deal(found, found.id, partitions)
