"""A sheet as a file that a spreadsheet opens without harm: CSV, or a workbook."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.inputs.cells import COMMENT, FORMULA, GUARDED, RETYPED, guarded, written_ids
from sslspark.inputs.types import is_numeric
from sslspark.inputs.workbook import EXACT_DIGITS

CELL_CHARACTERS = 32_000  # a spreadsheet's cell holds no more
MOST_BYTES, MOST_NUMBERS = 128, 32  # that a cell spells out
CLASS_COLUMNS = ("suggested", "given")
ROUNDED_FROM = 12  # digits, from which a spreadsheet shows and saves a number as 1.23457E+11
NARROWEST, WIDEST = 10, 70  # characters in a workbook's column. Longer text wraps.
MISREAD = rf"{GUARDED}|-?\d(?:\.\d+)?[eE]\+\d+$"  # reading takes these for a guard or a number
NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def sheet_bytes(
    rows: pa.Table, file_name: str, classes: Sequence[Any], id_width: int | None
) -> bytes:
    """`rows` has the id first and an empty label column last.

    `id_width` is the number of digits that every id has, if they are such strings.
    """
    if rows[0].type == pa.binary():
        rows = rows.set_column(0, rows.column_names[0], ids_as_text(rows[0]))
    if file_name.lower().endswith(".xlsx"):
        return _workbook(rows, classes)
    return _csv(rows, id_width)


def ids_as_text(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Bytes are spelled out in hexadecimal, however long."""
    if ids.type == pa.binary():
        return pa.array([value.hex().upper() for value in ids.to_pylist()], pa.string())
    return ids.cast(pa.string())


def as_text(column: pa.Array | pa.ChunkedArray, most: int) -> pa.Array:
    """A few rows of any type, as strings of at most so many characters. Null stays null."""
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if isinstance(values, pa.ExtensionArray):
        return as_text(values.storage, most)
    if pa.types.is_dictionary(values.type):
        return as_text(values.dictionary_decode(), most)
    if pa.types.is_nested(values.type) or "binary" in str(values.type):
        values = pa.array(map(_written, values.to_pylist()), pa.large_string())
    return pc.utf8_slice_codeunits(values.cast(pa.large_string()), 0, most).cast(pa.string())


def _written(value: Any) -> str | None:
    return None if value is None else str(_legible(value))


def _legible(value: Any) -> Any:
    """Short bytes may be a key. Of an image, a sound or a vector, a person can use only a name."""
    if isinstance(value, bytes):
        return value.hex().upper() if len(value) <= MOST_BYTES else f"({len(value):,} bytes)"
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # Hugging Face's media
        return value["path"] or f"({len(value['bytes'] or b''):,} bytes)"
    if isinstance(value, dict):
        return {name: _legible(member) for name, member in value.items()}
    if isinstance(value, list) and len(value) > MOST_NUMBERS and isinstance(value[0], float):
        return f"({len(value):,} numbers)"
    return type(value)(map(_legible, value)) if isinstance(value, list | tuple) else value


def _csv(rows: pa.Table, id_width: int | None) -> bytes:
    columns = []
    for place, (field, column) in enumerate(zip(rows.schema, rows.columns, strict=True)):
        patterns = [] if is_numeric(field.type) else [FORMULA]
        if field.name in CLASS_COLUMNS and patterns:
            patterns.append(RETYPED)
        # Short ids of one width get their leading zeros back on reading, and need no guard.
        if place == 0 and (id_width is None or id_width >= ROUNDED_FROM):
            patterns += [RETYPED, COMMENT]
        text = as_text(column, CELL_CHARACTERS)
        if patterns:
            text = (guarded if place else written_ids)(text, "|".join(patterns))
        columns.append(text.to_pylist())
    saved = io.StringIO()
    writer = csv.writer(saved, quoting=csv.QUOTE_ALL)
    writer.writerow(guarded(pa.array(rows.column_names)).to_pylist())
    writer.writerows(zip(*columns, strict=True))
    return saved.getvalue().encode("utf-8-sig")  # without the mark, Excel does not read UTF-8


def _workbook(rows: pa.Table, classes: Sequence[Any]) -> bytes:
    """Text cells are neither run nor retyped, so they need no apostrophe."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    tab = book.active
    tab.title = "labels"
    tab.freeze_panes = "B2"
    wrapped = Alignment(wrap_text=True, vertical="top")
    for place, (field, column) in enumerate(zip(rows.schema, rows.columns, strict=True), start=1):
        is_read_back = place in (1, rows.num_columns) or field.name in CLASS_COLUMNS
        text = as_text(column, CELL_CHARACTERS)
        if is_read_back:
            text = (written_ids if place == 1 else guarded)(text, MISREAD)
        values = text.to_pylist()
        _fill(tab.cell(1, place), field.name).font = Font(bold=True)
        for line, value in enumerate(values, start=2):
            cell = _fill(tab.cell(line, place), value, is_numeric(field.type) and not is_read_back)
            cell.alignment = wrapped
            if is_read_back:
                cell.number_format = "@"  # what is typed here stays text
        shown = [field.name, *values, *(map(str, classes) if place == rows.num_columns else ())]
        longest = max(len(value or "") for value in shown)
        width = min(max(longest + 2, NARROWEST), WIDEST)
        tab.column_dimensions[get_column_letter(place)].width = width

    if classes:
        choices = book.create_sheet("classes")
        choices.sheet_state = "hidden"
        names = guarded(as_text(pa.array(classes), CELL_CHARACTERS), MISREAD)
        for line, name in enumerate(names.to_pylist(), start=1):
            _fill(choices.cell(line, 1), name)
        menu = DataValidation(
            type="list",
            formula1=f"classes!$A$1:$A${len(classes)}",
            allow_blank=True,
            showErrorMessage=False,  # a new class can be typed
        )
        labels = get_column_letter(rows.num_columns)
        menu.add(f"{labels}2:{labels}{max(rows.num_rows, 1) + 1}")
        tab.add_data_validation(menu)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def _fill(cell: Any, text: str | None, is_number: bool = False) -> Any:
    if text and is_number and math.isfinite(float(text)) and abs(float(text)) < 10**EXACT_DIGITS:
        cell.value = float(text)
    elif text:
        cell.value = NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
        cell.data_type = "s"  # or else openpyxl takes =1+1 for a formula
        cell.quotePrefix = bool(re.match(FORMULA, text))  # and it stays text when it is edited
    return cell
