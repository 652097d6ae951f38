"""A row's answer after a few more labels, without fitting again.

The new labels change spreading's lifts. The blend's scores move in the same proportion:

    scores + δ  ∝  (fitted scores + δ) × (lift now + δ) / (lift at the fit + δ)

With no new label that is the fit itself. Where the blend is plain spreading it is exact. And a
class that the fit knew nothing of has only δ on both sides, so it gets spreading's own scores.
"""

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, log, row_maxima, shares
from sslspark.maths.decisions import best_first
from sslspark.store.format import Top

DELTA = 1e-3  # of a row's lift: a class with less is as good as unseen


def spread_out(top: Top, classes: int) -> Matrix:
    """Every class's score, in its own column."""
    scores = np.zeros((len(top.key), classes), np.float32)
    np.put_along_axis(scores, top.order.astype(int), top.scores, axis=1)
    return scores


def revised(
    scores: Matrix, novelty: Vector, before: Matrix, now: Matrix, keep: int
) -> tuple[Matrix, Matrix, Vector]:
    """A Top's `order`, `scores` and `novelty`, from the fitted ones and the two lifts."""
    scores, earlier, later = shares(scores), shares(before), now.sum(axis=1, keepdims=True)
    total = before.sum(axis=1, keepdims=True)
    relative = now / np.where(total > 0, total, np.where(later > 0, later, 1))
    moved = (scores + DELTA) * (relative + DELTA) / (earlier + DELTA) - DELTA
    # A class that no label brings here any more has gone, unless the fit knew it without one.
    moved = np.where(now > 0, np.maximum(moved, 0), scores * (before == 0) * (later > 0))
    support = log(row_maxima(now))[:, 0] - log(row_maxima(before))[:, 0]
    return *best_first(shares(moved), keep), novelty - support.astype(np.float32)
