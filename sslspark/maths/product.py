"""The product of a sparse matrix and a few dense columns, compiled for their exact number.

Nearly all of a solve is this product. SciPy's adds each edge's row into memory. Here a row is a few
vectors that stay in the processor's registers, and is updated and tested while it is in cache.
"""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.kernels import CACHE_LINE, REGISTERS, VECTOR_BYTES, aligned, kernel
from sslspark.maths.methods import System
from sslspark.maths.symbols import (
    Array,
    Lanes,
    Value,
    Variable,
    below,
    extent,
    filled,
    least,
    loop,
    most,
    when,
)

EDGES_AHEAD, BYTES_AHEAD = 200, 24_000  # at most, of the rows that are on their way from memory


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
    results = before, changes, aligned(width, G.dtype)
    _relax(P, *matrices, place, *numbers, *results, width=width, one_gain=one_gain)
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
        edges = extent(W.indptr, i, W.data.shape[0])
        for edge in loop(*edges):
            total += W.data[edge]
        degree[i] = total
        for edge in loop(*edges):
            P[edge] = W.data[edge].astype(np.float64) / total


@kernel
def _product(P: Any, own: Array, halo: Array, out: Array, *, width: int) -> None:
    for i in loop(0, out.shape[0]):
        _row_of_product(P, own, halo, i, width, out.row(i))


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
    room: Array,
    *,
    width: int,
    one_gain: bool,
) -> None:
    lanes = _lanes(width, G.dtype)
    last = Lanes(width - lanes, lanes)

    def update(i: Value, columns: Lanes, PG: Value, earlier: Value) -> tuple[Value, Value]:
        U, now = Variable(PG * gain), G.row(i)[columns]
        with when(place[i] >= 0):
            own_gain = row_gain.row(place[i])[0 if one_gain else columns]
            U.set(PG * own_gain + B.row(place[i])[columns])
        before.row(i)[columns] = U * omega + earlier * momentum
        return abs(U - now), abs(now)

    for i in loop(0, G.shape[0]):
        last_PG = _row_of_product(P, G, halo, i, width, room)
        moved, size = (Variable(filled(0, lanes, G.dtype)) for _ in range(2))
        last_before = before.row(i)[last]  # read now, since the vector ahead of it may overlap it
        for first in loop(0, last.first, lanes):
            columns = Lanes(first, lanes)
            step, now = update(i, columns, room[columns], before.row(i)[columns])
            moved += step
            size += now
        step, now = update(i, last, last_PG, last_before)
        moved += step.without_first(-width % lanes)
        size += now.without_first(-width % lanes)
        changes[i] = moved.sum() / most(most(size.sum(), moved.sum()), floor)


def _lanes(width: int, dtype: np.dtype) -> int:
    return min(VECTOR_BYTES // dtype.itemsize, 2 ** (width.bit_length() - 1))


def _row_of_product(P: Any, own: Array, halo: Array, i: Value, width: int, out: Array) -> Value:
    """Row i, in passes over its edges that each sum as many columns as the registers hold.

    The last pass may overlap the one before, and so may a pass's last vector. That vector is also
    returned, and is stored first: a processor is slow to read back what two stores have written.
    """
    lanes, itemsize = _lanes(width, own.dtype), own.dtype.itemsize
    passes = ceil(width / lanes / (REGISTERS - 4))
    span = min(width, lanes * ceil(width / lanes / passes))
    offsets = *range(0, span - lanes, lanes), span - lanes
    ahead = min(EDGES_AHEAD, BYTES_AHEAD // (span * itemsize))
    beyond, last_edge = halo.rows_from(own.shape[0] * -1), P.indices.shape[0] - 1
    edges = extent(P.indptr, i, least(P.indices.shape[0], P.data.shape[0]))

    def far_row(j: Value) -> Array:
        return own.either(j < own.shape[0], beyond).row(j)

    for first in loop(0, width, span):
        start = least(first, width - span) if passes > 1 else 0
        vectors = [Lanes(start + offset, lanes) for offset in offsets]
        totals = [Variable(filled(0, lanes, own.dtype)) for _ in vectors]
        for edge in loop(*edges):
            if width > 1:
                later = far_row(P.indices[least(edge + ahead, last_edge)])
                for column in (*range(0, span - 1, CACHE_LINE // itemsize), span - 1):
                    later.prefetch(start + column)
            j = below(P.indices[edge], own.shape[0] + halo.shape[0])
            row, weight = far_row(j), P.data[edge]
            for columns, total in zip(vectors, totals, strict=True):
                total += row[columns] * weight
        for columns, total in zip(vectors[::-1], totals[::-1], strict=True):
            out[columns] = total
    return totals[-1]
