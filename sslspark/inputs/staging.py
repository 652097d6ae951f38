"""Write rows down as Parquet that the runtime can read, with bounded memory."""

import json
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sslspark.inputs.types import carried, is_void, wider
from sslspark.runtime.tables import Dataset, Fragment
from sslspark.store.location import File, Location

STAGED_FILE_BYTES = 2**26
BATCH_ROWS = 2**10
EXTENSION = b"ARROW:extension:name"
EMPTY_STRUCT = pa.struct([])


def stage(batches: Iterable[pa.RecordBatch], folder: Location, halves: bool) -> list[File]:
    """The batches' schemas may differ. Without `halves`, float16 is written as float32."""
    schemas = {}
    for number, table in enumerate(_in_files(batches)):
        table = widened(table, halves)
        schemas[_write(table, folder / f"part-{number:07}.parquet")] = table.schema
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

    return pa.array([None if value is None else written(value) for value in values], pa.string())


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
    settled = {}
    for name, own in kinds.items():
        if reduce(lambda one, other: one and wider(one, other), map(carried, own)) is None:
            alone = [pa.schema({name: kind}) for kind in sorted(own, key=str)]
            try:
                settled[name] = pa.unify_schemas(alone, promote_options="permissive")[0].type
            except pa.ArrowException:
                settled[name] = pa.string()
    return settled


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


def batches_of(dataset: Dataset) -> Iterator[pa.RecordBatch]:
    """As they are stored, with the columns that folders or an index give written out."""
    for fragment in dataset.fragments:
        first = 0
        for batch in _stored(fragment):
            batch = batch.select([n for n in batch.schema.names if n not in fragment.constants])
            for name, value in fragment.constants.items():
                constant = pa.scalar(value, dataset.schema.field(name).type)
                batch = batch.append_column(name, pa.repeat(constant, len(batch)))
            if dataset.counter:
                numbers = fragment.numbers[first : first + len(batch)]
                ids = pa.array(np.arange(numbers.start, numbers.stop, numbers.step))
                batch = batch.add_column(0, dataset.counter, ids)
            first += len(batch)
            yield batch


def _stored(fragment: Fragment) -> Iterator[pa.RecordBatch]:
    if isinstance(fragment.data, pa.Table):
        yield from fragment.data.to_batches(BATCH_ROWS)
        return
    with fragment.data.location.open() as stream:
        options = {"buffer_size": 2**20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
        yield from pq.ParquetFile(stream, **options).iter_batches(BATCH_ROWS, use_threads=False)


def is_narrow(field: pa.Field, halves: bool = True) -> bool:
    """Whether it holds what Parquet cannot: bfloat16, `{}`, and without `halves`, float16."""
    if _is_bfloat16(field) or field.type == EMPTY_STRUCT:
        return True
    if pa.types.is_float16(field.type):
        return not halves
    kind = getattr(field.type, "storage_type", field.type)
    return any(is_narrow(kind.field(place), halves) for place in range(kind.num_fields))


def widened(table: pa.Table, halves: bool = True) -> pa.Table:
    for place, field in enumerate(table.schema):
        if is_narrow(field, halves):
            column = table.column(place)
            chunks = column.chunks or [column.combine_chunks()]
            wide = pa.chunked_array([_widened(chunk, field) for chunk in chunks])
            table = table.set_column(place, field.name, wide)
    return table


def _is_bfloat16(field: pa.Field) -> bool:
    """Arrow has no such type, so Lance and others mark two-byte values with its name."""
    marked = (field.metadata or {}).get(EXTENSION, b"").decode()
    return getattr(field.type, "extension_name", marked).endswith("bfloat16")


def _widened(values: Any, field: pa.Field) -> pa.Array:
    values = getattr(values, "storage", values)
    kind = values.type
    nulls = values.is_null() if values.null_count else None
    if _is_bfloat16(field):  # the upper half of a float32
        bits = values.view(pa.uint16()).fill_null(0).to_numpy().astype(np.uint32) << 16
        return pa.array(bits.view(np.float32), mask=nulls)
    if pa.types.is_float16(kind):
        return values.cast(pa.float32())
    if kind == EMPTY_STRUCT:
        return pa.nulls(len(values))
    if not is_narrow(field, halves=False):
        return values
    if pa.types.is_struct(kind):
        members = list(map(_widened, values.flatten(), kind))
        return pa.StructArray.from_arrays(members, [member.name for member in kind], mask=nulls)
    if pa.types.is_map(kind):
        return values.cast(pa.map_(kind.key_type, carried(kind.item_type)))
    return with_elements(values, _widened(values.flatten(), kind.value_field))


def with_elements(lists: pa.Array, elements: pa.Array) -> pa.Array:
    """Lists of the same lengths, with other elements."""
    ends = np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), dtype=np.int32)
    return pa.ListArray.from_arrays(np.append(np.int32(0), ends), elements, mask=lists.is_null())
