"""From the sample of every layer to what the hidden labels teach.

    one task        first read-out ─┬─────────────────┬ weigh, calibrate, measure
    another         principal axes ─┤                 │
    a task a fold                   └ fit the members ┘

The sample is bounded, so none of this grows with the rows.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from sslspark.evidence.layers import Layers
from sslspark.evidence.member import AXES, COLUMNS, Form, TrainingSet, View
from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import Means, Sample, ScoredRows, Votes, Watched, is_sampled
from sslspark.maths import linear
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.maths.linear import Projection
from sslspark.model.fitted import Fitted, pack, unpack
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, concatenate, rows_of, send
from sslspark.store.format import Packed, Points
from sslspark.tasks.base import Scored, Task

FORMS = 1  # the partition that gathers the sample's forms, while partition 0 has its scores


class SampledForm(Form):
    pass


class FoldLabels(NamedTuple):
    """A TrainingSet but for its features, and the rows that the members are then to score."""

    fold: int
    labelled: Vector
    Y: Matrix
    group: Vector
    asked: Vector


class FoldScores(NamedTuple):
    """One member's, for the rows that a fold asked about."""

    name: str
    fold: int
    scores: Matrix


class FirstReadout(Packed):
    pass


class MemberState(NamedTuple):
    """Packed, as fitted with all the labels."""

    member: str
    data: Vector


def train(runtime: Runtime, task: Task, layers: Layers, by_shard: Messages) -> Messages:
    """From the Sample, and the shards' Points, Forms, Watched and Votes, to a Packed Fitted."""
    sample, means = layers.messages + by_shard.only(Votes), layers.means
    if not any(member.reads for member in task.members):
        return runtime.save(runtime.step(partial(_conclude, task, means), 1, sample), "fitted")[0]
    features = runtime.step(partial(_features, task.plan), task.plan.layout.shards, by_shard)
    surveyed = runtime.step(partial(_survey, task, means), 2, sample + features)
    surveyed, _ = runtime.save(surveyed, "surveyed")
    fitted = runtime.step(partial(_fit, task), 1 + task.folds.hidden, surveyed)
    last = sample + fitted + surveyed.only(FirstReadout)
    return runtime.save(runtime.step(partial(_conclude, task, means), 1, last), "fitted")[0]


def _features(plan: Plan, inbox: Inbox[Points | Form | Watched]) -> Sends[SampledForm]:
    points = inbox.one(Points).points
    vertex = plan.layout.starts[inbox.partition] + np.arange(len(points))
    sampled = np.flatnonzero(is_sampled(plan, vertex, inbox))
    for name, Z in [Form(COLUMNS, points), *inbox.all(Form)]:
        yield send(FORMS, SampledForm(name, rows_of(Z, sampled)))


def _survey(
    task: Task, means: Means, inbox: Inbox[Sample | SampledForm]
) -> Sends[Projection | SampledForm | FirstReadout | FoldLabels]:
    folds = NONE, *range(task.folds.hidden)
    if inbox.partition == FORMS:
        projection, forms = _forms(task, inbox.all(SampledForm))
        for fold in folds:
            yield send(1 + fold, projection)
            yield from (send(1 + fold, form) for form in forms)
        return
    sample = ScoredRows.of_sample(task.plan, means, inbox)
    first = task.first_readout(sample)
    yield send(0, FirstReadout(pack(first)))
    for fold in folds:
        is_hidden = (sample.fold == fold) & (fold != NONE)
        if fold == NONE or is_hidden.any():
            labelled, Y = task.targets(sample, np.flatnonzero((sample.label != NONE) & ~is_hidden))
            Y, group = Y.astype(np.float32), task.groups(first, sample, fold)
            asked = task.asked(sample) if fold == NONE else np.flatnonzero(is_hidden)
            yield send(1 + fold, FoldLabels(fold, labelled, Y, group, asked))


def _forms(task: Task, shards: list[SampledForm]) -> tuple[Projection, list[SampledForm]]:
    """The whole sample, in each form that a member reads."""
    points = [X for name, X in shards if name == COLUMNS]
    projection = linear.principal_components(linear.rows_for_axes(points))
    shards = shards + [SampledForm(AXES, projection(X)) for X in points]
    read = sorted({member.reads for member in task.members if member.reads})
    parts = ([Z for name, Z in shards if name == form] for form in read)
    return projection, list(map(SampledForm, read, map(concatenate, parts)))


def _fit(
    task: Task, inbox: Inbox[FoldLabels | SampledForm | Projection]
) -> Sends[FoldScores | MemberState | Projection]:
    if FoldLabels not in inbox:  # a fold with no label in the sample
        return
    fold, labelled, Y, group, asked = inbox.one(FoldLabels)
    sets = {str(name): TrainingSet(Z, labelled, Y, group) for name, Z in inbox.all(SampledForm)}
    for member, training in ((each, sets[each.reads]) for each in task.members if each.reads):
        state = member.fit(training)
        found = member.scores(state, View(Z=rows_of(training.Z, asked))) if len(asked) else {}
        yield from (send(0, FoldScores(name, fold, scores)) for name, scores in found.items())
        if fold == NONE:
            yield send(0, MemberState(member.name, pack(state)))
    if fold == NONE:
        yield send(0, inbox.one(Projection))


def _conclude(
    task: Task,
    means: Means,
    inbox: Inbox[Sample | FirstReadout | FoldScores | MemberState | Projection],
) -> Sends[Packed]:
    sample = ScoredRows.of_sample(task.plan, means, inbox)
    if FirstReadout in inbox:
        first = unpack(inbox.one(FirstReadout).data.data, task.READOUT)
    else:
        first = task.first_readout(sample)
    parts, asked = inbox.all(FoldScores), task.asked(sample)
    lifts = {name: sample.lift(name)[asked] for name in sample.layers}
    unhidden = {str(part.name): part.scores for part in parts if part.fold == NONE}
    hidden = _held_out(task, sample, parts)
    readout = task.readout(
        first, sample, hidden, Scored(asked, task.layer_scores(lifts) | unhidden)
    )

    used = {each.name for each in task.members if each.usual.keys() & task.uses(readout)}
    states = {
        str(name): msgspec.Raw(data.data) for name, data in inbox.all(MemberState) if name in used
    }
    yield send(0, Fitted(readout, inbox.one(Projection) if states else None, states).packed())


def _held_out(task: Task, sample: ScoredRows, parts: Sequence[FoldScores]) -> Scored:
    """Every member's scores for the hidden labels, each from the fit that hid it."""
    hidden = np.flatnonzero(sample.fold != NONE)
    scores = dict(task.held_out(sample, hidden).scores)
    for name, fold, part in parts:
        if fold != NONE:
            table = scores.setdefault(str(name), np.empty((len(hidden), part.shape[1])))
            table[sample.fold[hidden] == fold] = part
    return Scored(hidden, scores)
