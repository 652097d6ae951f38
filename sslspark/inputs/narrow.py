"""Types that Parquet or Spark cannot hold, widened to ones that they can."""

from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.inputs.types import carried
from sslspark.inputs.vectors import with_elements

EXTENSION = b"ARROW:extension:name"
EMPTY_STRUCT = pa.struct([])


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
