"""The kernel that compares queries with the points of the cells that they visit.

A cell's points are first laid out in panels, so that one vector holds one feature of many points.
A tile is a few queries against a panel, and its squared distances stay in registers:

                  panel: 2 vectors of points
    query 0       [ Σ (q − x)² ][ Σ (q − x)² ]
    …                                              tiles side by side make a strip, for the cell
    query 7       [ Σ (q − x)² ][ Σ (q − x)² ]

Each row of the strip is then held against its query's bound, while it is still in cache.

Differences are taken one by one, and summed in the order of the features. Unlike
‖q‖² − 2 q·x + ‖x‖², that is accurate far from the origin, and the same for any width of vector.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, grouped
from sslspark.maths.kernels import CACHE_LINE, REGISTERS, VECTOR_BYTES, aligned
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
    repeat,
    when,
    where,
)

QUERIES = 8 if REGISTERS > 16 else 5  # of a tile, which must fit in the registers
VECTORS = 2
GROUP = 32  # distances that are held against a bound at once
TIE = 1 + 2**-19  # distances within this factor may count as equal
SINGLE = 1e-30, 1e38  # squared distances that float32 holds. Others are measured again in float64
NOBODY = -1


class Visits(NamedTuple):
    """Cell i is visited by the queries `rows[starts[i] : starts[i + 1]]`."""

    rows: Vector
    starts: Vector

    @classmethod
    def of(cls, row: Vector, cell: Vector, cells: int) -> "Visits":
        order, starts = grouped(cell, cells)
        return cls(row[order], starts)


class Tour(NamedTuple):
    """Queries, and their visits to cells: cell i is `points[cells[i] : cells[i + 1]]`."""

    queries: Any
    points: Any
    cells: Any
    visitors: Any
    visit_starts: Any
    itself: Any  # for each query, a point that does not count, or NOBODY
    panels: Any  # the rest are room to work in
    strip: Any
    minima: Any

    @classmethod
    def of(
        cls,
        queries: Matrix,
        points: Matrix,
        cells: Vector,
        visits: Visits,
        itself: Vector | None = None,
    ) -> "Tour":
        if queries.shape[1] != points.shape[1]:
            raise ValueError(f"queries of {queries.shape} cannot meet points of {points.shape}")
        dtype = np.result_type(queries, points)
        room = (int(np.diff(cells).max(initial=0)) // GROUP + 2) * GROUP
        return cls(
            np.ascontiguousarray(queries),
            np.ascontiguousarray(points),
            np.asarray(cells, np.int64),
            np.ascontiguousarray(visits.rows, np.int32),
            np.asarray(visits.starts, np.int64),
            np.full(len(queries), NOBODY, np.int32) if itself is None else itself.astype(np.int32),
            aligned(room * points.shape[1], dtype),
            aligned((QUERIES, room), dtype),
            aligned(GROUP, dtype),
        )

    @classmethod
    def of_all(cls, queries: Matrix, points: Matrix) -> "Tour":
        everyone = Visits(np.arange(len(queries), dtype=np.int32), np.array([0, len(queries)]))
        return cls.of(queries, points, np.array([0, len(points)]), everyone)


def close_pairs(
    tour: Tour, bound: Array, k: Value | None = None
) -> Iterator[tuple[Value, Value, Value]]:
    """Within a kernel: each query, point and d² within the query's bound, and a few beyond it.

    A query meets a cell's points in their order, and its bound may be lowered on the way. With `k`,
    points may be left out that are not among its k nearest.
    """
    width = VECTORS * VECTOR_BYTES // tour.strip.dtype.itemsize
    for cell in loop(0, tour.cells.shape[0] - 1):
        first, end = extent(tour.cells, cell, tour.points.shape[0])
        first_visit, end_of_visits = extent(tour.visit_starts, cell, tour.visitors.shape[0])
        with when(first_visit < end_of_visits):
            _lay_out(tour, first, end, width)
        for visit in loop(first_visit, end_of_visits, QUERIES):
            rows = [tour.visitors[least(visit + i, end_of_visits - 1)] for i in range(QUERIES)]
            rows = [below(row, least(tour.queries.shape[0], bound.shape[0])) for row in rows]
            _prefetch(tour, visit + QUERIES, bound)
            for panel in loop(0, end - first, width):
                _fill_tile(tour, rows, panel, width)
            for i in loop(0, least(end_of_visits - visit, QUERIES)):
                D, row = tour.strip.row(i), tour.visitors[visit + i]
                D[Lanes(end - first, GROUP)] = np.nan  # which is within no bound
                yield from _row_of_strip(tour, D, row, first, end - first, bound, k)


def _lay_out(tour: Tour, first: Value, end: Value, width: int) -> None:
    """A last panel is filled up with copies of the last point."""
    features = tour.points.shape[1]
    for panel in loop(first, end, width):
        for lane in loop(0, width):
            point, start = tour.points.row(least(panel + lane, end - 1)), (panel - first) * features
            for feature in loop(0, features):
                tour.panels[start + feature * width + lane] = point[feature]


def _prefetch(tour: Tour, visit: Value, bound: Array) -> None:
    for later in loop(visit, least(visit + QUERIES, tour.visitors.shape[0])):
        row = tour.visitors[later]
        bound.prefetch(row)
        for feature in loop(
            0, least(tour.queries.shape[1], 128), CACHE_LINE // tour.queries.dtype.itemsize
        ):
            tour.queries.row(row).prefetch(feature)


def _fill_tile(tour: Tour, rows: list[Value], panel: Value, width: int) -> None:
    lanes, queries = width // VECTORS, [tour.queries.row(row) for row in rows]
    totals = [[Variable(filled(0, lanes, tour.strip.dtype)) for _ in range(VECTORS)] for _ in rows]
    for feature in loop(0, tour.points.shape[1]):
        start = panel * tour.points.shape[1] + feature * width
        X = [tour.panels[Lanes(start + v * lanes, lanes)] for v in range(VECTORS)]
        for query, own in zip(queries, totals, strict=True):
            for x, total in zip(X, own, strict=True):
                difference = x - query[feature]
                total += difference * difference
    for i, own in enumerate(totals):
        for v, total in enumerate(own):
            tour.strip.row(i)[Lanes(panel + v * lanes, lanes)] = total


def _row_of_strip(
    tour: Tour, D: Array, row: Value, first: Value, size: Value, bound: Array, k: Value | None
) -> Iterator[tuple[Value, Value, Value]]:
    is_single, ceiling = D.dtype == np.float32, Variable(np.inf)
    if k is not None:
        with when(bound[row] > SINGLE[1]):
            with_itself = k + where(tour.itself[row] > NOBODY, 1, 0)
            ceiling.set(TIE * _ceiling(D, size, with_itself, tour.minima))
    for start in loop(0, size, GROUP):
        limit = most(least(bound[row], ceiling), SINGLE[0] if is_single else 0.0)
        for lane in _set_bits((D[Lanes(start, GROUP)] <= limit).bits()):
            col, d2 = first + start + lane, Variable(D[start + lane].astype(np.float64))
            with when(col != tour.itself[row]):
                if is_single:
                    with when((d2 < SINGLE[0]) | (d2 > SINGLE[1])):
                        d2.set(measured(tour.queries.row(row), tour.points.row(col)))
                yield row, col, d2


def _ceiling(D: Array, size: Value, k: Value, room: Array) -> Value:
    """A little over the k-th least of D: the k-th of the minima of its lanes.

    Without this, a query with no bound would put a few times k points on its list, and off again.
    """
    minima = Variable(filled(np.inf, GROUP, D.dtype))
    for start in loop(0, size, GROUP):
        minima.set(least(D[Lanes(start, GROUP)], minima))
    ranks = Variable(filled(0, GROUP, np.int32))
    room[Lanes(0, GROUP)] = minima
    for lane in loop(0, GROUP):
        ranks.set(where(room[lane] <= minima, ranks + 1, ranks))
    return where(ranks >= k, minima, np.inf).min()


def _set_bits(number: Value) -> Iterator[Value]:
    bits = Variable(number)
    for _ in repeat(lambda: bits > 0):
        lowest = bits.lowest_bit()
        bits.set(bits & (bits - 1))
        yield lowest


def measured(a: Array, b: Array) -> Value:
    """Within a kernel: ‖a − b‖² in float64."""
    total = Variable(0.0)
    for feature in loop(0, a.shape[0]):
        difference = a[feature].astype(np.float64) - b[feature]
        total += difference * difference
    return total
