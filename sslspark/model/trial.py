"""How far labels follow the user's own edges, by a rough trial on hidden labels.

The edges get the highest share of the mixture that no other clearly beats. The trial only spreads
labels, so it decides only that: edges that are too noisy to carry labels may still smooth the
features well, and the blend judges that for itself.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.evidence import layers
from sslspark.evidence.layers import Spread
from sslspark.evidence.rows import Means, Sample, ScoredRows, Watched
from sslspark.field.operator import Operator
from sslspark.field.sources import Sources
from sslspark.graph.mixture import HIGH_SHARE, LOW_SHARE
from sslspark.maths.arrays import NONE, Vector
from sslspark.model import fitting, placing
from sslspark.model.model import Model
from sslspark.model.placing import Placing
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, to_driver
from sslspark.store.format import Adjacency
from sslspark.tasks.base import Task

TRIAL = "trial"
REACH = 0.9, 12  # α, and rounds enough for two digits
# Each share, and the standard errors by which it must beat another. The worst mistake is to
# follow random edges, and a few labels must be able to show that.
MARGINS = {HIGH_SHARE: 2.0, LOW_SHARE: 2.0, 0.0: 1.5}


class Hits(NamedTuple):
    """How well spreading foretells each of the sample's hidden labels."""

    merit: Vector


def with_best_graph(model: Model) -> Model:
    """The papers' own methods weigh no evidence, and follow the edges alone."""
    if not model.graph.manifest.own_edges:
        return model
    if not model.plan.blends:
        return replace(model, edge_share=1.0)
    models = [replace(model, edge_share=share) for share in MARGINS]
    if not len(first := _hits(models[0])):  # with no label to hide, this risks least
        return replace(model, edge_share=LOW_SHARE)
    hits = np.array([first, *map(_hits, models[1:])])
    gain = hits[:, None] - hits  # of each share over each, for each label
    needed = np.c_[list(MARGINS.values())] * np.linalg.norm(gain, axis=2)
    is_beaten = (gain.sum(axis=2) > needed).any(axis=0)
    return models[is_beaten.argmin()]


def _hits(model: Model) -> Vector:
    work = partial(_try, replace(model.task, guess_sources=()))
    size, edges = fitting.working_bytes(model.task), model.stored(Adjacency)
    name = f"{TRIAL}-{model.edge_share:.0%}"[:-1]
    return np.array(model.compute(work, size, list[float], edges, name=name)[1])


def _try(
    task: Task, how: Placing, runtime: Runtime, edges: Messages
) -> tuple[Messages, list[float]]:
    task, sources = task.seeded(runtime, placing.place(runtime, how, edges)[0])
    plan, folds = task.plan, range(task.folds.hidden)
    if task.lack or not folds:
        return sources, []
    operator = Operator.of(runtime, plan.cut(len(folds) * plan.columns), edges)
    spread = Spread(TRIAL, plan.method.spreading(*REACH), folds)
    solved = layers.solve(operator, plan, [spread], operator.deliver(sources, Sources, Watched))
    judged = runtime.step(partial(_judge, task, solved.means), 1, solved.messages)
    return sources, runtime.collect(judged).one(Hits).merit.tolist()


def _judge(task: Task, means: Means, inbox: Inbox[Sample]) -> Sends[Hits]:
    sample = ScoredRows.of_sample(task.plan, means, inbox)
    hidden = np.flatnonzero(sample.fold != NONE)
    yield to_driver(Hits(task.merits(sample, hidden, sample.held_out(TRIAL, hidden))))
