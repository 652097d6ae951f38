"""The stored features of a few vertices."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, to_driver
from sslspark.store.format import Points

WIDEST = 512  # wider rows are projected to so many features at random, which keeps their distances


class Features(NamedTuple):
    vertex: Vector
    X: Matrix


def fetch(runtime: Runtime, starts: list[int], points: Messages, vertices: Vector) -> Matrix:
    """The features of these vertices, in their order."""
    found = runtime.step(partial(_features, starts, np.unique(vertices)), len(starts) - 1, points)
    vertex, X = runtime.collect(found).joined(Features)
    return X[np.searchsorted(vertex, vertices)]


def _features(starts: list[int], vertices: Vector, inbox: Inbox[Points]) -> Sends[Features]:
    first, points = starts[inbox.partition], inbox.one(Points).points
    own = vertices[(vertices >= first) & (vertices < first + len(points))]
    X = points[own - first]
    if X.shape[1] > WIDEST:
        X = X @ np.random.default_rng(0).standard_normal((X.shape[1], WIDEST), np.float32)
    yield to_driver(Features(own, X))
