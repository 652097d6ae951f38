"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), on a table's own columns.

They suit a label that turns on a few columns and their thresholds, which a distance over all
columns drowns. scikit-learn grows them. They are kept as arrays, so a run stores no pickle.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from sslspark.evidence.estimates import Estimator
from sslspark.evidence.member import COLUMNS, TrainingSet
from sslspark.maths.arrays import NONE, Matrix, Vector, spans
from sslspark.maths.kernels import kernel
from sslspark.maths.symbols import Array, Value, Variable, below, least, loop, most, repeat, where

TREES = 64
MOST_LABELS = 1_000  # that one tree is grown on
ROWS_AT_ONCE = 1_024
ABREAST = 8  # rows that go down a tree together, since each step waits for memory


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
    """Where each row ends, with a line for each tree."""
    _descend(forest, X, leaves := np.empty((len(forest.roots), len(X)), np.int32))
    return leaves


@kernel
def _descend(forest: Any, X: Array, leaves: Array) -> None:
    """A child comes after its parent, so a row that gets no farther is at its leaf."""
    nodes = least(
        forest.children.shape[0], least(forest.column.shape[0], forest.threshold.shape[0])
    )

    def child(node: Value, row: Value) -> Value:
        column = below(most(forest.column[below(node, nodes)], 0), X.shape[1])
        return forest.children.row(node)[where(forest.threshold[node] < X.row(row)[column], 1, 0)]

    for tree in loop(0, leaves.shape[0]):
        for first in loop(0, X.shape[0], ABREAST):
            rows = [least(first + i, X.shape[0] - 1) for i in range(ABREAST)]
            at, before = [Variable(forest.roots[tree]) for _ in rows], Variable(NONE)
            for _ in repeat(lambda: sum(at) > before):  # noqa: B023
                before.set(sum(at))
                for node, row in zip(at, rows, strict=True):
                    node.set(most(child(node, row), node))
            for node, row in zip(at, rows, strict=True):
                leaves.row(tree)[row] = node


def _single(X: Matrix) -> Matrix:
    """In float32, as scikit-learn compares them."""
    most = np.finfo(np.float32).max
    return np.ascontiguousarray(X.clip(-most, most), np.float32)
