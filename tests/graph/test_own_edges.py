"""Rows that have features and the user's own edges."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import sslspark
from sslspark.evidence import smoothing
from sslspark.evidence.member import Form
from sslspark.evidence.plan import Plan
from sslspark.graph import mixture, shards
from sslspark.inputs.folders import StoredGraph
from sslspark.settings import SolveSettings
from sslspark.store.format import Points
from sslspark.store.local import LocalLocation

from support import (
    command,
    dense_affinity,
    dense_scores,
    load,
    normalised,
    predictions,
    refusal,
    save,
    scores_of,
    table,
)

ROWS = 300
TRUTH, KNOWN = np.arange(ROWS) % 3, np.arange(ROWS) < 30


def noisy(signal):
    return np.random.default_rng(0).standard_normal((ROWS, 6)) + signal * np.eye(6)[TRUTH]


def links(alike, count=900):
    """So large a share of them is sure to join rows of one class."""
    random = np.random.default_rng(1)
    src, dst = random.integers(0, ROWS, (2, count))
    return np.c_[src, np.where(random.random(count) < alike, dst - dst % 3 + src % 3, dst)]


def dense(pairs):
    W = np.zeros((ROWS, ROWS))
    W[*pairs.T] = W[*pairs.T[::-1]] = 1
    return W * (1 - np.eye(ROWS))


def accuracy(result):
    return np.mean((np.array(predictions(result.folder.path)) == TRUTH)[~KNOWN])


@pytest.mark.usefixtures("in_stages")
def test_edges_and_features_do_better_than_either(where, tmp_path, out):
    X, pairs = noisy(1.6), links(0.6)
    X[-1] = 4 * np.eye(6)[TRUTH[-1]]
    pairs = pairs[(pairs != ROWS - 1).all(axis=1)]
    lines = [*(f"{a} {b}" for a, b in pairs), "3 7777", "nobody 4"]
    (tmp_path / "edges.txt").write_text("\n".join(lines))
    rows = table(X, TRUTH, KNOWN)
    job = "run", save(tmp_path / "in.parquet", rows), out, "--edges", tmp_path / "edges.txt"
    said = "\n".join(command(where, *job).lines)

    assert "2 edges were left out" in said
    without = np.count_nonzero(~dense(pairs).any(axis=1))
    assert sslspark.Result.read(out).manifest["own_edges"]["rows_without"] == without > 0
    assert predictions(out)[-1] == TRUTH[-1]
    alone = sslspark.run(rows), sslspark.propagate(pairs, rows.select(["id", "label"]))
    of_edges = np.mean(
        alone[1].to_arrow()["prediction"] == alone[1].to_arrow()["id"].to_numpy() % 3
    )
    assert accuracy(sslspark.Result.read(out)) > max(accuracy(alone[0]), of_edges) + 0.05


@pytest.mark.parametrize("shard_rows", [4_096, 80])
def test_copies_keep_their_own_edges_and_the_papers_method_follows_those(shard_rows, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_ROWS", shard_rows)
    X, pairs = noisy(0)[np.arange(ROWS) % 100], links(0.8, 1_500)
    options = {"alpha": 0.5, "priors": "none", "top": 0}
    result = sslspark.run(table(X, TRUTH, KNOWN), edges=sparse.csr_array(dense(pairs)), **options)
    expected = normalised(dense_scores(dense(pairs), TRUTH, KNOWN, "spreading", 0.5))
    np.testing.assert_allclose(scores_of(load(result.folder.path), range(3)), expected, atol=1e-3)
    assert accuracy(sslspark.run(table(0 * X, TRUTH, KNOWN), edges=pairs)) > 0.95


def test_smoothed_features_solve_their_equation(monkeypatch, tmp_path):
    monkeypatch.setattr(shards, "SHARD_ROWS", 80)
    monkeypatch.setattr(smoothing, "slice_width", lambda *_: 4)
    monkeypatch.setattr(smoothing, "REACH", (0.8, 40))
    X, pairs = noisy(1), links(0.5)
    graph = sslspark.knn_graph(X, edges=pairs)
    runtime, stored = graph.runtime, StoredGraph.open(graph.runtime, graph.folder)
    runtime = runtime.within(LocalLocation(tmp_path))
    plan = Plan(mixture.layout(stored.manifest, 0.75), 3, SolveSettings(), 6)
    messages = mixture.load(runtime, stored, 0.75) + stored.load(runtime, Points)
    forms = runtime.collect(smoothing.smoothed(runtime, plan, messages)).all(Form)
    vertex = runtime.to_arrow(stored.vertices).sort_by("id")["_vertex"].to_numpy()

    E, K = dense(pairs), dense_affinity(X, 10)
    W = 0.75 * E + 0.25 * K * E.sum() / K.sum()
    S = W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))
    Z = X - X.mean(axis=0)
    H = np.linalg.solve(np.eye(ROWS) - 0.8 * S, Z / np.linalg.norm(Z, axis=1, keepdims=True))
    found = np.concatenate([form.Z for form in forms])[vertex]
    np.testing.assert_allclose(found, H / np.linalg.norm(H, axis=1, keepdims=True), atol=0.02)


def test_a_run_goes_on_and_refuses_to_add_rows(tmp_path, out):
    X, edges = noisy(1.6), save(tmp_path / "e.parquet", dict(zip("ab", links(0.6).T, strict=True)))
    X[-1] = np.nan
    rows, graph = save(tmp_path / "in.parquet", table(X, TRUTH, KNOWN)), tmp_path / "graph"
    ends = "--src-col", "a", "--dst-col", "b"
    command(None, "graph", rows, graph, "--edges", edges, *ends, "--skip-invalid")
    command(None, "propagate", graph, out)
    assert load(out)["status"][-1].as_py() == "invalid"
    with sslspark.Session(out) as session:
        session.label({id_: id_ % 3 for id_ in session.suggest(n=3).rows["id"].to_pylist()})
    assert sslspark.Result.read(out).manifest["labeled"] == KNOWN.sum() + 3
    assert sslspark.explain(out, 100)["sources"]
    assert "new rows have no edges" in refusal(None, "add", out, rows)
    assert "Give it with --edges" in refusal(None, "graph", rows, tmp_path / "new", *ends)


def test_new_rows_are_only_as_sure_as_their_features_allow():
    X, new = noisy(1.0), np.random.default_rng(2).standard_normal((ROWS, 6)) + np.eye(6)[TRUTH]
    rows = table(X, TRUTH, np.arange(ROWS) < 90)
    linked, plain = sslspark.run(rows, edges=links(1.0)), sslspark.run(rows)
    ours, expected = (sslspark.predict(each, new).to_pandas() for each in (linked, plain))

    assert linked.to_pandas()["confidence"][90:].mean() > 0.9
    assert abs(ours["confidence"].mean() - np.mean(ours["prediction"] == TRUTH)) < 0.1
    assert np.mean(ours["prediction"] == expected["prediction"]) > 0.98
    np.testing.assert_allclose(ours["confidence"], expected["confidence"], atol=0.02)


def test_a_new_row_is_no_surer_than_the_labels_of_its_copies_agree():
    X = np.round(noisy(1.0)[:, :3] / 2)
    linked = sslspark.run(table(X, TRUTH, np.arange(ROWS) < 150), edges=links(1.0))
    found = sslspark.predict(linked, X[150:]).to_pandas()
    assert abs(found["confidence"].mean() - np.mean(found["prediction"] == TRUTH[150:])) < 0.12


def test_labels_that_only_the_edges_tell_apart_say_nothing_of_new_rows():
    X = noisy(1.0)
    X[1] = X[0]
    linked = sslspark.run(table(X, TRUTH, np.arange(ROWS) < 2), edges=links(1.0))
    with pytest.raises(sslspark.InputError, match=r"by features alone.*Label more rows"):
        sslspark.predict(linked, X[2:5])


def test_new_rows_get_the_values_that_a_run_with_no_edges_would_give():
    X, new = noisy(2.0), noisy(2.0)[::-1] + 0.1
    options = {"labels": np.where(np.arange(ROWS) < 90, TRUTH + X[:, 5], np.nan), "task": "values"}
    runs = sslspark.run(X, edges=links(1.0), **options), sslspark.run(X, **options)
    ours, expected = (sslspark.predict(each, new).to_pandas() for each in runs)
    for name in "prediction", "low", "high":
        np.testing.assert_allclose(ours[name], expected[name], atol=0.02)


def test_edges_of_other_ids_are_refused():
    with pytest.raises(sslspark.InputError, match="none of its 1 edges does: no row has id 'a'"):
        sslspark.knn_graph(noisy(1), edges=pa.table({"src": ["a"], "dst": ["b"]}))


@pytest.mark.classic
def test_a_graphframe_brings_its_features(spark):
    from graphframes import GraphFrame

    rows, pairs = table(noisy(1.6), TRUTH, KNOWN), links(0.6)
    labelled = [tuple(row.values()) for row in rows.to_pylist()]
    frame = GraphFrame(
        spark.createDataFrame(labelled, "id long, features array<double>, label long"),
        spark.createDataFrame(pairs.tolist(), "src long, dst long"),
    )
    found, expected = sslspark.propagate(frame), sslspark.run(rows, edges=pairs)
    assert predictions(found.folder.path) == predictions(expected.folder.path)
