"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), on a table's own columns.

They suit a label that turns on a few columns and their thresholds, which a distance over all
columns drowns. `maths/forest.py` grows them.
"""

from typing import ClassVar, NamedTuple

from sslspark.evidence.estimates import Estimator
from sslspark.evidence.member import COLUMNS, TrainingSet
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.forest import Forest

TREES = 64
MOST_LABELS = 1_000  # that one tree is grown on


class Grown(NamedTuple):
    forest: Forest
    means: Vector


class ExtraTrees(Estimator[Grown]):
    STATE: ClassVar = Grown
    NAME: ClassVar = "extra trees"
    reads = COLUMNS

    def fit(self, training: TrainingSet) -> Grown:
        X, Y = training.Z[training.labelled], training.Y
        return Grown(Forest.grow(X, Y, TREES, MOST_LABELS), Y.mean(axis=0))

    def estimates(self, state: Grown, Z: Matrix) -> Matrix:
        return state.forest(Z)
