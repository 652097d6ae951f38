"""A line for each tag, fitted to all the sample's rows as a kernel regression tags them.

A few labels pin a tag's direction down only roughly, and partly to whatever else their rows share.
The unlabelled rows have the tags in other combinations, so a second fit on them sheds that.
"""

from typing import ClassVar

import numpy as np

from sslspark.evidence.member import Member, TrainingSet, View
from sslspark.evidence.ridge import usual_regression
from sslspark.maths.arrays import Matrix, scramble
from sslspark.maths.linear import Affine

MOST_ROWS = 4_000
TAGGED_FROM = 0.4  # an estimate, which regression has drawn in toward the tag's share
PENALTY = 1.0


class SelfTrained(Member[Affine]):
    STATE: ClassVar = Affine

    def __init__(self, usual: float) -> None:
        self.usual = {"self-trained ridge": usual}

    def fit(self, training: TrainingSet) -> Affine:
        Z, labelled = training.Z, training.labelled
        some = np.argsort(scramble(labelled))[:MOST_ROWS]
        free = np.delete(np.arange(len(Z)), labelled)[:: len(Z) // MOST_ROWS + 1]
        X, Y = Z[labelled[some]], training.Y[some]
        if len(free):
            X, Y = np.r_[X, Z[free]], np.r_[Y, usual_regression(Z, X, Y)(Z[free]) > TAGGED_FROM]
        centre, means = X.mean(axis=0), Y.mean(axis=0)
        X = X - centre
        A = np.linalg.solve(X.T @ X + PENALTY * np.eye(X.shape[1], dtype=X.dtype), X.T @ Y)
        return Affine(A, means - centre @ A)

    def scores(self, state: Affine, rows: View) -> dict[str, Matrix]:
        return {self.name: state(rows.Z)}
