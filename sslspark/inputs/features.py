"""Find a table's ids and features."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs import datasets, nested, objects, vectors
from sslspark.inputs.cells import PLAIN_NUMBER, matches
from sslspark.inputs.columns import IS_UNNAMED, find, matching, require
from sslspark.inputs.formats import NUMPY, format_of, read_rows
from sslspark.inputs.ids import check_id
from sslspark.inputs.opening import Opener
from sslspark.inputs.table_text import Names
from sslspark.runtime.tables import Dataset, Table
from sslspark.settings import FEATURES, ID, MAX_DIMENSIONS, FeatureSettings
from sslspark.store.encoding import LEFT_OUT, Axes, Encoding
from sslspark.store.location import Location


class FeatureTable(NamedTuple):
    """The user's rows, which of their columns is the id, and which are features."""

    table: Table
    id_col: str
    feature_cols: list[str]
    numbered: bool  # the input had no ids
    settings: FeatureSettings
    dataset: Dataset  # that `table` was opened from
    scratch: Location  # for what must be written down while it is read
    text_cols: Sequence[str] = ()  # those of the features that --text-col names
    matched: Collection[str] = ()  # those that only a pattern names
    is_from_scipy: bool = False
    encoding: Encoding = Encoding()
    sources: Sequence[str | None] = ()  # the table's name for each of the encoding's columns
    axes: Mapping[int, Axes] = {}

    def encoded_by(
        self, encoding: Encoding, sources: Sequence[str | None], axes: Mapping[int, Axes]
    ) -> "FeatureTable":
        pairs = zip(encoding.columns, sources, strict=True)
        used = [name for column, name in pairs if name and column.kind not in LEFT_OUT]
        return self._replace(feature_cols=used, encoding=encoding, sources=sources, axes=axes)

    @property
    def others(self) -> list[str]:
        """The columns that are carried through to the output, the id among them."""
        features = set(self.feature_cols) - {self.id_col}
        if self.encoding.is_mixed:
            features = {name for name in features if vectors.is_vector(self.table.type_of(name))}
        return [name for name in self.table.names if name not in features]

    @property
    def unlisted(self) -> list[str]:
        """The columns that are not carried: features, and an index that is only metadata."""
        fragments = self.dataset.fragments
        indexes = (fragments[0].schema.pandas_metadata or {}).get("index_columns", [])
        named = [each["name"] for each in indexes if isinstance(each, dict) and each["name"]]
        others = set(self.others)
        return [name for name in (*self.feature_cols, *map(str, named)) if name not in others]

    @property
    def are_columns(self) -> bool:
        """Whether each feature is a number with a column of its own, which is not carried."""
        if self.encoding.columns:
            return self.encoding.is_numbers and not self.encoding.is_mixed
        return not vectors.is_vector(self.table.type_of(self.feature_cols[0]))

    @property
    def may_hide_gaps(self) -> bool:
        """Whether they are numbers that no sample has seen, and in which a gap would be filled."""
        return self.are_columns and not (self.encoding.columns or self.settings.skip_invalid)

    @property
    def points(self) -> Table:
        """`id`, and then the features."""
        names = enumerate(self.sources or self.feature_cols)
        features = {str(place): name for place, name in names if name}
        return self.table.select({"id": self.id_col} | features)


def open_features(
    opener: Opener,
    rows: Any,
    settings: FeatureSettings,
    label_col: str,
    usual_id: str | None = None,
) -> FeatureTable:
    """With a `usual_id`, the settings' `id_col` may be a label file's name for that column."""
    is_from_scipy = objects.is_sparse(rows)
    rows, name, is_matrix = _readable(opener, rows, settings, label_col)
    if is_matrix:  # it has no names, so those of a stored run do not apply
        settings = FeatureSettings(skip_invalid=settings.skip_invalid)

    id_names = [name for name in (settings.id_col, usual_id) if name] or [ID]
    dataset = opener.dataset(rows, name, id_names)
    patterns = _patterns(settings.features_col, dataset.schema.names)
    texts = _texts(settings, dataset.schema.names)
    dataset = nested.unwrapped(opener, dataset, [id_names[0], label_col, *texts], patterns)
    names = dataset.schema.names
    if usual_id and settings.id_col and find(names, settings.id_col) is None:
        settings = replace(settings, id_col=None if usual_id == ID else usual_id)
    id_col = find(names, ID)
    if settings.id_col:
        id_col = require(names, [settings.id_col], "--id-col", name)
    spared = {id_col, find(names, label_col), *filter(IS_UNNAMED.fullmatch, names)}
    text_cols = _named(names, texts, spared, "--text-col", name)
    features = [*dict.fromkeys(text_cols + _named(names, patterns, spared, "--features-col", name))]
    _check_count(features)
    matched = set(features) - {find(names, each) for each in patterns}
    numbered = id_col is None
    if numbered:
        dataset = datasets.numbered(dataset, ID)
    id_col = id_col or ID
    check_id(dataset.schema.field(id_col), "--id-col")
    return FeatureTable(
        table=opener.open(dataset),
        id_col=id_col,
        feature_cols=features,
        numbered=numbered,
        settings=settings,
        dataset=dataset,
        scratch=opener.scratch,
        text_cols=text_cols,
        matched=matched,
        is_from_scipy=is_from_scipy,
    )


def _readable(
    opener: Opener, rows: Any, settings: FeatureSettings, label_col: str
) -> tuple[Any, str, bool]:
    """The rows as `Opener.dataset` takes them, their name, and whether they were a bare matrix."""
    if objects.is_sparse(rows) or isinstance(rows, np.ndarray):
        return objects.matrix_as_table(rows, FEATURES), "the input", True
    if not objects.is_path(rows):
        return rows, "the input", False
    files = opener.files(rows)
    if files.are_parquet:
        return files, files.name, False
    is_matrix = format_of(files.files, opener.encoding) == NUMPY
    texts = _texts(settings, [])
    features = _patterns(settings.features_col, []) + texts
    wanted = Names(settings.id_col or ID, label_col, features, texts)
    return read_rows(files.files, opener.encoding, wanted), files.name, is_matrix


def _patterns(wanted: str | Sequence[str] | None, names: list[str]) -> list[str]:
    """Commas part them, unless they are in a column's very name."""
    if not isinstance(wanted, str):
        return list(wanted or ())
    return [wanted] if wanted in names else [part.strip() for part in wanted.split(",")]


def _texts(settings: FeatureSettings, names: list[str]) -> list[str]:
    return [name for each in settings.text_col for name in _patterns(each, names)]


def _named(
    names: list[str], patterns: list[str], spared: set[str | None], option: str, source: str
) -> list[str]:
    """A pattern takes no id, label or index. Its order does not depend on the file's."""
    exact = set(names)
    chosen = []
    for pattern in patterns:
        if pattern in exact:
            chosen.append(pattern)
        elif matched := matching([name for name in names if name not in spared], pattern):
            chosen += sorted(matched, key=_natural_order)
        else:
            others = ", '*' for all of them, or a text with --text-col"
            fix = option + others if pattern == FEATURES else option
            chosen.append(require(names, [pattern], fix, source))
    return list(dict.fromkeys(chosen))


def _natural_order(name: str) -> str:
    """px_2 comes before px_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _check_count(features: list[str]) -> None:
    if not 0 < len(features) <= MAX_DIMENSIONS:
        raise InputError(
            f"a row must have from 1 to {MAX_DIMENSIONS:,} features, but --features-col names "
            f"{len(features):,} columns. Name others, or reduce them first, with PCA for example."
        )


def not_a_number(dataset: Dataset, name: str) -> str:
    """A sentence with an example. One cell such as 1,234 or #DIV/0! makes a column of CSV text."""
    for batch in (each for each in datasets.batches_of(dataset) if name in each.schema.names):
        text = batch[name].cast(pa.string()).drop_null()
        for value in text.filter(~matches(text, PLAIN_NUMBER))[:1].to_pylist():
            return f" {name!r} holds {value[:40]!r}, for one."
    return ""
