"""The compiled extra trees, against scikit-learn's and against a plain walk down their nodes."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor

from sslspark.maths import forest
from sslspark.maths.forest import Forest

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((600, 19)).astype(np.float32)
Y = np.c_[np.sin(2 * X[:, 0]), (X[:, 3] > 0) & (X[:, 18] > 0), np.zeros(600)]


@pytest.fixture(autouse=True)
def checks_bounds(monkeypatch):
    monkeypatch.setattr("sslspark.maths.kernels.CHECKS_BOUNDS", True)


def test_it_estimates_as_scikit_learns_does():
    ours = Forest.grow(X[:150], Y[:150], 200, 150)(X[150:])
    theirs, again = (
        ExtraTreesRegressor(200, random_state=seed).fit(X[:150], Y[:150]).predict(X[150:])
        for seed in (0, 1)
    )
    assert np.square(ours - theirs).mean() < 2 * np.square(again - theirs).mean()


def test_a_row_gets_the_mean_of_its_leaves(monkeypatch):
    monkeypatch.setattr(forest, "ROWS_AT_ONCE", 25)
    grown = Forest.grow(X[:60], Y[:60], 3, 40)
    column, threshold, child = grown.nodes
    value = sparse.csr_array(grown.values[::-1], (len(child), 3)).toarray()

    def leaf(node, row):
        following = child[node] + (row[column[node]] > threshold[node])
        return value[node] if following == node else leaf(following, row)

    expected = [np.mean([leaf(root, row) for root in grown.roots], axis=0) for row in X[:61]]
    np.testing.assert_allclose(grown(X[:61]), expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e38, 1e300])
def test_trees_grow_until_a_leaf_has_one_label_or_one_row(scale):
    """No first split of an exclusive or gains anything. The last two rows are copies."""
    rows = scale * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1], [1, 1]])
    grown = Forest.grow(rows, np.c_[[0, 1, 1, 0, 0.5]], 4, 5)
    np.testing.assert_allclose(grown(rows).ravel(), [0, 1, 1, 0.25, 0.25], atol=1e-6)
    assert len(Forest.grow(rows, np.full((5, 1), 0.3), 4, 5).nodes.child) == 4


def test_rows_that_differ_in_their_last_bit_are_parted():
    rows = np.float32([[2**30], [2**30 + 2**7]])
    np.testing.assert_array_equal(Forest.grow(rows, np.eye(2), 16, 2)(rows), np.eye(2))


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_damaged_features_grow_no_more_nodes_than_there_is_room_for(odd):
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.3, odd, X[0])[:40]
    np.testing.assert_allclose(Forest.grow(rows, np.eye(40), 16, 40)(rows).sum(axis=1), 1, 1e-5)


def test_its_size_does_not_grow_with_the_classes():
    grown = Forest.grow(X, np.eye(600), 4, 600)
    assert len(grown.values.data) == 4 * 600
    np.testing.assert_array_equal(grown(X), np.eye(600))


def test_columns_that_are_as_good_are_used_alike():
    grown = Forest.grow(np.repeat([[0.0], [1.0]], 4, axis=1), np.eye(2), 200, 2)
    assert np.bincount(grown.nodes.column[grown.roots]).max() < 75


@pytest.mark.parametrize("field", ["column", "child", "indptr", "indices"])
def test_a_damaged_node_is_refused(field, monkeypatch):
    monkeypatch.setattr("sslspark.maths.kernels.CHECKS_BOUNDS", False)
    grown = Forest.grow(X[:60], Y[:60], 3, 40)
    (grown.nodes._asdict() | grown.values._asdict())[field][:] = 10**6
    with pytest.raises(IndexError, match="damaged"):
        grown(X)
