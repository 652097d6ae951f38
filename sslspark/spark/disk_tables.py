"""A table whose files are on a disk, so that tasks read it and join it for themselves, with Arrow.

The JVM would take each row apart to read it, and again to hand it to Python or to write it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from math import ceil
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.runtime import attach, keys
from sslspark.runtime.arrow_tables import ArrowTable, Piece
from sslspark.runtime.attach import NewRows
from sslspark.runtime.base import Batches, Rows, Runtime, Scan
from sslspark.runtime.messages import Inbox, Sends
from sslspark.runtime.tables import SPARK_TYPE, Dataset, Table
from sslspark.spark import shelf, tasks
from sslspark.spark.tasks import Outbox
from sslspark.store.location import File

if TYPE_CHECKING:
    from sslspark.spark.tables import SparkTable

MOST_FILES = 1024  # every task is told of them all
TASK_BYTES = 2**28  # that one task reads, of a large table


@dataclass(frozen=True)
class DiskTable(Table):
    """`in_jvm` gives the same rows as a DataFrame."""

    files: Any  # an ArrowTable, or a Chain of them
    in_jvm: Callable[[], "SparkTable"]

    @property
    def schema(self) -> pa.Schema:
        return self.files.schema

    @property
    def rows(self) -> int:
        return self.files.rows

    def select(self, columns: Mapping[str, str]) -> "DiskTable":
        return DiskTable(self.files.select(columns), lambda: self.in_jvm().select(columns))

    def where_in(self, name: str, values: pa.Array) -> "DiskTable":
        files = self.files.where_in(name, values)
        return DiskTable(files, lambda: self.in_jvm().where_in(name, values))

    def followed_by(self, other: Any, key: str, schema: pa.Schema) -> Table:
        def in_jvm() -> "SparkTable":
            return self.in_jvm().followed_by(other, key, schema)

        if not isinstance(other, DiskTable):
            return in_jvm()
        return DiskTable(self.files.followed_by(other.files, key, schema), in_jvm)


class OldRows(NamedTuple):
    """Of the table that NewRows are attached to."""

    rows: pa.StructArray


def is_on_disk(dataset: Dataset) -> bool:
    files = [each.data for each in dataset.fragments if isinstance(each.data, File)]
    folders = {file.location.parent for file in files}
    return len(dataset.fragments) == len(files) <= MOST_FILES and all(map(shelf.can_be_in, folders))


def for_tasks(table: Table) -> ArrowTable | None:
    """Its files, unless it has a type that only Spark knows, such as a vector or a variant."""
    if not isinstance(table, DiskTable):
        return None
    return None if any(SPARK_TYPE in (f.metadata or {}) for f in table.schema) else table.files


def _size(pieces: Sequence[Piece]) -> float:
    return sum(piece.row_bytes * (piece.rows.stop - piece.rows.start) for piece in pieces)


def shares(pieces: list[Piece], cores: int) -> list[list[Piece]]:
    """In their order, for as many tasks as keep every core busy."""
    count = min(len(pieces), cores * ceil(_size(pieces) / TASK_BYTES / cores))
    bounds = len(pieces) * np.arange(count + 1) // max(count, 1)
    return [pieces[first:end] for first, end in pairwise(bounds)]


def scan(
    work: Scan, table: ArrowTable, pieces: list[list[Piece]], outbox: Outbox, batches: Batches
) -> Batches:
    for job in tasks.numbers(batches):
        sent = chain.from_iterable(work(table.batches(piece)) for piece in pieces[job])
        yield from outbox.rows(job, sent, whole=True)


def attached(runtime: Runtime, rows: Rows, table: Any, columns: Sequence[str]) -> Rows:
    """As `Runtime.attach` writes them. New rows and the table's meet by a hash of their key."""
    size = _size(table.files.pieces())
    partitions = max(rows.partitions, ceil(size / (runtime.partition_bytes / 2)))
    deal_new = partial(_deal_new, rows._replace(messages=None), partitions)
    new = runtime.step(deal_new, rows.partitions, rows.messages.for_step(rows.work))
    old = runtime.scan(partial(_deal_old, rows.schema.names[0], partitions), table)
    fields = {field.name: field for field in (*table.schema, *rows.schema)}
    schema = pa.schema([fields[name] for name in columns])
    return Rows(partial(_joined, table.schema, columns), partitions, new + old, schema)


def _deal_old(key: str, partitions: int, batches: Batches) -> Sends[OldRows]:
    for batch in batches:
        yield from keys.deal(OldRows(batch.to_struct_array()), batch[key], partitions)


def _deal_new(rows: Rows, partitions: int, inbox: Inbox[Any]) -> Sends[NewRows]:
    for message in attach.make_rows(rows, inbox):
        yield from keys.deal(message.body, message.body.rows.field(0), partitions)


def _joined(
    old_schema: pa.Schema, columns: Sequence[str], inbox: Inbox[NewRows | OldRows]
) -> Iterator[list]:
    """Each new row with the first old row that has its key, or with nulls."""
    if NewRows not in inbox:
        return
    new = pa.RecordBatch.from_struct_array(inbox.joined(NewRows).rows)
    old = old_schema.empty_table()
    if OldRows in inbox:
        old = pa.Table.from_struct_array(inbox.joined(OldRows).rows)
    old = old.take(pc.index_in(new[0], old[new.schema.names[0]]))
    both = [(new if name in new.schema.names else old)[name] for name in columns]
    yield from (batch.columns for batch in pa.table(both, names=columns).to_batches())
