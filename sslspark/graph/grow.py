"""Write a stored graph again with more rows in it. The stored one is only read.

match     new rows meet the stored ids: a known row is checked, and then left out
settle    each shard takes its new points into its cells; an overfull one has all dealt afresh
relink    old neighbours are kept, and only the new points are searched for
"""

import logging
import uuid
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import structs

from sslspark.encoder.rows import store_axes
from sslspark.errors import InputError
from sslspark.graph import adjacency, arrivals, build, carrying, knn, points, relink, shards
from sslspark.graph.adjacency import NO_VERTEX, Members
from sslspark.graph.arrivals import Arrived, Claims, StoredRows
from sslspark.graph.points import InputStats, Invalid, Scanned
from sslspark.graph.recall import Probes
from sslspark.graph.relink import Heirs, Moves
from sslspark.graph.scanning import scan_features
from sslspark.graph.search import Search
from sslspark.graph.settling import Settling
from sslspark.graph.shards import Dealt, Draw, Sample, ShardMap
from sslspark.inputs import upgrade
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredGraph
from sslspark.progress import Stopwatch
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send
from sslspark.settings import MAX_ROWS, GraphSettings
from sslspark.store import manifests
from sslspark.store.format import (
    FINGERPRINT,
    VERTEX,
    Adjacency,
    GraphManifest,
    Landmarks,
    Points,
    Scale,
)
from sslspark.store.location import Location

log = logging.getLogger(__name__)

BYTES_PER_ID = 150
OVERFULL = 1.5  # of the rows that a shard is planned for
TUNED_EVERY = 1.1  # the search is tuned again when the rows pass a power of this
MANY_NEW = 1 / 8  # beyond this share of new points, searching for all of them costs less


class Growth(NamedTuple):
    """`moves` are saved Moves, at the old shard of each old vertex."""

    added: int
    known: int  # rows that the graph had already, with the same features
    moves: Messages


@dataclass(frozen=True)
class Grown:
    linked: knn.Linked
    known: int
    valid: int  # of the added rows


def add_rows(runtime: Runtime, graph: StoredGraph, rows: FeatureTable, folder: Location) -> Growth:
    """Seal a whole new graph in `folder`. The rows' features must be in the stored order."""
    stored, watch = graph.manifest, Stopwatch()
    with watch.stage("read", "reading features"):
        carried = carrying.with_rows(runtime, graph, rows)
        scanned, (_, stats, _) = scan_features(runtime, rows, graph.settings.metric, graph)
        rows_in_all = stored.rows + stats.rows
        _refuse_too_many(rows_in_all)
    with watch.stage("neighbours", f"linking {stats.valid:,} new rows to their neighbours"):
        shard_map = ShardMap.read(runtime, runtime.collect(graph.load(runtime, Landmarks)))
        stats = replace(stats, itemsize=shard_map.landmarks.itemsize)
        size = rows_in_all * BYTES_PER_ID + stats.valid * stats.row_bytes
        partitions, id_type = ceil(size / runtime.partition_bytes), carried.table.type_of("id")
        own = [name for name in ("id", VERTEX, FINGERPRINT) if name in graph.vertices.names]
        messages = runtime.scan(
            partial(arrivals.scan_stored, id_type, partitions),
            graph.vertices.only(own),
        )
        messages += runtime.map(partial(arrivals.deal_new, shard_map, id_type, partitions), scanned)
        messages, _ = runtime.save(messages, "rows")
        messages += graph.load(runtime, Adjacency, Points, Scale)
        growing = Growing(stored, graph.settings, shard_map, stats, id_type, partitions)
        size = knn.working_bytes(replace(stats, valid=rows_in_all), graph.settings.neighbors)
        built, grown = runtime.run(growing.run, messages, "graph", size, Grown)
        del scanned, messages
    with watch.stage("write_graph", "writing the graph"):
        moves, _ = runtime.save(built.only(Moves), "moves")
        build.write_tables(runtime, built, grown.linked.layout, carried.table, folder)
        runtime.store(built, folder, Adjacency, Points, Landmarks, Scale)
        runtime.keep(built, folder, Adjacency, Points)
        store_axes(rows, folder)
    manifest = structs.replace(
        stored,
        uid=uuid.uuid4().hex,
        runtime=runtime.NAME,
        rows=rows_in_all - grown.known,
        seconds=watch.seconds,
        columns=carried.columns,
        layout=grown.linked.layout,
        copies=stored.rows - stored.invalid + grown.valid - grown.linked.layout.vertices,
        recall=grown.linked.recall,
        slack=grown.linked.slack,
        waves=grown.linked.waves,
    )
    manifests.seal(manifest, folder)
    return Growth(stats.rows - grown.known, grown.known, moves)


def _refuse_too_many(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"a graph may have at most {MAX_ROWS:,} rows, but it would have {rows:,}. "
            "Start another with the newer rows."
        )


@dataclass(frozen=True)
class Growing:
    """`stats` are the new rows', which meet the stored ones in so many `partitions`."""

    stored: GraphManifest
    settings: GraphSettings
    shard_map: ShardMap
    stats: InputStats
    id_type: pa.DataType
    partitions: int

    def run(self, runtime: Runtime, messages: Messages) -> tuple[Messages, Grown]:
        old_starts = np.array(self.stored.layout.starts)
        matched, arrived = self._match(runtime, messages)
        settled, reports, count = self._settle(runtime, matched + messages.only(Points), arrived)
        starts = adjacency.vertex_starts(reports, count)
        moves = runtime.step(partial(relink.moves, old_starts, starts), count, settled)
        moves, _ = runtime.save(moves, "moves")
        share = 1 - old_starts[-1] / starts[-1]

        def updated(search: Search) -> Messages:
            old = messages.only(Adjacency, Scale) + moves.only(Heirs)
            kept = relink.kept_neighbours(runtime, old_starts, search, self.settings.sigma, old)
            return relink.updated(runtime, search, max(share, 0), settled, kept)

        slack, found = self.stored.slack, self.stored.recall
        if slack and found and Probes not in reports:
            k, waves = self.settings.neighbors, self.stored.waves
            search = Search(ShardMap.read(runtime, reports), starts, k, slack[0], slack[1], waves)
            near = updated(search)
            built, linked = knn.weigh(runtime, self.settings, search, settled, near, found)
        else:
            quick = updated if share <= MANY_NEW else None
            built, linked = knn.link(runtime, self.settings, count, settled, reports, quick)
        grown = Grown(linked, int(np.sum(arrived.known)), int(arrived.rows.sum()))
        return built + moves.only(Moves), grown

    def _match(self, runtime: Runtime, messages: Messages) -> tuple[Messages, Arrived]:
        """The stored Members, the Scanned rows that are new, and all that are Invalid."""
        layout, scaling = self.stored.layout, self.stored.scaling
        starts = np.array(layout.starts)
        work = partial(arrivals.match, self.shard_map, self.id_type, starts)
        matched, reports = runtime.save(runtime.step(work, self.partitions, messages), "matched")
        points.refuse_repeats(reports)
        arrivals.refuse_changes(reports)

        offset = np.linalg.norm(np.divide(scaling.centre, scaling.spread)) if scaling else 0
        rows = matched.only(StoredRows, Claims) + messages.only(Points)
        check = partial(arrivals.stored_members, starts, float(offset))
        members, claims = runtime.save(runtime.step(check, layout.shards, rows), "members")
        arrivals.refuse_changes(claims)
        return members + matched.only(Scanned, Invalid), reports.joined(Arrived)

    def _settle(
        self, runtime: Runtime, rows: Messages, arrived: Arrived
    ) -> tuple[Messages, Inbox, int]:
        """As `Settling.run`, and then the number of shards."""
        layout, k, added = self.stored.layout, self.settings.neighbors, int(arrived.rows.sum())
        stats = replace(self.stats, valid=layout.vertices + added)
        sizes = np.diff(layout.starts) + np.bincount(arrived.shard, arrived.rows, layout.shards)
        is_overfull = sizes[arrived.shard] > OVERFULL * shards.shard_rows(runtime, stats, k)
        shard_map, count, jump = self.shard_map, layout.shards, 0.0
        moving, staying = rows.only(Scanned), rows.only(Points, Members, Invalid)
        senders = max(count, self.partitions)

        wanted = shards.shard_count(runtime, stats, k)
        is_redealt = bool(is_overfull.any() or (added and wanted >= 2 * count))
        is_redealt |= upgrade.needs_new_index(self.stored)
        if is_redealt:
            log.debug("dealing the points into %d shards, in place of %d", wanted, count)
            count, unscaled = wanted, replace(self.settings, scale="none")

            def sample(draw: Draw) -> Messages:
                return runtime.step(partial(_sample, draw), senders, rows)

            shard_map, _, jump = shards.surveyed(runtime, sample, stats, unscaled, count)
            moving, staying = rows, rows.only()
        dealt = runtime.step(partial(_deal, shard_map, count), senders, moving.once())
        probing = is_redealt or self._is_due(added)
        valid = self.stored.rows - self.stored.invalid + added
        settling = Settling(shard_map, jump, count, k, valid, probing)
        return *settling.run(runtime, (dealt + staying).once()), count

    def _is_due(self, added: int) -> bool:
        """Whether to tune the search and measure its recall, which is a pass over all points."""
        before = self.stored.rows - self.stored.invalid
        marks = np.floor(np.log([before, before + added]) / np.log(TUNED_EVERY))
        return not self.stored.slack or marks[1] > marks[0]


def _sample(draw: Draw, inbox: Inbox[Scanned | Points]) -> Sends[Sample]:
    for rows in inbox.all(Scanned):
        yield from draw.sent(rows.X[keys.in_sample(rows.key, draw.share)])
    for X, _, _ in inbox.all(Points):
        yield from draw.sent(X[np.arange(0, len(X), 1 / min(draw.share, 1)).astype(int)])


def _deal(
    shard_map: ShardMap, count: int, inbox: Inbox[Scanned | Points | Members | Invalid]
) -> Sends[Dealt | Invalid]:
    """New rows, and any stored ones that are given, to their shards."""
    for rows in inbox.all(Scanned):
        former = np.full(len(rows.id), NO_VERTEX)
        yield from shards.deal(shard_map, Dealt.of(rows)._replace(former=former))
    if Points in inbox:
        own, X = inbox.one(Members), inbox.one(Points).points
        assert own.fingerprint is not None
        yield from shards.deal(shard_map, Dealt(own.id, own.fingerprint, own.point, X, own.former))
    for invalid in inbox.all(Invalid):
        yield send(inbox.partition % count, invalid)
