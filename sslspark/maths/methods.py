"""Each method as a linear system over the random-walk matrix P = D⁻¹W.

The papers write their updates with S = D^-½ W D^-½. Substituting F = D^½ G turns S into P, whose
rows sum to 1 however small a vertex's degree is, and gives every method one form:

    G ← gain · P G + B

The factor √d is the same along a row, so G and F have the same normalised scores.
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.kernels import aligned

LEAST_DEGREE = 1e-280  # in units of the largest: a smaller one may have underflowed to 0


class Targets(NamedTuple):
    """The labelled rows of a block, against the columns being solved."""

    rows: Vector
    Y: Matrix  # is this row's label this column's class?
    M: Matrix  # does this column see this row's label? Not where it is held out.


class System(NamedTuple):
    """G = gain · P G + B. Most rows share one gain, and only `rows` have a B."""

    gain: float
    rows: Vector
    row_gain: Matrix  # one column, or one for each of B's
    B: Matrix

    def scale(self, PG: Matrix) -> Matrix:
        """gain · PG, in place."""
        special = self.row_gain * PG[self.rows]
        if self.gain != 1:
            PG *= self.gain
        PG[self.rows] = special
        return PG

    def update(self, PG: Matrix) -> Matrix:
        """gain · PG + B, in place."""
        G = self.scale(PG)
        G[self.rows] += self.B
        return G

    def first_guess(self, size: int, dtype: np.dtype) -> Matrix:
        G = aligned((size, self.B.shape[1]), dtype)
        G[self.rows] = self.B
        return G

    def inner(self, degree: Vector, U: Matrix, V: Matrix) -> Vector:
        """Σ_i (d_i / gain_i) U_i V_i by column: the product in which I − gain · P is symmetric."""
        # A clamped row has no gain and never has a residual, so its weight is immaterial.
        extra = 1 / np.where(self.row_gain > 0, self.row_gain, self.gain) - 1 / self.gain
        usual = np.einsum("i,ij,ij->j", degree, U, V) / self.gain
        return usual + degree[self.rows] @ (extra * U[self.rows] * V[self.rows])


def spreading(degree: Vector, targets: Targets, alpha: float) -> System:
    """Zhou et al. (2004): the fixed point of F ← αSF + (1−α)Y."""
    degree = np.maximum(degree, LEAST_DEGREE)
    B = targets.Y * ((1 - alpha) / np.sqrt(degree[targets.rows, None]))
    return System(alpha, targets.rows, np.full((len(B), 1), alpha), B)


def labeled_fit(degree: Vector, targets: Targets, alpha: float) -> System:
    """Spreading with the fit term on labelled rows only: (I − S + μM) F = μY, α = 1/(1+μ)."""
    return spreading(degree, targets, alpha)._replace(
        gain=1.0, row_gain=np.where(targets.M, alpha, 1)
    )


def harmonic(degree: Vector, targets: Targets, alpha: float) -> System:
    """Zhu, Ghahramani, Lafferty (2003): F ← PF with labelled rows clamped. Here G is F itself."""
    return System(1.0, targets.rows, 1.0 - targets.M, 1.0 * targets.Y)


def uncertainty(degree: Vector, labeled: Vector, alpha: float) -> System:
    """(I − αS + 10M) h = 1: h is each row's summed covariance under the Gaussian field."""
    degree, diagonal = np.maximum(degree, LEAST_DEGREE), np.ones((len(degree), 1))
    diagonal[labeled] += 10
    B = 1 / (diagonal * np.sqrt(degree[:, None]))
    return System(alpha, np.arange(len(degree)), alpha / diagonal, B)


METHODS = {"spreading": spreading, "labeled_fit": labeled_fit, "harmonic": harmonic}

# With no damping, a row's sum is a mean of what the labels put in: 1, or 1/√d where d is at most 1.
ROW_SUMS = {"harmonic": (1.0, 1.0), "labeled_fit": (1.0, np.inf)}
