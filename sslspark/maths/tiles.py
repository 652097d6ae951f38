"""The kernel that compares queries with the points of the cells that they visit.

Most pairs are far apart, and a floor from their `codes` shows that. A cell's codes are laid out in
panels, so that one vector holds two features of many points. A tile is a few queries against a
panel, and its sums stay in registers:

                  panel: 2 vectors of points
    query 0       [  floors  ][  floors  ]
    …                                          tiles side by side make a strip, for the cell
    query 7       [  floors  ][  floors  ]

While the strip is in cache, the floors that are within a bound are marked. Only those pairs are
then measured, in one loop, so that the processor need not guess where each of them is.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sslspark.maths import codes
from sslspark.maths.arrays import Matrix, Vector, grouped
from sslspark.maths.codes import Terms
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
VECTORS, LANES = 2, VECTOR_BYTES // 4
PANEL = VECTORS * LANES
GROUP = 32  # floors that are held against a bound at once
PREFETCHED = 128  # features of a query. The processor foresees the rest
UNROLLED = 4  # words of a code that are laid out at once
UNBOUNDED = 1e300  # a bound above this is that of a list that is not yet full
NOBODY = -1


class Visits(NamedTuple):
    """Cell i is visited by the queries `rows[starts[i] : starts[i + 1]]`."""

    rows: Vector
    starts: Vector

    @classmethod
    def of(cls, row: Vector, cell: Vector, cells: int) -> "Visits":
        order, starts = grouped(cell, cells)
        return cls(row[order], starts)


class _Room(NamedTuple):
    """What the kernel works in, for one cell and one strip."""

    panels: Any
    points: Terms
    limits: Any  # each point's own bound, if it takes in the queries that it meets
    words: Any  # the code of each of the strip's queries
    queries: Terms
    strip: Any
    minima: Any
    marks: Any  # each is a query of the strip, the first of a group of points, and a bit for each

    @classmethod
    def of(cls, points: int, features: int, dtype: np.dtype) -> "_Room":
        groups, words = points // GROUP + 2, codes.words_for(features)
        square, step, limits = aligned((3, groups * GROUP), dtype)
        return cls(
            aligned(groups * GROUP * words, np.int32),
            Terms(square, step),
            limits,
            aligned((QUERIES, words), np.int32),
            Terms(*np.zeros((2, QUERIES), dtype)),
            aligned((QUERIES, groups * GROUP), dtype),
            np.empty(GROUP, dtype),
            np.empty((QUERIES * groups, 3), np.int64),
        )


class Tour(NamedTuple):
    """Queries, and their visits to cells: cell i is `points[cells[i] : cells[i + 1]]`."""

    queries: Any
    points: Any
    cells: Any
    visitors: Any
    visit_starts: Any
    itself: Any  # for each query, a point that does not count, or NOBODY
    room: _Room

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
        largest = int(np.diff(cells).max(initial=0))
        return cls(
            np.ascontiguousarray(queries),
            np.ascontiguousarray(points),
            np.asarray(cells, np.int64),
            np.ascontiguousarray(visits.rows, np.int32),
            np.asarray(visits.starts, np.int64),
            np.full(len(queries), NOBODY, np.int32) if itself is None else itself.astype(np.int32),
            _Room.of(largest, points.shape[1], np.result_type(queries, points)),
        )

    @classmethod
    def of_all(cls, queries: Matrix, points: Matrix) -> "Tour":
        everyone = Visits(np.arange(len(queries), dtype=np.int32), np.array([0, len(queries)]))
        return cls.of(queries, points, np.array([0, len(points)]), everyone)


def close_pairs(
    tour: Tour, bound: Array, k: Value, of_points: Array
) -> Iterator[tuple[Value, Value, Value]]:
    """Within a kernel: each query, point and d² within the query's bound, and a few beyond it.

    Unless k is 0, points may be left out that are not among the query's k nearest. Points that have
    a bound too, in `of_points`, add the pairs within theirs. A query meets a cell's points in their
    order, and bounds may be lowered on the way.
    """
    room, dtype = tour.room, tour.room.strip.dtype
    for cell in loop(0, tour.cells.shape[0] - 1):
        first, end = extent(tour.cells, cell, tour.points.shape[0])
        first_visit, end_of_visits = extent(tour.visit_starts, cell, tour.visitors.shape[0])
        origin = tour.points.row((first + end) / 2)
        with when((first_visit < end_of_visits) & (first < end)):
            for col in loop(first, end):
                _lay_out(room, tour.points.row(col), origin, col - first)
                _set_limit(room, of_points, col, first)
            for visit in loop(first_visit, end_of_visits, QUERIES):
                count, marked = least(end_of_visits - visit, QUERIES), Variable(0)
                _fill_strip(tour, visit, count, origin, end - first, bound)
                for i in loop(0, count):
                    _mark(tour, i, tour.visitors[visit + i], first, end, bound, k, marked)
                for i, place in _marks(room, marked):
                    row, col = tour.visitors[visit + i], first + place
                    with when(~(room.strip.row(i)[place] > most(room.limits[place], bound[row]))):
                        query, point = tour.queries.row(row), tour.points.row(col)
                        yield row, col, codes.measured(query, point, dtype)
                        _set_limit(room, of_points, col, first)


def _lay_out(room: _Room, point: Array, origin: Array, place: Value) -> None:
    code, lane = room.words.row(0), place & (PANEL - 1)
    terms = codes.encode(point, origin, code, room.strip.dtype)
    room.points.square[place], room.points.step[place] = terms
    start = (place - lane) * code.shape[0] + lane
    for word in loop(0, code.shape[0], UNROLLED):
        for each in range(UNROLLED):
            room.panels[start + word * PANEL + each * PANEL] = code[word + each]


def _set_limit(room: _Room, of_points: Array, col: Value, first: Value) -> None:
    room.limits[col - first] = -np.inf
    with when(col < of_points.shape[0]):
        room.limits[col - first] = _finite(of_points[col], room)


def _finite(bound: Value, room: _Room) -> Value:
    """An infinite floor stands for no point, and must be beyond every bound."""
    return least(bound, float(np.finfo(room.strip.dtype).max))


def _fill_strip(
    tour: Tour, visit: Value, count: Value, origin: Array, points: Value, bound: Array
) -> None:
    room = tour.room
    for i in loop(0, count):
        row = below(tour.visitors[visit + i], least(tour.queries.shape[0], bound.shape[0]))
        terms = codes.encode(tour.queries.row(row), origin, room.words.row(i), room.strip.dtype)
        room.queries.square[i], room.queries.step[i] = terms
        _prefetch(tour, visit + QUERIES + i, bound)
    for panel in loop(0, points, PANEL):
        _fill_tile(room, panel, (tour.points.shape[1] + 1) / 2)


def _prefetch(tour: Tour, visit: Value, bound: Array) -> None:
    row = tour.visitors[least(visit, tour.visitors.shape[0] - 1)]
    bound.prefetch(row)
    tour.itself.prefetch(row)
    features = least(tour.queries.shape[1], PREFETCHED)
    for feature in loop(0, features, CACHE_LINE // tour.queries.dtype.itemsize):
        tour.queries.row(row).prefetch(feature)


def _fill_tile(room: _Room, panel: Value, words: Value) -> None:
    queries = [room.words.row(i) for i in range(QUERIES)]
    dots = [[Variable(filled(0, LANES, np.int32)) for _ in range(VECTORS)] for _ in queries]
    for word in loop(0, words):
        start = panel * room.words.shape[1] + word * PANEL
        X = [room.panels[Lanes(start + v * LANES, LANES)] for v in range(VECTORS)]
        for query, own in zip(queries, dots, strict=True):
            pair = filled(query[word], LANES, np.int32)
            for x, dot in zip(X, own, strict=True):
                dot += x.dot_of_pairs(pair)
    places = [Lanes(panel + v * LANES, LANES) for v in range(VECTORS)]
    points = [Terms(*(each[lanes] for each in room.points)) for lanes in places]
    dtype = room.strip.dtype
    for i, own in enumerate(dots):
        query = Terms(*(filled(each[i], LANES, dtype) for each in room.queries))
        for lanes, terms, dot in zip(places, points, own, strict=True):
            room.strip.row(i)[lanes] = codes.floor(query, terms, dot, dtype)


def _mark(
    tour: Tour,
    i: Value,
    row: Value,
    first: Value,
    end: Value,
    bound: Array,
    k: Value,
    marked: Variable,
) -> None:
    """Add to the marks the groups of a strip's row in which some floor is within a bound.

    Here and when a mark is read, the test is "not beyond", which NaN passes.
    """
    room, size, itself = tour.room, end - first, tour.itself[row]
    floors, limit = room.strip.row(i), Variable(_finite(bound[row], room))
    floors[Lanes(size, GROUP)] = np.inf
    floors[where((itself >= first) & (itself < end), itself - first, size)] = np.inf
    with when((bound[row] > UNBOUNDED) & (k > 0)):
        kth = _kth(floors, size, k, room.minima)
        terms = Terms(*(each[i] for each in room.queries))
        limit.set(least(codes.ceiling(kth, tour.queries.row(row), terms), limit))
    own = filled(limit, GROUP, floors.dtype)
    for start in loop(0, size, GROUP):
        lanes, mark = Lanes(start, GROUP), room.marks.row(marked)
        bits = (~(floors[lanes] > most(room.limits[lanes], own))).bits()
        mark[0], mark[1], mark[2] = i, start, bits
        marked += where(bits > 0, 1, 0)


def _kth(floors: Array, size: Value, k: Value, room: Array) -> Value:
    """A little over the k-th least floor: the k-th of the minima of their lanes.

    Without this, a query with no bound would put a few times k points on its list, and off again.
    A k that is large beside the lanes is shared out among several parts of the floors.
    """
    parts, kth = (k - 1) / (GROUP // 2) + 1, Variable(-np.inf)
    share = (k - 1) / parts + 1
    for part in loop(0, parts):
        minima = Variable(filled(np.inf, GROUP, floors.dtype))
        for start in loop(part * GROUP, size, parts * GROUP):
            minima.set(least(floors[Lanes(start, GROUP)], minima))
        ranks = Variable(filled(1, GROUP, np.int32))
        with when(k > 1):
            ranks.set(0)
            room[Lanes(0, GROUP)] = minima
            for lane in loop(0, GROUP):
                ranks.set(where(room[lane] <= minima, ranks + 1, ranks))
        kth.set(most(where(ranks >= share, minima, np.inf).folded(least), kth))
    return kth


def _marks(room: _Room, count: Value) -> Iterator[tuple[Value, Value]]:
    """The query and the point of each marked pair."""
    at = Variable(0)
    for _ in repeat(lambda: at < count):
        mark = room.marks.row(at)
        bits = mark[2]
        mark[2] = rest = bits & (bits - 1)
        at.set(where(rest > 0, at, at + 1))
        yield mark[0], mark[1] + bits.lowest_bit()
