"""Multinomial logistic regression on the labels alone, in which every class weighs the same."""

from typing import ClassVar

import numpy as np

from sslspark.evidence.member import AXES, Member, TrainingSet, View
from sslspark.maths.arrays import Matrix, Vector, softmax
from sslspark.maths.linear import Affine

NAME = "logistic regression"
INVERSE_PENALTY = 30.0  # scikit-learn's C, for rows of mean square length 1
LOGISTIC_STEPS = 40


class Logistic(Member[Affine]):
    STATE: ClassVar = Affine

    def __init__(self, usual: float = 0.0, reads: str = AXES) -> None:
        self.usual, self.reads = {NAME if reads == AXES else f"{reads} {NAME}": usual}, reads

    def fit(self, training: TrainingSet) -> Affine:
        return _fit(training.Z[training.labelled], training.Y.argmax(axis=1), training.Y.shape[1])

    def scores(self, state: Affine, rows: View) -> dict[str, Matrix]:
        return {self.name: state(rows.Z)}


def _fit(Z: Matrix, label: Vector, classes: int) -> Affine:
    from scipy.optimize import minimize

    count, own = np.bincount(label, minlength=classes), (np.arange(len(Z)), label)
    weight = (1 / (classes * count[label])).astype(np.float32)
    penalty = 1 / (INVERSE_PENALTY * len(Z))

    def unpack(flat: Vector) -> Affine:
        table = flat.reshape(-1, classes).astype(np.float32)
        return Affine(table[:-1], table[-1])

    def cost(flat: Vector) -> tuple[float, Vector]:
        model = unpack(flat)
        P = softmax(model(Z))
        loss = penalty * np.square(model.A).sum() / 2 - weight @ np.log(P[own] + 1e-30)
        P[own] -= 1
        P *= weight[:, None]
        gradient = np.vstack([Z.T @ P + penalty * model.A, P.sum(axis=0)])
        return float(loss), gradient.ravel().astype(float)

    start = np.zeros((Z.shape[1] + 1) * classes)
    options = {"maxiter": LOGISTIC_STEPS, "maxcor": 5, "ftol": 1e-4}
    return unpack(minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x)
