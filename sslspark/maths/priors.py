"""Each class's share of the rows, and the bias on its log scores that follows from that.

The papers take the largest raw score, which favours whichever class was given more labels. Here
the scores L are calibrated log likelihoods, so Bayes's rule adds each class's log share to them.
"""

import numpy as np

from sslspark.maths import sizes
from sslspark.maths.arrays import Matrix, Vector, log, per_unit, shares, softmax
from sslspark.maths.sizes import Sizes

MISFIT = 3.0  # the mean squared z at which labels are as likely a random sample as not
SHARP = 4.0  # a power at which a class's mean chance is nearly its share of first places
MATCHED = 0.02  # a predicted share this near the known one is left alone


def from_scores(L: Matrix) -> Vector:
    """The shares that two steps of EM find, from equal ones (Saerens et al. 2002).

    More steps would follow the errors of the scores, and let one class swallow its neighbour.
    """
    likelihood, share = softmax(L), np.ones(L.shape[1], np.float32)
    for _ in range(2):
        share = share * (per_unit(likelihood @ share) @ likelihood) / len(L)
    return share


def randomness(L: Matrix, hidden: Matrix, label: Vector, given: Vector) -> float:
    """How far the labels look like a random sample, from 0 to 1.

    If they are one, each class's mean chance is the same on the `hidden` labels as on the rows.
    """
    prior = log(given + 0.5).astype(np.float32)
    of_rows, of_labels = softmax(L + prior), softmax(hidden + prior)
    stands_for = shares(given[label] / np.bincount(label)[label])
    gap = of_rows.mean(axis=0) - stands_for @ of_labels
    variance = (of_rows.var(axis=0) + of_labels.var(axis=0)) / (2 * len(label))
    misfit = np.mean(gap**2 / (variance + 1e-9))
    return float(1 / (1 + (misfit / MISFIT) ** 2))


def estimated_bias(L: Matrix, given: Vector, random: float) -> Vector:
    """Log shares: the labels' own as far as they are `random`, and otherwise the scores'."""
    counted = sizes.pooled(Sizes(np.log(given + 0.5), 1 / (given + 0.5)))
    share = softmax(random * counted.log + (1 - random) * log(from_scores(L)))
    # Mean chances should then be those shares too, as closely as the labels give them.
    return _toward(L, np.log(share), Sizes(np.log(share), 1 / ((given + 1) * random + 1e-3)), 1.0)


def without_flooding(L: Matrix, bias: Vector, size: Sizes, power: float) -> Vector:
    """`bias`, lowered for each class that is predicted more often than its size allows.

    Overlap makes a size too large and never too small, so it serves only as a bound. A size may
    be far off, and so may the scores' own border, so the border moves only part of the way: it is
    taken to be right to about one unit of the scores, as they were before their `power`.
    """
    # Every row must fit in a class. Those left over go to each by the variance of its share.
    left_over = max(1 - size.share.sum(), 0) * shares(size.variance * size.share**2)
    room, scale = Sizes(np.log(size.share + left_over), size.variance), SHARP / power
    return _toward(scale * L, scale * bias, room, freedom=SHARP**2, most=0) / scale


def _toward(L: Matrix, bias: Vector, wanted: Sizes, freedom: float, most: float = np.inf) -> Vector:
    """`bias`, moved by at `most` so that each class's mean chance is nearer its `wanted` share.

    A move, of variance `freedom`, and a miss are both penalised, by Gauss-Newton steps. So a class
    that lies apart, whose share no modest move would change, keeps its rows.
    """
    chances, move = softmax(L + bias.astype(np.float32)), np.zeros(len(bias))
    for _ in range(20):
        P = shares(chances * softmax(move).astype(np.float32))
        total = P.sum(axis=0, dtype=float) + 1e-9
        slope = 1 - np.einsum("ij,ij->j", P, P) / total  # of the log share, in the move
        gradient = slope * (wanted.log - np.log(total / len(P))) / wanted.variance - move / freedom
        step = np.clip(0.7 * gradient / (slope**2 / wanted.variance + 1 / freedom), -3, 3)
        move = np.minimum(move + step, most)
        if np.abs(step[move < most]).max(initial=0) < 0.01:
            break
    return bias + move


def background(size: Sizes, given: Vector) -> Vector:
    """The lift that a catch-all class has everywhere, and 0 for any but a sure majority.

    A few labels cannot cover a class that is most of the data. Its score then only says how near
    the nearest of them is, and a rare class should be judged by its own score. So this
    fades with the chance that a region as large as another class holds one of its labels.
    """
    error, others = np.sqrt(size.variance), max(len(given) - 1, 1)
    least, most = np.exp(size.log - error), np.exp(size.log + error)
    majority = np.maximum(2 * least / (least + most.sum() - most) - 1, 0)
    return majority * np.exp(-given * (1 - shares(size.share)) / others)


def matching_biases(L: Matrix, wanted: Vector) -> Vector:
    """Biases for log scores L with which each class is first in its wanted share of the rows.

    Each class in turn would move to the margin that wins it that many rows. All move at once, and
    so half way.
    """
    rows, classes = np.arange(len(L)), np.arange(L.shape[1])
    counts = np.outer([1 - MATCHED, 1 + MATCHED], wanted * len(L))
    fewest, most = np.clip([np.floor(counts[0]), np.ceil(counts[1])], 0, len(L)).astype(int)
    bias = np.zeros(len(classes))
    for _ in range(60):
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
