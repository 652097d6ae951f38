"""How far labels follow the user's own edges: by the rows' likeness, and a trial on hidden labels.

The trial spreads labels roughly, over the edges and over the neighbours by features. It decides
only where labels spread: edges that are too noisy to carry labels may still smooth the features
well, and the blend judges that for itself.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.evidence import layers, likeness
from sslspark.evidence.layers import Spread
from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import Means, Sample, ScoredRows, Watched
from sslspark.field.operator import Operator
from sslspark.field.sources import Sources
from sslspark.graph.mixture import HIGH_SHARE
from sslspark.maths.arrays import NONE, Vector
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.model import fitting, placing
from sslspark.model.model import Model
from sslspark.model.placing import Placing
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, to_driver
from sslspark.store.format import Adjacency, Points
from sslspark.tasks.base import Task

TRIAL = "trial"
REACH = 0.9, 12  # α, and rounds enough for two digits
STEPS = 3  # of a short walk
MARGIN = 2.0  # standard errors, by which the trial must win to overrule the features' verdict


class Hits(NamedTuple):
    """How well spreading foretells each of the sample's hidden labels."""

    merit: Vector


def with_best_graph(model: Model) -> Model:
    """The papers' own methods weigh no evidence, and follow the edges alone."""
    if not model.graph.manifest.own_edges:
        return model
    if not model.plan.blends:
        return replace(model, edge_share=1.0)
    stored, edges = model.graph.manifest, model.graph.load(model.runtime, Adjacency, Points)
    alike = likeness.measure(model.runtime, stored.layout, stored.dimensions, edges)
    along, apart = (replace(model, edge_share=share) for share in (HIGH_SHARE, 0.0))
    if len(hits := _hits(along, along.task)) < LEAST_LABELS:
        # Too few for a blend either, so the mixture alone must weigh the edges. One wrong step
        # loses a label's walk, so their share is the chance that a few steps in a row are right.
        return replace(model, edge_share=min(round(alike**STEPS, 2), HIGH_SHARE))
    gain = hits - _hits(apart, along.task)
    # The more often the edges join like rows, the less the labels need speak for them.
    needed = MARGIN * (1 - 2 * alike) * (np.linalg.norm(gain) or 1)
    return along if gain.sum() > needed else apart


def _hits(model: Model, task: Task) -> Vector:
    """One task hides the labels for both graphs, or the sparser would afford more folds."""
    work = partial(_try, replace(task, guess_sources=()), model.plan)
    size, edges = fitting.working_bytes(model.task), model.stored(Adjacency)
    name = f"{TRIAL}-{model.edge_share:.0%}"[:-1]
    return np.array(model.compute(work, size, list[float], edges, name=name)[1])


def _try(
    task: Task, plan: Plan, how: Placing, runtime: Runtime, edges: Messages
) -> tuple[Messages, list[float]]:
    task, sources = task.seeded(runtime, placing.place(runtime, how, edges)[0])
    task, folds = replace(task, plan=plan), range(task.folds.hidden)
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
