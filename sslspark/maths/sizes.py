"""How large a class is, from the ranks of its hidden labels.

Hide a label, and let r be the share of all rows that then score higher for its class. If the class
fills the top of that ranking, r is uniform between 0 and the class's share, however many labels
each class has. So the k-th of n ranks is about k / (n + 1) of the class's size.
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Vector, groups

QUANTILE = 0.6  # wrong labels rank far too low, and a label beside another far too high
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
    """A class with no hidden label is taken to be like the others."""
    if not len(label):
        return Sizes(np.full(classes, -np.log(classes)), np.ones(classes))
    size, variance = np.ones(classes), np.full(classes, np.inf)
    for each, these in groups(label):
        n = len(these)
        k = int(np.ceil(QUANTILE * n))
        size[each] = min(np.sort(rank[these])[k - 1] * (n + 1) / k, 1)
        # Two or three labels mostly rank one another, and so say less than as many rows would.
        variance[each] = (1 + 8 / n**2) / k
    return pooled(Sizes(np.log(size), variance))


def pooled(each: Sizes) -> Sizes:
    """Drawn toward their mean, as far as they differ by no more than their errors explain.

    Efron and Morris (1975).
    """
    is_seen = np.isfinite(each.variance)
    seen, error = each.log[is_seen], each.variance[is_seen]
    scatter = max(seen.var(ddof=int(len(seen) > 1)) - error.mean(), LEAST_SCATTER)
    mean, own = np.average(seen, weights=1 / error), scatter / (scatter + each.variance)
    return Sizes(mean + own * (each.log - mean), (1 - own) * scatter)
