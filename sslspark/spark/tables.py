"""A dataset as a Spark DataFrame. Carried columns stay in the JVM from reading to writing."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sslspark.errors import InputError
from sslspark.inputs.types import carried
from sslspark.runtime.tables import SPARK_TYPE, Dataset, Fragment, Table, selected
from sslspark.store.location import Location

FILE, ROW = "_sslspark_file", "_sslspark_row"
SIMPLE: dict[pa.DataType, T.DataType] = {
    pa.bool_(): T.BooleanType(),
    pa.int8(): T.ByteType(),
    pa.int16(): T.ShortType(),
    pa.int32(): T.IntegerType(),
    pa.int64(): T.LongType(),
    pa.float32(): T.FloatType(),
    pa.float64(): T.DoubleType(),
    pa.string(): T.StringType(),
    pa.binary(): T.BinaryType(),
    pa.date32(): T.DateType(),
    pa.timestamp("us"): T.TimestampNTZType(),
    pa.timestamp("us", "UTC"): T.TimestampType(),
}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def column(name: str) -> Column:
    return F.col(quoted(name))


def literal(location: Location) -> str:
    """Spark reads every path as a glob, so a name such as `run[1]` needs escaping."""
    return re.sub(r"([][{}*?\\])", r"\\\1", location.url)


def spark_schema(schema: pa.Schema | pa.StructType) -> T.StructType:
    """For the types that `carried` gives."""
    return T.StructType([T.StructField(field.name, _type_of(field)) for field in schema])


def _type_of(field: pa.Field) -> T.DataType:
    if recorded := (field.metadata or {}).get(SPARK_TYPE):
        described = {"name": "", "type": json.loads(recorded), "nullable": True, "metadata": {}}
        return T.StructField.fromJson(described).dataType
    kind = field.type
    if pa.types.is_struct(kind):
        return spark_schema(kind)
    if pa.types.is_map(kind):
        return T.MapType(_type_of(kind.key_field), _type_of(kind.item_field))
    if pa.types.is_list(kind):
        return T.ArrayType(_type_of(kind.value_field))
    return T.DecimalType(kind.precision, kind.scale) if pa.types.is_decimal(kind) else SIMPLE[kind]


@dataclass(frozen=True)
class SparkTable(Table):
    """In `halves`, lists of float16 are still bytes, which a scan decodes much faster than SQL."""

    frame: DataFrame
    schema: pa.Schema
    rows: int
    halves: frozenset[str] = frozenset()

    def select(self, columns: Mapping[str, str]) -> "SparkTable":
        frame = self.frame.selectExpr(
            *(f"{quoted(old)} {quoted(new)}" for new, old in columns.items())
        )
        halves = frozenset(new for new, old in columns.items() if old in self.halves)
        return SparkTable(frame, selected(self.schema, columns), self.rows, halves)

    def where_in(self, name: str, values: pa.Array) -> "SparkTable":
        schema = spark_schema(pa.schema([self.schema.field(name)]))
        wanted = self.frame.sparkSession.createDataFrame([(v,) for v in values.to_pylist()], schema)
        matches = self.frame[quoted(name)] == wanted[quoted(name)]
        return replace(self, frame=self.frame.join(F.broadcast(wanted), matches, "semi"))

    def in_jvm(self) -> "SparkTable":
        return self

    def followed_by(self, other: Any, key: str, schema: pa.Schema) -> "SparkTable":
        first = self._conformed(schema)
        rest = other.in_jvm()._conformed(schema).join(first.select(key), key, "anti")
        both = first.union(rest.select(*map(quoted, schema.names)))  # the join put the key first
        return SparkTable(both, schema, self.rows + other.rows)

    def _conformed(self, schema: pa.Schema) -> DataFrame:
        """In this schema, with nulls for a column that it lacks."""
        own, columns = set(self.names), []
        for field in spark_schema(schema):
            values = column(field.name) if field.name in own else F.lit(None)
            columns.append(values.cast(field.dataType).alias(field.name))
        return self.for_writing().select(*columns)

    def for_writing(self) -> DataFrame:
        decoded = {name: F.expr(_from_halves(quoted(name))) for name in self.halves}
        return self.frame.withColumns(decoded) if decoded else self.frame

    def for_python(self) -> list[Column]:
        """Named by place, since PySpark takes a dot in a name for a step into a struct.

        Arrow carries a vector as its struct, and a type that it lacks as text.
        """
        columns = []
        for field, own in zip(self.schema, self.frame.schema, strict=True):
            if isinstance(own.dataType, T.UserDefinedType):
                columns.append(F.unwrap_udt(column(own.name)))
            else:
                is_foreign = SPARK_TYPE in (field.metadata or {})
                columns.append(column(own.name).cast("string") if is_foreign else column(own.name))
        return [value.alias(f"c{place}") for place, value in enumerate(columns)]


def read(spark: SparkSession, dataset: Dataset) -> SparkTable:
    """Spark's own inference reads one file, and refuses types that pandas, Polars and DuckDB write.

    Given a schema, it reads those as their physical types. So files are read in groups that share
    a schema, and each group is converted to the dataset's.
    """
    alike = defaultdict(list)
    for fragment in dataset.fragments:
        shape = str(fragment.schema.types), tuple(fragment.schema.names), tuple(fragment.constants)
        alike[shape].append(fragment)
    halves = frozenset(
        field.name
        for field in dataset.schema
        if all(_is_halves(_stored_type(group[0], field.name)) for group in alike.values())
    )
    frames = (_read_alike(spark, dataset, group, halves) for group in alike.values())
    frame = reduce(lambda one, other: one.union(other), frames)
    if dataset.counter:
        frame = _counted(frame, dataset)
    return SparkTable(frame, dataset.schema, dataset.rows, halves)


def _stored_type(fragment: Fragment, name: str) -> pa.DataType:
    position = fragment.schema.get_field_index(name)
    return fragment.schema[position].type if position >= 0 else pa.null()


def _is_halves(kind: pa.DataType) -> bool:
    """Whether it is a list of float16, perhaps within an extension type."""
    kind = getattr(kind, "storage_type", kind)
    return pa.types.is_float16(getattr(kind, "value_type", pa.null()))


def _read_alike(
    spark: SparkSession, dataset: Dataset, fragments: list[Fragment], halves: frozenset[str]
) -> DataFrame:
    _refuse_unreadable(spark, dataset.name, fragments)
    first = fragments[0]
    stored = [
        field.with_type(carried(field.type, half=pa.binary()))
        for field in first.schema
        if field.name not in first.constants
    ]
    physical = spark_schema([*stored, *map(dataset.schema.field, first.constants)])
    reader = spark.read.schema(physical)
    if first.constants and dataset.base:
        reader = reader.option("basePath", dataset.base.url)
    frame = reader.parquet(*(literal(fragment.data.location) for fragment in fragments))

    read_as = {field.name: field.dataType for field in physical}
    columns: list[Column | str] = []
    for field in spark_schema(dataset.schema):
        if field.name in dataset.code_names and field.name in read_as:
            columns.append(_named(field, dataset.code_names[field.name]).alias(field.name))
        elif field.name in halves or read_as.get(field.name) == field.dataType:
            columns.append(quoted(field.name))
        elif field.name != dataset.counter:
            value = _converted(field, _stored_type(first, field.name))
            columns.append(F.expr(value).cast(field.dataType).alias(field.name))
    place = [F.expr(f"_metadata.file_path {FILE}"), F.expr(f"_metadata.row_index {ROW}")]
    return frame.select(*columns, *(place if dataset.counter else ()))


def _refuse_unreadable(spark: SparkSession, source: str, fragments: list[Fragment]) -> None:
    for fragment in fragments:
        if fragment.data.location.name.startswith(("_", ".")):
            raise InputError(
                f"Spark skips a file whose name begins with _ or a dot, as "
                f"{fragment.data.location} does. Rename it."
            )
    for field in fragments[0].schema:
        if "halffloat" in str(field.type) and spark.version < "4":
            raise InputError(
                f"Spark {spark.version} cannot open a file that has float16, as {field.name!r} "
                f"does in {source}. Save that column as float32, or use Spark 4."
            )


def _named(field: T.StructField, names: list[str]) -> Column:
    """A code that has no name stays as it is."""
    known = F.from_json(F.lit(json.dumps(names)), "array<string>")

    def name(code: Column) -> Column:
        return F.when(code != -1, F.coalesce(F.get(known, code.cast("int")), code.cast("string")))

    codes = column(field.name)
    return F.transform(codes, name) if isinstance(field.dataType, T.ArrayType) else name(codes)


def _converted(field: T.StructField, stored: pa.DataType) -> str:
    """SQL that a plain cast then takes to the field's type."""
    value = quoted(field.name)
    if pa.types.is_null(stored):
        return "null"
    if pa.types.is_float16(stored):
        return _from_half(value)
    if _is_halves(stored):
        return _from_halves(value)
    if pa.types.is_null(getattr(stored, "value_type", pa.int8())):
        return f"transform({value}, element -> null)"
    if pa.types.is_timestamp(stored) and stored.unit == "ns":
        if isinstance(field.dataType, T.TimestampType):
            return f"timestamp_micros({value} div 1000)"
        if isinstance(field.dataType, T.TimestampNTZType):
            return f"TIMESTAMP_NTZ '1970-01-01' + INTERVAL '0.000001' SECOND * ({value} div 1000)"
    return value


def _from_halves(values: str) -> str:
    return f"transform({values}, half -> {_from_half('half')})"


def _from_half(value: str) -> str:
    """SQL for the float that two little-endian bytes of float16 stand for."""
    bits = f"int(conv(hex(concat(substr({value}, 2, 1), substr({value}, 1, 1))), 16, 10))"
    exponent, fraction = f"(shiftright({bits}, 10) & 31)", f"({bits} & 1023)"
    return (
        f"float(if({bits} < 32768, 1, -1) * CASE {exponent} WHEN 0 THEN {fraction} * pow(2, -24) "
        f"WHEN 31 THEN double(if({fraction} = 0, 'inf', 'nan')) "
        f"ELSE (1024 + {fraction}) * pow(2, {exponent} - 25) END)"
    )


def _counted(frame: DataFrame, dataset: Dataset) -> DataFrame:
    """Spark spells a file's path in its own way, so the two lists are matched by their order."""
    paths = sorted((row[0] for row in frame.select(FILE).distinct().collect()), key=unquote)
    fragments = sorted(dataset.fragments, key=lambda fragment: fragment.data.location.url)
    ranges = [(p, f.numbers.start, f.numbers.step) for p, f in zip(paths, fragments, strict=True)]
    schema = f"{FILE} string, {ROW}_start long, {ROW}_step long"
    joined = frame.join(F.broadcast(frame.sparkSession.createDataFrame(ranges, schema)), FILE)
    counted = f"{ROW}_start + {ROW}_step * {ROW} {quoted(dataset.counter or '')}"
    return joined.selectExpr(counted, *map(quoted, dataset.schema.names[1:]))
