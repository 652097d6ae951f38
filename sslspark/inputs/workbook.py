"""The worksheets of an .xlsx workbook, as columns of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, dropwhile, repeat
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs import headers
from sslspark.inputs.cells import Cells, Line, is_empty, marked, trimmed
from sslspark.inputs.headers import SAMPLE_LINES, Grid, Header, Sought
from sslspark.store.location import File

MAX_WORKBOOK_BYTES = 2**27  # unpacked: about two million cells
MAX_WORKBOOK_CELLS = 2**23  # rows times columns, since the reader holds the empty cells too
EXACT_DIGITS = 15  # a spreadsheet keeps no more of a number
UNSAVED = "\N{OBJECT REPLACEMENT CHARACTER}"  # stands for a formula that was never worked out
CELL = rb'<c(?=[ >])(?=(?:[^>]*( r="\w+"))?)'  # with its place, which a writer may leave out
# A program that writes a formula leaves its value empty, or makes it 0 and asks for a calculation.
FORMULA = CELL + rb'(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'
STYLED_NUMBER = CELL + (
    rb'(?![^>]* t="[^n])[^>]* s="(%s)"[^>/]*>(?:<f[^<]*(?:</f>)?)?'
    rb"<v>(\d+(?:\.\d+)?(?:E\d+)?)</v>"
)
FILLED_CELL = rb' r="%s"[^>/]*>'
UNPLACED_CELL = rb"<c(?![^>]* r=)(?: [^>/]*)?>"


def is_workbook(file: File) -> bool:
    is_zip = file.location.read(0, 4) == b"PK\x03\x04"
    return is_zip and not file.location.name.lower().endswith((".zip", ".npz", ".pt", ".pth"))


def read_workbook(file: File, sought: Sought) -> list[Grid]:
    """Each visible worksheet that best has the wanted names, or else the first that has a table."""
    tabs = _worksheets(file)
    tops = {name: _first_lines(columns) for name, columns in tabs.items()}
    fits = {name: fit for name in tabs if (fit := headers.best_fit(tops[name], sought))}
    chosen = [name for name in fits if fits[name].score == max(fits.values()).score]
    chosen = chosen or sorted(tabs, key=lambda name: len(tabs[name]) == 1)[:1]
    found = {name: headers.find_header(tops[name], sought, name) for name in chosen}
    return [Grid(name, found[name], tops[name], None, partial(_read, tabs[name])) for name in found]


def refuse_unsaved(grid: Grid, lines: Cells, places: Iterable[int]) -> None:
    """A formula with no value is no blank."""
    for place in places if grid.delimiter is None else ():
        if pc.equal(lines.written[place], UNSAVED).true_count:
            raise InputError(
                f"a formula needs its value saved beside it, but in {grid.name} one in the column "
                f"{grid.header.shown(place)} has none. Open it in a spreadsheet, and save it."
            )


def _first_lines(columns: list[pa.Array]) -> list[Line]:
    tops = (trimmed(column[:SAMPLE_LINES]).to_pylist() for column in columns)
    return list(map(list, zip(*tops, strict=True)))


def _read(columns: list[pa.Array], header: Header) -> Iterator[Cells]:
    yield Cells.of_columns([column[header.start :] for column in columns[: len(header.names)]])


def _worksheets(file: File) -> dict[str, list[pa.Array]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(_checked(file))
        names = [
            tab.name for tab in book.sheets_metadata if tab.visible == SheetVisibleEnum.Visible
        ]
        tabs = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, CalamineError) as error:
        raise InputError(
            f"{file.location} must be an .xlsx workbook, but it cannot be read as one ({error}). "
            "Save it again as .xlsx or CSV."
        ) from None
    return {f"{file.location} [{tab.name}]": own for tab in tabs if (own := _columns(tab))}


def _checked(file: File) -> io.BytesIO:
    """A copy within the limits, with text for what the reader would miss, such as UNSAVED."""
    with file.location.open() as stream, zipfile.ZipFile(stream) as archive:
        is_small = sum(part.file_size for part in archive.infolist()) <= MAX_WORKBOOK_BYTES
        parts = {name: _unprefixed(archive.read(name)) for name in archive.namelist() if is_small}
    if not is_small or sum(map(_span, parts.values())) > MAX_WORKBOOK_CELLS:
        raise InputError(
            f"a workbook may unpack to at most {MAX_WORKBOOK_BYTES:,} bytes and span "
            f"{MAX_WORKBOOK_CELLS:,} cells, but {file.location} is larger. Save it as CSV."
        )
    if "xl/workbook.xml" not in parts:
        raise zipfile.BadZipFile("it is another kind of archive, such as .ods or .zip")
    is_stale = b'fullCalcOnLoad="1"' in parts["xl/workbook.xml"]
    unsaved = FORMULA % (b"0?" if is_stale else b"")
    flagged = rb'<c\1 t="str"><v>%s</v></c>' % UNSAVED.encode()
    digits = _digits_of_codes(parts.get("xl/styles.xml", b"<none/>"))
    with zipfile.ZipFile(checked := io.BytesIO(), "w") as copy:
        for name, xml in parts.items():
            xml = re.sub(unsaved, flagged, xml) if b"<f" in xml else xml
            copy.writestr(name, _with_leading_zeros(xml, digits))
    checked.seek(0)
    return checked


def _unprefixed(xml: bytes) -> bytes:
    """Some programs write <x:c> for <c>. To the reader they are the same."""
    return re.sub(rb"(</?)\w+:", rb"\1", xml) if b":sheetData" in xml else xml


def _digits_of_codes(styles: bytes) -> dict[bytes, int]:
    """For the number of each style whose format is such as 00000, how many digits it shows."""
    root = ElementTree.fromstring(styles)
    codes = {f.get("numFmtId"): f.get("formatCode", "") for f in root.iterfind("{*}numFmts/*")}
    formats = (codes.get(style.get("numFmtId"), "") for style in root.iterfind("{*}cellXfs/*"))
    return {b"%d" % n: len(code) for n, code in enumerate(formats) if re.fullmatch("00+", code)}


def _with_leading_zeros(xml: bytes, digits: dict[bytes, int]) -> bytes:
    """A whole number in one of these styles is a code, and so becomes the text that it shows."""

    def as_text(cell: re.Match[bytes]) -> bytes:
        place, style, number = cell.groups(b"")
        if not (value := float(number)).is_integer() or value >= 10**EXACT_DIGITS:
            return cell[0]
        return b'<c%s t="str"><v>%0*d</v>' % (place, digits[style], value)

    return re.sub(STYLED_NUMBER % b"|".join(digits), as_text, xml) if digits else xml


def _span(xml: bytes) -> int:
    """How many cells lie between A1 and the last filled row and column."""
    rows = set(re.findall(FILLED_CELL % rb"[A-Z]+(\d{1,12})", xml))
    columns = set(re.findall(FILLED_CELL % rb"([A-Z]{1,12})\d+", xml))
    widths = (np.polyval(np.frombuffer(letters, np.uint8) - 64.0, 26) for letters in columns)
    height, width = max(map(int, rows), default=0), int(max(widths, default=0))
    if re.search(UNPLACED_CELL, xml):  # it follows the one before it
        lines, numbers = xml.split(b"<row")[1:], re.findall(rb'<row[^>]* r="(\d{1,12})"', xml)
        height = max(height, len(lines), *map(int, numbers))
        width += max((line.count(b"<c") for line in lines), default=0)
    return height * width


def _columns(tab: Any) -> list[pa.Array]:
    """From the first that is filled. A number of too many digits is written as a rounded one."""
    rows = tab.to_python(skip_empty_area=False, preserve_errors=True)
    values = list(chain.from_iterable(rows))
    written = pa.array(list(map(str, values)), pa.string())
    numbers = pc.replace_substring_regex(written, rf"^(-?\d{{1,{EXACT_DIGITS}}})\.0$", r"\1")
    numbers = pc.replace_substring_regex(numbers, rf"^(\d)(\d{{{EXACT_DIGITS}}})\.0$", r"\1.\2E+15")
    is_text = np.fromiter(map(isinstance, values, repeat(str)), bool)
    text = pc.if_else(is_text, trimmed(written), marked(pc.ascii_upper(numbers)))
    width = len(values) // max(len(rows), 1)
    columns = [text[place::width] for place in range(width)]
    return list(dropwhile(lambda column: is_empty(column).all(), columns))
