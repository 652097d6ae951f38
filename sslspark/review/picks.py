"""The rows whose labels would remove the most uncertainty, spread over the graph."""

import logging
from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.maths import methods
from sslspark.maths.arrays import Vector, groups, owner, sigmoid
from sslspark.maths.calibration import Calibrator
from sslspark.maths.decisions import KEPT
from sslspark.review.choosing import Choice
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take, to_driver
from sslspark.solve import rounds
from sslspark.solve.blocks import NONE, Seeds, Start, cut
from sslspark.solve.placing import Skipped
from sslspark.solve.seeds import Labelled
from sslspark.solve.spread import Job
from sslspark.store.format import Adjacency, Top

log = logging.getLogger(__name__)

SOLVES = 16  # a batch: after each, the picks so far count as labelled
CHEAP_EDGES = 1e8  # that each later solve may follow. On a large graph a pick acts only nearby
CANDIDATES_PER_PICK = 64
EXPLORING = 4  # labels a class, after the first, over which picks turn to the borders
MOST_EXPONENT = 0.75
MARGIN_POWER = 2.0
NEIGHBOURS_SEEN = 64  # of a candidate, the heaviest: a hub may have millions


class Candidates(NamedTuple):
    vertex: Vector
    h: Vector

    def best(self, most: int) -> "Candidates":
        least = np.partition(self.h, -most)[-most] if len(self.h) > most else -np.inf
        some = take(self, np.flatnonzero(self.h >= least))
        return take(some, np.argsort(-some.h, kind="stable")[:most])


class Doubt(NamedTuple):
    """What h is multiplied by."""

    vertex: Vector
    factor: Vector


class Focus(NamedTuple):
    """A run's pages of Top, and the power to which their doubt is raised."""

    pages: int
    exponent: float

    @classmethod
    def of(cls, pages: int, label_counts: list[int]) -> "Focus":
        """Borders mean little until each class's clusters have been found."""
        return cls(pages, float(np.clip((np.mean(label_counts) - 1) / EXPLORING, 0, MOST_EXPONENT)))


class Neighbourhoods(NamedTuple):
    """Vertex i has the next `counts[i]` of the `neighbours`."""

    vertex: Vector
    counts: Vector
    neighbours: Vector


def pick(job: Job, focus: Focus | None, count: int, runtime: Runtime, messages: Messages) -> Choice:
    """Take the largest h · doubt, skip rows within two hops of a pick, and solve again.

    A row that a person has skipped counts as labelled: its neighbours would be as hard to label.
    """
    edges = messages.only(Adjacency)
    seeds = runtime.step(_seeds, job.layout.shards, messages.only(Labelled, Skipped))
    blocks = cut(runtime, job.cut(1), edges + seeds)
    starts = blocks.starts
    doubts = None
    if focus:
        work = partial(_doubt, focus.exponent, starts)
        doubts, _ = runtime.save(runtime.step(work, focus.pages, messages.only(Top)), "doubts")
    picked: list[int] = []
    covered: set[int] = set()
    begun, limit = blocks, job.max_rounds
    for turn in range(min(SOLVES, count), 0, -1):
        wanted, so_far = ceil((count - len(picked)) / turn), np.array(picked, int)
        system = partial(_system, job.alpha, so_far)
        problem = rounds.Problem(system, True, job.tolerance, limit, job.patience, quiet=True)
        most = CANDIDATES_PER_PICK * max(wanted, 8)
        finish = partial(_free_rows, so_far, starts)
        solved, _ = rounds.solve(runtime, problem, begun, finish, f"turn-{turn}")
        begun = blocks._replace(messages=blocks.messages + solved.only(Start))
        limit = max(rounds.STRIDE, int(CHEAP_EDGES / max(job.layout.edges, 1)))
        offers = solved.only(Candidates)
        offers = offers + doubts if doubts else offers
        offers = runtime.step(partial(_candidates, most), len(starts) - 1, offers)
        best = runtime.collect(runtime.step(partial(_gather, most), 1, offers)).one(Candidates)
        if not len(best.vertex):
            break
        around = _neighbourhoods(runtime, job, edges, best.vertex)
        picked += _spaced(best.vertex.tolist(), around, wanted, covered)
        log.debug("picked %d of %d", len(picked), count, extra={"progress": len(picked) / count})
    return Choice(picked, {})


def _seeds(inbox: Inbox) -> Iterator[Message]:
    vertex = np.unique(
        np.concatenate([each.vertex for each in inbox.all(Labelled) + inbox.all(Skipped)])
    )
    yield send(inbox.partition, Seeds(vertex, *np.full((2, len(vertex)), NONE)))


def _taken(picked: Vector, first: int, size: int, seeds: Seeds) -> Vector:
    return np.r_[seeds.vertex, picked[(picked >= first) & (picked < first + size)] - first]


def _system(
    alpha: float, picked: Vector, first: int, degree: Vector, seeds: Seeds
) -> methods.System:
    return methods.uncertainty(degree, _taken(picked, first, len(degree), seeds), alpha)


def _doubt(exponent: float, starts: Vector, inbox: Inbox) -> Iterator[Message]:
    """1 − the margin between a row's two best classes. A novel row has no margin."""
    top = inbox.one(Top)
    chances = Calibrator(MARGIN_POWER).chances(top.scores[:, :KEPT])
    margin = chances[:, 0] - chances[:, 1:].max(axis=1, initial=0)
    if top.novelty is not None:
        margin *= sigmoid(-top.novelty)
    doubt = Doubt(top.key, np.maximum(1 - margin, 1e-6) ** exponent)
    return (send(block, take(doubt, these)) for block, these in groups(owner(starts, top.key)))


def _free_rows(picked: Vector, starts: Vector, solution: rounds.Solution) -> Iterator[Message]:
    h = np.sqrt(solution.degree) * solution.G[:, 0]
    free = np.delete(np.arange(len(h)), _taken(picked, solution.first, len(h), solution.seeds))
    block = int(owner(starts, np.array(solution.first)))
    yield send(block, Candidates(solution.first + free, h[free]))
    yield send(block, Start(solution.first + np.arange(len(h)), solution.G))


def _candidates(most: int, inbox: Inbox) -> Iterator[Message]:
    vertex, h = inbox.one(Candidates)
    if Doubt in inbox:
        doubt = inbox.joined(Doubt)  # the pages come in order
        h = h * doubt.factor[vertex - doubt.vertex[0]]
    yield send(0, Candidates(vertex, h).best(most))


def _gather(most: int, inbox: Inbox) -> Iterator[Message]:
    yield to_driver(inbox.joined(Candidates).best(most))


def _neighbourhoods(
    runtime: Runtime, job: Job, edges: Messages, vertices: Vector
) -> dict[int, set[int]]:
    work = partial(_neighbours, job.layout.starts, vertices)
    found = runtime.collect(runtime.step(work, job.layout.shards, edges)).joined(Neighbourhoods)
    lists = np.split(found.neighbours, np.cumsum(found.counts)[:-1])
    return {v: {v, *near.tolist()} for v, near in zip(found.vertex.tolist(), lists, strict=True)}


def _neighbours(starts: list[int], vertices: Vector, inbox: Inbox) -> Iterator[Message]:
    first, end = starts[inbox.partition : inbox.partition + 2]
    W, own = inbox.one(Adjacency), vertices[(vertices >= first) & (vertices < end)]
    begin, counts = W.indptr[own - first], np.diff(W.indptr)[own - first]
    candidate = np.repeat(np.arange(len(own)), counts)
    rank = np.arange(len(candidate)) - (np.cumsum(counts) - counts)[candidate]
    edges = begin[candidate] + rank
    heaviest = edges[np.lexsort((-W.data[edges], candidate))][rank < NEIGHBOURS_SEEN]
    yield to_driver(Neighbourhoods(own, np.minimum(counts, NEIGHBOURS_SEEN), W.indices[heaviest]))


def _spaced(
    candidates: list[int], around: dict[int, set[int]], wanted: int, covered: set[int]
) -> list[int]:
    """Two rows are within two hops when their neighbourhoods meet. Such rows come last."""
    chosen: list[int] = []
    for vertex in candidates:
        if len(chosen) < wanted and covered.isdisjoint(around[vertex]):
            chosen.append(vertex)
            covered |= around[vertex]
    return [*chosen, *(vertex for vertex in candidates if vertex not in chosen)][:wanted]
