"""Both runtimes, and GraphFrames, against a dense solve."""

import logging

import numpy as np
import pyarrow.parquet as pq
import pytest

import sslspark
from sslspark.cli.demo import digits
from sslspark.graph import shards

from support import (
    SYSTEMS,
    LocalGraph,
    cloud,
    command,
    dense_affinity,
    dense_scores,
    load,
    normalised,
    save,
    scores_of,
    table,
)

X, TRUTH, KNOWN = cloud()
KNOWN = np.arange(len(X)) % 4 != 0  # many labels, so few rounds
RAW = {"alpha": 0.5, "priors": "none", "top": 0, "tol": 1e-4}


@pytest.fixture(scope="module")
def graph(where, tmp_path_factory):
    path = save(tmp_path_factory.mktemp("cloud") / "in.parquet", table(X, TRUTH, KNOWN))
    with sslspark.knn_graph(path, neighbors=6, spark=where) as graph:
        yield graph


def scores(result):
    return scores_of(load(result.folder.path), result.manifest["classes"])


def matrix(graph):
    src, dst, weight = pq.read_table(graph.folder.path / "edges").columns
    W = np.zeros((graph.manifest["rows"],) * 2)
    np.add.at(W, (src.to_numpy(), dst.to_numpy()), weight.to_numpy())
    return W


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        pytest.param("spreading", {"blocks": 3}, marks=[pytest.mark.portable, pytest.mark.smoke]),
        pytest.param("harmonic", {"blocks": 3}, marks=pytest.mark.portable),
        ("labeled_fit", {"blocks": 1}),
        ("spreading", {"blocks": 7}),
    ],
)
def test_engines_equal_a_dense_solve(graph, system, settings):
    with sslspark.propagate(graph, **RAW, **SYSTEMS[system], **settings) as result:
        expected = dense_scores(dense_affinity(X, 6), TRUTH, KNOWN, system, 0.5)
        np.testing.assert_allclose(scores(result), normalised(expected), atol=1e-3)


@pytest.mark.usefixtures("unmapped")
def test_a_default_run_with_no_mapped_files_equals_the_embedded_one(spark):
    rows, options = table(X, TRUTH, KNOWN), {"alpha": 0.5, "blocks": 2, "top": 0}
    with sslspark.run(rows, spark=spark, **options) as staged, sslspark.run(rows, **options) as own:
        np.testing.assert_allclose(scores(staged), scores(own), atol=1e-4)


@pytest.mark.classic
@pytest.mark.parametrize(
    "system", [pytest.param("spreading", marks=pytest.mark.portable), *list(SYSTEMS)[1:]]
)
def test_pregel_equals_a_dense_solve(spark, system):
    options = RAW | SYSTEMS[system] | {"neighbors": 6, "engine": "pregel"}
    with sslspark.run(table(X, TRUTH, KNOWN), spark=spark, **options) as result:
        expected = dense_scores(dense_affinity(X, 6), TRUTH, KNOWN, system, 0.5)
        np.testing.assert_allclose(scores(result), normalised(expected), atol=1e-3)


def test_both_engines_agree_on_digits_and_leave_nothing_cached(spark, tmp_path):
    rows = digits()
    truth, known = rows["truth"].to_numpy(), np.arange(len(rows)) % 4 == 0
    labels = save(tmp_path / "labels.parquet", {"id": np.flatnonzero(known), "label": truth[known]})
    df = spark.read.parquet(str(save(tmp_path / "in.parquet", rows.drop(["label"]))))
    before, found = dict(spark.sql("SET").collect()), {}
    with sslspark.knn_graph(df) as graph:
        F_ = dense_scores(matrix(graph), truth, known, "spreading", 0.5)
        for engine in "blocks", "pregel":
            with sslspark.propagate(
                graph, labels, engine=engine, **RAW | {"priors": "uniform"}
            ) as result:
                np.testing.assert_allclose(
                    scores(result), normalised(F_ / F_.sum(axis=0)), atol=1e-3
                )
                found[engine] = load(result.folder.path)
    assert found["blocks"].schema == found["pregel"].schema
    assert found["blocks"]["prediction"] == found["pregel"]["prediction"]
    np.testing.assert_allclose(
        found["blocks"]["confidence"], found["pregel"]["confidence"], atol=0.02
    )
    assert not spark.sparkContext._jsc.getPersistentRDDs()
    assert spark.sparkContext.getCheckpointDir() is None
    assert dict(spark.sql("SET").collect()) == before
    assert not graph.folder.exists()


@pytest.mark.portable
@pytest.mark.smoke
@pytest.mark.usefixtures("in_stages")
def test_the_graph_by_stages_from_shuffled_rows(where, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "ONE_SHARD_ROWS", 300)
    monkeypatch.setattr(shards, "SHARD_ROWS", 200)
    monkeypatch.setattr("sslspark.graph.knn.EXACT_ROWS", 0)
    monkeypatch.setattr("sslspark.graph.recall.VISITS_PER_WAVE", 0.5)
    X, truth, known = cloud(700)
    for number, these in enumerate(np.split(np.random.default_rng(0).permutation(700), 5)):
        save(tmp_path / f"in/{number}.parquet", table(X, truth, known).take(these))
    with sslspark.knn_graph(tmp_path / "in", spark=where) as staged:
        W, expected = matrix(staged), dense_affinity(X, 10)
        assert len(staged.manifest["layout"]["starts"]) == 5
        assert staged.manifest["waves"] > 1
        assert np.mean(W[expected > 0] > 0) >= 0.95
        np.testing.assert_allclose(load(staged.folder.path / "vertices")["degree"], W.sum(axis=1))

    np.testing.assert_allclose(W, LocalGraph.of_points(X).W.toarray(), atol=1e-6)


@pytest.mark.classic
def test_a_graphframe_goes_in_and_comes_out(spark):
    frame = sslspark.knn_graph(table(X, TRUTH, KNOWN), neighbors=6).to_graphframe()
    assert frame.edges.count() == np.count_nonzero(dense_affinity(X, 6))
    extra = spark.createDataFrame([(999, 0.0, None)], frame.vertices.schema)
    with sslspark.propagate(type(frame)(frame.vertices.union(extra), frame.edges), **RAW) as result:
        rows = load(result.folder.path)
    expected = dense_scores(dense_affinity(X, 6), TRUTH, KNOWN, "spreading", 0.5)
    np.testing.assert_allclose(scores_of(rows[:-1], range(3)), normalised(expected), atol=1e-3)
    assert rows["status"][-1].as_py() == "unreached"


def test_a_solve_goes_on_from_its_last_saved_round(where, tmp_path, out, caplog, monkeypatch):
    path = save(tmp_path / "in.parquet", table(X, TRUTH, KNOWN))
    job = ["run", path, out, "--neighbors", 6, "--blocks", 2, "--alpha", 0.5, "--priors", "none"]
    with pytest.raises(sslspark.NotConverged):
        command(where, *job, "--max-rounds", 3)
    assert not out.exists()

    monkeypatch.delattr(
        "sslspark.graph.build.scan_features"
    )  # reading the features again would now fail
    with caplog.at_level(logging.INFO, "sslspark"):
        command(where, *job)
    assert "resuming with the graph" in caplog.text
    assert "resuming from round 3" in caplog.text
    expected = dense_scores(dense_affinity(X, 6), TRUTH, KNOWN, "spreading", 0.5)
    np.testing.assert_allclose(scores_of(load(out), range(3)), normalised(expected), atol=1e-3)
    assert sorted(tmp_path.iterdir()) == [path, out]
