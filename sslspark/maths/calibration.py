"""From scores to the chance that a prediction is right."""

from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, log, shares, sigmoid

LEAST_LABELS = 10  # held-out labels below which nothing is fitted
POWERS = np.geomspace(1 / 4, 4096, 57)
SHIFTS = np.linspace(-3, 3, 41)
POWER_SPREAD = 2.0  # of log(power), about 0: few labels leave the power near 1
SHIFT_SPREAD = 0.5
SURPRISE = 0.01  # no held-out label is taken as less likely, so a wrong one cannot dominate


class Calibrator(NamedTuple):
    """Raise the scores to `power`, renormalise, and add `shift` to the first class's log odds."""

    power: float = 1.0
    shift: float = 0.0

    def chances(self, scores: Matrix) -> Matrix:
        """Each row is sorted, best first, and stays so. A row of zeros stays one."""
        odds = (scores / np.maximum(scores[:, :1], np.finfo(scores.dtype).tiny)) ** self.power
        odds, runner_up = odds.astype(float), odds[:, 1:2].max(axis=1, initial=0)
        odds[:, 0] *= np.maximum(np.exp(self.shift), (1 + 1e-6) * runner_up)
        return shares(odds)


def _log_odds(scores: Matrix, power: float) -> Vector:
    relative = scores[:, 1:] / np.maximum(scores[:, :1], np.finfo(scores.dtype).tiny)
    return -log((relative**power).sum(axis=1, dtype=np.float64))


def fit(scores: Matrix, right: Vector, weight: Vector) -> Calibrator:
    """The most probable calibrator, given held-out scores and whether their first class was right.

    The likelihood is that of the first class being right or wrong, which is what confidence
    claims, rather than that of the whole distribution.
    """
    sign = np.where(right, 1.0, -1.0)[:, None]

    def costs(power: float) -> Vector:
        said = sigmoid(sign * (_log_odds(scores, power)[:, None] + SHIFTS))
        prior = (np.log(power) / POWER_SPREAD) ** 2 + (SHIFTS / SHIFT_SPREAD) ** 2
        return prior / 2 - weight @ np.log(SURPRISE + (1 - 2 * SURPRISE) * said)

    table = np.array([costs(power) for power in POWERS])
    power, shift = np.unravel_index(table.argmin(), table.shape)
    return Calibrator(float(POWERS[power]), float(SHIFTS[shift]))
