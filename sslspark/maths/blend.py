"""Weigh several members' log scores by how well their sum foretells held-out labels.

    P(class | row) = softmax(power · Σ weightₘ Lₘ + log prior)

and a share `noise` of the labels is taken to say nothing of their rows.
"""

from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, logit, row_maxima, shares, sigmoid, softmax

KNEE = 4.0  # log scores this far below a row's best count half as much again
RIVALS = 12  # classes of a held-out row that enter the likelihood
FREEDOM, RELATIVE_FREEDOM = 0.25, 0.6  # a weight's prior spread: this, and this much of its mean
LEAST_WEIGHT = 0.02  # a member with less is not worth its cost
USUAL_POWER = 2.0
USUAL_NOISE, MOST_NOISE = 0.02, 0.1  # more mistakes than that are the run's, and not the labeller's


class Weighing(NamedTuple):
    weights: Vector  # which sum to 1
    power: float = USUAL_POWER
    noise: float = USUAL_NOISE


def tempered(L: Matrix) -> Matrix:
    """Log scores below the row's best, compressed so that no member alone can veto a class."""
    return -KNEE * np.log(1 + (row_maxima(L) - L).astype(np.float32) / KNEE)


def combine(members: list[Matrix], weights: Vector) -> Matrix:
    return reduce(add, (w * L for L, w in zip(members, weights.tolist(), strict=True)))


def fit(members: list[Matrix], label: Vector, prior: Vector, usual: Vector) -> Weighing:
    """From held-out log scores, their labels, those labels' shares, and the usual weights.

    With the labels' own shares as the `prior`, the sum is a likelihood, which suits any other.
    """
    if len(members) == 1:
        return _most_probable(members, label, prior, np.ones(1))._replace(weights=np.ones(1))
    # Labels that the usual blend gets right only reward the boldest member, so mistakes decide.
    mistakes = np.sum((USUAL_POWER * combine(members, usual) + np.log(prior)).argmax(1) != label)
    weights = shares(
        mistakes * _most_probable(members, label, prior, usual).weights + 2 * shares(usual)
    )
    weights = shares(weights * (weights >= LEAST_WEIGHT))
    return fit([combine(members, weights)], label, prior, usual)._replace(weights=weights)


def _most_probable(members: list[Matrix], label: Vector, prior: Vector, usual: Vector) -> Weighing:
    from scipy.optimize import minimize

    at_first = combine(members, usual)
    rivals = np.argsort(-(at_first + np.log(prior)), axis=1, kind="stable")[:, :RIVALS]
    rivals = np.asfortranarray(rivals)  # as are all these matrices, since their rows are short
    L = np.array([np.take_along_axis(member, rivals, 1).ravel("F") for member in members], float)
    Y, offset, by_chance = rivals == label[:, None], np.log(prior)[rivals], prior[label]

    # Harmonic scores may differ only in their third digit, and then need a far higher power.
    contrast = max(np.median(np.ptp(at_first, axis=1)), 1e-3)
    centre = np.r_[np.log(max(USUAL_POWER, 1 / contrast)), logit(USUAL_NOISE), usual]
    spread = np.r_[1, 1, FREEDOM + RELATIVE_FREEDOM * usual]

    def cost(point: Vector) -> tuple[float, Vector]:
        """−log posterior and its gradient, at (log power, log odds of noise, weights)."""
        power, noise, w = np.exp(point[0]), sigmoid(point[1]), point[2:]
        P = softmax((power * w @ L).reshape(Y.shape, order="F") + offset)
        meant = (1 - noise) * (P * Y).sum(axis=1)
        likelihood, moved = meant + noise * by_chance, (point - centre) / spread
        is_meant = meant / likelihood
        slope = power * (L @ ((P - Y) * is_meant[:, None]).ravel("F"))
        gradient = np.r_[slope @ w, np.sum(noise - 1 + is_meant), slope]
        return moved @ moved / 2 - np.log(likelihood).sum(), gradient + moved / spread

    bounds = [(-3, 9), (-9, logit(MOST_NOISE))] + [(0, None)] * len(usual)
    best = minimize(cost, centre, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-6).x
    power = max(np.exp(best[0]) * best[2:].sum(), 0.05)  # above 0 even where scores say nothing
    return Weighing(shares(best[2:]), float(power), float(sigmoid(best[1])))
