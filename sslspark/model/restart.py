"""Go on from an earlier run's scores and Fitted, which are nearly right after a small change."""

from functools import partial
from typing import Any

import numpy as np

from sslspark.annotations.labels import Labels
from sslspark.evidence.plan import Plan
from sslspark.field.sources import Start
from sslspark.field.stopping import STRIDE
from sslspark.graph import mixture
from sslspark.graph.relink import Moves
from sslspark.inputs.folders import StoredRun
from sslspark.maths.arrays import Vector
from sslspark.maths.solvers import EASING_ROUNDS
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, take, to_owners
from sslspark.settings import Options, SolveSettings
from sslspark.store.format import Field, Layout
from sslspark.tasks.base import Task

MOST_GROWTH = 1.1  # of the vertices, since the Fitted was made
MOST_STALE = 0.011  # of a row's scores, that may be left over from the earlier run


def start_rounds(run: StoredRun, plan: Plan, labels: Labels) -> int:
    """How long a solve may go on from the run's scores: little longer than from nothing, or not.

    Stale scores fade by 1 − α a round, so a solve that stops at a change of `tolerance` may keep
    tolerance / (1 − α) of them. A loose one would not even notice that a label was corrected, so it
    goes on only with the same labels.
    """
    stored, method = run.manifest, plan.method
    is_alike = stored.settings["alpha"] == method.alpha and {*stored.classes} <= {*labels.classes}
    is_safe = _has_same_labels(run, labels) or method.tolerance <= MOST_STALE * (1 - method.alpha)
    is_usable = stored.cold_rounds and plan.keeps_field and is_alike and is_safe
    return stored.cold_rounds + EASING_ROUNDS + STRIDE if is_usable else 0


def can_keep_fitted(run: StoredRun, task: Task, labels: Labels) -> bool:
    """Whether all that has happened since it was made is that a few rows came."""
    basis, settings = run.manifest.basis, task.plan.settings
    if not (basis and task.can_keep_readout):
        return False
    before = Options(run.options | {"blocks": settings.blocks}).settings(SolveSettings)
    return (
        _has_same_labels(run, labels)
        and before == settings
        and task.plan.layout.vertices <= MOST_GROWTH * basis.vertices
    )


def _has_same_labels(run: StoredRun, labels: Labels) -> bool:
    basis = run.manifest.basis
    return bool(basis and (run.manifest.classes, basis.labels) == (labels.classes, labels.digest))


def start(
    runtime: Runtime, run: StoredRun, plan: Plan, classes: list[Any], moves: Messages | None
) -> Messages:
    """A Start for each shard. If the graph has grown, `moves` says where the run's vertices are."""
    stored = run.manifest
    before = mixture.layout(run.graph.manifest, stored.edge_share)
    field = runtime.step(partial(_to_shards, before), stored.pages, runtime.load(run.folder, Field))
    columns = np.array([classes.index(name) for name in stored.classes])
    unit = np.sqrt(plan.layout.most_degree / before.most_degree)  # G is F / √(d / most_degree)
    work = partial(_moved, plan, columns, unit)
    return runtime.step(work, before.shards, field + moves if moves else field)


def _to_shards(layout: Layout, inbox: Inbox[Field]) -> Sends[Field]:
    return to_owners(layout.starts, inbox.one(Field))


def _moved(plan: Plan, columns: Vector, unit: float, inbox: Inbox[Field | Moves]) -> Sends[Start]:
    field = inbox.joined(Field)
    G = np.zeros((len(field.vertex), plan.columns), np.float32)
    G[:, columns] = field.G * unit
    start = Start(field.vertex, G)
    if Moves in inbox:
        moves = inbox.joined(Moves)
        start = take(start, np.searchsorted(field.vertex, moves.old))._replace(vertex=moves.new)
    return to_owners(plan.layout.starts, start)
