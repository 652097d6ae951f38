"""Edges of any quality, beside features: they help as far as they can, and do no harm."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import sslspark
from sslspark.graph.mixture import HIGH_SHARE

ROWS, LABELS, CLASSES = 1_200, 160, 8
TRUTH = np.arange(ROWS) % CLASSES
X = np.random.default_rng(0).standard_normal((ROWS, CLASSES)) + 2.5 * np.eye(CLASSES)[TRUTH]
ANSWERS = {"classes": TRUTH.tolist(), "tags": [[f"tag {each}"] for each in TRUTH]}


def links(alike):
    """Four from each row. So large a share of them is sure to stay within its class."""
    random = np.random.default_rng(1)
    src, dst = np.arange(4 * ROWS) // 4, random.integers(ROWS, size=4 * ROWS)
    is_alike = random.random(len(src)) < alike
    return np.c_[src, np.where(is_alike, dst - TRUTH[dst] + TRUTH[src], dst)]


@cache
def share_and_accuracy(task, alike=None, labels=LABELS):
    truth = ANSWERS[task]
    label = truth[:labels] + [None] * (ROWS - labels)
    rows = pa.table({"id": np.arange(ROWS), "features": list(X), "label": label})
    with sslspark.run(rows, edges=None if alike is None else links(alike), task=task) as result:
        said = result.to_arrow().sort_by("id")["prediction"].to_pylist()
        is_right = [one == other for one, other in zip(said, truth, strict=True)]
        return result.manifest["edge_share"], np.mean(is_right[labels:])


@pytest.mark.parametrize("task", ANSWERS)
@pytest.mark.parametrize(("alike", "gain"), [(0, -0.01), (0.2, 0.02), (0.4, 0.07), (0.9, 0.15)])
def test_better_edges_gain_more_over_the_features_alone(task, alike, gain):
    assert share_and_accuracy(task, alike)[1] >= share_and_accuracy(task)[1] + gain


@pytest.mark.parametrize(("alike", "share"), [(0, 0), (0.2, 0), (0.9, HIGH_SHARE)])
def test_labels_follow_only_good_edges(alike, share):
    assert share_and_accuracy("classes", alike)[0] == share


@pytest.mark.parametrize(("alike", "gain"), [(0, 0), (0.3, 0), (0.7, 0.1), (1, 0.25)])
def test_with_one_label_a_class_the_features_tell_how_good_the_edges_are(alike, gain):
    share, accuracy = share_and_accuracy("classes", alike, CLASSES)
    assert share == pytest.approx(alike**3, abs=0.06)
    assert accuracy >= share_and_accuracy("classes", None, CLASSES)[1] + gain


def share_with(features, edges):
    label = TRUTH[:LABELS].tolist() + [None] * (ROWS - LABELS)
    rows = pa.table({"id": np.arange(ROWS), "features": list(features), "label": label})
    with sslspark.run(rows, edges=edges) as result:
        return result.manifest["edge_share"]


def test_both_graphs_are_tried_on_the_same_labels_though_one_could_afford_more(monkeypatch):
    monkeypatch.setattr("sslspark.evidence.plan.LEAST_COLUMNS", 1)
    monkeypatch.setattr("sslspark.evidence.plan.CHEAP_PRODUCTS", 600_000)
    assert [share_with(X, links(alike)) for alike in (0, 1)] == [0, HIGH_SHARE]


def test_labels_overrule_features_that_say_nothing_of_good_edges():
    assert share_with(np.random.default_rng(2).permutation(X), links(1)) == HIGH_SHARE


def test_labels_overrule_a_likeness_that_is_not_of_their_classes():
    place = np.random.default_rng(2).permutation(ROWS)
    town = np.eye(CLASSES)[TRUTH[np.argsort(place)]]
    assert share_with(np.c_[X, town], place[links(1)]) == 0
