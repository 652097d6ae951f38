"""What a Parquet file's footer says."""

import json
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.errors import InputError
from sslspark.inputs.types import EXACT_IN_FLOAT
from sslspark.runtime.tables import SPARK_TYPE
from sslspark.store.location import File

MAGIC = b"PAR1"
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
SPARK_ONLY = ("udt", "interval", "variant")  # types that Parquet's own schema does not give back


def is_parquet(file: File) -> bool:
    return file.location.read(0, 4) == MAGIC


class Footer(NamedTuple):
    rows: int
    schema: pa.Schema
    blank: set[str]  # the columns that are all null
    short: set[str]  # the columns of integers that a float64 holds exactly
    is_brotli: bool


def read_footer(file: File) -> Footer:
    tail = file.location.read(max(0, file.size - 2**16))
    try:
        length = int.from_bytes(tail[-8:-4], "little") + 8
        if tail.endswith(MAGIC) and len(tail) < length <= file.size:
            tail = file.location.read(file.size - length)
        footer = pq.ParquetFile(pa.BufferReader(tail), coerce_int96_timestamp_unit="s")
        metadata, schema = footer.metadata, footer.schema_arrow
    except (pa.ArrowException, OSError):
        raise InputError(
            f"the input must be Parquet, but {file.location} is not, or is cut short. "
            "Convert it, or give a pattern such as 'folder/*.parquet'."
        ) from None
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    rows = sum(group.num_rows for group in groups)  # some writers leave the file's own count at 0
    chunks = (group.column(leaf) for group in groups[:1] for leaf in range(group.num_columns))
    is_brotli = any(chunk.compression == "BROTLI" for chunk in chunks)
    blank = {field.name for field in schema if pa.types.is_null(field.type)}
    short = set()
    for index, leaf in enumerate(metadata.schema):
        if leaf.path == leaf.name and not leaf.max_repetition_level:
            counted = [(group.num_rows, group.column(index).statistics) for group in groups]
            if all(found and found.null_count == size for size, found in counted):
                blank.add(leaf.name)
            if leaf.physical_type == "INT64" and all(_is_short(*each) for each in counted):
                short.add(leaf.name)
    return Footer(rows, _with_spark_types(metadata, schema), blank, short, is_brotli)


def _is_short(rows: int, found: pq.Statistics | None) -> bool:
    if found is None or not found.has_min_max:
        return found is not None and found.null_count == rows
    return -EXACT_IN_FLOAT <= found.min_raw <= found.max_raw <= EXACT_IN_FLOAT


def _with_spark_types(metadata: pq.FileMetaData, schema: pa.Schema) -> pa.Schema:
    for field in json.loads((metadata.metadata or {}).get(SPARK_SCHEMA, "{}")).get("fields", []):
        kind = field["type"]
        place = schema.get_field_index(field["name"])
        if place >= 0 and (kind["type"] if isinstance(kind, dict) else kind).startswith(SPARK_ONLY):
            schema = schema.set(place, schema[place].with_metadata({SPARK_TYPE: json.dumps(kind)}))
    return schema
