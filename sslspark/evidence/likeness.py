"""How often the user's own edges join like rows, measured on the features and with no label.

Say that a share h of the edges stay within a class, and the rest lead anywhere. Features tell of
the class only faintly, so two rows of one class have a mean cosine s that is far under 1. Then

    the two ends of an edge have a mean cosine of   h · s
    two rows that are linked to the same third      h² · s

and the ratio of these is h, however faint the features are. Heise (1969) parts a trait's stability
from its measure's reliability in the same way.
"""

from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.evidence import smoothing
from sslspark.maths.arrays import Matrix, Vector, group_sums, owner
from sslspark.maths.linear import Projection
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, to_driver
from sslspark.store.format import Adjacency, Layout, Points

EDGES = 2**16  # about so many are followed: all those of every so manyth vertex, a *centre*
AXES_ROWS = 1_024  # rough axes serve
BYTES_PER_EDGE = 30
CLEAR = 4.0  # standard errors, by which linked rows must be more alike than any two


class Centres(NamedTuple):
    """Those that have an edge, and their rows, of length 1."""

    vertex: Vector
    Z: Matrix


class Around(NamedTuple):
    """For some centres, the rows of one shard that are linked to them."""

    vertex: Vector
    weight: Vector  # of those edges in all
    Z: Matrix  # the rows' weighted mean
    twice: Vector  # the chance that two draws by weight give the same row


class Likeness(NamedTuple):
    share: float


def measure(runtime: Runtime, layout: Layout, dimensions: int, graph: Messages) -> float:
    """From the shards' own Adjacency and Points to h, or to 0 if the features show no likeness."""
    size = BYTES_PER_EDGE * layout.edges + 8 * dimensions * layout.vertices
    return runtime.run(partial(_measure, layout), graph, "likeness", size, float)[1]


def _measure(layout: Layout, runtime: Runtime, graph: Messages) -> tuple[Messages, float]:
    projection = smoothing.axes(runtime, layout, ceil(layout.vertices / AXES_ROWS), graph)
    sums = runtime.step(partial(_sums, layout, projection), layout.shards, graph)
    found, reports = runtime.save(runtime.step(_ratio, 1, sums), "ratio")
    return found, float(reports.one(Likeness).share) if Likeness in reports else 0.0


def _sums(
    layout: Layout, projection: Projection, inbox: Inbox[Adjacency | Points]
) -> Sends[Centres | Around]:
    """Edges go both ways, so a shard knows which of its rows are linked to any centre."""
    X, first = inbox.one(Points).points, layout.starts[inbox.partition]
    W, step = inbox.one(Adjacency), ceil(layout.edges / EDGES)
    own = np.arange(-first % step, len(X), step)
    if len(own := own[np.diff(W.indptr)[own] > 0]):
        yield send(0, Centres(first + own, smoothing.of_unit_length(projection(X[own]))))

    if not len(links := np.flatnonzero(W.indices % step == 0)):
        return
    centres, centre = np.unique(W.indices[links], return_inverse=True)
    rows, row = np.unique(owner(W.indptr, links), return_inverse=True)
    Z, weight = smoothing.of_unit_length(projection(X[rows])), np.bincount(centre, W.data[links])
    share = W.data[links] / weight[centre]
    mean = sparse.csr_array((share, (centre, row))) @ Z
    yield send(0, Around(centres, weight, mean, np.bincount(centre, share**2)))


def _ratio(inbox: Inbox[Centres | Around]) -> Sends[Likeness]:
    centres, parts = inbox.joined(Centres), inbox.joined(Around)
    centre, count = np.searchsorted(centres.vertex, parts.vertex), len(centres.vertex)
    share = parts.weight / np.bincount(centre, parts.weight)[centre]
    around = group_sums(parts.Z, centre, count, share)
    twice = np.bincount(centre, share**2 * parts.twice, count)
    yield to_driver(Likeness(_share(centres.Z, around, twice)))


def _share(own: Matrix, around: Matrix, twice: Vector) -> float:
    """From each centre's row, its neighbours' mean, and the chance to draw one of them twice."""
    mean = around.mean(axis=0)  # what any two rows have in common is no likeness
    own, around = own - own.mean(axis=0), around - mean
    one_step = np.sum(own * around, axis=1)
    if one_step.mean() <= CLEAR * one_step.std() / np.sqrt(len(own)):
        return 0.0
    # The square of a mean is the mean over all pairs. Those of a row with itself are left out.
    two_steps = np.sum(around**2) - twice.sum() * (1 - mean @ mean)
    two_steps /= max(np.sum(1 - twice), 1)
    # A cosine is at most 1, so h is at least h · s. That is all we know where paths are few.
    return float(np.clip(two_steps / one_step.mean(), one_step.mean(), 1))
