"""A task whose label is a row of numbers from 0 to 1, which every member estimates."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from sslspark.annotations.labels import Labels
from sslspark.annotations.sources import class_array, entry_type
from sslspark.errors import InputError
from sslspark.evidence.folds import ClassCounts
from sslspark.evidence.member import COLUMNS, SMOOTHED, Member
from sslspark.evidence.plan import Plan
from sslspark.evidence.ridge import KERNEL, KernelRidge
from sslspark.evidence.rows import Means, ScoredRows, Votes
from sslspark.evidence.spreading import FAR, Spreading
from sslspark.evidence.trees import ExtraTrees
from sslspark.evidence.words import WordRidge
from sslspark.inputs.folders import StoredGraph
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.maths.decisions import KEPT, in_columns
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import take
from sslspark.settings import SolveSettings
from sslspark.store import format
from sslspark.store.format import Calibration, RunManifest, Top
from sslspark.tasks.base import Audit, Figures, Scored, Suspects, Task
from sslspark.tasks.estimates import copies, sources
from sslspark.tasks.estimates.audit import suspects
from sslspark.tasks.estimates.copies import Copied, Copies
from sslspark.tasks.estimates.evidence import REACH, Evidence
from sslspark.tasks.estimates.figures import figures
from sslspark.tasks.estimates.new_rows import EstimatesPredictor
from sslspark.tasks.estimates.output import EstimatesOutput
from sslspark.tasks.tests import Judged

FEW_DIMENSIONS = 100  # a vector of no more may well be a table's columns
FEW_TAGS = 100  # with more, every feature matters to some tag, and trees grow large


class Reader(Protocol):
    """What a task learns from hidden labels."""

    @property
    def weights(self) -> dict[str, float]:
        """Each member's part in the answers, if it has one."""

    @property
    def means(self) -> Vector:
        """The mean of each of Y's columns."""


Learned = TypeVar("Learned", bound=Reader)


class Hidden(NamedTuple):
    """Labels, how many rows that were drawn at random have each, and the answers without them.

    A label is a place among those that some row has: the next command may not list any other.
    """

    label: Vector
    drawn: Vector
    top: Top


@dataclass(frozen=True)
class Readout(Generic[Learned]):
    """A change to these fields, at any depth, needs a new FITTED_VERSION."""

    learned: Learned | None = None
    hidden: Hidden | None = None
    copies: Copies | None = None


@dataclass(frozen=True, kw_only=True)
class Estimates(Task[Readout[Learned]]):
    """`counts` has the rows with each of the `labels`. `seeded` counts their vertices."""

    OUTPUT: ClassVar[type[EstimatesOutput]]
    COLUMNS_COMPETE: ClassVar = False
    NAME: ClassVar[str]
    IS_ROBUST: ClassVar[bool]  # a label that is far from its estimate is more likely a slip
    USUAL_NOISE: ClassVar[float]  # the share of the error that a copy's label would not remove

    labels: pa.Array
    counts: Vector
    classes: pa.Array
    vertices: int | None = None

    @staticmethod
    def check(settings: SolveSettings, labels: Labels) -> None:
        if settings.open:
            raise InputError(
                f"--open finds rows of no labelled class, but these are {labels.task}. Drop it."
            )
        if settings.priors != SolveSettings.priors:
            raise InputError(
                f"--priors shares the rows out among classes, but these are {labels.task}. Drop it."
            )

    @classmethod
    def of(cls, plan: Plan, labels: Labels, graph: StoredGraph) -> Self:
        cls.check(plan.settings, labels)
        return cls(
            plan=plan,
            tested=labels.outcome.tested,
            labels=labels.placed,
            counts=np.array(labels.outcome.counts, int),
            classes=class_array(labels.classes, entry_type(labels.type)),
        )

    # What each task says

    @property
    @abstractmethod
    def scores(self) -> int:
        """How many scores a row has, of which a Top may keep only the best."""

    @property
    @abstractmethod
    def Y(self) -> sparse.csr_array:
        """A row for each of the `labels`."""

    @property
    def is_set_aside(self) -> Vector:
        """Flags the labels that no fit is to see."""
        return np.zeros(len(self.labels), bool)

    @abstractmethod
    def learn(self, sample: ScoredRows, hidden: Scored, asked: Scored) -> tuple[Learned, Top]:
        """Fit the blend to the hidden labels. Also gives its answers for their rows."""

    @abstractmethod
    def answers(self, learned: Learned, evidence: Evidence) -> Top:
        """The blend's answers, from each member's estimates."""

    @abstractmethod
    def from_scores(self, scores: Matrix, evidence: Evidence) -> Top:
        """A Top of these scores, which are each in their own column."""

    @abstractmethod
    def as_estimate(self, scores: Matrix) -> Matrix:
        """The estimate of Y that such scores stand for."""

    def calibration(self, readout: Readout[Learned]) -> Calibration:
        """The calibration before any random row is seen."""
        count = len(self.hidden(readout).label)
        return Calibration(count >= LEAST_LABELS, count, 1.0)

    def output(self, calibration: Calibration) -> EstimatesOutput:
        return self.OUTPUT(self.labels, self.classes, calibration)

    # Sources

    @cached_property
    def unit(self) -> float:
        return max(float(self.Y.sum(axis=1)[self.counts > 0].max(initial=0)), 1.0)

    @property
    def kept(self) -> int:
        """How many of a row's scores any answer may need: twice the most that a label has."""
        return max(KEPT, 2 * int(self.unit))

    def seeded(self, runtime: Runtime, placed: Messages) -> tuple[Self, Messages]:
        task = replace(self, folds=self.plan.folds(np.array([self.counts.sum()])))
        seeds = runtime.step(partial(sources.of_shard, task), self.plan.layout.shards, placed)
        seeds, reports = runtime.save(seeds, "seeds")
        vertices = int(reports.joined(ClassCounts).counts.sum()) if ClassCounts in reports else 0
        return replace(task, vertices=vertices), seeds

    @property
    def lack(self) -> str | None:
        if np.count_nonzero(self.counts) > 1 and self.labelled > 1:
            return None
        return (
            f"{self.NAME} are learned from valid rows that differ both in their features and "
            "in their labels, but no two labelled rows do. Label more rows."
        )

    @property
    def hides_all(self) -> bool:
        is_sampled = self.counts.sum() <= self.plan.sample_labels
        return bool(self.folds.hidden == self.folds.total and is_sampled)

    @property
    def labelled(self) -> int:
        return int(self.counts.sum()) if self.vertices is None else self.vertices

    # Members

    @property
    def members(self) -> list[Member]:
        plan = self.plan
        if not (plan.blends and self.labelled >= LEAST_LABELS):
            return [Spreading.far(plan, 1.0)]
        if not plan.reads_features:
            return [Spreading.far(plan, 0.5), Spreading.near(plan, 0.5)]
        return [Spreading.far(plan, 0.2), Spreading.near(plan, 0.2), *self.of_features]

    @property
    def of_features(self) -> list[Member]:
        plan, is_robust = self.plan, self.IS_ROBUST
        members: list[Member] = [KernelRidge(1.0, is_robust)]
        if plan.has_edges:
            members.append(KernelRidge(2.0 if plan.edge_share else 0.0, is_robust, SMOOTHED))
        if plan.has_text:
            members.append(WordRidge(0.7))
        if (plan.is_table or plan.dimensions <= FEW_DIMENSIONS) and len(self.classes) <= FEW_TAGS:
            numbers = plan.numbers if plan.is_table else range(plan.dimensions)
            members += [KernelRidge(1.0, is_robust, COLUMNS, numbers), ExtraTrees(1.0, _as_it_is)]
        return members

    @property
    def usual(self) -> dict[str, float]:
        return {name: weight for each in self.members for name, weight in each.usual.items()}

    def targets(self, sample: ScoredRows, rows: Vector) -> tuple[Vector, Matrix]:
        Y = sample.Y(rows)
        is_seen = Y.any(axis=1)
        return rows[is_seen], self.unit * Y[is_seen, :-1]

    def groups(self, first: Readout[Learned], sample: ScoredRows, fold: int) -> Vector:
        return np.empty(0, int)  # no member here reads them

    def merits(self, sample: ScoredRows, rows: Vector, lift: Matrix) -> Vector:
        means = self.targets(sample, rows)[1].mean(axis=0)
        estimates = Evidence.of({FAR: lift}, self.unit, means).estimates[FAR]
        return -np.square(estimates - self.unit * sample.Y(rows)[:, :-1]).sum(axis=1)

    # The read-out

    def first_readout(self, sample: ScoredRows) -> Readout[Learned]:
        return Readout()

    def readout(
        self, first: Readout[Learned], sample: ScoredRows, hidden: Scored, asked: Scored
    ) -> Readout[Learned]:
        learned, top = self.learn(sample, hidden, asked)
        assert sample.votes
        top = top._replace(key=sample.vertex[hidden.rows])
        is_hidden = np.isin(sample.votes.vertex, top.key) & (sample.votes.label >= 0)
        votes = take(sample.votes, is_hidden)
        of_copies = self._copies(sample.votes, take(top, top.reached))
        top = take(top, np.searchsorted(top.key, votes.vertex))
        label = np.searchsorted(np.flatnonzero(self.counts), votes.label)
        return Readout(learned, Hidden(label, votes.drawn, top), of_copies)

    def _copies(self, votes: Votes, hidden: Top) -> Copies | None:
        """The papers' own methods have their own rules for a labelled vertex."""
        if not self.plan.blends:
            return None
        votes = take(votes, votes.rows > 0)
        votes = take(votes, ~self.is_set_aside[votes.label])
        estimates = self.as_estimate(in_columns(hidden.order, hidden.scores, self.scores))
        return copies.fit(votes, self.Y, hidden.key, estimates, self.USUAL_NOISE)

    def hidden(self, readout: Readout[Learned]) -> Hidden:
        """The hidden labels that another label reaches, as places in `labels`."""
        assert readout.hidden
        label, drawn, top = readout.hidden
        label = np.flatnonzero(self.counts)[label]
        return Hidden(label[top.reached], drawn[top.reached], take(top, top.reached))

    def uses(self, readout: Readout[Learned]) -> set[str]:
        assert readout.learned
        return {FAR, REACH, KERNEL, *readout.learned.weights}

    def decide(self, readout: Readout[Learned], page: ScoredRows, some: Scored) -> Top:
        assert readout.learned
        evidence = Evidence.of(some.scores, self.unit, readout.learned.means)
        vertex = page.vertex[some.rows]
        if readout.copies and len(own := np.flatnonzero(page.label[some.rows] != NONE)):
            rows, Y = self.targets(page, np.searchsorted(page.vertex, vertex[own]))
            weight = readout.copies.weights(page.vertex[rows])
            rows = np.searchsorted(vertex, page.vertex[rows])
            copied = Copied(rows, Y, weight, readout.copies.error_left(weight))
            evidence = evidence._replace(copied=copied)
        return self.answers(readout.learned, evidence)._replace(key=vertex)

    # Figures

    def figures(
        self, runtime: Runtime, readout: Readout[Learned], means: Means, all: Messages
    ) -> Figures:
        return figures(self, runtime, readout, all)

    def by_hidden(self, output: EstimatesOutput, hidden: Judged) -> Calibration:
        """A calibration on hidden labels, for a run with too few random rows."""
        return output.calibrated(output.said(hidden.top), output.names(hidden.label))

    def accuracy(self, output: EstimatesOutput, random: Judged) -> format.Accuracy | None:
        return None

    # Other commands

    def suspects(self, runtime: Runtime, audit: Audit, messages: Messages) -> Suspects:
        return suspects(self, runtime, audit, messages)

    def predictor(self, run: RunManifest, readout: Readout[Learned] | None) -> EstimatesPredictor:
        return EstimatesPredictor(self, readout and readout.learned)


def _as_it_is(estimates: Matrix, means: Vector) -> Matrix:
    return estimates
