"""Weigh several members' log scores by how well their sum foretells held-out labels."""

from functools import reduce
from operator import add

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, row_maxima, shares, softmax
from sslspark.maths.sizes import STRAY

KNEE = 4.0  # log scores this far below a row's best count half as much again
RIVALS = 12  # classes of a held-out row that enter the likelihood
FREEDOM, RELATIVE_FREEDOM = 0.25, 0.6  # a weight's prior spread: this, and this much of its mean
TOLL = 4.0  # log likelihood that a member with no usual weight must bring, for each unit of weight
LEAST_WEIGHT = 0.02  # a member with less is not worth its cost


def tempered(L: Matrix) -> Matrix:
    """Log scores below the row's best, compressed so that no member alone can veto a class."""
    return -KNEE * np.log(1 + (row_maxima(L) - L).astype(np.float32) / KNEE)


def combine(members: list[Matrix], weights: Vector) -> Matrix:
    """The weighted sum of tempered log scores. A member alone keeps its own."""
    if len(members) == 1:
        return members[0]
    return reduce(add, (w * tempered(L) for L, w in zip(members, weights.tolist(), strict=True)))


def fit_weights(members: list[Matrix], label: Vector, weight: Vector, usual: Vector) -> Vector:
    """Non-negative weights that sum to 1, from held-out log scores and their weighted labels.

    They are the most probable ones, under a prior that is centred on `usual`. If they do no better
    than the first member alone, it has all the weight.
    """
    from scipy.optimize import minimize

    members = [tempered(member) for member in members]
    rivals = np.argsort(-np.sum(members, axis=0), axis=1, kind="stable")[:, :RIVALS]
    L = np.stack([np.take_along_axis(member, rivals, axis=1) for member in members], axis=2)
    Y, spread = rivals == label[:, None], FREEDOM + RELATIVE_FREEDOM * usual
    stray, toll = STRAY / members[0].shape[1], TOLL * (usual == 0)

    def misfit(point: Vector) -> tuple[float, Vector]:
        """−log likelihood and its gradient. The sum is raised to a power, which is fitted too."""
        log_power, w = point[0], point[1:]
        P = softmax(np.exp(log_power) * (L @ w))
        own = (P * Y).sum(axis=1)
        pull = (P - Y) * (weight * own / (own + stray))[:, None]
        slope = np.exp(log_power) * np.einsum("ij,ijk->k", pull, L)
        return log_power**2 / 2 - weight @ np.log(own + stray), np.r_[slope @ w + log_power, slope]

    def cost(point: Vector) -> tuple[float, Vector]:
        (value, gradient), moved = misfit(point), (point[1:] - usual) / spread
        prior = moved @ moved / 2 + toll @ point[1:]
        return value + prior, gradient + np.r_[0, moved / spread + toll]

    bounds = [(-3, 3)] + [(0, None)] * len(usual)
    best = minimize(cost, np.r_[0, usual], jac=True, bounds=bounds, method="L-BFGS-B")
    alone = np.eye(len(usual))[0]
    plain = min(misfit(np.r_[log_power, alone])[0] for log_power in np.linspace(-2, 3, 21))
    kept = best.x[1:] * (shares(best.x[1:]) >= LEAST_WEIGHT)
    return shares(kept) if kept.any() and best.fun < plain else alone
