"""The embedded runtime's tables: Parquet files or Arrow tables, read in bounded batches."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sslspark.maths.arrays import spans
from sslspark.runtime.tables import Dataset, Fragment, Table, selected

BATCH_BYTES = 2**23
COLUMN_BYTES = 2**12  # of a batch, at least: each column costs a batch as much as 1,000 values
PIECE_BYTES = 2**26
VALUE_BYTES = 8  # once decoded, however well a value was packed


class Piece(NamedTuple):
    """A range of a fragment's rows that one thread reads. In a file it is whole row groups."""

    fragment: Fragment
    rows: slice
    row_groups: list[int]
    row_bytes: float
    part: int = 0  # of a Chain


@dataclass(frozen=True)
class ArrowTable(Table):
    dataset: Dataset
    columns: Mapping[str, str]
    wanted: tuple[str, pa.Array] | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        return selected(self.dataset.schema, self.columns)

    @property
    def rows(self) -> int:
        return self.dataset.rows

    def select(self, columns: Mapping[str, str]) -> "ArrowTable":
        return replace(self, columns={new: self.columns[old] for new, old in columns.items()})

    def where_in(self, name: str, values: pa.Array) -> "ArrowTable":
        return replace(self, wanted=(name, values))

    def followed_by(self, other: "ArrowTable", key: str, schema: pa.Schema) -> "Chain":
        return Chain((self, other), schema)

    def pieces(self) -> list[Piece]:
        return [piece for fragment in self.dataset.fragments for piece in self._cut(fragment)]

    def _stored(self, fragment: Fragment) -> list[str]:
        wanted = set(self.columns.values()) - fragment.constants.keys()
        return [name for name in fragment.schema.names if name in wanted]

    def _cut(self, fragment: Fragment) -> Iterator[Piece]:
        stored = self._stored(fragment)
        if isinstance(fragment.data, pa.Table):
            row_bytes = VALUE_BYTES + fragment.data.select(stored).nbytes / max(1, fragment.rows)
            most = max(1, int(PIECE_BYTES / row_bytes))
            yield from (Piece(fragment, rows, [], row_bytes) for rows in spans(fragment.rows, most))
            return
        file = open_parquet(str(fragment.data.location))
        leaves = _leaves(file, stored)
        first, end, size, row_groups = 0, 0, 0, []
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            chunks = map(group.column, leaves)
            size += sum(max(c.total_uncompressed_size, VALUE_BYTES * c.num_values) for c in chunks)
            end += group.num_rows
            row_groups.append(number)
            if end > first and (size >= PIECE_BYTES or end == fragment.rows):
                row_bytes = VALUE_BYTES + size / (end - first)
                yield Piece(fragment, slice(first, end), row_groups, row_bytes)
                first, size, row_groups = end, 0, []

    def batches(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        first = piece.rows.start
        for stored in self._read(piece):
            column = partial(self._column, piece.fragment, stored, first)
            batch = pa.record_batch(list(map(column, self.columns.values())), schema=self.schema)
            first += len(stored)
            if self.wanted:
                batch = batch.filter(pc.is_in(batch[self.wanted[0]], self.wanted[1]))
            yield batch

    def _read(self, piece: Piece) -> Iterable[pa.RecordBatch]:
        stored, data = self._stored(piece.fragment), piece.fragment.data
        most = max(1, int(max(BATCH_BYTES, len(stored) * COLUMN_BYTES) / piece.row_bytes))
        if not stored:  # only the number of rows is needed
            sizes = spans(piece.rows.stop - piece.rows.start, most)
            return (pa.record_batch({"": pa.nulls(size.stop - size.start)}) for size in sizes)
        if isinstance(data, pa.Table):
            return data.select(stored)[piece.rows].to_batches(most)
        file = open_parquet(str(data.location))
        leaves = _leaves(file, stored)
        return file.reader.iter_batches(most, piece.row_groups, leaves, use_threads=False)

    def _column(
        self, fragment: Fragment, stored: pa.RecordBatch, first: int, name: str
    ) -> pa.Array:
        """Of a batch that begins at the fragment's `first` row."""
        kind = self.dataset.schema.field(name).type
        if name == self.dataset.counter:
            return fragment.counted(first, len(stored))
        if name in fragment.constants:
            return pa.repeat(pa.scalar(fragment.constants[name], kind), len(stored))
        if fragment.schema.get_field_index(name) < 0:
            return pa.nulls(len(stored), kind)
        if name in self.dataset.code_names:
            return _named(converted(stored[name], kind), self.dataset.code_names[name])
        return converted(stored[name], kind)


@dataclass(frozen=True)
class Chain(Table):
    """Tables one after another, read as one."""

    parts: tuple[ArrowTable, ...]
    common: pa.Schema

    @property
    def schema(self) -> pa.Schema:
        return self.common

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def select(self, columns: Mapping[str, str]) -> "Chain":
        parts = (
            part.select({new: old for new, old in columns.items() if old in part.columns})
            for part in self.parts
        )
        return Chain(tuple(parts), selected(self.common, columns))

    def where_in(self, name: str, values: pa.Array) -> "Chain":
        return replace(self, parts=tuple(part.where_in(name, values) for part in self.parts))

    def followed_by(self, other: "Chain", key: str, schema: pa.Schema) -> "Chain":
        return Chain((*self.parts, *other.parts), schema)

    def pieces(self) -> list[Piece]:
        return [own._replace(part=i) for i, part in enumerate(self.parts) for own in part.pieces()]

    def batches(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        part = self.parts[piece.part]
        for batch in part.batches(piece):
            columns = [
                batch[field.name].cast(field.type)
                if field.name in part.columns
                else pa.nulls(len(batch), field.type)
                for field in self.common
            ]
            yield pa.record_batch(columns, schema=self.common)


def open_parquet(source: str | BinaryIO) -> pq.ParquetFile:
    """Buffered, so that a row group of gigabytes is not read whole."""
    return pq.ParquetFile(
        source, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _leaves(file: pq.ParquetFile, names: list[str]) -> list[int]:
    """The places of these columns' leaves. In a name, pyarrow takes a dot for a struct's member."""
    wanted = set(names)
    return [place for place, path in enumerate(file.reader.column_paths) if path[0] in wanted]


def _named(codes: pa.Array, names: list[str]) -> pa.Array:
    """The codes are text already. One that has no name stays as it is."""
    if pa.types.is_list(codes.type):
        named = pa.ListArray.from_arrays(codes.offsets, _named(codes.values, names))
        return pc.if_else(codes.is_valid(), named, None)
    places = pc.index_in(codes, pa.array(map(str, range(len(names)))))
    return pc.if_else(pc.equal(codes, "-1"), None, pc.coalesce(pc.take(names, places), codes))


def converted(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Arrow's cast, which does not look through wrappers, nor turn a time into a wider integer."""
    if isinstance(values, pa.ExtensionArray):
        return converted(values.storage, kind)
    if isinstance(values, pa.DictionaryArray):
        return converted(values.dictionary, kind).take(values.indices)
    return values if values.type == kind else values.cast(kind)
