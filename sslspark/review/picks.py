"""The rows whose labels would remove the most uncertainty, spread over the graph."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from sslspark.evidence.folds import Labelled, Tested
from sslspark.field.blocks import Cut
from sslspark.field.operator import Operator
from sslspark.field.problem import Problem, Range, Solution
from sslspark.field.sources import Sources, Start
from sslspark.field.stopping import STRIDE
from sslspark.maths import methods
from sslspark.maths.arrays import Vector
from sslspark.model.placing import Skipped
from sslspark.review.choosing import Choice
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver, to_owners
from sslspark.store.format import Adjacency, Top

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
SOLVES, FEW_SOLVES = 16, 3  # a batch: after each, the picks so far count as labelled
MANY_EDGES = 3e6  # past which few will do, since picks lie far apart and each acts only nearby
CHEAP_EDGES = 2e7  # that each later solve may follow
CANDIDATES_PER_PICK = 64
EXPLORING = 4  # labels a class, after the first, over which picks turn to the borders
MOST_EXPONENT = 0.75
NEIGHBOURS_SEEN = 64  # of a candidate, the heaviest: a hub may have millions


class Candidates(NamedTuple):
    vertex: Vector
    h: Vector

    def best(self, most: int) -> "Candidates":
        least = np.partition(self.h, -most)[-most] if len(self.h) > most else -np.inf
        some = take(self, np.flatnonzero(self.h >= least))
        return take(some, np.argsort(-some.h, kind="stable")[:most])


class Barred(NamedTuple):
    """Vertices that are never offered."""

    vertex: Vector


class Doubt(NamedTuple):
    """What h is multiplied by."""

    vertex: Vector
    factor: Vector


class Focus(NamedTuple):
    """A run's pages of Top, and the power to which their doubt is raised."""

    pages: int
    exponent: float
    doubt: Callable[[Top], Vector]


def exponent_for(labels: int, classes: int) -> float:
    """Borders mean little until each class's clusters have been found."""
    return float(np.clip((labels / (classes or EXPLORING) - 1) / EXPLORING, 0, MOST_EXPONENT))


class Neighbourhoods(NamedTuple):
    """Vertex i has the next `counts[i]` of the `neighbours`."""

    vertex: Vector
    counts: Vector
    neighbours: Vector

    def by_vertex(self) -> dict[int, set[int]]:
        """Each with its own."""
        lists = np.split(self.neighbours, np.cumsum(self.counts)[:-1])
        return {v: {v, *near.tolist()} for v, near in zip(self.vertex.tolist(), lists, strict=True)}


def pick(cut: Cut, focus: Focus | None, count: int, runtime: Runtime, messages: Messages) -> Choice:
    """Take the largest h · doubt, skip rows within two hops of a pick, and solve again.

    A row that a person has skipped counts as labelled: its neighbours would be as hard to label.
    A test row is never picked, but does not count so, since its label does not spread.
    """
    layout, operator = cut.layout, Operator.of(runtime, cut, messages)
    taken = runtime.step(_taken, layout.shards, messages)
    taken = given = operator.deliver(taken, Sources, Barred)
    doubts = None
    if focus:
        work = partial(_doubt, focus, operator.starts)
        doubts, _ = runtime.save(runtime.step(work, focus.pages, messages), "doubts")
    method = replace(cut.method, rough=True)

    def best(picked: Vector, most: int) -> Vector:
        nonlocal given
        system, finish = partial(_system, method.alpha, picked), partial(_free_rows, picked)
        rounds = max(STRIDE, int(CHEAP_EDGES / max(layout.edges, 1))) if len(picked) else 0
        problem = Problem(f"after-{len(picked)}", method, 1, system, finish, start_rounds=rounds)
        ((solved, _),) = operator.solve([problem], given)
        given = taken + solved.only(Start)
        offers = solved + doubts if doubts else solved
        offers = runtime.step(partial(_candidates, most), operator.count, offers)
        return runtime.collect(runtime.step(partial(_gather, most), 1, offers)).one(Candidates)[0]

    def around(vertices: Vector) -> Neighbourhoods:
        found = runtime.step(partial(_neighbours, layout.starts, vertices), layout.shards, messages)
        return runtime.collect(found).joined(Neighbourhoods)

    solves = SOLVES if layout.edges <= MANY_EDGES else FEW_SOLVES
    return Choice(in_turns(count, best, around, solves), {})


def in_turns(
    count: int,
    best: Callable[[Vector, int], Vector],
    around: Callable[[Vector], Neighbourhoods],
    solves: int = SOLVES,
) -> list[int]:
    """`best` gives so many free vertices, best first, if those picked count as labelled."""
    picked: list[int] = []
    covered: set[int] = set()
    for turn in range(min(solves, count), 0, -1):
        wanted = ceil((count - len(picked)) / turn)
        candidates = best(np.array(picked, int), CANDIDATES_PER_PICK * max(wanted, 8))
        if count == 1 or not len(candidates):
            return picked + candidates[:1].tolist()
        picked += _spaced(candidates.tolist(), around(candidates).by_vertex(), wanted, covered)
        log.debug("picked %d of %d", len(picked), count, extra={"progress": len(picked) / count})
    return picked


def _taken(inbox: Inbox[Labelled | Skipped | Tested]) -> Sends[Sources | Barred]:
    labelled, skipped, tested = (_vertices(inbox, kind) for kind in (Labelled, Skipped, Tested))
    yield send(inbox.partition, Sources.of(np.union1d(labelled, np.setdiff1d(skipped, tested))))
    yield send(inbox.partition, Barred(tested))


def barred(inbox: Inbox[Barred]) -> Vector:
    return _vertices(inbox, Barred)


def _vertices(inbox: Inbox[Any], kind: Any) -> Vector:
    """There may be none."""
    return np.concatenate([np.empty(0, int), *(each.vertex for each in inbox.all(kind))])


def _taken_rows(picked: Vector, first: int, size: int, taken: Sources) -> Vector:
    return np.r_[taken.vertex, picked[(picked >= first) & (picked < first + size)]] - first


def _system(alpha: float, picked: Vector, block: Range, taken: Sources) -> methods.System:
    rows = _taken_rows(picked, block.first, len(block.degree), taken)
    return methods.uncertainty(block.degree, rows, alpha)


def _doubt(focus: Focus, starts: Vector, inbox: Inbox[Top]) -> Sends[Doubt]:
    top = inbox.one(Top)
    return to_owners(starts, Doubt(top.key, focus.doubt(top) ** focus.exponent))


def _free_rows(
    picked: Vector, solution: Solution, inbox: Inbox[Sources | Barred]
) -> Sends[Candidates | Start]:
    first, h = solution.first, np.sqrt(solution.degree) * solution.G[:, 0]
    taken = _taken_rows(picked, first, len(h), Sources.read(inbox))
    free = np.delete(np.arange(len(h)), np.r_[taken, barred(inbox) - first])
    yield send(inbox.partition, Candidates(first + free, h[free]))
    yield send(inbox.partition, Start(first + np.arange(len(h)), solution.G))


def _candidates(most: int, inbox: Inbox[Candidates | Doubt]) -> Sends[Candidates]:
    vertex, h = inbox.one(Candidates)
    if Doubt in inbox:
        doubts = inbox.joined(Doubt)  # the pages come in order
        h = h * doubts.factor[vertex - doubts.vertex[0]]
    yield send(0, Candidates(vertex, h).best(most))


def _gather(most: int, inbox: Inbox[Candidates]) -> Sends[Candidates]:
    yield to_driver(inbox.joined(Candidates).best(most))


def _neighbours(
    starts: list[int], vertices: Vector, inbox: Inbox[Adjacency]
) -> Sends[Neighbourhoods]:
    first, end = starts[inbox.partition : inbox.partition + 2]
    own = vertices[(vertices >= first) & (vertices < end)]
    yield to_driver(neighbours(inbox.one(Adjacency), first, own))


def neighbours(W: Adjacency, first: int, vertices: Vector) -> Neighbourhoods:
    """The heaviest neighbours of some vertices. W has the rows from vertex `first` on."""
    begin = W.indptr[vertices - first]
    counts = W.indptr[vertices - first + 1] - begin
    candidate = np.repeat(np.arange(len(vertices)), counts)
    rank = np.arange(len(candidate)) - (np.cumsum(counts) - counts)[candidate]
    edges = begin[candidate] + rank
    heaviest = edges[np.lexsort((-W.data[edges], candidate))][rank < NEIGHBOURS_SEEN]
    return Neighbourhoods(vertices, np.minimum(counts, NEIGHBOURS_SEEN), W.indices[heaviest])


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
