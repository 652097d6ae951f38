"""A graph's operator: cut into blocks once, for any number of solves."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from sslspark.field import blocks, rounds, stopping
from sslspark.field.blocks import Cut, Division
from sslspark.field.problem import Convergence, Problem, Range, Solution
from sslspark.field.rounds import Stopped
from sslspark.maths import solvers
from sslspark.maths.arrays import Vector
from sslspark.maths.solvers import State
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, Sends, read_by, to_driver, to_owners

log = logging.getLogger(__name__)

Iteration: TypeAlias = Callable[
    [Runtime, Sequence[Problem], Division, Messages, str], Generator[Stopped, None, None]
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
    runtime: Runtime
    cut: Cut
    blocks: Messages
    division: Division

    @classmethod
    def of(cls, runtime: Runtime, cut: Cut, edges: Messages) -> Self:
        """From the shards' Adjacency."""
        return cls(runtime, cut, *blocks.cut(runtime, cut, edges))

    @property
    def starts(self) -> Vector:
        """Each block's first vertex, and then the number of vertices."""
        return self.division.starts

    @property
    def count(self) -> int:
        return self.division.count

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
        least = self.cut.dtype
        problems = [replace(p, dtype=np.promote_types(p.dtype, least).type) for p in problems]
        solved: list[Solved] = []
        for batch in self._batches(problems):
            method = batch[0].method
            if solved and method.rough and not method.momentum:  # which may rest for ever
                most = len(solved[0].convergence.changes)
                batch = [replace(batch[0], method=replace(method, max_rounds=most))]
            if len(batch) == 1:
                solved.append(self._solve(batch[0], given))
            else:
                solved += self._side_by_side(batch, given)

        for place, (problem, found) in enumerate(zip(problems, solved, strict=True)):
            if found.convergence.faint and problem.dtype == np.float32 and not problem.method.rough:
                log.info("some rows are too far from any label for float32: solving in float64")
                problem = replace(problem, name=f"{problem.name}-64", dtype=np.float64)
                solved[place] = self._solve(problem, given)
        return solved

    def _task_bytes(self, problem: Problem) -> float:
        count = None if problem.method.rough else self.cut.count
        return replace(self.cut, columns=problem.columns, count=count).task_bytes

    def _batches(self, problems: Sequence[Problem]) -> Iterator[list[Problem]]:
        """Problems that take stages share them, if there is room. Others would only take memory."""
        batches: list[list[Problem]] = [[]]
        for problem in problems:
            both = [*batches[-1], problem]
            fit = sum(each.columns for each in both) <= self.division.room
            if fit and all(map(self._may_share, both)):
                batches[-1] = both
            else:
                batches.append([problem])
        for batch in batches:
            if any(self.runtime.takes_stages(self._task_bytes(each)) for each in batch):
                yield batch
            else:
                yield from ([problem] for problem in batch)

    def _may_share(self, problem: Problem) -> bool:
        return problem.method.momentum

    def _solve(self, problem: Problem, given: Messages) -> Solved:
        """On Spark, within one task if it fits."""
        work = partial(solve_alone, rounds.iterate, problem, self.division)
        size = self._task_bytes(problem)
        return Solved(*self.runtime.run(work, self.blocks + given, problem.name, size, Convergence))

    def _side_by_side(self, problems: list[Problem], given: Messages) -> list[Solved]:
        """Each is put away as soon as it stops, so that the others need not carry its scores."""
        runtime, messages, solved = self.runtime, self.blocks + given, {}
        for problem in problems:
            if earlier := runtime.restore(problem.name, Convergence):
                solved[problem.name] = Solved(*earlier)
        if len(solved) < len(problems):
            name = f"{problems[0].name}-and-{len(problems) - 1}"
            found = _solutions(rounds.iterate, problems, self.division, runtime, messages, name)
            with closing(found):
                for problem, stopped in found:
                    if problem.name not in solved:
                        done = _finished(problem, self.count, runtime, messages, stopped)
                        runtime.checkpoint(problem.name, *done, force=True)
                        solved[problem.name] = done
        return [solved[problem.name] for problem in problems]


def solve_alone(
    iterate: Iteration, problem: Problem, blocks: Division, runtime: Runtime, messages: Messages
) -> Solved:
    ((_, stopped),) = _solutions(iterate, [problem], blocks, runtime, messages, "rounds")
    stopped.state.once()
    return _finished(problem, blocks.count, runtime, messages, stopped)


def _solutions(
    iterate: Iteration,
    problems: Sequence[Problem],
    blocks: Division,
    runtime: Runtime,
    messages: Messages,
    name: str,
) -> Generator[tuple[Problem, Stopped], None, None]:
    """Scores that have lost their label only fade, so a slow Start is given up for none."""
    limited, again = list(map(_within_its_start, problems)), []
    with closing(iterate(runtime, limited, blocks, messages, name)) as stops:
        for stopped in stops:
            problem = problems[stopped.place]
            method = problem.method
            if method.rough or stopping.settled(stopped.changes, method.tolerance):
                yield problem, stopped
            elif problem.start_rounds:
                again.append(replace(problem, start_rounds=0))
            else:
                raise stopping.failure(stopped.changes, method)
    if again:
        yield from _solutions(iterate, again, blocks, runtime, messages, f"{name}-cold")


def _within_its_start(problem: Problem) -> Problem:
    most = min(problem.start_rounds or problem.method.max_rounds, problem.method.max_rounds)
    return replace(problem, method=replace(problem.method, max_rounds=most))


def _finished(
    problem: Problem, blocks: int, runtime: Runtime, messages: Messages, stopped: Stopped
) -> Solved:
    solved = stopped.state + messages.only(Range, *read_by(problem.finish) or ())
    finished = runtime.step(partial(_finish, problem, stopped.place), blocks, solved)
    finished, reports = runtime.save(finished, problem.name)
    mass, volume, faint = (np.sum(each, axis=0) for each in zip(*reports.all(Totals), strict=True))
    return Solved(finished, Convergence(stopped.changes, (mass / volume).tolist(), int(faint)))


def _deliver(starts: Vector, kinds: Iterable[type[tuple]], inbox: Inbox[Any]) -> Sends[Any]:
    for kind in kinds:
        for body in inbox.all(kind):
            yield from to_owners(starts, body)


def _finish(problem: Problem, place: int, inbox: Inbox[Any]) -> Iterable[Message]:
    (first, degree), G = inbox.one(Range), np.require(inbox.all(State)[place].G, requirements="W")
    if problem.of_shares:
        np.maximum(G, 0, out=G)
    size = solvers.row_sums(G if problem.of_shares else np.abs(G))
    faint = np.count_nonzero((size > 0) & (size <= solvers.floor(G.dtype)))
    scale = np.ones(len(G)) if problem.method.system == "harmonic" else np.sqrt(degree)
    yield to_driver(Totals(np.einsum("i,ij->j", scale, G), float(scale.sum()), int(faint)))
    yield from problem.finish(Solution(int(first), degree, G), inbox)
