"""A vector beside other columns: scaled as a whole, so that it keeps its shape."""

import numpy as np
import pyarrow as pa

from sslspark.inputs import vectors
from sslspark.inputs.cells import Mask
from sslspark.maths.arrays import Matrix
from sslspark.store.encoding import VECTOR, Column

HOLDS = "vectors of {size:,} finite numbers"


def fit(name: str, values: pa.Array) -> Column:
    """Its spread is the root mean square of the distance from the mean."""
    column = Column(name, VECTOR, size=vectors.usual_length(values))
    X = _read(column, values)
    X = X[np.isfinite(X).all(axis=1)]
    spread = float(np.sqrt(X.var(axis=0).sum())) if len(X) else 0
    return Column(name, VECTOR, column.size, spread=spread or 1, size=column.size)


def faults(column: Column, values: pa.Array) -> Mask:
    return ~np.isfinite(_read(column, values).sum(axis=1))


def encode(column: Column, values: pa.Array, out: Matrix) -> None:
    out[:] = _read(column, values) / (column.spread or 1)


def _read(column: Column, values: pa.Array) -> Matrix:
    """NaN for a row that is not a vector of the right size."""
    X = np.full((len(values), column.size), np.nan)
    if vectors.is_vector(values.type):
        values = vectors.as_vectors([values])
        fits = vectors.lengths(values) == column.size
        X[fits] = vectors.dense(values.filter(fits), column.size)
    return X
