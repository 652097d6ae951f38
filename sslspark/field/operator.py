"""A graph's operator: cut into blocks once, for any number of solves."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sslspark.field import blocks, rounds, stopping
from sslspark.field.blocks import Cut
from sslspark.field.problem import Convergence, Problem, Range, Solution
from sslspark.maths import solvers
from sslspark.maths.arrays import Vector
from sslspark.maths.solvers import State
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, Sends, read_by, to_driver, to_owners

log = logging.getLogger(__name__)

Iteration: TypeAlias = Callable[
    [Runtime, Problem, int, Messages, str], tuple[Messages, list[float]]
]


class Solved(NamedTuple):
    """What a problem's `finish` sent, and how its solve went."""

    messages: Messages
    convergence: Convergence


class Totals(NamedTuple):
    """A block's column sums of the papers' F, the same for a G of ones, and its faint rows."""

    mass: Vector
    volume: float
    faint: int


@dataclass(frozen=True)
class Operator:
    """Block i has the vertices from `starts[i]` to `starts[i + 1]`."""

    runtime: Runtime
    cut: Cut
    blocks: Messages
    starts: Vector

    @classmethod
    def of(cls, runtime: Runtime, cut: Cut, edges: Messages) -> Self:
        """From the shards' Adjacency."""
        return cls(runtime, cut, *blocks.cut(runtime, cut, edges))

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    def deliver(self, by_shard: Messages, *kinds: type) -> Messages:
        """Hand the blocks their rows of these messages, whose first field is a vertex."""
        work = partial(_deliver, self.starts, kinds)
        delivered = self.runtime.step(work, self.cut.layout.shards, by_shard.only(*kinds))
        return self.runtime.save(delivered, "delivered")[0]

    def solve(self, problems: Sequence[Problem], given: Messages) -> list[Solved]:
        """From the blocks' Sources, any Start, and whatever else the problems' `finish` reads.

        It raises NotConverged unless each problem that is not rough meets its tolerance.
        Rough conjugate gradients take no more rounds than the first problem.
        """
        solved: list[Solved] = []
        for problem in problems:
            method = problem.method
            if solved and method.rough and not method.momentum:  # which may rest for ever
                most = len(solved[0].convergence.changes)
                problem = replace(problem, method=replace(method, max_rounds=most))
            problem = replace(problem, dtype=np.promote_types(problem.dtype, self.cut.dtype).type)
            found = self._solve(problem, given)
            if found.convergence.faint and problem.dtype == np.float32 and not method.rough:
                log.info("some rows are too far from any label for float32: solving in float64")
                problem = replace(problem, name=f"{problem.name}-64", dtype=np.float64)
                found = self._solve(problem, given)
            solved.append(found)
        return solved

    def _solve(self, problem: Problem, given: Messages) -> Solved:
        """On Spark, within one task if it fits."""
        count = None if problem.method.rough else self.cut.count
        size = replace(self.cut, columns=problem.columns, count=count).task_bytes
        work = partial(solve_with, rounds.iterate, problem, self.count)
        return Solved(*self.runtime.run(work, self.blocks + given, problem.name, size, Convergence))


def solve_with(
    iterate: Iteration, problem: Problem, blocks: int, runtime: Runtime, messages: Messages
) -> tuple[Messages, Convergence]:
    """Scores that have lost their label only fade, so a slow Start is given up for none."""
    method = problem.method
    changes: list[float] = []
    if problem.start_rounds:
        limited = replace(method, max_rounds=min(problem.start_rounds, method.max_rounds))
        state, changes = iterate(
            runtime, replace(problem, method=limited), blocks, messages, "warm"
        )
    if not (changes and (method.rough or stopping.settled(changes, method.tolerance))):
        state, changes = iterate(
            runtime, replace(problem, start_rounds=0), blocks, messages, "cold"
        )
    if not method.rough:
        stopping.require_settled(changes, method)

    solved = state.once() + messages.only(Range, *read_by(problem.finish) or ())
    finished = runtime.step(partial(_finish, problem), blocks, solved)
    finished, reports = runtime.save(finished, "finished")
    mass, volume, faint = (np.sum(each, axis=0) for each in zip(*reports.all(Totals), strict=True))
    return finished, Convergence(changes, (mass / volume).tolist(), int(faint))


def _deliver(starts: Vector, kinds: Iterable[type[tuple]], inbox: Inbox[Any]) -> Sends[Any]:
    for kind in kinds:
        for body in inbox.all(kind):
            yield from to_owners(starts, body)


def _finish(problem: Problem, inbox: Inbox[Any]) -> Iterable[Message]:
    (first, degree), G = inbox.one(Range), np.require(inbox.one(State).G, requirements="W")
    if problem.of_shares:
        np.maximum(G, 0, out=G)
    size = solvers.row_sums(G if problem.of_shares else np.abs(G))
    faint = np.count_nonzero((size > 0) & (size <= solvers.floor(G.dtype)))
    scale = np.ones(len(G)) if problem.method.system == "harmonic" else np.sqrt(degree)
    yield to_driver(Totals(np.einsum("i,ij->j", scale, G), float(scale.sum()), int(faint)))
    yield from problem.finish(Solution(int(first), degree, G), inbox)
