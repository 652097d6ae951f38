"""The chance that a given label is wrong, from the chances that its row gets with it hidden.

Some share of the labels is taken to be swapped for another class. That share is inferred from a
fair sample of the labels.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.maths.arrays import Matrix, Vector, softmax

NOISE_RATES = np.geomspace(1e-3, 0.5, 40)
ATYPICAL = 0.003  # of right labels are on rows that look like any other class
HABIT = 10  # mistakes on a class after which they say as much as chance does of its next
SUREST = 0.95  # the only label in one of its class's clusters looks just like a wrong one


class Verdicts(NamedTuple):
    """Hidden labels, each with the best other class."""

    vertex: Vector
    label: Vector
    rival: Vector
    is_beaten: Vector
    rival_share: Vector  # among the other classes
    plausible: Vector  # the chance of the label's class


def judge(vertex: Vector, label: Vector, L: Matrix) -> Verdicts:
    """From held-out log chances."""
    own, others = (np.arange(len(label)), label), L.astype(float)
    plausible = softmax(others)[own]
    others[own] = -np.inf
    rival, is_beaten = others.argmax(axis=1), others.max(axis=1) > L[own]
    return Verdicts(vertex, label, rival, is_beaten, softmax(others).max(axis=1), plausible)


def suspicion(judged: Verdicts, fair: Verdicts, classes: int) -> Vector:
    """By Bayes's rule. People repeat their mistakes, so a swap that is common is more likely."""
    swaps = sparse.csr_array((1.0 * fair.is_beaten, (fair.rival, fair.label)), (classes, classes))

    def joint(each: Verdicts) -> tuple[Matrix, Matrix]:
        """Of being given this label wrongly, and rightly: by label and noise rate."""
        itself = each.is_beaten & np.isin(each.vertex, fair.vertex)
        same, anywhere = swaps[each.rival, each.label] - itself, 1 / (classes - 1)
        habit = (same + HABIT * anywhere) / (swaps.sum(axis=1)[each.rival] - itself + HABIT)
        swap = each.rival_share * habit + (1 - each.rival_share) * anywhere
        true = (1 - ATYPICAL) * each.plausible + ATYPICAL / classes
        return np.outer((1 - true) * swap, NOISE_RATES), np.outer(true, 1 - NOISE_RATES)

    posterior = softmax(np.log(np.add(*joint(fair))).sum(axis=0))
    wrong, right = joint(judged)
    return SUREST * (wrong / (wrong + right)) @ posterior
