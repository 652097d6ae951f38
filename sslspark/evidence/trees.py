"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), on a table's own columns.

They suit a label that turns on a few columns and their thresholds, which a distance over all
columns drowns. scikit-learn grows them. They are kept as arrays, so a run stores no pickle.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from sslspark.evidence.estimates import Estimator
from sslspark.evidence.member import COLUMNS, TrainingSet
from sslspark.maths.arrays import NONE, Matrix, Vector, spans

TREES = 64
MOST_LABELS = 1_000  # that one tree is grown on
ROWS_AT_ONCE = 1_024


class Forest(NamedTuple):
    """All the trees' nodes. A row goes to a node's second child if it is over the threshold."""

    roots: Vector
    column: Vector
    threshold: Vector
    children: Matrix  # NONE at a leaf
    value: Matrix  # the mean Y of the node's labels
    means: Vector


class ExtraTrees(Estimator[Forest]):
    STATE: ClassVar = Forest
    NAME: ClassVar = "extra trees"
    reads = COLUMNS

    def fit(self, training: TrainingSet) -> Forest:
        from sklearn.tree import ExtraTreeRegressor

        X, Y, random = _single(training.Z[training.labelled]), training.Y, np.random.RandomState(0)
        trees = []
        for _ in range(TREES):
            some = random.permutation(len(X))[:MOST_LABELS]
            grower = ExtraTreeRegressor(random_state=random)
            trees.append(grower.fit(X[some], Y[some], check_input=False).tree_)

        counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *counts[:-1]])
        children = np.concatenate([np.c_[t.children_left, t.children_right] for t in trees])
        return Forest(
            roots=roots,
            column=np.concatenate([tree.feature for tree in trees]),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            children=np.where(children < 0, NONE, children + np.repeat(roots, counts)[:, None]),
            value=np.concatenate([tree.value[:, :, 0] for tree in trees], dtype=np.float32),
            means=Y.mean(axis=0),
        )

    def estimates(self, state: Forest, Z: Matrix) -> Matrix:
        leaves = (_leaves(state, _single(Z[rows])) for rows in spans(len(Z), ROWS_AT_ONCE))
        return np.concatenate([state.value.take(each, axis=0).mean(axis=0) for each in leaves])


def _leaves(forest: Forest, X: Matrix) -> Matrix:
    """Where each row ends, with a line for each tree. All go down a level at a time."""
    leaf = np.repeat(forest.roots, len(X))
    first_cell = np.tile(np.arange(len(X)) * X.shape[1], len(forest.roots))
    is_split, walking, node = forest.children[:, 0] != NONE, np.arange(len(leaf)), leaf
    while len(going := np.flatnonzero(is_split[node])):
        walking, node = walking[going], node[going]
        is_over = X.take(first_cell[walking] + forest.column[node]) > forest.threshold[node]
        leaf[walking] = node = forest.children.take(2 * node + is_over)
    return leaf.reshape(-1, len(X))


def _single(X: Matrix) -> Matrix:
    """In float32, as scikit-learn compares them."""
    most = np.finfo(np.float32).max
    return np.ascontiguousarray(X.clip(-most, most), np.float32)
