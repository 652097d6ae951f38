"""Choose how widely to search, and measure the recall, on a sample of probes.

The probes' exact neighbours cost one pass over the points. For each such neighbour we can work
out the least slack at which the search would find it, so no trial search is needed.
"""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.graph.search import Near, Search
from sslspark.graph.shards import ShardMap
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.distances import Pairs, best, separation
from sslspark.maths.index import Index, enough_slack
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, to_driver
from sslspark.store.format import Points

PROBES = 512
PROMISED = 0.95
AIMED = 0.965  # three standard errors of the sample above the promise
VISITS_PER_WAVE = 4  # shards that a query searches, its own among them
ROUNDING = 1e-3
GOLDEN = (5**0.5 - 1) / 2  # its multiples' fractions are spread evenly


class Probes(NamedTuple):
    """Some stored points, and what each knows after searching its home cell."""

    shard: Vector
    row: Vector
    cell: Vector
    X: Matrix
    to_home: Vector  # the squared distance to its shard's nearest landmark
    gap: Vector
    unit: Vector
    bound: Vector


class Exact(NamedTuple):
    """Probes' neighbours in one shard, with the least slacks at which each would be found."""

    probe: Vector
    d2: Vector
    for_shard: Vector
    for_cell: Vector


class Detours(NamedTuple):
    """The least slack at which each probe would visit one shard."""

    slack: Vector


class Hits(NamedTuple):
    found: int


def own_probes(index: Index, shard_map: ShardMap, shard: int, k: int, share: float) -> Probes:
    """This shard's share of the probes, spread evenly over its cells."""
    rounding = shard * GOLDEN % 1  # a probe for each shard would cost shards × rows
    count = min(len(index.points), ceil(PROBES * share - rounding))
    rows = ((np.arange(count) + 0.5) * len(index.points) / max(count, 1)).astype(np.int32)
    X = index.points[rows]
    start, _ = index.around(X, k, -np.inf, rows)
    to_home = shard_map.distance(X, shard)
    return Probes(np.full(count, shard), rows, index.cell_of(rows), X, to_home, *start)


def tune(
    runtime: Runtime, search: Search, indexes: Messages, probes: Probes
) -> tuple[Search, Vector]:
    """The search with slacks that reach the aim, and each probe's true k-th squared distance."""
    reports = runtime.collect(runtime.step(partial(_exact, search, probes), search.shards, indexes))
    exact = reports.joined(Exact)
    true = best([Pairs(exact.probe, np.arange(len(exact.probe)), exact.d2)], search.k)
    bounds = true.bounds(len(probes.row), search.k)
    if not len(true.col):
        return search, bounds
    slacks = enough_slack(exact.for_shard[true.col], exact.for_cell[true.col], AIMED)
    shard_slack, cell_slack = (max(slack, 0) + ROUNDING for slack in slacks)
    visits = np.count_nonzero(reports.joined(Detours).slack <= shard_slack)
    waves = ceil(visits / len(bounds) / VISITS_PER_WAVE)
    return replace(search, shard_slack=shard_slack, cell_slack=cell_slack, waves=waves), bounds


def _exact(search: Search, probes: Probes, inbox: Inbox[Points]) -> Sends[Detours | Exact]:
    index, at_home = Index(*inbox.one(Points)), probes.shard == inbox.partition
    everywhere = np.full(len(probes.X), np.inf)
    found = index.search(probes.X, everywhere, (1 + ROUNDING) * probes.bound, search.k + 1)
    itself = at_home[found.row] & (probes.row[found.row] == found.col)
    found = found.where(~itself)

    unit = probes.unit
    for_shard = (search.shard_map.distance(probes.X, inbox.partition) - probes.to_home) / unit
    for_shard[at_home] = 0
    to_cell = separation(probes.X, index.centres, found.row, index.cell_of(found.col))
    for_cell = (to_cell - probes.gap[found.row]) / unit[found.row]
    for_cell[at_home[found.row] & (index.cell_of(found.col) == probes.cell[found.row])] = 0
    yield to_driver(Detours(for_shard.astype(np.float32)))
    yield to_driver(Exact(found.row, found.d2, for_shard[found.row], for_cell))


def measure(
    runtime: Runtime, search: Search, near: Messages, probes: Probes, bounds: Vector
) -> float:
    """The share of the probes' true neighbours that were found. A tie counts as found."""
    known = np.isfinite(bounds)
    vertices = (search.starts[probes.shard] + probes.row)[known]
    if not known.any():
        return 1.0
    work = partial(_hits, search.starts, vertices, bounds[known])
    hits = runtime.collect(runtime.step(work, search.shards, near)).all(Hits)
    return float(sum(each.found for each in hits) / (search.k * len(vertices)))


def _hits(starts: Vector, vertices: Vector, bounds: Vector, inbox: Inbox[Near]) -> Sends[Hits]:
    found = 0
    for sender, near in inbox.by_sender(Near):
        vertex = starts[sender] + near.row
        probed = np.isin(vertex, vertices)
        bound = bounds[np.searchsorted(vertices, vertex[probed])]
        found += int(np.sum(near.d2[probed] <= (1 + ROUNDING) * bound))
    yield to_driver(Hits(found))
