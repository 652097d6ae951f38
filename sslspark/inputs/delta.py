"""A Delta table's live rows, by Spark's own reader or by the `deltalake` package."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs.types import carried
from sslspark.store.local import LocalLocation
from sslspark.store.location import Location

ON_SPARK = (
    "add Delta's jar to spark.jars.packages, and set "
    "spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension and "
    "spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog"
)
NO_READER = ("DATA_SOURCE_NOT_FOUND", "DELTA_CONFIGURE_SPARK_SESSION")  # Spark's error classes


def read_delta(table: Location, spark: Any) -> Any:
    """A DataFrame if there is a session that has Delta, and otherwise batches."""
    if spark is not None:
        try:
            frame = spark.read.format("delta").load(table.url)
            if frame.columns:  # over Connect, this is the first call to the server
                return frame
        except Exception as error:
            if not any(name in str(error) for name in NO_READER):
                raise
    if isinstance(table, LocalLocation) and find_spec("deltalake"):
        return _batches(table)
    fix = "pip install deltalake" if isinstance(table, LocalLocation) else ON_SPARK
    raise InputError(
        f"a Delta table must be read through its log, but there is no reader here for {table}. "
        f"To get one, {fix}."
    )


def _batches(table: LocalLocation) -> Iterator[pa.RecordBatch]:
    """The query engine applies deletion vectors and renamed columns, which a dataset does not."""
    from deltalake import DeltaTable, QueryBuilder
    from deltalake.exceptions import DeltaError

    try:
        query = QueryBuilder().register("rows", DeltaTable(table.path))
        query.execute("SET datafusion.execution.target_partitions = 1").read_all()  # a set order
        rows = pa.RecordBatchReader.from_stream(query.execute("SELECT * FROM rows"))
        # Older versions of pyarrow can do little with a view of strings but cast it.
        plain = (f.with_type(carried(f.type)) if "_view" in str(f.type) else f for f in rows.schema)
        yield from rows.cast(pa.schema(plain))
    except (DeltaError, pa.ArrowException) as error:
        raise InputError(
            f"a Delta table needs a log that can be read, but deltalake says of {table}: {error}. "
            "Upgrade deltalake, or read the table on Spark."
        ) from None
