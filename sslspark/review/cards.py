"""Rows as the labelling page and the report show them: plain data, in which every value is text."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.inputs.columns import without_clashes
from sslspark.inputs.folders import StoredRun
from sslspark.review import outputs, pictures
from sslspark.review.sheet import MARK
from sslspark.review.sheet_files import as_text, ids_as_text
from sslspark.runtime.tables import Table

GIVEN = "given"  # the column of a row's own answer
FIGURES = ("confidence", "novelty", "low", "high")
RESERVED = ("prediction", "scores", "status", GIVEN, MARK, *FIGURES)
SAMPLE_ROWS = 100
PROSE_CHARACTERS = 12  # in the mean
LIKELIEST = 9
CUT = "…"

Card = dict[str, Any]


def own_columns(run: StoredRun) -> Table:
    """The id, and all that a person could tell a row by. A labelled id with no edges has no row."""
    graph = run.graph
    own = graph.manifest.columns | graph.shown_features
    columns = {shown: own[name] for name, shown in _names(run).items()}
    return graph.vertices.select({run.manifest.id_col: "id"} | columns)


def text_columns(run: StoredRun) -> list[str]:
    """The names, among `own_columns`, of the columns that the graph read as text."""
    return [new for old, new in _names(run).items() if old in run.graph.manifest.encoding.text_cols]


def _names(run: StoredRun) -> dict[str, str]:
    graph, stored = run.graph, run.manifest
    own = graph.manifest.columns | graph.shown_features
    hidden = graph.id_col, stored.label_col, stored.label_source
    return without_clashes((name for name in own if name not in hidden), RESERVED)


class Cards(NamedTuple):
    """A card has a cell for each of the `columns`, of which the first `texts` are prose."""

    columns: list[str]
    texts: int
    picture: str | None

    @classmethod
    def for_rows(cls, rows: pa.Table, texts: list[str], has_folder: bool = False) -> Self:
        """They have the id first, their own columns, and any of the RESERVED.

        The columns in `texts` are prose, however short or repetitive these rows' are.
        """
        own = rows[:SAMPLE_ROWS].select([n for n in rows.column_names[1:] if n not in RESERVED])
        picture = pictures.column_of(own, has_folder)
        names = [n for n in own.column_names if n != picture or pa.types.is_string(own[n].type)]
        prose = [n for n in names if n != picture and (n in texts or _is_prose(own[n]))]
        prose.sort(key=lambda name: name not in texts)
        return cls([*prose, *(name for name in names if name not in prose)], len(prose), picture)

    def of(
        self, rows: pa.Table, characters: int, address: Callable[[str, Any], str | None]
    ) -> list[Card]:
        """Prose is cut at so many characters, and other cells sooner.

        `address` gives that of a picture, from its row's id and its cell.
        """
        ids = id_texts(rows[0])
        fields = {"id": ids} | {n: _plain(rows, n) for n in RESERVED if n in rows.column_names}
        if self.picture:
            fields["picture"] = list(map(address, ids, rows[self.picture]))
        cells = [
            _cut(rows[name], characters if place < self.texts else max(characters // 10, 60))
            for place, name in enumerate(self.columns)
        ]
        return [
            {name: values[row] for name, values in fields.items() if values[row] is not None}
            | {"cells": [values[row] for values in cells]}
            for row in range(len(rows))
        ]


def id_texts(ids: pa.Array | pa.ChunkedArray) -> list[str]:
    """As a sheet has them. JavaScript would round a long number."""
    return ids_as_text(ids).to_pylist()


def as_answers(values: pa.Array | pa.ChunkedArray, are_values: bool) -> list[Any]:
    """Classes and tags are text, whatever their type."""
    text = pa.list_(pa.string()) if pa.types.is_list(values.type) else pa.string()
    return (values if are_values else values.cast(text)).to_pylist()


def _is_prose(values: pa.ChunkedArray) -> bool:
    """Rather than a code, a key or a category."""
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return False
    values = values.drop_null()
    is_long = (pc.mean(pc.utf8_length(values)).as_py() or 0) >= PROSE_CHARACTERS
    is_key = pc.all(pc.match_substring_regex(values, r"^[!-~]*$")).as_py()
    return is_long and not is_key and 2 * len(values.unique()) > len(values)


def _cut(values: pa.ChunkedArray, most: int) -> list[str | None]:
    texts = as_text(values, most + 1).to_pylist()
    return [text[:most] + CUT if text and len(text) > most else text for text in texts]


def _plain(rows: pa.Table, name: str) -> list[Any]:
    values = outputs.column(rows, name)
    if name == "scores":
        entries = pa.list_(pa.struct({"label": pa.string(), "score": pa.float64()}))
        return pc.list_slice(values, 0, LIKELIEST).cast(entries).to_pylist()
    if name in ("confidence", "novelty"):
        return pc.round(values, 4).to_pylist()
    if name in ("prediction", GIVEN):
        return as_answers(values, are_values="low" in rows.column_names)
    return values.to_pylist()
