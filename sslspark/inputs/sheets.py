"""Ids and labels from sheets as people save them, and from label files as they are published."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError, some
from sslspark.inputs import cells, formats, headers, text, workbook
from sslspark.inputs.cells import Line, is_empty, mask
from sslspark.inputs.columns import (
    IS_UNNAMED,
    LIKE_AN_ID,
    folded,
    no_column,
    place_of,
    refuse_twins,
    same_column,
)
from sslspark.inputs.delimited import read_grids
from sslspark.inputs.headers import QUOTE_IT, SPACES, Grid, Header, Sought
from sslspark.inputs.types import is_numeric
from sslspark.store.location import File

FINGERPRINT_HEADING = "row_fingerprint"
EXTRAS = {
    "fingerprint": FINGERPRINT_HEADING,
    "weight": "weight",
    "role": "row_role",
    "answer": "answer",
    "given": "given",
}
USUAL_NAMES = re.compile(
    r"((node|vertex|row|item|user|paper|doc)(id|idx|index)?|id|idx|index|key|name)"
    r"|(label|class|category|target|truth|community|group|cluster|topic)(s|id|name)?"
)
NOT_LABELS = re.compile(r"text|notes?|comments?|suggested|given|prediction|weight|rowfingerprint")

Wanted = dict[str, list[str]]  # the id's option, and then the label's, with the names for each


class Answers(NamedTuple):
    """`rows` has the strings `id` and `label`, and any EXTRAS. A blank label is null.

    From JSON or Arrow, a label may also be a list of strings.
    """

    rows: pa.Table
    label_column: str | None  # the wanted name that matched, or else the header's, if there is one
    reading: str  # for the summary
    numbered: int | None = None  # how many lines, if they have no ids and so must cover every row
    id_column: str | None = None  # its name, or with no header its place


def read_sheet(
    files: Sequence[File], wanted: Wanted, encoding: str | None = None, shared: Sequence[str] = ()
) -> Answers:
    """From any files but Parquet. `shared` has the names of the rows' own columns."""
    found, name = formats.format_of(files, encoding), str(files[0].location)
    for file in files:
        text.check_size(file, text.MOST_HELD)
    if found == formats.NUMPY:
        return _of_array(formats.read_array(files), name)
    if found == formats.TEXT:
        sought = Sought(partial(_has_all, wanted), partial(_has_any, wanted, shared))
        grids = (grid for file in files for grid in read_grids(file, encoding, sought))
        answers = [_of_grid(grid, wanted, shared) for grid in grids]
    else:
        batches = list(formats.read_rows(files, encoding))
        answers = [_of_batches(batches, wanted, shared, name, found)] if batches else []
    if not answers:
        raise InputError(f"a sheet needs ids and labels, but {name} is empty.")
    if len(answers) > 1 and any(each.numbered for each in answers):
        raise InputError(
            f"labels with no ids must be in one file, but {name} is one of {len(answers)}. "
            "Add a column of ids, or name one file."
        )
    rows = pa.concat_tables([each.rows for each in answers], promote_options="default")
    reading = "; ".join(dict.fromkeys(each.reading for each in answers))
    return answers[0]._replace(rows=rows, reading=reading)


def label_columns(
    names: Sequence[str], wanted: Wanted, shared: Sequence[str], source: str, in_text: bool = False
) -> dict[str, int]:
    """The places of `id`, `label` and any EXTRAS.

    With no wanted name, the id is a column that the rows have too. In text, a table of just two
    columns has the id first, and the label second.
    """
    id_, label = (_place(names, choices) for choices in wanted.values())
    caseless = [name.casefold() if in_text else name for name in names]
    refuse_twins(caseless, source, among=[caseless[at] for at in (id_, label) if at is not None])
    if in_text and headers.filled(list(names)) == 2:
        id_, label = _of_two_columns(names, id_, label)
    if id_ is None:
        id_ = _shared_id(names, label, shared)
    if id_ is None or label is None:
        id_option, label_option = wanted
        option = id_option if id_ is None else label_option
        raise no_column(names, wanted[option][0], option, source)
    extras = {own: place_of(names, heading) for own, heading in EXTRAS.items()}
    others = {own: at for own, at in extras.items() if at is not None and at not in (id_, label)}
    return {"id": id_, "label": label} | others


def _of_two_columns(
    names: Sequence[str], id_: int | None, label: int | None
) -> tuple[int | None, int | None]:
    """A column with no wanted name takes the role that is left, unless its own name forbids it.

    Where `id` and `label` are not the wanted names, they mean other columns of the rows.
    """
    for_id = id_ if id_ is not None else int(label == 0)
    for_label = 1 - for_id
    id_name, label_name = folded(names[for_id]), folded(names[for_label])
    if id_name not in ("id", "text"):
        id_ = for_id
    if label is None and not (label_name == "label" or NOT_LABELS.fullmatch(label_name)):
        label = for_label
    return id_, label


def _place(names: Sequence[str], choices: list[str]) -> int | None:
    """Of the first of the choices that is there."""
    if any(name.startswith("'") for name in names):
        names = cells.unguarded(pa.array(names, pa.string())).to_pylist()
    return next((at for choice in choices if (at := place_of(names, choice)) is not None), None)


def _shared_id(names: Sequence[str], label: int | None, shared: Sequence[str]) -> int | None:
    """One that is named like an id, or else the first. An index may have been reset, so is last."""
    others = [at for at in range(len(names)) if at != label]
    like_ids = [at for at in others if LIKE_AN_ID.fullmatch(names[at])]
    unnamed = [at for at in others if IS_UNNAMED.fullmatch(names[at])]
    candidates = like_ids or [*others[:1], *unnamed]
    return next((at for at in candidates if same_column(shared, names[at]) is not None), None)


def _has_all(wanted: Wanted, line: Line) -> bool:
    places = [_place(line, choices) for choices in wanted.values()]
    return None not in places and not all(line[at or 0].isdigit() for at in places)


def _has_any(wanted: Wanted, shared: Sequence[str], line: Line) -> bool:
    is_usual = any(USUAL_NAMES.fullmatch(folded(name)) for name in line)
    is_given = any(_place(line, choices) is not None for choices in wanted.values())
    is_shared = not line[0] or same_column(shared, line[0]) is not None  # an index has no name
    return (is_usual or is_given or is_shared) and not any(map(headers.is_number, line))


def _answers(
    rows: pa.Table, header: Header, places: dict[str, int], wanted: Wanted, form: object
) -> Answers:
    id_, label = places["id"], places["label"]
    columns = f"ids from column {header.shown(id_)}, labels from column {header.shown(label)}"
    _, label_names = wanted.values()
    matched = (name for name in label_names if _place([header.names[label]], [name]) is not None)
    label_column = next(matched, header.names[label]) if header.line else None
    return Answers(rows, label_column, f"{form}, {columns}", id_column=header.names[id_])


def _of_batches(
    batches: list[pa.RecordBatch], wanted: Wanted, shared: Sequence[str], source: str, form: str
) -> Answers:
    """A batch may lack a column, or have another type for it."""
    names = list(dict.fromkeys(name for batch in batches for name in batch.schema.names))
    places = label_columns(names, wanted, shared, source)
    columns = {}
    for role, place in places.items():
        name = names[place]
        parts = [b[name] if name in b.schema.names else pa.nulls(len(b)) for b in batches]
        is_list = role == "label" and any(hasattr(part.type, "value_field") for part in parts)
        kind = pa.list_(pa.string()) if is_list else pa.string()
        text = [cells.cast(part, kind) for part in parts]
        if not any(part is None for part in text):
            if role == "label" and not is_list:
                text = list(map(cells.marked, text, (is_numeric(part.type) for part in parts)))
            columns[role] = pa.chunked_array(text if is_list else map(cells.plain_integers, text))
        elif role not in EXTRAS:
            kinds = " and ".join(dict.fromkeys(str(part.type) for part in parts))
            raise InputError(
                f"an id or a label must be one value, but {name!r} in {source} is {kinds}. "
                "Convert it."
            )
    return _answers(pa.table(columns), Header(names, 1, 1), places, wanted, form)


def _of_array(array: np.ndarray, name: str) -> Answers:
    if array.shape[1:] not in ((), (1,), (2,)):
        raise InputError(
            f"an array of labels needs a label, or an id and a label, in each row, but {name} has "
            f"the shape {array.shape}. If its rows are one-hot, save argmax(axis=1)."
        )
    columns = (pa.array(column).cast(pa.string()) for column in array.reshape(len(array), -1).T)
    *ids, labels = map(cells.plain_integers, columns)
    labels = cells.marked(labels, array.dtype.kind == "f")
    if not ids:
        return _numbered(labels, 0)
    return Answers(pa.table({"id": ids[0], "label": labels}), None, "an id and a label a row")


def _of_grid(grid: Grid, wanted: Wanted, shared: Sequence[str]) -> Answers:
    header, shared = grid.header, shared if grid.header.line else ()
    if not header.line and len(header.names) == 1 and (numbered := _one_a_line(grid)):
        return numbered
    try:
        places = label_columns(header.names, wanted, shared, grid.name, in_text=True)
    except InputError:
        if header.line:
            raise
        raise InputError(
            f"{grid.name} needs an id and a label, but it has no header, and begins "
            f"{some(grid.sample[0])}. Name their places, from 1, with {' and '.join(wanted)}."
        ) from None
    schema = pa.schema(dict.fromkeys(places, pa.string()))
    rows = pa.Table.from_batches(_batches(grid, places), schema)
    return _answers(rows, header, places, wanted, header)


def _batches(grid: Grid, places: dict[str, int]) -> Iterator[pa.RecordBatch]:
    width, name, used = len(grid.header.names), grid.name, (places["id"], places["label"])
    usual = max(width, min(map(len, grid.sample), default=0))
    for lines in grid.lines(starts_with_id=places["id"] == 0):
        lines = grid.without_headers(lines, used)
        workbook.refuse_unsaved(grid, lines, used)
        ids, labels = map(lines.column, used)
        has_id, has_label = ~is_empty(ids), ~is_empty(labels)
        if width > 2 and grid.delimiter != SPACES:
            # Empty cells past the header's are harmless, unless text has pushed this line's along.
            is_pushed = has_label & (lines.counts > usual)
            lines.refuse(is_pushed, name, f"{width} cells a line", QUOTE_IT)
        lines.refuse(has_label & ~has_id, name, "an id beside each label", "Fill it in")
        runs_on = mask(pc.match_substring(labels, "\n"))
        lines.refuse(runs_on, name, "each label on one line", "Close its quote")

        found = {role: lines.column(place).filter(has_id) for role, place in places.items()}
        found["id"] = cells.as_ids(found["id"], name)
        labels = lines.labels(places["label"]) if grid.delimiter is None else labels
        found["label"] = cells.or_null(cells.unguarded(cells.plain_integers(labels.filter(has_id))))
        if "weight" in found and grid.delimiter != ",":
            found["weight"] = cells.with_decimal_points(found["weight"])
        yield pa.record_batch(found)


def _one_a_line(grid: Grid) -> Answers | None:
    """Numbers, as OGB and numpy.savetxt write them, or KONECT's `ent.*`. A blank line counts."""
    is_konect = grid.name.rsplit("/", 1)[-1].startswith("ent.")
    values = [cell for cell in headers.column(grid.sample, 0) if cell != "nan"]
    if not (is_konect or all(map(headers.is_number, values))):
        return None
    parts = [lines.column(0) for lines in grid.lines(starts_with_id=True, blanks=True)]
    return _numbered(cells.plain_integers(pa.concat_arrays(parts)), first=int(is_konect))


def _numbered(labels: pa.Array, first: int) -> Answers:
    ids = pa.array(np.arange(first, first + len(labels))).cast(pa.string())
    reading = f"no ids, so a label for each id from {first} to {first + len(labels) - 1}"
    return Answers(
        pa.table({"id": ids, "label": cells.or_null(labels)}), None, reading, len(labels)
    )
