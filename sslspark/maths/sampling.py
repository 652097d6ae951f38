"""Rows drawn at random: which they are, and what a sample of them says about all the rows."""

import secrets
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Vector, scramble
from sslspark.maths.metrics import Z

ONE_IN = 5  # of the rows that `suggest` offers, is drawn at random
FALSE_ALARM = 1e-5  # the chance that each test of randomness refuses a random sample
UNSEEN_MISTAKES = 2  # added to a class's residuals, as Agresti and Coull add to a count


def is_drawn(answered: int, n: int) -> Vector:
    """Which of a sheet's n places go to random rows, in a run with so many answers so far."""
    return (answered + 1 + np.arange(n)) % ONE_IN == 0


def interleaved(places: Vector, picked: int, drawn: int) -> tuple[Vector, Vector]:
    """The order of so many picked rows and then drawn ones in a sheet, and which of it are drawn.

    `places` is from `is_drawn`. There may be too few rows of either kind to fill them.
    """
    order = np.argsort(np.r_[np.flatnonzero(~places)[:picked], np.flatnonzero(places)[:drawn]])
    return order, order >= picked


def seed_of_a_sample(seed: int | None) -> int:
    """With none given, each sample is drawn afresh."""
    return secrets.randbits(63) if seed is None else seed


def seed_among_picks(seed: int | None) -> int:
    """Not a test sample's own, whose first rows would be drawn again while it is being labelled."""
    return ~(seed or 0)


def draw_order(id_hashes: Vector, seed: int) -> Vector:
    """A key for each row. Those with the least keys are a uniform sample of any set of rows."""
    return scramble(id_hashes ^ scramble(np.array([seed % 2**63])).view(np.int64))


def sheet_order(id_hashes: Vector) -> Vector:
    """A random sheet lists its rows by this key, which anyone can work out again from the ids."""
    return draw_order(id_hashes, 0)


def last_answered(id_hashes: Vector, is_answered: Vector) -> int:
    """The greatest `sheet_order` of a row with an answer."""
    return int(sheet_order(id_hashes[is_answered]).max(initial=0))


def was_reached(id_hashes: Vector, last: int) -> Vector:
    """Whether the labeller came to each row of a random sheet, given its `last_answered`.

    A blank above the last answer was passed over, maybe for being hard, and to leave it out would
    flatter the run. Those below it say nothing: the rows above them are a random sample too.
    """
    return sheet_order(id_hashes) <= np.uint64(last)


def is_ordered_alike(sample: Vector, population: Vector) -> bool:
    """Could these counts in ordered bins be a random sample? By the bound of Massart (1990)."""
    size = sample.sum()
    gap = np.abs(np.cumsum(sample) / size - np.cumsum(population) / population.sum()).max()
    return bool(2 * np.exp(-2 * size * gap**2) > FALSE_ALARM)


def is_mixed_alike(sample: Vector, population: Vector) -> bool:
    """Could these counts of each kind be a random sample? By Chernoff's bound, for each kind."""
    is_there = population > 0
    seen, expected = sample[is_there] / sample.sum(), population[is_there] / population.sum()
    divergence = _relative_entropy(seen, expected) + _relative_entropy(1 - seen, 1 - expected)
    return bool(2 * len(seen) * np.exp(-sample.sum() * divergence.max()) > FALSE_ALARM)


def _relative_entropy(p: Vector, q: Vector) -> Vector:
    return p * np.log(np.maximum(p, 1e-300) / np.maximum(q, 1e-300))


class Sums(NamedTuple):
    """By class, over a sample: y is 1 if a row is of it, and f is the run's chance of that."""

    y: Vector
    f: Vector
    ff: Vector
    yf: Vector


def class_shares(sums: Sums, size: int, mean_f: Vector, rows: int) -> tuple[Vector, Vector]:
    """Each class's share of all the `rows`, and half the width of its 95% interval.

    It is the sample's count, corrected by how far the sample's mean f is from that of all rows:
    prediction-powered inference, with the weight on f that gives the least variance. So
    predictions that are of no use give what counting gives.

    Angelopoulos, Duchi and Zrnic (2023).
    """
    yy, ff = sums.y - sums.y**2 / size, sums.ff - sums.f**2 / size
    yf = sums.yf - sums.y * sums.f / size
    weight = np.clip((yf + 0.5) / (ff + 0.5), 0, 1)  # 1 for a class that the sample lacks
    share = sums.y / size + weight * (mean_f - sums.f / size)
    residuals = np.maximum(yy - 2 * weight * yf + weight**2 * ff, 0) + UNSEEN_MISTAKES
    return share, Z * np.sqrt(residuals * (1 - size / rows)) / size
