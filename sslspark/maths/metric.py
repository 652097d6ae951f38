"""Spreading on a sample's graph in a learned metric, extended to any row.

Zhu, Ghahramani and Lafferty (2003) learn a kernel width for each feature. Whitening the features
within classes does the same in closed form, and for every direction.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.maths import methods, solvers, weights
from sslspark.maths.arrays import Matrix, Vector, shares
from sslspark.maths.index import Index
from sslspark.maths.product import Sparse, transitions

NEIGHBOURS = 10
SLACK, VOTERS_SLACK = 0.6, 0.1  # of the searches: among the sample, and for every row
FAR, NEAR = (0.99, 30), (0.8, 8)  # α, and rounds enough for two digits
VOTERS = 4  # of a row's nearest points, whose scores it takes


class Spreader(NamedTuple):
    """Lifts of the sample's points at two reaches, and what finds any row's nearest points."""

    whitening: Matrix
    points: Matrix
    starts: Vector
    centres: Matrix
    sigma: Vector
    far: Matrix
    near: Matrix

    def __call__(self, Z: Matrix) -> tuple[Matrix, Matrix]:
        """Each row's far and near lift: the weighted mean of its nearest points'."""
        index = Index(self.points, self.starts, self.centres)
        voters, d2 = _nearest(index, Z @ self.whitening, VOTERS, VOTERS_SLACK)
        sigma = self.sigma[voters[:, :1]]
        weight = shares(weights.locally_scaled(d2 - d2[:, :1], sigma, sigma))
        votes = _rows(weight, voters, len(self.points))
        return votes @ self.far, votes @ self.near


def spread(Z: Matrix, whitening: Matrix, Y: Matrix) -> Spreader:
    """Link the whitened rows as the stored graph's are linked, and spread the labels Y."""
    index, order = Index.build(Z @ whitening, NEIGHBOURS + 1)
    near, d2 = _nearest(index, index.points, NEIGHBOURS, SLACK, np.arange(len(Z)))
    sigma = np.sqrt(d2[:, -1])
    W = _rows(weights.locally_scaled(d2, sigma[:, None], sigma[near]), near, len(Z))
    W = (W + W.T) / 2
    P, degree = transitions(Sparse(W.indptr, W.indices, W.data), np.float32)
    rows = solvers.Transitions(Sparse(W.indptr, W.indices, P), degree)
    lifts = (_lift(rows, Y[order], *reach) for reach in (FAR, NEAR))
    return Spreader(whitening, *index, sigma, *lifts)


def _nearest(
    index: Index, X: Matrix, k: int, slack: float, own: Vector | None = None
) -> tuple[Matrix, Matrix]:
    k = min(k, len(index.points) - 1)
    found = index.around(X, k, slack, own)[1].pairs()
    return found.col.reshape(-1, k), found.d2.reshape(-1, k)


def _lift(rows: solvers.Transitions, Y: Matrix, alpha: float, rounds: int) -> Matrix:
    """Spreading's G after some rounds, over each column's mean."""
    labelled, share = np.flatnonzero(Y.any(axis=1)), shares(np.sqrt(rows.degree, dtype=np.float32))
    targets = methods.Targets(labelled, Y[labelled], Y[labelled])
    G = np.maximum(solvers.rough(rows, methods.spreading(rows.degree, targets, alpha), rounds), 0)
    return G / np.maximum(share @ G, 1e-30)


def _rows(values: Matrix, columns: Matrix, width: int) -> sparse.csr_array:
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), width))
