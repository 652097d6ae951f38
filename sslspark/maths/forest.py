"""Extremely randomised regression trees, as scikit-learn's `ExtraTreesRegressor` grows them.

A node draws one threshold for each column, between its rows' least and greatest value there, and
keeps the one that most lowers the squared error of Y. It is a leaf once its rows all have one Y.

Here a vector of columns is tried at once, and Y's zeros are skipped. That takes a tenth of
scikit-learn's time, whose import alone would outlast the rest of a small fit.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sslspark.maths.arrays import Matrix, Vector, spans
from sslspark.maths.kernels import kernel
from sslspark.maths.product import Sparse
from sslspark.maths.symbols import (
    Array,
    Lanes,
    Value,
    Variable,
    below,
    extent,
    filled,
    least,
    loop,
    most,
    repeat,
    when,
    where,
)

LANES = 16  # columns that are tried at once
TIE = 1e-4  # of a gain: among columns so nearly as good, each tree has favourites of its own
ROUNDING = 1e-12  # of the sum of Y's squares: a node with less error has one Y
ROWS_AT_ONCE = 1_024
ABREAST = 8  # rows that go down a tree together, since each step waits for memory


class Nodes(NamedTuple):
    """A row goes on to `child`, or to the node after that if its `column` is over the `threshold`.

    A child comes after its parent. A leaf is its own child, and its threshold is infinite.
    """

    column: Vector
    threshold: Vector
    child: Vector


class Forest(NamedTuple):
    roots: Vector
    nodes: Nodes
    values: Sparse  # each leaf's mean Y, by node. A leaf has few of the classes, however many
    outputs: int

    @classmethod
    def grow(cls, X: Matrix, Y: Matrix, count: int, most_rows: int) -> "Forest":
        """So many trees, each on some of the rows."""
        X = np.pad(_single(X), [(0, 0), (0, -X.shape[1] % LANES)])
        entries, random = sparse.csr_array(Y, dtype=np.float32), np.random.default_rng(0)
        samples = (random.permutation(len(X))[:most_rows] for _ in range(count))
        trees, values = zip(*(_tree(X, entries, rows, random) for rows in samples), strict=True)
        roots = np.cumsum([0, *(len(tree.child) for tree in trees[:-1])])
        for tree, root in zip(trees, roots, strict=True):
            tree.child[:] += root
        nodes = Nodes(*map(np.concatenate, zip(*trees, strict=True)))
        V = sparse.vstack(values, "csr")
        return cls(roots, nodes, Sparse(V.indptr, V.indices, V.data), Y.shape[1])

    def __call__(self, X: Matrix) -> Matrix:
        """The mean value of each row's leaves."""
        sums = np.zeros((len(X), self.outputs), np.float32)
        for rows in spans(len(X), ROWS_AT_ONCE):
            _descend(self.roots, self.nodes, self.values, _single(X[rows]), sums[rows])
        return np.divide(sums, len(self.roots), out=sums)


def _single(X: Matrix) -> Matrix:
    if X.dtype != np.float32:
        X = X.clip(np.finfo(np.float32).min, np.finfo(np.float32).max)
    return np.ascontiguousarray(X, np.float32)


class _Growing(NamedTuple):
    """What the kernel works with, for one tree."""

    X: Any
    Y: Any
    rows: Any  # node i has `rows[first[i] : end[i]]`
    first: Any
    end: Any
    draws: Any  # from 0 to 1: for each split in turn, where each column's threshold lies
    favour: Any  # of each column's gain
    totals: Any  # of Y's columns, in the node at hand
    mean: Any
    sums: Any  # the totals over the threshold, for a vector of columns
    thresholds: Any
    gains: Any


def _tree(
    X: Matrix, Y: sparse.csr_array, rows: Vector, random: np.random.Generator
) -> tuple[Nodes, sparse.csr_array]:
    room, columns, outputs = 2 * len(rows), X.shape[1], Y.shape[1]
    growing = _Growing(
        X,
        Sparse(Y.indptr, Y.indices, Y.data),
        rows,
        first=np.zeros(room, np.int32),
        end=np.full(room, len(rows), np.int32),
        draws=random.random((len(rows), columns), np.float32),
        favour=1 + TIE * random.random(columns, np.float32),
        totals=np.empty(outputs),
        mean=np.empty(outputs, np.float32),
        sums=np.empty((outputs, LANES), np.float32),
        thresholds=np.empty(columns, np.float32),
        gains=np.empty(columns, np.float32),
    )
    leaves = Nodes(
        column=np.zeros(room, np.int32),
        threshold=np.full(room, np.inf, np.float32),
        child=np.arange(room, dtype=np.int32),
    )
    entries = np.diff(Y.indptr)[rows].sum()
    indices, data = np.empty(entries, np.int32), np.empty(entries, np.float32)
    _grow(growing, leaves, Sparse(indptr := np.zeros(room, np.int32), indices, data))
    count = 1 + 2 * np.sum(leaves.threshold < np.inf)
    values = sparse.csr_array((data, indices, indptr[: count + 1]), (count, outputs))
    return Nodes(*(field[:count] for field in leaves)), values


@kernel
def _grow(tree: _Growing, nodes: Any, values: Any) -> None:
    """Each leaf in turn is split if it can be, and its children join the end of the line."""
    node, count, entry = Variable(0), Variable(1), Variable(0)
    for _ in repeat(lambda: node < count):  # noqa: B023
        first, end = tree.first[node], tree.end[node]
        with when(_is_mixed(tree, first, end)):
            best = Variable(0)
            for column in loop(0, tree.X.shape[1], LANES):
                _try(tree, first, end, count / 2, Lanes(column, LANES))
            for column in loop(1, tree.X.shape[1]):
                best.set(where(tree.gains[column] > tree.gains[best], column, best))
            with when(tree.gains[best] >= 0):
                nodes.column[node], nodes.child[node] = best, count
                nodes.threshold[node] = threshold = tree.thresholds[best]
                middle = _divide(tree, first, end, best, threshold)
                tree.first[count], tree.end[count] = first, middle
                tree.first[count + 1], tree.end[count + 1] = middle, end
                count += 2
        with when(nodes.child[node] == node):
            for output in loop(0, tree.mean.shape[0]):
                with when(tree.mean[output] != 0):
                    values.indices[entry], values.data[entry] = output, tree.mean[output]
                    entry += 1
        node += 1
        values.indptr[node] = entry


def _is_mixed(tree: _Growing, first: Value, end: Value) -> Value:
    """Whether these rows differ in Y. It also works out their `mean`."""
    Y, mean, squares, explained = tree.Y, tree.mean, Variable(0.0), Variable(0.0)
    for output in loop(0, mean.shape[0]):
        tree.totals[output] = 0
    for row in (tree.rows[place] for place in loop(first, end)):
        for entry in loop(Y.indptr[row], Y.indptr[row + 1]):
            y = Y.data[entry].astype(np.float64)
            tree.totals[Y.indices[entry]] += y
            squares += y * y
    for output in loop(0, mean.shape[0]):
        mean[output] = own = tree.totals[output] / (end - first)
        explained += own * tree.totals[output]
    return squares - explained > squares * ROUNDING


def _try(tree: _Growing, first: Value, end: Value, split: Value, columns: Lanes) -> None:
    """The threshold and the gain of each of these columns. One that parts no rows gains −1."""
    X, Y, mean, each, zeros = (
        tree.X,
        tree.Y,
        tree.mean,
        Lanes(0, LANES),
        filled(0, LANES, np.float32),
    )
    low, high = (Variable(X.row(tree.rows[first])[columns]) for _ in range(2))
    for row in (tree.rows[place] for place in loop(first, end)):
        low.set(least(low, X.row(row)[columns]))
        high.set(most(high, X.row(row)[columns]))
    draw = tree.draws.row(split)[columns]
    drawn = low - low * draw + high * draw
    # Rounding must leave a row on either side, since there is room for only so many nodes.
    tree.thresholds[columns] = threshold = where((low < drawn) & (drawn < high), drawn, low)

    over, squares = Variable(zeros), Variable(zeros)
    for output in loop(0, mean.shape[0]):
        tree.sums.row(output)[each] = zeros
    for row in (tree.rows[place] for place in loop(first, end)):
        is_over = where(X.row(row)[columns] > threshold, 1, zeros)
        over += is_over
        for entry in loop(Y.indptr[row], Y.indptr[row + 1]):
            tree.sums.row(Y.indices[entry])[each] += is_over * Y.data[entry]
    for output in loop(0, mean.shape[0]):
        excess = tree.sums.row(output)[each] - over * mean[output]
        squares += excess * excess
    pairs = over * (end - first) - over * over
    tree.gains[columns] = where(pairs > 0, squares / pairs * tree.favour[columns], -1)


def _divide(tree: _Growing, first: Value, end: Value, column: Value, threshold: Value) -> Value:
    """Put the rows that are over the threshold last, and give the place where they begin."""
    middle = Variable(first)
    for place in loop(first, end):
        row = tree.rows[place]
        with when(tree.X.row(row)[column] <= threshold):
            tree.rows[place], tree.rows[middle] = tree.rows[middle], row
            middle += 1
    return middle


@kernel
def _descend(roots: Array, nodes: Any, values: Any, X: Array, sums: Array) -> None:
    """Add up the values of each row's leaves. Rows that get no farther are all at their leaves."""
    count = least(nodes.child.shape[0], least(nodes.column.shape[0], nodes.threshold.shape[0]))
    entries = least(values.indices.shape[0], values.data.shape[0])

    def following(node: Value, row: Array) -> Value:
        x = row[below(nodes.column[below(node, count)], X.shape[1])]
        return nodes.child[node] + where(nodes.threshold[node] < x, 1, 0)

    def add(leaf: Value, own: Array) -> None:
        for entry in loop(*extent(values.indptr, below(leaf, count), entries)):
            own[below(values.indices[entry], sums.shape[1])] += values.data[entry]

    for tree in loop(0, roots.shape[0]):
        for first in loop(0, X.shape[0], ABREAST):
            rows = [least(first + i, X.shape[0] - 1) for i in range(ABREAST)]
            features = [X.row(row) for row in rows]
            at, before = [Variable(roots[tree]) for _ in rows], Variable(-1)
            for _ in repeat(lambda: sum(at) > before):  # noqa: B023
                before.set(sum(at))
                for node, row in zip(at, features, strict=True):
                    node.set(following(node, row))
            for i, node in enumerate(at):
                with when(first + i < X.shape[0]):
                    add(node, sums.row(first + i))
