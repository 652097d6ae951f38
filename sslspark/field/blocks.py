"""Cut a graph into blocks: ranges of vertices whose share of a solve one task can hold.

                 columns: own vertices | from block 0 | from block 2
    block 1's rows of P:  [   inner    |    halo 0    |    halo 2    ]

A block's halo is the other blocks' rows that its edges point to. How large that is depends on the
graph's shape, so blocks are weighed once they are cut, and cut finer if one is too heavy.

Where an exchange costs far more than a round, a block also gets the edges of those rows, its
*ghosts*, and takes two rounds for each exchange. Its halo then reaches one edge farther:

                 columns: own vertices |    ghosts    | the rest of the halo
          its own rows:   [   inner    |    border    |                      ]
      its ghosts' rows:   [   border   |    inner     |        border        ]
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from sslspark.errors import InputError
from sslspark.field.problem import Method, Range
from sslspark.field.sources import LINE_COLUMNS
from sslspark.graph.adjacency import as_matrix, borders, leaving
from sslspark.maths.arrays import Vector, groups, owner
from sslspark.maths.product import Sparse, transitions
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, to_driver
from sslspark.settings import MAX_BLOCKS
from sslspark.store.format import Adjacency, Layout

log = logging.getLogger(__name__)

SLICE_SCORES = 2**26  # that are solved together, on a large graph
BLOCK_PARTITIONS = 4  # a block's working memory, in units of the runtime's `partition_bytes`
LARGEST_BLOCK = 2**31  # less than this travels in one Arrow batch, whose limit is 2 GiB
WORTH_A_CORE = 2**23
UNEVEN = 1.5  # how far over its budget a block may be, before all are cut again
GHOST_EDGES = 1.0  # of a block's mean own: with more, ghosts cost as much traffic as they spare
SIDE_BY_SIDE = 3  # how far over its budget a block may be, to solve several problems at once
UNSEEN_EDGE = 1e-10  # of a row's degree: conjugate gradients in float64 cannot resolve less


class Slice(NamedTuple):
    """The rows of W that one shard gives to one block. `counts` are their numbers of edges."""

    counts: Vector
    indices: Vector
    data: Vector


class Ghosts(NamedTuple):
    """Likewise, the rows that are another block's but have edges to this one."""

    vertex: Vector
    counts: Vector
    indices: Vector
    data: Vector


class GhostEdges(NamedTuple):
    """How many edges the Ghosts from one shard would bring to each of some blocks."""

    block: Vector
    edges: Vector


class Block(NamedTuple):
    """A block's rows of P and then its ghosts', over the columns [own vertices | halo]."""

    indptr: Vector
    indices: Vector
    data: Vector


class Border(NamedTuple):
    """The rows of this block that are another's ghosts, and those in the rest of its halo."""

    block: int
    ghosts: Vector
    rows: Vector


class Weight(NamedTuple):
    """A block's bytes while it is being solved."""

    size: int


@dataclass(frozen=True)
class Division:
    """Block i has the vertices from `starts[i]` to `starts[i + 1]`."""

    starts: Vector
    reach: int  # rounds for each exchange: 2 if the blocks have ghosts
    room: int  # the most columns that they can solve side by side

    @property
    def count(self) -> int:
        return len(self.starts) - 1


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

    def columns_within(self, size: float) -> int:
        """How many columns the whole graph could have in so many bytes."""
        edges, scores = self.size(self.layout.edges, 0), self.size(0, self.layout.vertices)
        return int(self.columns * (size - edges) / scores)

    @property
    def task_bytes(self) -> float:
        """What one task needs to solve alone. It may not, if the user asked for several blocks."""
        return inf if (self.count or 1) > 1 else self.size(self.layout.edges, self.layout.vertices)


def slice_width(layout: Layout, columns: int) -> int:
    """How many columns to solve at once. With any for the rest, they fill whole lines."""
    lines = round(SLICE_SCORES / layout.vertices / LINE_COLUMNS)
    width = LINE_COLUMNS * int(np.clip(lines, 2, 32))
    return width - (columns > width)


def cut(runtime: Runtime, how: Cut, edges: Messages) -> tuple[Messages, Division]:
    """Unless told how many: blocks of bounded size, and the same number for each core."""
    layout, budget = how.layout, BLOCK_PARTITIONS * runtime.partition_bytes
    size = how.size(layout.edges, layout.vertices)
    cores = min(runtime.cores, ceil(size / WORTH_A_CORE))
    count = max(how.count or cores * ceil(size / budget / cores), ceil(size / LARGEST_BLOCK))
    limit = LARGEST_BLOCK if how.count else min(UNEVEN * budget, LARGEST_BLOCK)
    may_have_ghosts = how.method.momentum and runtime.takes_stages(how.task_bytes)
    count, before = min(count, MAX_BLOCKS), np.inf
    while True:
        starts = np.unique(layout.vertices * np.arange(count + 1) // count)
        has_ghosts = may_have_ghosts and _ghosts_are_few(runtime, layout, starts, edges)
        sliced = runtime.step(partial(_slice, layout, starts, has_ghosts), layout.shards, edges)
        blocks = runtime.step(partial(_block, how, starts), len(starts) - 1, sliced)
        blocks, reports = runtime.save(blocks, "blocks")
        heaviest = max(each.size for each in reports.all(Weight))
        is_hub = heaviest > 0.9 * before  # one vertex's edges cannot be divided
        if heaviest <= limit or is_hub or count == MAX_BLOCKS:
            break
        before, count = heaviest, min(count * ceil(heaviest / limit), MAX_BLOCKS)
    if count == MAX_BLOCKS and heaviest > LARGEST_BLOCK:
        raise InputError(
            f"a solve may take {MAX_BLOCKS:,} blocks of {LARGEST_BLOCK / 2**30:g} GiB, but one of "
            f"this graph's needs {heaviest / 2**30:.1f} GiB. Use fewer --neighbors, or fewer rows."
        )
    if how.count and count > how.count:
        log.info("solving in %d blocks, since %d would be too large", count, how.count)
    room = how.columns_within(size * min(SIDE_BY_SIDE * budget, LARGEST_BLOCK) / heaviest)
    return blocks, Division(starts, 1 + has_ghosts, room)


def _ghosts_are_few(runtime: Runtime, layout: Layout, starts: Vector, edges: Messages) -> bool:
    if len(starts) == 2:
        return True
    counted = runtime.step(partial(_count_ghosts, layout, starts), layout.shards, edges)
    block, extra = runtime.collect(counted).joined(GhostEdges)
    most = np.bincount(block, extra).max(initial=0)
    return bool(most <= GHOST_EDGES * layout.edges / (len(starts) - 1))


def _pieces(
    layout: Layout, starts: Vector, inbox: Inbox[Adjacency]
) -> Iterator[tuple[int, int, Adjacency]]:
    """Each block that has rows in this shard, the first of those, and their edges."""
    first, end = layout.starts[inbox.partition : inbox.partition + 2]
    W = inbox.one(Adjacency)
    first_block, last_block = owner(starts, np.array([first, end - 1]))
    for block in range(first_block, last_block + 1):
        low, high = max(starts[block], first) - first, min(starts[block + 1], end) - first
        edges, indptr = slice(W.indptr[low], W.indptr[high]), W.indptr[low : high + 1]
        yield block, first + low, Adjacency(indptr - indptr[0], W.indices[edges], W.data[edges])


def _count_ghosts(layout: Layout, starts: Vector, inbox: Inbox[Adjacency]) -> Sends[GhostEdges]:
    edges = np.zeros(len(starts) - 1, np.int64)
    for block, _, W in _pieces(layout, starts, inbox):
        for other, rows in borders(W, starts, block):
            edges[other] += np.sum(W.indptr[rows + 1] - W.indptr[rows])
    yield to_driver(GhostEdges(np.flatnonzero(edges), edges[edges > 0]))


def _slice(
    layout: Layout, starts: Vector, has_ghosts: bool, inbox: Inbox[Adjacency]
) -> Sends[Slice | Ghosts]:
    for block, first, W in _pieces(layout, starts, inbox):
        yield send(block, Slice(np.diff(W.indptr), W.indices, W.data))
        for other, rows in borders(W, starts, block) if has_ghosts else ():
            edges = as_matrix(W, layout.vertices)[rows]
            far = edges.indices.astype(np.int32, copy=False)
            yield send(other, Ghosts(first + rows, np.diff(edges.indptr), far, edges.data))


def _block(
    how: Cut, starts: Vector, inbox: Inbox[Slice | Ghosts]
) -> Sends[Block | Range | Border | Weight]:
    here = inbox.partition
    first, end = starts[here : here + 2].tolist()
    ghosts = inbox.all(Ghosts)
    counts, vertices, weights = stack([*inbox.all(Slice), *(Slice(*each[1:]) for each in ghosts)])
    W = Adjacency(np.r_[0, np.cumsum(counts)].astype(np.int32), vertices, weights)

    away = leaving(W, first, end)
    halo, place = np.unique(vertices[away], return_inverse=True)
    is_ghost = np.zeros(len(halo), bool)
    for each in ghosts:
        is_ghost[np.searchsorted(halo, each.vertex)] = True
    column = np.where(is_ghost, np.cumsum(is_ghost), is_ghost.sum() + np.cumsum(~is_ghost)) - 1
    sent = sum(len(rows) for _, rows in borders(W, starts, here))  # with ghosts, about as many
    indices = np.subtract(vertices, first, out=vertices)  # which `stack` has copied
    indices[away] = end - first + column[place]
    for other, these in groups(owner(starts, halo)):
        rows = halo[these] - starts[other]
        yield send(other, Border(here, rows[is_ghost[these]], rows[~is_ghost[these]]))

    P, degree = transitions(Sparse(*W), how.dtype)
    if not how.method.momentum:
        seen = np.where(P < UNSEEN_EDGE, 0, weights)
        P, degree = transitions(Sparse(W.indptr, W.indices, seen), how.dtype)
    # The answer does not depend on the unit of the degrees, but overflow does.
    degree = np.where(degree > 0, degree / how.layout.most_degree, 1.0)
    yield send(here, Block(W.indptr, indices, P))
    yield send(here, Range(first, degree[: end - first]))
    yield to_driver(Weight(how.size(len(P), len(degree), len(halo) + sent)))
