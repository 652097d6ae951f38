"""The blend's members that read features: fitted on the sample, and applied to every shard.

Each fold fits its own, from its own first predictions, so that no hidden label shapes a model
that is then judged on it.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from sslspark.maths import linear, metric
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.linear import Affine, Projection
from sslspark.runtime.messages import Inbox, Message, send
from sslspark.solve.blocks import NONE, own_seeds
from sslspark.solve.layers import FAR, GUESSES, ScoredRows, is_reached
from sslspark.solve.plan import Folds, Plan
from sslspark.solve.rule import FAINT_LIFT, Rule, unlabelled
from sslspark.store.format import Points

METRIC, NEAR_METRIC = "learned metric", "short learned metric"
DISCRIMINANT, LOGISTIC = "linear discriminant", "logistic regression"
NAMES = (METRIC, NEAR_METRIC, DISCRIMINANT, LOGISTIC)


class Features(NamedTuple):
    vertex: Vector
    X: Matrix


class Components(NamedTuple):
    """The sample's features on their principal axes, in order of vertex."""

    Z: Matrix


class Lesson(NamedTuple):
    """The sample as one fold sees it. `first` is spreading's class for each row, or NONE."""

    fold: int
    label: Vector
    first: Vector
    asked: Vector  # the rows to give opinions of


class Opinion(NamedTuple):
    """One member's log scores, for the rows that a fold's Lesson asked about."""

    name: str
    fold: int
    log_scores: Matrix


class Discriminant(Affine):
    pass


class Logistic(Affine):
    pass


class Models(NamedTuple):
    """None stands for one that is not wanted."""

    projection: Projection
    spreader: metric.Spreader | None
    discriminant: Discriminant | None
    logistic: Logistic | None

    @classmethod
    def read(cls, inbox: Inbox, names: Collection[str]) -> "Models":
        return cls(
            inbox.one(Projection),
            inbox.one(metric.Spreader) if METRIC in names or NEAR_METRIC in names else None,
            inbox.one(Discriminant) if DISCRIMINANT in names else None,
            inbox.one(Logistic) if LOGISTIC in names else None,
        )

    def log_scores(self, rule: Rule, Z: Matrix) -> dict[str, Matrix]:
        """Of rows that have been projected."""
        found = {}
        if self.spreader:
            for name, lift in zip((METRIC, NEAR_METRIC), self.spreader(Z), strict=True):
                found[name] = rule.log_scores(lift, FAINT_LIFT).astype(np.float32)
        if self.discriminant:
            found[DISCRIMINANT] = self.discriminant(Z)
        if self.logistic:
            found[LOGISTIC] = self.logistic(Z)
        return found


def sampled_features(plan: Plan, to: int, inbox: Inbox) -> Iterator[Message]:
    """From a shard's Points and Seeds."""
    points, first = inbox.one(Points).points, plan.job.layout.starts[inbox.partition]
    vertex = first + np.arange(len(points))
    sampled = plan.is_sampled(vertex, *own_seeds(inbox, first).of_each(len(points)))
    yield send(to, Features(vertex[sampled], points[sampled]))


def components(features: Features) -> tuple[Projection, Components]:
    projection = linear.principal_components(features.X)
    return projection, Components(projection(features.X)[np.argsort(features.vertex)])


def lessons(plan: Plan, folds: Folds, rule: Rule, sample: ScoredRows) -> Iterator[Lesson]:
    """One for each fold, which asks about its hidden labels, and one with every label.

    That one asks about the unlabelled rows, if their classes are to match known shares.
    """
    guessed = rule.opinion(GUESSES, sample.lift(GUESSES)) if GUESSES in sample.sources else 0
    hidden_in, to_match = folds.of(sample.roster.deal), unlabelled(plan, sample) & plan.knows_shares
    for fold in (NONE, *range(folds.solved)):
        lift, is_hidden = sample.lift(FAR, fold), (hidden_in == fold) & (fold != NONE)
        label = np.where(is_hidden, NONE, sample.roster.label)
        first = np.where(is_reached(lift), (rule.log_scores(lift) + guessed).argmax(axis=1), NONE)
        asked = np.flatnonzero(to_match if fold == NONE else is_hidden)
        if fold == NONE or len(asked):
            yield Lesson(fold, label, np.where(label == NONE, first, label), asked)


def fit(rule: Rule, lesson: Lesson, projection: Projection, Z: Matrix) -> Models:
    classes, label, reached = len(rule.size), lesson.label, lesson.first != NONE
    Y = (label[:, None] == np.arange(classes)).astype(np.float32)
    known, labelled = Z[reached], label != NONE
    first = linear.Gaussians.fit(known, lesson.first[reached], classes)
    # One step of self-training frees the discriminant from the graph's mistakes.
    said = np.where(labelled[reached], label[reached], first.discriminant(known).argmax(axis=1))
    return Models(
        projection,
        metric.spread(Z, first.whitening, Y),
        Discriminant(*linear.Gaussians.fit(known, said, classes).discriminant),
        Logistic(*linear.logistic(Z[labelled], label[labelled], classes)),
    )
