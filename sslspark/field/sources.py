"""The right-hand side Y, and the slices of its columns that are solved together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.maths.arrays import NONE, Matrix, Vector, spans
from sslspark.maths.methods import Targets
from sslspark.runtime.messages import Inbox, stack, take

LABELS = 0  # the origin of the sources that are a run's own labels
LINE_COLUMNS = 16  # fill a line of the cache, and whole lines are the quickest to fetch
MOST_PADDING = 1 / 8


class Sources(NamedTuple):
    """Entries of Y. A vertex that has any, even a zero, is labelled.

    Where Y is dense, `value` is a matrix, and an entry is a whole row.
    """

    vertex: Vector
    column: Vector
    value: Vector
    fold: Vector  # that hides it, or NONE. All of a vertex's entries have the same.
    origin: Vector  # which Y it belongs to, where several are spread

    @classmethod
    def of(
        cls,
        vertex: Vector,
        column: Vector | int = 0,
        value: Vector | float = 1.0,
        fold: Vector | int = NONE,
        origin: int = LABELS,
    ) -> "Sources":
        fields = zip((vertex, column, value, fold, origin), "iidbb", strict=True)
        return cls(*(np.full(len(vertex), values, dtype) for values, dtype in fields))

    @classmethod
    def read(cls, inbox: Inbox) -> "Sources":
        """There may be none."""
        return stack(inbox.all(cls) or [cls.of(np.empty(0))])

    def of_origin(self, origin: int) -> "Sources":
        return take(self, self.origin == origin)


class Start(NamedTuple):
    """Scores to start some vertices from."""

    vertex: Vector
    G: Matrix


class Columns(NamedTuple):
    """A slice. Its column j is Y's `column[j]`, without the sources that `fold[j]` hides.

    A column of NONE holds all that the slice leaves out of Y. With it, the slice's rows are as
    large as whole ones, so the stopping rule does not depend on the slicing.
    """

    column: Vector
    fold: Vector

    def targets(self, first: int, sources: Sources) -> Targets:
        """Of a block, from its first vertex and its sources."""
        vertices, any_entry, row = np.unique(sources.vertex, return_index=True, return_inverse=True)
        own = np.union1d(self.column, [NONE])
        column = np.where(np.isin(sources.column, own), sources.column, NONE)
        value = np.where(column == NONE, np.abs(sources.value), sources.value)
        Y = sparse.coo_array(
            (value, (row, np.searchsorted(own, column))), (len(vertices), len(own))
        )

        fold = sources.fold[any_entry, None]
        is_seen = (fold != self.fold) | (fold == NONE)
        Y = Y.toarray().take(np.searchsorted(own, self.column), axis=1)
        return Targets(vertices - first, np.multiply(Y, is_seen, out=Y), is_seen)

    def with_rest(self, count: int) -> "Columns":
        rest, fold = np.full(count, NONE), np.full(count, self.fold[-1])
        return Columns(np.r_[self.column, rest], np.r_[self.fold, fold])


def slices(columns: int, folds: Sequence[int], width: int, exact: bool) -> Iterator[Columns]:
    """All of Y's columns without each of the folds in turn, about `width` at a time."""
    column, fold = np.tile(np.arange(columns), len(folds)), np.repeat(folds, columns)
    for span in spans(len(column), width):
        own, count = Columns(column[span], fold[span]), span.stop - span.start
        spare = -count % LINE_COLUMNS
        if count < columns and exact:
            own = own.with_rest(1)
        elif count > columns and spare <= MOST_PADDING * count:
            own = own.with_rest(spare)  # which are zeros, since it leaves nothing out
        yield own
