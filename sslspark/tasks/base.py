"""The interface of a task: from labels to sources, and from the members' scores to answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import pyarrow as pa
from msgspec import Struct, field

from sslspark.evidence.member import Member
from sslspark.evidence.plan import Folds, Plan
from sslspark.evidence.rows import Means, ScoredRows
from sslspark.maths.arrays import Matrix, Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.store import format
from sslspark.store.format import STATUSES, Accuracy, Calibration, GuessSource, HeldOut, Top

Readout = TypeVar("Readout")
Said: TypeAlias = Mapping[str, pa.Array]  # some of the output's columns, by name

NO_FOLDS = Folds(1, 0)
LABELED, PREDICTED, UNREACHED, INVALID, OTHER = range(len(STATUSES))
SCORES_AT_ONCE = 2**19  # that an Output turns into columns


class Scored(NamedTuple):
    """Some of a page's or the sample's rows, and their scores from each member, by name."""

    rows: Vector | slice
    scores: Mapping[str, Matrix]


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


class Output(Protocol):
    """How a task's Top becomes columns. A run's manifest has all that it needs."""

    @property
    def classes(self) -> pa.Array:
        """Or the tags."""

    @property
    def fields(self) -> list[pa.Field]:
        """The first is the prediction, which is of a label's type."""

    @property
    def compared(self) -> tuple[str, ...]:
        """The columns that are held against a true label."""

    def spans(self, rows: int) -> Iterator[slice]:
        """Of rows that can be decided at once."""

    def names(self, label: Vector) -> pa.Array:
        """The column of these labels."""

    def decisions(self, top: Top | None, place: Vector, label: Vector, invalid: Vector) -> list:
        """The columns of `fields`. Row i has the scores `top[place[i]]`, or none at NONE.

        A row's own label is final.
        """

    def agrees(self, said: Said, truth: pa.Array) -> Vector:
        """Flags the rows whose answers bear out these labels."""

    def corrected(self, given: pa.Array, rival: Vector) -> pa.Array:
        """What `audit` suggests in their place, from the number that it has found for each."""


@dataclass(frozen=True, kw_only=True)
class Task(ABC, Generic[Readout]):
    """Its methods are in the order in which a fit calls them.

    A *read-out* is all that the hidden labels teach about how to read the members' scores. It is
    plain data, which a run stores.
    """

    READOUT: ClassVar[Any]

    plan: Plan
    guess_sources: Sequence[str] = ()
    drawn: int = 0  # labels that were drawn at random
    tested: int = 0  # rows of the test sample that have an answer
    folds: Folds = NO_FOLDS  # until `seeded` has counted the labels

    @abstractmethod
    def seeded(self, runtime: Runtime, placed: Messages) -> tuple[Self, Messages]:
        """From labels on vertices: the task once it knows them, and their Sources and Watched."""

    @property
    @abstractmethod
    def lack(self) -> str | None:
        """Why the labels are too few to fit on, as an error says it."""

    @property
    @abstractmethod
    def members(self) -> list[Member]:
        """Those worth trying. The first is spreading by the user's method."""

    @property
    @abstractmethod
    def hides_all(self) -> bool:
        """Whether the sample has every label, and each that can be is hidden in turn."""

    @abstractmethod
    def first_readout(self, sample: ScoredRows) -> Readout:
        """From the layers alone."""

    @abstractmethod
    def groups(self, first: Readout, sample: ScoredRows, fold: int) -> Vector:
        """A TrainingSet's `group`, without the labels that this fold hides."""

    def targets(self, sample: ScoredRows, rows: Vector) -> tuple[Vector, Matrix]:
        """Of these labelled rows, those that members are fitted to, and their Y."""
        return rows, sample.Y(rows)

    @abstractmethod
    def merits(self, sample: ScoredRows, rows: Vector, lift: Matrix) -> Vector:
        """How well one layer foretells each of these hidden labels."""

    @abstractmethod
    def asked(self, sample: ScoredRows) -> Vector:
        """The rows whose scores with no label hidden the read-out needs."""

    @abstractmethod
    def readout(
        self, first: Readout, sample: ScoredRows, hidden: Scored, asked: Scored
    ) -> Readout: ...

    @property
    def can_keep_readout(self) -> bool:
        """Whether one that was fitted before a few rows came may serve."""
        return False

    def still_holds(self, readout: Readout, sample: ScoredRows) -> bool:
        """Whether it does, by the first member's layer alone."""
        return False

    @abstractmethod
    def uses(self, readout: Readout) -> set[str]:
        """The names of the scores that `decide` needs."""

    @abstractmethod
    def decide(self, readout: Readout, page: ScoredRows, some: Scored) -> Top: ...

    @abstractmethod
    def figures(self, runtime: Runtime, readout: Readout, means: Means, all: Messages) -> Figures:
        """`all` has the placed labels, and every page's Top."""

    @abstractmethod
    def doubt(self, top: Top) -> Vector:
        """How unsure each row's answer is, above 0 and at most 1, as `suggest` weighs it."""
