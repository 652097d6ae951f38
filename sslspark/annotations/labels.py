"""A run's labels, once all their sources are merged."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import pyarrow as pa

from sslspark.annotations.notations import NOTATIONS, Notation
from sslspark.annotations.outcomes import Outcome
from sslspark.annotations.sources import class_array, entry_type, kind_of
from sslspark.inputs.ids import IdFormat
from sslspark.runtime.base import Messages
from sslspark.store.format import LabelSource


@dataclass(frozen=True)
class Labels:
    """One label for an id, in `partitions` by the hash of the ids. Each is a place in `names`."""

    messages: Messages  # Merged and Disputed, and with any guesses Guessed
    partitions: int
    names: list[Any]
    texts: list[str]  # of the names, and then of classes that only overruled answers have
    type: pa.DataType
    sources: list[LabelSource]
    id_format: IdFormat
    outcome: Outcome
    declared: list[Any]  # by --classes and --new-class
    unlabeled: Any  # the value that means no label
    retired: dict[str, str]  # each renamed class's new name
    readings: list[str]  # how each text file was read
    guess_sources: list[str]
    is_class: list[bool]  # for each name: some row has it as a label that spreads, or as a guess
    task: str

    @property
    def digest(self) -> int:
        """A hash of the labels that are on rows, with their ids and their roles."""
        return self.outcome.digest

    @property
    def notation(self) -> Notation:
        return NOTATIONS[self.task]

    @cached_property
    def _by_class(self) -> dict[Any, int]:
        counts = Counter[Any]()
        for name, count in compress(
            zip(self.names, self.outcome.counts, strict=True), self.is_class
        ):
            for each in self.notation.classes_in(name):
                counts[each] += count
        return dict(sorted(counts.items()))

    @property
    def classes(self) -> list[Any]:
        """The classes or the tags that rows have. Values have none."""
        return list(self._by_class)

    @property
    def counts(self) -> list[int]:
        """How many labelled rows have each of the `classes`."""
        return list(self._by_class.values())

    @property
    def total(self) -> int:
        """How many rows have a label that spreads."""
        return sum(self.outcome.counts)

    @property
    def is_placed(self) -> list[bool]:
        """Flags the names that go onto vertices. A test row's tags or value always do."""
        return self.is_class if self.notation.is_one_class else [True] * len(self.names)

    @cached_property
    def placed(self) -> pa.Array:
        """Once a label is on a vertex, it is a place in this column."""
        return class_array(list(compress(self.names, self.is_placed)), self.type)

    @property
    def unused(self) -> list[Any]:
        return [name for name in self.declared if name not in self._by_class]

    @property
    def kind(self) -> str:
        return kind_of(entry_type(self.type))
