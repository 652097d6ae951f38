"""Rough solves near a few vertices of a graph that is held whole, in memory.

F = K Y is linear, so one more label adds one column of K, and most of that lies near the label.
The solve is confined to a patch of bounded size around it, and the rest of the graph stands still.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector, unique
from sslspark.maths.methods import System
from sslspark.maths.product import Sparse, product, transitions
from sslspark.runtime.messages import Inbox
from sslspark.store.format import Adjacency, Layout

PATCH_EDGES = 500_000  # that a solve can follow in a few hundredths of a second
SOLVED, MENDED = 100, 10  # the factors by which the error falls. Each mending goes on with the last
MOST_ROUNDS = 100  # which an α near 1 would far exceed


class Patch(NamedTuple):
    """Some vertices, ascending, and their rows of P: over the whole graph, and among themselves."""

    vertices: Vector
    outward: Sparse
    inner: solvers.Transitions

    def solve(self, system: System, factor: float = SOLVED) -> Matrix:
        """As if every vertex outside had no scores."""
        rounds = min(solvers.rounds_to_gain(system.gain, factor), MOST_ROUNDS)
        return solvers.rough(self.inner, system, rounds)

    def mend(self, system: System, G: Matrix) -> None:
        """Make its rows of G, which has all the graph's, satisfy a system that has changed here."""
        residual = system.update(product(self.outward, G, G[:0])) - G[self.vertices]
        gain = np.full((len(residual), 1), system.gain)
        gain[system.rows] = system.row_gain
        correction = System(system.gain, np.arange(len(gain)), gain, residual)
        G[self.vertices] += self.solve(correction, MENDED)


@dataclass(frozen=True)
class WholeGraph:
    P: sparse.csr_array
    degree: Vector  # in units of the largest, as the operator has them

    @classmethod
    def of(cls, layout: Layout, shards: Inbox[Adjacency]) -> "WholeGraph":
        parts, size = shards.all(Adjacency), layout.vertices
        counts = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)])
        _, indices, weights = shards.joined(Adjacency)
        W = Sparse(np.cumsum(counts).astype(np.int32), indices, weights)
        data, degree = transitions(W, np.float32)
        P = sparse.csr_array((data, W.indices, W.indptr), shape=(size, size))
        return cls(P, np.where(degree > 0, degree / layout.most_degree, 1.0))

    @property
    def whole(self) -> Patch:
        rows = _arrays(self.P)
        return Patch(np.arange(len(self.degree)), rows, solvers.Transitions(rows, self.degree))

    def around(self, centres: Vector, patches: int = 1) -> Patch:
        """The centres, and as many rings of neighbours as so many patches have room for."""
        room, edges = patches * PATCH_EDGES, self.P.indptr
        if self.P.nnz <= room:
            return self.whole
        is_inside, ring = np.zeros(len(self.degree), bool), np.unique(centres)
        while len(ring):
            is_inside[ring], rows = True, self.P[ring]
            room -= rows.nnz
            ring = unique(rows.indices[~is_inside[rows.indices]])
            ring = ring[np.cumsum(edges[ring + 1] - edges[ring]) <= room]
        vertices = np.flatnonzero(is_inside)
        rows = self.P[vertices]
        inner = solvers.Transitions(_arrays(rows[:, vertices]), self.degree[vertices])
        return Patch(vertices, _arrays(rows), inner)


def _arrays(P: sparse.csr_array) -> Sparse:
    return Sparse(P.indptr, P.indices, P.data)
