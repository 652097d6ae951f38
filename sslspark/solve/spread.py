"""Spread labels over a stored graph, a slice of columns at a time, and file the scores in pages.

A page is a range of vertices small enough for one task to hold its scores for every class.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, inf
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector, group_sums, groups
from sslspark.maths.methods import METHODS, ROW_SUMS, System, Targets
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take
from sslspark.settings import SolveSettings
from sslspark.solve import rounds
from sslspark.solve.blocks import NONE, Block, Border, Cut, Range, Seeds, cut
from sslspark.store.format import Layout

SLICE_SCORES = 2**26
PAGE_SCORES = 2**23
PAGE_ROWS = 2**17
LEAST_PATIENCE = 500
LINE_COLUMNS = 16  # fill a line of the cache, and whole lines are the quickest to fetch
MOST_PADDING = 1 / 8


@dataclass(frozen=True)
class Job:
    """One propagation. `system` is a key of `METHODS`, and `blocks` forces that many."""

    layout: Layout
    classes: int
    system: str
    alpha: float
    tolerance: float
    max_rounds: int
    blocks: int | None = None
    double: bool = False
    rough: bool = False  # the solve is cut short at `max_rounds`, and that is no error
    cold_rounds: int = 0  # if it has a Start: how many rounds a solve with none has taken

    @classmethod
    def of(cls, layout: Layout, classes: int, settings: SolveSettings) -> "Job":
        limits = settings.tolerance, settings.max_rounds, settings.blocks
        return cls(layout, classes, settings.system, settings.damping, *limits)

    @property
    def momentum(self) -> bool:
        return self.system == "spreading"

    @property
    def dtype(self) -> type:
        """float32 where its seven digits are enough, since it halves every message."""
        single = (
            self.momentum
            and self.tolerance >= 5e-5
            and self.alpha <= 0.999
            and self.layout.most_degree <= 1e12 * self.layout.least_weight
            and self.layout.most_edges <= 5_000
        )
        return np.float32 if single and not self.double else np.float64

    @property
    def patience(self) -> int:
        """Rounds in which the change must halve. Conjugate gradients may rest for long."""
        if not self.momentum:
            return max(self.max_rounds // 2, LEAST_PATIENCE)
        return max(solvers.rounds_to_gain(self.alpha, 100), 2 * rounds.STRIDE)

    @property
    def width(self) -> int:
        """Classes in a slice. With any column for all the others, they fill whole lines."""
        lines = round(SLICE_SCORES / self.layout.vertices / LINE_COLUMNS)
        columns = LINE_COLUMNS * int(np.clip(lines, 2, 32))
        return columns - (self.classes > columns)

    @property
    def restarts(self) -> bool:
        """Whether its scores are kept for a later solve to start from, and it can use such."""
        fits = self.layout.most_degree <= 1e60 * self.layout.least_weight  # G in float32
        return self.momentum and fits and self.classes <= self.width

    @property
    def page_rows(self) -> int:
        return min(PAGE_ROWS, PAGE_SCORES // self.classes)

    @property
    def pages(self) -> int:
        return ceil(self.layout.vertices / self.page_rows)

    def cut(self, columns: int) -> Cut:
        columns = min(columns, self.width + 1)
        return Cut(self.layout, columns, self.dtype, self.momentum, self.blocks)

    def solve_bytes(self, columns: int) -> int:
        """About how much memory a solve takes in one process."""
        return self.cut(columns).size(self.layout.edges, self.layout.vertices)

    def task_bytes(self, size: float) -> float:
        """`size`, unless the user has asked for several blocks."""
        return inf if (self.blocks or 1) > 1 else size


class Columns(NamedTuple):
    """Column j spreads class `label[j]`, with fold `fold[j]` of `folds` held out.

    A label of NONE stands for every class that has no column here. With it, a slice's rows sum to
    what they would with all classes, so the stopping rule does not depend on the slicing.
    """

    label: Vector
    fold: Vector
    folds: int = 1

    def with_rest(self, count: int = 1) -> "Columns":
        label, fold = np.full(count, NONE), np.full(count, self.fold[-1])
        return Columns(np.r_[self.label, label], np.r_[self.fold, fold], self.folds)

    def padded(self) -> "Columns":
        """To whole lines, if that takes few more. These must have every class, so the rest is 0."""
        spare = -len(self.label) % LINE_COLUMNS
        return self.with_rest(spare) if spare <= MOST_PADDING * len(self.label) else self

    def held_out(self, seeds: Seeds) -> Matrix:
        fold = seeds.fold[:, None]
        return (fold % self.folds == self.fold) & (fold != NONE)

    def targets(self, seeds: Seeds) -> Targets:
        label = np.where(np.isin(seeds.label, self.label), seeds.label, NONE)
        seen = ~self.held_out(seeds)
        Y = (label[:, None] == self.label) & seen
        if seeds.weight is None:
            return Targets(seeds.vertex, Y, seen)
        rows, row = np.unique(seeds.vertex, return_inverse=True)
        summed = group_sums(Y, row, len(rows), seeds.weight)
        return Targets(rows, summed, seen[: len(rows)])  # no guess is hidden


class Totals(NamedTuple):
    """A block's class mass, the mass of a column of ones, and its rows too faint to hold."""

    mass: Vector
    volume: float
    faint: int


@dataclass(frozen=True)
class Spread:
    """The largest change in each round, each column's mean, and the rows too faint to hold."""

    changes: list[float]
    means: list[float]
    faint: int

    @classmethod
    def read(cls, reports: Inbox, changes: list[float]) -> "Spread":
        totals = reports.all(Totals)
        mass = np.sum([each.mass for each in totals], axis=0)
        means = mass / sum(each.volume for each in totals)
        return cls(changes, means.tolist(), sum(int(each.faint) for each in totals))


Finish: TypeAlias = Callable[[rounds.Solution], Iterator[Message]]
Engine: TypeAlias = Callable[
    [Job, Columns, Finish, Runtime, Messages, str], tuple[Messages, Spread]
]


def on_blocks(
    job: Job, columns: Columns, finish: Finish, runtime: Runtime, graph: Messages, name: str
) -> tuple[Messages, Spread]:
    """The default engine: from Adjacency and Seeds to what `finish` sends, Totals among it."""
    size = job.task_bytes(job.solve_bytes(len(columns.label)))
    return runtime.run(partial(_solve, job, columns, finish), graph, name, size, Spread)


def _solve(
    job: Job, columns: Columns, finish: Finish, runtime: Runtime, graph: Messages
) -> tuple[Messages, Spread]:
    problem = rounds.Problem(
        partial(_system, job, columns),
        job.momentum,
        job.tolerance,
        job.max_rounds,
        job.patience,
        row_sum=None if job.rough else ROW_SUMS.get(job.system),
        quiet=job.rough,
    )
    blocks = cut(runtime, job.cut(len(columns.label)), graph)
    changes: list[float] = []
    if job.cold_rounds and not job.rough:
        # Scores that have lost their label only fade, so a Start gets little longer than none.
        allowed = job.cold_rounds + solvers.EASING_ROUNDS + rounds.STRIDE
        warm = replace(problem, max_rounds=min(allowed, job.max_rounds))
        finished, changes = rounds.solve(runtime, warm, blocks, finish, "warm")
    if not rounds.settled(changes, job.tolerance):
        cold = blocks._replace(messages=blocks.messages.only(Block, Range, Border, Seeds))
        finished, changes = rounds.solve(runtime, problem, cold, finish)
    if not job.rough:
        rounds.require_settled(changes, job.tolerance, job.patience)
    finished, reports = runtime.save(finished, "finished")
    return finished, Spread.read(reports, changes)


def _system(job: Job, columns: Columns, first: int, degree: Vector, seeds: Seeds) -> System:
    return METHODS[job.system](degree, columns.targets(seeds), job.alpha)


def totals(job: Job, solution: rounds.Solution, faint: int) -> Totals:
    """Class mass is the column sums of the papers' F."""
    scale = np.ones(len(solution.G)) if job.system == "harmonic" else np.sqrt(solution.degree)
    return Totals(np.einsum("i,ij->j", scale, solution.G), float(scale.sum()), faint)


def to_pages(job: Job, body: Any) -> Iterator[Message]:
    """Send each of a body's rows to the page of its `vertex`."""
    for page, these in groups(body.vertex // job.page_rows):
        yield send(page, take(body, these))
