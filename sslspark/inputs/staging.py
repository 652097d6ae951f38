"""Write rows down as Parquet that the runtime can read, with bounded memory."""

import json
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.inputs.cells import marked, unmarked
from sslspark.inputs.narrow import widened
from sslspark.inputs.types import carried, is_void, wider
from sslspark.store.location import File, Location

STAGED_FILE_BYTES = 2**26
# By this batch, a reader takes back those that it has given.
START_AGAIN = pa.record_batch({"\0start again": pa.nulls(0)})


def stage(batches: Iterable[pa.RecordBatch], folder: Location, halves: bool) -> list[File]:
    """The batches' schemas may differ. Without `halves`, float16 is written as float32."""
    schemas: dict[Location, pa.Schema] = {}
    for table in _in_files(batches):
        if table.schema == START_AGAIN.schema:
            folder.delete()
            schemas.clear()
            continue
        table = widened(table, halves)
        schemas[_write(table, folder / f"part-{len(schemas):07}.parquet")] = table.schema
    settled = _where_they_clash(schemas.values())
    for file, schema in schemas.items():
        if wrong := [f.name for f in schema if settled.get(f.name, f.type) != f.type]:
            table = pq.ParquetFile(pa.BufferReader(file.read())).read()
            for name in wrong:
                place = schema.get_field_index(name)
                table = table.set_column(place, name, _retyped(table[name], settled[name]))
            _write(table, file)
    return [written for file in schemas for written in file.files()]


def column_of(values: list[Any]) -> pa.Array:
    """In the one type that Python's values have. If they have several, as text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return _as_text(values)


def _as_text(values: list[Any]) -> pa.Array:
    def written(value: Any) -> str:
        is_plain = not isinstance(value, dict | list | bool)
        return str(value) if is_plain else json.dumps(value, default=str, ensure_ascii=False)

    text = pa.array([None if value is None else written(value) for value in values], pa.string())
    return unmarked(marked(text, np.array([not isinstance(value, str) for value in values], bool)))


def _write(table: pa.Table, file: Location) -> Location:
    content = pa.BufferOutputStream()
    pq.write_table(table, content, compression="none", use_dictionary=False)
    file.write(content.getvalue().to_pybytes())
    return file


def _where_they_clash(schemas: Iterable[pa.Schema]) -> dict[str, pa.DataType]:
    """A type for each column that no widening serves: a struct with every member, or else text."""
    kinds: dict[str, set[pa.DataType]] = {}
    for field in (field for schema in schemas for field in schema):
        if not is_void(field.type):
            kinds.setdefault(field.name, set()).add(field.type)
    return {name: _unified(own) for name, own in kinds.items() if not _have_wider(own)}


def _have_wider(kinds: set[pa.DataType]) -> bool:
    return all(wider(*pair) is not None for pair in combinations(map(carried, kinds), 2))


def _unified(kinds: set[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema({"column": kind}) for kind in sorted(kinds, key=str)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()


def _retyped(values: pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    if not pa.types.is_nested(values.type):
        return values.cast(kind)
    nested = values.to_pylist()
    return _as_text(nested) if kind == pa.string() else pa.array(nested, kind)


def _in_files(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if held and (size >= STAGED_FILE_BYTES or batch.schema != held[0].schema):
            yield pa.Table.from_batches(held)
            held, size = [], 0
        held.append(batch)
        size += batch.nbytes
    if held:
        yield pa.Table.from_batches(held)
