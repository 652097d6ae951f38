"""Choose how widely to search, and measure the recall, on a sample of probes.

The probes' exact neighbours cost one pass over the points. For each such neighbour we can work
out the least slack at which the search would find it, so no trial search is needed. There are two
ways: the probe goes to the neighbour's cell, or the neighbour comes to the probe's.
"""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.graph.search import Near, Search
from sslspark.graph.shards import ShardMap
from sslspark.maths.arrays import Matrix, Vector, groups, scramble, spans
from sslspark.maths.distances import Pairs, best, separation
from sslspark.maths.index import Index, enough_slack
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, take, to_driver
from sslspark.store.format import Points

PROBES = 512
TRIED = 10  # of a probe's neighbours, about, have their slacks worked out
NUMBERS_AT_ONCE = 2**21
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
    centre: Matrix  # of its cell
    to_home: Vector  # the squared distance to its shard's nearest landmark
    gap: Vector
    unit: Vector
    bound: Vector


class Exact(NamedTuple):
    """Probes' neighbours in one shard, with the least slacks to go to each, and for it to come.

    They are NaN for a neighbour that is not tried.
    """

    probe: Vector
    d2: Vector
    for_shard: Matrix
    for_cell: Matrix


class Tuned(NamedTuple):
    """Searches that reach the aim, and each probe's true k-th squared distance."""

    one_way: Search  # for a new row, which no point comes to
    mutual: Search
    bounds: Vector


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
    return _probes_at(index, shard_map, shard, k, rows)


def _probes_at(index: Index, shard_map: ShardMap, shard: int, k: int, rows: Vector) -> Probes:
    X, cell = index.points[rows], index.cell_of(rows)
    at_home, _ = index.around(X, k, -np.inf, rows)
    to_home = shard_map.distance(X, shard)
    return Probes(np.full(len(X), shard), rows, cell, X, index.centres[cell], to_home, *at_home)


def tune(runtime: Runtime, search: Search, indexes: Messages, probes: Probes) -> Tuned:
    reports = runtime.collect(runtime.step(partial(_exact, search, probes), search.shards, indexes))
    exact, detours = reports.joined(Exact), reports.joined(Detours).slack
    true = best([Pairs(exact.probe, np.arange(len(exact.probe)), exact.d2)], search.k)
    bounds = true.bounds(len(probes.row), search.k)
    tried = true.col[~np.isnan(exact.for_cell[true.col, 0])]
    if not len(tried):
        return Tuned(search, search, bounds)

    def enough(ways: int) -> Search:
        needed = exact.for_shard[tried, :ways], exact.for_cell[tried, :ways]
        shard_slack, cell_slack = (max(each, 0) + ROUNDING for each in enough_slack(*needed, AIMED))
        waves = ceil(np.count_nonzero(detours <= shard_slack) / len(bounds) / VISITS_PER_WAVE)
        return replace(search, shard_slack=shard_slack, cell_slack=cell_slack, waves=waves)

    return Tuned(enough(ways=1), enough(ways=2), bounds)


def _exact(search: Search, probes: Probes, inbox: Inbox[Points]) -> Sends[Detours | Exact]:
    index, here, shard_map = Index(*inbox.one(Points)), inbox.partition, search.shard_map
    everywhere = np.full(len(probes.X), np.inf)
    found = index.search(probes.X, everywhere, (1 + ROUNDING) * probes.bound, search.k + 1)
    found = found.where((probes.shard[found.row] != here) | (probes.row[found.row] != found.col))

    slacks = np.full((2, len(found.row), 2), np.nan)
    tried = np.flatnonzero((scramble(found.col) >> 32) % search.k < TRIED)
    for span in spans(len(tried), NUMBERS_AT_ONCE // probes.X.shape[1]):
        row, col, _ = found.where(these := tried[span])
        askers, neighbours = take(probes, row), _probes_at(index, shard_map, here, search.k, col)
        slacks[:, these, 0] = _slacks(shard_map, askers, neighbours)
        slacks[:, these, 1] = _slacks(shard_map, neighbours, askers)
    yield to_driver(Exact(found.row, found.d2, *slacks))
    yield to_driver(Detours(_slack_to(shard_map, probes, here).astype(np.float32)))


def _slacks(shard_map: ShardMap, visitors: Probes, hosts: Probes) -> Matrix:
    """The least slacks at which each visitor goes to its host's shard, and opens its cell."""
    for_shard, each = np.zeros(len(hosts.row)), np.arange(len(hosts.row))
    for shard, these in groups(hosts.shard):
        for_shard[these] = _slack_to(shard_map, take(visitors, these), shard)
    for_cell = (separation(visitors.X, hosts.centre, each, each) - visitors.gap) / visitors.unit
    for_cell[(visitors.shard == hosts.shard) & (visitors.cell == hosts.cell)] = 0
    return np.array([for_shard, for_cell])


def _slack_to(shard_map: ShardMap, visitors: Probes, shard: int) -> Vector:
    farther = shard_map.distance(visitors.X, shard) - visitors.to_home
    return np.where(visitors.shard == shard, 0, farther / visitors.unit)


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
        own = slice(*np.searchsorted(vertices, starts[sender : sender + 2]))
        rows = (vertices[own] - starts[sender]).astype(np.int32)
        probed = np.isin(near.row, rows)
        bound = bounds[own][np.searchsorted(rows, near.row[probed])]
        found += int(np.sum(near.d2[probed] <= (1 + ROUNDING) * bound))
    yield to_driver(Hits(found))
