"""Messages as bytes, and as rows of a table.

A body is one Arrow IPC stream, so a JVM moves plain bytes and stored messages hold no pickle. In a
table it is cut into pieces, one a row:

    to | tag | sender | letter | piece | data

`letter` holds the message's *mark*: a number that tells it from all others with that address.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.maths.arrays import spans
from sslspark.runtime.messages import DRIVER, Message
from sslspark.store.format import MESSAGE_ROWS

PIECE = 2**17  # Spark's batches of 10,000 rows then stay under Arrow's limit of 2 GiB
BATCH_BYTES = 2**22
ALIGNMENT = 64  # bytes, which Arrow and vector instructions both want


class Stream:
    """A body as a column for each field, with one row: the list of that field's values."""

    def __init__(self, body: tuple) -> None:
        fields, columns = [], []
        for position, value in enumerate(body):
            shape = None
            if value is None:
                columns.append(pa.nulls(1))
            else:
                if not isinstance(value, pa.Array):
                    shape = {"shape": " ".join(map(str, np.shape(value)))}
                    value = pa.array(np.ravel(value))
                columns.append(pa.LargeListArray.from_arrays([0, len(value)], value))
            fields.append(pa.field(str(position), columns[-1].type, metadata=shape))
        self._batch = pa.record_batch(columns, schema=pa.schema(fields))
        self.write(counter := pa.MockOutputStream())
        self.size: int = counter.size()

    def write(self, sink: Any) -> None:
        with pa.ipc.new_stream(sink, self._batch.schema) as writer:
            writer.write_batch(self._batch)

    def encoded(self) -> pa.Buffer:
        data = pa.allocate_buffer(self.size)
        self.write(pa.FixedSizeBufferWriter(data))
        return data

    def buffers(self) -> list[pa.Buffer]:
        """The same bytes in several parts, of which the arrays are not copied."""
        parts: list[Any] = []
        self.write(SimpleNamespace(write=parts.append, closed=False))
        return list(map(pa.py_buffer, parts))


def decode(data: bytes | pa.Buffer) -> tuple:
    batch, body = pa.ipc.open_stream(data).read_next_batch(), []
    for field, column in zip(batch.schema, batch.columns, strict=True):
        value = None if pa.types.is_null(field.type) else column.values
        if value is not None and field.metadata:
            shape = tuple(map(int, field.metadata[b"shape"].split()))
            value = value.to_numpy(zero_copy_only=False).reshape(shape)[()]
        body.append(value)
    return tuple(body)


def to_rows(
    messages: Iterable[Message], first_mark: int, whole: bool = False
) -> Iterator[pa.RecordBatch]:
    """With `whole`, each message is one row, so it can be read without a shuffle."""
    return as_rows(streams(messages, first_mark), whole)


def streams(messages: Iterable[Message], first_mark: int) -> Iterator[tuple[int, Message, Stream]]:
    """Marks count up, so a task that is run again writes the same bytes."""
    return ((mark, each, Stream(each.body)) for mark, each in enumerate(messages, first_mark))


def as_rows(marked: Iterable[tuple[int, Message, Stream]], whole: bool) -> Iterator[pa.RecordBatch]:
    batches, size = [], 0
    for mark, each, stream in marked:
        piece, first = stream.size if whole or each.to == DRIVER else PIECE, 0
        for data in _parts(stream, max(piece, BATCH_BYTES)):
            batches.append(_batch(each, mark, data, first, piece))
            first, size = first + len(batches[-1]), size + len(data)
            if size >= BATCH_BYTES:
                yield from pa.Table.from_batches(batches).combine_chunks().to_batches()
                batches, size = [], 0
    yield from pa.Table.from_batches(batches, MESSAGE_ROWS).combine_chunks().to_batches()


def _parts(stream: Stream, most: int) -> list[pa.Buffer]:
    if stream.size <= most:
        return [stream.encoded()]
    return [data[span] for data in stream.buffers() for span in spans(len(data), most)]


def _batch(message: Message, mark: int, data: pa.Buffer, first: int, piece: int) -> pa.RecordBatch:
    """Consecutive pieces of a message, from number `first` on. Their bytes are not copied."""
    offsets = np.r_[np.arange(0, len(data), piece), len(data)].astype(np.int32)
    count = len(offsets) - 1
    pieces = pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(offsets), data])
    address = ([value] * count for value in (message.to, message.tag, message.sender, mark))
    return pa.record_batch([*address, range(first, first + count), pieces], schema=MESSAGE_ROWS)


def from_rows(rows: Iterable[tuple]) -> list[Message]:
    """In order of mark, whatever order the rows came in."""
    pieces: dict[tuple, dict[int, Any]] = defaultdict(dict)
    for to, tag, sender, mark, piece, data in rows:
        pieces[mark, to, tag, sender][piece] = data
    return [
        assembled(to, tag, sender, pieces.pop((mark, to, tag, sender)))
        for mark, to, tag, sender in sorted(pieces)
    ]


def assembled(to: int, tag: str, sender: int, pieces: dict[int, Any]) -> Message:
    """A body that is already whole and aligned, as in a mapped file, is not copied."""
    data = pieces[0]
    if len(pieces) > 1 or not isinstance(data, pa.Buffer) or data.address % ALIGNMENT:
        parts = [np.frombuffer(pieces[i], np.uint8) for i in sorted(pieces)]
        data = pa.py_buffer(np.concatenate(parts))
    return Message(to, tag, decode(data), sender)


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple]:
    for batch in batches:
        addresses = (batch[name].to_pylist() for name in MESSAGE_ROWS.names[:-1])
        yield from zip(*addresses, (value.as_buffer() for value in batch["data"]), strict=True)
