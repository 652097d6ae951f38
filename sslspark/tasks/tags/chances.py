"""From the members' estimates to each tag's chance, by one logistic regression for all tags.

    log odds = intercept + Σ slope · term

The terms are the log odds of the tag's share of the labels, and how far each member's estimate is
above that share. All tags have the same slopes, so common tags teach how to read the rare ones.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sslspark.evidence.spreading import FAR, NEAR
from sslspark.maths.arrays import Matrix, Vector, logit, scramble, shares, sigmoid
from sslspark.maths.blend import LEAST_WEIGHT
from sslspark.tasks.tags.names import NAMES

FLOOR = 0.02  # under which spreading's estimate says little more
USUAL_INTERCEPT, USUAL_SHARE_SLOPE = -1.0, 1.0
USUAL_OF_SPREADING, USUAL_OF_ESTIMATES = 1.6, (5.0, 1.0)  # slopes, shared out by usual weight
FREEDOM = 0.3  # a slope's prior spread: this, and half of its usual size
MOST_ABSENT = 100_000  # of the hidden rows' absent tags, which stand for them all


class Chances(NamedTuple):
    means: Vector  # each tag's share of the labels
    intercept: float
    share_slope: float
    slopes: dict[str, list[float]]  # of each member's terms
    weights: dict[str, float]
    cutoff: float = 0.5  # the chance from which a tag is predicted

    def of(self, estimates: Mapping[str, Matrix], share: Matrix) -> Matrix:
        odds = np.zeros(estimates[FAR].shape, np.float32)
        odds += self.intercept + self.share_slope * logit(share)
        for name, slopes in self.slopes.items():
            for slope, term in zip(slopes, _terms(name, estimates[name], share), strict=True):
                odds += np.float32(slope) * term
        return sigmoid(odds)


def share_of(Y: Matrix) -> Vector:
    """The share of the rows that have each tag, which is never 0 or 1."""
    return ((Y.sum(axis=0) + 0.5) / (len(Y) + 1)).astype(np.float32)


def _terms(name: str, estimate: Matrix, share: Matrix) -> Iterator[Matrix]:
    estimate = estimate.astype(np.float32, copy=False)
    if name == NAMES:
        yield estimate
    elif name in (FAR, NEAR):
        yield _log_odds(estimate) - _log_odds(share)
    else:  # regression draws a rare tag's estimates further in, so they count in its own spread too
        yield (above := estimate - share)
        yield above / np.sqrt(share * (1 - share))


def _log_odds(chance: Matrix) -> Matrix:
    chance = chance.clip(0, 1)  # a rough solve may overshoot
    return np.log((chance + FLOOR) / (1 + FLOOR - chance))


def fit(
    estimates: Mapping[str, Matrix], share: Matrix, Y: Matrix, usual: Mapping[str, float]
) -> Chances:
    """From hidden rows: their estimates, the shares of the labels that were seen, and their Y."""
    from scipy.optimize import minimize

    rate = min(MOST_ABSENT / max(Y.size, 1), 1.0)
    cells = np.flatnonzero((Y.ravel() > 0) | (scramble(np.arange(Y.size)) <= rate * 2.0**64))
    y, share = Y.ravel()[cells], share.ravel()[cells]
    weight = np.where(y > 0, 1, 1 / rate)
    terms = {name: [*_terms(name, own.ravel()[cells], share)] for name, own in estimates.items()}
    X = np.column_stack(
        [np.ones(len(y)), logit(share), *(t for own in terms.values() for t in own)]
    )
    owner = np.array(["", "", *(name for name, own in terms.items() for _ in own)])
    centre = np.r_[USUAL_INTERCEPT, USUAL_SHARE_SLOPE, _usual_slopes({n: usual[n] for n in terms})]
    spread = FREEDOM + np.abs(centre) / 2

    def cost(slopes: Vector) -> tuple[float, Vector]:
        odds, moved = X @ slopes, (slopes - centre) / spread
        loss = weight @ (np.logaddexp(0, odds) - y * odds)
        return loss + moved @ moved / 2, (weight * (sigmoid(odds) - y)) @ X + moved / spread

    bounds = [(None, None) if not name else (0, None) for name in owner]
    best = minimize(cost, centre, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-7).x
    parts = [np.sqrt(weight @ (X @ (best * (owner == name))) ** 2) + 1e-9 for name in terms]
    parts = parts if len(y) else [usual[name] for name in terms]
    weights = {
        name: part
        for name, part in zip(terms, shares(np.array(parts)).tolist(), strict=True)
        if part >= LEAST_WEIGHT
    }
    slopes = {name: best[owner == name].tolist() for name in weights}
    return Chances(np.empty(0), best[0], best[1], slopes, weights)


def _usual_slopes(usual: Mapping[str, float]) -> Vector:
    of_estimates = sum(w for name, w in usual.items() if name not in (FAR, NEAR, NAMES))
    slopes: list[float] = []
    for name, weight in usual.items():
        if name == NAMES:
            slopes.append(weight)
        elif name in (FAR, NEAR):
            slopes.append(USUAL_OF_SPREADING * weight)
        else:
            slopes += [slope * weight / of_estimates for slope in USUAL_OF_ESTIMATES]
    return np.array(slopes)


def best_cutoff(chances: Matrix) -> float:
    """That with the best expected micro-F1, which is half of that F1 (Lipton et al. 2014)."""
    likely = np.sort(chances[chances > FLOOR])[::-1].astype(float)
    f1 = 2 * np.cumsum(likely) / (np.arange(1, len(likely) + 1) + chances.sum(dtype=float))
    return float(f1.max()) / 2 if len(f1) else 0.5
