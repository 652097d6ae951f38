"""Fisher's linear discriminant, fitted to all the sample's rows. It suits broad classes."""

from typing import ClassVar

from sslspark.evidence.logistic import Logistic
from sslspark.evidence.member import AXES, SMOOTHED, Member, TrainingSet, View
from sslspark.maths.arrays import NONE, Matrix
from sslspark.maths.linear import Affine, Gaussians

NAME = "linear discriminant"


class Discriminant(Member[Affine]):
    STATE: ClassVar = Affine

    def __init__(self, usual: float = 0.0, reads: str = AXES) -> None:
        self.usual, self.reads = {NAME if reads == AXES else f"{reads} {NAME}": usual}, reads

    def fit(self, training: TrainingSet) -> Affine:
        """To the classes that a first linear model gives, which is free of the graph's mistakes.

        Smoothed features have the graph in them already, and then labels alone make the better one.
        """
        is_smoothed = self.reads == SMOOTHED
        first = Logistic().fit(training) if is_smoothed else training.gaussians.discriminant
        said = first(training.Z).argmax(axis=1)
        said[training.labelled] = training.group[training.labelled]
        is_known, classes = training.group != NONE, training.Y.shape[1]
        return Gaussians.fit(training.Z[is_known], said[is_known], classes).discriminant

    def scores(self, state: Affine, rows: View) -> dict[str, Matrix]:
        return {self.name: state(rows.Z)}
