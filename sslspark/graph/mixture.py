"""One graph from two: the user's own edges E, and the neighbour graph K of the same rows.

W = share · E + (1 − share) · unit · K,    where `unit` gives K the total weight of E
"""

from functools import partial

from sslspark.graph.adjacency import as_matrix, of_matrix
from sslspark.inputs.folders import StoredGraph
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send
from sslspark.store.format import Adjacency, GraphManifest, Layout, NeighbourGraph, OwnEdges

HIGH_SHARE = 0.98  # the neighbours then decide only where the edges say little or nothing


def layout(graph: GraphManifest, share: float) -> Layout:
    """W's. Where both graphs have a part in it, the figures are bounds."""
    if not graph.own_edges:
        return graph.layout
    both = zip(
        (graph.layout, graph.own_edges.neighbours), _factors(graph.own_edges, share), strict=True
    )
    parts = [(part, factor) for part, factor in both if factor]
    return Layout(
        starts=graph.layout.starts,
        edges=sum(part.edges for part, _ in parts),
        least_weight=min(factor * part.least_weight for part, factor in parts),
        most_degree=sum(factor * part.most_degree for part, factor in parts),
        most_edges=sum(part.most_edges for part, _ in parts),
    )


def load(runtime: Runtime, graph: StoredGraph, share: float) -> Messages:
    """Each shard's Adjacency."""
    stored = graph.manifest
    if not stored.own_edges:
        return graph.load(runtime, Adjacency)
    work = partial(_mix, stored.layout.vertices, *_factors(stored.own_edges, share))
    return runtime.step(work, stored.layout.shards, graph.load(runtime, Adjacency, NeighbourGraph))


def _factors(edges: OwnEdges, share: float) -> tuple[float, float]:
    return share, (1 - share) * edges.unit


def _mix(
    vertices: int, of_edges: float, of_neighbours: float, inbox: Inbox[Adjacency | NeighbourGraph]
) -> Sends[Adjacency]:
    E, K = (as_matrix(inbox.one(kind), vertices) for kind in (Adjacency, NeighbourGraph))
    W = of_edges * E + of_neighbours * K.astype(float)  # which keeps no zeros
    yield send(inbox.partition, of_matrix(W))
