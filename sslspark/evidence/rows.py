"""A page or the sample, with its labels and its layers, as one task reads it.

A *layer* is a score for every vertex and column, with one fold's labels hidden or none. It is read
as *lift*: G over its column's mean, which for a class is about p(x | class) / p(x).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from sslspark.evidence.plan import Plan
from sslspark.field.sources import Sources
from sslspark.maths import solvers
from sslspark.maths.arrays import NONE, Matrix, Vector, groups, per_unit
from sslspark.runtime.messages import Inbox

Means: TypeAlias = dict[tuple[str, int], Vector]  # of each layer's columns, by its name and fold


class Watched(NamedTuple):
    """Vertices that are in the sample even if they are not drawn."""

    vertex: Vector


class PageVertices(NamedTuple):
    vertex: Vector
    degree: Vector


class PageScores(NamedTuple):
    """Part of a layer, from column `first` on: G = shares · size, so that float32 can hold it."""

    name: str
    fold: int
    first: int
    vertex: Vector
    shares: Matrix
    size: Vector


class PageSources(Sources):
    """Those that are labels."""


class SampledVertices(PageVertices):
    pass


class SampledScores(PageScores):
    pass


class SampledSources(PageSources):
    pass


class Votes(NamedTuple):
    """At the Watched vertices: the rows that have each label, and those of them drawn at random."""

    vertex: Vector
    label: Vector
    rows: Vector
    drawn: Vector


Page: TypeAlias = PageVertices | PageScores | PageSources
Sample: TypeAlias = SampledVertices | SampledScores | SampledSources | Votes


def is_sampled(plan: Plan, vertex: Vector, inbox: Inbox) -> Vector:
    """Of a range of vertices, by the Watched that its partition has."""
    found = plan.is_drawn(vertex)
    for watched in inbox.all(Watched):
        found[watched.vertex - vertex[0]] = True
    return found


@dataclass(frozen=True)
class ScoredRows:
    """In order of vertex."""

    plan: Plan
    vertex: Vector
    degree: Vector
    sources: Sources
    parts: Sequence[PageScores]
    means: Means
    votes: Votes | None = None  # in the sample

    @classmethod
    def of_page(cls, plan: Plan, means: Means, inbox: Inbox[Page]) -> "ScoredRows":
        vertices, sources = inbox.joined(PageVertices), PageSources.read(inbox)
        return cls(plan, *vertices, sources, inbox.all(PageScores), means)

    @classmethod
    def of_sample(cls, plan: Plan, means: Means, inbox: Inbox[Sample]) -> "ScoredRows":
        vertices, sources = inbox.joined(SampledVertices), SampledSources.read(inbox)
        votes = inbox.joined(Votes) if Votes in inbox else None
        return cls(plan, *vertices, sources, inbox.all(SampledScores), means, votes)

    @cached_property
    def is_drawn(self) -> Vector:
        """Flags the uniform part of the sample."""
        return self.plan.is_drawn(self.vertex)

    @cached_property
    def is_free(self) -> Vector:
        """Flags a uniform sample of the rows that have no label."""
        return self.is_drawn & (self.label == NONE)

    @cached_property
    def label(self) -> Vector:
        """The column of each row's largest source, or NONE."""
        return self._by_row(self.sources.column)

    @cached_property
    def fold(self) -> Vector:
        """That which hides each row's label, or NONE."""
        return self._by_row(self.sources.fold)

    def _by_row(self, values: Vector) -> Vector:
        order = np.argsort(self.sources.value, kind="stable")
        found = np.full(len(self.vertex), NONE, np.int32)
        found[np.searchsorted(self.vertex, self.sources.vertex[order])] = values[order]
        return found

    @property
    def layers(self) -> list[str]:
        return [name for name, fold in self.means if fold == NONE]

    def Y(self, rows: Vector) -> Matrix:
        """The sources of some rows."""
        return self._sparse_Y[rows].toarray()

    @cached_property
    def _sparse_Y(self) -> sparse.csr_array:
        entries = np.searchsorted(self.vertex, self.sources.vertex), self.sources.column
        shape = len(self.vertex), self.plan.columns
        return sparse.csr_array((self.sources.value, entries), shape)

    def lift(self, name: str, fold: int = NONE) -> Matrix:
        """Zeros in a row that no label reaches. A layer that no label shapes serves every fold."""
        fold = fold if (name, 0) in self.means else NONE
        means = self.means[name, fold]
        lift = np.zeros((len(self.vertex), len(means)))
        for part in self.parts:
            if (part.name, part.fold) == (name, fold):
                rows = np.searchsorted(self.vertex, part.vertex)
                columns = slice(part.first, part.first + part.shares.shape[1])
                lift[rows, columns] = part.shares * part.size[:, None]
        lift *= per_unit(means if self.plan.columns_compete else means.sum(keepdims=True))
        return lift

    def held_out(self, name: str, rows: Vector) -> Matrix:
        """The lift of some rows that have a fold, each from the layer that hides its label."""
        lift = np.empty((len(rows), self.plan.columns))
        for fold, these in groups(self.fold[rows]):
            lift[these] = self.lift(name, fold)[rows[these]]
        return lift


def is_reached(lift: Matrix) -> Vector:
    return solvers.row_sums(lift) > 0
