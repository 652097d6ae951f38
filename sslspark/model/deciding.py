"""Every vertex's answer: each member that has a weight scores it, and the task decides."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sslspark.evidence.layers import Layers
from sslspark.evidence.member import COLUMNS, Form
from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import Means, Page, ScoredRows
from sslspark.evidence.spreading import FAR
from sslspark.maths.arrays import NONE, Matrix, spans
from sslspark.model.fitted import Fitted, Models
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack
from sslspark.store.format import Field, Points, Top
from sslspark.tasks.base import Scored, Task

SCORES_AT_ONCE = 2**16  # so that the passes over them stay in cache


class FeatureScores(NamedTuple):
    """The scores of a member that reads features, for consecutive vertices."""

    name: str
    first: int
    scores: Matrix


def decide(
    runtime: Runtime, task: Task, fitted: Fitted, layers: Layers, points: Messages
) -> Messages:
    """Each page's Top, and its Field if the run keeps that. `points` has any Forms too."""
    plan, pages = task.plan, layers.messages
    if models := fitted.models(task):
        pages += runtime.step(partial(_score_features, plan, models), plan.layout.shards, points)
    return runtime.step(partial(_decide, task, fitted.readout, layers.means), plan.pages, pages)


def _score_features(
    plan: Plan, models: Models, inbox: Inbox[Points | Form]
) -> Sends[FeatureScores]:
    """A shard's features stay where they are, and only their scores go to the pages."""
    points, first = inbox.one(Points).points, plan.layout.starts[inbox.partition]
    stored = {COLUMNS: points} | {str(name): Z for name, Z in inbox.all(Form)}
    end, page_rows = first + len(points), plan.page_rows
    for page in range(first // page_rows, (end - 1) // page_rows + 1):
        low, high = max(first, page * page_rows), min(end, (page + 1) * page_rows)
        rows = slice(low - first, high - first)
        for name, scores in models.scores({form: Z[rows] for form, Z in stored.items()}).items():
            yield send(page, FeatureScores(name, low, scores))


def _decide(
    task: Task, readout: Any, means: Means, inbox: Inbox[Page | FeatureScores]
) -> Sends[Top | Field]:
    page, parts = ScoredRows.of_page(task.plan, means, inbox), inbox.all(FeatureScores)
    lifts = {name: page.lift(name) for name in page.layers if name in task.uses(readout)}
    scores = task.layer_scores(lifts)
    for name in {str(part.name) for part in parts}:  # the shards come in order
        scores[name] = np.concatenate([part.scores for part in parts if part.name == name])
    tops = [
        task.decide(readout, page, Scored(rows, {name: all[rows] for name, all in scores.items()}))
        for rows in spans(len(page.vertex), SCORES_AT_ONCE // task.plan.columns)
    ]
    yield send(inbox.partition, stack(tops))
    if task.plan.keeps_field:
        G = lifts[FAR] * means[FAR, NONE]
        yield send(inbox.partition, Field(page.vertex, G.astype(np.float32)))
