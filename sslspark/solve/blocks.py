"""Cut a graph into blocks: ranges of vertices whose share of a solve one task can hold.

                 columns: own vertices | from block 0 | from block 2
    block 1's rows of P:  [   inner    |    halo 0    |    halo 2    ]

A block's halo is the other blocks' rows that its edges point to. How large that is depends on the
graph's shape, so blocks are weighed once they are cut, and cut finer if one is too heavy.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.graph.adjacency import borders, leaving
from sslspark.maths.arrays import Matrix, Vector, groups, owner
from sslspark.maths.product import Sparse, transitions
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take, to_driver
from sslspark.settings import MAX_BLOCKS
from sslspark.store.format import Adjacency, Layout

log = logging.getLogger(__name__)

NONE = -1
BLOCK_PARTITIONS = 4  # a block's working memory, in units of the runtime's `partition_bytes`
LARGEST_BLOCK = 2**31  # less than this travels in one Arrow batch, whose limit is 2 GiB
WORTH_A_CORE = 2**23
UNEVEN = 1.5  # how far over its budget a block may be, before all are cut again
UNSEEN_EDGE = 1e-10  # of a row's degree: conjugate gradients in float64 cannot resolve less


class Seeds(NamedTuple):
    """Labelled vertices, each with its class and its place in the deal into folds."""

    vertex: Vector
    label: Vector
    fold: Vector
    weight: Vector | None = None  # of a guess; 0 for a label among guesses

    def of_each(self, vertices: int) -> tuple[Vector, Vector]:
        """Every vertex's label and place in the deal, or NONE."""
        seeds = self if self.weight is None else take(self, self.weight == 0)
        label, deal = np.full((2, vertices), NONE, np.int32)
        label[seeds.vertex], deal[seeds.vertex] = seeds.label, seeds.fold
        return label, deal


class Slice(NamedTuple):
    """The rows of W that one shard gives to one block. `counts` are their numbers of edges."""

    counts: Vector
    indices: Vector
    data: Vector


class Block(NamedTuple):
    """A block's rows of P, over the columns [own vertices | halo]."""

    indptr: Vector
    indices: Vector
    data: Vector


class Range(NamedTuple):
    """A block's first vertex, and its vertices' degrees."""

    first: int
    degree: Vector


class Border(NamedTuple):
    """The rows of this block that are in another's halo."""

    block: int
    rows: Vector


class Start(NamedTuple):
    """Scores to start some vertices from."""

    vertex: Vector
    G: Matrix


class Weight(NamedTuple):
    """A block's bytes while it is being solved."""

    size: int


@dataclass(frozen=True)
class Cut:
    """How to cut a graph for a solve of so many `columns`: into `count` blocks, if that is given.

    Unless the walk is `damped`, rows tied to one another and barely to the rest would take for ever
    to fill. They lose the edges that their sums cannot see, and so are unreached.
    """

    layout: Layout
    columns: int
    dtype: type
    damped: bool
    count: int | None

    def size(self, edges: int, vertices: int, halo: int = 0) -> int:
        """Edges as stored and as cut, the solver's arrays, and rows that are sent or received."""
        itemsize = np.dtype(self.dtype).itemsize
        own, foreign = (7, 2) if self.damped else (13, 6)  # arrays that hold such a row
        return (20 + 2 * itemsize) * edges + itemsize * self.columns * (
            own * vertices + foreign * halo
        )


class Blocks(NamedTuple):
    messages: Messages
    starts: Vector  # each block's first vertex, and then the number of vertices
    dtype: type


def cut(runtime: Runtime, how: Cut, graph: Messages) -> Blocks:
    """From the shards' Adjacency, Seeds and any Start.

    Unless told how many: blocks of bounded size, and the same number for each core.
    """
    layout, budget = how.layout, BLOCK_PARTITIONS * runtime.partition_bytes
    size = how.size(layout.edges, layout.vertices)
    cores = min(runtime.cores, ceil(size / WORTH_A_CORE))
    count = max(how.count or cores * ceil(size / budget / cores), ceil(size / LARGEST_BLOCK))
    limit = LARGEST_BLOCK if how.count else min(UNEVEN * budget, LARGEST_BLOCK)
    before = np.inf
    while True:
        starts = np.unique(layout.vertices * np.arange(count + 1) // count)
        sliced = runtime.step(
            partial(_slice, np.array(layout.starts), starts), layout.shards, graph
        )
        blocks = runtime.step(partial(_block, how, starts), len(starts) - 1, sliced)
        blocks, reports = runtime.save(blocks, "blocks")
        heaviest = max(each.size for each in reports.all(Weight))
        is_hub = heaviest > 0.9 * before  # one vertex's edges cannot be divided
        if heaviest <= limit or is_hub or count >= MAX_BLOCKS:
            break
        before, count = heaviest, min(count * ceil(heaviest / limit), MAX_BLOCKS)
    if how.count and count > how.count:
        log.info("solving in %d blocks, since %d would be too large", count, how.count)
    return Blocks(blocks, starts, how.dtype)


def _slice(shard_starts: Vector, starts: Vector, inbox: Inbox) -> Iterator[Message]:
    first, end = shard_starts[inbox.partition : inbox.partition + 2]
    W = inbox.one(Adjacency)
    first_block, last_block = owner(starts, np.array([first, end - 1]))
    for block in range(first_block, last_block + 1):
        low, high = max(starts[block], first) - first, min(starts[block + 1], end) - first
        edges = slice(W.indptr[low], W.indptr[high])
        yield send(block, Slice(np.diff(W.indptr[low : high + 1]), W.indices[edges], W.data[edges]))
    rows: list[Seeds | Start] = [*inbox.all(Seeds), *inbox.all(Start)]
    for body in rows:
        for block, these in groups(owner(starts, body.vertex)):
            yield send(block, take(body, these))


def _block(how: Cut, starts: Vector, inbox: Inbox) -> Iterator[Message]:
    first, end = starts[inbox.partition : inbox.partition + 2].tolist()
    counts, vertices, weights = inbox.joined(Slice)
    W, sent = Adjacency(np.r_[0, np.cumsum(counts)].astype(np.int32), vertices, weights), 0
    for block, rows in borders(W, starts, inbox.partition):
        sent += len(rows)
        yield send(inbox.partition, Border(block, rows))

    away = leaving(W, first, end)
    halo, place = np.unique(vertices[away], return_inverse=True)
    indices = vertices - np.int32(first)
    indices[away] = end - first + place
    P, degree = transitions(Sparse(*W), how.dtype)
    if not how.damped:
        seen = np.where(P < UNSEEN_EDGE, 0, weights)
        P, degree = transitions(Sparse(W.indptr, W.indices, seen), how.dtype)
    # The answer does not depend on the unit of the degrees, but overflow does.
    degree = np.where(degree > 0, degree / how.layout.most_degree, 1.0)
    yield send(inbox.partition, Block(W.indptr, indices, P))
    yield send(inbox.partition, Range(first, degree))
    yield send(inbox.partition, own_seeds(inbox, first))
    yield from (send(inbox.partition, start) for start in inbox.all(Start))
    yield to_driver(Weight(how.size(len(P), end - first, len(halo) + sent)))


def own_seeds(inbox: Inbox, first: int) -> Seeds:
    """A partition's seeds, with vertices counted from its first."""
    seeds = inbox.joined(Seeds) if Seeds in inbox else Seeds(*np.empty((3, 0), np.int32))
    return seeds._replace(vertex=seeds.vertex - first)
