"""More rows of one class: their order, and about how many there are.

Two columns are spread: the class's labels, and all the others. F is (I − αS)⁻¹Y, in units of one
label, so the rules here hold for a graph of any size. The rows that it ranks first are then put in
order by their features too, which see past a row's nearest neighbours.
"""

from collections.abc import Sequence
from math import ceil, floor

import numpy as np

from sslspark.maths.arrays import NONE, Matrix, Vector, rank_in_run, scramble
from sslspark.maths.linear import FARTHEST

HIT, MISS = 0, 1  # the columns
ALPHA = 0.9
GUESS = 0.25  # what a guess of the class counts for, beside a label
ELSEWHERE = 0.3  # of a miss, that every row starts with: most rows are not of a rare class
# Few labels leave open where a class ends, so it is counted narrowly, as is likeliest, and widely.
EDGES = 0.4, 0.1, 0.01  # of the score among the labels: where it is taken to end
LEADS = 2, 2, 1  # times over, by which it must outweigh the misses
SHARPNESS = 3

SHORTLIST, EXAMPLES = 500, 250  # rows that features put in order, and sources of each column
BACKGROUND, BACKGROUND_WEIGHT = 200, 0.3  # random rows, which are taken for misses
RIDGE = 0.5
SPREADING_WEIGHT = 0.15  # of the log of likeness, beside the regression


def sources(label: Vector, wanted: int) -> tuple[Vector, Vector]:
    """The column and the value of each labelled vertex. A label of NONE marks a guessed one."""
    is_miss = (label != wanted) & (label != NONE)
    return np.where(is_miss, MISS, HIT), np.where(label == NONE, GUESS, 1.0)


def in_labels(G: Matrix, degree: Vector) -> Matrix:
    """F, from what a solve of spreading gives. A rough one may leave a score just under 0."""
    return np.maximum(G, 0) * (np.sqrt(degree, dtype=G.dtype) / (1 - ALPHA))[:, None]


def likeness(F: Matrix) -> Vector:
    """By which rows are ranked: the part of what reaches each that comes from the class."""
    return F[:, HIT] / (F.sum(axis=1) + ELSEWHERE)


def examples(vertex: Vector, column: Vector) -> Vector:
    """The places of some sources of each column. Those of a whole are among its parts'."""
    order = np.lexsort((scramble(vertex), column))
    return order[rank_in_run(column[order]) < EXAMPLES]


def background(vertices: int) -> Vector:
    return np.random.default_rng(0).choice(vertices, min(BACKGROUND, vertices // 10 + 1), False)


def with_features(like: Vector, X: Matrix, column: Vector, value: Vector) -> Vector:
    """A better score than `likeness` alone, by kernel ridge regression.

    X has the rows to score, then the examples with this `column` and `value`, then the background.
    """
    known = len(like) + len(column)
    X = X - np.median(X[known:], axis=0)
    unit = np.median(np.linalg.norm(X[known:].astype(float), axis=1)) or 1.0
    X = np.clip(X / unit, -FARTHEST, FARTHEST).astype(np.float32)
    squares, seen = np.square(X).sum(axis=1), slice(len(like), None)
    K = 1 + np.exp(-np.maximum(squares[:, None] + squares[seen] - 2 * X @ X[seen].T, 0))
    weight = np.r_[value, np.full(len(X) - known, BACKGROUND_WEIGHT)]
    is_hit = np.r_[column == HIT, np.zeros(len(X) - known)]
    coefficients = np.linalg.solve(K[seen] + np.diag(RIDGE / weight), is_hit)
    return K[: len(like)] @ coefficients + SPREADING_WEIGHT * np.log(like + 1e-4)


def among_hits(F: Matrix, degree: Vector, value: Vector) -> Vector:
    """What their neighbours give the sources of the class, in the units of `counts`."""
    return (F[:, HIT] - value) / (ALPHA * np.sqrt(degree))


def usual(among: Vector) -> float:
    """The median of `among_hits`. With no source of the class, no row is of it."""
    return max(float(np.median(among)), 0.0) if len(among) else np.inf


def counts(F: Matrix, degree: Vector, usual: float) -> Vector:
    """How many of these rows are of the class: at least, most likely, and at most.

    A row is, roughly, where the class outweighs the misses and has not faded to its edge.
    """
    hit, miss = (F / np.sqrt(degree)[:, None]).T.astype(float)
    bars = (lead * miss + edge * usual for lead, edge in zip(LEADS, EDGES, strict=True))
    odds = ((hit / np.maximum(bar, 1e-30)) ** SHARPNESS for bar in bars)
    return np.array([np.sum(each / (1 + each)) for each in odds])


def roughly(rows: Sequence[float]) -> tuple[int, tuple[int, int]]:
    """From `counts` to the likeliest and its range. Two digits are more than they are known to."""
    least, likeliest, most = (float(f"{each:.2g}") for each in rows)
    return round(likeliest), (floor(least), ceil(most))
