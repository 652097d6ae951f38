"""The nearest points to each query, and all within a bound, by squared Euclidean distance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, spans
from sslspark.maths.codes import summed_squares
from sslspark.maths.kernels import VECTOR_BYTES, aligned, kernel
from sslspark.maths.symbols import (
    Array,
    Lanes,
    Value,
    Variable,
    below,
    filled,
    least,
    loop,
    most,
    when,
    where,
)
from sslspark.maths.tiles import NOBODY, Tour, close_pairs

PAIRS_AT_ONCE = 2**20
TICKET = 2**31 - 1  # the last bits of a float64 d², which leaves it between six and seven digits
BY_POINT, BY_QUERY = 0x4F1BBCDD, 0x2545F491  # odd, so that multiplying by them can be undone
TINY = float(np.finfo(float).tiny)  # a processor may be set to read any smaller float as 0
LARGEST = float(np.finfo(float).max)
LANES = VECTOR_BYTES // 8


class Pairs(NamedTuple):
    """Query `row[i]` lies at squared distance `d2[i]` from point `col[i]`."""

    row: Vector
    col: Vector
    d2: Vector

    @classmethod
    def empty(cls, size: int) -> "Pairs":
        return cls(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))

    @classmethod
    def join(cls, parts: Sequence["Pairs"]) -> "Pairs":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(field) for field in zip(cls.empty(0), *parts, strict=True)))

    def where(self, keep: Vector | slice) -> "Pairs":
        return Pairs(self.row[keep], self.col[keep], self.d2[keep])

    def farthest(self, rows: int) -> Vector:
        """Each row's largest distance, or 0 if it has no pairs."""
        largest = np.zeros(rows)
        np.maximum.at(largest, self.row, self.d2)
        return largest

    def bounds(self, rows: int, k: int) -> Vector:
        """After `best`: each row's k-th distance, or infinity if it has fewer pairs."""
        counts = np.bincount(self.row, minlength=rows)
        bound = np.full(rows, np.inf)
        bound[counts == k] = self.d2[np.cumsum(counts)[counts == k] - 1]
        return bound


class Shortlists:
    """Each query's k nearest points so far, nearest first, of those within its bound.

    An entry is one float, so that a vector's minimum and maximum keep a list in order:

        [ d² + TINY, rounded: 33 bits | ticket: 31 bits ]

    The ticket is the point's number, scrambled, and settles ties. Unless queries must `agree`, it
    differs for each, so one that is as far from very many points favours no region. An empty place
    has NOBODY's ticket, and the least d² above the bound.
    """

    def __init__(self, bound: Vector, k: int, agree: bool = False) -> None:
        self.k = k
        bound = np.clip(bound, 0, LARGEST / 2)
        entries = aligned((len(bound), k + -k % LANES), np.float64)
        self._table = _Table(entries, bound, k, 0 if agree else BY_QUERY)
        _clear(self._table)

    def search(self, tour: Tour, hosts: "Shortlists | None" = None) -> None:
        """`hosts` are the lists of the tour's points, which then take in the queries they meet."""
        _meet(tour, self._table, hosts._table if hosts else _NO_LISTS, _NO_LOG)

    def offer(self, pairs: Pairs) -> None:
        """No d² may be negative."""
        pairs = Pairs(*map(np.ascontiguousarray, pairs, (np.int32, np.int32, np.float64)))
        _offer(self._table, pairs)

    def at(self, place: int) -> Pairs:
        """One place of every list. Where a list is shorter, it has NOBODY, infinitely far."""
        return self._read(place, place + 1, np.inf)

    def pairs(self) -> Pairs:
        return self.within(LARGEST)

    def within(self, bound: Vector | float) -> Pairs:
        return self._read(0, self.k, bound)

    def _read(self, first: int, end: int, bound: Vector | float) -> Pairs:
        rows = len(self._table.bound)
        found, count = Pairs.empty(rows * (end - first)), np.zeros(1, np.int64)
        _read_out(self._table, first, end, np.full(rows, bound, float), found, count)
        return found.where(slice(count[0]))


class _Table(NamedTuple):
    """Shortlists, as their kernels see them."""

    entries: Any
    bound: Any
    k: Any
    by_query: Any

    def entry(self, row: Value, col: Value | int, d2: Value) -> Value:
        ticket = (col * BY_POINT + row * self.by_query) & TICKET
        rounded = ((d2 + TINY).view(np.int64) + TICKET // 2) & ~TICKET
        return (rounded | ticket).view(np.float64)

    def col_of(self, row: Value, entry: Value) -> Value:
        ticket = entry.view(np.int64) - row * self.by_query
        col = (ticket * pow(BY_POINT, -1, TICKET + 1)) & TICKET
        return where(col < TICKET, col, NOBODY)

    def d2_of(self, entry: Value) -> Value:
        return (entry.view(np.int64) & ~TICKET).view(np.float64) - TINY

    def insert(self, row: Value, col: Value, d2: Value) -> None:
        """With no branch: each place keeps its entry, takes the one before, or takes the new.

        Two points may meet twice, so an entry that is there already is turned away.
        With `least` outermost, LLVM would use a masked store, which is slow on AMD's processors.
        """
        entry, own, twice = self.entry(row, col, d2), self.entries.row(row), Variable(0)
        for first in loop(0, self.k, LANES):
            twice.set(twice | (own[Lanes(first, LANES)] == entry).bits())
        new = where(twice > 0, np.inf, entry)
        passed = Variable(filled(0, LANES, np.float64))
        for first in loop(0, self.k, LANES):
            here = own[Lanes(first, LANES)]
            own[Lanes(first, LANES)] = most(here.after(passed), least(new, here))
            passed.set(here)

    def tighten(self, row: Value) -> None:
        last = self.entries.row(row)[self.k - 1]
        self.bound[row] = (last.view(np.int64) | TICKET).view(np.float64)


class _Log(NamedTuple):
    """Room for pairs in the order that they meet, of which `count[0]` are filled."""

    pairs: Any
    count: Any
    only_first: Any  # of each query's


_NO_LISTS = _Table(np.empty((0, LANES)), np.empty(0), 0, 0)
_NO_LOG = _Log(Pairs.empty(0), np.zeros(1, np.int64), 0)


def best(parts: Sequence[Pairs], k: int) -> Pairs:
    """Each row's k closest of all these pairs, sorted by row and then distance."""
    rows = 1 + max(part.row.max(initial=-1) for part in parts)
    lists = Shortlists(np.full(rows, np.inf), k)
    for part in parts:
        lists.offer(part)
    return lists.pairs()


def nearest(queries: Matrix, points: Matrix, k: int) -> Shortlists:
    """By comparing each query with every point. Copies of a query get the same answer."""
    lists = Shortlists(np.full(len(queries), np.inf), k, agree=True)
    lists.search(Tour.of_all(queries, points))
    return lists


def within(queries: Matrix, points: Matrix, bound: Vector) -> Pairs:
    """The pairs whose squared distance is at most the query's bound."""
    parts = []
    for span in spans(len(queries), max(256, PAIRS_AT_ONCE // max(len(points), 1))):
        found = all_within(Tour.of_all(queries[span], points), bound[span])
        parts.append(found._replace(row=found.row + np.int32(span.start)))
    return Pairs.join(parts)


def all_within(tour: Tour, bound: Vector) -> Pairs:
    """As `within`, of the pairs that meet. There must be room for all of those."""
    return _logged(tour, bound, np.diff(tour.cells) @ np.diff(tour.visit_starts), only_first=False)


def first_within(tour: Tour, bound: float) -> Pairs:
    """Each query that meets a point within the bound, with the first such point."""
    count = len(tour.queries)
    return _logged(tour, np.full(count, bound), count, only_first=True)


def _logged(tour: Tour, bound: Vector, room: int, only_first: bool) -> Pairs:
    log = _Log(Pairs.empty(room), np.zeros(1, np.int64), int(only_first))
    _meet(tour, _NO_LISTS._replace(bound=bound.astype(float)), _NO_LISTS, log)
    return Pairs(*(field[: log.count[0]].copy() for field in log.pairs))


def squared_distances(queries: Matrix, points: Matrix) -> Matrix:
    found = within(queries, points, np.full(len(queries), np.inf))
    D = np.empty((len(queries), len(points)))
    D[found.row, found.col] = found.d2
    return D


def separation(A: Matrix, B: Matrix, in_A: Vector, in_B: Vector) -> Vector:
    """‖A[in_A[i]] − B[in_B[i]]‖² for each i, in float64."""
    d2, places = np.empty(len(in_A)), (np.array(each, np.int64) for each in (in_A, in_B))
    _separations(np.ascontiguousarray(A), np.ascontiguousarray(B), *places, d2)
    return d2


@kernel
def _clear(table: _Table) -> None:
    for row in loop(0, table.entries.shape[0]):
        beyond = table.entry(row, NOBODY, table.bound[row]).view(np.int64) + (TICKET + 1)
        for place in loop(0, table.entries.shape[1]):
            table.entries.row(row)[place] = beyond.view(np.float64)


@kernel
def _meet(tour: Tour, table: _Table, hosts: _Table, log: _Log) -> None:
    """Each of the three takes the pairs that it has room for. One kernel is compiled sooner."""
    for row, col, d2 in close_pairs(tour, table.bound, table.k, hosts.bound):
        for lists, own, other in (table, row, col), (hosts, col, row):
            with when(own < lists.entries.shape[0]):
                lists.insert(own, other, d2)
                lists.tighten(own)
        size, found = log.count[0], log.pairs
        with when(size < found.row.shape[0]), when(d2 <= table.bound[row]):
            found.row[size], found.col[size], found.d2[size] = row, col, d2
            log.count[0] = size + 1
            table.bound[row] = where(log.only_first > 0, -np.inf, table.bound[row])


@kernel
def _offer(table: _Table, pairs: Any) -> None:
    for i in loop(0, pairs.row.shape[0]):
        table.insert(below(pairs.row[i], table.entries.shape[0]), pairs.col[i], pairs.d2[i])


@kernel
def _read_out(
    table: _Table, first: Value, end: Value, bound: Array, found: Any, count: Array
) -> None:
    size = Variable(0)
    for row in loop(0, table.entries.shape[0]):
        for place in loop(first, end):
            entry = table.entries.row(row)[place]
            col = table.col_of(row, entry)
            d2 = where(col > NOBODY, table.d2_of(entry), np.inf)
            found.row[size], found.col[size], found.d2[size] = row, col, d2
            size += where(d2 <= bound[row], 1, 0)
    count[0] = size


@kernel
def _separations(A: Array, B: Array, in_A: Array, in_B: Array, d2: Array) -> None:
    for i in loop(0, d2.shape[0]):
        a, b = A.row(below(in_A[i], A.shape[0])), B.row(below(in_B[i], B.shape[0]))
        d2[i] = summed_squares(a, b, np.float64)
