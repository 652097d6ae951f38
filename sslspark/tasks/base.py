"""The interface of a task: from labels to sources, and from the members' scores to answers.

To add one, write a folder with a `Task`, an `Output` and an `Evaluator`, and list it in
`catalogue.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from sslspark.annotations.labels import Labels
from sslspark.annotations.sources import class_array, entry_type
from sslspark.evidence.layers import Layers
from sslspark.evidence.member import Member, View
from sslspark.evidence.plan import Folds, Plan
from sslspark.evidence.rows import Means, ScoredRows
from sslspark.inputs.folders import StoredGraph
from sslspark.maths.arrays import Matrix, Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import take
from sslspark.settings import SolveSettings
from sslspark.store import format
from sslspark.store.format import (
    STATUSES,
    Accuracy,
    Calibration,
    GuessSource,
    HeldOut,
    RunManifest,
    Top,
)
from sslspark.tasks.evaluator import Evaluator

Readout = TypeVar("Readout")
Said: TypeAlias = Mapping[str, pa.Array]  # some of the output's columns, by name

NO_FOLDS = Folds(1, 0)
LABELED, PREDICTED, UNREACHED, INVALID, OTHER = range(len(STATUSES))
SCORES_AT_ONCE = 2**19  # that an Output turns into columns


class Scored(NamedTuple):
    """Some of a page's or the sample's rows, and their scores from each member, by name."""

    rows: Vector | slice
    scores: Mapping[str, Matrix]


class Names(NamedTuple):
    """Each class's or tag's name as a unit vector, and where a stored point has its text's."""

    vectors: Matrix
    span: slice


class Figures(Struct, kw_only=True):
    """What a fit says of itself. Each is the field of that name in a run's manifest."""

    calibration: Calibration = field(default_factory=lambda: Calibration(False, 0, 1.0))
    blend: list[format.Member] = []
    held_out_accuracy: float | None = None
    held_out: HeldOut | None = None
    accuracy: Accuracy | None = None
    class_weights: list[float] | None = None
    class_factors: list[float] | None = None
    guesses: list[GuessSource] = []
    on_hidden: dict[str, float] | None = None
    on_random: dict[str, float] | None = None
    set_aside: list[float] = []


@dataclass(frozen=True)
class Output(ABC):
    """How a task's Top becomes columns. A run's manifest has all that it needs."""

    compared: ClassVar[tuple[str, ...]]  # the columns that are held against a true label

    labels: pa.Array  # a row's label is a place in it
    classes: pa.Array  # those, or the tags, that have scores. Classes are the first `labels` too
    calibration: Calibration
    top: int = 1  # scores that a row shows, or 0 for all
    probabilities: bool = False
    open_world: bool = False

    @classmethod
    def of(
        cls,
        labels: pa.Array,
        classes: Sequence[Any],
        calibration: Calibration,
        settings: Mapping[str, Any],
        probabilities: bool = False,
    ) -> Self:
        """For a run with these settings."""
        scored, is_open = class_array(classes, entry_type(labels.type)), bool(settings.get("open"))
        return cls(labels, scored, calibration, settings["top"], probabilities, is_open)

    @property
    @abstractmethod
    def fields(self) -> list[pa.Field]:
        """The output's columns. The first is the prediction, which is of a label's type."""

    @abstractmethod
    def spans(self, rows: int) -> Iterator[slice]:
        """Slices of so many rows, each small enough to turn into columns at once."""

    def names(self, label: Vector) -> pa.Array:
        """The column of these labels."""
        return self.labels.take(pa.array(label, mask=label < 0))

    @abstractmethod
    def decisions(self, top: Top | None, place: Vector, label: Vector, invalid: Vector) -> list:
        """The columns of `fields`. Row i has the scores `top[place[i]]`, or none at NONE.

        A row's own label is final.
        """

    @abstractmethod
    def agrees(self, said: Said, truth: pa.Array) -> Vector:
        """Flags the rows whose answers bear out these labels."""

    @abstractmethod
    def corrected(self, given: pa.Array, rival: Vector) -> pa.Array:
        """What `audit` suggests in place of these labels, from each suspect's `rival`."""


class NewRows(NamedTuple):
    """Rows that are not in the graph, with weighted means over their nearest stored rows."""

    scores: Matrix
    novelty: Vector | None
    is_reached: Vector  # some stored row with an answer lies near enough to speak for it
    is_stored: Vector  # it is a copy of a stored row
    own: Callable[[Vector], dict[str, Matrix]]  # any fitted members' scores, for some of these rows


class Predictor(Protocol):
    """How a finished run answers for new rows."""

    columns: int  # of a row's scores
    kept: int  # how many of a stored row's best scores count

    def as_neighbours(self, stored: Top) -> Top:
        """What these stored rows say of the new rows that lie near them."""

    def answers(self, rows: NewRows) -> Top:
        """A Top for these rows. The caller sets its keys."""


class Audit(NamedTuple):
    """A fit that hid each label in turn, and how many suspects are wanted."""

    readout: Any
    layers: Layers | None  # by which to judge any labels that the read-out's sample lacks
    calibration: Calibration  # the run's
    most: int


class Suspects(NamedTuple):
    """Labels that may be wrong. `source` is that of a guess, and NONE for a label."""

    vertex: Vector
    given: Vector
    rival: Vector  # a number from which the Output makes a better label
    suspicion: Vector
    source: Vector

    @classmethod
    def none(cls) -> Self:
        return cls(*np.empty((len(cls._fields), 0), int))

    def worst(self, most: int) -> Self:
        """The `most` suspicious, worst first, with no vertex twice."""
        order = np.lexsort((self.vertex, -self.suspicion))
        first = np.sort(np.unique(self.vertex[order], return_index=True)[1])
        return take(self, order[first[:most]])


@dataclass(frozen=True, kw_only=True)
class Task(ABC, Generic[Readout]):
    """One kind of label: how it becomes sources, and how the members' scores become answers.

    The methods are in the order in which a fit calls them. Those for other commands come last.

    A *read-out* is all that the hidden labels teach about how to read the members' scores. It is
    plain data, which a run stores.
    """

    OUTPUT: ClassVar[type[Output]]
    EVALUATOR: ClassVar[Evaluator]
    READOUT: ClassVar[Any]
    COLUMNS_COMPETE: ClassVar[bool]  # as a Plan has it

    plan: Plan
    guess_sources: Sequence[str] = ()
    drawn: int = 0  # labels that were drawn at random
    tested: int = 0  # rows of the test sample that have an answer
    names: Names | None = None
    folds: Folds = NO_FOLDS  # until `seeded` has counted the labels

    @staticmethod
    @abstractmethod
    def check(settings: SolveSettings, labels: Labels) -> None:
        """Refuse settings that do not suit the task or these labels."""

    @staticmethod
    @abstractmethod
    def columns(classes: int) -> int:
        """How many columns Y has, with so many classes or tags."""

    @classmethod
    @abstractmethod
    def of(cls, plan: Plan, labels: Labels, graph: StoredGraph) -> Self:
        """The task that these labels set."""

    @abstractmethod
    def seeded(self, runtime: Runtime, placed: Messages) -> tuple[Self, Messages]:
        """Count the labels on vertices. Gives the task with its folds, and Sources and Watched."""

    @property
    @abstractmethod
    def lack(self) -> str | None:
        """If the labels are too few to fit on, the error that says so."""

    @property
    @abstractmethod
    def members(self) -> list[Member]:
        """The members that are worth trying. The first is spreading by the user's method."""

    @property
    @abstractmethod
    def of_features(self) -> list[Member]:
        """Those that read the rows, and are among the `members` once the labels are enough."""

    def layer_scores(self, lifts: Mapping[str, Matrix]) -> dict[str, Matrix]:
        """The scores of the members that read these layers."""
        scores: dict[str, Matrix] = {}
        for member in self.members:
            if member.usual.keys() <= lifts.keys():
                scores |= member.scores(None, View(lifts))
        return scores

    def held_out(self, rows: ScoredRows, hidden: Vector) -> Scored:
        """The layers' scores for some labelled rows, each from the fold that hid its label."""
        lifts = {name: rows.held_out(name, hidden) for name in rows.layers}
        return Scored(hidden, self.layer_scores(lifts))

    @property
    @abstractmethod
    def hides_all(self) -> bool:
        """Whether the sample has every label, and each that can be is hidden in turn."""

    @abstractmethod
    def first_readout(self, sample: ScoredRows) -> Readout:
        """A rough read-out from the layers alone, before any other member is fitted."""

    @abstractmethod
    def groups(self, first: Readout, sample: ScoredRows, fold: int) -> Vector:
        """A TrainingSet's `group`, without the labels that this fold hides."""

    def targets(self, sample: ScoredRows, rows: Vector) -> tuple[Vector, Matrix]:
        """The labelled rows, among these, that members are fitted to, and their rows of Y."""
        return rows, sample.Y(rows)

    @abstractmethod
    def merits(self, sample: ScoredRows, rows: Vector, lift: Matrix) -> Vector:
        """How well one layer foretells each of these hidden labels."""

    @abstractmethod
    def asked(self, sample: ScoredRows) -> Vector:
        """The sample's rows that the read-out needs scored with no label hidden."""

    @abstractmethod
    def readout(self, first: Readout, sample: ScoredRows, hidden: Scored, asked: Scored) -> Readout:
        """Fit the read-out, on every member's scores for the `hidden` and the `asked` rows."""

    @property
    def can_keep_readout(self) -> bool:
        """Whether a read-out may still serve after a few rows are added."""
        return False

    def still_holds(self, readout: Readout, sample: ScoredRows) -> bool:
        """Whether an earlier read-out suits this sample, judged by the first layer alone."""
        return False

    @abstractmethod
    def uses(self, readout: Readout) -> set[str]:
        """The names of the scores that `decide` needs."""

    @abstractmethod
    def decide(self, readout: Readout, page: ScoredRows, some: Scored) -> Top:
        """The answers for `some` of a page's rows."""

    @abstractmethod
    def figures(self, runtime: Runtime, readout: Readout, means: Means, all: Messages) -> Figures:
        """What the fit says of itself. `all` has the placed labels, and every page's Top."""

    @abstractmethod
    def doubt(self, top: Top) -> Vector:
        """How unsure each row's answer is, above 0 and at most 1, as `suggest` weighs it."""

    @abstractmethod
    def suspects(self, runtime: Runtime, audit: Audit, messages: Messages) -> Suspects:
        """The labels most likely to be wrong. The messages have those, and any guesses and Top."""

    @classmethod
    def reopened(cls, plan: Plan, with_labels: Callable[[], Self]) -> Self:
        """A finished run's task, for new rows. To have it `with_labels` costs a reading of all."""
        return with_labels()

    @abstractmethod
    def predictor(self, run: RunManifest, readout: Readout | None) -> Predictor:
        """How the run answers for new rows. It gets the read-out if any model scores them."""
