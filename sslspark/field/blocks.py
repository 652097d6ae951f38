"""Cut a graph into blocks: ranges of vertices whose share of a solve one task can hold.

                 columns: own vertices | from block 0 | from block 2
    block 1's rows of P:  [   inner    |    halo 0    |    halo 2    ]

A block's halo is the other blocks' rows that its edges point to. How large that is depends on the
graph's shape, so blocks are weighed once they are cut, and cut finer if one is too heavy.
"""

import logging
from dataclasses import dataclass
from functools import partial
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from sslspark.field.problem import Method, Range
from sslspark.field.sources import LINE_COLUMNS
from sslspark.graph.adjacency import borders, leaving
from sslspark.maths.arrays import Vector, owner
from sslspark.maths.product import Sparse, transitions
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, to_driver
from sslspark.settings import MAX_BLOCKS
from sslspark.store.format import Adjacency, Layout

log = logging.getLogger(__name__)

SLICE_SCORES = 2**26  # that are solved together, on a large graph
BLOCK_PARTITIONS = 4  # a block's working memory, in units of the runtime's `partition_bytes`
LARGEST_BLOCK = 2**31  # less than this travels in one Arrow batch, whose limit is 2 GiB
WORTH_A_CORE = 2**23
UNEVEN = 1.5  # how far over its budget a block may be, before all are cut again
UNSEEN_EDGE = 1e-10  # of a row's degree: conjugate gradients in float64 cannot resolve less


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


class Border(NamedTuple):
    """The rows of this block that are in another's halo."""

    block: int
    rows: Vector


class Weight(NamedTuple):
    """A block's bytes while it is being solved."""

    size: int


@dataclass(frozen=True)
class Cut:
    """How to cut a graph for solves of up to so many `columns`, into `count` blocks if given.

    Unless the method is damped, rows tied to one another and barely to the rest would take for ever
    to fill. They lose the edges that their sums cannot see, and so are unreached.
    """

    layout: Layout
    method: Method
    columns: int
    count: int | None = None

    @property
    def dtype(self) -> type:
        """float32 where its seven digits are enough, since it halves every message."""
        is_enough = (
            self.method.momentum
            and self.method.tolerance >= 5e-5
            and self.method.alpha <= 0.999
            and self.layout.most_degree <= 1e12 * self.layout.least_weight
            and self.layout.most_edges <= 5_000
        )
        return np.float32 if is_enough else np.float64

    def size(self, edges: int, vertices: int, halo: int = 0) -> int:
        """Edges as stored and as cut, the solver's arrays, and rows that are sent or received."""
        itemsize = np.dtype(self.dtype).itemsize
        own, foreign = (7, 2) if self.method.momentum else (13, 6)  # arrays that hold such a row
        scores = self.columns * (own * vertices + foreign * halo)
        return (20 + 2 * itemsize) * edges + itemsize * scores

    @property
    def task_bytes(self) -> float:
        """What one task needs to solve alone. It may not, if the user asked for several blocks."""
        return inf if (self.count or 1) > 1 else self.size(self.layout.edges, self.layout.vertices)


def slice_width(layout: Layout, columns: int) -> int:
    """How many columns to solve at once. With any for the rest, they fill whole lines."""
    lines = round(SLICE_SCORES / layout.vertices / LINE_COLUMNS)
    width = LINE_COLUMNS * int(np.clip(lines, 2, 32))
    return width - (columns > width)


def cut(runtime: Runtime, how: Cut, edges: Messages) -> tuple[Messages, Vector]:
    """The blocks, and each one's first vertex followed by the number of vertices.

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
        sliced = runtime.step(partial(_slice, layout, starts), layout.shards, edges)
        blocks = runtime.step(partial(_block, how, starts), len(starts) - 1, sliced)
        blocks, reports = runtime.save(blocks, "blocks")
        heaviest = max(each.size for each in reports.all(Weight))
        is_hub = heaviest > 0.9 * before  # one vertex's edges cannot be divided
        if heaviest <= limit or is_hub or count >= MAX_BLOCKS:
            break
        before, count = heaviest, min(count * ceil(heaviest / limit), MAX_BLOCKS)
    if how.count and count > how.count:
        log.info("solving in %d blocks, since %d would be too large", count, how.count)
    return blocks, starts


def _slice(layout: Layout, starts: Vector, inbox: Inbox[Adjacency]) -> Sends[Slice]:
    first, end = layout.starts[inbox.partition : inbox.partition + 2]
    W = inbox.one(Adjacency)
    first_block, last_block = owner(starts, np.array([first, end - 1]))
    for block in range(first_block, last_block + 1):
        low, high = max(starts[block], first) - first, min(starts[block + 1], end) - first
        edges = slice(W.indptr[low], W.indptr[high])
        yield send(block, Slice(np.diff(W.indptr[low : high + 1]), W.indices[edges], W.data[edges]))


def _block(how: Cut, starts: Vector, inbox: Inbox[Slice]) -> Sends[Block | Range | Border | Weight]:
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
    if not how.method.momentum:
        seen = np.where(P < UNSEEN_EDGE, 0, weights)
        P, degree = transitions(Sparse(W.indptr, W.indices, seen), how.dtype)
    # The answer does not depend on the unit of the degrees, but overflow does.
    degree = np.where(degree > 0, degree / how.layout.most_degree, 1.0)
    yield send(inbox.partition, Block(W.indptr, indices, P))
    yield send(inbox.partition, Range(first, degree))
    yield to_driver(Weight(how.size(len(P), end - first, len(halo) + sent)))
