"""One class for each row: Y has a column for each class, and a 1 for each label."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs

from sslspark.annotations.classes import parse
from sslspark.annotations.labels import Labels
from sslspark.errors import InputError, some
from sslspark.evidence import folds
from sslspark.evidence.discriminant import Discriminant
from sslspark.evidence.estimates import log_lift
from sslspark.evidence.folds import Drawn, Labelled, Seeds, count_votes
from sslspark.evidence.logistic import Logistic
from sslspark.evidence.member import SMOOTHED, Member
from sslspark.evidence.metric import LearnedMetric
from sslspark.evidence.plan import SAMPLE_LABELS, Folds, Plan
from sslspark.evidence.process import GaussianProcess
from sslspark.evidence.rows import Means, ScoredRows, Votes, Watched, is_reached
from sslspark.evidence.spreading import FAR, Spreading
from sslspark.evidence.trees import ExtraTrees
from sslspark.evidence.words import Words
from sslspark.field.sources import Sources
from sslspark.graph.mixture import HIGH_SHARE
from sslspark.inputs.folders import StoredGraph
from sslspark.maths import calibration
from sslspark.maths.arrays import NONE, Matrix, Vector, per_unit, scramble, softmax
from sslspark.maths.decisions import KEPT, best_first
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, take
from sslspark.settings import SolveSettings
from sslspark.store.format import GuessSource, RunManifest, Top
from sslspark.tasks.base import Audit, Figures, Scored, Suspects, Task
from sslspark.tasks.classes import assessing, guesses, names, random_rows, readout
from sslspark.tasks.classes.audit import suspects
from sslspark.tasks.classes.blend import Blend
from sslspark.tasks.classes.doubt import doubt
from sslspark.tasks.classes.evaluator import ClassesEvaluator
from sslspark.tasks.classes.new_rows import ClassesPredictor
from sslspark.tasks.classes.output import ClassesOutput
from sslspark.tasks.classes.readout import Readout
from sslspark.tasks.classes.rule import Assumed, fit_rule

USUAL_WEIGHT = 0.7  # of spreading. A member whose usual weight is 0 must earn its place
ASKED_SCORES = 2**19  # rows x classes, on which the biases are fitted
FULL_WEIGHT_LABELS = 40  # a class: with fewer, a table's own models start with less weight


@dataclass(frozen=True, kw_only=True)
class Classes(Task[Readout]):
    """`seeded` counts each class's labelled vertices, and finds the belief in each source.

    Any `names` are a last source of guesses, which the run does not list.
    """

    OUTPUT: ClassVar = ClassesOutput
    EVALUATOR: ClassVar = ClassesEvaluator()
    READOUT: ClassVar = Readout
    COLUMNS_COMPETE: ClassVar = True

    assumed: Assumed
    given: Vector = field(default_factory=lambda: np.empty(0))
    beliefs: Vector = field(default_factory=lambda: np.empty(0))

    @staticmethod
    def check(settings: SolveSettings, labels: Labels) -> None:
        if len(labels.classes) < 2 and not settings.open:
            raise InputError(
                f"there must be labels for at least two classes, but all are of one class, "
                f"{some(labels.classes)}. Label some rows of another class, "
                "or give --open to find more rows like these."
            )
        _known_priors(settings.priors, labels)

    @staticmethod
    def columns(classes: int) -> int:
        return max(classes, 1)

    @classmethod
    def of(cls, plan: Plan, labels: Labels, graph: StoredGraph) -> Self:
        settings = plan.settings
        locally_scaled = graph.has_features and graph.settings.sigma is None and not plan.edge_share
        return cls(
            plan=plan,
            guess_sources=labels.guess_sources,
            drawn=labels.outcome.random,
            tested=labels.outcome.tested,
            assumed=Assumed(_known_priors(settings.priors, labels), settings.open, locally_scaled),
        )

    def seeded(self, runtime: Runtime, placed: Messages) -> tuple[Self, Messages]:
        plan = self.plan
        seeds, given = folds.take_turns(runtime, plan, placed)
        task = replace(self, folds=plan.folds(given, self.drawn), given=given)
        work = partial(_sources, plan, task.folds)
        sources = runtime.step(work, plan.layout.shards, seeds + placed)
        if self.names:
            placed += names.guessed(runtime, plan, self.names, len(self.guess_sources), placed)
        if count := len(self.guess_sources) + bool(self.names):
            beliefs, guessed = guesses.believed(runtime, plan, count, given, placed + seeds)
            task, sources = replace(task, beliefs=beliefs), sources + guessed
        return task, sources

    @property
    def has_guesses(self) -> bool:
        return bool(self.guess_sources or self.names)

    @property
    def lack(self) -> str | None:
        classes = np.count_nonzero(self.given)
        if self.assumed.open_world and self.given.max() < 2 and not self.has_guesses:
            return (
                "--open finds where a class ends from how its labels rank one another, but no "
                "class has labels on two valid rows that differ. Label more rows: ten of a class "
                "do well."
            )
        if not (self.assumed.open_world or self.has_guesses) and classes < 2:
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
        usual = USUAL_WEIGHT / 2 if plan.edge_share or plan.is_table else USUAL_WEIGHT
        members: list[Member] = [Spreading.far(plan, usual)]
        if blends:
            members.append(Spreading.near(plan))
        if self.beliefs.any():
            members += guesses.members(plan, self.beliefs.max())
        if blends and plan.reads_features:
            members += self.of_features
        return members

    @property
    def of_features(self) -> list[Member]:
        """With the usual weights that suit their kind."""
        plan = self.plan
        members: list[Member] = []
        if plan.edge_share < HIGH_SHARE:  # beside good edges, a row's own features add only noise
            members += [LearnedMetric(), Discriminant(), Logistic()]
        if plan.has_edges:
            usual = USUAL_WEIGHT if plan.edge_share else 0.0
            members += [Discriminant(usual, SMOOTHED), Logistic(2 * usual, SMOOTHED)]
        if plan.has_text:
            members.append(Words(1.5))
        if plan.is_table:
            usual = min(self.given.sum() / max(len(self.given), 1) / FULL_WEIGHT_LABELS, 1.0)
            members += [ExtraTrees(usual, log_lift), GaussianProcess(usual, log_lift, plan.numbers)]
        return members

    @property
    def hides_all(self) -> bool:
        return self.folds.hidden == self.folds.total and folds.samples_all(self.plan, self.given)

    def first_readout(self, sample: ScoredRows) -> Readout:
        floors = {name: member.floor for member in self.members for name in member.usual}
        alone = Blend({FAR: 1.0}, np.zeros(len(self.given)), np.zeros(len(self.given), bool))
        first = Readout(self.given, fit_rule(self.assumed, self.given, sample), floors, alone)
        if not any(member.reads for member in self.members):  # which need `groups`
            return first
        rows, free = np.flatnonzero(sample.fold != NONE), self.asked(sample)
        hidden = Scored(rows, {name: sample.held_out(name, rows) for name in sample.layers})
        asked = Scored(free, {name: sample.lift(name)[free] for name in sample.layers})
        return self._blended(first, sample, hidden, asked)

    def groups(self, first: Readout, sample: ScoredRows, fold: int) -> Vector:
        lifts = {name: sample.lift(name, fold) for name in first.blend.uses}
        said = first.log_scores(lifts).argmax(axis=1)
        is_seen = (sample.label != NONE) & ((sample.fold != fold) | (fold == NONE))
        return np.select([is_seen, is_reached(lifts[FAR])], [sample.label, said], NONE)

    def merits(self, sample: ScoredRows, rows: Vector, lift: Matrix) -> Vector:
        return 1.0 * (lift.any(axis=1) & (lift.argmax(axis=1) == sample.label[rows]))

    def asked(self, sample: ScoredRows) -> Vector:
        free = np.flatnonzero(sample.is_free)
        if self.assumed.rule == "known":
            return free
        return free[:: len(free) * self.plan.columns // ASKED_SCORES + 1]

    def readout(self, first: Readout, sample: ScoredRows, hidden: Scored, asked: Scored) -> Readout:
        blended = self._blended(first, sample, hidden, asked).with_fringe(sample)
        open_world = self.assumed.open_world
        return assessing.assessed(blended, self.folds, open_world, sample, hidden, asked)

    def _blended(
        self, first: Readout, sample: ScoredRows, hidden: Scored, asked: Scored
    ) -> Readout:
        usual = {name: weight for member in self.members for name, weight in member.usual.items()}
        weighed = readout.weighed(first, usual, sample, hidden)
        return readout.biased(weighed, self.assumed, sample, hidden, asked)

    @property
    def can_keep_readout(self) -> bool:
        """Known shares and raw scores are promises about the very rows that are solved."""
        return self.assumed.rule not in ("known", "none") and not self.guess_sources

    def still_holds(self, readout: Readout, sample: ScoredRows) -> bool:
        return readout.holds_for(sample)

    def uses(self, readout: Readout) -> set[str]:
        return readout.blend.uses

    def decide(self, readout: Readout, page: ScoredRows, some: Scored) -> Top:
        scores = (
            softmax(readout.log_scores(some.scores)) * readout.blend.reaches(some.scores)[:, None]
        )
        best = best_first(scores, max(self.plan.settings.top or self.plan.columns, KEPT))
        novelty = readout.novelty(some.scores, page.degree[some.rows]).astype(np.float32)
        top = Top(page.vertex[some.rows], *best, page.label[some.rows].astype(np.int16), novelty)
        return readout.copies.known_to(top) if readout.copies else top

    def figures(self, runtime: Runtime, readout: Readout, means: Means, all: Messages) -> Figures:
        found, sources = readout.figures, []
        if listed := self.guess_sources:
            counts = guesses.count_overruled(runtime, self.plan, len(listed), all)
            columns = (each.tolist() for each in (*counts, self.beliefs))
            sources = list(map(GuessSource, listed, *columns))

        assert readout.drawn
        calibrated, accuracy = random_rows.measured(
            runtime, self.plan, found.calibration, readout.drawn, all if self.tested else None
        )
        weights = np.exp(readout.blend.bias) * readout.rule.of_labels.trust
        return structs.replace(
            found,
            calibration=calibrated,
            accuracy=accuracy,
            class_weights=None if self.assumed.rule == "none" else weights.tolist(),
            class_factors=(weights * per_unit(means[FAR, NONE])).tolist(),
            guesses=sources,
        )

    def doubt(self, top: Top) -> Vector:
        return doubt(top)

    def suspects(self, runtime: Runtime, audit: Audit, messages: Messages) -> Suspects:
        return suspects(self, runtime, audit, messages)

    @classmethod
    def reopened(cls, plan: Plan, with_labels: Callable[[], Self]) -> Self:
        """The read-out has all that the labels taught."""
        return cls(plan=plan, assumed=Assumed())

    def predictor(self, run: RunManifest, readout: Readout | None) -> ClassesPredictor:
        return ClassesPredictor(len(run.classes), run.settings["top"], run.calibration, readout)


def _known_priors(priors: str | Mapping[Any, float], labels: Labels) -> str | Vector:
    """A rule's name, or the known shares in the order of the classes."""
    if isinstance(priors, str):
        return priors
    shares = {parse(name, labels.kind, "--priors"): share for name, share in priors.items()}
    if not set(labels.classes) <= shares.keys() <= {*labels.classes, *labels.unused}:
        raise InputError(
            f"--priors must give a share for each class ({some(labels.classes)}), but it names "
            f"{some(list(shares))}. Make them agree."
        )
    return np.array([shares[name] for name in labels.classes])


def _sources(
    plan: Plan, folds: Folds, inbox: Inbox[Seeds | Labelled | Drawn]
) -> Sends[Sources | Watched | Votes]:
    """The sample watches the first labels of each class, and those that were drawn at random."""
    none = Labelled(np.empty(0, np.int32), np.empty(0, np.int32))
    labelled, all_drawn = (stack([none, *inbox.all(kind)]) for kind in (Labelled, Drawn))
    most = max(SAMPLE_LABELS // plan.layout.shards, calibration.LEAST_LABELS)
    drawn = take(all_drawn, np.argsort(scramble(all_drawn.vertex))[:most])
    watched = drawn.vertex[drawn.label >= 0]
    if Seeds in inbox:
        vertex, label, turn = inbox.joined(Seeds)
        watched = np.union1d(watched, vertex[plan.is_early(label, turn)])
        fold = folds.of(turn, np.isin(vertex, all_drawn.vertex[all_drawn.label >= 0]))
        yield send(inbox.partition, Sources.of(vertex, label, fold=fold))
        yield send(inbox.partition, Watched(watched))

    yield send(0, count_votes(labelled, drawn, watched))
