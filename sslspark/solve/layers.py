"""Solve for layers of scores, send them where they are read, and put them together there.

A layer is a score for every vertex and class: from one source, with one fold's labels hidden or
none. Whole layers go to the pages. A bounded sample of every layer goes to partition 0.

Layers are read as *lift*: G over its column's mean, which is about p(x | class) / p(x).
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import numpy as np

from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector, groups, spans
from sslspark.maths.priors import per_unit_mass
from sslspark.runtime.base import Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Message, send, take, to_driver
from sslspark.solve.blocks import NONE
from sslspark.solve.plan import Folds, Plan
from sslspark.solve.rounds import Solution
from sslspark.solve.spread import Columns, Engine, Job, on_blocks, to_pages, totals

log = logging.getLogger(__name__)

FAR, NEAR = "spreading", "short spreading"
GUESSES, NEAR_GUESSES = "guesses", "short guesses"
SOURCES = (FAR, NEAR, GUESSES, NEAR_GUESSES)


class Layer(NamedTuple):
    source: str
    fold: int = NONE


Means: TypeAlias = dict[Layer, Vector]


class Scores(NamedTuple):
    """Part of a layer, from class `first` on: G = shares · size, so that float32 can hold it."""

    source: str
    fold: int
    first: int
    vertex: Vector
    shares: Matrix
    size: Vector


class Roster(NamedTuple):
    """Vertices, each with its degree, and any label with its place in the deal into folds."""

    vertex: Vector
    degree: Vector
    label: Vector
    deal: Vector


class SampledScores(Scores):
    pass


class SampledRoster(Roster):
    pass


SAMPLE = SampledRoster, SampledScores


@dataclass(frozen=True)
class Request:
    """Layers from one source. With `audits`, the pages also get every hidden label's scores."""

    plan: Plan
    job: Job
    source: str
    folds: Folds
    hidden: Sequence[int]  # a fold, or NONE, for each layer
    audits: bool = False

    @property
    def is_main(self) -> bool:
        return self.source == FAR and list(self.hidden) == [NONE]


@dataclass(frozen=True)
class Layers:
    messages: Messages
    means: Means
    changes: list[float]

    def __add__(self, other: "Layers") -> "Layers":
        return Layers(self.messages + other.messages, self.means | other.means, self.changes)


def solve(
    runtime: Runtime, request: Request, graph: Messages, engine: Engine = on_blocks
) -> Layers:
    """From Adjacency and Seeds, a slice of columns at a time."""
    job, layers = request.job, len(request.hidden)
    fold, label = np.repeat(request.hidden, job.classes), np.tile(np.arange(job.classes), layers)
    slices, means, changes = [], [], []
    for span in spans(len(label), job.width):
        columns = Columns(label[span], fold[span], request.folds.dealt)
        count = len(columns.label)
        if count < job.classes and not job.rough:
            log.debug("classes %d to %d of %d", span.start + 1, span.stop, job.classes)
            columns = columns.with_rest()
        elif count > job.classes:
            columns = columns.padded()
        name = f"{request.source.replace(' ', '-')}-{'rough' if job.rough else 'all'}"
        name, finish = f"{name}-{span.start}", partial(_file, request, columns)
        scores, spread = engine(job, columns, finish, runtime, graph, name)
        if spread.faint and job.dtype == np.float32 and not job.rough:
            log.info("some rows are too far from any label for float32: solving in float64")
            job = replace(job, double=True)
            scores, spread = engine(job, columns, finish, runtime, graph, f"{name}-64")
        slices.append(scores)
        means += spread.means[:count]
        changes.append(spread.changes)
    names = (Layer(request.source, hidden) for hidden in request.hidden)
    by_layer = dict(zip(names, np.reshape(means, (layers, -1)), strict=True))
    return Layers(total(slices), by_layer, list(map(max, zip_longest(*changes, fillvalue=0))))


def _file(request: Request, columns: Columns, solution: Solution) -> Iterator[Message]:
    size = solvers.row_sums(solution.G).astype(np.float64)
    reached = size > solvers.floor(solution.G.dtype)
    yield to_driver(totals(request.job, solution, faint=int(np.sum(size[~reached] > 0))))

    plan, roster, divisor = request.plan, _roster(solution), np.where(reached, size, np.inf)
    sampled = np.flatnonzero(plan.is_sampled(roster.vertex, roster.label, roster.deal))
    if request.is_main and columns.label[0] == 0:
        yield send(0, SampledRoster(*take(roster, sampled)))
        yield from to_pages(plan.job, roster)

    for fold in dict.fromkeys(columns.fold.tolist()):
        own = np.flatnonzero((columns.fold == fold) & (columns.label != NONE))
        G, head = solution.G[:, own[0] : own[-1] + 1], (request.source, fold, columns.label[own[0]])
        yield send(0, SampledScores(*head, *_rows(roster, G, divisor, sampled)))
        if request.audits:
            paged = np.flatnonzero((request.folds.of(roster.deal) == fold) & (fold != NONE))
        else:
            paged = np.arange(len(G) if fold == NONE else 0)
        for page, these in groups(roster.vertex[paged] // plan.job.page_rows):
            yield send(page, Scores(*head, *_rows(roster, G, divisor, paged[these])))


def _roster(solution: Solution) -> Roster:
    vertex = solution.first + np.arange(len(solution.G), dtype=np.int32)
    return Roster(vertex, solution.degree, *solution.seeds.of_each(len(vertex)))


def _rows(roster: Roster, G: Matrix, size: Vector, rows: Vector) -> tuple[Vector, Matrix, Vector]:
    """An infinite `size` marks a row that is unreached."""
    shares = (G[rows] / size[rows, None]).astype(np.float32)
    return roster.vertex[rows], shares, np.nan_to_num(size[rows], posinf=0)


@dataclass(frozen=True)
class ScoredRows:
    """A page or the sample, as its partition reads it. The roster is in order of vertex."""

    roster: Roster
    parts: Sequence[Scores]
    means: Means

    @classmethod
    def of_page(cls, means: Means, inbox: Inbox) -> "ScoredRows":
        return cls(_in_order(inbox.joined(Roster)), inbox.all(Scores), means)

    @classmethod
    def of_sample(cls, means: Means, inbox: Inbox) -> "ScoredRows":
        return cls(_in_order(inbox.joined(SampledRoster)), inbox.all(SampledScores), means)

    def lift(self, source: str, fold: int = NONE) -> Matrix:
        """Zeros in a row that no label reaches."""
        means = self.means[Layer(source, fold)]
        lift = np.zeros((len(self.roster.vertex), len(means)))
        for part in self.parts:
            if (part.source, part.fold) == (source, fold):
                rows = np.searchsorted(self.roster.vertex, part.vertex)
                classes = slice(part.first, part.first + part.shares.shape[1])
                lift[rows, classes] = part.shares * part.size[:, None]
        lift *= per_unit_mass(means)
        return lift

    @property
    def sources(self) -> list[str]:
        return [source for source in SOURCES if Layer(source) in self.means]

    def held_out(self, source: str, fold: Vector) -> Matrix:
        """The lift of each row whose `fold` is not NONE, from the layer that hides it."""
        hidden = np.flatnonzero(fold != NONE)
        if source in (GUESSES, NEAR_GUESSES):  # which no label shapes
            return self.lift(source)[hidden]
        lift = np.empty((len(hidden), len(self.means[Layer(FAR)])))
        for each, these in groups(fold[hidden]):
            lift[these] = self.lift(source, each)[hidden[these]]
        return lift


def is_reached(lift: Matrix) -> Vector:
    return solvers.row_sums(lift) > 0


def _in_order(roster: Roster) -> Roster:
    return take(roster, np.argsort(roster.vertex, kind="stable"))
