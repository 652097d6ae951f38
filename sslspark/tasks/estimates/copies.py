"""What a row learns from labelled rows that have its very features.

Hidden labels cannot teach that, since a vertex's labels are hidden together. So it is a model of
random effects: a vertex's true Y misses the run's estimate with a variance τ², and each of its
labels misses that Y with a variance σ². The mean of its n labels then has the weight

    n τ² / (n τ² + σ²)
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.evidence.rows import Votes
from sslspark.maths.arrays import Matrix, Vector, per_unit


class Copies(NamedTuple):
    vertex: Vector  # the sample's labelled vertices, in order
    labels: Vector  # at each. Any other labelled vertex is taken to have one
    between: float  # τ²
    within: float  # σ²

    def weights(self, vertex: Vector) -> Vector:
        """The weight of the mean label at each of these labelled vertices."""
        place = np.searchsorted(self.vertex, vertex).clip(max=len(self.vertex) - 1)
        signal = self.between * np.where(self.vertex[place] == vertex, self.labels[place], 1)
        return signal * per_unit(signal + self.within)

    def error_left(self, weights: Vector) -> Vector:
        """The share of a row's likely error that remains, with its copies' labels so weighed."""
        return np.sqrt(1 - weights * self.between / (self.between + self.within or 1))


class Copied(NamedTuple):
    """The rows that are at labelled vertices, the mean Y there, and what that is worth."""

    rows: Vector
    Y: Matrix
    weight: Vector
    error_left: Vector

    def mix_into(self, estimates: Matrix) -> None:
        """Move these rows' estimates toward their labels. They may have only Y's first columns."""
        gap = self.Y[:, : estimates.shape[1]] - estimates[self.rows]
        estimates[self.rows] += self.weight[:, None] * gap


def fit(
    votes: Votes, Y: sparse.csr_array, hidden: Vector, estimates: Matrix, usual_noise: float
) -> Copies | None:
    """From the `estimates` at `hidden` vertices. Y has a row for each label.

    Until some vertex has two labels, σ² is the share `usual_noise` of those estimates' error.
    """
    vertex, row = np.unique(votes.vertex, return_inverse=True)
    if not (is_judged := np.isin(hidden, vertex)).any():
        return None
    labels, at = np.bincount(row, votes.rows), np.searchsorted(vertex, hidden[is_judged])
    shares = votes.rows / labels[row], (row, votes.label)
    means = sparse.csr_array(shares, (len(vertex), Y.shape[0])) @ Y
    scatter = votes.rows @ (Y[votes.label] - means[row]).power(2).sum(axis=1)
    error = np.square(estimates[is_judged] - means[at].toarray()).sum(axis=1).mean()
    within = (scatter + usual_noise * error) / (labels.sum() - len(vertex) + 1)
    between = max(error - within * np.mean(1 / labels[at]), 0)
    return Copies(vertex, labels, float(between), float(within))
