import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from sslspark.evidence import folds
from sslspark.graph import shards
from sslspark.graph.points import Scanned
from sslspark.maths.calibration import chances
from sslspark.model import new_rows
from sslspark.review import audit, picks
from sslspark.settings import GraphSettings
from sslspark.store.format import Calibration, Landmarks, Points, Scale, Top
from sslspark.tasks.classes.new_rows import ClassesPredictor

from support import LocalGraph, cloud, clusters, dense_affinity, dense_top, normalised, scanned

DIGITS, DIGIT = load_digits(return_X_y=True)
UNCALIBRATED = Calibration(False, 0, 1.0)


@pytest.fixture(scope="module")
def digits():
    return LocalGraph.of_points(DIGITS)


def picked(graph, truth, known, count, **settings):
    cut = graph.task(truth, tol=1e-6, **settings).plan.cut(1)
    return graph.ids[
        picks.pick(cut, None, count, graph.runtime, graph.with_labels(truth, known)).vertices
    ]


@pytest.mark.parametrize("blocks", [1, 3])
def test_the_first_pick_has_the_largest_summed_covariance(blocks):
    X, truth, known = cloud()
    W = dense_affinity(X, 6)
    S = W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))
    h = np.linalg.inv(np.eye(len(W)) - 0.99 * S + 10 * np.diag(known)).sum(axis=1)
    assert picked(LocalGraph.of_matrix(W), truth, known, 1, blocks=blocks) == [np.argmax(h)]


def test_picks_find_every_class_from_no_labels_and_beat_random_ones(digits):
    chosen = picked(digits, DIGIT, DIGIT < 0, 30)
    assert len(set(chosen)) == 30
    assert len(set(DIGIT[chosen])) == 10

    def accuracy(rows):
        scores, _ = digits.label(DIGIT, np.isin(np.arange(len(DIGIT)), rows), "auto")
        return np.mean(scores.argmax(axis=1) == DIGIT)

    draws = [np.random.default_rng(seed).permutation(len(DIGIT))[:30] for seed in range(4)]
    assert accuracy(chosen) > np.mean([accuracy(rows) for rows in draws]) + 0.05


def test_asking_for_more_rows_than_are_unlabelled_gives_them_all():
    X, truth, known = clusters(30)
    assert sorted(picked(LocalGraph.of_points(X), truth, known, 100)) == list(range(6, 30))


def test_audit_puts_flipped_labels_first(digits):
    known, flipped = np.arange(len(DIGIT)) % 9 == 0, np.arange(0, len(DIGIT), 180)
    given = np.where(np.isin(np.arange(len(DIGIT)), flipped), (DIGIT + 3) % 10, DIGIT)
    labelled = digits.with_labels(given, known)
    found = audit.suspects(
        digits.task(DIGIT, "auto", "auto", audits=True), UNCALIBRATED, 10, digits.runtime, labelled
    )
    vertices, (_, suggested, suspicion, _) = found.vertices, found.columns.values()
    assert np.isin(digits.ids[vertices], flipped).sum() >= 8
    assert np.mean(DIGIT[digits.ids[vertices]] == suggested) >= 0.8
    assert suspicion == sorted(suspicion, reverse=True)


@pytest.mark.parametrize("cheap", [True, False])
def test_confidence_is_the_chance_of_being_right(cheap, monkeypatch):
    monkeypatch.setattr("sslspark.evidence.plan.CHEAP_PRODUCTS", 1e8 * cheap)
    monkeypatch.setattr("sslspark.evidence.plan.LEAST_COLUMNS", 1)
    truth = np.arange(6000) % 6
    X = np.random.default_rng(0).standard_normal((6000, 6)) + 2.5 * np.eye(6)[truth]
    scores, facts = LocalGraph.of_points(X).label(truth, np.arange(6000) < 600, "auto")
    right, ranked = scores.argmax(axis=1)[600:] == truth[600:], -np.sort(-scores[600:])

    def error(said):
        return np.abs(np.bincount((said * 10).astype(int), right - said)).sum() / len(said)

    power = facts.figures.calibration.power
    assert error(chances(ranked, power)[:, 0]) < 0.06 < error(ranked[:, 0])


def test_too_few_labels_are_not_calibrated_on():
    X, truth, known = clusters()
    assert not LocalGraph.of_points(X).label(truth, known)[1].figures.calibration.calibrated


@pytest.mark.parametrize("shard_rows", [10_000, 40])
def test_new_rows_get_the_weighted_mean_of_their_neighbours(shard_rows, monkeypatch):
    monkeypatch.setattr(shards, "ONE_SHARD_ROWS", shard_rows * 3)
    monkeypatch.setattr(shards, "SHARD_ROWS", shard_rows)
    X, truth, known = cloud(400)
    graph, new = LocalGraph.of_points(X), np.r_[cloud(600, seed=1)[0] / 2, X, [[50, 0, 0]]]
    scores, facts = graph.label(truth, known)
    found, is_given = facts.figures.calibration, np.eye(3, dtype=bool)[truth[known]]
    others = (1 - found.copies) * normalised(
        (normalised(scores[known] ** found.power) + 1e-9) * ~is_given
    )
    scores[known] = normalised(np.where(is_given, found.copies, others) ** (1 / found.power))

    messages, stats = scanned(new)
    model = new_rows.Voters(
        GraphSettings(), graph.layout.starts, None, 2, 1, ClassesPredictor(3, 0, found)
    )
    stored = graph.messages.only(Points, Landmarks, Scale) + graph.top
    voted, _ = new_rows.predict(model, stats, 3, graph.runtime, messages + stored)
    top = graph.runtime.collect(voted).joined(Top)
    found = dense_top(top)[np.argsort(top.key.to_numpy())]

    distance, sigma = cdist(new[:600], X), np.sort(cdist(X, X), axis=1)[:, 10]
    kth = np.sort(distance, axis=1)[:, [9]]
    expected = normalised((np.exp(-4 * distance**2 / (kth * sigma)) * (distance <= kth)) @ scores)
    apart = distance.min(axis=1) > 0.04 * kth[:, 0]
    np.testing.assert_allclose(found[:600][apart], expected[apart], atol=1e-3)
    np.testing.assert_allclose(found[600:-1], scores, atol=1e-4)
    assert not found[-1].any()


def test_new_rows_from_one_region_are_shared_out(monkeypatch):
    monkeypatch.setattr(shards, "ONE_SHARD_ROWS", 120)
    monkeypatch.setattr(shards, "SHARD_ROWS", 40)
    X, truth, known = cloud(400)
    graph, new = LocalGraph.of_points(X), X[0] + 0.01 * cloud(200, seed=1)[0]
    graph.label(truth, known)
    sizes, gather = [], new_rows._gather

    def measured(inbox):
        sizes.append(sum(len(rows.X) for rows in inbox.all(Scanned)))
        return gather(inbox)

    monkeypatch.setattr(new_rows, "_gather", measured)
    messages, stats = scanned(new)
    model = new_rows.Voters(
        GraphSettings(), graph.layout.starts, None, 1, 1, ClassesPredictor(3, 0, UNCALIBRATED)
    )
    stored = graph.messages.only(Points, Landmarks, Scale) + graph.top
    new_rows.predict(model, stats, 3, graph.runtime, messages + stored)
    assert sum(sizes) == 200
    assert max(sizes) < 60


def test_a_class_too_large_for_one_task_is_still_dealt_evenly(monkeypatch):
    monkeypatch.setattr(folds, "GATHERED", 9)
    X, truth, _ = cloud(300)
    graph = LocalGraph.of_matrix(dense_affinity(X, 6))
    dealt, given = folds.take_turns(
        graph.runtime, graph.task(truth).plan, graph.with_labels(truth, truth >= 0)
    )
    found = graph.runtime.collect(dealt).joined(folds.Seeds)
    np.testing.assert_array_equal(given, np.bincount(truth))
    np.testing.assert_array_equal(found.label[np.argsort(graph.ids[found.vertex])], truth)
    np.testing.assert_allclose(np.bincount(found.turn % 5), 60, atol=8)
