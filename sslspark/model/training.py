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
from sslspark.evidence.member import TrainingSet, View
from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import Means, Sample, ScoredRows, Votes, Watched, is_sampled
from sslspark.maths import linear
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.maths.linear import Projection
from sslspark.model.deciding import layer_scores
from sslspark.model.fitted import Fitted, pack, unpack
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send
from sslspark.store.format import Packed, Points
from sslspark.tasks.base import Scored, Task

AXES = 1  # the partition that finds the principal axes, while partition 0 has the sample's scores


class Features(NamedTuple):
    vertex: Vector
    X: Matrix


class Components(NamedTuple):
    """The sample's features on their principal axes, in order of vertex."""

    Z: Matrix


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
    """From the layers' Sample, and the shards' Points, Watched and Votes, to a Packed Fitted."""
    sample, means = layers.messages + by_shard.only(Votes), layers.means
    if not any(member.reads_features for member in task.members):
        return runtime.save(runtime.step(partial(_conclude, task, means), 1, sample), "fitted")[0]
    features = runtime.step(partial(_features, task.plan), task.plan.layout.shards, by_shard)
    surveyed = runtime.step(partial(_survey, task, means), 2, sample + features)
    surveyed, _ = runtime.save(surveyed, "surveyed")
    fitted = runtime.step(partial(_fit, task), 1 + task.folds.hidden, surveyed)
    last = sample + fitted + surveyed.only(FirstReadout)
    return runtime.save(runtime.step(partial(_conclude, task, means), 1, last), "fitted")[0]


def _features(plan: Plan, inbox: Inbox[Points | Watched]) -> Sends[Features]:
    points = inbox.one(Points).points
    vertex = plan.layout.starts[inbox.partition] + np.arange(len(points))
    sampled = is_sampled(plan, vertex, inbox)
    yield send(AXES, Features(vertex[sampled], points[sampled]))


def _survey(
    task: Task, means: Means, inbox: Inbox[Sample | Features]
) -> Sends[Projection | Components | FirstReadout | FoldLabels]:
    folds = NONE, *range(task.folds.hidden)
    if inbox.partition == AXES:
        parts = [features.X for features in inbox.all(Features)]
        projection = linear.principal_components(linear.rows_for_axes(parts))
        components = Components(np.concatenate([projection(X) for X in parts]))
        for fold in folds:
            yield from (send(1 + fold, projection), send(1 + fold, components))
        return
    sample = ScoredRows.of_sample(task.plan, means, inbox)
    first = task.first_readout(sample)
    yield send(0, FirstReadout(pack(first)))
    for fold in folds:
        is_hidden = (sample.fold == fold) & (fold != NONE)
        if fold == NONE or is_hidden.any():
            labelled = np.flatnonzero((sample.label != NONE) & ~is_hidden)
            Y, group = sample.Y(labelled).astype(np.float32), task.groups(first, sample, fold)
            asked = task.asked(sample) if fold == NONE else np.flatnonzero(is_hidden)
            yield send(1 + fold, FoldLabels(fold, labelled, Y, group, asked))


def _fit(
    task: Task, inbox: Inbox[FoldLabels | Components | Projection]
) -> Sends[FoldScores | MemberState | Projection]:
    if FoldLabels not in inbox:  # a fold with no label in the sample
        return
    (fold, labelled, Y, group, asked), (Z,) = inbox.one(FoldLabels), inbox.one(Components)
    training = TrainingSet(Z, labelled, Y, group)
    for member in (member for member in task.members if member.reads_features):
        state = member.fit(training)
        found = member.scores(state, View(Z=Z[asked])) if len(asked) else {}
        yield from (send(0, FoldScores(name, fold, scores)) for name, scores in found.items())
        if fold == NONE:
            yield send(0, MemberState(type(member).__name__, pack(state)))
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
    hidden = held_out(task, sample, np.flatnonzero(sample.fold != NONE), parts)
    readout = task.readout(
        first, sample, hidden, Scored(asked, layer_scores(task, lifts) | unhidden)
    )

    used = {type(each).__name__ for each in task.members if each.usual.keys() & task.uses(readout)}
    states = {
        str(name): msgspec.Raw(data.data) for name, data in inbox.all(MemberState) if name in used
    }
    yield send(0, Fitted(readout, inbox.one(Projection) if states else None, states).packed())


def held_out(task: Task, rows: ScoredRows, hidden: Vector, parts: Sequence[FoldScores]) -> Scored:
    """The scores of some labelled rows, each from the fit that hid its label."""
    scores = layer_scores(task, {name: rows.held_out(name, hidden) for name in rows.layers})
    for name, fold, part in parts:
        if fold != NONE:
            table = scores.setdefault(str(name), np.empty((len(hidden), part.shape[1])))
            table[rows.fold[hidden] == fold] = part
    return Scored(hidden, scores)
