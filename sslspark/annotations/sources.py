"""One source of labels: a column of the rows, a file, a table, or an array."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.annotations import classes
from sslspark.annotations.notations import NOTATIONS
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.shared_ids import IdColumn, by_row_id
from sslspark.annotations.spelling import class_text
from sslspark.errors import InputError
from sslspark.inputs import indexes, objects
from sslspark.inputs.columns import find
from sslspark.inputs.ids import check_id
from sslspark.inputs.opening import Opener
from sslspark.inputs.sheets import Answers, label_columns, read_sheet
from sslspark.inputs.types import is_numeric
from sslspark.runtime.tables import Table
from sslspark.store.format import LabelSource

INFERRED = {classes.TEXT: pa.string(), classes.WHOLE: pa.int64(), classes.TRUTH: pa.bool_()}
PRODIGY = "_task_hash"  # a column by which its exports are known


@dataclass(frozen=True)
class Source:
    """`table` has `id` and `label`, and may have a sheet's EXTRAS or the columns of a LEDGER.

    A sheet has no `type`, and one with no answers has no `table`.
    """

    name: str
    table: Table | None
    type: pa.DataType | None
    label_col: str | None = None  # what it calls its labels
    is_column: bool = False  # of the rows themselves, so its ids need no checks
    origins: list[LabelSource] = field(default_factory=list)  # only an earlier run has these
    reading: str | None = None  # how a text file was read
    once: bool = False  # it says nothing to a run that has already taken it in
    values: dict[str, int] = field(default_factory=dict)  # known without a scan
    retired: dict[str, str] = field(default_factory=dict)  # an earlier run's old class names
    new_classes: Sequence[str] = ()  # a session has checked these, as --new-class would
    has_known_ids: bool = False  # a session has found each of them among these rows
    has_name: bool = True  # a table in memory has none by which to know it again
    is_test: bool = False
    is_aside: bool = False  # as the truth is: it gives the run no label
    id_col: str | None = None  # what it calls its ids
    task: str | None = None  # of an earlier run

    @classmethod
    def in_column(cls, rows: TargetRows, label_col: str) -> "Source":
        columns = {"id": rows.id_col, "label": label_col}
        if label_col != "answer" and {"answer", PRODIGY} <= set(rows.table.names):
            columns["answer"] = "answer"
        table = rows.table.select(columns)
        name = f"column {label_col!r}"
        return cls(name, table, _label_type(table), label_col, is_column=True)

    def check_type(self) -> None:
        if self.type and (pa.types.is_nested(self.type) or pa.types.is_temporal(self.type)):
            raise InputError(
                f"labels must be strings, integers or booleans, but {self.name} holds "
                f"{self.type}. Name another column with --label-col."
            )

    @property
    def kind(self) -> str | None:
        return None if self.type is None else kind_of(self.type)

    def with_counts(self, scanned: Counter[str]) -> classes.ValueCounts:
        nulls = self.table.rows - scanned.total() if self.table else 0
        counts = dict(scanned) | self.values
        flags = bool(self.origins), self.is_column, self.is_aside
        has_lists = self.in_lists or (self.task is not None and NOTATIONS[self.task].is_list)
        is_typed = has_lists or self.kind == classes.WHOLE
        return classes.ValueCounts(self.name, self.kind, counts, nulls, *flags, is_typed)

    @property
    def in_lists(self) -> bool:
        return self.table is not None and pa.types.is_list(self.table.type_of("label"))

    @property
    def shows_labels(self) -> bool:
        return self.table is not None and "given" in self.table.names

    @property
    def needs_matching(self) -> bool:
        return self.table is not None and not self.is_column

    @property
    def has_fingerprints(self) -> bool:
        return self.table is not None and "fingerprint" in self.table.names


def _label_type(table: Table) -> pa.DataType:
    return entry_type(table.type_of("label"))


def entry_type(label_type: pa.DataType) -> pa.DataType:
    """That of one class or tag, where labels come in lists."""
    is_map = pa.types.is_map(label_type)
    return label_type if is_map else getattr(label_type, "value_type", label_type)


def kind_of(label_type: pa.DataType) -> str:
    if is_numeric(label_type):
        return classes.WHOLE
    return classes.TRUTH if pa.types.is_boolean(label_type) else classes.TEXT


def class_array(names: Sequence[Any], label_type: pa.DataType) -> pa.Array:
    """Labels of any task, as a column."""
    if pa.types.is_list(label_type):
        tags = [list(map(class_text, name)) for name in names]
        return pa.array(tags, pa.list_(pa.string())).cast(label_type)
    return pa.array(map(class_text, names), pa.string()).cast(label_type)


def open_source(
    opener: Opener, labels: Any, rows: TargetRows, wanted: dict[str, list[str]]
) -> Source:
    """`wanted` gives the names that the id and the label may have, under their options."""
    name, has_name = "the labels", objects.is_path(labels)
    id_names, label_names = wanted.values()
    if has_name:
        labels = files = opener.files(labels)
        name = files.name
        if not files.are_parquet:
            sheet = read_sheet(files.files, wanted, opener.encoding, rows.columns)
            return _of_sheet(opener, name, rows, sheet, id_names[0])
    elif isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.shape[1] == 2:
        columns = [objects.as_column(column, name) for column in labels.T]
        labels = pa.table(columns, [rows.id_col, label_names[0]])
    elif isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.shape[1] > 2:
        raise InputError(
            f"an array of labels has one column, or ids and labels, but this has {labels.shape[1]}"
            ". Give each row's tags as a list, or give the matrix to an estimator of "
            "sslspark.sklearn."
        )
    elif objects.is_column(labels):
        key, ids = _keyed_by(labels, rows) or (rows.id_col, _ids_of(opener, labels, rows, id_names))
        labels = pa.table([ids, objects.as_column(labels, name)], [key, label_names[0]])

    table = opener.table_unless_empty(labels, name, id_names)
    if table is None:
        return Source(name, None, None, has_name=has_name, id_col=id_names[0])
    places = label_columns(table.names, wanted, rows.columns, name)
    names = {role: table.names[place] for role, place in places.items()}
    check_id(table.schema.field(names["id"]), "--id-col")
    table = by_row_id(opener, rows, table.select(names), IdColumn(name, names["id"], id_names[0]))
    table = _with_verdicts(table, rows)
    kind = _label_type(table)
    return Source(name, table, kind, names["label"], has_name=has_name, id_col=names["id"])


def _keyed_by(labels: Any, rows: TargetRows) -> tuple[str, Any] | None:
    """The name and the entries of a Series' index, if it is named after a column of the rows."""
    name = labels.index.name if objects.is_from("pandas", labels, "Series") else None
    is_theirs = rows.pandas_index and name in rows.pandas_index.entries.names
    if is_theirs or name not in rows.columns:
        return None
    return str(name), objects.as_column(labels.index, "the index")


def _with_verdicts(table: Table, rows: TargetRows) -> Table:
    """An `answer` accepts or rejects its label, unless it is only one of the rows' own columns."""
    is_carried = "answer" in rows.table.names and PRODIGY not in rows.table.names
    if "answer" in table.names and (is_carried or table.type_of("answer") != pa.string()):
        return table.only(name for name in table.names if name != "answer")
    return table


def _of_sheet(opener: Opener, name: str, rows: TargetRows, sheet: Answers, asked: str) -> Source:
    """With no ids, it has a line for each row. An edge list leaves out vertices with no edges."""
    lines, count = sheet.numbered, rows.table.rows
    if lines is not None and (lines < count or (lines > count and not rows.are_vertices)):
        raise InputError(
            f"a file of labels with no ids needs a line for each of the {count:,} rows, but "
            f"{name} has {lines:,}. Give it a column of ids."
        )
    if lines is not None and not (rows.numbered or rows.are_vertices):
        raise InputError(
            f"a file of labels with no ids fits only numbered rows, but these have "
            f"{rows.id_col!r}. Give {name} a column of ids."
        )
    table = opener.table_unless_empty(sheet.rows, name)
    if table and lines is None:
        table = by_row_id(opener, rows, table, IdColumn(name, sheet.id_column, asked))
    table = table and _with_verdicts(table, rows)
    return Source(
        name, table, None, sheet.label_column, reading=sheet.reading, id_col=sheet.id_column
    )


def _ids_of(opener: Opener, labels: Any, rows: TargetRows, id_names: list[str]) -> Any:
    """A Series goes by its index, where that has the ids or the entries of the rows' own index."""
    if not objects.is_from("pandas", labels, "Series"):
        return _ids_by_position(opener, labels, rows)
    index, theirs = labels.index, rows.pandas_index
    if any(find([str(index.name)], name) for name in id_names):
        return objects.as_column(index, "the index")
    if theirs and (places := indexes.places(index, theirs.entries)) is not None:
        return theirs.ids.take(places)
    ids = _ids_by_position(opener, labels, rows)
    if rows.numbered or indexes.only_counts(index):
        return ids
    places = indexes.places(index, pa.table({"id": ids}).to_pandas().set_index("id").index)
    return ids if places is None else ids.take(places)


def _ids_by_position(opener: Opener, labels: Any, rows: TargetRows) -> Any:
    """Label i is row i's."""
    fix = "Give a table of ids and labels."
    if len(labels) != rows.table.rows:
        raise InputError(
            f"an array of labels needs one for each of the {rows.table.rows:,} rows, but it has "
            f"{len(labels):,}. {fix}"
        )
    if rows.pandas_index:
        return rows.pandas_index.ids
    if rows.numbered or (rows.are_vertices and pa.types.is_integer(rows.ids.type_of("id"))):
        return pa.array(np.arange(len(labels)))
    if not rows.in_order:
        raise InputError(
            f"an array of labels needs rows in a set order, but these have none. {fix}"
        )
    return opener.runtime.to_arrow(rows.ids)["id"]
