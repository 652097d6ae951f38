"""Spreading on a sample's graph in a learned metric, extended to any row.

Zhu, Ghahramani and Lafferty (2003) learn a kernel width for each feature. Hastie and Tibshirani
(1996) do so in closed form, and for every direction: whiten the features within classes, and then
stretch the directions in which the classes' means differ.
"""

from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from sslspark.evidence.member import FAINT_LIFT, Member, TrainingSet, View
from sslspark.evidence.spreading import NEAR_REACH
from sslspark.maths import methods, solvers, weights
from sslspark.maths.arrays import Matrix, Vector, shares
from sslspark.maths.distances import Shortlists
from sslspark.maths.index import Index
from sslspark.maths.linear import Gaussians
from sslspark.maths.product import Sparse, transitions

FAR, NEAR = "learned metric", "short learned metric"
FAR_REACH = 0.99, 30  # α, and rounds enough for two digits
NEIGHBOURS = 10
STRETCH = 4.0  # a direction's added say, for each unit of variance among the classes' means
MOST_APART = 0.5  # more only confirms the classes that spreading found, mistakes and all
SLACK, VOTERS_SLACK = 0.35, 0.1  # of the searches: among the sample, and for every row
VOTERS = 4  # of a row's nearest points, whose scores it takes


class SampleGraph(NamedTuple):
    """What finds any row's nearest points of the sample, and their lifts at two reaches."""

    axes: Matrix
    points: Index
    sigma: Vector
    far: Matrix
    near: Matrix


class LearnedMetric(Member[SampleGraph]):
    STATE: ClassVar = SampleGraph

    def __init__(self) -> None:
        self.usual, self.floor = {FAR: 0.7, NEAR: 0.0}, FAINT_LIFT

    def fit(self, training: TrainingSet) -> SampleGraph:
        """Link the rows in that metric as the stored graph's are linked, and spread the labels."""
        axes, count = _axes(training.gaussians), len(training.Z)
        index, order = Index.build(training.Z @ axes, NEIGHBOURS + 1)
        near, d2 = _as_table(index.mutual(min(NEIGHBOURS, count - 1), SLACK)[1])
        sigma = np.sqrt(d2[:, -1])
        W = _rows(weights.locally_scaled(d2, sigma[:, None], sigma[near]), near, count)
        W = (W + W.T) / 2
        P, degree = transitions(Sparse(W.indptr, W.indices, W.data), np.float32)
        rows = solvers.Transitions(Sparse(W.indptr, W.indices, P), degree)
        targets = methods.Targets(np.argsort(order)[training.labelled], training.Y, training.Y)
        lifts = (_lift(rows, targets, *reach) for reach in (FAR_REACH, NEAR_REACH))
        return SampleGraph(axes, index, sigma, *lifts)

    def scores(self, state: SampleGraph, rows: View) -> dict[str, Matrix]:
        """The weighted mean of each row's nearest points' lifts."""
        X, k = rows.Z @ state.axes, min(VOTERS, len(state.sigma) - 1)
        voters, d2 = _as_table(state.points.around(X, k, VOTERS_SLACK)[1])
        sigma = state.sigma[voters[:, :1]]
        weight = shares(weights.locally_scaled(d2 - d2[:, :1], sigma, sigma))
        votes = _rows(weight.astype(np.float32), voters, len(state.sigma))
        return {FAR: votes @ state.far, NEAR: votes @ state.near}


def _axes(classes: Gaussians) -> Matrix:
    """A such that the distances in ZA are the metric's.

    Few means must be alike in most directions, which may still part the classes' clusters. So the
    stretch counts as far as there are means enough to span them all.
    """
    apart, directions = np.linalg.eigh(classes.between)
    spanned = min((len(classes.discriminant.b) - 1) / len(apart), 1)
    stretch = np.sqrt(1 + STRETCH * spanned * apart.clip(max=MOST_APART))
    return (classes.whitening @ directions * stretch).astype(np.float32)


def _as_table(lists: Shortlists) -> tuple[Matrix, Matrix]:
    found = lists.pairs()
    return found.col.reshape(-1, lists.k), found.d2.reshape(-1, lists.k)


def _lift(rows: solvers.Transitions, targets: methods.Targets, alpha: float, rounds: int) -> Matrix:
    """Spreading's G after some rounds, over each column's mean."""
    G = np.maximum(solvers.rough(rows, methods.spreading(rows.degree, targets, alpha), rounds), 0)
    return G / np.maximum(shares(np.sqrt(rows.degree, dtype=np.float32)) @ G, 1e-30)


def _rows(values: Matrix, columns: Matrix, width: int) -> sparse.csr_array:
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), width))
