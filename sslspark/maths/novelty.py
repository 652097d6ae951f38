"""The chance that a row belongs to no labelled class.

A row's *support* says how much label mass reached it. If every class has labels, a hidden label
has the support of any other row, and its rank among them is uniform. If some classes have none,
hidden labels crowd toward the top. The row at rank r is then of a labelled class with chance

    1 / (1 + (r / edge)^sharpness)

and this curve, over its area, is the density of the hidden labels' ranks.

Labels from one corner of each class crowd toward the top too, but the rest of the class is then
close behind. So a row is novel only if its support is also well under a hidden label's.
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, log, logit, row_maxima, shares, sigmoid, softmax
from sslspark.maths.blend import USUAL_NOISE

EDGES = np.geomspace(1e-5, 1.5, 300)
SHARPNESS = (1, 2, 4, 8, 16)
ALL_LABELLED = 0.8  # the prior chance that every class has a label
LEAST = 0.002  # the novelty of the last row even then, so that novelty always ranks the rows
LEEWAY, STEEPEST = 0.8, 3.0  # how far support varies within a class, and the log odds' slope there


class Curve(NamedTuple):
    """The log odds that a row is novel, at rising values of support."""

    support: Vector
    log_odds: Vector

    def at(self, support: Vector) -> Vector:
        """Strictly falling, even past its ends, so that novelty keeps the rows' order."""
        outside = support - np.clip(support, self.support[0], self.support[-1])
        return np.interp(support, self.support, self.log_odds) - np.arcsinh(outside) / 4


def support(lift: Matrix, size: Vector) -> Vector:
    """log max_c size_c · lift_c. Lift is about p(x | c) / p(x), so this is Bayes's rule."""
    return log(row_maxima(lift * size.astype(lift.dtype))[:, 0])


def unseen_share(given: Vector) -> float:
    """The share of rows in classes that the labels have missed, from each class's label count.

    Of random labels it is the share p that are alone in their class (Good 1953), and of those that
    `suggest` chose, less. People also give each class one label on purpose, and then p is near 1.
    So p counts as far as it is not.
    """
    alone = np.count_nonzero(given == 1) / max(given.sum(), 1)
    return float(2 / 3 * alone * (1 - alone))


def fit_curve(
    population: Vector, own: Vector, rank: Vector, weight: Vector, unseen: float, open_world: bool
) -> Curve:
    """From the support of unlabelled rows, and hidden labels' `own` and their weighted ranks.

    A share `unseen` is novel whatever those say, and the more so the less its support. In an open
    world, other classes are known to exist, however near they lie.
    """
    knots = np.r_[EDGES[EDGES < 1], 1]
    known, seen = _membership(knots), np.bincount(_nearest(knots, rank), weight, len(knots))
    density = known / (np.gradient(knots) @ known)
    fit = seen @ np.log((1 - USUAL_NOISE) * density + USUAL_NOISE)
    prior = shares(
        np.tile(np.sqrt(np.minimum(EDGES, 1)), len(SHARPNESS))
    )  # few rows are seldom all
    # Uniform ranks have a likelihood of 1.
    closed = -np.inf if open_world else logit(ALL_LABELLED)
    novel = (1 - known) @ softmax(np.r_[fit + np.log(prior), closed])[:-1]

    at = np.quantile(population, 1 - knots)
    if not open_world:
        usual = np.median(own) if len(own) else -np.inf  # with no evidence, claim no novelty
        novel = np.minimum(novel, sigmoid(STEEPEST * (usual - LEEWAY - at)))
    novel = (1 - 2 * LEAST) * np.maximum(novel, 2 * unseen * knots) + LEAST * knots
    at, first = np.unique(at, return_index=True)
    return Curve(at, logit(novel[first]))


def _membership(rank: Vector) -> Matrix:
    """The curve at each rank (a row), for each sharpness and edge (a column)."""
    return np.hstack([1 / (1 + (rank[:, None] / EDGES) ** k) for k in SHARPNESS])


def _nearest(knots: Vector, rank: Vector) -> Vector:
    return np.searchsorted(np.sqrt(knots[1:] * knots[:-1]), rank)


def with_isolation(log_odds: Vector, degree: Vector, faint_degree: float) -> Vector:
    """An outlier takes its neighbours' support, however far they are. Its degree gives it away."""
    isolation = np.log1p(np.square(faint_degree / degree)) if faint_degree else 0
    known = -np.logaddexp(0, log_odds) - isolation
    return log(-np.expm1(known)) - known
