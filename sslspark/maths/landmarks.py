"""The landmarks near each point, at a cost that grows with the logarithm of their number.

A thousand are all compared. More are cut into groups, whose centres are landmarks in turn, and
a point is compared only with the members of its nearest groups.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sslspark.maths import cells
from sslspark.maths.arrays import Matrix, Vector, spans
from sslspark.maths.distances import Pairs, Shortlists, all_within, nearest, within
from sslspark.maths.tiles import Tour, Visits

FLAT = 1_024  # landmarks that are cheaper to compare than to route to
GROUP, OPENED = 32, 12
ROWS_AT_ONCE = 4_096


class Tree:
    def __init__(self, landmarks: Matrix) -> None:
        self.landmarks = landmarks
        self.above: Tree | None = None
        if len(landmarks) > FLAT:
            members = cells.cut(landmarks, GROUP, least=2)
            self.order, self.starts = np.concatenate(members), np.cumsum([0, *map(len, members)])
            self.above = Tree(cells.centres(landmarks, members))

    @cached_property
    def grouped(self) -> Matrix:
        """Made where it is used, so that a tree takes only one copy of its landmarks to a task."""
        return self.landmarks[self.order]

    def within(self, X: Matrix, bound: Vector) -> Pairs:
        """As `distances.within`, among the landmarks that each point is routed to."""
        if self.above is None:
            return within(X, self.landmarks, bound)
        tours = self._tours(self.above, X)
        return Pairs.join(
            [self._placed(span, all_within(tour, bound[span])) for span, tour in tours]
        )

    def nearest(self, X: Matrix, k: int) -> Pairs:
        if self.above is None:
            return nearest(X, self.landmarks, k).pairs()
        found = []
        for span, tour in self._tours(self.above, X):
            lists = Shortlists(np.full(len(tour.queries), np.inf), k, agree=True)
            lists.search(tour)
            found.append(self._placed(span, lists.pairs()))
        return Pairs.join(found)

    def _tours(self, above: "Tree", X: Matrix) -> Iterator[tuple[slice, Tour]]:
        for span in spans(len(X), ROWS_AT_ONCE):
            row, group, _ = above.nearest(X[span], OPENED)
            visits = Visits.of(row, group, len(self.starts) - 1)
            yield span, Tour.of(X[span], self.grouped, self.starts, visits)

    def _placed(self, span: slice, found: Pairs) -> Pairs:
        return Pairs(found.row + np.int32(span.start), self.order[found.col], found.d2)
