"""From scores to the chance that a prediction is right, and its correction by a random sample."""

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, logit, sigmoid, softmax

LEAST_LABELS = 10  # held-out labels below which nothing is fitted
SURE = 1e-4  # the sample's map treats a confidence this near 0 or 1 as hardly nearer
SLOPES, SHIFTS = np.geomspace(1 / 8, 8, 41), np.linspace(-6, 6, 81)
LEEWAY = 0.3  # of log slope and of shift, within which the map is most likely to lie
LEAST_NOISE = 1e-3  # no labeller is taken to be perfect
FAR_OFF = 0.1  # of a run's own mistakes, the true class is any other, whatever its chance


def chances(scores: Matrix, power: float, classes: int = 0) -> Matrix:
    """Each row's scores, best first, raised to `power` and renormalised. Zeros stay zeros.

    If there are more `classes` than scores, the others share what the scores leave of 1.
    """
    best = np.maximum(scores[:, :1], np.finfo(scores.dtype).tiny)
    odds = ((scores / best) ** power).astype(float)
    total = odds.sum(axis=1, keepdims=True)
    if (others := classes - scores.shape[1]) > 0:
        each = np.clip((1 - scores.sum(axis=1, keepdims=True)) / others, 0, scores[:, -1:])
        total += others * (each / best) ** power
    return odds / np.where(total > 0, total, 1)


def after_sample(confidence: Vector, slope: float, shift: float) -> Vector:
    """Platt's (1999) map: a line in log odds. It rises strictly, and so keeps the rows' order."""
    if (slope, shift) == (1, 0):
        return confidence
    return sigmoid(slope * log_odds(confidence) + shift)


def before_sample(confidence: Vector, slope: float, shift: float) -> Vector:
    """The inverse of `after_sample`."""
    if (slope, shift) == (1, 0):
        return confidence
    with np.errstate(divide="ignore"):
        within = sigmoid((logit(confidence) - shift) / slope)
    return np.clip((within - SURE) / (1 - 2 * SURE), 0, 1)


def log_odds(confidence: Vector) -> Vector:
    return logit(SURE + (1 - 2 * SURE) * confidence)


def log_prior(slope: Matrix, shift: Matrix) -> Matrix:
    """For no change, with heavy tails: a few rows move little, and many overrule it."""
    return -1.5 * np.log1p((np.log(slope) ** 2 + shift**2) / LEEWAY**2)


def fit_to_rows(
    confidence: Vector, agrees: Vector, noise: float, by_chance: float
) -> tuple[float, float]:
    """As `fit_to_sample`, from each row's own confidence."""
    level = np.unique(np.round(4 * log_odds(confidence)), return_inverse=True)[1]
    count, agree = np.bincount(level), np.bincount(level, agrees)
    mean = np.bincount(level, confidence) / count
    return fit_to_sample(mean, agree, count - agree, noise, by_chance)


def fit_to_sample(
    confidence: Vector, agree: Vector, differ: Vector, noise: float, by_chance: float
) -> tuple[float, float]:
    """The slope and shift, from how many random rows at each confidence agree with their labels.

    A share `noise` of the labels says nothing, and agrees only `by_chance`.
    """
    noise = max(noise, LEAST_NOISE)
    right = sigmoid(SLOPES[:, None, None] * log_odds(confidence) + SHIFTS[:, None])
    agrees = (1 - noise) * right + noise * by_chance
    fit = np.log(agrees) @ agree + np.log1p(-agrees) @ differ + log_prior(SLOPES[:, None], SHIFTS)
    posterior = softmax(fit.ravel()).reshape(fit.shape)
    return float(posterior.sum(axis=1) @ SLOPES), float(posterior.sum(axis=0) @ SHIFTS)


def slips(confidence: Vector, rival: Vector, noise: float, classes: int) -> Vector:
    """For labels that differ from their predictions: the chance that the labeller slipped.

    A slip is any class at all, on any row. A run's own mistakes are mostly on rows of which it is
    unsure, and for a close rival: `rival` is the label's share of the other classes' chances.
    """
    mistaken = (1 - confidence) * ((1 - FAR_OFF) * rival + FAR_OFF / (classes - 1))
    return noise / (noise + (1 - noise) * classes * mistaken)
