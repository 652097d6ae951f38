"""How large a class is, from the ranks of its hidden labels.

Hide a label, and let r be the share of all rows that then score higher for its class. If the class
fills the top of that ranking, r is uniform between 0 and the class's share, however many labels
each class has. A real class fades out, as in `fading.py`.
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths import fading
from sslspark.maths.arrays import Vector, softmax

LEAST_VARIANCE = 0.01  # of a log size, however many labels there are: no curve fits exactly
LEAST_SCATTER = 0.05  # the variance of log size among classes, however alike they look


class Sizes(NamedTuple):
    """Each class's share of the rows. Where classes overlap, the shares sum to over 1."""

    log: Vector
    variance: Vector  # of `log`

    @property
    def share(self) -> Vector:
        return np.exp(self.log)


def ranks(population: Vector, scores: Vector) -> Vector:
    """The share of `population` above each score. Ties count half, and so does the row itself."""
    ordered = np.sort(population)
    below = (np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right")) / 2
    return (len(ordered) - below + 0.5) / (len(ordered) + 1)


def from_ranks(rank: Vector, label: Vector, classes: int) -> Sizes:
    """The posterior over the curves. A class with no hidden label is taken to be like the others.

    Each class has its own edge. A few ranks cannot also tell its sharpness, so all share that.
    """
    if not len(label):
        return Sizes(np.full(classes, -np.log(classes)), np.ones(classes))
    seen, row, count = np.unique(label, return_inverse=True, return_counts=True)
    tally, curves = np.zeros((len(seen), len(fading.RANKS))), fading.membership()
    # Labels are ranked by one another, so that n of them say as much as n − 1 rows would.
    np.add.at(tally, (row, fading.place(rank)), 1 - 1 / count[row].clip(2))
    likelihood = softmax(tally @ fading.log_density(curves))
    likelihood = likelihood.reshape(len(seen), len(fading.SHARPNESS), -1)
    evidence = likelihood.sum(axis=2, keepdims=True) + 1e-300
    posterior = likelihood / evidence * softmax(np.log(evidence).sum(axis=0).T).T
    posterior, log_area = posterior.reshape(len(seen), -1), np.log(fading.area(curves))

    found = Sizes(np.zeros(classes), np.full(classes, np.inf))
    found.log[seen] = mean = posterior @ log_area
    found.variance[seen] = posterior @ log_area**2 - mean**2 + LEAST_VARIANCE
    return pooled(found)


def pooled(each: Sizes) -> Sizes:
    """Drawn toward their mean, as far as they differ by no more than their errors explain.

    Efron and Morris (1975).
    """
    is_seen = np.isfinite(each.variance)
    seen, error = each.log[is_seen], each.variance[is_seen]
    scatter = max(seen.var(ddof=int(len(seen) > 1)) - error.mean(), LEAST_SCATTER)
    mean, own = np.average(seen, weights=1 / error), scatter / (scatter + each.variance)
    return Sizes(mean + own * (each.log - mean), (1 - own) * scatter)
