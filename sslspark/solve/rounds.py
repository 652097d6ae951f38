"""The `blocks` engine: solve G = gain · P G + B by passing messages between blocks of rows.

A block's edges are delivered once and stay put. Each round, a block sends each block that it has
edges to one array with no ids in it: its scores for that block's halo. Conjugate gradients also
need inner products from every block, so there all write to all.

Rounds run in strides. After each, the driver reads every block's change, and saves the state.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.errors import NotConverged
from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.methods import System
from sslspark.maths.product import Sparse
from sslspark.maths.solvers import State
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, to_driver
from sslspark.solve.blocks import Block, Blocks, Border, Range, Seeds, Start

log = logging.getLogger(__name__)

STRIDE = 8  # rounds in one Spark action, after which the state is saved
STALLED = 0.5  # of the least change so far, which some rounds failed to get under
ARRIVED = 0.1  # a larger change may only mean that labels are still on their way
SUM_TOLERANCE = 100  # how far out of its range, in units of the tolerance, a row may sum


class Halo(NamedTuple):
    """One block's scores for the rows that another block's edges point to."""

    rows: Matrix
    sums: Matrix
    change: float


class Changes(NamedTuple):
    """A block's largest change in each round since the state was last saved."""

    changes: Vector


@dataclass(frozen=True)
class Progress:
    changes: list[float]


@dataclass(frozen=True)
class Problem:
    """`system(first, degree, seeds)` gives a block's share of the equations."""

    system: Callable[[int, Vector, Seeds], System]
    momentum: bool  # or conjugate gradients
    tolerance: float
    max_rounds: int
    patience: int  # rounds in which the change must fall
    row_sum: tuple[float, float] | None = None  # the least and most, in the solution
    quiet: bool = False


@dataclass(frozen=True)
class Solution:
    """One block's rows of G. Its seeds' `vertex` numbers count from `first`."""

    first: int
    G: Matrix
    degree: Vector
    seeds: Seeds


def solve(
    runtime: Runtime,
    problem: Problem,
    blocks: Blocks,
    finish: Callable[[Solution], Iterator[Message]],
    name: str = "round",
) -> tuple[Messages, list[float]]:
    """What `finish` makes of each block's solution, and the largest change in each round.

    It stops at the tolerance or after `max_rounds`; the caller tells which from the last change.
    If float32's rounding keeps the change from falling, it goes on in float64.
    """
    count = len(blocks.starts) - 1
    changes: list[float] = []
    name = f"{name}-in-{count}"  # a state fits only the blocks that it was saved from
    seeds = blocks.messages.only(Range, Seeds)
    systems = runtime.step(partial(_system, problem, blocks.dtype), count, seeds)
    fixed = systems + blocks.messages.only(Block, Range, Border)
    if earlier := runtime.restore(name, Progress):
        state, changes = earlier[0], earlier[1].changes
        log.info("resuming from round %d, which an earlier run saved", len(changes))
    else:
        state = runtime.step(
            partial(_begin, problem, count), count, fixed + blocks.messages.only(Start)
        )

    older = None  # the round at which the stride before began
    with runtime.cached(fixed, count) as cached:
        while len(changes) < problem.max_rounds and not settled(changes, problem.tolerance):
            done, stalls = len(changes), _stalls(changes, problem.patience)
            if problem.momentum and stalls > 2 * problem.patience:
                break
            work = partial(_advance, problem, count, stalls > 0)
            for turn in range(min(_stride(changes, problem.tolerance), problem.max_rounds - done)):
                state = runtime.step(partial(work, turn), count, state.once(), cached)
            state, reports = runtime.save(state, f"{name}-{done}")
            changes += np.max([each.changes for each in reports.all(Changes)], axis=0).tolist()
            gives_up = len(changes) == problem.max_rounds and not problem.quiet
            runtime.checkpoint(name, state, Progress(changes), force=gives_up)
            runtime.drop(f"{name}-{older}")
            older = done
            if not problem.quiet:
                report(changes, done, problem.tolerance)
    return runtime.step(partial(_finish, finish), count, state.only(State).once() + seeds), changes


def _stride(changes: list[float], tolerance: float) -> int:
    """Shorter where the change, falling as it has been, will soon meet the tolerance."""
    if len(changes) <= STRIDE or not 0 < changes[-1] < changes[-1 - STRIDE]:
        return STRIDE
    rate = np.log(changes[-1 - STRIDE] / changes[-1]) / STRIDE
    return min(STRIDE, 1 + ceil(np.log(changes[-1] / tolerance) / rate))


def _stalls(changes: list[float], patience: int) -> int:
    """For how many rounds the last `patience` have brought the change no lower than before."""
    arrived = np.flatnonzero(np.array(changes) >= ARRIVED).max(initial=-1) + 1
    least = np.minimum.accumulate(changes[arrived:])
    earlier, later = least[:-patience], least[patience:]
    stalled = later > STALLED * earlier
    return len(stalled) - int(np.flatnonzero(~stalled).max(initial=-1)) - 1


def settled(changes: list[float], tolerance: float) -> bool:
    if not np.isfinite(changes).all():
        raise NotConverged(
            f"scores must stay finite, but by round {len(changes):,} some are not. The edges' "
            "weights differ by too many orders of magnitude: drop the faintest, or raise --sigma."
        )
    return bool(changes) and changes[-1] <= tolerance


def require_settled(changes: list[float], tolerance: float, patience: int) -> None:
    if settled(changes, tolerance):
        return
    advice = "Raise --max-rounds, or --tol."
    if stalls := _stalls(changes, patience):
        advice = (
            f"It has not halved in {stalls + patience:,} rounds, so more are unlikely to help. "
            f"Raise --tol to {3 * min(changes):.0e}, or use spreading with a lower --alpha."
        )
    raise NotConverged(
        f"the solve must bring every row's change under {tolerance:g}, but after "
        f"{len(changes):,} rounds the largest is {changes[-1]:.2g}. {advice}"
    )


def report(changes: list[float], done: int, tolerance: float) -> None:
    """A line for each round after the first `done`. The change falls about geometrically."""
    for number, change in enumerate(changes[done:], done + 1):
        progress = np.log(max(change, tolerance)) / np.log(tolerance)
        log.debug("round %d: change %.2g", number, change, extra={"progress": float(progress)})


def _system(problem: Problem, dtype: type, inbox: Inbox) -> Iterator[Message]:
    gain, rows, row_gain, B = problem.system(*inbox.one(Range), inbox.one(Seeds))
    yield send(inbox.partition, System(gain, rows, row_gain.astype(dtype), B.astype(dtype)))


def _equations(inbox: Inbox) -> tuple[solvers.Transitions, System]:
    rows = solvers.Transitions(Sparse(*inbox.one(Block)), inbox.one(Range).degree)
    return rows, inbox.one(System)


def _begin(problem: Problem, blocks: int, inbox: Inbox) -> Iterator[Message]:
    result = solvers.first_round(*_equations(inbox))
    for start in inbox.all(Start):
        result.state.G[start.vertex - inbox.one(Range).first] = start.G
    if Start in inbox:
        result = result._replace(state=result.state._replace(easing=solvers.EASING_ROUNDS))
    return _share(problem, blocks, inbox, result)


def _advance(
    problem: Problem, blocks: int, double: bool, turn: int, inbox: Inbox
) -> Iterator[Message]:
    """One round. Conjugate gradients must not go on past the answer, and each block can tell."""
    state, heard = inbox.one(State), inbox.all(Halo)
    changes = inbox.one(Changes).changes if turn else np.empty(0)
    if problem.momentum or not all(halo.change <= problem.tolerance for halo in heard):
        state = state._replace(G=state.G.astype(np.float64, copy=False)) if double else state
        rows = np.concatenate([state.G[:0], *(halo.rows for halo in heard)])
        sums = np.sum([halo.sums for halo in heard], axis=0)
        solver: Callable = solvers.chebyshev if problem.momentum else solvers.conjugate_gradients
        solver = solvers.easing if state.easing else solver
        result = solver(*_equations(inbox), state, rows, sums)
        if problem.row_sum:
            shortfall = solvers.shortfall(result.state.G, *problem.row_sum) / SUM_TOLERANCE
            result = result._replace(change=float(np.maximum(result.change, shortfall)))
        changes = np.append(changes, result.change)
        yield from _share(problem, blocks, inbox, result)
    else:
        yield send(inbox.partition, State(state.G))
    yield send(inbox.partition, Changes(changes))
    yield to_driver(Changes(changes))


def _share(problem: Problem, blocks: int, inbox: Inbox, result: solvers.Round) -> Iterator[Message]:
    yield send(inbox.partition, result.state)
    wanted = {int(border.block): border.rows for border in inbox.all(Border)}
    for block in wanted if problem.momentum else range(blocks):
        rows = result.shared.take(wanted.get(block, []), axis=0)
        yield send(block, Halo(rows, result.sums, result.change))


def _finish(finish: Callable[[Solution], Iterator[Message]], inbox: Inbox) -> Iterator[Message]:
    G, block = np.require(inbox.one(State).G, requirements="W"), inbox.one(Range)
    np.maximum(G, 0, out=G)
    return finish(Solution(int(block.first), G, block.degree, inbox.one(Seeds)))
