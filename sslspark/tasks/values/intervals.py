"""Intervals from the hidden labels' residuals, each in units of its own row's likely error.

That error grows with the row's remoteness from labels, with the size of a skewed value, and with
the members' disagreement. The residuals' quantiles then give the interval, as in conformal
prediction (Lei et al. 2018). Beyond the remotest hidden label they say nothing, so there the
interval opens to the spread of the labels.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, per_unit, shares, sigmoid

COVERAGE = 0.9
LEAST_FOR_QUANTILES = 40  # residuals. Fewer are taken to be normal
MOST_REMOTE = 5.0  # past which a row's likely error grows no further
UNKNOWN = 4.0  # beyond nearly all hidden labels' remoteness: the interval is half open


class Signs(NamedTuple):
    """What tells how far off each row's value may be."""

    remoteness: Vector
    slope: Vector
    disagreement: Vector

    def terms(self, usual_remoteness: float) -> Matrix:
        remote = np.logaddexp(0, np.minimum(self.remoteness - usual_remoteness, MOST_REMOTE))
        return np.c_[np.ones(len(remote)), remote, self.slope, self.disagreement]


class Intervals(NamedTuple):
    usual_remoteness: float
    most_remoteness: float
    weights: Vector  # of the terms of a row's likely error
    reach: Vector  # below and above, in such errors
    spread: float  # of the labels

    def __call__(self, signs: Signs) -> Matrix:
        """How far below and above its value each row's interval reaches."""
        error = signs.terms(self.usual_remoteness) @ self.weights
        unknown = sigmoid(signs.remoteness - self.most_remoteness - UNKNOWN)
        return np.hypot(np.outer(error, self.reach), 2 * self.spread * unknown[:, None] ** 2)


def fit(residuals: Vector, signs: Signs, spread: float) -> Intervals:
    from scipy.optimize import nnls
    from scipy.special import stdtrit

    if not (count := len(residuals)):
        return Intervals(0.0, 0.0, np.r_[spread, spread, 0, 0], np.ones(2), spread)
    usual, most = np.quantile(signs.remoteness, [0.5, 0.95]).tolist()
    terms = signs.terms(usual)
    units = per_unit(terms.mean(axis=0))
    weights = shares(1.0 * (units > 0))
    if count >= LEAST_FOR_QUANTILES:  # half of each, so that no sign is lost to chance
        size = np.minimum(np.abs(residuals), np.quantile(np.abs(residuals), 0.98))
        weights = weights + shares(nnls(terms * units, size, maxiter=400)[0])
    ratios = residuals / (terms @ (weights * units))

    tail = (1 + COVERAGE) / 2
    if count >= LEAST_FOR_QUANTILES:
        reach = np.maximum([quantile(-ratios, tail), quantile(ratios, tail)], 0)
    else:
        reach = np.full(2, stdtrit(count, tail) * np.sqrt(np.mean(ratios**2)))
    return Intervals(usual, most, weights * units, reach, spread)


def quantile(values: Vector, share: float) -> float:
    """That which one more value like these is under, with this chance."""
    return float(np.sort(values)[min(ceil(share * (len(values) + 1)), len(values)) - 1])
