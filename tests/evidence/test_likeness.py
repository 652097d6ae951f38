"""The share of edges that stay within a class, found with no label."""

import numpy as np
import pyarrow as pa
import pytest

import sslspark
from sslspark.evidence import likeness
from sslspark.graph import shards

ROWS, CLASSES = 3_000, 6
TRUTH = np.arange(ROWS) % CLASSES
X = np.random.default_rng(0).standard_normal((ROWS, 12)) + 2 * np.eye(CLASSES, 12)[TRUTH] + 50


def links(alike, step=0):
    """Three from each row. So large a share of them leads to the class that is `step` on."""
    random = np.random.default_rng(1)
    src, dst = np.arange(3 * ROWS) // 3, random.integers(ROWS, size=3 * ROWS)
    aimed = dst - TRUTH[dst] + (TRUTH[src] + step) % CLASSES
    return np.c_[src, np.where(random.random(len(src)) < alike, aimed, dst)]


@pytest.fixture
def measured(monkeypatch):
    found, measure = [], likeness.measure

    def noted(*args):
        found.append(measure(*args))
        return found[-1]

    def run(edges):
        label = [0, 1] + [None] * (ROWS - 2)
        rows = pa.table({"id": np.arange(ROWS), "features": list(X), "label": label})
        with sslspark.run(rows, edges=edges):
            return found.pop()

    monkeypatch.setattr(likeness, "measure", noted)
    return run


@pytest.mark.parametrize("alike", [0.4, 0.8])
def test_it_is_found_from_some_edges_across_shards(measured, alike, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_ROWS", 700)
    monkeypatch.setattr(likeness, "EDGES", 2 * ROWS)
    assert measured(links(alike)) == pytest.approx(alike, abs=0.08)


def test_weights_count_only_beside_those_of_the_same_row(measured):
    """No edge joins the two halves, and squares of the lighter weights would come to 0."""
    src, dst = links(0.4).T
    dst = dst % (ROWS // 2) + (is_light := src >= ROWS // 2) * (ROWS // 2)
    even, uneven = (
        measured(pa.table({"src": src, "dst": dst, "weight": np.where(is_light, light, 1.0)}))
        for light in (1.0, 1e-200)
    )
    assert uneven == pytest.approx(even)


def test_edges_that_join_opposites_have_none(measured):
    assert measured(links(1, step=3)) == 0


@pytest.mark.parametrize("pairs", [1, ROWS // 2])
def test_lone_pairs_give_no_more_than_their_own_likeness(measured, pairs):
    assert 0 <= measured(np.argsort(TRUTH, kind="stable").reshape(-1, 2)[:pairs]) < 0.5
