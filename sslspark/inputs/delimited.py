"""One reader for delimited text, as spreadsheets save it and as graphs are published."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs import headers, text, workbook
from sslspark.inputs.cells import COMMENT, PADDING, Cells
from sslspark.inputs.headers import SAMPLE_LINES, Grid, Line, Recognises
from sslspark.store.location import File

SPACES = " "  # any run of spaces and tabs
DELIMITERS = "\t;|,"  # a tie goes to the first, as 1;2;0,5 has a decimal comma
SAMPLE_CHARACTERS = 2**18
MAX_CELLS = 2**16  # four times the most features
BATCH_LINES = 10_000
ATTRIBUTES = re.compile(r"(?<=[\s,;|])\{(['\"].*)?\}\s*$")  # networkx ends an edge with a dict


def read_delimited(
    file: File, encoding: str | None, recognises: Recognises, is_named: Recognises
) -> Grid:
    """`recognises` a header by all the names that are needed, and `is_named` by any usual ones."""
    name = str(file.location)
    lines = first_lines(file, encoding)
    has_attributes = any(map(ATTRIBUTES.search, lines))
    lines = [ATTRIBUTES.sub("{}", line) for line in lines]
    for delimiter in DELIMITERS:
        split = [split_line(line, delimiter) for line in lines]
        if header := headers.known_header(split, recognises, name):
            break
    else:
        delimiter = likely_delimiter(lines)
        split = [split_line(line, delimiter) for line in lines]
        uncommented = [line if headers.is_data(line) else [] for line in split]
        header = headers.known_header(uncommented, recognises, name)
        header = header or headers.likely_header(split, is_named)
    most_cells = len(header.names) if has_attributes and not header.line else None
    read = partial(_read, file, encoding, delimiter, header.start, most_cells)
    return Grid(name, header, split, delimiter, read)


def read_grids(
    files: Sequence[File],
    encoding: str | None,
    recognises: Recognises,
    is_named: Recognises,
    most_bytes: int | None = None,
) -> list[Grid]:
    """The tables in text files and workbooks. An empty file has none."""
    grids = []
    for file in files:
        if workbook.is_workbook(file):
            grids += workbook.read_workbook(file, recognises, is_named)
        else:
            text.check_size(file, most_bytes)
            grids.append(read_delimited(file, encoding, recognises, is_named))
    return [grid for grid in grids if grid.header.names]


def first_lines(file: File, encoding: str | None) -> list[str]:
    with closing(text.pieces(file, encoding)) as pieces:
        start = next(pieces, "")
    end = start.find("\n", SAMPLE_CHARACTERS)
    lines = (start if end < 0 else start[: end + 1]).split("\n", SAMPLE_LINES)[:-1]
    if any(line.count(mark) >= MAX_CELLS for line in lines for mark in DELIMITERS + SPACES):
        raise InputError(
            f"a line may have at most {MAX_CELLS:,} cells or words, but {file.location} has one "
            "with more. Reduce its columns, or save it as Parquet."
        )
    if 4 * start.count("\0", 0, 100) > len(start[:100]):
        raise InputError(
            f"{file.location} must be text, but it has zero bytes. If it is UTF-16, say "
            "--encoding utf-16-le."
        )
    return lines


def split_line(line: str, delimiter: str) -> Line:
    if delimiter == SPACES:
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # a cell too long to be a name or a number
        cells = line.split(delimiter)
    return [cell.strip(PADDING) for cell in cells]


def likely_delimiter(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""
    lines = [line for line in lines if not re.match(rf"\s*({COMMENT}|$)", line)]

    def agreement(delimiter: str) -> int:
        widths = Counter(headers.filled(split_line(line, delimiter)) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    best = max(DELIMITERS, key=agreement)
    is_common = 2 * sum(best in line for line in lines) > len(lines)
    return best if agreement(best) >= agreement(SPACES) or (is_common and best != "\t") else SPACES


def _read(
    file: File, encoding: str | None, delimiter: str, skipped: int, most_cells: int | None
) -> Iterator[Cells]:
    """Arrow splits the lines until a quote appears. From there on they need a CSV parser."""
    pieces = text.pieces(file, encoding)
    done = skipped
    for piece in pieces:
        piece = piece.split("\n", skipped)[-1]
        skipped = 0  # the header lies in the first piece
        if '"' in piece and not most_cells:
            yield from _parse(chain([piece], pieces), delimiter, done, str(file.location))
        elif piece:
            lines = pc.split_pattern(pa.array([piece[:-1]]), "\n").values
            done += len(lines)
            yield Cells.of(_split(lines, delimiter, most_cells and most_cells - 1))


def _split(lines: pa.Array, delimiter: str, most_cuts: int | None) -> pa.ListArray:
    if delimiter == SPACES:
        return pc.ascii_split_whitespace(pc.utf8_trim(lines, PADDING), max_splits=most_cuts)
    return pc.split_pattern(lines, delimiter, max_splits=most_cuts)


def _parse(pieces: Iterator[str], delimiter: str, done: int, name: str) -> Iterator[Cells]:
    if delimiter == SPACES:
        pieces = (re.sub(r"(?m)^[#%]+ .*", "#", piece.replace("\t", " ")) for piece in pieces)
    else:  # a typist leaves spaces after a closing quote
        pieces = (re.sub(rf'(?<=[^"{delimiter} ]") +(?=\n)', "", piece) for piece in pieces)
    first = next(pieces)
    lines = chain.from_iterable(map(io.StringIO, chain([first], pieces)))
    most_lines = min(first.count("\n"), BATCH_LINES)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        while batch := list(islice(reader, most_lines)):
            yield Cells.of_lists(batch)
    except csv.Error as error:
        raise InputError(
            f"{name} must be well-formed CSV, but by line {done + reader.line_num:,} it is not "
            f"({error}). Look for a quote that is not closed."
        ) from None
