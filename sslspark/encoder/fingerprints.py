"""A hash of a row's values as they came. It does not depend on what a sample showed."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sslspark.encoder import dates, gaps
from sslspark.inputs import cells, vectors
from sslspark.inputs.cells import PLAIN_NUMBER, Mask
from sslspark.maths.arrays import Vector, scramble
from sslspark.maths.copies import row_hashes
from sslspark.runtime import keys

LONGEST = 1e15  # a float may round a longer number, so it is hashed as text, as is 007


def of_numbers(columns: Sequence[pa.Array]) -> Vector:
    """That of the same numbers as one vector, so filling another row's gap changes none."""
    X = vectors.dense(vectors.as_vectors(columns), len(columns))
    X = vectors.without_negative_zero(np.where(np.isnan(X), np.nan, X))
    return row_hashes(X).view(np.int64)


def of_any(names: Sequence[str], columns: Sequence[pa.Array]) -> Vector:
    """A sum over the columns, to which a gap adds nothing, so their order does not matter."""
    total = np.zeros(len(columns[0]), np.uint64)
    for salt, values in zip(keys.hashes(pa.array(names)), columns, strict=True):
        if vectors.is_vector(values.type):
            total += scramble(_of_vectors(vectors.as_vectors([values])) ^ salt)
        elif gaps.is_single(values.type):
            hashes, is_known = _of_singles(values)
            total += scramble(hashes ^ salt) * is_known
    return total.view(np.int64)


def _of_singles(values: pa.Array) -> tuple[Vector, Mask]:
    """Hashes, and which are not of gaps. A value hashes alike in any type that writes it alike."""
    if values.type == pa.float64() or pa.types.is_integer(values.type):
        x = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if not (np.abs(x) >= LONGEST).any():
            return _of_floats(x), ~np.isnan(x)
    values, of_row = gaps.distinct(values)
    text = gaps.written(values)
    hashes = keys.hashes(text)
    if not dates.is_date(values.type):  # these are many, and none is written as a number
        x = cells.matching(text, PLAIN_NUMBER).cast(pa.float64()).to_numpy(zero_copy_only=False)
        is_number = (np.abs(x) < LONGEST) & ~cells.matches(text.fill_null(""), r"[+-]?0\d")
        hashes = np.where(is_number, _of_floats(x), hashes)
    return hashes[of_row], cells.mask(text.is_valid())[of_row]


def _of_floats(x: Vector) -> Vector:
    return scramble((x + 0.0).view(np.uint64)).view(np.int64)


def _of_vectors(values: pa.Array) -> Vector:
    """A zero adds nothing, so a sparse vector hashes as its dense twin does."""
    X = vectors.compressed(values, vectors.usual_length(values))
    entries = scramble(scramble(X.indices) ^ X.data.view(np.uint64)) * (X.data != 0)
    return np.diff(np.r_[np.uint64(0), np.cumsum(entries)][X.indptr]).view(np.int64)
