"""One reader for delimited text, as spreadsheets save it and as graphs are published."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs import headers, text, workbook
from sslspark.inputs.cells import PADDING, Cells, Line
from sslspark.inputs.headers import SAMPLE_LINES, SPACES, Fit, Grid, Header, Sought
from sslspark.store.location import File

DELIMITERS = "\t;|,"  # a tie goes to the first, as 1;2;0,5 has a decimal comma
MAX_CELLS = 2**16  # four times the most features
BATCH_CELLS = 2**20
QUOTED = r'"[^"]*"'
# R puts quotes around every name and text, and so none around the NA that means a gap.
FROM_R = re.compile(rf"(?:{QUOTED}[\t;, ]?)++\n(?:{QUOTED}|NaN|NA|TRUE|FALSE|Inf|[\s\d;,.:e+-]+)*+")


def read_grids(
    file: File, encoding: str | None, sought: Sought, rewrite: Callable[[str], str] = str
) -> list[Grid]:
    """The table in a text file, or those in a workbook. An empty file has none."""
    if workbook.is_workbook(file):
        return workbook.read_workbook(file, sought)
    name, start = str(file.location), rewrite(text.start(file, encoding))
    lines = io.StringIO(start).readlines()
    longest = max(lines, key=len, default="")
    if any(longest.count(mark) >= MAX_CELLS for mark in DELIMITERS + SPACES):
        raise InputError(
            f"a line may have at most {MAX_CELLS:,} cells or words, but {name} has one with more. "
            "Reduce its columns, or save it as Parquet."
        )
    text.check_size(file)
    delimiter = _delimiter(lines, sought)
    first_lines = list(_records(lines, delimiter))
    is_from_r = bool(FROM_R.fullmatch(start))

    def read(header: Header) -> Iterator[Cells]:
        pieces: Iterator[str] = map(rewrite, text.pieces(file, encoding, header.start))
        if is_from_r:
            quoted_or_na = re.compile(rf'"([^"]*)"|(?<![^{delimiter}\n])NA(?=[{delimiter}\n])')
            pieces = (quoted_or_na.sub(r'"\1"', each) if "NA" in each else each for each in pieces)
        return _parse(pieces, delimiter, header, name)

    header = headers.find_header(first_lines, sought, name)
    grid = Grid(name, header, first_lines, delimiter, read)
    return [grid.with_row_names() if is_from_r else grid] if header.names else []


def _delimiter(lines: Sequence[str], sought: Sought) -> str:
    """The one that gives the wanted names. Or else the one that cuts the most lines alike."""

    def fit_with(delimiter: str) -> Fit | None:
        return headers.best_fit(_records(lines, delimiter), sought)

    fits = {each: fit for each in DELIMITERS if (fit := fit_with(each))}
    if not fits:
        return _most_regular(lines)
    best = max(fits, key=fits.__getitem__)
    if fits[best].width > 1:
        return best
    with_spaces = fit_with(SPACES)  # the whole line is a name, or a pattern took it for one
    return SPACES if with_spaces and with_spaces > fits[best] else best


def _most_regular(lines: Sequence[str]) -> str:
    """Spaces win only where they cut more lines alike, and the text is no column of prose."""
    widths = {
        each: [len(line) for line in _records(lines, each) if headers.is_data(line)]
        for each in DELIMITERS + SPACES
    }
    cut = {each: Counter(width for width in widths[each] if width > 1) for each in widths}
    alike = {each: max(cut[each].values(), default=0) for each in cut}
    best = max(DELIMITERS, key=alike.__getitem__)
    is_common = 2 * cut[best].total() > len(widths[best]) and best != "\t"
    is_prose = widths[SPACES][:1] == [1] and 2 * alike[SPACES] < len(widths[SPACES])  # one column
    return best if is_common or is_prose or alike[best] >= alike[SPACES] else SPACES


def _records(lines: Sequence[str], delimiter: str) -> Iterator[Line]:
    """The cells that begin on each of the first lines. A title may have a quote left open."""
    reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    place = 0
    while place < min(len(lines), SAMPLE_LINES):
        onward = (_tidied(lines[at], delimiter) for at in range(place, len(lines)))
        try:
            record = reader(onward, strict=True)
            cells, taken = next(record), record.line_num
        except csv.Error:
            cells, taken = next(reader([lines[place][: csv.field_size_limit()]])), 1
        if delimiter == SPACES and cells[:1] == ["#"]:  # it heads no column, but a comment
            cells[:2] = [" ".join(cells[:2])]
        yield [cell.strip(PADDING) for cell in cells]
        yield from [[]] * (taken - 1)
        place += taken


def _parse(pieces: Iterator[str], delimiter: str, header: Header, name: str) -> Iterator[Cells]:
    """Arrow parses regular CSV. The csv module, which is slower, forgives what a typist does."""
    done, width = header.start, len(header.names)
    for piece in pieces:
        is_regular = '"' not in piece or _has_regular_quotes(piece, delimiter)
        if is_regular and (table := _as_regular(piece, delimiter, width)) is not None:
            yield from (Cells.of_columns(batch.columns) for batch in table.to_batches())
        else:  # after a stray quote, pieces may no longer end between cells
            typed = [piece] if is_regular else chain([piece], pieces)
            lines = chain.from_iterable(io.StringIO(_tidied(each, delimiter)) for each in typed)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            most = min(BATCH_CELLS // width, piece.count("\n"))  # since a cell may be long
            try:
                while batch := list(islice(reader, most)):
                    yield Cells.of_lines(batch, width)
            except csv.Error as error:
                raise InputError(
                    f"{name} must be well-formed CSV, but by line {done + reader.line_num:,} it is "
                    f"not ({error}). Look for a quote that is not closed."
                ) from None
        done += piece.count("\n")


def _has_regular_quotes(piece: str, delimiter: str) -> bool:
    """Arrow reads on past a quote that is out of place, and would join lines with no word."""
    cell = rf'(?:{QUOTED})+| *(?:[^" {delimiter}\n][^{delimiter}\n]*)?'
    whole = pa.array([piece.encode()], pa.binary())
    is_regular = pc.match_substring_regex(whole, rf"^(?:(?:{cell})[{delimiter}\n])*$")[0].as_py()
    return is_regular and delimiter != SPACES


def _as_regular(piece: str, delimiter: str, width: int) -> pa.Table | None:
    """None if some line has another number of cells."""
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    data = _single_spaced(piece.encode()) if delimiter == SPACES else piece.encode()
    types = {str(place): pa.string() for place in range(width)}
    reading = ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(types))
    parsing = ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False)
    as_text = ConvertOptions(column_types=types, check_utf8=False)
    try:
        return read_csv(pa.BufferReader(data), reading, parsing, as_text)
    except pa.ArrowInvalid:
        return None


def _tidied(piece: str, delimiter: str) -> str:
    """Without the spaces that a typist leaves at the end of a line, after a closing quote."""
    if delimiter == SPACES:
        return re.sub(r"(?m)^ +| +$", "", piece.replace("\t", " "))
    return re.sub(rf'"(?<=[^"{delimiter} ]") +(?=\n)', '"', piece)


def _single_spaced(lines: bytes) -> bytes:
    lines = lines.replace(b"\t", b" ").lstrip(b" ")
    is_space = np.frombuffer(lines, np.uint8) <= ord(" ")
    if (is_space[1:] & is_space[:-1]).any():  # far quicker than the searches
        for padded, plain in (b"  ", b" "), (b" \n", b"\n"), (b"\n ", b"\n"):
            while padded in lines:
                lines = lines.replace(padded, plain)
    return lines
