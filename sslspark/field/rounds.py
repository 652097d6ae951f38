"""The `blocks` engine: solve G = gain · P G + B by passing messages between blocks of rows.

A block's edges are delivered once and stay put. In an *exchange*, a block sends each block that it
has edges to an array with no ids in it: its scores for that block's halo. Then it takes a round,
or two if it has ghosts. Problems that are solved side by side share every exchange, and a block
keeps one System, State and Changes for each, in their order.

Rounds run in strides. After each, the driver reads every block's changes, and saves the state.
"""

import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.field import stopping
from sslspark.field.blocks import Block, Border, Division
from sslspark.field.problem import Problem, Range
from sslspark.field.sources import Sources, Start
from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.methods import System
from sslspark.maths.product import Sparse
from sslspark.maths.solvers import Round, State, Transitions
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, to_driver

log = logging.getLogger(__name__)

FEW_BLOCKS = 128  # can all write to all. More have their inner products added up in one place
NO_STATE = State(np.empty((0, 0)))  # holds the place of a problem that has stopped


class Halo(NamedTuple):
    """One block's scores for another's ghosts, and for the rest of that one's halo."""

    problem: int
    ghosts: Matrix
    rows: Matrix


class GhostSystem(NamedTuple):
    """The equations of the sender's rows that are ghosts of the receiver, numbered among those."""

    problem: int
    ghosts: int
    rows: Vector
    row_gain: Matrix
    B: Matrix


class Sums(NamedTuple):
    """The inner products of conjugate gradients, and the largest change, over some blocks."""

    sums: Matrix
    change: float


class Subtotal(Sums):
    """One block's, on their way to be added up."""


class Changes(NamedTuple):
    """A block's largest change in each round since the state was last saved."""

    changes: Vector


@dataclass(frozen=True)
class Progress:
    """Each round's largest change, by the place of each problem that has a State."""

    changes: list[tuple[int, list[float]]]


class Stopped(NamedTuple):
    """A problem that has had its last round. Its `place` is also that of its State in a block."""

    place: int
    state: Messages
    changes: list[float]


class Leg(NamedTuple):
    """A problem's share of a stride."""

    rounds: int
    double: bool  # float32's rounding keeps the change from falling, so it goes on in float64


def iterate(
    runtime: Runtime, problems: Sequence[Problem], blocks: Division, messages: Messages, name: str
) -> Generator[Stopped, None, None]:
    """Each problem as soon as it stops, when its state must be read. Several must have momentum.

    One stops at its tolerance or after `max_rounds`; the caller tells which from the last change.
    """
    name = f"{name}-in-{blocks.count}-by-{blocks.reach}"  # a state fits only the same blocks
    systems = runtime.step(partial(_systems, problems), blocks.count, messages)
    start = systems + messages.only(Range, Border, Start)
    begun = runtime.step(partial(_begin, problems, blocks.count), blocks.count, start)
    begun, _ = runtime.save(begun, f"{name}-begun")
    fixed = messages.only(Block, Range, Border) + begun.only(System)
    state = begun.only(State, Halo, Sums, Subtotal)
    going: dict[int, list[float]] = {place: [] for place in range(len(problems))}
    if earlier := runtime.restore(name, Progress):
        state, going = earlier[0], dict(earlier[1].changes)
        log.info("resuming from round %d, which an earlier run saved", _longest(going))
    del begun, start, systems

    older = None  # the name of the state that the last stride saved
    with runtime.cached(fixed, blocks.count) as cached:
        while True:
            for place in [each for each in going if _has_stopped(problems[each], going[each])]:
                yield Stopped(place, state.only(State), going.pop(place))
            if not going:
                return
            legs = {place: _leg(problems[place], going[place], blocks) for place in going}
            state = _stride(runtime, problems, blocks, legs, state, cached)
            saved = f"{name}-{len(going)}-{_longest(going)}"
            state, reports = runtime.save(state, saved)
            done = {place: len(changes) for place, changes in going.items()}
            for place, changes in going.items():
                changes += _largest(reports.all(Changes)[place :: len(problems)])
            gives_up = any(_is_cut_short(problems[place], going[place]) for place in going)
            runtime.checkpoint(name, state, Progress(list(going.items())), force=gives_up)
            if older:
                runtime.drop(older)
            older = saved
            for place, changes in going.items():  # last, so that a logged round is never lost
                if not (method := problems[place].method).rough:
                    stopping.log_rounds(changes, done[place], method.tolerance)


def _longest(going: dict[int, list[float]]) -> int:
    return max(map(len, going.values()))


def _has_stopped(problem: Problem, changes: list[float]) -> bool:
    method = problem.method
    if stopping.settled(changes, method.tolerance) or len(changes) >= method.max_rounds:
        return True
    stalls = stopping.stalled_rounds(changes, method.patience)
    return method.momentum and stalls > 2 * method.patience


def _is_cut_short(problem: Problem, changes: list[float]) -> bool:
    return len(changes) == problem.method.max_rounds and not problem.method.rough


def _leg(problem: Problem, changes: list[float], blocks: Division) -> Leg:
    method = problem.method
    rounds = min(stopping.stride(changes, method.tolerance), method.max_rounds - len(changes))
    if not method.momentum and blocks.count > FEW_BLOCKS:
        rounds = 1  # so that the Subtotals are saved, and can be read without the state
    return Leg(rounds, stopping.stalled_rounds(changes, method.patience) > 0)


def _largest(reports: list[Changes]) -> list[float]:
    """Each round's largest change, over the blocks."""
    return np.max([each.changes for each in reports], axis=0).tolist()


def _stride(
    runtime: Runtime,
    problems: Sequence[Problem],
    blocks: Division,
    legs: dict[int, Leg],
    state: Messages,
    cached: Messages,
) -> Messages:
    momentum = problems[0].method.momentum
    if not momentum and blocks.count > FEW_BLOCKS:
        state += runtime.step(partial(_add_up, blocks.count), 1, state)
    reach = blocks.reach if momentum else 1
    for turn in range(ceil(max(leg.rounds for leg in legs.values()) / reach)):
        work = partial(_advance, problems, blocks.count, legs, reach, turn)
        state = runtime.step(work, blocks.count, state.once(), cached)
    return state


def _systems(
    problems: Sequence[Problem], inbox: Inbox[Range | Sources | Border]
) -> Sends[System | GhostSystem]:
    block, sources = inbox.one(Range), Sources.read(inbox)
    for place, problem in enumerate(problems):
        gain, rows, row_gain, B = problem.system(block, sources)
        row_gain, B = row_gain.astype(problem.dtype), B.astype(problem.dtype)
        yield send(inbox.partition, System(gain, rows, row_gain, B))
        for other, ghosts, _ in (border for border in inbox.all(Border) if len(border.ghosts)):
            these = np.flatnonzero(np.isin(rows, ghosts))
            among = np.searchsorted(ghosts, rows[these])
            yield send(other, GhostSystem(place, len(ghosts), among, row_gain[these], B[these]))


def _begin(
    problems: Sequence[Problem],
    blocks: int,
    inbox: Inbox[Range | Border | System | GhostSystem | Start],
) -> Sends[System | State | Halo | Sums | Subtotal]:
    first, degree = inbox.one(Range)
    for place, (problem, system) in enumerate(zip(problems, inbox.all(System), strict=True)):
        parts = [part for part in inbox.all(GhostSystem) if part.problem == place]
        yield send(inbox.partition, _with_ghosts(system, len(degree), parts))
        result = solvers.first_round(system, len(degree), problem.dtype)
        if problem.start_rounds:
            for start in inbox.all(Start):
                result.state.G[start.vertex - first] = start.G
            result = result._replace(state=result.state._replace(easing=solvers.EASING_ROUNDS))
        yield from _share(problem, place, blocks, inbox, result)


def _with_ghosts(own: System, size: int, parts: list[GhostSystem]) -> System:
    if not parts:
        return own
    firsts = np.cumsum([size, *(part.ghosts for part in parts[:-1])])
    rows = (first + part.rows for first, part in zip(firsts, parts, strict=True))
    return System(
        own.gain,
        np.concatenate([own.rows, *rows]),
        np.concatenate([own.row_gain, *(part.row_gain for part in parts)]),
        np.concatenate([own.B, *(part.B for part in parts)]),
    )


def _advance(
    problems: Sequence[Problem],
    blocks: int,
    legs: dict[int, Leg],
    reach: int,
    turn: int,
    inbox: Inbox[Block | Range | Border | System | State | Halo | Sums | Changes],
) -> Sends[State | Halo | Sums | Subtotal | Changes]:
    """The rounds between two exchanges."""
    rows = Transitions(Sparse(*inbox.one(Block)), inbox.one(Range).degree)
    for place, (system, state) in enumerate(zip(inbox.all(System), inbox.all(State), strict=True)):
        problem, results = problems[place], []
        if place not in legs:
            yield send(inbox.partition, NO_STATE)
        elif problem.method.momentum:
            rounds, double = legs[place]
            state = state._replace(G=state.G.astype(np.float64, copy=False)) if double else state
            count = min(reach, rounds - turn * reach)
            results = solvers.with_momentum(
                rows, system, state, *_heard(place, state, inbox), count
            )
            last = results[-1] if results else solvers.at_rest(state)
            yield from _share(problem, place, blocks, inbox, last)
        elif all(each.change <= problem.method.tolerance for each in inbox.all(Sums)):
            # Conjugate gradients must not go on past the answer, and each block can tell.
            yield send(inbox.partition, State(state.G))
        else:
            results = [_conjugate(problem, rows, system, state, inbox)]
            yield from _share(problem, place, blocks, inbox, results[0])
        earlier = inbox.all(Changes)[place].changes if turn else np.empty(0)
        changes = Changes(np.append(earlier, [result.change for result in results]))
        yield from (send(inbox.partition, changes), to_driver(changes))


def _heard(place: int, state: State, inbox: Inbox[Halo]) -> tuple[Matrix, Matrix]:
    """A problem's scores for the block's ghosts, and for the rest of its halo."""
    heard = [halo for halo in inbox.all(Halo) if halo.problem == place]
    ghosts = np.concatenate([state.G[:0], *(halo.ghosts for halo in heard)])
    return ghosts, np.concatenate([state.G[:0], *(halo.rows for halo in heard)])


def _conjugate(
    problem: Problem, rows: Transitions, system: System, state: State, inbox: Inbox[Halo | Sums]
) -> Round:
    (ghosts, halo), size = _heard(0, state, inbox), len(state.G)
    halo = np.concatenate([ghosts, halo]) if len(ghosts) else halo
    sums = np.sum([each.sums for each in inbox.all(Sums)], axis=0)
    result = solvers.conjugate_gradients(*solvers.own_rows(rows, system, size), state, halo, sums)
    if not problem.row_sum:
        return result
    shortfall = solvers.shortfall(result.state.G, *problem.row_sum) / stopping.SUM_TOLERANCE
    return result._replace(change=float(np.maximum(result.change, shortfall)))


def _share(
    problem: Problem, place: int, blocks: int, inbox: Inbox[Border], result: Round
) -> Sends[State | Halo | Sums | Subtotal]:
    yield send(inbox.partition, result.state)
    for other, ghosts, rows in inbox.all(Border):
        yield send(other, Halo(place, result.shared.take(ghosts, 0), result.shared.take(rows, 0)))
    if problem.method.momentum:
        return
    if blocks > FEW_BLOCKS:
        yield send(0, Subtotal(result.sums, result.change))
    else:
        yield from (send(other, Sums(result.sums, result.change)) for other in range(blocks))


def _add_up(blocks: int, inbox: Inbox[Subtotal]) -> Sends[Sums]:
    sums, changes = zip(*inbox.all(Subtotal), strict=True)
    total = Sums(np.sum(sums, axis=0), np.max(changes))
    return (send(block, total) for block in range(blocks))
