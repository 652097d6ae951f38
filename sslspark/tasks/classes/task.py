"""One class for each row: Y has a column for each class, and a 1 for each label."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
from msgspec import structs

from sslspark.evidence import folds
from sslspark.evidence.discriminant import Discriminant
from sslspark.evidence.folds import Seeds
from sslspark.evidence.logistic import Logistic
from sslspark.evidence.member import Member
from sslspark.evidence.metric import LearnedMetric
from sslspark.evidence.plan import Folds, Plan
from sslspark.evidence.rows import Means, ScoredRows, Watched, is_reached
from sslspark.evidence.spreading import FAR, Spreading
from sslspark.field.sources import Sources
from sslspark.maths import calibration
from sslspark.maths.arrays import NONE, Vector, per_unit, softmax
from sslspark.maths.decisions import KEPT, best_first
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send
from sslspark.store.format import GuessSource, Top
from sslspark.tasks.base import Figures, Scored, Task
from sslspark.tasks.classes import guesses, readout
from sslspark.tasks.classes.blend import Blend
from sslspark.tasks.classes.guesses import GUESSES
from sslspark.tasks.classes.readout import Readout
from sslspark.tasks.classes.rule import Assumed, fit_rule

USUAL_WEIGHT = 0.7  # of spreading. A member whose usual weight is 0 must earn its place


@dataclass(frozen=True, kw_only=True)
class Classes(Task[Readout]):
    """`seeded` counts each class's labelled vertices, and finds the belief in each source."""

    READOUT: ClassVar = Readout

    assumed: Assumed
    given: Vector = field(default_factory=lambda: np.empty(0))
    beliefs: Vector = field(default_factory=lambda: np.empty(0))

    def seeded(self, runtime: Runtime, placed: Messages) -> tuple[Self, Messages]:
        plan = self.plan
        seeds, given = folds.take_turns(runtime, plan, placed)
        task = replace(self, folds=plan.folds(given), given=given)
        sources = runtime.step(partial(_sources, plan, task.folds), plan.layout.shards, seeds)
        if count := len(self.guess_sources):
            beliefs, guessed = guesses.believed(runtime, plan, count, given, placed + seeds)
            task, sources = replace(task, beliefs=beliefs), sources + guessed
        return task, sources

    @property
    def lack(self) -> str | None:
        classes = np.count_nonzero(self.given)
        if self.assumed.open_world and self.given.max() < 2 and not self.guess_sources:
            return (
                "--open finds where a class ends from how its labels rank one another, but no "
                "class has labels on two valid rows that differ. Label more rows: ten of a class "
                "do well."
            )
        if not (self.assumed.open_world or self.guess_sources) and classes < 2:
            return (
                "labels of at least two classes must be on valid rows that differ, but "
                f"{classes} classes have one there. Label more rows."
            )
        return None

    @property
    def members(self) -> list[Member]:
        plan, given = self.plan, self.given
        hidden = given[given > 1].sum() * self.folds.hidden / self.folds.total
        blends = plan.blends and hidden >= calibration.LEAST_LABELS and np.count_nonzero(given) > 1
        members: list[Member] = [Spreading.far(plan, USUAL_WEIGHT)]
        if blends:
            members.append(Spreading.near(plan))
        if self.beliefs.any():
            members += guesses.members(plan, self.beliefs.max())
        if blends and plan.reads_features:
            members += [LearnedMetric(), Discriminant(), Logistic()]
        return members

    @property
    def hides_all(self) -> bool:
        return self.folds.hidden == self.folds.total and folds.samples_all(self.plan, self.given)

    def first_readout(self, sample: ScoredRows) -> Readout:
        floors = {name: member.floor for member in self.members for name in member.usual}
        alone = Blend({FAR: 1.0}, [0.0] * self.plan.columns, [])
        return Readout(fit_rule(self.assumed, self.given, sample), floors, alone)

    def groups(self, first: Readout, sample: ScoredRows, fold: int) -> Vector:
        lift = sample.lift(FAR, fold)
        L = first.rule.log_scores(lift)
        if GUESSES in first.floors:
            L += first.rule.of_member(GUESSES, sample.lift(GUESSES), 0)
        is_seen = (sample.label != NONE) & ((sample.fold != fold) | (fold == NONE))
        return np.select([is_seen, is_reached(lift)], [sample.label, L.argmax(axis=1)], NONE)

    def asked(self, sample: ScoredRows) -> Vector:
        return np.flatnonzero(sample.is_free & self.assumed.knows_shares)

    def readout(self, first: Readout, sample: ScoredRows, hidden: Scored, asked: Scored) -> Readout:
        usual = {name: weight for member in self.members for name, weight in member.usual.items()}
        return readout.fit(first, self.assumed, self.given, usual, sample, hidden, asked)

    @property
    def can_keep_readout(self) -> bool:
        """Known shares and raw scores are promises about the very rows that are solved."""
        return not (self.assumed.knows_shares or self.assumed.is_raw or self.guess_sources)

    def still_holds(self, readout: Readout, sample: ScoredRows) -> bool:
        return readout.holds_for(sample)

    def uses(self, readout: Readout) -> set[str]:
        return readout.blend.uses

    def decide(self, readout: Readout, page: ScoredRows, some: Scored) -> Top:
        L, (_, novelty) = readout.log_scores(some.scores, page.degree[some.rows])
        scores = softmax(L) * readout.blend.reaches(some.scores)[:, None]
        best = best_first(scores, max(self.plan.settings.top or self.plan.columns, KEPT))
        given = page.label[some.rows].astype(np.int16)
        return Top(page.vertex[some.rows], *best, given, novelty.astype(np.float32))

    def figures(self, runtime: Runtime, readout: Readout, means: Means, all: Messages) -> Figures:
        log_weights, sources = readout.rule.log_weights, []
        if names := self.guess_sources:
            counts = guesses.count_overruled(runtime, self.plan, len(names), all)
            columns = (each.tolist() for each in (*counts, self.beliefs))
            sources = list(map(GuessSource, names, *columns))
        weights = np.exp(log_weights + readout.blend.bias).tolist()
        return structs.replace(
            readout.figures,
            class_weights=None if self.assumed.is_raw else weights,
            class_factors=(np.exp(log_weights) * per_unit(means[FAR, NONE])).tolist(),
            guesses=sources,
        )


def _sources(plan: Plan, folds: Folds, inbox: Inbox[Seeds]) -> Sends[Sources | Watched]:
    vertex, label, turn = inbox.joined(Seeds)
    yield send(inbox.partition, Sources.of(vertex, label, fold=folds.of(turn)))
    yield send(inbox.partition, Watched(vertex[plan.is_early(label, turn)]))
