"""Rows for a person to label, and where they may be written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sslspark import notebook
from sslspark.annotations import fingerprints
from sslspark.annotations.answers import RANDOM
from sslspark.annotations.labels import Labels
from sslspark.annotations.reading import digest_of
from sslspark.errors import InputError, printable
from sslspark.inputs.columns import find, names_in_a_file, without_clashes
from sslspark.inputs.folders import StoredGraph, StoredRun
from sslspark.inputs.footers import is_parquet
from sslspark.inputs.opening import open_written
from sslspark.inputs.sheets import EXTRAS, FINGERPRINT_HEADING, read_sheet
from sslspark.review.sheet_files import CLASS_COLUMNS, as_text, sheet_bytes
from sslspark.runtime.base import Runtime
from sslspark.runtime.tables import Table
from sslspark.settings import ID, LABEL
from sslspark.store.format import DECISIONS_OF, FINGERPRINT, ROLES
from sslspark.store.location import File, Location, PathLike
from sslspark.store.publish import refuse_inside_output
from sslspark.store.reading import confirm

SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MARK = EXTRAS["role"]
ROWS_SHOWN, CHARACTERS_SHOWN = 20, 300  # in a notebook


@dataclass(frozen=True)
class Form:
    """What a sheet calls its id and its label, and the digests of the answers already taken in."""

    id_col: str
    label_col: str
    taken: set[str | None] | None  # None for a graph, which takes none

    @classmethod
    def of(cls, graph: StoredGraph, run: StoredRun | None) -> "Form":
        if run:
            stored = run.manifest
            return cls(stored.id_col, stored.label_col, {each.digest for each in stored.sources})
        wanted = graph.manifest.settings.get("label_col") or LABEL
        return cls(graph.id_col, find(list(graph.manifest.columns), wanted) or wanted, None)

    def new_file(self, runtime: Runtime, path: PathLike, overwrite: bool) -> Location:
        """Where a sheet or a page may go: not over data or answers, nor among a table's files."""
        location = runtime.locate(path)
        refuse_inside_output(location)
        if not location.exists():
            return location
        if location.is_folder() or is_parquet(file := location.files()[0]):
            raise InputError(
                f"{location} must be a new file, but it is a folder or a table. "
                "Choose another name."
            )
        if not overwrite:
            raise InputError(
                f"{location} must be a new file, but it exists and may hold your work. "
                "Choose another name, or add --overwrite."
            )
        if fault := self._answers_at_risk(file):
            raise InputError(
                f"a sheet is never replaced while it may hold answers that this run has not taken "
                f"in, but {location} {fault}. Give it to `propagate --labels`, or choose "
                "another name."
            )
        return location

    def _answers_at_risk(self, file: File) -> str | None:
        wanted = {
            "--id-col": names_in_a_file(self.id_col, ID, []),
            "--label-col": [*names_in_a_file(self.label_col, LABEL, []), "truth"],
        }
        head = file.location.read(0, 2**12)
        is_one_line = len(head) == file.size and len(head.splitlines()) < 2
        if is_one_line or head.startswith(b"<!doctype html>"):
            return None
        try:
            answers = read_sheet([file], wanted).rows.select(["id", "label"]).drop_null()
        except InputError:
            return "cannot be read" if file.location.name.endswith(SHEET_SUFFIXES) else None
        is_safe = not len(answers) or digest_of(answers) in (self.taken or ())
        return None if is_safe else f"has {len(answers):,}"


@dataclass(repr=False)
class Sheet:
    """`rows` has the id first and an empty label column last, most important row first.

    `remaining` is about how many unlabelled rows are of the class that was to be found, and
    `remaining_range` how few or many they may be. For an audit, `blind` counts the first rows,
    which are for a second look, and `waiting` the disagreements that it had no room for.

    >>> len(sslspark.suggest(result, n=5))
    5
    """

    _runtime: Runtime
    _form: Form
    _table: pa.Table
    _labels: Labels
    file: Location | None = None  # where it was last written
    remaining: int | None = None
    remaining_range: tuple[int, int] | None = None
    blind: int = 0
    waiting: int = 0

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return (
            f"<Sheet of {len(self):,} rows: {', '.join(map(printable, self._table.column_names))}>"
        )

    def _repr_html_(self) -> str:
        first = self._table[:ROWS_SHOWN]
        cells = (as_text(column, CHARACTERS_SHOWN).to_pylist() for column in first.columns)
        caption = f"{len(first):,} of {len(self):,} rows. To fill in: .write(path) or .to_pandas()."
        return notebook.table(first.column_names, zip(*cells, strict=True), caption)

    @property
    def drawn(self) -> int:
        """How many of the rows were drawn at random."""
        is_marked = MARK in self._table.column_names
        return self._table[MARK].to_pylist().count(ROLES[RANDOM]) if is_marked else 0

    @property
    def is_of_a_run(self) -> bool:
        return self._form.taken is not None

    @cached_property
    def rows(self) -> Any:
        """An Arrow table, or on Spark a DataFrame.

        >>> rows = sslspark.suggest(result, n=5).rows
        """
        if self._runtime.NAME == "embedded":
            return self._table
        folder = self._runtime.workspace().keep().location
        content = pa.BufferOutputStream()
        pq.write_table(self._table, content)
        (folder / "part-0.parquet").write(content.getvalue().to_pybytes())
        return self._runtime.frame(open_written(self._runtime, folder))

    def to_pandas(self) -> Any:
        """Fill in its last column, and it is a table of labels.

        >>> list(sslspark.suggest(result, n=5).to_pandas())
        ['id', 'suggested', 'row_role', 'label']
        """
        return self._table.to_pandas()

    def write(self, path: PathLike, overwrite: bool = False) -> int:
        """Save as CSV, or as a workbook if the name ends in .xlsx. Gives the number of rows.

        Once it is filled in, it is a file of labels.

        >>> sslspark.suggest(result, n=5).write("next.csv")
        5
        """
        confirm()
        self.file = self._form.new_file(self._runtime, path, overwrite)
        labels = self._labels
        classes = [*labels.classes, *labels.unused]
        self.file.write(sheet_bytes(self._table, self.file.name, classes, labels.id_format.width))
        return len(self)


def rows_in_order(runtime: Runtime, table: Table, id_col: str, ids: pa.Array) -> pa.Table:
    """The table's row for each of a few ids."""
    found = runtime.to_arrow(table.where_in(id_col, ids))
    return found.take(pc.index_in(ids, found[id_col].combine_chunks()))


def make_sheet(
    graph: StoredGraph, form: Form, labels: Labels, ids: pa.Array, added: dict[str, pa.Array]
) -> Sheet:
    """The id, the row's own columns, its fingerprint if it is numbered, `added`, and the label."""
    stored = graph.manifest.columns
    in_output = without_clashes(stored, DECISIONS_OF[labels.task] if form.taken is not None else ())
    own = {name: stored[column] for column, name in in_output.items()} | graph.shown_features
    own = {
        name: column for name, column in own.items() if name not in (form.id_col, form.label_col)
    }
    renamed = without_clashes(own, [*added, form.label_col, FINGERPRINT_HEADING, MARK])
    columns = {form.id_col: "id"} | {renamed[name]: column for name, column in own.items()}
    if graph.manifest.numbered:
        columns[FINGERPRINT_HEADING] = FINGERPRINT

    rows = rows_in_order(graph.runtime, graph.vertices.select(columns), form.id_col, ids)
    rows = rows.set_column(0, form.id_col, ids)  # an edge list has no row for an id with no edges
    if graph.manifest.numbered:
        written = fingerprints.to_text(rows.columns[-1])
        rows = rows.set_column(len(columns) - 1, FINGERPRINT_HEADING, written)
    for name, values in (added | {form.label_col: pa.nulls(len(ids), pa.string())}).items():
        is_label = name in CLASS_COLUMNS
        rows = rows.append_column(name, labels.notation.for_a_sheet(values) if is_label else values)
    return Sheet(graph.runtime, form, rows, labels)
