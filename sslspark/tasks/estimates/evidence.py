"""The members' scores, as estimates of each row's Y."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sslspark.evidence.ridge import KERNEL
from sslspark.evidence.spreading import FAR, NEAR
from sslspark.maths import solvers
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.store.format import Top
from sslspark.tasks.estimates.copies import Copied

REACH = "reach"  # a spreading beside the harmonic method, whose K 1 is 1 everywhere
LAYERS = FAR, NEAR, REACH
FAINT_FAR, FAINT_NEAR = 0.01, 0.1  # supports at which a spreading half gives way
FARTHEST = 70.0  # −log support, where no label reaches


class Evidence(NamedTuple):
    """A row's *support* is K 1, over its mean. `remoteness` is −log of that."""

    estimates: dict[str, Matrix]
    remoteness: Vector
    is_reached: Vector
    copied: Copied | None = None

    @classmethod
    def of(cls, scores: Mapping[str, Matrix], unit: float, means: Matrix) -> "Evidence":
        """A layer has K Y / unit, and then a column that makes each row sum to K 1.

        Where little reaches a row, near spreading gives way to far, and that to the features.
        """
        estimates = {name: each for name, each in scores.items() if name not in LAYERS}
        support = solvers.row_sums(scores[FAR])
        if has_features := KERNEL in scores:
            estimates[FAR] = _ratio(scores[FAR], unit, scores[KERNEL].clip(0, 1), FAINT_FAR)
        else:
            estimates[FAR] = _ratio(scores[FAR], unit, means, support == 0)
        if NEAR in scores:
            estimates[NEAR] = _ratio(scores[NEAR], unit, estimates[FAR], FAINT_NEAR)
        is_reached = (support > 0) | has_features
        support = solvers.row_sums(scores[REACH]) if REACH in scores else support
        return cls(estimates, -np.log(np.maximum(support, np.exp(-FARTHEST))), is_reached)

    def top(self, order: Matrix, scores: Matrix) -> Top:
        """A Top of these scores for its rows. The caller sets the keys."""
        given, remoteness = np.full(len(order), NONE, np.int16), self.remoteness.astype(np.float32)
        return Top(given, order, scores, given, remoteness, is_reached=self.is_reached)


def _ratio(layer: Matrix, unit: float, otherwise: Matrix, faint: Vector | float) -> Matrix:
    """K Y / K 1, with an estimate from elsewhere that counts as a `faint` support."""
    per_support = 1 / (solvers.row_sums(layer) + faint)
    own = (layer[:, :-1] * (unit * per_support)[:, None]).astype(np.float32)
    own += otherwise * (faint * per_support).astype(np.float32)[:, None]
    return own
