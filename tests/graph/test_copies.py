import os
import subprocess
import sys

import numpy as np
import pytest

from sslspark.graph import twins

from support import ROOT, LocalGraph, clusters, command, load, save, table


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def repeated(X, times, noise):
    """The rows and then their near-copies, with the original of each."""
    pick = np.r_[np.arange(len(X)), np.repeat(np.arange(len(X)), times)]
    errors = noise * normal(len(pick), X.shape[1], seed=1)
    errors[: len(X)] = 0
    return (X[pick] + errors).astype(np.float32), pick


def assert_one_vertex_each(graph, pick):
    np.testing.assert_array_equal(graph.vertex, graph.vertex[pick])
    assert graph.layout.vertices == pick.max() + 1


WIDE, FEW = normal(700, 24), np.arange(700) < 5
CLUMPED = {
    "every row twice": (WIDE, 1, 1e-6),
    "every row more than k times": (WIDE[:200], 15, 1e-3),
    "a few templates": (WIDE, 15 * FEW, 0.03),
    "a clump larger than a cell": (WIDE, 2000 * np.eye(700, dtype=int)[0], 1e-4),
    "common messages": (WIDE, 300 // np.arange(1, 701), 1e-4),
    "in two dimensions": (normal(300, 2), 12, 2e-7),
}


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("case", CLUMPED)
def test_near_copies_share_a_vertex(case, sharded, request):
    if sharded:
        request.getfixturevalue("small_shards")
    X, pick = repeated(*CLUMPED[case])
    assert_one_vertex_each(LocalGraph.of_points(X), pick)


def test_the_graph_is_that_of_the_originals():
    X, _ = repeated(WIDE[:200], 15, 1e-6)
    W = LocalGraph.of_points(X).W[:200][:, :200]
    np.testing.assert_allclose(W.toarray(), LocalGraph.of_points(X[:200]).W.toarray(), atol=1e-4)


def test_float16_rounding_and_multiples_under_cosine():
    pick = np.tile(np.arange(700), 3)
    rounded = np.r_[WIDE, WIDE.astype(np.float16), WIDE.astype(np.float32)]
    assert_one_vertex_each(LocalGraph.of_points(rounded), pick)
    multiples = WIDE[pick] * np.geomspace(0.1, 10, len(pick))[:, None]
    assert_one_vertex_each(LocalGraph.of_points(multiples, metric="cosine"), pick)


@pytest.mark.usefixtures("small_shards")
def test_clumps_that_straddle_shards_are_joined(monkeypatch):
    X, pick = repeated(normal(1500, 24, seed=2), 12 * (np.arange(1500) < 80), 0.05)
    assert_one_vertex_each(LocalGraph.of_points(X), pick)
    monkeypatch.setattr(twins, "call", lambda *_: [])
    assert LocalGraph.of_points(X).layout.vertices > 1500


DISTINCT = {
    "a line": normal(5000, 1),
    "a plane": normal(5000, 2),
    "a line within ten dimensions": normal(3000, 1) * normal(1, 10),
    "heavy tails": np.exp(2 * normal(3000, 6)),
    "a grid": np.indices((9, 9, 9, 3)).reshape(4, -1).T.astype(float),
    "a dense core": np.r_[WIDE, 0.1 * normal(700, 24, seed=1)],
    "a core with most rows": 9 + np.r_[WIDE[:400], 0.05 * normal(700, 24, seed=1)],
    "far clusters": normal(800, 8) + 1e4 * np.eye(8)[np.arange(800) % 8],
    "towns on a map": repeated(40 + 5 * normal(60, 2), 30, 0.01)[0],
    "sentinels": np.where(normal(700, 24, seed=2) > 2, -9999, WIDE),
    "classes of five rows": repeated(WIDE[:100], 4, 0.1)[0],
    "a handful": clusters(9)[0],
}


@pytest.mark.parametrize("case", DISTINCT)
def test_distinct_rows_are_not_merged(case):
    assert LocalGraph.of_points(DISTINCT[case]).layout.vertices == len(DISTINCT[case])


@pytest.mark.parametrize("width", [1, 0.03, 1e-4])
def test_a_cluster_that_lies_apart_stays_an_island(width):
    X = np.r_[WIDE, 12 + width * normal(300, 24, seed=1)]
    graph = LocalGraph.of_points(X)
    assert graph.layout.vertices == 1000
    assert graph.W[:700][:, 700:].nnz == 0


@pytest.mark.usefixtures("small_shards")
def test_order_and_batching_do_not_change_the_clumps():
    X, _ = repeated(WIDE, 300 // np.arange(1, 701), 0.02)
    order = np.random.default_rng(1).permutation(len(X))
    assert (LocalGraph.of_points(X).W != LocalGraph.of_points(X[order], order, batch=77).W).nnz == 0


@pytest.mark.usefixtures("in_stages", "small_shards")
def test_near_copies_get_their_labels(where, tmp_path, out):
    points, truth, _ = clusters()
    X, pick = repeated(points, 14 + 900 * (np.arange(90) == 7), 1e-4)
    source = save(tmp_path / "in.parquet", table(X, truth[pick], np.arange(len(X)) < 6))
    command(where, "run", source, out, "--method", "spreading")
    assert load(out)["prediction"].to_pylist() == truth[pick].tolist()


def test_a_row_tied_with_all_others_favours_no_region():
    signs = np.sign(normal(2000, 400))
    signs[:, :40] = np.where(np.arange(2000) % 2, 1, -1)[:, None]
    signs[:, 80:] = signs[0, 80:]
    W = LocalGraph.of_points(np.r_[signs, np.zeros((1, 400))]).W
    assert 2 <= np.sum(W[[2000]].indices % 2) <= 8


EDGES_OF_A_GRID = """
import hashlib, numpy as np
from support import LocalGraph
W = LocalGraph.of_points(np.random.default_rng(0).integers(0, 4, (5000, 8)) * 0.1 + 1 / 3).W
print(hashlib.sha1(W.sorted_indices().indices.tobytes()).hexdigest())
"""


def test_ties_break_alike_with_other_vector_instructions():
    """On x86 these make NumPy sort, and OpenBLAS multiply, as on an old processor."""
    old = {"NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL", "OPENBLAS_CORETYPE": "Nehalem"}
    path = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    arguments = [sys.executable, "-W", "ignore", "-c", EDGES_OF_A_GRID]
    digests = [subprocess.check_output(arguments, env=os.environ | path | e) for e in ({}, old)]
    assert digests[0] == digests[1]
