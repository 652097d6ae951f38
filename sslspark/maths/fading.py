"""How a set of rows fades out down a ranking, from the ranks of some that are known to be in it.

The row at rank r, as a share of all rows, is in the set with chance

    1 / (1 + (r / edge)^sharpness)

The area under this curve is the set's share of the rows, and the curve over its area is the density
of a member's rank. Tables here have a column for each sharpness and, within that, each edge.
"""

from functools import cache

import numpy as np

from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.blend import USUAL_NOISE

EDGES = np.geomspace(1e-5, 1.5, 300)
SHARPNESS = (2, 4, 8, 16)  # from a set that overlaps the others widely to one that lies apart
RANKS = np.r_[EDGES[EDGES < 1], 1]  # at which the curves are tabled


@cache
def membership() -> Matrix:
    """A row for each of RANKS."""
    return np.hstack([1 / (1 + (RANKS[:, None] / EDGES) ** k) for k in SHARPNESS])


def area(curves: Matrix) -> Vector:
    return np.gradient(RANKS) @ curves


def log_density(curves: Matrix) -> Matrix:
    """Of a label's rank. A wrong label may have any."""
    return np.log((1 - USUAL_NOISE) * curves / area(curves) + USUAL_NOISE)


def place(rank: Vector) -> Vector:
    """Of the nearest of RANKS."""
    return np.searchsorted(np.sqrt(RANKS[1:] * RANKS[:-1]), rank)
