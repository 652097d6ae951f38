"""The tags' names, as evidence about rows of text.

A row's cosine to a name is a guess at the tag that needs no labels. The other members have made
use of the labels near the row, so this one gives only what those leave unexplained: the cosine,
less a kernel regression of it on the labelled rows. That is large where a tag has few examples.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from sslspark.evidence.member import COLUMNS, Member, TrainingSet, View
from sslspark.evidence.process import Dual
from sslspark.evidence.ridge import usual_regression
from sslspark.maths.arrays import Matrix, per_unit, scramble
from sslspark.maths.linear import rows_for_axes
from sslspark.tasks.base import Names

NAMES = "names"


class Likeness(NamedTuple):
    vectors: Matrix  # a column for each name, scaled so that cosines have a spread of 1
    expected: Dual


class TagNames(Member[Likeness]):
    STATE: ClassVar = Likeness
    reads = COLUMNS

    def __init__(self, usual: float, names: Names) -> None:
        self.usual, self.names = {NAMES: usual}, names

    def fit(self, training: TrainingSet) -> Likeness:
        some = self._embeddings(rows_for_axes([training.Z]))
        spread = np.sqrt((some @ self.names.vectors.T).var(axis=0).mean())
        vectors = self.names.vectors.T / (spread or 1)
        X = self._embeddings(training.Z[training.labelled[np.argsort(scramble(training.labelled))]])
        return Likeness(vectors, usual_regression(some, X, X @ vectors))

    def scores(self, state: Likeness, rows: View) -> dict[str, Matrix]:
        X = self._embeddings(rows.Z)
        return {NAMES: X @ state.vectors - state.expected(X)}

    def _embeddings(self, Z: Matrix) -> Matrix:
        X = Z[:, self.names.span]
        return X * per_unit(np.linalg.norm(X, axis=1, keepdims=True)).astype(X.dtype)
