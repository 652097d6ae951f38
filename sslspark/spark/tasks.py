"""The functions that Spark's tasks run, on messages that come and go as rows of a table.

Each gets a `salt`, drawn once on the driver, and marks its messages from that and from its own
number. So a retried task writes the same bytes, and two tasks' equal messages stay two.
"""

from collections.abc import Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sslspark.runtime import wire
from sslspark.runtime.attach import as_batch
from sslspark.runtime.base import Batches, Rows, Scan, Step
from sslspark.runtime.embedded import deliver
from sslspark.runtime.messages import Inbox
from sslspark.store.format import MESSAGE_ROWS

if TYPE_CHECKING:
    import pandas as pd

TASK = "_sslspark_task"  # a last column, with the number of the task that reads the row


def _first_mark(salt: int, task: int) -> int:
    return salt + (task << 32)


def _by_task(salt: int, batches: Batches) -> Iterator[tuple[int, Batches]]:
    filled = (batch for batch in batches if len(batch))
    for task, own in groupby(filled, lambda batch: batch[TASK][0].as_py()):
        yield _first_mark(salt, task), (batch.drop_columns(TASK) for batch in own)


def scan(work: Scan, schema: pa.Schema, salt: int, batches: Batches) -> Batches:
    for mark, own in _by_task(salt, batches):
        converted = (_as_planned(batch, schema) for batch in own)
        yield from wire.to_rows(work(converted), mark, whole=True)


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


def each(work: Step, salt: int, batches: Batches) -> Batches:
    for mark, own in _by_task(salt, batches):
        inboxes = (Inbox[Any](row[0], wire.from_rows([row])) for row in wire.rows_of(own))
        yield from wire.to_rows(chain.from_iterable(map(work, inboxes)), mark)


def step(work: Step, salt: int, batches: Batches) -> Batches:
    if messages := wire.from_rows(wire.rows_of(batches)):
        partition = messages[0].to
        yield from wire.to_rows(deliver(work, partition, messages), _first_mark(salt, partition))


def cogrouped(work: Step, salt: int, *frames: "pd.DataFrame") -> "pd.DataFrame":
    rows = (frame[MESSAGE_ROWS.names].itertuples(index=False, name=None) for frame in frames)
    messages = wire.from_rows(chain(*rows))
    partition = messages[0].to
    batches = wire.to_rows(deliver(work, partition, messages), _first_mark(salt, partition))
    sent = pa.Table.from_batches(batches, MESSAGE_ROWS).to_pandas()
    return sent.astype({"tag": object})  # PySpark cannot take pandas' chunked strings


def table(rows: Rows, batches: Batches) -> Batches:
    if messages := wire.from_rows(wire.rows_of(batches)):
        for columns in rows.work(Inbox(messages[0].to, messages)):
            yield as_batch(columns, rows.schema)
