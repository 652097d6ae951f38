"""How unsure the answer for a row is, as `suggest` weighs it."""

import numpy as np

from sslspark.maths import calibration
from sslspark.maths.arrays import Vector, sigmoid
from sslspark.maths.blend import USUAL_POWER
from sslspark.maths.decisions import KEPT
from sslspark.store.format import Top


def doubt(top: Top) -> Vector:
    """1 − the margin between a row's two best classes. A novel row has no margin."""
    chances = calibration.chances(top.scores[:, :KEPT], USUAL_POWER)
    margin = chances[:, 0] - chances[:, 1:].max(axis=1, initial=0)
    if top.novelty is not None:
        margin *= sigmoid(-top.novelty)
    return np.maximum(1 - margin, 1e-6)
