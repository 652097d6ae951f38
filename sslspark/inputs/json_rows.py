"""Rows from JSON: an object on each line, an array of objects or vectors, or pandas' columns."""

import json
import re
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs import text
from sslspark.inputs.columns import UNNAMED
from sslspark.inputs.staging import column_of
from sslspark.store.location import File

BY_COLUMN = re.compile(r'\{\s*"[^"]*":\s*\{\s*"\d+":')  # as pandas writes unless told otherwise
NEXT_OBJECT = re.compile(r"\}\s*\n\s*\{")
# Arrow makes a float of the NaN that Python writes for a gap, and of an integer past int64.
# Its older versions shift the values of a list that begins with null.
CHANGED_BY_ARROW = r"NaN|Infinity|[:,\[ ]-?(\d{20}|9\d{18})|\[\s*null"


def read_json(file: File, encoding: str | None) -> Iterator[pa.RecordBatch]:
    """The batches' schemas may differ, since a key may first appear on the last line."""
    with text.opened(file, encoding) as stream:
        start = stream.read(text.START).lstrip()
    is_array = start.startswith("[")
    is_whole = is_array or (BY_COLUMN.match(start) and not NEXT_OBJECT.search(start))
    text.check_size(file, text.MOST_HELD if is_whole else None)
    try:
        if is_whole:
            with text.opened(file, encoding) as stream:
                rows = stream.read()
            yield _of_array(rows) if is_array else _of_columns(_parsed(rows))
        else:
            yield from map(_of_lines, filter(str.strip, text.pieces(file, encoding)))
    except UnicodeEncodeError as error:
        raise InputError(
            f"text must be whole characters, but {file.location} has half of one in "
            f"{error.object[: error.end][-30:]!a}, as when an emoji is cut. Remove it."
        ) from None
    except (json.JSONDecodeError, RecursionError, TypeError) as error:
        at = getattr(error, "pos", 0)
        near = getattr(error, "doc", "")[max(0, at - 30) : at + 10]
        fault = f"it is not JSON near {near!r}" if near else "it has other values"
        raise InputError(
            f"{file.location} must have a JSON object on each line, or one array of them, but "
            f"{fault}. In pandas, save it with to_json(orient='records', lines=True)."
        ) from None


def _of_lines(lines: str) -> pa.RecordBatch:
    return _by_arrow(lines) or _of_objects(_parsed(f"[{NEXT_OBJECT.sub('},{', lines)}]"))


def _of_array(array: str) -> pa.RecordBatch:
    batch = _by_arrow(f'{{"rows": {array}}}')
    entries = batch[0].flatten() if batch else pa.nulls(0)
    if pa.types.is_struct(entries.type):
        return pa.record_batch(entries.flatten(), [key.name for key in entries.type])
    if not re.match(r"\s*\[\s*\[", array):
        return _of_objects(_parsed(array))
    return pa.record_batch({"features": entries if batch else column_of(_parsed(array))})


def _by_arrow(objects: str) -> pa.RecordBatch | None:
    """The faster parser. None where a key has several types, or where it would change a value."""
    from pyarrow.json import ReadOptions, read_json

    data = objects.encode()
    if pc.match_substring_regex(pa.scalar(data), CHANGED_BY_ARROW).as_py():
        return None
    try:
        table = read_json(pa.BufferReader(data), ReadOptions(False, block_size=len(data) + 1))
    except pa.ArrowInvalid:
        return None
    has_dates = "timestamp[" in str(table.schema.types)  # which must stay as they are written
    return None if has_dates else next(iter(table.combine_chunks().to_batches()), None)


def _parsed(value: str) -> Any:
    return json.loads(value, parse_constant=lambda _: None)


def _of_objects(objects: list[dict[str, Any]]) -> pa.RecordBatch:
    keys = dict.fromkeys(chain.from_iterable(map(dict.keys, objects)))
    return pa.record_batch({key: column_of([*map(dict.get, objects, repeat(key))]) for key in keys})


def _of_columns(columns: dict[str, dict[str, Any]]) -> pa.RecordBatch:
    """Each maps the frame's index to its values."""
    index = list(next(iter(columns.values())))
    values = {key: column_of([*map(dict.get, repeat(own), index)]) for key, own in columns.items()}
    return pa.record_batch({UNNAMED.format(0): index} | values)
