"""Spread the labels, and learn from hidden ones how the scores are to be read.

    whole graph   spread ─ spread each fold ─┐
    one task                                 └ rule ─┬────────────────┬ weigh, calibrate, measure
    a task a fold                    principal axes ─┴ fit the models ┘

All that is learned comes from a bounded sample, so only the first line grows with the rows.
"""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.errors import InputError
from sslspark.maths import calibration
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, to_driver
from sslspark.solve import blend, guesses, layers, models
from sslspark.solve.blend import Assessment
from sslspark.solve.blocks import NONE, Seeds, Start
from sslspark.solve.guesses import Guess
from sslspark.solve.layers import FAR, NEAR, Layers, Means, Request, ScoredRows
from sslspark.solve.models import Components, Features, Lesson, Opinion
from sslspark.solve.plan import FOLDS, Folds, Plan
from sslspark.solve.rule import Rule, fit_rule
from sslspark.solve.seeds import deal_seeds
from sslspark.solve.spread import Engine
from sslspark.store.format import Points
from sslspark.store.manifests import from_plain, to_plain

log = logging.getLogger(__name__)

SAMPLE = (layers.SampledRoster, layers.SampledScores)
AXES = 1  # the partition that finds the principal axes, while partition 0 has the sample's scores


@dataclass(frozen=True)
class Study:
    folds: Folds
    layers: Layers
    rule: Rule
    assessment: Assessment
    beliefs: list[float]  # in each source of guesses
    fitted: Messages | None  # the Projection, the models, and each fold's Opinions


class Assessed(NamedTuple):
    """An Assessment, as JSON."""

    json: str


def study(
    runtime: Runtime, plan: Plan, engine: Engine, messages: Messages, audits: bool = False
) -> Study:
    """From Adjacency, Labelled, and any Points and Guess. An audit hides every label."""
    graph, given = deal_seeds(runtime, plan.job, messages)
    _require_labels(plan, given)
    folds = Folds(FOLDS, FOLDS) if audits else plan.folds(given)
    hidden = range(folds.solved)
    is_enough = given[given > 1].sum() * folds.solved / folds.dealt >= calibration.LEAST_LABELS
    blends = bool(plan.blends and is_enough and np.count_nonzero(given) > 1)

    request = Request(plan, plan.job, FAR, folds, [NONE], audits)
    solved = layers.solve(runtime, request, graph + messages.only(Start), engine)
    if hidden:
        log.info("checking on held-out labels")
        job = plan.fold_job(plan.job.cold_rounds or len(solved.changes))
        solved += layers.solve(runtime, replace(request, job=job, hidden=hidden), graph)
    if blends:
        request = replace(request, job=plan.near_job, source=NEAR, hidden=[NONE, *hidden])
        solved += layers.solve(runtime, request, graph)

    beliefs = np.zeros(plan.guess_sources)
    if plan.guess_sources:
        graph += messages.only(Guess)
        beliefs, heaviest = guesses.belief(runtime, plan, given, graph.only(Guess, Seeds))
        if beliefs.any():
            log.info("spreading the guesses")
            guessed = guesses.spread(runtime, plan, beliefs, heaviest, graph)
            solved = solved + guessed if given.any() else guessed + solved

    sample, fitted = solved.messages.only(*SAMPLE), None
    surveyed, fits = sample, blends and plan.models_features
    if fits:
        shards = messages.only(Points) + graph.only(Seeds)
        work = partial(models.sampled_features, plan, AXES)
        surveyed += runtime.step(work, plan.job.layout.shards, shards)
    known = plan, folds, given, solved.means
    surveyed = runtime.step(partial(_survey, *known, fits), 2, surveyed)
    lessons, reports = runtime.save(surveyed, "lessons")
    rule = reports.one(Rule)
    if fits:
        taught = lessons.only(Lesson, Components)
        fitted = runtime.step(partial(_fit, rule), 1 + folds.solved, taught)
        fitted = runtime.save(fitted, "models")[0] + lessons.only(models.Projection)
        sample += fitted.only(Opinion)
    assess = partial(_assess, *known, rule, beliefs.max(initial=0))
    assessed = runtime.collect(runtime.step(assess, 1, sample))
    assessment = from_plain(json.loads(assessed.one(Assessed).json), Assessment)
    return Study(folds, solved, rule, assessment, beliefs.tolist(), fitted)


def _require_labels(plan: Plan, given: Vector) -> None:
    if plan.open_world and given.max() < 2:
        raise InputError(
            "--open finds where a class ends from how its labels rank one another, but no class "
            "has labels on two valid rows that differ. Label more rows: ten of a class do well."
        )
    if not (plan.open_world or plan.guess_sources) and np.count_nonzero(given) < 2:
        raise InputError(
            "labels of at least two classes must be on valid rows that differ, but "
            f"{np.count_nonzero(given)} classes have one there. Label more rows."
        )


def _survey(
    plan: Plan, folds: Folds, given: Vector, means: Means, fits: bool, inbox: Inbox
) -> Iterator[Message]:
    if inbox.partition == AXES:
        projection, components = models.components(inbox.joined(Features))
        yield send(0, projection)
        yield from (send(to, components) for to in range(1 + folds.solved))
        return
    sample = ScoredRows.of_sample(means, inbox)
    yield to_driver(rule := fit_rule(plan, folds, given, sample))
    if fits:
        yield from (send(1 + each.fold, each) for each in models.lessons(plan, folds, rule, sample))


def _fit(rule: Rule, inbox: Inbox) -> Iterator[Message]:
    if Lesson not in inbox:  # a fold with no label in the sample
        return
    lesson, Z = inbox.one(Lesson), inbox.one(Components).Z
    fitted = models.fit(rule, lesson, Z)
    if len(lesson.asked):
        for name, log_scores in fitted.log_scores(rule, Z[lesson.asked]).items():
            yield send(0, Opinion(name, lesson.fold, log_scores))
    if lesson.fold == NONE:
        yield from (send(0, model) for model in fitted if model)


def _assess(
    plan: Plan, folds: Folds, given: Vector, means: Means, rule: Rule, belief: float, inbox: Inbox
) -> Iterator[Message]:
    sample, opinions = ScoredRows.of_sample(means, inbox), inbox.all(Opinion)
    assessment = blend.assess(plan, folds, given, rule, sample, opinions, belief)
    yield to_driver(Assessed(json.dumps(to_plain(assessment))))
