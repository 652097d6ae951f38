"""`suggest`'s choice of rows, from an uncertainty that is mended near each new label."""

from collections.abc import Callable

import numpy as np

from sslspark.field.nearby import Patch, WholeGraph
from sslspark.maths import methods
from sslspark.maths.arrays import Vector
from sslspark.review import picks
from sslspark.review.picks import Candidates
from sslspark.store.format import Adjacency


class Chooser:
    """`doubt` gives that of any vertices as it stands. It is asked only about the best few."""

    def __init__(
        self, graph: WholeGraph, alpha: float, taken: Vector, doubt: Callable[[Vector], Vector]
    ) -> None:
        self._graph, self._alpha, self._taken, self._doubt = graph, alpha, taken, doubt
        self._G = graph.whole.solve(self._system(graph.whole, taken))
        self._root = np.sqrt(graph.degree, dtype=np.float32)
        self._last_doubt = np.ones(len(graph.degree), np.float32)

    def remember_doubt(self, doubt: Vector) -> None:
        """Keep every vertex's doubt, as a fit left it."""
        self._last_doubt[:] = doubt

    def update(self, taken: Vector) -> None:
        self._mend(self._G, np.setxor1d(taken, self._taken, assume_unique=True), taken)
        self._taken = taken

    def pick(self, count: int, exponent: float, barred: Vector) -> list[int]:
        """As `picks.pick`. The `barred` vertices are never offered, but are no less uncertain."""
        G, known = self._G if count == 1 else self._G.copy(), 0

        def best(picked: Vector, most: int) -> Vector:
            nonlocal known
            taken = np.r_[self._taken, picked]
            self._mend(G, picked[known:], taken)
            known, h = len(picked), self._root * G[:, 0]
            worth = h * self._last_doubt**exponent
            worth[taken], worth[barred] = -1, -1
            vertex = Candidates(np.arange(len(h)), worth).best(most).vertex
            vertex = vertex[worth[vertex] >= 0]
            if exponent and len(vertex):
                self._last_doubt[vertex] = self._doubt(vertex)
            worth = h[vertex] * self._last_doubt[vertex] ** exponent
            return Candidates(vertex, worth).best(most).vertex

        P = self._graph.P
        edges = Adjacency(P.indptr, P.indices, P.data)
        return picks.in_turns(count, best, lambda vertices: picks.neighbours(edges, 0, vertices))

    def _mend(self, G: Vector, changed: Vector, taken: Vector) -> None:
        if len(changed):
            patch = self._graph.around(changed, 1 + len(changed) // picks.SOLVES)
            patch.mend(self._system(patch, taken), G)

    def _system(self, patch: Patch, taken: Vector) -> methods.System:
        rows = np.flatnonzero(np.isin(patch.vertices, taken))
        return methods.uncertainty(patch.inner.degree, rows, self._alpha)
