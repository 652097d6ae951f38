"""The nearest points to each query, and all within a bound, by squared Euclidean distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sslspark.maths import tiles
from sslspark.maths.arrays import Matrix, Vector, spans
from sslspark.maths.kernels import (
    Array,
    Run,
    Value,
    Variable,
    aligned,
    filled,
    kernel,
    loop,
    when,
    where,
)
from sslspark.maths.tiles import NOBODY, Tour, close_pairs

PAIRS_AT_ONCE = 2**20
LUCK = 2**24 - 1  # the last bits of a float64 d², which leaves it eight digits
LANES = 8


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

    A key is the bits of d², which sort as it does, with a hash of the pair in the last of them.
    That settles ties, so a row that is as far from very many others favours no region. A lone
    nearest point is chosen by its own hash, so that copies of a query agree on it.
    """

    def __init__(self, bound: Vector, k: int) -> None:
        self.k, self._lanes = k, 1 if k == 1 else LANES
        self._bound = np.clip(bound, 0, np.finfo(float).max / 2)
        shape = len(bound), k + -k % self._lanes
        self._keys = aligned(shape[0] * shape[1], np.int64).reshape(shape)
        self._cols = aligned(shape[0] * shape[1], np.int32).reshape(shape)
        self._keys[:] = (self._bound.view(np.int64)[:, None] + LUCK // 2) | LUCK
        self._cols[:] = NOBODY

    def search(self, tour: Tour) -> None:
        _search(tour, self._bound, self._keys, self._cols, self.k, lanes=self._lanes)

    def offer(self, pairs: Pairs) -> None:
        pairs = Pairs(*map(np.ascontiguousarray, pairs, (np.int32, np.int32, np.float64)))
        _offer(*pairs, self._bound, self._keys, self._cols, self.k, lanes=self._lanes)

    @property
    def cols(self) -> Matrix:
        """NOBODY where a list is short."""
        return self._cols[:, : self.k]

    def distances(self, place: int | slice = slice(None)) -> Matrix:
        """Those at one place of each list, or at all. Infinite where a list is short."""
        d2 = (self._keys[:, : self.k][:, place] & ~LUCK).view(np.float64)
        return np.where(self.cols[:, place] == NOBODY, np.inf, d2)

    def pairs(self) -> Pairs:
        found, count = Pairs.empty(self.cols.size), np.zeros(1, np.int64)
        _read_out(self._keys, self._cols, self.k, *found, count)
        return found.where(slice(count[0]))


def best(parts: Sequence[Pairs], k: int) -> Pairs:
    """Each row's k closest of all these pairs, sorted by row and then distance."""
    rows = 1 + max(part.row.max(initial=-1) for part in parts)
    lists = Shortlists(np.full(rows, np.inf), k)
    for part in parts:
        lists.offer(part)
    return lists.pairs()


def nearest(queries: Matrix, points: Matrix, k: int, bound: Vector | None = None) -> Shortlists:
    """By comparing each query with every point."""
    lists = Shortlists(np.full(len(queries), np.inf) if bound is None else bound, k)
    lists.search(Tour.of_all(queries, points))
    return lists


def within(queries: Matrix, points: Matrix, bound: Vector) -> Pairs:
    """The pairs whose squared distance is at most the query's bound."""
    step, parts = max(256, PAIRS_AT_ONCE // max(len(points), 1)), []
    found, count = Pairs.empty(min(step, len(queries)) * len(points)), np.zeros(1, np.int64)
    for span in spans(len(queries), step):
        _keep_all(Tour.of_all(queries[span], points), bound[span].astype(float), *found, count)
        row, col, d2 = found.where(slice(count[0]))
        parts.append(Pairs(row + np.int32(span.start), col.copy(), d2.copy()))
    return Pairs.join(parts)


def first_within(tour: Tour, bound: float) -> Vector:
    """For each query, the first point that it meets within the bound, or NOBODY."""
    first = np.full(len(tour.queries), NOBODY, np.int32)
    _keep_first(tour, np.full(len(first), float(bound)), first)
    return first


def squared_distances(queries: Matrix, points: Matrix) -> Matrix:
    found, D = (
        within(queries, points, np.full(len(queries), np.inf)),
        np.empty((len(queries), len(points))),
    )
    D[found.row, found.col] = found.d2
    return D


def separation(A: Matrix, B: Matrix, in_A: Vector, in_B: Vector) -> Vector:
    """‖A[in_A[i]] − B[in_B[i]]‖² for each i, in float64."""
    d2, places = np.empty(len(in_A)), (np.array(each, np.int64) for each in (in_A, in_B))
    _separations(np.ascontiguousarray(A), np.ascontiguousarray(B), *places, d2)
    return d2


@kernel
def _search(tour: Tour, bound: Array, keys: Array, cols: Array, k: Value, *, lanes: int) -> None:
    for row, col, d2 in close_pairs(tour, bound):
        _insert(row, col, d2, bound, keys, cols, k, lanes)


@kernel
def _offer(
    row: Array,
    col: Array,
    d2: Array,
    bound: Array,
    keys: Array,
    cols: Array,
    k: Value,
    *,
    lanes: int,
) -> None:
    for i in loop(0, row.shape[0]):
        _insert(row[i], col[i], d2[i], bound, keys, cols, k, lanes)


def _insert(
    row: Value, col: Value, d2: Value, bound: Array, keys: Array, cols: Array, k: Value, lanes: int
) -> None:
    """With no branch: each place keeps its entry, takes the one before, or takes the new one."""
    mixed = ((where(k > 1, row, 0) << 32) + col + 1) * -0x61C8864680B583EB
    luck = ((mixed ^ (mixed >> 32)) * -0x2917014799A6026D) >> 41
    key = ((d2.view(np.int64) + LUCK // 2) & ~LUCK) | luck
    own_keys, own_cols = keys.row(row), cols.row(row)
    passed_keys, passed_cols = (Variable(filled(0, lanes, each.dtype)) for each in (keys, cols))
    for first in loop(0, k, lanes):
        places = Run(first, lanes)
        keys_here, cols_here = own_keys[places], own_cols[places]
        keys_before, cols_before = keys_here.after(passed_keys), cols_here.after(passed_cols)
        stays, moves = keys_here <= key, keys_before > key
        own_keys[places] = where(stays, keys_here, where(moves, keys_before, key))
        own_cols[places] = where(stays, cols_here, where(moves, cols_before, col))
        passed_keys.set(keys_here)
        passed_cols.set(cols_here)
    bound[row] = (own_keys[k - 1] | LUCK).view(np.float64)


@kernel
def _read_out(
    keys: Array, cols: Array, k: Value, row: Array, col: Array, d2: Array, count: Array
) -> None:
    size = Variable(0)
    for i in loop(0, keys.shape[0]):
        for place in loop(0, k):
            with when(cols.row(i)[place] > NOBODY):
                row[size], col[size] = i, cols.row(i)[place]
                d2[size] = (keys.row(i)[place] & ~LUCK).view(np.float64)
                size += 1
    count[0] = size


@kernel
def _keep_all(tour: Tour, bound: Array, row: Array, col: Array, d2: Array, count: Array) -> None:
    size = Variable(0)
    for query, point, distance in close_pairs(tour, bound):
        row[size], col[size], d2[size] = query, point, distance
        size += where(distance <= bound[query], 1, 0)
    count[0] = size


@kernel
def _keep_first(tour: Tour, bound: Array, first: Array) -> None:
    for row, col, d2 in close_pairs(tour, bound):
        with when(d2 <= bound[row]):
            first[row], bound[row] = col, -1.0


@kernel
def _separations(A: Array, B: Array, in_A: Array, in_B: Array, d2: Array) -> None:
    for i in loop(0, d2.shape[0]):
        d2[i] = tiles.separation(A.row(in_A[i]), B.row(in_B[i]))
