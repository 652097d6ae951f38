"""A value is the labels' mean, plus a weighted sum of how far from it each estimate lies.

Each member has two estimates, plain and warped. Their weights are non-negative least squares on
the hidden labels, drawn toward the usual ones. Large residuals count less, as in Huber's loss.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sslspark.evidence.spreading import FAR
from sslspark.maths.arrays import Matrix, Vector, shares
from sslspark.maths.blend import LEAST_WEIGHT
from sslspark.tasks.values.scale import Scale

PULL = 4.0  # toward the usual weights, in root mean square residuals
LARGE = 3.0  # mean absolute residuals


class Blend(NamedTuple):
    """A weighted sum of the members' estimates, in a Scale's units."""

    mean: float
    slopes: dict[str, list[float]]  # of each member's two estimates
    errors: dict[str, float]  # of its warped one

    @classmethod
    def alone(cls) -> "Blend":
        """K y / K 1, as the papers have it."""
        return cls(0.0, {FAR: [1.0, 0.0]}, {FAR: 0.0})

    def __call__(self, scale: Scale, estimates: Mapping[str, Matrix]) -> tuple[Vector, Vector]:
        """The value, and how far the members disagree about it."""
        above, slopes = self._above(scale, estimates), np.ravel(list(self.slopes.values()))
        disagreement = np.abs(above - (above @ shares(slopes))[:, None]) @ shares(slopes)
        return self.mean + above @ slopes, disagreement

    def _above(self, scale: Scale, estimates: Mapping[str, Matrix]) -> Matrix:
        pairs = ((estimates[name].T, self.errors[name]) for name in self.slopes)
        columns = [y for (plain, z), error in pairs for y in (plain, scale.unwarped(z, error))]
        return np.column_stack(columns) - self.mean


def fit(
    scale: Scale, estimates: Mapping[str, Matrix], Y: Matrix, usual: Mapping[str, float]
) -> Blend:
    from scipy.optimize import nnls

    errors = {name: _typical(own[:, 1] - Y[:, 1]) for name, own in estimates.items()}
    blend = Blend(float(Y[:, 0].mean()), {name: [] for name in estimates}, errors)
    A, y = blend._above(scale, estimates), Y[:, 0] - blend.mean
    slopes = centre = shares(np.repeat([usual[name] for name in estimates], 2))
    for _ in range(2):
        miss = np.abs(y - A @ slopes) + 1e-9
        say = np.sqrt(np.minimum(LARGE * miss.mean() / miss, 1))
        pull = PULL * np.sqrt(np.mean(np.square(say * miss)))
        system = np.r_[A * say[:, None], pull * np.eye(len(centre))], np.r_[y * say, pull * centre]
        slopes = nnls(*system, maxiter=100 * len(centre))[0]

    pairs = slopes.reshape(-1, 2)
    is_kept = shares(pairs.sum(axis=1) + 1e-9) >= LEAST_WEIGHT
    pairs *= pairs.sum() / (pairs[is_kept].sum() or 1)
    kept = zip(estimates, pairs.tolist(), is_kept, strict=True)
    return blend._replace(slopes={name: pair for name, pair, is_worth in kept if is_worth})


def _typical(residuals: Vector) -> float:
    """The errors' standard deviation, if they are normal. A few large ones move it little."""
    return float(np.abs(residuals).mean() * np.sqrt(np.pi / 2))
