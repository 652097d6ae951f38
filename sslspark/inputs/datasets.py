"""Parquet files that differ, or a table in memory, as one dataset with one schema."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs.columns import find, refuse_twins
from sslspark.inputs.footers import Footer, read_footer
from sslspark.inputs.paths import Files
from sslspark.inputs.types import carried, fits_a_float, wider
from sslspark.runtime.arrow_tables import converted, open_parquet
from sslspark.runtime.tables import SPARK_TYPE, Dataset, Fragment
from sslspark.store.location import File

FOOTERS_AT_ONCE = 16
BATCH_ROWS = 2**10
# A partition's values are numbers or dates only where that gives back the very text.
PARTITION_TYPES = {
    r"0|-?[1-9][0-9]{0,8}": pa.int32(),
    r"0|-?[1-9][0-9]{0,17}": pa.int64(),
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}": pa.date32(),
}


class NoRows(InputError):
    """A table is empty, which is no fault in a table of labels."""


def of_files(files: Files, may_be_empty: bool = False) -> Dataset:
    with ThreadPoolExecutor(FOOTERS_AT_ONCE) as threads:
        footers = dict(zip(files.files, threads.map(read_footer, files.files), strict=True))
    footers = {file: footer for file, footer in footers.items() if footer.rows or may_be_empty}
    fragments = []
    for file, (rows, schema, blank, _, is_brotli) in footers.items():
        refuse_twins(schema.names, str(file.location))
        filled = pa.schema([f for f in schema if f.name not in blank], schema.metadata)
        fragments.append(Fragment(file, rows, filled, files.partitions(file), is_brotli=is_brotli))
    schema = _common_schema(files.name, fragments, [each.schema for each in footers.values()])
    _refuse_rounding(schema, footers)
    return _with_partitions(Dataset(files.name, schema, fragments, files.base))


def _refuse_rounding(schema: pa.Schema, footers: dict[File, Footer]) -> None:
    """A shard whose integers have gaps is often saved as floats, beside shards that are not."""
    floats = {field.name for field in schema if field.type == pa.float64()}
    for file, footer in footers.items():
        for field in footer.schema:
            is_exact = field.name in footer.short or field.name in footer.blank
            if field.name in floats and not (is_exact or fits_a_float(carried(field.type))):
                raise InputError(
                    f"a column must have one type in all files, but {field.name!r} is {field.type} "
                    f"in {file.location}, and in others a float, which may lose digits. Convert it."
                )


def of_table(table: pa.Table, name: str) -> Dataset:
    refuse_twins(table.column_names, name)
    fragments = [Fragment(table, len(table), table.schema)] if len(table) else []
    return Dataset(name, _common_schema(name, fragments, [table.schema]), fragments)


def _common_schema(name: str, fragments: list[Fragment], schemas: list[pa.Schema]) -> pa.Schema:
    """The type of a column that is all null, or all empty lists, is an accident of its writer."""
    if not fragments:
        raise NoRows(f"the input needs rows, but {name} has none. Check the path.")
    types: dict[str, pa.DataType] = {}
    for schema in dict.fromkeys(fragment.schema.remove_metadata() for fragment in fragments):
        for field in schema:
            if not _is_empty_lists(field.type):
                own = _carried(field, name)
                if (both := wider(types.setdefault(field.name, own), own)) is None:
                    raise InputError(
                        f"a column must have one type in all files, but in {name} {field.name!r} "
                        f"is both {types[field.name]} and {own}. Convert it."
                    )
                types[field.name] = both

    fields: dict[str, pa.Field] = {}
    for field in (field for schema in schemas for field in schema if field.name not in fields):
        fallback = pa.list_(pa.string()) if _is_empty_lists(field.type) else carried(field.type)
        spark_type = (field.metadata or {}).get(SPARK_TYPE)
        kept = {SPARK_TYPE: spark_type} if spark_type else None
        fields[field.name] = pa.field(field.name, types.get(field.name, fallback), metadata=kept)
    return pa.schema(fields.values())


def _carried(field: pa.Field, source: str) -> pa.DataType:
    try:
        converted(pa.nulls(1, field.type), carried(field.type))
    except pa.ArrowException:
        raise InputError(
            f"a column needs a type that sslspark can carry to its output, but {field.name!r} in "
            f"{source} is {field.type}. Convert it to text, or drop it."
        ) from None
    return carried(field.type)


def _is_empty_lists(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and getattr(kind, "value_type", None) == pa.null()


def _with_partitions(dataset: Dataset) -> Dataset:
    """Folders such as `day=1` give columns. One that the files have too is read from them."""
    schema, values = dataset.schema, {}
    for name in dict.fromkeys(name for each in dataset.fragments for name in each.constants):
        if name not in dataset.schema.names:
            values[name] = _typed([each.constants.get(name) for each in dataset.fragments])
            schema = schema.append(pa.field(name, values[name].type))
    fragments = [
        replace(each, constants={n: values[n][i].as_py() for n in each.constants if n in values})
        for i, each in enumerate(dataset.fragments)
    ]
    return replace(dataset, schema=schema, fragments=fragments)


def _typed(texts: list[str | None]) -> pa.Array:
    for pattern, kind in PARTITION_TYPES.items():
        if all(text is None or re.fullmatch(pattern, text) for text in texts):
            try:
                return pa.array(texts, pa.string()).cast(kind)
            except pa.ArrowInvalid:  # as for the 30th of February
                break
    return pa.array(texts, pa.string())


def with_pandas_index(dataset: Dataset, id_names: Sequence[str]) -> Dataset:
    """pandas keeps an evenly spaced index only in metadata. Named as the ids are, it holds them."""
    if any(find(dataset.schema.names, name) for name in id_names):
        return dataset
    names, ranges = set(), []
    for fragment in dataset.fragments:
        for index in (fragment.schema.pandas_metadata or {}).get("index_columns", []):
            is_named_range = isinstance(index, dict) and isinstance(index["name"], str)
            if is_named_range and any(find([index["name"]], name) for name in id_names):
                names.add(index["name"])
                ranges.append(range(index["start"], index["stop"], index["step"]))
    if not ranges:
        return dataset
    if list(map(len, ranges)) != [fragment.rows for fragment in dataset.fragments]:
        raise InputError(
            f"a pandas index must cover every row to give their ids, but {names.pop()!r} in "
            f"{dataset.name} does not. Save it as a column, with reset_index()."
        )
    return dataset.counting(names.pop(), ranges)


def numbered(dataset: Dataset, name: str) -> Dataset:
    """With a column that counts from 0, in order of file."""
    ranges, start = [], 0
    for fragment in dataset.fragments:
        ranges.append(range(start, start + fragment.rows))
        start += fragment.rows
    return dataset.counting(name, ranges)


def batches_of(dataset: Dataset) -> Iterator[pa.RecordBatch]:
    """Read on the driver, in the stored types, with the columns that folders or a count give."""
    for fragment in dataset.fragments:
        first = 0
        for batch in _stored(fragment):
            batch = batch.select([n for n in batch.schema.names if n not in fragment.constants])
            for name, value in fragment.constants.items():
                constant = pa.scalar(value, dataset.schema.field(name).type)
                batch = batch.append_column(name, pa.repeat(constant, len(batch)))
            if dataset.counter:
                batch = batch.add_column(0, dataset.counter, fragment.counted(first, len(batch)))
            first += len(batch)
            yield batch


def _stored(fragment: Fragment) -> Iterator[pa.RecordBatch]:
    if isinstance(fragment.data, pa.Table):
        yield from fragment.data.to_batches(BATCH_ROWS)
        return
    with fragment.data.location.open() as stream:
        yield from open_parquet(stream).iter_batches(BATCH_ROWS, use_threads=False)
