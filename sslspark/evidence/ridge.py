"""Ridge regression of Y: linear, and with an RBF kernel. Leave-one-out errors set the penalties."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from sslspark.evidence import process
from sslspark.evidence.member import AXES, COLUMNS, Member, TrainingSet, View
from sslspark.evidence.process import MOST_LABELS, Dual, Regression, Units
from sslspark.maths.arrays import Matrix, Vector, scramble
from sslspark.maths.linear import Affine, rows_for_axes

KERNEL = "kernel ridge"
PENALTIES = np.geomspace(1e-4, 100, 13)
USUAL_WIDTH, USUAL_NOISE = 2.0, 0.1
GROSS = 5  # times the root mean square residual: such a label is taken for a slip
RELEVANCE_POWERS = 0.5, 0.75  # each step goes only part of the way, since slopes are noisy


class Ridge(Member[Affine]):
    STATE: ClassVar = Affine

    def __init__(self, usual: float) -> None:
        self.usual = {"ridge": usual}

    def fit(self, training: TrainingSet) -> Affine:
        X, Y = training.Z[training.labelled].astype(float), training.Y
        centre, means = X.mean(axis=0), Y.mean(axis=0)
        U, lengths, axes = np.linalg.svd(X - centre, full_matrices=False)
        rotated = U.T @ (Y - means)

        def left_out_error(penalty: float) -> float:
            kept = lengths**2 / (lengths**2 + penalty)
            residuals = Y - means - (U * kept) @ rotated
            leverage = np.square(U) @ kept + 1 / len(X)
            return np.square(residuals / np.maximum(1 - leverage, 1e-9)[:, None]).sum()

        A = (axes.T * (lengths / (lengths**2 + min(PENALTIES, key=left_out_error)))) @ rotated
        return Affine(A, means - centre @ A)

    def scores(self, state: Affine, rows: View) -> dict[str, Matrix]:
        return {self.name: state(rows.Z)}


def usual_regression(Z: Matrix, X: Matrix, Y: Matrix) -> Dual:
    """With no search, of Y on X, which are some of the rows Z in random order."""
    return Dual.fit(Units.of(rows_for_axes([Z]), []), X, Y, USUAL_WIDTH, USUAL_NOISE)


class KernelRidge(Member[Dual]):
    """On COLUMNS it learns how far each matters. If `is_robust`, it leaves out gross mistakes."""

    STATE: ClassVar = Dual

    def __init__(
        self, usual: float, is_robust: bool, reads: str = AXES, numbers: Sequence[int] = ()
    ) -> None:
        self.usual = {KERNEL if reads == AXES else f"{KERNEL} on {reads}": usual}
        self.is_robust, self.reads, self.numbers = is_robust, reads, list(numbers)

    def fit(self, training: TrainingSet) -> Dual:
        order = np.argsort(scramble(training.labelled))
        units = Units.of(rows_for_axes([training.Z]), self.numbers)
        Z, Y = training.Z[training.labelled[order]], training.Y[order]
        best = process.best_regression(units(Z[:MOST_LABELS]), Y[:MOST_LABELS])
        if self.is_robust and len(slips := _slips(best.residuals)):
            Z, Y = np.delete(Z, slips, axis=0), np.delete(Y, slips, axis=0)
            best = process.best_regression(units(Z[:MOST_LABELS]), Y[:MOST_LABELS])

        some, relevance = units(Z[:MOST_LABELS]), np.ones(Z.shape[1])
        for power in RELEVANCE_POWERS if self.reads == COLUMNS else ():
            relevance = (relevance * _slopes(some * relevance, best)) ** power
            relevance *= np.linalg.norm(some) / (np.linalg.norm(some * relevance) or 1)
            best = process.best_regression(some * relevance, Y[:MOST_LABELS])
        return Dual.fit(units._replace(say=units.say * relevance), Z, Y, best.width, best.noise)

    def scores(self, state: Dual, rows: View) -> dict[str, Matrix]:
        return {self.name: state(rows.Z)}


def _slips(residuals: Matrix) -> Vector:
    """The rows that are far off in every column."""
    squares = np.square(residuals)
    return np.flatnonzero((squares > GROSS**2 * squares.mean(axis=0)).all(axis=1))


def _slopes(X: Matrix, fitted: Regression) -> Vector:
    """For each of X's columns, the root mean square slope of the fit along it, up to one factor."""
    K = process.kernel(X, X, fitted.width)
    mixed = fitted.weights @ np.linalg.svd(fitted.weights, full_matrices=False)[2][:8].T
    gradients = (K @ (a[:, None] * X) - (K @ a)[:, None] * X for a in mixed.T)
    return np.sqrt(sum(np.square(gradient).mean(axis=0) for gradient in gradients))
