"""Write rows down as Parquet that the runtime can read, with bounded memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sslspark.inputs.types import carried
from sslspark.runtime.tables import Dataset, Fragment
from sslspark.store.location import File, Location

STAGED_FILE_BYTES = 2**26
BATCH_ROWS = 2**10
EXTENSION = b"ARROW:extension:name"


def stage(batches: Iterable[pa.RecordBatch], folder: Location, halves: bool) -> list[File]:
    """The batches' schemas may differ. Without `halves`, float16 is written as float32."""
    files = []
    for number, table in enumerate(_in_files(batches)):
        file = folder / f"part-{number:07}.parquet"
        content = pa.BufferOutputStream()
        pq.write_table(widened(table, halves), content, compression="none", use_dictionary=False)
        file.write(content.getvalue().to_pybytes())
        files += file.files()
    return files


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
    """Whether it holds floats that must be widened: bfloat16, and without `halves`, float16."""
    if _is_bfloat16(field):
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
    if not is_narrow(field, halves=False):
        return values
    if pa.types.is_struct(kind):
        members = list(map(_widened, values.flatten(), kind))
        return pa.StructArray.from_arrays(members, [member.name for member in kind], mask=nulls)
    if pa.types.is_map(kind):
        return values.cast(pa.map_(kind.key_type, carried(kind.item_type)))
    ends = np.cumsum(pc.list_value_length(values).fill_null(0).to_numpy(), dtype=np.int32)
    elements = _widened(values.flatten(), kind.value_field)
    return pa.ListArray.from_arrays(np.append(np.int32(0), ends), elements, mask=nulls)
