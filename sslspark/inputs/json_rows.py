"""Rows from JSON: an object on each line, or one array of objects or of vectors."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs import text
from sslspark.inputs.staging import column_of
from sslspark.store.location import File

# As pandas writes a table unless it is told otherwise.
BY_COLUMN = re.compile(r'\{"[^"]*":\{"\d+":')
STRING_OR_NAN = re.compile(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity')


def read_json(file: File, encoding: str | None) -> Iterator[pa.RecordBatch]:
    """The batches' schemas may differ, since a key may first appear on the last line."""
    with text.opened(file, encoding) as stream:
        is_array = stream.read(2**12).lstrip().startswith("[")
    text.check_size(file, text.MOST_HELD if is_array else None)
    try:
        if is_array:
            with text.opened(file, encoding) as stream:
                rows = json.loads(_with_nulls(stream.read()))
            yield _of_objects([{"features": r} if isinstance(r, list) else r for r in rows])
        else:
            for piece in filter(str.strip, text.pieces(file, encoding)):
                if piece.count("\n") == 1 and BY_COLUMN.match(piece):
                    raise TypeError("a whole table is one object")
                yield from _of_lines(_with_nulls(piece))
    except (json.JSONDecodeError, RecursionError, TypeError) as error:
        at = getattr(error, "pos", 0)
        near = getattr(error, "doc", "")[max(0, at - 30) : at + 10]
        fault = f"it is not JSON near {near!r}" if near else "it has other values"
        raise InputError(
            f"{file.location} must have a JSON object on each line, or one array of them, but "
            f"{fault}. In pandas, save it with to_json(orient='records', lines=True)."
        ) from None


def _of_lines(lines: str) -> list[pa.RecordBatch]:
    """Arrow is the faster, but takes only one type for each key."""
    from pyarrow import json as arrow_json

    data = pa.py_buffer(lines.encode())

    def read(schema: pa.Schema | None) -> pa.Table:
        whole = arrow_json.ReadOptions(use_threads=False, block_size=data.size + 1)
        return arrow_json.read_json(
            pa.BufferReader(data), whole, arrow_json.ParseOptions(explicit_schema=schema)
        )

    try:
        table = read(None)
        schema = pa.schema(_dates_as_text(pa.struct(table.schema)))
        return (table if schema == table.schema else read(schema)).to_batches()
    except pa.ArrowInvalid:
        return [_of_objects([json.loads(line) for line in lines.split("\n") if line.strip()])]


def _of_objects(objects: list[dict[str, Any]]) -> pa.RecordBatch:
    keys = dict.fromkeys(chain.from_iterable(map(dict.keys, objects)))
    return pa.record_batch({key: column_of([each.get(key) for each in objects]) for key in keys})


def _with_nulls(lines: str) -> str:
    """Python writes a missing value as NaN, which is not JSON."""
    if "NaN" not in lines and "Infinity" not in lines:
        return lines
    return STRING_OR_NAN.sub(lambda found: found[1] or "null", lines)


def _dates_as_text(kind: pa.DataType) -> pa.DataType:
    """Arrow takes a string such as "2024-03-04" for a time, but text stays as it is written."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_dates_as_text(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_dates_as_text(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind
