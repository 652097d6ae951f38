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
CENTRES = 800  # labels whose kernels are summed. Any more are fitted, but add none
ROWS_AT_ONCE = 512


class Units(NamedTuple):
    """Numbers in standard deviations, and then rows of a mean square length of 1.

    The graph's own scale leaves a column that is mostly 0, such as a capital gain, little say.
    """

    centre: Vector
    spread: Vector
    say: Vector  # of each column, once it is in units of its spread

    @classmethod
    def of(cls, X: Matrix, numbers: Sequence[int]) -> "Units":
        spread = np.ones(X.shape[1])
        spread[numbers] = X[:, numbers].std(axis=0, dtype=float)
        centre, spread = X.mean(axis=0, dtype=float).astype(X.dtype), spread.astype(X.dtype)
        units = cls(centre, np.where(spread > 0, spread, 1), np.ones(len(spread)))
        length = np.linalg.norm(units(X)) / np.sqrt(len(X))
        return units._replace(say=units.say / (length or 1))

    def __call__(self, X: Matrix, dtype: type = np.float64) -> Matrix:
        with np.errstate(over="ignore"):
            Z = X - self.centre
            Z /= self.spread
        Z = np.clip(Z, -FARTHEST, FARTHEST, out=Z).astype(dtype, copy=False)
        return np.multiply(Z, self.say.astype(dtype), out=Z)


class Dual(NamedTuple):
    """Its estimate at Z is kernel(units(Z), centres) · weights + means."""

    units: Units
    centres: Matrix
    width: float
    weights: Matrix
    means: Vector

    @classmethod
    def fit(cls, units: Units, Z: Matrix, Y: Matrix, width: float, noise: float) -> "Dual":
        """The rows are in random order. Past CENTRES, by Nyström's method."""
        X, means = units(Z), Y.mean(axis=0)
        K, Y = kernel(X, X[:CENTRES], width), Y - means
        if len(X) <= CENTRES:
            weights = np.linalg.solve(K + noise * np.eye(len(X)), Y)
        else:
            normal = K.T @ K + noise * K[:CENTRES] + 1e-10 * len(X) * np.eye(CENTRES)
            weights = np.linalg.solve(normal, K.T @ Y)
        return cls(units, X[:CENTRES], width, weights, means)

    def __call__(self, Z: Matrix) -> Matrix:
        """In float32, which takes half the time. The fit itself needs more digits."""
        right, weights = _factor(self.centres, self.width), self.weights
        right, weights = right.astype(np.float32), weights.astype(np.float32)
        estimates = np.empty((len(Z), len(self.means)), np.float32)
        for rows in spans(len(Z), ROWS_AT_ONCE):
            K = _with_lengths(self.units(Z[rows], np.float32)) @ right
            estimates[rows] = np.exp(K, out=K) @ weights + self.means
        return estimates


class Regression(NamedTuple):
    """Of Y less its means. Each row's residual is that of the fit without it."""

    width: float
    noise: float
    weights: Matrix
    residuals: Matrix


class GaussianProcess(Estimator[Dual]):
    STATE: ClassVar = Dual
    NAME: ClassVar = "Gaussian process"
    reads = COLUMNS

    def __init__(self, usual: float, link: Link, numbers: Sequence[int]) -> None:
        super().__init__(usual, link)
        self.numbers = list(numbers)

    def fit(self, training: TrainingSet) -> Dual:
        some = np.argsort(scramble(training.labelled))[:MOST_LABELS]
        units = Units.of(rows_for_axes([training.Z]), self.numbers)
        points, Y = units(training.Z[training.labelled[some]]), training.Y[some]
        best = best_regression(points, Y)
        return Dual(units, points, best.width, best.weights, Y.mean(axis=0))

    def estimates(self, state: Dual, Z: Matrix) -> Matrix:
        return state(Z)


def best_regression(points: Matrix, Y: Matrix) -> Regression:
    tried = _regressions(points, Y - Y.mean(axis=0))
    return min(tried, key=lambda each: np.square(each.residuals).sum())


def _regressions(points: Matrix, Y: Matrix) -> Iterator[Regression]:
    """One decomposition of a kernel serves every noise."""
    for width in WIDTHS:
        values, U = np.linalg.eigh(kernel(points, points, width))
        rotated, squares = U.T @ Y, np.square(U)
        for noise in NOISES:
            inverse = 1 / (values + noise)
            weights = U @ (inverse[:, None] * rotated)
            yield Regression(width, noise, weights, weights / (squares @ inverse)[:, None])


def kernel(A: Matrix, B: Matrix, width: float) -> Matrix:
    """exp(−‖a − b‖² / width), whose exponents are one product: [a, ‖a‖², 1] · [2b, −1, −‖b‖²]."""
    return np.exp(_with_lengths(A) @ _factor(B, width))


def _with_lengths(A: Matrix) -> Matrix:
    return np.column_stack([A, np.einsum("ij,ij->i", A, A), np.ones(len(A), A.dtype)])


def _factor(B: Matrix, width: float) -> Matrix:
    return np.vstack([2 * B.T, -np.ones(len(B)), -np.square(B).sum(axis=1)]) / width
