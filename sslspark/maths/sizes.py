"""How large a class is, from the ranks of its hidden labels.

Hide a label, and let r be the share of all rows that then score higher for its class. If the class
fills the top of that ranking, r is uniform between 0 and the class's share, however many labels
each class has. Real classes fade out: the row at rank r is a member with chance

    1 / (1 + (r / edge)^sharpness)

The area under this curve is the class's size, and the curve over its area is the density of r.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, group_sums, shares, sigmoid, softmax

LOG_EDGES = np.arange(np.log(1e-6), np.log(3), 0.15)
RANKS = np.geomspace(1e-8, 1, 800)
SHARPNESS = (2, 4, 12)  # from classes that overlap widely to classes that lie apart
STRAY = 0.02  # of labels are wrong, and may have any rank
TWINNED = (0, 0.3, 0.7)  # of labels lie right beside another, which ranks them far too high
TWIN_TOLL = 2.0  # log odds against each of those shares but the first
TWIN_RANKS = 1e-5, 1e-2  # between which a twin's rank is as likely in any decade, at any size
SPREADS = (0.1, 0.3, 0.7, 1.5, 3.0)  # of log size among classes, from equal to wildly unequal
TAIL = 6  # degrees of freedom of that spread: one class may differ from all the others


class Sizes(NamedTuple):
    """Each class's share of the rows. Where classes overlap, the shares sum to over 1."""

    log: Vector
    error: Vector  # the standard error of `log`

    @property
    def share(self) -> Vector:
        return np.exp(self.log)


def ranks(population: Vector, scores: Vector) -> Vector:
    """The share of `population` above each score. Ties count half, and so does the row itself."""
    ordered = np.sort(population)
    below = (np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right")) / 2
    return (len(ordered) - below + 0.5) / (len(ordered) + 1)


def membership(log_ratio: Matrix, sharpness: float) -> Matrix:
    """The curve above, at log(r / edge)."""
    return sigmoid(-sharpness * log_ratio)


def area(log_edges: Matrix, sharpness: float) -> Matrix:
    tabled, areas = _areas(sharpness)
    return np.exp(np.interp(log_edges, tabled, np.log(areas)))


@cache
def _areas(sharpness: float) -> tuple[Vector, Vector]:
    tabled = np.arange(LOG_EDGES[0], LOG_EDGES[-1], 0.05)
    curves = membership(np.log(RANKS) - tabled[:, None], sharpness)
    return tabled, (curves[:, 1:] + curves[:, :-1]) @ np.diff(RANKS) / 2


def likelihood(rank: Vector, log_edges: Matrix, sharpness: float) -> Matrix:
    """Of each rank (a row) under each edge (a column)."""
    density = membership(np.log(rank)[:, None] - log_edges, sharpness) / area(log_edges, sharpness)
    return (1 - STRAY) * density + STRAY


def independence(given: Vector) -> Vector:
    """What each rank of a class is worth: two labels only rank each other, and count as one."""
    return 1 - 1 / np.maximum(given, 1)


def class_sizes(rank: Vector, label: Vector, given: Vector) -> Sizes:
    """The posterior of each class's size, from hidden labels' ranks and each class's label count.

    A few ranks say little, so the classes share a prior: log edges scatter about a common level,
    or about each class's share of the labels. The level, the scatter, the sharpness and the share
    of twins are averaged over, each by how well it explains all the ranks.
    """
    classes = len(given)
    totals = np.linspace(np.log(2e-4), np.log(2), 50)
    apart = LOG_EDGES[:, None] - (totals - np.log(classes))
    scatters = [(1 + (apart / spread) ** 2 / TAIL) ** (-(TAIL + 1) / 2) for spread in SPREADS]
    scatters = [prior / prior.sum(axis=0) for prior in scatters]
    first, last = TWIN_RANKS
    as_twin = ((rank < last) / (np.log(last / first) * np.maximum(rank, first)))[:, None]
    centres = np.zeros(classes), np.log(classes * shares(np.maximum(given, 1)))
    evidence, moments = [], []
    for centre, sharpness in product(centres, SHARPNESS):
        log_edges = LOG_EDGES + centre[:, None]
        alone = likelihood(rank, log_edges[label], sharpness)
        log_size = np.log(area(log_edges, sharpness))
        for twinned in TWINNED:
            fit = np.log((1 - twinned) * alone + twinned * as_twin)
            fit = group_sums(fit, label, classes, independence(given)[label])
            best = fit.max(axis=1, keepdims=True)
            by_edge, level = np.exp(fit - best), best.sum() - TWIN_TOLL * bool(twinned)
            for prior in scatters:
                marginal = by_edge @ prior  # a row for each class, a column for each total
                by_total = np.log(marginal).sum(axis=0) + level + log_prior(totals)
                own = [(by_edge * log_size**k) @ prior / marginal for k in (1, 2)]
                evidence.append(np.logaddexp.reduce(by_total))
                moments.append(np.array(own) @ softmax(by_total))
    mean, square = np.tensordot(softmax(np.array(evidence)), moments, 1)
    return Sizes(mean, np.sqrt(np.maximum(square - mean**2, 0)))


def log_prior(log_share: Vector) -> Vector:
    """Of the labelled classes' joint share, on a logarithmic grid: small shares are less likely."""
    return np.minimum(log_share, 0) / 2
