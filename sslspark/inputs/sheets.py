"""Ids and labels from sheets as people save them, and from label files as they are published."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError, some
from sslspark.inputs import cells, formats, headers, text
from sslspark.inputs.cells import Cells, Mask, mask
from sslspark.inputs.columns import find, refuse_twins, require
from sslspark.inputs.delimited import SPACES, read_grids
from sslspark.inputs.headers import Grid, Line
from sslspark.inputs.names import folded, place_of
from sslspark.store.location import File

MAX_SHEET_BYTES = 2**28
FINGERPRINT_HEADING = "row_fingerprint"
EXTRAS = {"fingerprint": FINGERPRINT_HEADING, "weight": "weight"}

USUAL_NAMES = re.compile(
    r"((node|vertex|row|item|user|paper|doc)(id|idx|index)?|id|idx|index|key|name)"
    r"|(label|class|category|target|truth|community|group|cluster|topic)(s|id|name)?"
)
NOT_LABELS = re.compile(r"text|notes?|comments?|suggested|given|prediction|weight|rowfingerprint")

Wanted = dict[str, list[str]]  # the id's option, and then the label's, with the names for each


class Answers(NamedTuple):
    """`rows` has the strings `id` and `label`, and `fingerprint` and `weight` if a sheet does."""

    rows: pa.Table
    label_column: str | None  # the wanted name that matched, or else the header's, if there is one
    reading: str  # for the summary
    numbered: int | None = None  # how many lines, if they have no ids and so must cover every row


class Places(NamedTuple):
    id: int | None  # None if the line's number is the id
    label: int
    label_column: str | None


def read_sheet(files: Sequence[File], wanted: Wanted, encoding: str | None = None) -> Answers:
    """The lines that have a label, from any files but Parquet."""
    if (found := formats.format_of(files, encoding)) != formats.TEXT:
        return _read_typed(files, found, wanted, encoding)
    recognises, is_named = partial(_has_all, wanted), partial(_has_any, wanted)
    grids = read_grids(files, encoding, recognises, is_named, MAX_SHEET_BYTES)
    answers = [_read(grid, wanted) for grid in grids]
    if not answers:
        raise InputError(f"a sheet needs ids and labels, but {files[0].location} is empty.")
    if len(answers) > 1 and any(each.numbered for each in answers):
        raise InputError(
            f"labels with no ids must be in one file, but {files[0].location} is one of "
            f"{len(answers)}. Add a column of ids, or name one file."
        )
    rows = pa.concat_tables([each.rows for each in answers], promote_options="default")
    reading = "; ".join(dict.fromkeys(each.reading for each in answers))
    return answers[0]._replace(rows=rows, reading=reading)


def _read_typed(files: Sequence[File], found: str, wanted: Wanted, encoding: str | None) -> Answers:
    name = str(files[0].location)
    for file in files:
        text.check_size(file, MAX_SHEET_BYTES)
    if found == formats.NUMPY:
        return _of_array(formats.read_array(files), name)
    parts, label_col = [], None
    for batch in formats.read_rows(files, None, "", encoding):
        names = batch.schema.names
        id_col, label_col = (require(names, wanted[option], option, name) for option in wanted)
        extras = {own: find(names, heading) for own, heading in EXTRAS.items()}
        columns = {"id": id_col, "label": label_col} | extras
        parts.append(pa.table({k: _as_text(batch[v], name) for k, v in columns.items() if v}))
    if not parts:
        raise InputError(f"a sheet needs ids and labels, but {name} is empty.")
    rows = pa.concat_tables(parts, promote_options="default")
    reading = f"{found}, ids from column {id_col!r}, labels from column {label_col!r}"
    return Answers(rows.filter(rows["label"].is_valid()), label_col, reading)


def _of_array(array: np.ndarray, name: str) -> Answers:
    if array.shape[1:] not in ((), (1,), (2,)):
        raise InputError(
            f"an array of labels needs a label, or an id and a label, in each row, but {name} has "
            f"the shape {array.shape}. If its rows are one-hot, save argmax(axis=1)."
        )
    *ids, labels = (_as_text(pa.array(c), name) for c in array.reshape(len(array), -1).T)
    if not ids:
        return _numbered(labels, 0)
    return Answers(pa.table({"id": ids[0], "label": labels}), None, "an id and a label a row")


def _as_text(values: pa.Array, source: str) -> pa.Array:
    if pa.types.is_nested(values.type):
        raise InputError(
            f"an id or a label must be one value, but {source} has {values.type}. Convert it."
        )
    return cells.plain_integers(values.cast(pa.string()))


def _match(names: Line, choices: list[str]) -> tuple[int, str] | None:
    """The place of the first of the choices that is there, and that choice."""
    if any(name.startswith("'") for name in names):
        names = cells.unguarded(pa.array(names, pa.string())).to_pylist()
    places = ((place_of(names, choice), choice) for choice in choices)
    return next(((place, choice) for place, choice in places if place is not None), None)


def _has_all(wanted: Wanted, line: Line) -> bool:
    found = [_match(line, choices) for choices in wanted.values()]
    return all(found) and not all(each and each[1].isdigit() for each in found)


def _has_any(wanted: Wanted, line: Line) -> bool:
    is_usual = any(USUAL_NAMES.fullmatch(folded(name)) for name in line)
    is_given = any(_match(line, choices) for choices in wanted.values())
    return (is_usual or is_given) and not any(map(headers.is_number, line))


def _places(grid: Grid, wanted: Wanted) -> Places:
    """By name. Otherwise a table of just two columns has the id first, and the label second."""
    names, has_header = grid.header.names, bool(grid.header.line)
    id_, label = (_match(names, choices) for choices in wanted.values())
    caseless = [name.casefold() for name in names]
    used = [caseless[place] for place, _ in filter(None, (id_, label))]
    refuse_twins(caseless, grid.name, among=used)
    if id_ and label:
        return Places(id_[0], label[0], label[1] if has_header else None)
    if headers.filled(names) == 2:
        id_place = id_[0] if id_ else 1 - label[0] if label else 0
        label_place = 1 - id_place
        id_name, label_name = folded(names[id_place]), folded(names[label_place])
        # Where `id` and `label` are not wanted, they mean other columns of the rows.
        is_id = id_ or id_name not in ("id", "text")
        is_label = label or not (label_name == "label" or NOT_LABELS.fullmatch(label_name))
        if is_id and is_label:
            name = label[1] if label else names[label_place]
            return Places(id_place, label_place, name if has_header else None)
    if len(names) == 1 and not has_header and (_is_konect(grid) or _holds_numbers(grid)):
        return Places(None, 0, None)
    needed = " and ".join(repr(choices[0]) for choices in wanted.values())
    found = f"its columns are {some(names)}"
    if not has_header:
        found = f"it has no header, and begins {some(grid.sample[0])}"
    raise InputError(
        f"{grid.name} needs the columns {needed}, but {found}. "
        f"Name {'them' if has_header else 'their places, from 1,'} with {' and '.join(wanted)}."
    )


def _is_konect(grid: Grid) -> bool:
    """KONECT keeps an attribute in `ent.NETWORK.NAME`, a line for each vertex, from 1."""
    return grid.name.rsplit("/", 1)[-1].startswith("ent.")


def _holds_numbers(grid: Grid) -> bool:
    return all(cell == "nan" or headers.is_number(cell) for cell in headers.column(grid.sample, 0))


def _read(grid: Grid, wanted: Wanted) -> Answers:
    header = grid.header
    places = _places(grid, wanted)
    if places.id is None:
        return _read_numbered(grid)
    columns = {"id": places.id, "label": places.label}
    for name, heading in EXTRAS.items():
        if (place := place_of(header.names, heading)) is not None and place not in columns.values():
            columns[name] = place
    schema = pa.schema(dict.fromkeys(columns, pa.string()))
    rows = pa.Table.from_batches(_labelled(grid, columns), schema)
    rows = _without_headers(rows, grid, places.id, places.label)
    reading = (
        f"{header}, ids from column {header.shown(places.id)}, "
        f"labels from column {header.shown(places.label)}"
    )
    return Answers(rows, places.label_column, reading)


def _labelled(grid: Grid, columns: dict[str, int]) -> Iterator[pa.RecordBatch]:
    width = len(grid.header.names)
    for lines in grid.read():
        lines = lines.where((lines.filled > 0) & ~grid.comments(lines, columns["id"] == 0))
        has_id = mask(pc.not_equal(lines.column(columns["id"]), ""))
        has_label = mask(pc.not_equal(lines.column(columns["label"]), ""))
        refuse = partial(_refuse, grid, columns, lines)
        if grid.delimiter and has_id.any():
            # Empty cells past the header's are harmless, unless text has pushed this line's along.
            is_pushed = has_label & (lines.counts > max(width, lines.counts[has_id].min()))
            is_pushed &= width > 2 and grid.delimiter != SPACES
            refuse(
                is_pushed | (lines.filled > width),
                f"{width} cells a row",
                "has more. Put quotes around text with a delimiter in it",
            )
        refuse(has_label & ~has_id, "an id beside each label", "has none. Fill it in")
        runs_on = mask(pc.match_substring(lines.column(columns["label"]), "\n"))
        refuse(runs_on, "each label on one line", "runs on. Close its quote")

        lines = lines.where(has_label)
        found = {name: lines.column(place) for name, place in columns.items()}
        found["id"] = cells.as_ids(found["id"], grid.name)
        found["label"] = cells.unguarded(cells.plain_integers(found["label"]))
        if "weight" in found and grid.delimiter != ",":
            found["weight"] = cells.with_decimal_points(found["weight"])
        yield pa.record_batch(found)


def _refuse(
    grid: Grid, columns: dict[str, int], lines: Cells, wrong: Mask, rule: str, fault: str
) -> None:
    if wrong.any():
        id_, label = (lines.where(wrong).column(columns[c])[0].as_py() for c in ("id", "label"))
        raise InputError(
            f"{grid.name} needs {rule}, but the row with id {id_[:80]!r} and label "
            f"{label[:80]!r} {fault}."
        )


def _without_headers(rows: pa.Table, grid: Grid, id_place: int, label_place: int) -> pa.Table:
    """Joined files repeat their header. It is a row only if other rows have its label too."""
    if not grid.header.line:
        return rows
    as_id = pc.equal(pc.utf8_lower(rows["id"]), grid.header.names[id_place].lower())
    as_label = pc.equal(pc.utf8_lower(rows["label"]), grid.header.names[label_place].lower())
    is_class = pc.any(pc.and_not(as_label, as_id)).as_py()
    return rows if is_class else rows.filter(pc.invert(pc.and_(as_id, as_label)))


def _read_numbered(grid: Grid) -> Answers:
    """A label a line, as OGB, KONECT and numpy.savetxt write them. A blank line counts."""
    parts = []
    for lines in grid.read():
        lines = lines.where(~grid.comments(lines, starts_with_id=True))
        if (lines.filled > 1).any():
            wide = lines.line(int(np.argmax(lines.filled)))
            raise InputError(
                f"{grid.name} needs one label a line, but a line has {some(wide)}. "
                "Give every line an id and a label."
            )
        parts.append(cells.plain_integers(lines.column(0)))
    return _numbered(pa.concat_arrays(parts), first=1 if _is_konect(grid) else 0)


def _numbered(labels: pa.Array, first: int) -> Answers:
    ids = pa.array(np.arange(first, first + len(labels))).cast(pa.string())
    rows = pa.table({"id": ids, "label": labels}).filter(pc.not_equal(labels, ""))
    reading = f"no ids, so a label for each id from {first} to {first + len(labels) - 1}"
    return Answers(rows, None, reading, len(labels))
