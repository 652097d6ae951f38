"""The worksheets of an .xlsx workbook, as the text that a person sees in them."""

import datetime
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs import headers
from sslspark.inputs.cells import PADDING, Cells, Line
from sslspark.inputs.headers import SAMPLE_LINES, Grid, Header, Sought
from sslspark.store.location import File

MAX_WORKBOOK_BYTES = 2**27  # unpacked: about two million cells, which take half a minute to read
MAX_WORKBOOK_CELLS = 2**23  # rows times columns, filled or not
EXACT_DIGITS = 15  # a spreadsheet keeps no more of a number
UNSAVED = "\N{OBJECT REPLACEMENT CHARACTER}"  # stands for a formula that was never worked out
# A program that writes a formula leaves its value empty, or makes it 0 and asks for a calculation.
FORMULA = rb'<c ((?![^>]*t="str")[^>]*)><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'
# The Strict kind of workbook differs in its namespaces, of which openpyxl knows only the usual.
STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
USUAL = rb"http://schemas.openxmlformats.org/\1/2006/"


def is_workbook(file: File) -> bool:
    is_zip = file.location.read(0, 4) == b"PK\x03\x04"
    return is_zip and not file.location.name.lower().endswith((".zip", ".npz", ".pt", ".pth"))


def read_workbook(file: File, sought: Sought) -> list[Grid]:
    """Each visible worksheet that best has the wanted names, or else the first that has a table."""
    try:
        with file.location.open() as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that openpyxl lacks
            tabs = _worksheets(stream, str(file.location))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, KeyError, SyntaxError, ValueError) as error:
        raise InputError(
            f"{file.location} must be an .xlsx workbook, but it cannot be read as one ({error}). "
            "Save it again as .xlsx or CSV."
        ) from None
    fits = {name: headers.best_fit(lines, sought) for name, lines in tabs.items()}
    best = max((fit.score for fit in fits.values() if fit), default=0)
    chosen = [name for name, fit in fits.items() if fit and fit.score == best]
    if tabs and not chosen:
        chosen = [max(tabs, key=lambda name: any(len(line) > 1 for line in tabs[name]))]
    grids = []
    for name in chosen:
        first_lines = tabs[name][:SAMPLE_LINES]
        header = headers.find_header(first_lines, sought, name)
        grids.append(Grid(name, header, first_lines, None, partial(_read, tabs[name])))
    return grids


def refuse_unsaved(grid: Grid, lines: Cells, places: Iterable[int]) -> None:
    """A formula with no value is no blank."""
    for place in places if grid.delimiter is None else ():
        if pc.equal(lines.columns[place], UNSAVED).true_count:
            raise InputError(
                f"a formula needs its value saved beside it, but in {grid.name} one in the column "
                f"{grid.header.shown(place)} has none. Open it in a spreadsheet, and save it."
            )


def _read(lines: list[Line], header: Header) -> Iterator[Cells]:
    yield Cells.of_lines(lines[header.start :], len(header.names))


def _worksheets(stream: BinaryIO, name: str) -> dict[str, list[Line]]:
    import openpyxl

    too_large = InputError(
        f"a workbook may unpack to at most {MAX_WORKBOOK_BYTES:,} bytes and span "
        f"{MAX_WORKBOOK_CELLS:,} cells, but {name} is larger. Save it as CSV or Parquet."
    )
    archive = zipfile.ZipFile(stream)
    if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise too_large
    book = openpyxl.load_workbook(_plain(archive), read_only=True, data_only=True, keep_links=False)
    tabs, spanned = {}, 0
    for tab in (tab for tab in book.worksheets if tab.sheet_state == "visible"):
        tab.reset_dimensions()  # some writers state them wrongly
        lines, widest = [], 1
        for row in tab.iter_rows():
            widest = max(widest, len(row))
            if (spanned := spanned + widest) > MAX_WORKBOOK_CELLS:
                raise too_large
            lines.append(["" if cell.value is None else _shown(cell) for cell in row])
        margin = min((_indent(line) for line in lines if any(line)), default=None)
        if margin is not None:
            tabs[f"{name} [{tab.title}]"] = [line[margin:] for line in lines]
    return tabs


def _plain(archive: zipfile.ZipFile) -> BinaryIO:
    """The workbook with the usual namespaces, and with UNSAVED for each formula that is so."""
    parts = {name: archive.read(name) for name in archive.namelist()}
    is_stale = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
    unsaved = re.compile(FORMULA % (b"0?" if is_stale else b""))

    def marked(cell: re.Match[bytes]) -> bytes:
        place = b"".join(re.findall(rb'\br="\w+"', cell[1]))
        return b'<c %s t="str"><v>%s</v></c>' % (place, UNSAVED.encode())

    with zipfile.ZipFile(plain := io.BytesIO(), "w") as copy:
        for name, part in parts.items():
            copy.writestr(name, unsaved.sub(marked, STRICT.sub(USUAL, part)))
    return plain


def _indent(line: Line) -> int:
    return next(place for place, cell in enumerate(line) if cell)


def _shown(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value, style = cell.value, cell.number_format or ""
    if isinstance(value, str):
        return unescape(value).strip(PADDING)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        return str(value)
    if style.endswith("%"):
        return f"{100 * value:.10g}%"
    if abs(value) >= 10**EXACT_DIGITS:
        return f"{value:E}"  # which is refused as an id
    digits = len(style) if re.fullmatch("0+", style) else 1
    return f"{int(value):0{digits}}" if value == int(value) else repr(value)
