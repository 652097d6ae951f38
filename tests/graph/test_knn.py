import numpy as np
import pytest
from scipy.spatial import KDTree

from sslspark.encoder import scaling
from sslspark.errors import InputError
from sslspark.graph import recall, shards
from sslspark.graph.search import Near, NewPoints, Search, find_neighbours
from sslspark.maths import landmarks
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.runtime.messages import scatter
from sslspark.settings import GraphSettings
from sslspark.store.format import Points

from support import LocalGraph, cloud, clusters, dense_affinity, scanned


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("rows", [140, 2200])
@pytest.mark.parametrize("sigma", [None, 0.7])
def test_exact_graph_equals_the_dense_one(rows, sigma):
    X = cloud(rows)[0]
    graph = LocalGraph.of_points(X, neighbors=7, sigma=sigma, exact=True)
    np.testing.assert_allclose(graph.W.toarray(), dense_affinity(X, 7, sigma), atol=2e-4)


def test_cosine_ignores_length():
    X = cloud()[0]
    stretched = X * np.geomspace(1e-20, 1e20, len(X))[:, None]
    expected = dense_affinity(X / np.linalg.norm(X, axis=1, keepdims=True), 10)
    np.testing.assert_allclose(
        LocalGraph.of_points(stretched, metric="cosine").W.toarray(), expected, atol=1e-4
    )


def true_recall(graph, X, k=10):
    true = KDTree(X).query(X, k + 1)[1][:, 1:]
    return np.mean(graph.W[np.repeat(np.arange(len(X)), k), true.ravel()] > 0)


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("dimensions", [2, 8, 60])
def test_recall_holds_on_every_row_and_not_just_the_sample(dimensions):
    X = np.random.default_rng(dimensions).standard_normal((5000, dimensions))
    graph = LocalGraph.of_points(X)
    assert graph.layout.shards == 10
    assert 0.95 <= graph.facts.recall < 1
    assert true_recall(graph, X) >= 0.95


@pytest.mark.usefixtures("small_shards")
def test_recall_holds_for_many_neighbours_of_which_a_few_set_the_slacks():
    X = np.random.default_rng(0).standard_normal((4000, 6))
    graph = LocalGraph.of_points(X, neighbors=50)
    assert 0.95 <= graph.facts.recall < 0.99
    assert true_recall(graph, X, 50) >= 0.95


@pytest.mark.usefixtures("small_shards")
def test_waves_change_no_edge(monkeypatch):
    X = np.random.default_rng(0).standard_normal((3000, 8))
    at_once = LocalGraph.of_points(X)
    monkeypatch.setattr(recall, "VISITS_PER_WAVE", 1)
    in_waves = LocalGraph.of_points(X)
    assert in_waves.facts.waves > 2
    assert (at_once.W != in_waves.W).nnz == 0


@pytest.mark.usefixtures("small_shards")
def test_the_stored_slacks_are_enough_for_new_rows_which_no_point_visits():
    X, new = np.split(np.random.default_rng(0).standard_normal((7000, 8)), [5000])
    graph = LocalGraph.of_points(X)
    runtime = graph.runtime
    shard_map = shards.ShardMap.read(runtime, runtime.collect(graph.messages))
    search = Search(shard_map, np.array(graph.layout.starts), 10, *graph.facts.slack)
    home, tenth = shard_map.home(new), KDTree(X).query(new, [10])[0].ravel()
    dealt = runtime.hold(scatter(home, NewPoints(new)))
    found = runtime.collect(find_neighbours(runtime, search, graph.messages.only(Points), dealt))
    ratios = [near.d2 / tenth[home == by][near.row] ** 2 for by, near in found.by_sender(Near)]
    assert 0.95 <= np.mean(np.concatenate(ratios) < 1.0001) < 0.99


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_shards_stay_even_where_one_task_could_hold_few_rows_of_each(scale):
    X = np.random.default_rng(0).standard_normal((40_000, 3)) * [1, 1, 50]
    (messages, stats), runtime = scanned(X), EmbeddedRuntime(cores=1)
    runtime.partition_bytes = 500 * stats.row_bytes
    survey = shards.survey(runtime, messages, stats, GraphSettings(scale=scale), 100)
    home = survey.shard_map.home(scaling.scaled(X, survey.scaling, cosine=False))
    sizes = np.bincount(home)
    assert len(sizes) == 100
    assert sizes.std() < 0.25 * sizes.mean()  # 1,000 rows in one task would give 0.3 or more


@pytest.mark.usefixtures("small_shards")
def test_a_search_that_falls_short_is_widened(monkeypatch):
    monkeypatch.setattr(recall, "AIMED", 0.3)
    X = np.random.default_rng(0).standard_normal((3000, 12))
    graph = LocalGraph.of_points(X)
    assert min(graph.facts.recall, true_recall(graph, X)) >= 0.95


@pytest.mark.usefixtures("small_shards")
def test_order_and_batching_of_rows_change_nothing():
    X = np.random.default_rng(0).integers(0, 5, (3000, 6)).astype(np.float32)  # ties, and copies
    order = np.random.default_rng(1).permutation(len(X))
    assert (LocalGraph.of_points(X).W != LocalGraph.of_points(X[order], order, batch=77).W).nnz == 0


@pytest.mark.usefixtures("small_shards")
def test_a_tight_cluster_does_not_fill_one_shard():
    X = np.random.default_rng(0).standard_normal((4000, 8))
    X[:2000] = 30 + 1e-6 * X[:2000]
    graph = LocalGraph.of_points(X)
    assert np.diff(graph.layout.starts).max() < 2 * 500
    assert true_recall(graph, X) >= 0.95


@pytest.mark.parametrize("pick", [np.r_[:90, np.full(400, 50)], np.tile(np.arange(90), 15)])
def test_copies_get_the_label_of_their_original(pick):
    X, truth, _ = clusters()
    scores, _ = LocalGraph.of_points(X[pick]).label(truth[pick], np.arange(len(pick)) < 6)
    np.testing.assert_array_equal(scores.argmax(axis=1), truth[pick])


@pytest.mark.parametrize("system", [{}, {"method": "harmonic"}])
def test_an_outlier_keeps_its_edges(system):
    X, truth, known = clusters()
    X[40, truth[40]] = 1e6
    scores, _ = LocalGraph.of_points(X).label(truth, known, **system)
    np.testing.assert_array_equal(scores.argmax(axis=1), truth)


@pytest.mark.parametrize(("X", "edges"), [(np.eye(1), 0), (np.eye(4), 12), (np.ones((5, 2)), 0)])
def test_fewer_points_than_neighbours(X, edges):
    assert LocalGraph.of_points(X).layout.edges == edges


def test_a_sigma_that_zeroes_every_weight_is_refused():
    with pytest.raises(InputError, match="`sigma` must be near"):
        LocalGraph.of_points(cloud()[0] * 1000, sigma=1)


@pytest.mark.usefixtures("small_shards")
def test_recall_holds_when_points_are_routed_to_their_landmarks(monkeypatch):
    monkeypatch.setattr(landmarks, "FLAT", 20)
    monkeypatch.setattr(landmarks, "GROUP", 4)
    monkeypatch.setattr(landmarks, "OPENED", 6)
    X = np.random.default_rng(0).standard_normal((5000, 6))
    graph = LocalGraph.of_points(X)
    assert 0.95 <= graph.facts.recall < 1
    assert true_recall(graph, X) >= 0.95
