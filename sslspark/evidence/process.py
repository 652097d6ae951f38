"""A Gaussian process with an RBF kernel. It suits labels that vary smoothly over a table's rows.

The kernel's width and the noise are those with the least leave-one-out error, which has a closed
form: row i's residual is (K⁻¹Y)ᵢ / K⁻¹ᵢᵢ (Rasmussen and Williams 2006, section 5.4.2).
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from sslspark.evidence.estimates import Estimator, Link
from sslspark.evidence.member import COLUMNS, TrainingSet
from sslspark.maths.arrays import Matrix, Vector, scramble, spans
from sslspark.maths.linear import rows_for_axes

WIDTHS = 0.5, 2.0, 8.0, 32.0  # squared. Two rows are at a squared distance of 2 in the mean
NOISES = 1e-3, 1e-2, 0.1, 1.0
MOST_LABELS = 400  # the cost is cubic in them, and with more the trees and spreading do as well
FARTHEST = 4  # standard deviations, to which a number is pulled in
ROWS_AT_ONCE = 1_024


class Units(NamedTuple):
    """Numbers in standard deviations, and then rows of a mean square length of 1.

    The graph's own scale leaves a column that is mostly 0, such as a capital gain, little say.
    """

    centre: Vector
    spread: Vector
    length: float = 1.0

    @classmethod
    def of(cls, X: Matrix, numbers: Sequence[int]) -> "Units":
        spread = np.ones(X.shape[1])
        spread[numbers] = X[:, numbers].std(axis=0, dtype=float)
        units = cls(X.mean(axis=0, dtype=float), np.where(spread > 0, spread, 1))
        return units._replace(length=float(np.linalg.norm(units(X)) / np.sqrt(len(X))) or 1.0)

    def __call__(self, X: Matrix) -> Matrix:
        return ((X - self.centre) / self.spread).clip(-FARTHEST, FARTHEST) / self.length


class Posterior(NamedTuple):
    """Its mean at X is kernel(units(X), points) · weights + means."""

    units: Units
    points: Matrix
    width: float
    weights: Matrix
    means: Vector


class Regression(NamedTuple):
    """Of Y less its means. Each row's residual is that of the fit without it."""

    width: float
    noise: float
    weights: Matrix
    residuals: Matrix


class GaussianProcess(Estimator[Posterior]):
    STATE: ClassVar = Posterior
    NAME: ClassVar = "Gaussian process"
    reads = COLUMNS

    def __init__(self, usual: float, link: Link, numbers: Sequence[int]) -> None:
        super().__init__(usual, link)
        self.numbers = list(numbers)

    def fit(self, training: TrainingSet) -> Posterior:
        some = np.argsort(scramble(training.labelled))[:MOST_LABELS]
        units = Units.of(rows_for_axes([training.Z]), self.numbers)
        points, Y = units(training.Z[training.labelled[some]]), training.Y[some]
        best = best_regression(points, Y)
        return Posterior(units, points, best.width, best.weights, Y.mean(axis=0))

    def estimates(self, state: Posterior, Z: Matrix) -> Matrix:
        some = (state.units(Z[rows]) for rows in spans(len(Z), ROWS_AT_ONCE))
        kernels = (kernel(X, state.points, state.width) for X in some)
        return np.concatenate([K @ state.weights for K in kernels]) + state.means


def best_regression(points: Matrix, Y: Matrix) -> Regression:
    tried = _regressions(points, Y - Y.mean(axis=0))
    return min(tried, key=lambda each: np.square(each.residuals).sum())


def _regressions(points: Matrix, Y: Matrix) -> Iterator[Regression]:
    """One decomposition of a kernel serves every noise."""
    for width in WIDTHS:
        values, U = np.linalg.eigh(kernel(points, points, width))
        rotated = U.T @ Y
        for noise in NOISES:
            inverse = 1 / (values + noise)
            weights = U @ (inverse[:, None] * rotated)
            yield Regression(width, noise, weights, weights / (np.square(U) @ inverse)[:, None])


def kernel(A: Matrix, B: Matrix, width: float) -> Matrix:
    K = A @ (B.T * (2 / width))
    K -= np.square(A).sum(axis=1, keepdims=True) / width
    K -= np.square(B).sum(axis=1) / width
    return np.exp(K, out=K)
