"""The chance that a row belongs to no labelled class.

A row's *support* says how much label mass reached it. If every class has labels, a hidden label
has the support of any other row, and its rank among them is uniform. If some classes have none,
hidden labels crowd toward the top. The labelled classes then fade out, as in `fading.py`.

Labels that lie together lift one another, so luck alone often tilts their ranks. A missing class
does more than that: it leaves the last ranks nearly empty.

Labels from one corner of each class crowd toward the top too, but the rest of the class is then
close behind. So a row is novel only if its support is also well under a hidden label's.
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths import fading
from sslspark.maths.arrays import Matrix, Vector, log, logit, row_maxima, shares, sigmoid, softmax

ALL_LABELLED = 0.8  # the prior chance that every class has a label
MERE_TILT = 0.2  # if so many of the very last rows are of a labelled class, none is missing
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
    knots, known = fading.RANKS, fading.membership()
    fit = np.bincount(fading.place(rank), weight, len(knots)) @ fading.log_density(known)
    prior = np.tile(np.sqrt(fading.EDGES.clip(max=1)), len(fading.SHARPNESS))  # few are seldom all
    # Uniform ranks have a likelihood of 1.
    closed = -np.inf if open_world else logit(ALL_LABELLED)
    posterior = softmax(np.r_[fit + np.log(shares(prior)), closed])[:-1]
    novel = (1 - known) @ (posterior * (open_world | (known[-1] < MERE_TILT)))

    at = np.quantile(population, 1 - knots)
    if not open_world:
        usual = np.median(own) if len(own) else -np.inf  # with no evidence, claim no novelty
        novel = np.minimum(novel, sigmoid(STEEPEST * (usual - LEEWAY - at)))
    novel = (1 - 2 * LEAST) * np.maximum(novel, 2 * unseen * knots) + LEAST * knots
    at, first = np.unique(at, return_index=True)
    return Curve(at, logit(novel[first]))


def with_isolation(log_odds: Vector, degree: Vector, faint_degree: float) -> Vector:
    """An outlier takes its neighbours' support, however far they are. Its degree gives it away."""
    isolation = np.log1p(np.square(faint_degree / degree)) if faint_degree else 0
    known = -np.logaddexp(0, log_odds) - isolation
    return log(-np.expm1(known)) - known
