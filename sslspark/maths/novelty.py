"""The chance that a row belongs to no labelled class.

A row's *support* says how much label mass reached it. If every class has labels, a hidden label
has the support of any other row, and its rank among them is uniform. If some classes have none,
hidden labels crowd toward the top. So the labelled classes together are treated as one class of
`sizes`, and a row outside its curve of membership is *strange*.

Labels from one corner of each class crowd toward the top too, but the rest of the class is then
close behind. So a strange row is novel only if its support is also well under a hidden label's.
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths import sizes
from sslspark.maths.arrays import Matrix, Vector, log, row_maxima, sigmoid, softmax

LOG_EDGES = np.arange(np.log(1e-5), np.log(1.5), 0.04)
SHARPNESS = (1, 1.5, 2.5, 4, 8, 16, 40)
ALL_LABELLED = 0.7  # the prior chance that every class has a label
LEAST = 0.002  # the novelty of the last row even then, so that novelty always ranks the rows
GOOD_TURING = 2 / 3  # labels that `suggest` chose miss fewer classes than random ones
KNOTS = np.unique(np.r_[np.geomspace(1e-4, 0.1, 25), np.linspace(0.1, 1, 37)])  # ranks
BEYOND = 0.25  # the slope of the log odds outside the knots
LEEWAY, STEEPEST = 0.8, 3.0  # how far support varies within a class, and the log odds' slope there


class Curve(NamedTuple):
    """At rising values of support: the log odds that a row is strange, and that it is novel."""

    support: Vector
    strange: Vector
    novel: Vector

    def at(self, support: Vector) -> Matrix:
        """Both, strictly falling, so that novelty keeps the rows' order near 0 and near 1."""
        outside = support - np.clip(support, self.support[0], self.support[-1])
        inside = [np.interp(support, self.support, each) for each in (self.strange, self.novel)]
        return inside - BEYOND * np.arcsinh(outside)


def support(lift: Matrix, size: Vector) -> Vector:
    """log max_c size_c · lift_c. Lift is about p(x | c) / p(x), so this is Bayes's rule."""
    return log(row_maxima(lift * size.astype(lift.dtype))[:, 0])


def unseen_share(given: Vector) -> float:
    """The share of rows in classes that the labels have missed, from each class's label count.

    Of random labels it is the share p that are alone in their class (Good 1953). But people also
    give each class one label on purpose, and then p is near 1. So p counts as far as it is not.
    """
    alone = np.count_nonzero(given == 1) / max(given.sum(), 1)
    return float(GOOD_TURING * alone * (1 - alone))


def fit_curve(
    population: Vector, own: Vector, rank: Vector, weight: Vector, unseen: float, open_world: bool
) -> Curve:
    """From the support of unlabelled rows, and hidden labels' `own` and their weighted ranks.

    A share `unseen` is novel whatever those say, and the more so the less its support. In an open
    world, other classes are known to exist, however near they lie.
    """
    prior = softmax(np.tile(sizes.log_prior(LOG_EDGES), len(SHARPNESS)))
    fit = np.hstack([weight @ np.log(sizes.likelihood(rank, LOG_EDGES, k)) for k in SHARPNESS])
    # Uniform ranks have a likelihood of 1.
    closed = -np.inf if open_world else np.log(ALL_LABELLED / (1 - ALL_LABELLED))
    posterior = softmax(np.r_[fit + np.log(prior), closed])[:-1]
    posterior *= open_world or len(rank) > 0  # with no evidence, claim no novelty

    past_edge = np.log(KNOTS)[:, None] - LOG_EDGES
    strange = np.hstack([sizes.membership(-past_edge, k) for k in SHARPNESS]) @ posterior
    at = np.quantile(population, 1 - KNOTS)
    usual = np.inf if open_world or not len(own) else np.median(own)
    novel = np.minimum(strange, sigmoid(STEEPEST * (usual - LEEWAY - at)))
    both = (1 - 2 * LEAST) * np.maximum([strange, novel], 2 * unseen * KNOTS) + LEAST * KNOTS
    at, first = np.unique(at, return_index=True)
    return Curve(at, *np.log(both / (1 - both))[:, first])


def with_isolation(log_odds: Matrix, degree: Vector, faint_degree: float) -> Matrix:
    """An outlier takes its neighbours' support, however far they are. Its degree gives it away."""
    isolation = np.log1p(np.square(faint_degree / degree)) if faint_degree else 0
    known = -np.logaddexp(0, log_odds) - isolation
    return log(-np.expm1(known)) - known
