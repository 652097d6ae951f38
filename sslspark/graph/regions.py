"""Share out a graph that was dealt by hash, so that most edges stay within a shard.

    grow    labels spread from random seeds, each vertex taking its neighbours' commonest
    rank    one task orders the regions that result, from the counts of edges between them
    place   the regions, end to end, are cut into shards of equal load

A vertex that no seed reaches takes the least number around it, so small pieces stay whole too.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.graph.adjacency import borders, row_of_each
from sslspark.maths.arrays import Vector, rank_in_run, scramble
from sslspark.maths.communities import heaviest, ordering
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, scatter, send, take, to_driver
from sslspark.store.format import Adjacency

REGIONS_PER_SHARD, MOST_REGIONS, LEAST_VERTICES = 256, 2**19, 8
ROUNDS_AT_ONCE, MOST_ROUNDS = 4, 24
SETTLED = 0.02  # of the vertices may still be changing a provisional label
STRONGEST = 16  # the links that a region keeps for the ranking
UNSEEDED = -1  # the region of all provisional labels


class Local(NamedTuple):
    """A shard's edges, as places among the vertices that it hears of. Its own begin at `offset`."""

    indptr: Vector
    places: Vector
    offset: int


class Heard(NamedTuple):
    """The vertices that a shard has, or has edges to, ascending."""

    vertex: Vector


class Border(NamedTuple):
    shard: int
    rows: Vector


class Allegiance(NamedTuple):
    """Of the sender's vertices that the receiver hears of: a seed, or else −1 − a vertex."""

    label: Vector


class Changing(NamedTuple):
    vertices: int


class Between(NamedTuple):
    """Edges from one region to another. A region's load is its count to itself."""

    src: Vector
    dst: Vector
    edges: Vector


class Ranked(NamedTuple):
    """Each region, ascending, takes up `width` of the shards from `first`, both in fractions."""

    region: Vector
    first: Vector
    width: Vector


class Placed(NamedTuple):
    """The new shard of each of a shard's vertices, and of the far end of each of its edges."""

    shard: Vector
    far_shard: Vector


def place(runtime: Runtime, starts: Vector, linked: Messages) -> Messages:
    """From Adjacency to Placed."""
    regions = Regions(starts)
    shards = regions.shards
    begun, _ = runtime.save(runtime.step(regions.begin, shards, linked), "begun")
    labels, fixed = begun.only(Allegiance), begun.only(Local, Border)
    with runtime.cached(fixed, shards) as edges:
        for done in range(0, MOST_ROUNDS, ROUNDS_AT_ONCE):
            for number in range(done, done + ROUNDS_AT_ONCE):
                labels = runtime.step(partial(regions.grow, number), shards, labels, edges)
            labels, reports = runtime.save(labels, f"labels-{done}")
            if np.sum(reports.joined(Changing).vertices) <= SETTLED * starts[-1]:
                break
    between = runtime.step(_strongest, shards, runtime.step(regions.count, shards, labels + fixed))
    ranked = runtime.collect(runtime.step(regions.rank, 1, between)).one(Ranked)
    return runtime.step(partial(regions.cut, ranked), shards, labels + begun.only(Local, Heard))


def _uniform(numbers: Vector, salt: int = 0) -> Vector:
    return scramble(scramble(numbers) + np.uint64(salt)) / 2.0**64


@dataclass(frozen=True)
class Regions:
    starts: Vector

    @property
    def shards(self) -> int:
        return len(self.starts) - 1

    def _vertices(self, shard: int) -> Vector:
        return np.arange(*self.starts[shard : shard + 2], dtype=np.int32)

    def begin(self, inbox: Inbox[Adjacency]) -> Sends[Local | Heard | Border | Allegiance]:
        W, here = inbox.one(Adjacency), inbox.partition
        own = self._vertices(here)
        heard, places = np.unique(np.r_[own, W.indices], return_inverse=True)
        yield send(here, Local(W.indptr, places[len(own) :].astype(np.int32), int(places[0])))
        yield send(here, Heard(heard))
        sides = [Border(*each) for each in borders(W, self.starts, here)]
        yield from (send(here, side) for side in sides)
        wanted = min(REGIONS_PER_SHARD * self.shards, MOST_REGIONS)
        is_seed = _uniform(own) < min(wanted / self.starts[-1], 1 / LEAST_VERTICES)
        yield from _tell(here, sides, np.where(is_seed, own, -1 - own))

    def grow(
        self, number: int, inbox: Inbox[Local | Border | Allegiance]
    ) -> Sends[Allegiance | Changing]:
        """Of the vertices that have a seed's label, half keep it, or two could swap for ever."""
        (indptr, places, offset), heard = inbox.one(Local), inbox.joined(Allegiance).label
        own, far, row = heard[offset : offset + len(indptr) - 1], heard[places], row_of_each(indptr)
        label = own.copy()
        unseeded = own[row] < 0
        np.maximum.at(label, row[unseeded], far[unseeded])

        chooses = (own < 0) | (_uniform(self._vertices(inbox.partition), number + 1) < 0.5)
        counted, shape = (far >= 0) & chooses[row], (len(own), self.starts[-1])
        votes = sparse.csr_array((np.ones(counted.sum()), (row[counted], far[counted])), shape)
        is_own = votes.indices == own[row_of_each(votes.indptr)]
        commonest = heaviest(votes.indptr, votes.indices, votes.data + is_own / 2)
        label[commonest >= 0] = commonest[commonest >= 0]
        yield from _tell(inbox.partition, inbox.all(Border), label)
        if (number + 1) % ROUNDS_AT_ONCE == 0:
            yield to_driver(Changing(int(np.count_nonzero((own < 0) & (label != own)))))

    def count(self, inbox: Inbox[Local | Allegiance]) -> Sends[Between]:
        (indptr, places, offset), heard = inbox.one(Local), inbox.joined(Allegiance).label
        heard = np.maximum(heard, UNSEEDED)
        own = heard[offset : offset + len(indptr) - 1]
        src, dst = own[row_of_each(indptr)], heard[places]
        apart = (src != dst) & (src != UNSEEDED) & (dst != UNSEEDED)
        edges = np.r_[np.ones(apart.sum()), np.diff(indptr) + 1]
        between = _summed(Between(np.r_[src[apart], own], np.r_[dst[apart], own], edges))
        return scatter(between.src % self.shards, between)

    def rank(self, inbox: Inbox[Between]) -> Sends[Ranked]:
        between = inbox.joined(Between)
        loads = _summed(take(between, between.src == between.dst))
        links = take(between, between.src != between.dst)
        ends = np.searchsorted(loads.src, links.src), np.searchsorted(loads.src, links.dst)
        W = sparse.csr_array((links.edges, ends), shape=(len(loads.src),) * 2)
        order = ordering(W.maximum(W.T).tocsr(), loads.edges)
        width = loads.edges * self.shards / loads.edges.sum()
        first = np.empty(len(order))
        first[order] = np.cumsum(width[order]) - width[order]
        yield to_driver(Ranked(loads.src, first, width))

    def cut(self, ranked: Ranked, inbox: Inbox[Local | Heard | Allegiance]) -> Sends[Placed]:
        """A region that spans shards, as one around a hub may, is dealt among them by hash."""
        (indptr, places, offset), label = inbox.one(Local), inbox.joined(Allegiance).label
        piece = np.where(label < 0, -1 - label, inbox.one(Heard).vertex)
        region = np.searchsorted(ranked.region, np.maximum(label, UNSEEDED))
        position = ranked.first[region] + ranked.width[region] * _uniform(piece, MOST_ROUNDS + 1)
        shard = np.clip(position.astype(np.int32), 0, self.shards - 1)
        yield send(inbox.partition, Placed(shard[offset : offset + len(indptr) - 1], shard[places]))


def _tell(here: int, sides: list[Border], label: Vector) -> Sends[Allegiance]:
    yield send(here, Allegiance(label))
    yield from (send(side.shard, Allegiance(label[side.rows])) for side in sides)


def _summed(between: Between) -> Between:
    """Each pair once, ascending."""
    pair = (between.src.astype(np.int64) + 1) << 32 | (between.dst.astype(np.int64) + 1)
    _, first, place = np.unique(pair, return_index=True, return_inverse=True)
    return take(between, first)._replace(edges=np.bincount(place, between.edges))


def _strongest(inbox: Inbox[Between]) -> Sends[Between]:
    """A region's load is its largest count, so it is among those kept."""
    between = _summed(inbox.joined(Between))
    between = take(between, np.lexsort((-between.edges, between.src)))
    _, region = np.unique(between.src, return_inverse=True)
    yield send(0, take(between, rank_in_run(region) <= STRONGEST))
