"""Spread the labels, and learn from hidden ones how the scores are to be read.

    whole graph   spread ─ spread each fold ─┐
    one task                                 └ rule ─┬────────────────┬ weigh, calibrate, measure
    a task a fold                    principal axes ─┴ fit the models ┘

All that is learned comes from a bounded sample, so only the first line grows with the rows.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sslspark.errors import InputError
from sslspark.maths import calibration
from sslspark.maths.arrays import Vector
from sslspark.maths.linear import Projection
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, to_driver
from sslspark.solve import blend, findings, guesses, layers, models
from sslspark.solve.blocks import NONE, Seeds, Start
from sslspark.solve.findings import Findings
from sslspark.solve.guesses import Guess
from sslspark.solve.layers import FAR, NEAR, SAMPLE, Layers, Means, Request, ScoredRows
from sslspark.solve.models import Components, Features, Lesson, Models, Opinion
from sslspark.solve.plan import FOLDS, Folds, Plan
from sslspark.solve.rule import Rule, fit_rule
from sslspark.solve.seeds import deal_seeds
from sslspark.solve.spread import Engine
from sslspark.store.format import Packed, Points

log = logging.getLogger(__name__)

AXES = 1  # the partition that finds the principal axes, while partition 0 has the sample's scores


@dataclass(frozen=True)
class Study:
    folds: Folds
    layers: Layers
    findings: Findings
    packed: Messages  # the same
    hides_all: bool  # the labels that can be, and has them in its sample
    beliefs: list[float]  # in each source of guesses
    is_kept: bool = False  # the findings are an earlier run's


def study(
    runtime: Runtime, plan: Plan, engine: Engine, messages: Messages, audits: bool = False
) -> Study:
    """From Adjacency, Labelled, and any Points, Guess and Packed. An audit hides every label."""
    graph, given = deal_seeds(runtime, plan.job, messages)
    _require_labels(plan, given)
    folds = Folds(FOLDS, FOLDS) if audits else plan.folds(given)
    hides_all = folds.solved == folds.dealt and plan.samples_all(given)
    far = Request(plan, plan.job, FAR, folds, [NONE], audits)
    near = replace(far, job=plan.near_job, source=NEAR)
    solved = layers.solve(runtime, far, graph + messages.only(Start), engine)

    packed = messages.only(Packed)
    kept = Findings.read(runtime.collect(packed)) if plan.has_findings else None
    if kept and findings.still_hold(runtime, plan, kept, solved):
        if NEAR in kept.assessment.blend.sources:
            solved += layers.solve(runtime, near, graph)
        return Study(folds, solved, kept, packed, hides_all, [], is_kept=True)

    if hidden := range(folds.solved):
        log.info("checking on held-out labels")
        job = plan.fold_job(plan.job.cold_rounds or len(solved.changes))
        solved += layers.solve(runtime, replace(far, job=job, hidden=hidden), graph)
    is_enough = given[given > 1].sum() * folds.solved / folds.dealt >= calibration.LEAST_LABELS
    if blends := bool(plan.blends and is_enough and np.count_nonzero(given) > 1):
        solved += layers.solve(runtime, replace(near, hidden=[NONE, *hidden]), graph)

    beliefs = np.zeros(plan.guess_sources)
    if plan.guess_sources:
        graph += messages.only(Guess)
        beliefs, heaviest = guesses.belief(runtime, plan, given, graph.only(Guess, Seeds))
        if beliefs.any():
            log.info("spreading the guesses")
            guessed = guesses.spread(runtime, plan, beliefs, heaviest, graph)
            solved = solved + guessed if given.any() else guessed + solved

    fits, belief = blends and plan.models_features, beliefs.max(initial=0)
    learning = Learning(plan, folds, given, solved.means, fits, belief)
    packed = learning.run(runtime, solved.messages + messages.only(Points) + graph.only(Seeds))
    found = Findings.read(runtime.collect(packed))
    return Study(folds, solved, found, packed, hides_all, beliefs.tolist())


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


@dataclass(frozen=True)
class Learning:
    """`given` counts each class's labels, and `belief` is that in the best source of guesses."""

    plan: Plan
    folds: Folds
    given: Vector
    means: Means
    fits: bool  # the models of the features
    belief: float

    def run(self, runtime: Runtime, messages: Messages) -> Messages:
        """From the SAMPLE, Points and Seeds to Packed findings."""
        surveyed = sample = messages.only(*SAMPLE)
        if self.fits:
            work = partial(models.sampled_features, self.plan, AXES)
            surveyed += runtime.step(
                work, self.plan.job.layout.shards, messages.only(Points, Seeds)
            )
        lessons, reports = runtime.save(runtime.step(self._survey, 2, surveyed), "lessons")
        rule = reports.one(Rule)
        if self.fits:
            sample += runtime.step(partial(_fit, rule), 1 + self.folds.solved, lessons)
        return runtime.save(runtime.step(partial(self._conclude, rule), 1, sample), "findings")[0]

    def _survey(self, inbox: Inbox) -> Iterator[Message]:
        if inbox.partition == AXES:
            for body in models.components(inbox.joined(Features)):
                yield from (send(to, body) for to in range(1 + self.folds.solved))
            return
        sample = ScoredRows.of_sample(self.means, inbox)
        yield to_driver(rule := fit_rule(self.plan, self.folds, self.given, sample))
        if self.fits:
            lessons = models.lessons(self.plan, self.folds, rule, sample)
            yield from (send(1 + lesson.fold, lesson) for lesson in lessons)

    def _conclude(self, rule: Rule, inbox: Inbox) -> Iterator[Message]:
        sample, opinions = ScoredRows.of_sample(self.means, inbox), inbox.all(Opinion)
        known = self.plan, self.folds, self.given
        assessment, hidden = blend.assess(*known, rule, sample, opinions, self.belief)
        names = assessment.blend.weights.keys() & set(models.NAMES)
        chosen = Models.read(inbox, names) if names else None
        fringe = findings.fringe_support(self.plan, rule, sample)
        yield send(0, Findings(rule, assessment, chosen, hidden, fringe).packed())


def _fit(rule: Rule, inbox: Inbox) -> Iterator[Message]:
    if Lesson not in inbox:  # a fold with no label in the sample
        return
    lesson, Z = inbox.one(Lesson), inbox.one(Components).Z
    fitted = models.fit(rule, lesson, inbox.one(Projection), Z)
    if len(lesson.asked):
        for name, log_scores in fitted.log_scores(rule, Z[lesson.asked]).items():
            yield send(0, Opinion(name, lesson.fold, log_scores))
    if lesson.fold == NONE:
        yield from (send(0, model) for model in fitted if model)
