"""The user's rows, as a runtime sees them: columns to move, with no meaning attached."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from sslspark.store.location import File, Location

SPARK_TYPE = b"sslspark.spark_type"  # a field's metadata: its type as Spark recorded it, in JSON


@dataclass(frozen=True)
class Fragment:
    """One Parquet file, or one table in memory."""

    data: File | pa.Table
    rows: int
    schema: pa.Schema  # as stored, less any column that is all null
    constants: dict[str, Any] = field(default_factory=dict)  # from folders such as `day=1`
    numbers: range = range(0)  # its rows' values in the dataset's `counter`
    is_brotli: bool = False  # which only pyarrow can unpack

    def counted(self, first: int, rows: int) -> pa.Array:
        """The `numbers` of so many rows, from the `first` on."""
        numbers = self.numbers[first : first + rows]
        return pa.array(np.arange(numbers.start, numbers.stop, numbers.step))


@dataclass(frozen=True)
class Dataset:
    """Fragments, and the one schema that a runtime converts them all to."""

    name: str
    schema: pa.Schema
    fragments: list[Fragment]
    base: Location | None = None  # where folders such as `day=1` begin
    counter: str | None = None  # a column that is counted, and not read
    # For a column of codes, or of lists of them, the name that each is read as. -1 is null.
    code_names: dict[str, list[str]] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(fragment.rows for fragment in self.fragments)

    def counting(self, name: str, numbers: Sequence[range]) -> "Dataset":
        """With a first column of these numbers: a range for each fragment."""
        fragments = [
            replace(f, numbers=own) for f, own in zip(self.fragments, numbers, strict=True)
        ]
        schema = self.schema.insert(0, pa.field(name, pa.int64()))
        return replace(self, schema=schema, fragments=fragments, counter=name)


class Table(ABC):
    """The same rows at every read. `rows` is their number, before any `where_in`."""

    if TYPE_CHECKING:  # a field in one runtime, and a property in the other

        @property
        def schema(self) -> pa.Schema: ...

        @property
        def rows(self) -> int: ...

    @property
    def names(self) -> list[str]:
        return self.schema.names

    def type_of(self, name: str) -> pa.DataType:
        return self.schema.field(name).type

    @abstractmethod
    def select(self, columns: Mapping[str, str]) -> Self:
        """From each new name to the column that it stands for."""

    def only(self, names: Iterable[str]) -> Self:
        return self.select({name: name for name in names})

    @abstractmethod
    def where_in(self, name: str, values: pa.Array) -> Self:
        """The rows that have one of a few values."""

    @abstractmethod
    def followed_by(self, other: Self, key: str, schema: pa.Schema) -> "Table":
        """For `attach`: these rows and then the other's, in one schema. A key counts once.

        A column that one side lacks is null there.
        """


def selected(schema: pa.Schema, columns: Mapping[str, str]) -> pa.Schema:
    return pa.schema([schema.field(old).with_name(new) for new, old in columns.items()])
