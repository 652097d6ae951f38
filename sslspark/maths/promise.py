"""The level of confidence above which an accuracy can be promised: Learn then Test.

The levels are put in order without a look at the sample, from the surest rows down. Each is tested
by the exact binomial tail, with a part of the risk. One that passes hands its part on to the next,
and one that fails loses it. So the chance that any false level passes is at most the risk.

Angelopoulos, Bates, Candès, Jordan and Lei (2021); Wiens (2003).
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Vector

# Bin i holds the confidences from EDGES[i] to the next. They are finer toward 1, and short to type.
EDGES = np.unique(np.round(1 - np.outer(10.0 ** -np.arange(3, 9), np.arange(100, 1001)), 8))
LEVELS = 100  # each keeps about one more hundredth of the rows
OWN_START = 0.7  # of the risk. The rest serves a run whose confidence misleads
ROOM = 1.3  # times the fewest rows that could pass, for the luck of the draw
CONFIDENCE_WORTH = 100  # sampled rows, when the size of a sample that would do is estimated
POWER_Z = 0.84  # such a sample passes four times in five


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
    from scipy.special import bdtr

    tails = bdtr(levels.wrong, levels.sampled, 1 - accuracy)
    best, held = None, 0.0
    for level, (tail, part) in enumerate(zip(tails, _starts(levels, accuracy, risk), strict=True)):
        held += part
        if held and tail <= held * risk:
            best = level
        else:
            held = 0.0
    return None if best is None else Promise(*(column[best].item() for column in levels[:4]))


def _starts(levels: Levels, accuracy: float, risk: float) -> Vector:
    """Each level's own part of the risk. Of the sample, it may depend only on the size.

    The very top would fail for lack of rows. So most goes to the level that the run expects to pass
    most clearly, and the rest to levels of twice, four times, … the fewest rows that could pass.
    """
    sampled, fewest = levels.share * levels.sampled[-1], _fewest(accuracy, risk)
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


def needed(levels: Levels, accuracy: float, risk: float) -> float:
    """About how many sampled predictions would give some promise. Infinite if none would."""
    from scipy.special import ndtri

    # A level has few sampled rows, so it leans on confidence, as the whole sample corrects that.
    surprise = (levels.wrong[-1] + 1) / (levels.sampled[-1] * (1 - levels.expected[-1]) + 1)
    expected = np.maximum(1 - surprise * (1 - levels.expected), 0)
    right = levels.sampled - levels.wrong + CONFIDENCE_WORTH * expected
    likely = right / (levels.sampled + CONFIDENCE_WORTH)
    is_better = likely > accuracy
    likely, share, risk = likely[is_better], levels.share[is_better], OWN_START * risk
    spread = -ndtri(risk) * np.sqrt(accuracy * (1 - accuracy))
    spread = spread + POWER_Z * np.sqrt(likely * (1 - likely))
    sampled = np.maximum((spread / (likely - accuracy)) ** 2, ROOM * _fewest(accuracy, risk))
    return float(np.min(sampled / share, initial=np.inf))
