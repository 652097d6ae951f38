"""A table of text, and the search for its header in the first lines of a file or a worksheet."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs.cells import COMMENT, NUMBER, Cells, Mask, mask, matches

Line = list[str]
Recognises = Callable[[Line], bool]

SAMPLE_LINES = 1_000
MOST_TITLE_LINES = 50
MOST_NOTES = 3  # lines such as "Exported by, Ann" that are shaped like the table under them


class Header(NamedTuple):
    """Where a file has no header, its columns are named by their places, from "1"."""

    names: list[str]
    line: int | None  # counted from 1

    @property
    def start(self) -> int:
        """How many lines come before the data."""
        return self.line or 0

    def shown(self, place: int) -> str:
        """A column, for a message: its name in quotes, or else its number."""
        return repr(self.names[place]) if self.line else self.names[place]

    def __str__(self) -> str:
        return f"header on line {self.line}" if self.line else "no header"


class Grid(NamedTuple):
    """A table of text in a file or a worksheet."""

    name: str
    header: Header
    first_lines: list[Line]  # from the very top
    delimiter: str | None
    read: Callable[[], Iterator[Cells]]  # every line under the header, from the start each time

    @property
    def sample(self) -> list[Line]:
        """The first lines of data."""
        lines = [line for line in self.first_lines[self.header.start :] if is_data(line)]
        return [line for line in lines if not is_marked(line)] or lines

    def comments(self, cells: Cells, starts_with_id: bool) -> Mask:
        """A mark begins a comment only where it cannot begin an id, or a text in the table."""
        first = cells.column(0)
        marked = mask(pc.or_(pc.starts_with(first, "#"), pc.starts_with(first, "%")))
        if not (self.delimiter and marked.any()):  # a worksheet has no comments
            return np.zeros_like(marked)
        if not self.header.line and are_numbers(column(self.sample, 0)):
            return marked
        is_sentence = matches(first, COMMENT) & starts_with_id
        return is_sentence | (marked & (cells.filled == 1))


def known_header(lines: Sequence[Line], recognises: Recognises, source: str) -> Header | None:
    """The first line with the names that are looked for. Whatever is above it is a title."""
    places = [place for place, line in enumerate(lines) if not is_comment(line)]
    for place in places[:MOST_TITLE_LINES]:
        if recognises(lines[place]):
            _refuse_data_above(lines, place, source)
            return Header(lines[place], place + 1)
    return None


def likely_header(lines: Sequence[Line], is_named: Recognises) -> Header:
    """The first full line, if it has usual names or is text above numbers. Or a comment on it."""
    places = [place for place, line in enumerate(lines) if any(line) and not is_marked(line)]
    places = places or [place for place, line in enumerate(lines) if is_data(line)]
    if not places:
        return Header([], None)
    widths = Counter(filled(lines[place]) for place in places)
    width = max(widths, key=lambda width: (width > 1, widths[width]))
    first, *rest = (place for place in places if 2 * filled(lines[place]) > width)
    below = [lines[place] for place in rest]
    if _is_text_above_numbers(lines[first], below) or (
        is_named(lines[first]) and not _recurs(lines[first], below)
    ):
        return Header(lines[first], first + 1)
    if first and is_marked(lines[first - 1]):
        names = _without_mark(lines[first - 1])
        if len(names) == width and is_named(names):
            return Header(names, first)
    return Header([str(place + 1) for place in range(width)], None)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell))


def is_marked(line: Line) -> bool:
    """It may be a comment, or begin with an id such as #python."""
    return bool(line) and line[0].startswith(("#", "%"))


def is_comment(line: Line) -> bool:
    """A lone mark before a delimiter may also head a column of line numbers."""
    return bool(line and re.match(COMMENT, line[0]) and (line[0] != "#" or len(line) == 1))


def is_data(line: Line) -> bool:
    return any(line) and not re.match(COMMENT, line[0])


def filled(line: Line) -> int:
    return max((place + 1 for place, cell in enumerate(line) if cell), default=0)


def column(lines: Sequence[Line], place: int) -> list[str]:
    """The cells that are not empty."""
    return [line[place] for line in lines if place < len(line) and line[place]]


def are_numbers(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(is_number, cells))


def _without_mark(line: Line) -> Line:
    first = line[0].lstrip("#% ")
    return [first, *line[1:]] if first else line[1:]


def _is_text_above_numbers(line: Line, below: Sequence[Line]) -> bool:
    is_from_pandas = line == ["", *map(str, range(len(line) - 1))]
    names = [place for place, cell in enumerate(line) if cell and cell.casefold() != "nan"]
    is_text = not any(map(is_number, line))
    return is_from_pandas or (is_text and any(are_numbers(column(below, at)) for at in names))


def _recurs(line: Line, below: Sequence[Line]) -> bool:
    return any(cell in column(below, at) for at, cell in enumerate(line)) and line not in below


def _refuse_data_above(lines: Sequence[Line], place: int, source: str) -> None:
    """Sorting a file can move its header down, and a word graph can have an edge "from to"."""
    width = filled(lines[place])
    below = [line for line in lines[place + 1 :] if is_data(line)]
    alike = [line for line in lines[:place] if is_data(line) and filled(line) == width]
    numeric = [at for at in range(width) if are_numbers(column(below or alike, at))]
    if numeric:
        alike = [line for line in alike if all(is_number(line[at]) for at in numeric)]
    is_numbered_alike = bool(numeric) and numeric[0] == 0
    if len(alike) > (0 if is_numbered_alike else MOST_NOTES):
        raise InputError(
            f"a header must stand above the data, but in {source} line {place + 1} looks like one, "
            f"and {', '.join(alike[0])[:80]!r} comes before it. Put a header on the first line."
        )
