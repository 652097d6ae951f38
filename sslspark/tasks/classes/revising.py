"""A row's answer after a few more labels, without fitting again.

The new labels change spreading's lifts. Where they leave a row's as they were, the fit's blend
stands. Where they have much to say, the fit is out of date, and spreading takes its place:

    scores = κ · the fit's + (1 − κ) · spreading's now,    κ = (overlap of then and now)⁴
"""

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, log, row_maxima, shares
from sslspark.maths.decisions import best_first

FADING = 4  # with 1 or 2, answers that were 60 to 150 labels out of date lost up to 4 points


def revised(
    scores: Matrix, novelty: Vector, before: Matrix, now: Matrix, keep: int
) -> tuple[Matrix, Matrix, Vector]:
    """A Top's `order`, `scores` and `novelty`, from the fitted ones and the two lifts."""
    spreading = shares(now)
    kept = np.minimum(shares(before), spreading).sum(axis=1, keepdims=True).clip(max=1) ** FADING
    support = log(row_maxima(now))[:, 0] - log(row_maxima(before))[:, 0]
    order, scores = best_first(kept * scores + (1 - kept) * spreading, keep)
    return order, scores, novelty - support.astype(np.float32)
