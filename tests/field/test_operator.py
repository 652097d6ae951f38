"""The field alone: any columns of numbers, on one cut of the graph."""

from functools import partial

import numpy as np
import pytest

from sslspark.field import blocks, nearby
from sslspark.field.operator import Operator
from sslspark.field.problem import Method, Problem, Solution
from sslspark.field.sources import Columns, Sources
from sslspark.maths import methods
from sslspark.maths.arrays import NONE
from sslspark.runtime.messages import Inbox, Sends, send, to_owners

from support import LocalGraph, cloud, dense_affinity

X, _, KNOWN = cloud()
W = dense_affinity(X, 6)
Y = np.random.default_rng(0).standard_normal((len(X), 3)) * KNOWN[:, None]
DEGREE = W.sum(axis=1)


def system_of(method, block, sources):
    targets = Columns(np.arange(3), np.full(3, NONE)).targets(block.first, sources)
    return methods.METHODS[method.system](block.degree, targets, method.alpha)


def as_it_is(solution, inbox: Inbox[Sources]) -> Sends[Solution]:
    yield send(0, solution)


def dense(system, alpha):
    """G, which is F / √d for spreading."""
    P, identity = W / DEGREE[:, None], np.eye(len(W))
    if system == "harmonic":
        return np.linalg.solve(np.where(KNOWN[:, None], identity, identity - P), Y)
    B = (1 - alpha) * Y / np.sqrt(DEGREE / DEGREE.max())[:, None]
    return np.linalg.solve(identity - alpha * P, B)


@pytest.mark.parametrize("count", [1, 3, 7])
def test_one_cut_solves_several_systems_for_columns_of_any_sign(count, monkeypatch):
    graph, cuts, cut = LocalGraph.of_matrix(W), [], blocks.cut
    monkeypatch.setattr(blocks, "cut", lambda *given: cuts.append(1) or cut(*given))
    asked = [("harmonic", 0.99), ("spreading", 0.99), ("spreading", 0.5)]
    each = [Method(system, alpha, 1e-9, 5_000) for system, alpha in asked]
    runtime, how = graph.runtime, blocks.Cut(graph.layout, each[0], 3, count)
    operator = Operator.of(runtime, how, graph.messages)

    row, column = np.nonzero(Y)
    sources = Sources.of(graph.vertex[row], column, Y[row, column])
    given = operator.deliver(runtime.hold(to_owners(graph.layout.starts, sources)), Sources)
    problems = [Problem(str(i), m, 3, partial(system_of, m), as_it_is) for i, m in enumerate(each)]
    for (messages, _), system in zip(operator.solve(problems, given), asked, strict=True):
        G = np.vstack([part.G for part in runtime.collect(messages).all(Solution)])
        np.testing.assert_allclose(G[graph.vertex], dense(*system), atol=1e-6)
    assert len(cuts) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_patch_keeps_its_bound_and_mending_it_solves_its_rows(seed, monkeypatch):
    monkeypatch.setattr(nearby, "PATCH_EDGES", 400)
    graph = LocalGraph.of_matrix(W)
    whole = nearby.WholeGraph.of(graph.layout, graph.runtime.collect(graph.messages))
    centre = np.random.default_rng(seed).integers(len(W), size=1)
    patch = whole.around(centre)
    assert centre[0] in patch.vertices
    assert 200 < len(patch.outward.data) <= 400

    G = np.ones((len(W), 1), np.float32)
    system = methods.uncertainty(patch.inner.degree, np.searchsorted(patch.vertices, centre), 0.9)
    for _ in range(8):
        patch.mend(system, G)
    np.testing.assert_allclose(
        G[patch.vertices], system.update((whole.P @ G)[patch.vertices]), rtol=1e-4
    )
    assert (np.delete(G, patch.vertices) == 1).all()
