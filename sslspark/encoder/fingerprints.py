"""A hash of a row's values as they came. It does not depend on what a sample showed."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sslspark.encoder import gaps
from sslspark.inputs import vectors
from sslspark.maths.arrays import Vector, row_hashes, scramble
from sslspark.runtime import keys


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
            text = gaps.written(values)
            total += scramble(keys.hashes(text) ^ salt) * text.is_valid().to_numpy(False)
    return total.view(np.int64)


def _of_vectors(values: pa.Array) -> Vector:
    """A zero adds nothing, so a sparse vector hashes as its dense twin does."""
    X = vectors.compressed(values, vectors.usual_length(values))
    entries = scramble(scramble(X.indices) ^ X.data.view(np.uint64)) * (X.data != 0)
    return np.diff(np.r_[np.uint64(0), np.cumsum(entries)][X.indptr]).view(np.int64)
