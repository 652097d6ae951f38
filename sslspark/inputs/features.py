"""Find a table's ids and features."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError, some
from sslspark.inputs import datasets, nested, objects, staging, vectors
from sslspark.inputs.cells import matches
from sslspark.inputs.columns import IS_UNNAMED, find, require
from sslspark.inputs.formats import NUMPY, format_of, read_rows
from sslspark.inputs.ids import NUMBER, check_id
from sslspark.inputs.opening import Opener
from sslspark.inputs.table_text import Names
from sslspark.runtime.tables import Dataset, Table
from sslspark.settings import ID, MAX_DIMENSIONS, FeatureSettings


class FeatureTable(NamedTuple):
    """The user's rows, which of their columns is the id, and which are features."""

    table: Table
    id_col: str
    feature_cols: list[str]
    numbered: bool  # the input had no ids
    settings: FeatureSettings
    dataset: Dataset  # that `table` was opened from

    @property
    def others(self) -> list[str]:
        """The columns that are carried through to the output, the id among them."""
        features = set(self.feature_cols) - {self.id_col}
        return [name for name in self.table.names if name not in features]

    @property
    def unlisted(self) -> list[str]:
        """The columns that are not carried: features, and an index that is only metadata."""
        fragments = self.dataset.fragments
        indexes = (fragments[0].schema.pandas_metadata or {}).get("index_columns", [])
        named = [each["name"] for each in indexes if isinstance(each, dict) and each["name"]]
        return [name for name in (*self.feature_cols, *map(str, named)) if name != self.id_col]

    @property
    def are_columns(self) -> bool:
        """Whether each feature has a column of its own."""
        return not vectors.is_vector(self.table.type_of(self.feature_cols[0]))

    @property
    def points(self) -> Table:
        """`id`, and then the features."""
        features = {str(place): name for place, name in enumerate(self.feature_cols)}
        return self.table.select({"id": self.id_col} | features)


def open_features(
    opener: Opener,
    rows: Any,
    settings: FeatureSettings,
    label_col: str,
    usual_id: str | None = None,
) -> FeatureTable:
    """With a `usual_id`, the settings' `id_col` may be a label file's name for that column."""
    name = "the input"
    is_matrix = isinstance(rows, np.ndarray)
    if objects.is_path(rows):
        rows = files = opener.files(rows)
        name = files.name
        if not files.are_parquet:
            is_matrix = format_of(files.files, opener.encoding) == NUMPY
            wanted = Names(settings.id_col or ID, label_col, _patterns(settings, []))
            rows = read_rows(files.files, opener.encoding, wanted)
    elif is_matrix:
        rows = objects.matrix_as_table(rows, FeatureSettings.features_col)  # type: ignore[arg-type]
    if is_matrix:  # it has no names, so those of a stored run do not apply
        settings = FeatureSettings(skip_invalid=settings.skip_invalid)

    id_names = [name for name in (settings.id_col, usual_id) if name] or [ID]
    dataset = opener.dataset(rows, name, id_names)
    patterns = _patterns(settings, dataset.schema.names)
    dataset = nested.unwrapped(opener, dataset, [id_names[0], label_col], patterns)
    names = dataset.schema.names
    if usual_id and settings.id_col and find(names, settings.id_col) is None:
        settings = replace(settings, id_col=None if usual_id == ID else usual_id)
    id_col = find(names, ID)
    if settings.id_col:
        id_col = require(names, [settings.id_col], "--id-col", name)
    spared = {id_col, find(names, label_col), *filter(IS_UNNAMED.fullmatch, names)}
    features = _feature_names(names, settings, spared, name)
    _check_features(dataset, features)
    numbered = id_col is None
    if numbered:
        dataset = datasets.numbered(dataset, ID)
    id_col = id_col or ID
    check_id(dataset.schema.field(id_col), "--id-col")
    return FeatureTable(opener.open(dataset), id_col, features, numbered, settings, dataset)


def _patterns(settings: FeatureSettings, names: list[str]) -> list[str]:
    """Commas part them, unless they are in a column's very name."""
    wanted = settings.features_col
    if not isinstance(wanted, str):
        return list(wanted)
    return [wanted] if wanted in names else [part.strip() for part in wanted.split(",")]


def _feature_names(
    names: list[str], settings: FeatureSettings, spared: set[str | None], source: str
) -> list[str]:
    """A pattern takes no id, label or index. It gives px_2 before px_10, in any file."""
    exact = set(names)
    chosen = []
    for pattern in _patterns(settings, names):
        matched = [pattern] if pattern in exact else []
        matched = matched or [n for n in names if fnmatchcase(n, pattern) and n not in spared]
        matched.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        chosen += matched or [require(names, [pattern], "--features-col", source)]
    return list(dict.fromkeys(chosen)) or [require(names, [""], "--features-col", source)]


def _check_features(dataset: Dataset, names: list[str]) -> None:
    fields = [dataset.schema.field(name) for name in names]
    if len(fields) > MAX_DIMENSIONS:
        raise InputError(
            f"a row may have at most {MAX_DIMENSIONS:,} features, but --features-col names "
            f"{len(fields):,} columns. Reduce them first, with PCA for example."
        )
    wrong = [f"{field.name}: {field.type}" for field in fields if not vectors.is_number(field.type)]
    if wrong and not (len(fields) == 1 and vectors.is_vector(fields[0].type)):
        texts = [field.name for field in fields if field.type == pa.string()]
        culprit = _not_a_number(dataset, texts[0]) if texts else ""
        raise InputError(
            "features must be one list or vector of numbers, or several numeric columns, but "
            f"--features-col names {some(wrong)}.{culprit} Choose other columns, or embed these "
            "first."
        )


def _not_a_number(dataset: Dataset, name: str) -> str:
    """One cell such as 1,234 or #DIV/0! makes a whole column of CSV text."""
    for batch in (each for each in staging.batches_of(dataset) if name in each.schema.names):
        text = batch[name].cast(pa.string()).drop_null()
        for value in text.filter(~matches(text, NUMBER))[:1].to_pylist():
            return f" {name!r} holds {value[:40]!r}, for one."
    return ""
