"""The neighbour graph, from scanned points to weighted, symmetric edges."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.errors import InputError
from sslspark.graph import adjacency, recall, shards
from sslspark.graph.adjacency import Degrees, EdgeReport, Members
from sslspark.graph.points import InputStats, Invalid
from sslspark.graph.search import Near, Search, find_neighbours
from sslspark.graph.settling import Settling
from sslspark.graph.shards import ShardMap
from sslspark.maths import weights
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, to_driver
from sslspark.settings import GraphSettings
from sslspark.store.format import Adjacency, Landmarks, Layout, Points, Scale, Scaling

log = logging.getLogger(__name__)

EXACT_ROWS = 20_000


@dataclass(frozen=True)
class Linked:
    """How the search went. `slack` is None if it was exact."""

    layout: Layout
    recall: float
    slack: list[float] | None
    waves: int
    scaling: Scaling | None = None


class Halves(NamedTuple):
    """Entries of W / 2 or of Wᵀ / 2, in the receiver's rows."""

    row: Vector
    col: Vector
    weight: Vector


class Spacing(NamedTuple):
    """A shard's median distance from a point to its nearest neighbour."""

    distance: float


def working_bytes(stats: InputStats, k: int) -> int:
    """About how much memory the whole of `build` takes in one process."""
    return stats.valid * (6 * stats.row_bytes + 120 * k)


def build(
    stats: InputStats, settings: GraphSettings, runtime: Runtime, scanned: Messages
) -> tuple[Messages, Linked]:
    """From a scan to what a graph stores, and what its tables are written from."""
    k = settings.neighbors
    count = shards.shard_count(runtime, stats, k)
    survey = shards.survey(runtime, scanned, stats, settings, count)
    deal = partial(shards.deal_points, survey, settings.metric == "cosine", count)
    settling = Settling(survey.shard_map, survey.jump, count, k, stats.valid)
    settled, reports = settling.run(runtime, runtime.map(deal, scanned.once()).once())
    log.debug("indexed %s rows; shards: %d", f"{stats.valid:,}", count)
    built, linked = link(runtime, settings, count, settled, reports)
    return built, replace(linked, scaling=survey.scaling)


def link(
    runtime: Runtime,
    settings: GraphSettings,
    count: int,
    settled: Messages,
    reports: Inbox,
    quick: Callable[[Search], Messages] | None = None,
) -> tuple[Messages, Linked]:
    """From `count` settled shards. A `quick` way to their neighbours is tried before the search."""
    starts, indexes = adjacency.vertex_starts(reports, count), settled.only(Points)
    search = Search(ShardMap.read(runtime, reports), starts, settings.neighbors, np.inf, np.inf)
    if settings.exact or starts[-1] <= EXACT_ROWS:
        search = replace(search, waves=ceil(count / recall.VISITS_PER_WAVE))
        near, found = quick(search) if quick else find_neighbours(runtime, search, indexes), 1.0
    else:
        probes = reports.joined(recall.Probes)
        search, near, found = _approximate(runtime, search, indexes, probes, quick)
    log.debug("found %d neighbours a row, with recall %.3f", search.k, found)

    return weigh(runtime, settings, search, settled, near, found)


def weigh(
    runtime: Runtime,
    settings: GraphSettings,
    search: Search,
    settled: Messages,
    near: Messages,
    found: float,
) -> tuple[Messages, Linked]:
    """From neighbours, of which this share were `found`, to the graph."""
    starts, count, scales = search.starts, search.shards, near.only(Scale)
    linked = runtime.step(
        partial(_weigh, starts, settings.sigma), count, near.only(Near).once() + scales
    )
    linked = runtime.step(partial(_assemble, starts), count, linked.once())
    linked, reports = runtime.save(linked, "edges")
    _refuse_narrow(settings.sigma, reports)
    built = linked + scales + settled.only(Points, Landmarks, Members, Invalid)
    slack = [search.shard_slack, search.cell_slack] if np.isfinite(search.cell_slack) else None
    facts = Linked(adjacency.layout(reports, starts), found, slack, search.waves)
    return adjacency.with_names(runtime, starts, built), facts


def _approximate(
    runtime: Runtime,
    search: Search,
    indexes: Messages,
    probes: recall.Probes,
    quick: Callable[[Search], Messages] | None,
) -> tuple[Search, Messages, float]:
    """Also gives the search that a new row needs, which is the one that the graph keeps."""
    one_way, mutual, bounds = recall.tune(runtime, search, indexes, probes)
    while True:
        near = quick(one_way) if quick else find_neighbours(runtime, mutual, indexes)
        found = recall.measure(runtime, search, near.only(Near), probes, bounds)
        if found >= recall.PROMISED or (np.isinf(mutual.cell_slack) and not quick):
            return one_way, near, found
        log.info("recall is %.3f: searching more widely", found)
        if not quick:
            one_way, mutual = _wider(one_way), _wider(mutual)
        quick = None


def _wider(search: Search) -> Search:
    slack = 2 * max(search.shard_slack, search.cell_slack) + 0.5
    slack = slack if slack < 100 else np.inf
    return replace(search, shard_slack=slack, cell_slack=slack)


def _weigh(
    starts: Vector, sigma: float | None, inbox: Inbox[Scale | Near]
) -> Sends[Spacing | Halves]:
    """(W + Wᵀ) / 2: each end of a link gets half of its weight."""
    scale, here = inbox.joined(Scale), np.int32(starts[inbox.partition])
    own_sigma = scale.sigma[np.argsort(scale.row)]
    yield send(inbox.partition, Spacing(np.median(scale.closest) if len(scale.row) else np.nan))
    for sender, near in inbox.by_sender(Near):
        if sigma:
            half = weights.gaussian(near.d2, sigma) / 2
        else:
            half = weights.locally_scaled(near.d2, near.sigma, own_sigma[near.point]) / 2
        yield send(inbox.partition, Halves(near.point, np.int32(starts[sender]) + near.row, half))
        yield send(sender, Halves(near.row, here + near.point, half))


def _assemble(
    starts: Vector, inbox: Inbox[Spacing | Halves]
) -> Sends[Adjacency | Degrees | EdgeReport | Spacing]:
    shape = starts[inbox.partition + 1] - starts[inbox.partition], starts[-1]
    W = sparse.csr_array(shape, dtype=np.float32)  # a graph of one vertex has no edges
    if Halves in inbox:
        row, col, weight = inbox.joined(Halves)
        W = sparse.csr_array((weight, (row, col)), shape=shape)
        yield to_driver(inbox.one(Spacing))
    yield from adjacency.adjacency_messages(inbox.partition, W)


def _refuse_narrow(sigma: float | None, reports: Inbox) -> None:
    if sigma and Spacing in reports:
        typical = np.median(reports.joined(Spacing).distance)
        if weights.gaussian(np.array(typical**2), sigma) <= weights.FIXED_FLOOR:
            raise InputError(
                f"--sigma must be near the distance between neighbours, about {typical:.3g} here, "
                f"but it is {sigma:g} and every weight would be 0. Raise it, or leave it out."
            )
