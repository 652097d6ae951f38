"""The embedded runtime's join of new rows to a table: in bounded memory, and in the table's order.

New rows and the table's keys meet in partitions by hash. Each new row then goes to the chunk of
the table that has its key, and each chunk is pasted beside its new rows.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.maths.arrays import NONE, Vector
from sslspark.runtime.base import Rows
from sslspark.runtime.keys import deal, places
from sslspark.runtime.messages import Inbox, Sends, scatter, send, take


class Keys(NamedTuple):
    key: pa.Array
    position: Vector  # in the table


class NewRows(NamedTuple):
    rows: pa.StructArray


class Placed(NamedTuple):
    rows: pa.StructArray
    position: Vector


def as_batch(columns: list, schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch(columns, names=schema.names).cast(schema)


def make_rows(rows: Rows, inbox: Inbox[Any]) -> Sends[NewRows]:
    for columns in rows.work(inbox):
        yield send(0, NewRows(as_batch(columns, rows.schema).to_struct_array()))


def deal_rows(partitions: int, inbox: Inbox[NewRows]) -> Sends[NewRows]:
    new = inbox.one(NewRows)
    return deal(new, new.rows.field(0), partitions)


def deal_keys(partitions: int, first: int, batches: Iterable[pa.RecordBatch]) -> Sends[Keys]:
    for batch in batches:
        yield from deal(Keys(batch[0], first + np.arange(len(batch))), batch[0], partitions)
        first += len(batch)


def place(chunk_rows: int, last_chunk: int, inbox: Inbox[NewRows | Keys]) -> Sends[Placed]:
    """A row whose key the table lacks goes to a chunk after the table's last."""
    if NewRows not in inbox:
        return
    new = inbox.joined(NewRows).rows
    position = np.full(len(new), (last_chunk + 1) * chunk_rows)
    if Keys in inbox:
        keys = inbox.joined(Keys)
        match = places(new.field(0), keys.key)
        position = np.where(match != NONE, keys.position[match], position)
    yield from scatter(position // chunk_rows, Placed(new, position % chunk_rows))


def pasted(chunk: pa.Table, inbox: Inbox[Placed], schema: pa.Schema) -> pa.Table:
    """An empty chunk gives nulls."""
    placed = inbox.joined(Placed)
    placed = take(placed, np.argsort(placed.position))
    new = pa.RecordBatch.from_struct_array(placed.rows)
    if len(chunk) != len(new):
        chunk = chunk.take(pa.array(placed.position, mask=placed.position >= len(chunk)))
    columns = [(new if name in new.schema.names else chunk)[name] for name in schema.names]
    return pa.table(columns, schema=schema)


def chunks(batches: Iterable[pa.RecordBatch], rows: int, schema: pa.Schema) -> Iterator[pa.Table]:
    """Tables of exactly this many rows, then the rest, and last an empty one."""
    waiting = schema.empty_table()
    for batch in batches:
        waiting = pa.concat_tables([waiting, pa.Table.from_batches([batch])])
        while len(waiting) >= rows:
            yield waiting.slice(0, rows)
            waiting = waiting.slice(rows)
    yield waiting
    yield schema.empty_table()
