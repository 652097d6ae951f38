"""Confidence and stated accuracy beside the truth: with copies, many classes and random rows."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits

import sslspark

from support import clusters, table


def labels(truth, rows, **more):
    return pa.table({"id": rows, "label": truth[rows], **more})


def judged(result, truth):
    """Of the predicted rows: their confidence, and whether they are right."""
    rows = result.to_pandas().query("status == 'predicted'")
    return rows["confidence"].to_numpy(), rows["prediction"].to_numpy() == truth[rows["id"]]


def gaussians(rows, classes, apart, seed=0):
    truth = np.arange(rows) % classes
    noise = np.random.default_rng(seed).standard_normal((rows, classes))
    return noise + apart * np.eye(classes)[truth], truth


@pytest.mark.parametrize("jitter", [0, 1e-6])
@pytest.mark.parametrize("flipped", [0, 0.25])
def test_a_copy_is_as_sure_as_copies_agree(flipped, jitter):
    rng = np.random.default_rng(1)
    X = rng.integers(0, 5, (4000, 2))
    truth = 1 * ((X[:, 0] > 1) ^ (rng.random(4000) < flipped))
    near = X + jitter * rng.standard_normal(X.shape)
    result = sslspark.run(near, labels=labels(truth, np.arange(200)))
    confidence, right = judged(result, truth)
    assert right.mean() > 0.95 - flipped
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.06)
    again = sslspark.predict(result, near[200:]).to_arrow()["confidence"].to_numpy()
    assert np.mean(np.abs(again - confidence) < 0.01) > 0.95
    assert again.max() < 1


def test_no_class_is_impossible_and_a_novel_row_is_unsure():
    X, truth = gaussians(2000, 50, 6)
    X[-1] *= 5
    result = sslspark.run(X, labels=labels(truth, np.arange(150)), probabilities=True)
    rows = result.to_pandas()[150:]
    chances = np.stack(rows["probabilities"])
    assert chances.min() > 0
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(chances.argmax(axis=1), rows["prediction"])
    np.testing.assert_allclose(chances.max(axis=1), rows["confidence"], atol=0.021)
    assert rows["novelty"].iloc[-1] > 0.9
    assert chances[-1].max() < 0.15


def test_random_labels_give_the_classes_their_shares():
    rng = np.random.default_rng(0)
    truth = 1 * (rng.random(4000) < 0.25)
    X = rng.standard_normal((4000, 6)) + 1.2 * truth[:, None] * np.eye(6)[0]
    result = sslspark.run(X, labels=labels(truth, np.arange(300)), probabilities=True)
    chances = np.stack(result.to_pandas()["probabilities"])
    assert chances[:, 1].mean() == pytest.approx(0.25, abs=0.04)
    assert judged(result, truth)[1].mean() > 0.76


@pytest.fixture(scope="module")
def partly_labelled():
    """Half of the classes have no label, and lie too near the others for novelty to tell."""
    X, truth = gaussians(3000, 6, 2)
    with sslspark.knn_graph(X) as graph:
        yield graph, truth, labels(truth, np.flatnonzero(truth < 3)[:60])


def test_a_test_sample_mends_confidence_and_changes_no_prediction_or_order(partly_labelled):
    graph, truth, given = partly_labelled
    before = sslspark.propagate(graph, given)
    after = sslspark.propagate(graph, given, test=labels(truth, np.arange(2600, 3000)))
    (old, was_right), (new, right) = judged(before, truth), judged(after, truth)
    np.testing.assert_array_equal(was_right, right)
    assert (np.diff(new[np.argsort(old)]) >= 0).all()
    assert abs(new.mean() - right.mean()) < 0.04 < 0.1 < old.mean() - right.mean()

    stated = after.manifest["accuracy"]
    assert (before.manifest["accuracy"], stated["rows"]) == (None, 400)
    assert stated["agreement"] == pytest.approx(right[-400:].mean())
    assert stated["estimate"] == pytest.approx(stated["agreement"], abs=0.005)
    assert stated["commonest"] == pytest.approx(1 / 6, abs=0.01)


def test_a_test_row_that_was_passed_over_does_not_flatter():
    X, truth, known = clusters(300)
    result = sslspark.run(table(X, truth, known))
    ids = sslspark.suggest(result, 100, random=True).rows["id"].to_numpy()
    place = np.arange(100)
    for is_blank, rows, estimate in (
        (place >= 50, 50, 1),
        (place < 20, 100, 0.8),
        (place >= 19, 0, 0),
    ):
        sheet = pa.table({"id": ids, "label": pa.array(truth[ids], mask=is_blank)})
        stated = sslspark.run(table(X, truth, known), test=sheet).manifest["accuracy"]
        assert (stated["rows"], stated["estimate"]) == (rows, estimate) if rows else not stated


def test_the_random_rows_of_suggest_measure_a_run_with_a_fallible_labeller():
    X, truth = gaussians(3000, 5, 3.5)
    rng = np.random.default_rng(0)
    said = np.where(rng.random(3000) < 0.08, rng.integers(0, 5, 3000), truth)
    result = sslspark.run(X, labels=labels(said, np.arange(20)))
    sheet = sslspark.suggest(result, 300).rows
    answers = sheet.drop_columns("label").append_column("label", [said[sheet["id"].to_numpy()]])
    result = sslspark.propagate(result, answers)
    (confidence, right), stated = judged(result, truth), result.manifest["accuracy"]
    assert stated["rows"] == 60
    assert stated["interval"][0] < 0.94 * right.mean() < stated["interval"][1]
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.05)


@pytest.fixture(scope="module")
def digits():
    """Their graph, their classes, and those with 8% replaced at random."""
    (X, truth), rng = load_digits(return_X_y=True), np.random.default_rng(0)
    X, truth = (each[np.random.default_rng(0).permutation(len(X))] for each in (X, truth))
    slipped = np.where(rng.random(len(X)) < 0.08, rng.integers(0, 10, len(X)), truth)
    with sslspark.knn_graph(X) as graph:
        yield graph, truth, slipped


@pytest.mark.parametrize("role", ["test", "random"])
@pytest.mark.parametrize("is_fallible", [False, True])
def test_the_stated_accuracy_allows_for_slips_and_only_for_them(digits, is_fallible, role):
    graph, truth, slipped = digits
    said, options = slipped if is_fallible else truth, {}
    given = labels(said, np.arange(1100), row_role=["random"] * 300 + ["given"] * 800)
    if role == "test":
        given, options = labels(said, np.arange(400)), {"test": labels(said, np.arange(1400, 1797))}
    result = sslspark.propagate(graph, given, **options)
    right, stated = judged(result, truth)[1].mean(), result.facts.accuracy
    assert stated.estimate == pytest.approx(right, abs=0.035)
    assert stated.interval[0] < right <= stated.interval[1]
    assert (stated.estimate > stated.agreement + 0.04) == is_fallible
    assert ("look like slips" in result.summary) == is_fallible
    assert ("sslspark.audit(" in result.summary) == (is_fallible and role == "test")


def test_mistakes_among_the_surest_rows_are_not_blamed_on_a_labeller_who_makes_none(digits):
    """The test rows are just as in the last test, but here they are the truth."""
    graph, usual, truth = digits
    given, test = labels(usual, np.arange(200)), labels(truth, np.arange(1400, 1797))
    stated = sslspark.propagate(graph, given, test=test).facts.accuracy
    assert stated.estimate < stated.agreement + 0.01 < 0.95


def test_a_class_whose_labels_are_all_random_is_not_suspected():
    X, truth = gaussians(600, 4, 5)
    rows = np.r_[3, 7, np.flatnonzero(truth < 3)[:48]]
    given = labels(truth, rows, row_role=["random"] * 10 + ["given"] * 40)
    suspects = sslspark.audit(sslspark.run(X, labels=given)).rows
    assert max(suspects["suspicion"].to_pylist()) < 0.2


def test_copies_and_random_rows_are_measured_alike_on_either_runtime(where, in_stages):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (600, 2))
    truth = 1 * ((X[:, 0] > 2) ^ (rng.random(600) < 0.2))
    given = labels(truth, np.arange(100), row_role=["random"] * 20 + ["given"] * 80)
    options = {"labels": given, "test": labels(truth, np.arange(500, 600))}
    options |= {"method": "spreading", "alpha": 0.5, "tol": 0.01}
    result = sslspark.run(table(X, truth, truth < 0, label=None), spark=where, **options)
    rows = result.to_pandas().sort_values("id")[500:]
    assert result.facts.accuracy.agreement == np.mean(rows["prediction"] == truth[500:])
    assert result.facts.calibration.sample == 100
    assert 0.6 < result.facts.calibration.copies < 0.9
