"""The product of a sparse matrix and a few dense columns, compiled for their exact number.

Nearly all of a solve is this product. SciPy's adds each edge's row into memory. Here a row is a few
vectors that stay in the processor's registers, until they have been updated and tested too.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, spans
from sslspark.maths.kernels import CACHE_LINE, REGISTERS, VECTOR_BYTES, kernel
from sslspark.maths.methods import System
from sslspark.maths.symbols import Array, Lanes, Value, Variable, filled, least, loop, most, when

EDGES_AHEAD = 128  # whose rows are on their way from memory


class Sparse(NamedTuple):
    """CSR, over the columns [own | halo]."""

    indptr: Vector
    indices: Vector
    data: Vector


def product(P: Sparse, own: Matrix, halo: Matrix) -> Matrix:
    """P @ [own; halo], in the precision of `own`."""
    out = np.empty((len(P.indptr) - 1, own.shape[1]), own.dtype)
    _product(P, *_as(own.dtype, own, halo), out, width=own.shape[1])
    return out


def relax(
    P: Sparse, system: System, G: Matrix, halo: Matrix, omega: float, before: Matrix, floor: float
) -> float:
    """before ← ω U + (1−ω) before, with U = gain · P [G; halo] + B.

    Gives the largest ‖U_i − G_i‖₁ / ‖G_i‖₁, which is 1 while labels are still arriving at new rows.
    """
    place, changes = np.full(len(G), -1, np.int32), np.empty(len(G), G.dtype)
    place[system.rows] = np.arange(len(system.rows), dtype=np.int32)
    matrices = _as(G.dtype, G, halo, system.row_gain, system.B)
    numbers = float(system.gain), float(omega), float(1 - omega), floor
    width, one_gain = G.shape[1], system.row_gain.shape[1] == 1
    _relax(P, *matrices, place, *numbers, before, changes, width=width, one_gain=one_gain)
    return float(changes.max(initial=0))


def transitions(W: Sparse, dtype: Any) -> tuple[Vector, Vector]:
    """The entries of P = D⁻¹W, and the degrees in float64."""
    P, degree = np.empty(len(W.data), dtype), np.empty(len(W.indptr) - 1)
    _transitions(W, P, degree)
    return P, degree


def _as(dtype: np.dtype, *matrices: Matrix) -> list[Matrix]:
    return [np.ascontiguousarray(matrix, dtype) for matrix in matrices]


@kernel
def _transitions(W: Any, P: Array, degree: Array) -> None:
    for i in loop(0, degree.shape[0]):
        total = Variable(0.0)
        for edge in loop(W.indptr[i], W.indptr[i + 1]):
            total += W.data[edge]
        degree[i] = total
        for edge in loop(W.indptr[i], W.indptr[i + 1]):
            P[edge] = W.data[edge].astype(np.float64) / total


@kernel
def _product(P: Any, own: Array, halo: Array, out: Array, *, width: int) -> None:
    for i in loop(0, out.shape[0]):
        for columns, total in _row_of_product(P, own, halo, i, width):
            out.row(i)[columns] = total


@kernel
def _relax(
    P: Any,
    G: Array,
    halo: Array,
    row_gain: Array,
    B: Array,
    place: Array,
    gain: Value,
    omega: Value,
    momentum: Value,
    floor: Value,
    before: Array,
    changes: Array,
    *,
    width: int,
    one_gain: bool,
) -> None:
    lanes = _lanes(width, G.dtype)
    for i in loop(0, G.shape[0]):
        moved, size = (Variable(filled(0, lanes, G.dtype)) for _ in range(2))
        last = Lanes(width - lanes, lanes)
        last_before = before.row(i)[last]  # read now, since the vector ahead of it may overlap it
        for columns, PG in _row_of_product(P, G, halo, i, width):
            U, now = Variable(PG * gain), G.row(i)[columns]
            with when(place[i] >= 0):
                own_gain = row_gain.row(place[i])[0 if one_gain else columns]
                U.set(PG * own_gain + B.row(place[i])[columns])
            earlier = last_before if columns == last else before.row(i)[columns]
            before.row(i)[columns] = U * omega + earlier * momentum
            repeated = -columns.first % lanes
            moved += abs(U - now).without_first(repeated)
            size += abs(now).without_first(repeated)
        changes[i] = moved.sum() / most(most(size.sum(), moved.sum()), floor)


def _lanes(width: int, dtype: np.dtype) -> int:
    return min(VECTOR_BYTES // dtype.itemsize, 2 ** (width.bit_length() - 1))


def _row_of_product(
    P: Any, own: Array, halo: Array, i: Value, width: int
) -> Iterator[tuple[Lanes, Value]]:
    """Row i, as whole vectors. The last may overlap the one before, and repeat its sums."""
    lanes, line = _lanes(width, own.dtype), CACHE_LINE // own.dtype.itemsize
    vectors = [Lanes(first, lanes) for first in (*range(0, width - lanes, lanes), width - lanes)]
    beyond, last_edge = halo.rows_from(own.shape[0] * -1), P.indices.shape[0] - 1

    def far_row(edge: Value) -> Array:
        j = P.indices[edge]
        return own.either(j < own.shape[0], beyond).row(j)

    for group in spans(len(vectors), REGISTERS // 2):
        totals = {columns: Variable(filled(0, lanes, own.dtype)) for columns in vectors[group]}
        first, last = vectors[group][0].first, vectors[group][-1].first + lanes - 1
        for edge in loop(P.indptr[i], P.indptr[i + 1]):
            if width > 1:
                later = far_row(least(edge + EDGES_AHEAD, last_edge))
                for column in (*range(first, last, line), last):
                    later.prefetch(column)
            row, weight = far_row(edge), P.data[edge]
            for columns, total in totals.items():
                total += row[columns] * weight
        yield from totals.items()
