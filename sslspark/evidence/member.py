"""The interface of a member. To add one, write a subclass and list it in a task's `members`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from sslspark.evidence.layers import Spread
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.maths.linear import Gaussians

State = TypeVar("State")

FAINT_LIFT = 0.1  # under which a lesser spreading leaves a row to the other members

# The forms in which a member may read the rows.
AXES = "axes"  # the features on their principal axes, scaled to a mean square length of 1
COLUMNS = "columns"  # the features as they are stored
SMOOTHED = "smoothed"  # their principal components, spread over the user's own edges
TEXT = "text"  # an Arrow array


class Form(NamedTuple):
    """The vertices of a shard or of the sample, in order and in one of those forms."""

    name: str
    Z: Any


@dataclass(frozen=True)
class TrainingSet:
    """The sample, as one fold sees it."""

    Z: Any  # every row, in the form that the member reads
    labelled: Vector  # the rows whose labels the fold does not hide
    Y: Matrix  # their sources
    group: Vector  # each row's class by its label or else by spreading, or NONE if it is unreached

    @cached_property
    def gaussians(self) -> Gaussians:
        """One for each group."""
        is_known = self.group != NONE
        return Gaussians.fit(self.Z[is_known], self.group[is_known], self.Y.shape[1])


@dataclass(frozen=True)
class View:
    """What members see of some rows: their layers' lifts, or the form that the member reads."""

    lifts: Mapping[str, Matrix] = field(default_factory=dict)
    Z: Any = None


class Member(ABC, Generic[State]):
    """One kind of evidence about every row.

    It is fitted once for each fold and then judged on the labels that the fold hides, so no label
    shapes what is judged on it. Fitted once more with all the labels, it scores any rows.
    """

    STATE: ClassVar[Any] = None  # the type of what `fit` gives, which a run stores

    reads: str | None = AXES  # a form of the rows, or None for layers
    usual: Mapping[str, float]  # the name of each set of scores that it gives, and its usual weight
    floor: float | None = None  # if they are lifts, under which they say nothing; else logs

    @property
    def name(self) -> str:
        return next(iter(self.usual))

    def spreads(self, folds: Sequence[int]) -> list[Spread]:
        """What it needs solved on the stored graph, if these folds are to be hidden."""
        return []

    @abstractmethod
    def fit(self, training: TrainingSet) -> State: ...

    @abstractmethod
    def scores(self, state: State, rows: View) -> dict[str, Matrix]:
        """A row for each row, and a column for each of Y's."""
