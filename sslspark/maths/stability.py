"""When more labels have stopped helping: once they no longer change the predictions.

Labels cannot have mended more predictions than they changed, and that needs no true labels to see.
The hidden labels' accuracy is no guide, since `suggest` makes them ever harder.

Bloodgood and Vijay-Shanker (2009).
"""

from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Vector
from sslspark.maths.sampling import ONE_IN

GROWTH, LEAST_GROWTH = 1.25, 25  # by which the labels must have grown: a factor, and a count
SETTLED = 0.99  # Cohen's kappa
LEAST_CHANCE_CHANGES = 50  # with fewer, nearly all rows have one class, and kappa says little


class Change(NamedTuple):
    share: float
    is_settled: bool


def is_due(labels_before: int, labels: int) -> bool:
    """Whether enough labels have come for their effect to be judged."""
    return labels >= max(GROWTH * labels_before, labels_before + LEAST_GROWTH)


def were_spread(labels: int, drawn: int) -> bool:
    """Whether new labels came from all over the data, as those of `suggest` do, by their draws.

    More of one class, or of one corner, may change nothing where others would.
    """
    return drawn >= labels / (2 * ONE_IN)


def change(before: Vector, after: Vector) -> Change:
    """Of the same rows' predictions. By kappa, a rare class's changes weigh as much as any."""
    _, code = np.unique(np.r_[before, after], return_inverse=True)
    counts = [np.bincount(each, minlength=code.max() + 1) for each in np.split(code, 2)]
    changed, by_chance = np.sum(before != after), len(after) - counts[0] @ counts[1] / len(after)
    is_settled = by_chance >= LEAST_CHANCE_CHANGES and changed <= (1 - SETTLED) * by_chance
    return Change(float(changed / len(after)), bool(is_settled))
