"""The kernel that compares queries with the points of the cells that they visit.

A cell's points are first laid out in panels, so that one vector holds one feature of many points.
A tile is a few queries against a panel, and its squared distances stay in registers:

                  panel: 2 vectors of points
    query 0       [ Σ (q − x)² ][ Σ (q − x)² ]
    …                                              then each is held against its query's bound
    query 7       [ Σ (q − x)² ][ Σ (q − x)² ]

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
    filled,
    least,
    loop,
    most,
    repeat,
    when,
    where,
)

QUERIES, VECTORS = REGISTERS // 4, 2  # of a tile, which takes half of the registers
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
    tile: Any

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
        width = VECTORS * VECTOR_BYTES // dtype.itemsize
        panels = -(-int(np.diff(cells).max(initial=0)) // width)
        return cls(
            np.ascontiguousarray(queries),
            np.ascontiguousarray(points),
            np.asarray(cells, np.int64),
            np.ascontiguousarray(visits.rows, np.int32),
            np.asarray(visits.starts, np.int64),
            np.full(len(queries), NOBODY, np.int32) if itself is None else itself.astype(np.int32),
            aligned(panels * width * points.shape[1], dtype),
            aligned(QUERIES * width, dtype),
        )

    @classmethod
    def of_all(cls, queries: Matrix, points: Matrix) -> "Tour":
        everyone = Visits(np.arange(len(queries), dtype=np.int32), np.array([0, len(queries)]))
        return cls.of(queries, points, np.array([0, len(points)]), everyone)


def close_pairs(tour: Tour, bound: Array) -> Iterator[tuple[Value, Value, Value]]:
    """Within a kernel: each query, point and d² within the query's bound, and a few beyond it.

    A query meets a cell's points in their order, and its bound may be lowered on the way.
    """
    width = VECTORS * VECTOR_BYTES // tour.tile.dtype.itemsize
    for cell in loop(0, tour.cells.shape[0] - 1):
        first, end = tour.cells[cell], tour.cells[cell + 1]
        first_visit, end_of_visits = tour.visit_starts[cell], tour.visit_starts[cell + 1]
        with when(first_visit < end_of_visits):
            _lay_out(tour, first, end, width)
        for visit in loop(first_visit, end_of_visits, QUERIES):
            rows = [tour.visitors[least(visit + i, end_of_visits - 1)] for i in range(QUERIES)]
            _prefetch(tour, visit + QUERIES, bound)
            for panel in loop(first, end, width):
                _fill_tile(tour, rows, (panel - first) * tour.points.shape[1], width)
                wanted = Variable(0)
                for i, row in enumerate(rows):
                    is_wanted = (_hits(tour, i, bound[row], width) > 0) & (
                        visit + i < end_of_visits
                    )
                    wanted += where(is_wanted, 1 << i, 0)
                for place in _set_bits(wanted):
                    row = tour.visitors[visit + place]
                    yield from _row_of_tile(tour, place, row, panel, bound, width)


def _lay_out(tour: Tour, first: Value, end: Value, width: int) -> None:
    """A last panel is filled up with NaN, which is within no bound."""
    features = tour.points.shape[1]
    for panel in loop(first, end, width):
        for lane in loop(0, width):
            point, start = tour.points.row(least(panel + lane, end - 1)), (panel - first) * features
            for feature in loop(0, features):
                value = where(panel + lane < end, point[feature], np.nan)
                tour.panels[start + feature * width + lane] = value


def _prefetch(tour: Tour, visit: Value, bound: Array) -> None:
    for later in loop(visit, least(visit + QUERIES, tour.visitors.shape[0])):
        row = tour.visitors[later]
        bound.prefetch(row)
        for feature in loop(
            0, least(tour.queries.shape[1], 128), CACHE_LINE // tour.queries.dtype.itemsize
        ):
            tour.queries.row(row).prefetch(feature)


def _fill_tile(tour: Tour, rows: list[Value], start: Value, width: int) -> None:
    lanes, queries = width // VECTORS, [tour.queries.row(row) for row in rows]
    totals = [[Variable(filled(0, lanes, tour.tile.dtype)) for _ in range(VECTORS)] for _ in rows]
    for feature in loop(0, tour.points.shape[1]):
        X = [tour.panels[Lanes(start + feature * width + v * lanes, lanes)] for v in range(VECTORS)]
        for query, own in zip(queries, totals, strict=True):
            for x, total in zip(X, own, strict=True):
                difference = x - query[feature]
                total += difference * difference
    for place, total in enumerate(total for own in totals for total in own):
        tour.tile[Lanes(place * lanes, lanes)] = total


def _hits(tour: Tour, i: Any, bound: Value, width: int) -> Value:
    """A bit for each point of a tile's row that may be within the bound."""
    limit = most(bound, SINGLE[0]) if tour.tile.dtype == np.float32 else bound
    return (tour.tile[Lanes(i * width, width)] <= limit).bits()


def _set_bits(number: Value) -> Iterator[Value]:
    bits = Variable(number)
    for _ in repeat(lambda: bits > 0):
        lowest = bits.lowest_bit()
        bits.set(bits & (bits - 1))
        yield lowest


def _row_of_tile(
    tour: Tour, i: Value, row: Value, panel: Value, bound: Array, width: int
) -> Iterator[tuple[Value, Value, Value]]:
    for lane in _set_bits(_hits(tour, i, bound[row], width)):
        col, d2 = panel + lane, Variable(tour.tile[i * width + lane].astype(np.float64))
        with when(col != tour.itself[row]):
            if tour.tile.dtype == np.float32:
                with when((d2 < SINGLE[0]) | (d2 > SINGLE[1])):
                    d2.set(measured(tour.queries.row(row), tour.points.row(col)))
            yield row, col, d2


def measured(a: Array, b: Array) -> Value:
    """Within a kernel: ‖a − b‖² in float64."""
    total = Variable(0.0)
    for feature in loop(0, a.shape[0]):
        difference = a[feature].astype(np.float64) - b[feature]
        total += difference * difference
    return total
