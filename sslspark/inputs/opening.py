"""From whatever a user gives to a table that a runtime reads the same way every time."""

import logging
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.inputs import datasets, narrow, objects, staging
from sslspark.inputs.class_names import with_class_names
from sslspark.inputs.delta import read_delta
from sslspark.inputs.paths import Files
from sslspark.inputs.types import NANOSECONDS, in_microseconds
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Sends, to_driver
from sslspark.runtime.tables import Dataset, Fragment, Table
from sslspark.store.location import Location

log = logging.getLogger(__name__)


class Finer(NamedTuple):
    """For each column of nanoseconds, whether some value is not whole microseconds."""

    columns: np.ndarray


@dataclass
class Opener:
    """`scratch` holds whatever must be written down before it can be read."""

    runtime: Runtime
    scratch: Location
    encoding: str | None = None

    def files(self, path: Any) -> Files:
        return Files.at(self.runtime.locate(path))

    def dataset(self, data: Any, name: str, id_names: Sequence[str] = ()) -> Dataset:
        """Of Parquet files, a Delta table, a table or batches in memory, or a Spark DataFrame."""
        if isinstance(data, Files) and data.delta_log:
            data = read_delta(data.base, self._spark)
        if isinstance(data, Files):
            dataset = datasets.of_files(data)
        elif isinstance(data, Iterator):
            dataset = self._staged(data, name)
        elif objects.is_spark_frame(data):
            folder = self._new_folder()
            self.runtime.snapshot(data, folder)
            dataset = datasets.of_files(replace(Files.at(folder), name=name))
        else:
            dataset = datasets.of_table(narrow.widened(objects.as_arrow(data, name)), name)
        dataset = datasets.with_pandas_index(dataset, id_names)
        if not self._can_read(dataset.fragments):
            dataset = self._staged(datasets.batches_of(dataset), name)
        return with_class_names(dataset)

    def table(self, data: Any, name: str, id_names: Sequence[str] = ()) -> Table:
        return self.open(self.dataset(data, name, id_names))

    def table_unless_empty(
        self, data: Any, name: str, id_names: Sequence[str] = ()
    ) -> Table | None:
        try:
            return self.table(data, name, id_names)
        except datasets.NoRows:
            return None

    def open(self, dataset: Dataset) -> Table:
        """Spark's timestamps stop at microseconds. Where that loses digits, keep the integer."""
        stored = {field.name: field.type for each in dataset.fragments for field in each.schema}
        times = [
            name
            for name, kind in stored.items()
            if pa.types.is_timestamp(kind) and dataset.schema.field(name).type == NANOSECONDS
        ]
        table = self.runtime.open(dataset)
        if not times:
            return table
        scanned = self.runtime.scan(_finer, table.only(times))
        finer = np.any([each.columns for each in self.runtime.collect(scanned).all(Finer)], axis=0)
        schema = dataset.schema
        for name, is_finer in zip(times, finer, strict=True):
            if is_finer:
                log.warning("%r is finer than microseconds: kept as nanoseconds since 1970", name)
            else:
                field = pa.field(name, in_microseconds(stored[name]))
                schema = schema.set(schema.get_field_index(name), field)
        return self.runtime.open(replace(dataset, schema=schema))

    def _new_folder(self) -> Location:
        return self.scratch / uuid.uuid4().hex

    @property
    def _spark(self) -> Any:
        return getattr(self.runtime, "spark", None)

    def _can_read(self, fragments: list[Fragment]) -> bool:
        """Spark has no codec for Brotli, and from version 4 takes float16 in a plain list only."""
        fields = (field for fragment in fragments for field in fragment.schema)
        if self._spark is None:
            return not any(map(narrow.is_narrow, fields))
        if any(isinstance(each.data, pa.Table) or each.is_brotli for each in fragments):
            return False
        has_halves = self._spark.version >= "4"  # asked once, since it is a call to the JVM
        return not any(narrow.is_narrow(f, has_halves and _is_flat(f.type)) for f in fields)

    def _staged(self, batches: Iterable[pa.RecordBatch], name: str) -> Dataset:
        folder = self._new_folder()
        files = staging.stage(batches, folder, halves=self._spark is None)
        return datasets.of_files(Files(name, files, folder))


def _is_flat(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return pa.types.is_primitive(getattr(kind, "value_type", kind))


def _finer(batches: Batches) -> Sends[Finer]:
    finer = [[(c.fill_null(0).to_numpy() % 1000).any() for c in each.columns] for each in batches]
    if finer:
        yield to_driver(Finer(np.any(finer, axis=0)))


def open_written(runtime: Runtime, folder: Location) -> Table:
    return runtime.open(written(folder))


def written(folder: Location) -> Dataset:
    """A table that sslspark wrote. Its files share a schema, and it may have no rows."""
    parts = [child for child in folder.children() if child.name.startswith("part-")]
    files = [file for part in parts for file in part.files()]
    return datasets.of_files(Files(str(folder), files, folder), may_be_empty=True)
