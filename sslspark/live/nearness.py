"""What lies near a row along the graph: rows like it, and the labels that reach it.

Both come from one solve with a source at the row, as `maths/influence.py` explains.
"""

import numpy as np

from sslspark.field.nearby import Patch
from sslspark.live.held import HeldRun
from sslspark.maths import influence
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.review import features
from sslspark.store.format import Points

NEAR_ALPHA = 0.8  # which keeps to a few hops
SMOOTHED_COLUMNS, SMOOTHING_ROUNDS = 32, 12


def similar(held: HeldRun, row: int, most: int) -> Vector:
    """Rows, the nearest first: itself, and then its copies."""
    vertex = held.book.vertex
    if vertex[row] == NONE:
        return np.array([row])
    nearness = _reach(held, held.graph.around(vertex[[row]]), vertex[row], NEAR_ALPHA)
    by_row = np.where(vertex == NONE, 0, nearness[vertex])
    by_row[vertex == vertex[row]], by_row[row] = 2 * nearness.max(), np.inf
    return _largest(by_row, most)


def reasons(held: HeldRun, row: int, most: int) -> tuple[Vector, Vector]:
    """Other rows that have a label, and each one's share of all that such labels give this row."""
    book, graph = held.book, held.graph
    labelled = np.flatnonzero(
        (book.spreading(np.arange(len(book.ids))) >= 0) & (book.vertex != NONE)
    )
    labelled = labelled[(labelled != row) & (book.vertex[row] != NONE)]
    if not len(labelled):
        return labelled, np.empty(0)
    vertices = book.vertex[labelled]
    G = _reach(held, graph.whole, book.vertex[row], book.model.plan.method.alpha)
    given = influence.influence("spreading", G[vertices], graph.degree[vertices])
    best = _largest(given, most)
    return labelled[best], given[best] / given.sum()


def positions(held: HeldRun, vertices: Vector) -> Matrix:
    """The vertices' features or, for an edge list, noise that is smoothed along the edges."""
    model, P = held.book.model, held.graph.P
    if model.graph.has_features:
        starts = model.plan.layout.starts
        return features.fetch(model.runtime, starts, model.stored(Points), vertices)
    X = np.random.default_rng(0).standard_normal((P.shape[0], SMOOTHED_COLUMNS), np.float32)
    for _ in range(SMOOTHING_ROUNDS):
        X = (X + P @ X) / 2
    return X[vertices] / np.linalg.norm(X[vertices], axis=1, keepdims=True)


def _reach(held: HeldRun, patch: Patch, vertex: int, alpha: float) -> Vector:
    """How strongly a source at this vertex reaches every vertex. Outside the patch it is 0."""
    source, G = np.searchsorted(patch.vertices, [vertex]), np.zeros(len(held.graph.degree))
    system = influence.source_at("spreading", alpha, source[:0], source)
    G[patch.vertices] = np.maximum(patch.solve(system)[:, 0], 0)
    return G


def _largest(values: Vector, most: int) -> Vector:
    """The places of those above 0."""
    places = np.flatnonzero(values > 0)
    return places[np.argsort(-values[places], kind="stable")[:most]]
