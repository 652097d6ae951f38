"""`suggest`'s search for one class, from a spreading that is mended near each new label."""

from collections.abc import Callable

import numpy as np

from sslspark.evidence.folds import Labelled
from sslspark.field.nearby import Patch, WholeGraph
from sslspark.field.problem import Range
from sslspark.live.book import Seeds
from sslspark.maths import finding
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.methods import System
from sslspark.review import find
from sslspark.review.picks import SOLVES, Candidates
from sslspark.runtime.messages import take


class Finder:
    """`guessed` has the vertices that are guessed to have one of the `wanted` labels."""

    def __init__(self, graph: WholeGraph, wanted: Vector, guessed: Vector, seeds: Seeds) -> None:
        self.wanted, self._graph, self._guessed = wanted, graph, guessed
        self._take(seeds)
        self._G = graph.whole.solve(self._system(graph.whole))

    def search(
        self, seeds: Seeds, count: int, barred: Vector, fetch: Callable[[Vector], Matrix] | None
    ) -> tuple[Vector, list[float]]:
        """As `find.search`: the likeliest vertices, and about how many are of the class."""
        changed, _ = Seeds.split(np.setxor1d(seeds.pairs, self._pairs, assume_unique=True))
        if len(changed):
            self._take(seeds)
            patch = self._graph.around(changed, 1 + len(changed) // SOLVES)
            patch.mend(self._system(patch), self._G)
        degree = self._graph.degree
        F = finding.in_labels(self._G, degree)
        usual = finding.usual(find.among_hits(F, degree, self._sources, 0))
        free = np.delete(np.arange(len(F)), np.r_[seeds.taken, barred])
        best = Candidates(free, finding.likeness(F)[free]).best(max(count, finding.SHORTLIST))
        vertices = find.in_order(best, self._sources, len(F), fetch)[:count]
        return vertices, finding.counts(F[free], degree[free], usual).tolist()

    def _take(self, seeds: Seeds) -> None:
        self._pairs, labelled = seeds.pairs, Labelled(*Seeds.split(seeds.pairs))
        self._sources = find.sources_of(labelled, self._guessed, self.wanted)

    def _system(self, patch: Patch) -> System:
        own = take(self._sources, np.isin(self._sources.vertex, patch.vertices))
        rows = np.searchsorted(patch.vertices, own.vertex)
        return find.system(Range(0, patch.inner.degree), own._replace(vertex=rows))
