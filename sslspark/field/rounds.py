"""The `blocks` engine: solve G = gain · P G + B by passing messages between blocks of rows.

A block's edges are delivered once and stay put. Each round, a block sends each block that it has
edges to one array with no ids in it: its scores for that block's halo. Conjugate gradients also
need inner products from every block, so there all write to all.

Rounds run in strides. After each, the driver reads every block's change, and saves the state.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.field import stopping
from sslspark.field.blocks import Block, Border
from sslspark.field.problem import Problem, Range
from sslspark.field.sources import Sources, Start
from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.methods import System
from sslspark.maths.product import Sparse
from sslspark.maths.solvers import State
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, to_driver

log = logging.getLogger(__name__)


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


def iterate(
    runtime: Runtime, problem: Problem, blocks: int, messages: Messages, name: str
) -> tuple[Messages, list[float]]:
    """Each block's last State, and the largest change in each round.

    It stops at the tolerance or after `max_rounds`; the caller tells which from the last change.
    If float32's rounding keeps the change from falling, it goes on in float64.
    """
    method = problem.method
    changes: list[float] = []
    name = f"{name}-in-{blocks}"  # a state fits only the blocks that it was saved from
    fixed = messages.only(Block, Range, Border)
    fixed += runtime.step(partial(build_system, problem), blocks, messages)
    if earlier := runtime.restore(name, Progress):
        state, changes = earlier[0], earlier[1].changes
        log.info("resuming from round %d, which an earlier run saved", len(changes))
    else:
        start = fixed + messages.only(Start) if problem.start_rounds else fixed
        state = runtime.step(partial(_begin, problem, blocks), blocks, start)

    older = None  # the round at which the stride before began
    with runtime.cached(fixed, blocks) as cached:
        while len(changes) < method.max_rounds and not stopping.settled(changes, method.tolerance):
            done, stalls = len(changes), stopping.stalled_rounds(changes, method.patience)
            if method.momentum and stalls > 2 * method.patience:
                break
            work = partial(_advance, problem, blocks, stalls > 0)
            rounds = min(stopping.stride(changes, method.tolerance), method.max_rounds - done)
            for turn in range(rounds):
                state = runtime.step(partial(work, turn), blocks, state.once(), cached)
            state, reports = runtime.save(state, f"{name}-{done}")
            changes += np.max([each.changes for each in reports.all(Changes)], axis=0).tolist()
            gives_up = len(changes) == method.max_rounds and not method.rough
            runtime.checkpoint(name, state, Progress(changes), force=gives_up)
            runtime.drop(f"{name}-{older}")
            older = done
            if not method.rough:
                stopping.log_rounds(changes, done, method.tolerance)
    return state.only(State), changes


def build_system(problem: Problem, inbox: Inbox[Range | Sources]) -> Sends[System]:
    gain, rows, row_gain, B = problem.system(inbox.one(Range), Sources.read(inbox))
    row_gain, B = row_gain.astype(problem.dtype), B.astype(problem.dtype)
    yield send(inbox.partition, System(gain, rows, row_gain, B))


def _equations(inbox: Inbox) -> tuple[solvers.Transitions, System]:
    rows = solvers.Transitions(Sparse(*inbox.one(Block)), inbox.one(Range).degree)
    return rows, inbox.one(System)


def _begin(
    problem: Problem, blocks: int, inbox: Inbox[Block | Range | Border | System | Start]
) -> Sends[State | Halo]:
    result = solvers.first_round(*_equations(inbox), problem.dtype)
    for start in inbox.all(Start):
        result.state.G[start.vertex - inbox.one(Range).first] = start.G
    if Start in inbox:
        result = result._replace(state=result.state._replace(easing=solvers.EASING_ROUNDS))
    return _share(problem, blocks, inbox, result)


def _advance(
    problem: Problem,
    blocks: int,
    double: bool,
    turn: int,
    inbox: Inbox[Block | Range | Border | System | State | Halo | Changes],
) -> Sends[State | Halo | Changes]:
    """One round. Conjugate gradients must not go on past the answer, and each block can tell."""
    method, state, heard = problem.method, inbox.one(State), inbox.all(Halo)
    changes = inbox.one(Changes).changes if turn else np.empty(0)
    if method.momentum or not all(halo.change <= method.tolerance for halo in heard):
        state = state._replace(G=state.G.astype(np.float64, copy=False)) if double else state
        rows = np.concatenate([state.G[:0], *(halo.rows for halo in heard)])
        sums = np.sum([halo.sums for halo in heard], axis=0)
        solver: Callable = solvers.chebyshev if method.momentum else solvers.conjugate_gradients
        solver = solvers.easing if state.easing else solver
        result = solver(*_equations(inbox), state, rows, sums)
        if problem.row_sum:
            shortfall = solvers.shortfall(result.state.G, *problem.row_sum) / stopping.SUM_TOLERANCE
            result = result._replace(change=float(np.maximum(result.change, shortfall)))
        changes = np.append(changes, result.change)
        yield from _share(problem, blocks, inbox, result)
    else:
        yield send(inbox.partition, State(state.G))
    yield send(inbox.partition, Changes(changes))
    yield to_driver(Changes(changes))


def _share(
    problem: Problem, blocks: int, inbox: Inbox, result: solvers.Round
) -> Sends[State | Halo]:
    yield send(inbox.partition, result.state)
    wanted = {int(border.block): border.rows for border in inbox.all(Border)}
    for block in wanted if problem.method.momentum else range(blocks):
        rows = result.shared.take(wanted.get(block, []), axis=0)
        yield send(block, Halo(rows, result.sums, result.change))
