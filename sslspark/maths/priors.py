"""How much each class's scores count when a row's classes are compared.

The papers take the largest raw score, which favours whichever class was given more labels.
Every rule here first divides each class by its total over all rows (Zhu's class mass
normalisation), and then weighs the classes.
"""

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, per_unit, shares, softmax
from sslspark.maths.sizes import Sizes

CATCH_ALL = 0.75  # a class surely holds this much of the rows
FLOOD_POWER = 3  # sharpens scores, so that their mean is near the predicted share but smooth
FLOOD_MARGIN = 0.5  # standard errors over its size that a class may be predicted
SIZE_ERROR = 0.1  # of a log size, however many labels there are
BIAS_SPREAD = 0.5  # of a log weight, where classes are of one size
MATCHING_ROUNDS = 60
MATCHED = 0.02  # a predicted share this near the known one is left alone


def class_weights(rule: str | Vector, sample: Matrix, given: Vector) -> Vector:
    """A weight for each class, by a named rule or to match known shares.

    `sample` has rows of scores that are already divided by class mass, and `given` counts each
    class's labels.
    """
    if not isinstance(rule, str):
        return _matching(sample, rule)
    if rule == "auto":
        return _estimated(sample, given)
    return shares(1.0 * given) if rule == "labels" else np.ones(len(given))


def _mean_share(sample: Matrix, weights: Vector) -> Vector:
    """The mean over rows of the weighted, normalised scores."""
    return weights * (per_unit(sample @ weights) @ sample) / len(sample)


def _estimated(sample: Matrix, given: Vector) -> Vector:
    """Believe the estimated shares if they are very uneven; else, as far as the labels agree."""
    count = len(given)
    estimate = _mean_share(sample, _mean_share(sample, np.ones(count)))
    present = estimate > 0
    L = np.log(present.sum() * np.where(present, estimate, 1 / present.sum()))
    agreed = np.median([np.zeros(count), L, np.log(count * shares(given + 1.0))], axis=0)
    belief = np.clip(4 * L[present].std() - 1, 0, 1)
    return np.exp(belief * L + (1 - belief) * agreed)


def _matching(sample: Matrix, wanted: Vector) -> Vector:
    """Scale the columns until the mean normalised row equals the wanted shares."""
    weights = wanted = shares(np.where(sample.any(axis=0), wanted, 0))
    for _ in range(300):
        reached = _mean_share(sample, weights)
        if np.allclose(reached, wanted, rtol=1e-5, atol=0):
            break
        weights = weights * wanted * per_unit(reached)
        # Shares that separate components cannot give would drive a weight to 0.
        weights = np.maximum(weights / weights.max(), 1e-12)
    return weights


def background(sizes: Sizes, given: Vector) -> Vector:
    """The lift that a catch-all class has everywhere, and 0 for any other.

    A few labels cannot cover a class that is most of the data. Its score then only says how near
    the nearest of them is, and a rare class should be judged by its own score. So this
    fades with the chance that a region as large as another class holds one of its labels.
    """
    least, most = np.exp(sizes.log - sizes.error), np.exp(sizes.log + sizes.error)
    share = least / (least + most.sum() - most)
    uncovered = np.exp(-given * (sizes.share.sum() - sizes.share) / max(len(share) - 1, 1))
    return np.where((share >= CATCH_ALL) & (len(share) > 1), uncovered * share * sizes.share, 0)


def against_flooding(L: Matrix, weight: Vector, room: Sizes) -> Vector:
    """Biases ≤ 0 for log scores L, which keep each class's weighted share of rows within `room`.

    Overlap makes a size too large and never too small, so it serves only as a bound. A bias and an
    excess are both penalised, by Gauss-Newton steps. So a class that lies apart, whose share no
    modest bias would change, keeps its rows.
    """
    bound = room.log + FLOOD_MARGIN * room.error
    variance, bias_variance = room.error**2 + SIZE_ERROR**2, BIAS_SPREAD**2 + room.log.var()
    sharp, weight = softmax(FLOOD_POWER * L).astype(np.float32), weight.astype(np.float32)
    bias = np.zeros(L.shape[1])
    for _ in range(25):
        P = shares(sharp * np.exp(FLOOD_POWER * bias).astype(np.float32))
        share = weight @ P + 1e-9
        slope = FLOOD_POWER * (1 - weight @ P**2 / share)  # of the log share, in the bias
        gradient = slope * (bound - np.log(share)) / variance - bias / bias_variance
        step = gradient / (slope**2 / variance + 1 / bias_variance)
        bias = np.minimum(bias + np.clip(0.7 * step, -1, 1), 0)
    return bias


def matching_biases(L: Matrix, wanted: Vector) -> Vector:
    """Biases for log scores L with which each class is first in its wanted share of the rows.

    Each class in turn would move to the margin that wins it that many rows. All move at once, and
    so half way.
    """
    rows, classes = np.arange(len(L)), np.arange(L.shape[1])
    counts = np.outer([1 - MATCHED, 1 + MATCHED], wanted * len(L))
    fewest, most = np.clip([np.floor(counts[0]), np.ceil(counts[1])], 0, len(L)).astype(int)
    bias = np.zeros(len(classes))
    for _ in range(MATCHING_ROUNDS):
        biased = L + bias
        first = biased.argmax(axis=1)
        won = np.bincount(first, minlength=len(classes))
        if ((fewest <= won) & (won <= most)).all():
            break
        behind = biased[rows, first, None] - biased
        behind[rows, first] = np.inf
        behind[rows, first] = -behind.min(axis=1)
        target = np.clip(np.rint(wanted * len(L)).astype(int), 1, len(L) - 1)
        behind.sort(axis=0)
        move = (behind[target - 1, classes] + behind[target, classes]) / 2
        bias += np.where((fewest <= won) & (won <= most), 0, move / 2)
    return bias
