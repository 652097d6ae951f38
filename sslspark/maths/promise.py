"""The level of confidence above which an accuracy can be promised: Learn then Test.

The levels are put in order without a look at the sample, from the surest rows down. Each is tested
by the exact binomial tail, with a part of the risk. One that passes hands its part on to the next,
and one that fails loses it. So the chance that any false level passes is at most the risk.

Angelopoulos, Bates, Candès, Jordan and Lei (2021); Wiens (2003).
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths import calibration
from sslspark.maths.arrays import Matrix, Vector, shares, sigmoid, softmax

# Bin i holds the confidences from EDGES[i] to the next. They are finer toward 1, and short to type.
EDGES = np.unique(np.round(1 - np.outer(10.0 ** -np.arange(3, 9), np.arange(100, 1001)), 8))
LEVELS = 100  # each keeps about one more hundredth of the rows
OWN_START = 0.7  # of the risk. The rest serves a run whose confidence misleads
BETS = np.array([0.25, 0.5, 0.9])  # on a row, of the most that could be staked
ROOM = 1.3  # times the fewest rows that could pass, for the luck of the draw

# To find the size of a sample that would do, larger ones are simulated.
TRIALS, GROWTH = 200, 1.15
POWER = 0.7  # of the trials in which some level is good enough, the share that must pass
SURELY = 0.9  # of all the trials, for a size that is nearly sure to do
SLOPES, SHIFTS = np.geomspace(1 / 8, 4, 16), np.linspace(-5, 3, 25)
FLOORS = np.r_[0, np.geomspace(0.005, 0.16, 6)]  # of the rows are wrong at any confidence
USUAL_FLOOR = 0.02


class Counts(NamedTuple):
    """By bin of confidence: all the predicted rows, those in the sample, and the wrong of those."""

    rows: Vector
    sampled: Vector
    wrong: Vector


class Promise(NamedTuple):
    """The predictions at this confidence or more: how many there are, were sampled, were wrong."""

    threshold: float
    rows: int
    sampled: int
    wrong: int


class Levels(NamedTuple):
    """Ever more rows. `expected` is the share of each level's that the run takes to be right."""

    threshold: Vector
    rows: Vector
    sampled: Vector
    wrong: Vector
    expected: Vector

    @classmethod
    def of(cls, counts: Counts, chance: Vector) -> "Levels":
        """`chance` is each bin's confidence as it was before the sample calibrated it."""
        rows, sampled, wrong, right = (
            np.cumsum(each[::-1]) for each in (*counts, counts.rows * chance)
        )
        ends = np.unique(np.searchsorted(rows, np.arange(1, LEVELS + 1) * rows[-1] / LEVELS))
        return cls(
            EDGES[::-1][ends], rows[ends], sampled[ends], wrong[ends], (right / rows.clip(1))[ends]
        )

    @property
    def share(self) -> Vector:
        return self.rows / self.rows[-1]


def bins(confidence: Vector) -> Vector:
    return np.searchsorted(EDGES, confidence, side="right") - 1


def promise(levels: Levels, accuracy: float, risk: float) -> Promise | None:
    """The level with most rows of which that share is right, except with that risk."""
    return _last(levels, _passes(levels, levels.sampled, levels.wrong, accuracy, risk))


def promise_by_rows(
    levels: Levels,
    said: Matrix,
    wrong: Matrix,
    most: Vector,
    size: float,
    accuracy: float,
    risk: float,
) -> Promise | None:
    """Likewise where a row has several predictions, which may be wrong together.

    `said` and `wrong` count them by level and sampled row, and no row at all has more than a
    level's `most`. A gambler stakes on each row that its mistakes are under their allowance. If
    the level is false, winning 1 / p times the stake has a chance of at most p (Waudby-Smith and
    Ramdas 2024). `size` is about how many single predictions the sample is worth.
    """
    gain = ((1 - accuracy) * said - wrong) / (accuracy * most[:, None])
    won = np.array([np.log1p(bet * gain).sum(axis=1) for bet in BETS])
    tails = len(BETS) * np.exp(-np.logaddexp.reduce(won).clip(0))
    return _last(levels, _in_order(levels, tails, size, accuracy, risk))


def _last(levels: Levels, passes: Vector) -> Promise | None:
    passed = np.flatnonzero(passes)
    return Promise(*(column[passed[-1]].item() for column in levels[:4])) if len(passed) else None


def _passes(levels: Levels, sampled: Matrix, wrong: Matrix, accuracy: float, risk: float) -> Matrix:
    """Flags the levels that pass. The counts may have a column for each of some samples."""
    from scipy.special import bdtr

    return _in_order(levels, bdtr(wrong, sampled, 1 - accuracy), sampled[-1].max(), accuracy, risk)


def _in_order(levels: Levels, tails: Matrix, size: float, accuracy: float, risk: float) -> Matrix:
    held, passes = np.zeros(tails.shape[1:]), np.empty(tails.shape, bool)
    for level, part in enumerate(_starts(levels, size, accuracy, risk)):
        passes[level] = tails[level] < (held + part) * risk
        held = (held + part) * passes[level]
    return passes


def _starts(levels: Levels, size: float, accuracy: float, risk: float) -> Vector:
    """Each level's own part of the risk. Of the sample, it may depend only on the size.

    The very top would fail for lack of rows. So most goes to the level that the run expects to pass
    most clearly, and the rest to levels of twice, four times, … the fewest rows that could pass.
    """
    sampled, fewest = levels.share * size, _fewest(accuracy, risk)
    clearness = (levels.expected - accuracy) * np.sqrt(sampled)
    has_enough = sampled >= min(ROOM * fewest, sampled[-1])
    doublings = np.searchsorted(sampled, fewest * 2.0 ** np.arange(1, 32))
    others = np.unique(doublings.clip(max=len(sampled) - 1))

    parts = np.zeros(len(sampled))
    parts[others] = (1 - OWN_START) / len(others)
    parts[np.argmax(np.where(has_enough, clearness, -np.inf))] += OWN_START
    return parts


def _fewest(accuracy: float, risk: float) -> float:
    """Sampled rows that pass if all are right."""
    return np.log(risk) / np.log(accuracy)


def needed(levels: Levels, accuracy: float, risk: float) -> tuple[float, float]:
    """How many sampled predictions are likely to give some promise, and how many nearly sure to.

    Each trial takes rates of error that fit the sample so far, adds rows to it, and tests that. The
    sizes lie far apart while it leaves open how often the surest rows err. Either may be infinite.
    """
    rng, size = np.random.default_rng(0), levels.sampled[-1]
    rates, mix = _error_rates(levels, rng), shares(np.diff(levels.rows, prepend=0.0))
    is_good = (rates * mix).cumsum(axis=1) < (1 - accuracy) * levels.share
    possible = is_good.any(axis=1).mean()
    sampled, wrong = (np.tile(each, (TRIALS, 1)) for each in (levels.sampled, levels.wrong))
    likely = np.inf
    while possible > 0.5 and size < levels.rows[-1]:
        more = rng.multinomial(int((GROWTH - 1) * size) + 1, mix, TRIALS)
        sampled += more.cumsum(axis=1)
        wrong += rng.binomial(more, rates).cumsum(axis=1)
        size, passes = sampled[0, -1], _passes(levels, sampled.T, wrong.T, accuracy, risk)
        if (passed := passes.any(axis=0).mean()) >= POWER * possible:
            likely = min(likely, float(size))
            if passed >= SURELY:
                return likely, float(size)
            if possible < SURELY:
                break
    return likely, np.inf


def _error_rates(levels: Levels, rng: np.random.Generator) -> Matrix:
    """For each trial, a likely share of mistakes among the rows that each level adds.

    That is Platt's map of their confidence, over a floor: even the surest rows may be wrong.
    """
    rows, sampled, wrong, right = (
        np.diff(each, prepend=0) for each in (*levels[1:4], levels.rows * levels.expected)
    )
    slope, shift, floor = (each.reshape(-1, 1) for each in np.meshgrid(SLOPES, SHIFTS, FLOORS))
    mapped = sigmoid(-slope * calibration.log_odds((right / rows).clip(0, 1)) - shift)
    rates = (floor + (1 - floor) * mapped).clip(1e-9, 1 - 1e-9)
    prior = (calibration.log_prior(slope, shift) - floor / USUAL_FLOOR).ravel()
    posterior = softmax(np.log(rates) @ wrong + np.log1p(-rates) @ (sampled - wrong) + prior)
    return rng.choice(rates, TRIALS, p=posterior)
