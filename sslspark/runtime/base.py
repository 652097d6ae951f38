"""The port that every algorithm is written against.

An algorithm is a chain of steps. In a step, each partition reads its inbox and sends messages to
other partitions. On Spark a step is a shuffle and a task for each partition; in the embedded
runtime it is a thread for each. Tables come in by `scan`, and go out by `write` and `attach`.

A runtime moves bytes and holds no rule: none knows what an id, a label or an edge is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import pyarrow as pa

from sslspark.runtime.messages import Inbox, Message, Sends, read_by, to_driver
from sslspark.runtime.tables import Dataset, Table
from sslspark.store.location import Location, PathLike
from sslspark.store.workspace import Workspace


class Messages(ABC):
    """Messages on their way."""

    @abstractmethod
    def only(self, *kinds: type) -> Self:
        """Used on a step's messages before a sum, it also spares that step when others are read."""

    def for_step(self, work: Callable) -> Self:
        """Those that its signature says it reads."""
        return self.only(*kinds) if (kinds := read_by(work)) else self

    def once(self) -> Self:
        """Mark them for their last reading, in which the embedded runtime frees each as it goes."""
        return self

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...


M = TypeVar("M", bound=Messages)
T = TypeVar("T", bound=Table)
Value = TypeVar("Value")
Facts = TypeVar("Facts")  # a dataclass of what JSON can hold

Batches: TypeAlias = Iterable[pa.RecordBatch]
Step: TypeAlias = Callable[[Inbox], Iterable[Message]]
Scan: TypeAlias = Callable[[Batches], Iterable[Message]]
Algorithm: TypeAlias = Callable[["Runtime", Messages], tuple[Messages, Facts]]


class Rows(NamedTuple):
    """A last step, in which each partition gives lists of columns, and not messages."""

    work: Callable[[Inbox], Iterable[list]]
    partitions: int
    messages: Any
    schema: pa.Schema


class Runtime(ABC, Generic[M, T]):
    NAME: ClassVar[str]

    cores: int
    partition_bytes: int  # the most input that an algorithm should plan for one partition

    # Places

    @abstractmethod
    def locate(self, path: PathLike) -> Location:
        """From a path as the user typed it."""

    @abstractmethod
    def workspace(self, near: Location | None = None) -> Workspace:
        """A temporary folder that every partition can reach, as it can reach `near`."""

    @abstractmethod
    def within(self, folder: Location) -> Self:
        """The same runtime, with this folder for what it saves."""

    def copy(self, source: Location, target: Location) -> None:
        source.copy_to(target)

    def ship(self, file: Path) -> Callable[[], Path]:
        """Make one of the driver's files readable in every step. Gives how a step finds it."""
        return partial(Path, file)

    def share(self, value: Value) -> Value:
        """For many steps' work to hold: if it is large, it is not sent again with each."""
        return value

    # Steps

    @abstractmethod
    def step(self, work: Step, partitions: int, messages: M, cogrouped: M | None = None) -> M:
        """Run `work` on each partition that has messages for it. `cogrouped` must be `cached`."""

    @abstractmethod
    def map(self, work: Step, messages: M) -> M:
        """Run `work` on each message that a scan sent, alone, wherever that message lies."""

    @abstractmethod
    def cached(self, messages: M, partitions: int) -> AbstractContextManager[M]:
        """Deliver messages once, for many steps to read."""

    @abstractmethod
    def collect(self, messages: M) -> Inbox:
        """Bring a few small messages to the driver."""

    @abstractmethod
    def save(self, messages: M, name: str) -> tuple[M, Inbox]:
        """Do the steps now and keep their messages. Also gives the last step's reports."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Free what was saved under this name."""

    @abstractmethod
    def checkpoint(self, key: str, saved: M, facts: Any, force: bool = False) -> None:
        """Let a restarted run go on from messages that `save` gave.

        Without `force`, a runtime may skip a checkpoint that costs more than it would spare.
        """

    @abstractmethod
    def restore(self, key: str, kind: type[Facts]) -> tuple[M, Facts] | None:
        """An earlier try's checkpoint."""

    @abstractmethod
    def run(
        self, algorithm: Algorithm[Facts], messages: M, name: str, size: float, kind: type[Facts]
    ) -> tuple[M, Facts]:
        """Run a whole algorithm, once, and save its result. Its facts are of this `kind`.

        On Spark it runs within a single task, if one task may hold `size` bytes.
        """

    def takes_stages(self, size: float) -> bool:
        """Whether each step of an algorithm of this size is a stage, and so is worth sparing."""
        return False

    # Stored messages, in the folders that the format gives their types

    @abstractmethod
    def store(self, saved: M, folder: Location, *kinds: type) -> None:
        """Put away the result of `run`. It must not be read again."""

    def keep(self, saved: M, folder: Location, *kinds: type) -> None:
        """Say that this command may `load` them next, so that a runtime need not read them back."""

    @abstractmethod
    def load(self, folder: Location, *kinds: type) -> M: ...

    # Tables

    @abstractmethod
    def open(self, dataset: Dataset) -> T: ...

    @abstractmethod
    def scan(self, work: Scan, table: T) -> M:
        """Run `work` on the batches of each piece of a table."""

    @abstractmethod
    def write(self, rows: Rows, folder: Location) -> None:
        """As a Parquet table."""

    @abstractmethod
    def attach(self, rows: Rows, table: T, columns: Sequence[str], folder: Location) -> None:
        """Write these `columns` of each of the rows and of the table's row with the same key.

        The key is the rows' first column. The embedded runtime keeps the table's order.
        """

    @abstractmethod
    def frame(self, table: T) -> Any:
        """As this runtime's users hold tables: an Arrow table, or a DataFrame."""

    def snapshot(self, frame: Any, folder: Location) -> None:
        """Write a Spark DataFrame down, which is the one time that it is read."""
        raise NotImplementedError

    def to_arrow(self, table: T) -> pa.Table:
        """Bring a table to the driver."""
        reports = self.collect(self.scan(_all_rows, table))
        batches = [pa.RecordBatch.from_struct_array(each.rows) for each in reports.all(Found)]
        return pa.Table.from_batches(batches) if batches else table.schema.empty_table()


class Found(NamedTuple):
    rows: pa.StructArray


def _all_rows(batches: Batches) -> Sends[Found]:
    return (to_driver(Found(batch.to_struct_array())) for batch in batches if len(batch))


def total(messages: Sequence[M]) -> M:
    return sum(messages[1:], messages[0])
