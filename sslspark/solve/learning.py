"""From the sample of every layer to a run's findings.

    one task        rule ───────────┬────────────────┬ weigh, calibrate, measure
    another         principal axes ─┤                │
    a task a fold                   └ fit the models ┘

The sample is bounded, so none of this grows with the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from sslspark.maths.arrays import Vector
from sslspark.maths.linear import Projection
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, to_driver
from sslspark.solve import blend, findings, models
from sslspark.solve.blocks import NONE, Seeds
from sslspark.solve.findings import Findings
from sslspark.solve.layers import SAMPLE, Means, ScoredRows
from sslspark.solve.models import Components, Features, Lesson, Models, Opinion
from sslspark.solve.plan import Folds, Plan
from sslspark.solve.rule import Rule, fit_rule
from sslspark.store.format import Points

AXES = 1  # the partition that finds the principal axes, while partition 0 has the sample's scores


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
        sample = messages.only(*SAMPLE)
        surveyed = sample + self._features(runtime, messages) if self.fits else sample
        lessons, reports = runtime.save(runtime.step(self._survey, 2, surveyed), "lessons")
        rule = reports.one(Rule)
        if self.fits:
            sample += runtime.step(partial(_fit, rule), 1 + self.folds.solved, lessons)
        return runtime.save(runtime.step(partial(self._conclude, rule), 1, sample), "findings")[0]

    def _features(self, runtime: Runtime, messages: Messages) -> Messages:
        work = partial(models.sampled_features, self.plan, AXES)
        return runtime.step(work, self.plan.job.layout.shards, messages.only(Points, Seeds))

    def _survey(self, inbox: Inbox) -> Iterator[Message]:
        return self._axes(inbox) if inbox.partition == AXES else self._lessons(inbox)

    def _axes(self, inbox: Inbox) -> Iterator[Message]:
        for body in models.components(inbox.joined(Features)):
            yield from (send(to, body) for to in range(1 + self.folds.solved))

    def _lessons(self, inbox: Inbox) -> Iterator[Message]:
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
