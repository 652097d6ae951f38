"""Wide sparse rows, such as TF-IDF's, projected on a sample's leading singular vectors.

On two sets of short texts 256 vectors were as accurate as all the columns, and 128 were not.
"""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from sslspark.inputs import vectors
from sslspark.inputs.cells import Mask
from sslspark.maths.arrays import Matrix, Vector, per_unit
from sslspark.store.encoding import SPARSE, Axes, Column

HOLDS = "vectors of {size:,} finite numbers"
COMPONENTS = 256
MOST_COLUMNS = 2**16  # that have axes: those that the most rows use. Every task gets 64 MB of them


def fit(name: str, values: pa.Array) -> tuple[Column, Axes]:
    from sklearn.utils.extmath import randomized_svd

    column = Column(name, SPARSE, size=vectors.usual_length(values))
    X = read(column, values.filter(~faults(column, values)))
    columns, rows = np.unique(X.indices, return_counts=True)
    columns = np.sort(columns[np.argsort(-rows, kind="stable")[:MOST_COLUMNS]])
    used = _only(X, columns).astype(np.float32)
    if not used.nnz:
        return Column(name, SPARSE, 1, size=column.size), Axes(np.zeros(1, int), np.ones((1, 1)))
    count = min(COMPONENTS, *used.shape)
    axes = np.ascontiguousarray(randomized_svd(used, count, n_iter=5, random_state=0)[2].T)
    spread = float(np.sqrt(np.mean(_lengths(X) ** 2)))
    return Column(name, SPARSE, count, spread=spread, size=column.size), Axes(columns, axes)


def faults(column: Column, values: pa.Array) -> Mask:
    if not vectors.is_vector(values.type):
        return np.ones(len(values), bool)
    fits = vectors.lengths(vectors.as_vectors([values])) == column.size
    return ~(fits & np.isfinite(_lengths(read(column, values))))


def encode(column: Column, values: pa.Array, out: Matrix, axes: Axes) -> None:
    """A row keeps its length, or rows of rare words would crowd near the origin."""
    X = read(column, values)
    Z = _only(X, axes.columns).astype(axes.axes.dtype) @ axes.axes
    stretch = _lengths(X) * per_unit(np.linalg.norm(Z, axis=1)) / (column.spread or 1)
    out[:] = Z * stretch[:, None]


def read(column: Column, values: pa.Array) -> csr_array:
    return vectors.compressed(vectors.as_vectors([values]), column.size)


def _only(X: csr_array, columns: Vector) -> csr_array:
    """X[:, columns], with no array as long as X is wide."""
    places = np.searchsorted(columns, X.indices)
    is_kept = np.r_[columns, -1][places] == X.indices
    indptr = np.r_[0, np.cumsum(is_kept)][X.indptr]
    return csr_array((X.data[is_kept], places[is_kept], indptr), (X.shape[0], len(columns)))


def _lengths(X: csr_array) -> Vector:
    return np.sqrt(X.power(2).sum(axis=1))
