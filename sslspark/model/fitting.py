"""The whole fit: spread the labels, learn from hidden ones how to read the scores, and decide."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sslspark.evidence import layers
from sslspark.evidence.layers import Layers
from sslspark.evidence.plan import FOLDS
from sslspark.evidence.rows import Means, Sample, ScoredRows, Watched
from sslspark.field.operator import Operator
from sslspark.field.sources import Sources, Start
from sslspark.maths import linear
from sslspark.maths.arrays import NONE
from sslspark.maths.decisions import KEPT
from sslspark.model import deciding, training
from sslspark.model.fitted import Fitted
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, to_driver
from sslspark.store.format import Packed
from sslspark.tasks.base import Figures, Task

log = logging.getLogger(__name__)

MOST_SCORES = 6  # that a blend's members give, but for those of guesses


class Earlier(NamedTuple):
    """What an earlier run has put among the messages."""

    start_rounds: int = 0  # its scores as a Start, and the most rounds to go on from them
    has_fitted: bool = False  # Packed, from these labels and nearly these rows


class Trained(NamedTuple):
    layers: Layers
    fitted: Fitted
    packed: Messages  # the same
    is_kept: bool  # it is an earlier run's


@dataclass(frozen=True)
class Fit:
    """What the driver learns of a fit. `changes` has the largest in each round."""

    figures: Figures
    changes: list[float]
    is_kept: bool = False
    hides_all: bool = False
    lack: str | None = None  # why there was none, if the labels are too few


class Holds(NamedTuple):
    holds: bool


def fit(
    task: Task, engine: type[Operator], earlier: Earlier, runtime: Runtime, messages: Messages
) -> tuple[Messages, Fit]:
    """From Adjacency, placed labels and any Points to each page's Top, and a Packed Fitted."""
    task, sources = task.seeded(runtime, messages)
    if task.lack:
        return sources, Fit(Figures(), [], lack=task.lack)
    solved, fitted, packed, is_kept = learn(task, engine, earlier, runtime, messages + sources)
    decided = deciding.decide(runtime, task, fitted, solved, messages)
    if task.guess_sources or task.tested:  # whose figures read it too
        decided, _ = runtime.save(decided, "decided")
    figures = task.figures(runtime, fitted.readout, solved.means, messages + decided)
    spread = [each for name, each in solved.changes.items() if solved.means[name, NONE].any()]
    return decided + packed, Fit(figures, spread[0], is_kept, task.hides_all and not is_kept)


def learn(
    task: Task, engine: type[Operator], earlier: Earlier, runtime: Runtime, messages: Messages
) -> Trained:
    """Solve a seeded task's layers, and fit its members and its read-out.

    An earlier Fitted spares the folds and the training, if it still holds.
    """
    plan, folds = task.plan, range(task.folds.hidden)
    main, *others = (spread for member in task.members for spread in member.spreads(folds))
    main = main._replace(start_rounds=earlier.start_rounds)
    widest = max(len(spread.folds) for spread in (main, *others)) * plan.columns
    operator = engine.of(runtime, plan.cut(widest), messages)
    given = operator.deliver(messages, Sources, Watched, Start)
    solve = partial(layers.solve, operator, plan, given=given)

    solved = solve([main] if earlier.has_fitted else [main, *others])
    if earlier.has_fitted:
        packed = messages.only(Packed)
        fitted = Fitted.read(task, runtime.collect(packed))
        if is_kept := _still_holds(runtime, task, fitted.readout, solved):
            used = (
                each for each in task.members[1:] if each.usual.keys() & task.uses(fitted.readout)
            )
            others = [spread for member in used for spread in member.spreads(())]
        solved = solved + solve(others, first=False) if others else solved
        if is_kept:
            return Trained(solved, fitted, packed, is_kept=True)

    if folds:
        log.info("checking on held-out labels")
    packed = training.train(runtime, task, solved, messages)
    return Trained(solved, Fitted.read(task, runtime.collect(packed)), packed, is_kept=False)


def working_bytes(task: Task) -> float:
    """About how much memory the whole of `fit` takes in one process."""
    plan, vertices = task.plan, task.plan.layout.vertices
    scores = (MOST_SCORES if plan.blends else 1) + 2 * bool(task.guess_sources)
    paged = vertices * (4 * scores * plan.columns + 6 * min(plan.columns, KEPT) + 40)
    sample = plan.sample_rows * (8 * plan.fold_columns + 60 * plan.columns)
    if plan.reads_features:
        paged += 4 * (plan.dimensions + plan.has_edges * linear.COMPONENTS) * vertices
        sample += 4 * plan.sample_rows * (2 * plan.dimensions + 2 * FOLDS * linear.COMPONENTS)
    return paged + sample + plan.cut(plan.fold_columns).task_bytes


def _still_holds(runtime: Runtime, task: Task, readout: Any, solved: Layers) -> bool:
    checked = runtime.step(partial(_check, task, readout, solved.means), 1, solved.messages)
    return bool(runtime.collect(checked).one(Holds).holds)


def _check(task: Task, readout: Any, means: Means, inbox: Inbox[Sample]) -> Sends[Holds]:
    yield to_driver(Holds(task.still_holds(readout, ScoredRows.of_sample(task.plan, means, inbox))))
