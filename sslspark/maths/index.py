"""Nearest neighbours within one shard of points.

A query first searches its home cell. That gives r², the squared distance to the k-th point
there. It then searches every cell whose centre c has

    ‖q − c‖² ≤ gap + slack · unit,    unit = √(r² · spacing)

where `gap` is the squared distance to the nearest centre, and `spacing` is how much more that to
the ninth is. So a query deep inside its cell opens few others, one on a border opens many, and one
for which all cells are about as far does not open them all. Infinite slack is exact search.
`enough_slack` reads the slack for a wanted recall off a sample.

Where the points search one another, a meeting serves both. A pair is then missed only if neither
opens the other's cell, which is rare: if one lies deep in its cell, the other is on the border.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from sslspark.maths import cells
from sslspark.maths.arrays import NONE, Matrix, Vector, owner, spans
from sslspark.maths.copies import distinct_rows, row_hashes
from sslspark.maths.distances import (
    TINY,
    Pairs,
    Shortlists,
    all_within,
    first_within,
    nearest,
    separation,
    within,
)
from sslspark.maths.tiles import Tour, Visits

CELL_ROWS = 320
NEAREST_CENTRES = 9
LEAST_SPACING = 0.01  # of r², for centres that are all as far
VISITS_AT_ONCE = 2**24  # the most, if every query opens every cell
BESIDE = 1 / 16  # of its d² to a centre: a new point so near another joins that one's cell
OFF_CENTRE = 1.1  # how much farther than the nearest centre a point's own may be
MISSED_BETWEEN_SHARDS = 1 / 3  # of the allowed misses. Fewer would cost more rows in a shuffle
SHORT_SHARE = 1e-3  # of the points may be in cells of under k, from which a search has no bound


class AtHome(NamedTuple):
    """What queries know after searching their home cells."""

    gap: Vector
    unit: Vector
    bound: Vector  # r²

    def radius(self, slack: float) -> Vector:
        return self.gap + slack * self.unit


class Index(NamedTuple):
    """Distinct points in order of cell: cell i is `points[starts[i] : starts[i + 1]]`."""

    points: Matrix
    starts: Vector
    centres: Matrix

    @classmethod
    def build(cls, X: Matrix, k: int, among: Vector | None = None) -> tuple["Index", Vector]:
        """The index of X or of some of its rows, and the row of X at each of its positions."""
        members = cells.cut(X, _cell_rows(k), k, among)
        means = cells.centres(X, members)
        # Neighbouring cells get neighbouring positions, so ranges of positions are compact.
        part = cells.bisect(means, np.ones(len(means)), max(1, len(means) // 8))
        by_part = np.argsort(part, kind="stable")
        order = np.concatenate([members[i] for i in by_part])
        starts = np.cumsum([0, *(len(members[i]) for i in by_part)])
        return cls(X.take(order, axis=0), starts, means[by_part]), order

    def only(self, kept: Vector, k: int) -> tuple["Index", Vector]:
        """The index of some positions, given ascending, and the one at each of its own."""
        if len(kept) == len(self.points):
            return self, kept
        starts = np.searchsorted(kept, self.starts)
        sizes = np.diff(starts)
        if sizes[sizes < k].sum() <= SHORT_SHARE * len(kept):
            points = self.points.take(kept, axis=0)
            return Index(points, np.unique(starts), self.centres[sizes > 0]), kept
        return Index.build(self.points, k, kept)

    def with_points(self, X: Matrix, k: int) -> tuple["Index", Vector, Vector]:
        """The index with these distinct points too, and where its own and they then are."""
        same = _places_of_copies(X, self.points)
        new = np.flatnonzero(same == NONE)
        centre, point = nearest(X[new], self.centres, 1).pairs(), self.close_to(X[new], 0, 1)
        home = np.where(point.d2 < BESIDE * centre.d2, self.cell_of(point.col), centre.col)
        sizes = np.diff(self.starts) + np.bincount(home, minlength=len(self.centres))

        new, ends = new[np.argsort(home, kind="stable")], self.starts[np.sort(home) + 1]
        each = np.arange(len(self.points))
        stored = each + np.searchsorted(ends, each, side="right")
        place = stored[same]
        place[new] = ends + np.arange(len(new))
        points = self.points.take(np.insert(each, ends, 0), axis=0)
        points[place[new]] = X[new]
        if sizes.max() <= cells.OVERSIZE * _cell_rows(k):
            return Index(points, np.r_[0, np.cumsum(sizes)], self.centres), stored, place
        index, order = Index.build(points, k)
        moved = np.argsort(order)
        return index, moved[stored], moved[place]

    def cell_of(self, positions: Vector) -> Vector:
        return owner(self.starts, positions)

    def around(
        self,
        queries: Matrix,
        k: int,
        slack: float,
        own: Vector | None = None,
        hosts: Shortlists | None = None,
    ) -> tuple[AtHome, Shortlists]:
        """Each query's k nearest. Queries that are the points at `own` do not find themselves.

        `hosts` are lists of the index's own points, which then take in the queries that they meet.
        """
        lists = Shortlists(np.full(len(queries), np.inf), k)
        return self._fill(lists, queries, slack, own, hosts), lists

    def mutual(self, k: int, slack: float) -> tuple[AtHome, Shortlists]:
        """As `around` the points themselves, with each on both sides of a meeting."""
        lists = Shortlists(np.full(len(self.points), np.inf), k)
        return self._fill(lists, self.points, slack, np.arange(len(self.points)), lists), lists

    def _fill(
        self,
        lists: Shortlists,
        queries: Matrix,
        slack: float,
        own: Vector | None,
        hosts: Shortlists | None,
    ) -> AtHome:
        centres = self._nearest_centres(queries)
        _, closest, gap = centres.at(0)
        home = closest if own is None else self.cell_of(own)
        tour = self._tour(queries, np.arange(len(queries)), home, own)
        lists.search(tour, None if hosts is lists else hosts)  # cellmates visit one another anyway

        bound = lists.at(lists.k - 1).d2
        spacing = np.maximum(centres.at(centres.k - 1).d2 - gap, LEAST_SPACING * bound)
        unit = np.sqrt(bound) * np.sqrt(spacing if centres.k > 1 else bound) + TINY
        at_home = AtHome(gap, unit, bound)
        for visits in self._visits_knowing(centres, queries, at_home.radius(slack)):
            away = visits.col != home[visits.row]
            lists.search(self._tour(queries, visits.row[away], visits.col[away]), hosts)
        return at_home

    def search(
        self,
        queries: Matrix,
        radius: Vector,
        bound: Vector,
        k: int,
        hosts: Shortlists | None = None,
    ) -> Pairs:
        """Each query's k nearest within its `bound`, from cells with centres within `radius`."""
        lists = Shortlists(bound, k)
        for visits in self._visits(queries, radius):
            lists.search(self._tour(queries, visits.row, visits.col), hosts)
        return lists.pairs()

    def close_to(
        self, queries: Matrix, reach: Vector | float, k: int, among: Vector | None = None
    ) -> Pairs:
        """The k nearest from the nearest cell and those beside it within reach, measured exactly.

        `among` marks the points that count.
        """
        centres = self._nearest_centres(queries)
        visits = centres.within((OFF_CENTRE * np.sqrt(centres.at(0).d2) + reach) ** 2)
        index, kept = self, np.arange(len(self.points))
        if among is not None:
            is_opened = np.bincount(visits.col, minlength=len(self.centres)) > 0
            kept = np.flatnonzero(among & np.repeat(is_opened, np.diff(self.starts)))
            index = Index(self.points[kept], np.searchsorted(kept, self.starts), self.centres)
        lists = Shortlists(np.full(len(queries), np.inf), k)
        lists.search(index._tour(queries, visits.row, visits.col))
        row, col, _ = lists.pairs()
        return Pairs(row, kept[col], separation(queries, index.points, row, col))

    def first_within(self, positions: Vector, radius: float) -> Pairs:
        """Each of these points that has others of its cell within the radius, with the first."""
        each = np.arange(len(self.points))
        tour = self._tour(self.points, positions, self.cell_of(positions), each)
        return first_within(tour, radius**2)

    def cellmates(self, positions: Vector) -> Pairs:
        """Each of these points, by its place among them, with every other point of its cell."""
        each = np.arange(len(positions))
        tour = self._tour(self.points[positions], each, self.cell_of(positions), positions)
        return all_within(tour, np.full(len(positions), np.inf))

    def _nearest_centres(self, queries: Matrix) -> Shortlists:
        return nearest(queries, self.centres, min(NEAREST_CENTRES, len(self.centres)))

    def _visits(self, queries: Matrix, radius: Vector) -> Iterator[Pairs]:
        """Each query with the cells whose centres are within its radius, a batch at a time."""
        for span in spans(len(queries), max(1, VISITS_AT_ONCE // len(self.centres))):
            visits = within(queries[span], self.centres, radius[span])
            visits.row[:] += span.start
            yield visits

    def _visits_knowing(
        self, centres: Shortlists, queries: Matrix, radius: Vector
    ) -> Iterator[Pairs]:
        """Most queries open only some of their nearest `centres`, and need not meet all again."""
        is_wide = radius >= centres.at(centres.k - 1).d2
        if 2 * is_wide.sum() > len(queries):
            return self._visits(queries, radius)
        known, wide = centres.within(np.where(is_wide, -1, radius)), np.flatnonzero(is_wide)
        batches = self._visits(queries[wide], radius[wide])
        others = (visits._replace(row=wide[visits.row]) for visits in batches)
        first = Pairs.join([known, *islice(others, 1)])  # as one, since each tour codes its cells
        return chain([first], others)

    def _tour(self, queries: Matrix, row: Vector, cell: Vector, own: Vector | None = None) -> Tour:
        visits = Visits.of(row, cell, len(self.centres))
        return Tour.of(queries, self.points, self.starts, visits, own)


def _places_of_copies(X: Matrix, points: Matrix) -> Vector:
    """Where each row is among distinct points, or NONE."""
    alike = np.flatnonzero(np.isin(row_hashes(points), row_hashes(X)))
    first, copy_of = distinct_rows(np.concatenate([points[alike], X]))
    return np.r_[alike, np.full(len(X), NONE)][first[copy_of[len(alike) :]]]


def _cell_rows(k: int) -> int:
    return max(CELL_ROWS, 4 * k)


def enough_slack(for_shard: Matrix, for_cell: Matrix, recall: float) -> tuple[float, float]:
    """The slacks, between shards and between cells, that find this share of true neighbours.

    Row i has, for each way in which neighbour i may be found, the least slacks that it takes.
    """
    misses = int((1 - recall) * len(for_cell))
    shard_slack = np.sort(for_shard.min(axis=1))[-1 - int(misses * MISSED_BETWEEN_SHARDS)]
    needed = np.where(for_shard <= shard_slack, for_cell, np.inf).min(axis=1)
    return float(shard_slack), float(np.sort(needed)[-1 - misses])
