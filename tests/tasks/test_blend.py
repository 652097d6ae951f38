"""`--method auto`, beside its simple alternatives."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression

import sslspark
from sslspark.evidence import plan
from sslspark.graph import shards
from sslspark.review import audit
from sslspark.settings import Options, SolveSettings
from sslspark.store.format import Calibration

from support import LocalGraph, cloud, clusters, command, predictions, save, table


def broad(rows=1500, seed=0):
    """Gaussians in many dimensions, where neighbours say little and a linear model much."""
    truth = np.arange(rows) % 4
    X = np.random.default_rng(seed).standard_normal((rows, 60)) + 2.8 * np.eye(60)[truth]
    return X, truth, np.arange(rows) < 60


def stretched(rows=1500):
    """Two moons, with two more columns that are only noise."""
    X, truth = make_moons(rows, noise=0.06, random_state=0)
    noise = 2.5 * np.random.default_rng(0).standard_normal((rows, 2))
    return np.c_[X, noise], truth, np.arange(rows) < 100


def accuracy(graph, truth, known, method):
    scores, facts = graph.label(truth, known, "auto", method=method)
    weights = {member.name: member.weight for member in facts.figures.blend}
    return np.mean((scores.argmax(axis=1) == truth)[~known]), weights


def logistic(X, truth, known):
    return LogisticRegression().fit(X[known], truth[known]).score(X[~known], truth[~known])


@pytest.mark.parametrize(("data", "member"), [(broad, "discriminant"), (stretched, "metric")])
def test_the_blend_beats_both_spreading_and_logistic_regression(data, member):
    X, truth, known = data()
    graph = LocalGraph.of_points(X, scale="none")
    ours, weights = accuracy(graph, truth, known, "auto")
    peers = accuracy(graph, truth, known, "spreading")[0], logistic(X, truth, known)
    assert ours > max(peers) + 0.02
    assert sum(weight for name, weight in weights.items() if member in name) > 0
    assert sum(weights.values()) == pytest.approx(1)


def test_a_linear_model_does_not_cut_across_a_manifold():
    X, truth = make_moons(3000, noise=0.06, random_state=0)
    assert accuracy(LocalGraph.of_points(X), truth, np.arange(3000) < 14, "auto")[0] > 0.995


def test_what_is_learned_on_a_sample_serves_every_shard_and_page(monkeypatch):
    monkeypatch.setattr(shards, "ONE_SHARD_ROWS", 1000)
    monkeypatch.setattr(shards, "SHARD_ROWS", 700)
    monkeypatch.setattr(plan, "PAGE_ROWS", 450)
    monkeypatch.setattr(plan, "SAMPLE_ROWS", 800)
    for X, truth, known in broad(3000), stretched(3000):
        graph = LocalGraph.of_points(X, scale="none")
        assert graph.layout.shards > 2
        ours, plain = (accuracy(graph, truth, known, name)[0] for name in ("auto", "spreading"))
        assert ours > plain + 0.02


def test_audit_judges_labels_outside_the_sample_too(monkeypatch):
    monkeypatch.setattr(plan, "SAMPLE_ROWS", 50)
    monkeypatch.setattr(plan, "SAMPLE_LABELS", 60)
    X, truth, _ = clusters(600)
    flipped = np.arange(600) % 50 == 0
    graph, given = LocalGraph.of_points(X), (truth + flipped) % 3
    labelled = graph.with_labels(given, np.arange(600) < 580)
    found = audit.suspects(
        graph.task(truth, "auto", "auto", audits=True),
        Calibration(False, 0, 1.0),
        12,
        graph.runtime,
        labelled,
    )
    assert sorted(graph.ids[found.vertices]) == list(range(0, 600, 50))


def test_with_few_labels_it_is_spreading():
    X, truth, known = broad()
    graph, known = LocalGraph.of_points(X), np.arange(len(X)) < 8
    methods = "auto", "spreading"
    ours, plain = (graph.label(truth, known, "auto", method=m, tol=1e-3)[0] for m in methods)
    np.testing.assert_array_equal(ours, plain)


def test_an_edge_list_with_many_labels_gets_a_short_reach():
    X, truth, _ = stretched()
    graph = LocalGraph.of_matrix(LocalGraph.of_points(X, scale="none").W.toarray())
    known = np.arange(len(X)) < 500
    ours, weights = accuracy(graph, truth, known, "auto")
    assert list(weights) == ["spreading", "short spreading"]
    assert ours >= accuracy(graph, truth, known, "spreading")[0]


def test_a_row_that_no_label_reaches_stays_unreached():
    X, truth, known = broad()
    graph = LocalGraph.of_points(np.r_[X, X[:40] + 100], scale="none")
    scores, _ = graph.label(
        np.r_[truth, truth[:40]], np.r_[known, [False] * 40], "auto", method="auto"
    )
    np.testing.assert_array_equal(scores.any(axis=1), np.arange(len(X) + 40) < len(X))


def test_new_rows_and_the_summary_have_the_blend(tmp_path, out, where, in_stages):
    X, truth, known = broad()
    source = save(tmp_path / "in.parquet", table(X, truth, known))
    said = command(where, "run", source, out, "--tol", 0.01, "--verbose")
    assert any("linear discriminant" in line for line in said.lines)
    assert all(0.4 < member["held_out_accuracy"] <= 1 for member in said.facts["blend"])
    new, new_truth, _ = broad(600, seed=1)
    rows = table(new, new_truth, new_truth < 0, label=None)
    command(where, "predict", out, save(tmp_path / "new.parquet", rows), tmp_path / "new")
    stored = np.mean(predictions(out) == truth)
    assert stored > 0.88
    assert np.mean(predictions(tmp_path / "new") == new_truth) > stored - 0.03


@pytest.mark.parametrize(
    "options",
    [{"alpha": 0.99}, {"mu": 1}, {"fit": "all"}, {"priors": "none"}, {"engine": "pregel"}],
)
def test_an_option_of_the_papers_asks_for_spreading(options):
    assert SolveSettings(**options).method == "spreading"
    assert Options(method="auto").over(options).settings(SolveSettings).method == "auto"


@pytest.mark.parametrize("seed", range(12))
def test_odd_small_inputs_give_finite_chances(seed):
    rng = np.random.default_rng(seed)
    rows, classes = rng.integers(14, 60), rng.integers(2, 7)
    X = rng.integers(0, 9, (rows, rng.choice([2, 3, 200]))) * 10.0 ** rng.integers(-12, 12)
    truth, known = np.arange(rows) % classes, np.arange(rows) < rng.choice([12, rows - 1, rows])
    options = {"neighbors": int(rng.choice([1, 10])), "open": bool(seed % 2)}
    with sslspark.run(table(X, truth, known), probabilities=True, **options) as result:
        found = result.to_arrow()
    for column in (
        found["confidence"],
        found["novelty"],
        pa.compute.list_flatten(found["probabilities"]),
    ):
        values = column.drop_null().to_numpy()
        assert ((values >= 0) & (values <= 1)).all()


@pytest.mark.parametrize("sample_rows", [200, 2**15])
def test_one_huge_row_does_not_upset_the_models_in_or_out_of_the_sample(sample_rows, monkeypatch):
    monkeypatch.setattr("sslspark.evidence.plan.SAMPLE_ROWS", sample_rows)
    X, truth, known = cloud(1500)
    X = (X / 20).astype(np.float32)
    X[1::500] = np.finfo(np.float32).max * np.eye(3)
    scores, facts = LocalGraph.of_points(X, scale="none").label(truth, known, "auto", method="auto")
    assert np.mean(scores.argmax(axis=1) == truth) > 0.9
    assert min(member.held_out_accuracy for member in facts.figures.blend) > 0.7
