"""The functions that Spark's tasks run, on messages that come and go as rows of a table."""

import gc
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from sslspark.runtime import files, wire
from sslspark.runtime.attach import as_batch
from sslspark.runtime.base import Batches, Rows, Scan, Step
from sslspark.runtime.embedded import deliver
from sslspark.runtime.messages import Inbox, Message, to_driver
from sslspark.spark.shelf import Kept, Shelf, as_batches, redeemed
from sslspark.store.format import MESSAGE_ROWS

if TYPE_CHECKING:
    import pandas as pd

TASK = "_sslspark_task"  # a last column, with the number of the task that reads the row
CALL = -3  # the `piece` of a row that stands for a partition's messages in some files


class Outbox(NamedTuple):
    """A task marks its messages from the `salt`, drawn once on the driver, and from its own number.

    So a retried task writes the same bytes, and two tasks' equal messages stay two.
    """

    salt: int
    shelf: Shelf | None = None
    tags: frozenset[str] | None = None  # of the messages that will be read, where that is known

    def rows(self, task: int, messages: Iterable[Message], whole: bool = False) -> Batches:
        _freeze_imports()
        marked = wire.streams(messages, first_mark := self.first_mark(task))
        read = (each for each in marked if self.tags is None or each[1].tag in self.tags)
        return self.shelf.rows(read, first_mark) if self.shelf else wire.as_rows(read, whole)

    def first_mark(self, task: int) -> int:
        return self.salt + (task << 32)


class Written(NamedTuple):
    """A folder with one finished file. Only those that the driver hears of count."""

    tag: str
    folder: str


@cache
def _freeze_imports() -> None:
    """A worker collects garbage after each task. Going through the libraries outlasts a round."""
    gc.freeze()


def received(batches: Batches) -> list[Message]:
    return wire.from_rows(redeemed(wire.rows_of(batches)))


def with_files(task: Callable, kept: Sequence[Kept], partitions: int, batches: Batches) -> Batches:
    """Run a task with each CALL replaced by what it stands for."""

    def answered() -> Batches:
        for batch in batches:
            is_call = batch["piece"].to_numpy() == CALL
            yield batch.filter(~is_call) if is_call.any() else batch
            for partition in batch["to"].filter(is_call).to_pylist():
                for file in kept:
                    yield from as_batches(file.rows(partition, partitions))

    return task(answered())


def numbers(batches: Batches) -> Iterator[int]:
    """Of the jobs that a task is given."""
    return (number for batch in batches for number in batch[0].to_pylist())


def listed(kept: Sequence[Kept], at_once: int, batches: Batches) -> Batches:
    for job in numbers(batches):
        for file in kept[job * at_once : (job + 1) * at_once]:
            yield from as_batches(file.rows())


def _by_task(batches: Batches) -> Iterator[tuple[int, Batches]]:
    filled = (batch for batch in batches if len(batch))
    for task, own in groupby(filled, lambda batch: batch[TASK][0].as_py()):
        yield task, (batch.drop_columns(TASK) for batch in own)


def scan(work: Scan, schema: pa.Schema, outbox: Outbox, batches: Batches) -> Batches:
    for task, own in _by_task(batches):
        converted = (_as_planned(batch, schema) for batch in own)
        yield from outbox.rows(task, work(converted), whole=True)


def _as_planned(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Spark has no float16, and gives a timestamp the session's zone."""
    columns = []
    for values, field in zip(batch.columns, schema, strict=True):
        if field.type == pa.list_(pa.float32()) and values.type.value_type != pa.float32():
            halves = values.values.cast(pa.binary(2)).view(pa.float16()).cast(pa.float32())
            values = pa.ListArray.from_arrays(values.offsets, halves, mask=values.is_null())
        elif not (pa.types.is_nested(field.type) or pa.types.is_string(values.type)):
            values = values.cast(field.type)
        columns.append(values)
    return pa.record_batch(columns, names=schema.names)


def each(work: Step, outbox: Outbox, batches: Batches) -> Batches:
    for task, own in _by_task(batches):
        yield from outbox.rows(task, _one_by_one(work, wire.rows_of(own)))


def each_in_file(work: Step, kept: Sequence[Kept], outbox: Outbox, batches: Batches) -> Batches:
    for job in numbers(batches):
        yield from outbox.rows(job, _one_by_one(work, kept[job].rows()))


def _one_by_one(work: Step, rows: Iterable[tuple]) -> Iterator[Message]:
    for row in redeemed(rows):
        yield from work(Inbox(row[0], wire.from_rows([row])))


def shelve(shelf: Shelf, outbox: Outbox, batches: Batches) -> Batches:
    for task, own in _by_task(batches):
        yield from shelf.pieces(own, outbox.first_mark(task))


def step(work: Step, outbox: Outbox, batches: Batches) -> Batches:
    if messages := received(batches):
        partition = messages[0].to
        yield from outbox.rows(partition, deliver(work, partition, messages))


def cogrouped(work: Step, outbox: Outbox, *frames: "pd.DataFrame") -> "pd.DataFrame":
    rows = (frame[MESSAGE_ROWS.names].itertuples(index=False, name=None) for frame in frames)
    messages = wire.from_rows(chain(*rows))
    partition = messages[0].to
    batches = outbox.rows(partition, deliver(work, partition, messages))
    sent = pa.Table.from_batches(batches, MESSAGE_ROWS).to_pandas()
    return sent.astype({"tag": object})  # PySpark cannot take pandas' chunked strings


def table(rows: Rows, batches: Batches) -> Batches:
    if messages := received(batches):
        for columns in rows.work(Inbox(messages[0].to, messages)):
            yield as_batch(columns, rows.schema)


def write(rows: Rows, drafts: Path, batches: Batches) -> Batches:
    """As `table`, but into a file: the JVM would take the rows apart and write them one by one."""
    if messages := received(batches):
        partition, folder = messages[0].to, drafts / uuid.uuid4().hex
        parts = (as_batch(each, rows.schema) for each in rows.work(Inbox(partition, messages)))
        files.write_part(folder, partition, rows.schema, parts)
        yield from wire.to_rows([to_driver(Written("", str(folder)))], first_mark=partition)


def store(drafts: Path, batches: Batches) -> Batches:
    """Write each partition's messages of each type as the format has them."""
    rows, written = sorted(wire.rows_of(batches), key=lambda row: row[:2]), []
    for (to, tag), own in groupby(rows, lambda row: row[:2]):
        folder = drafts / uuid.uuid4().hex
        files.write_messages(folder, to, wire.from_rows(redeemed(own)))
        written.append(to_driver(Written(tag, str(folder))))
    return wire.to_rows(written, first_mark=rows[0][0] << 32 if rows else 0)
