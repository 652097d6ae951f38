"""The landmarks near each point, at a cost that grows with the logarithm of their number.

A few hundred are all compared. More are cut into groups, whose centres are landmarks in turn, and
a point is compared only with the members of its nearest groups.
"""

import numpy as np

from sslspark.maths import cells
from sslspark.maths.arrays import Matrix, Vector, groups, spans
from sslspark.maths.distances import Pairs, Shortlists, nearest, within

FLAT = 512  # landmarks that are cheaper to compare than to route to
GROUP, OPENED = 16, 16
ROWS_AT_ONCE = 8_192


class Tree:
    def __init__(self, landmarks: Matrix) -> None:
        self.landmarks = landmarks
        self.members: list[Vector] = []
        self.above: Tree | None = None
        if len(landmarks) > FLAT:
            self.members = cells.cut(landmarks, GROUP, least=2)
            self.above = Tree(cells.centres(landmarks, self.members))

    def within(self, X: Matrix, bound: Vector) -> Pairs:
        """As `distances.within`, among the landmarks that each point is routed to."""
        if self.above is None:
            return within(X, self.landmarks, bound)
        found, opened = [], self.above.nearest(X, OPENED).pairs()
        for group, these in groups(opened.col):
            rows, own = opened.row[these], self.members[group]
            pairs = within(X[rows], self.landmarks[own], bound[rows])
            found.append(Pairs(rows[pairs.row], own[pairs.col], pairs.d2))
        return Pairs.join(found)

    def nearest(self, X: Matrix, k: int) -> Shortlists:
        if self.above is None:
            return nearest(X, self.landmarks, k)
        lists = Shortlists(everywhere := np.full(len(X), np.inf), k)
        for span in spans(len(X), ROWS_AT_ONCE):
            found = self.within(X[span], everywhere[span])
            lists.offer(found._replace(row=found.row + span.start))
        return lists
