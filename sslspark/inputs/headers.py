"""A table of text, and the search for its header in the first lines of a file or a worksheet."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs.cells import COMMENT, PADDING, Cells, Line, Mask, is_empty, mask, matches

SPACES = " "  # as a delimiter, any run of spaces and tabs
IS_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")  # or with a decimal comma
SAMPLE_LINES = 1_000
MOST_TITLE_LINES = 50
MOST_NOTES = 3  # lines such as "Exported by, Ann" that are shaped like the table under them
QUOTE_IT = "Put quotes around text with a delimiter in it"


class Sought(NamedTuple):
    """How a reader knows its header."""

    fit: Callable[[Line], int]  # how well a line has the wanted names, or 0
    is_usual: Callable[[Line], bool]  # failing those, whether a first line may be a header


class Fit(NamedTuple):
    """How well a line would serve as the header. Of two, the greater is the better."""

    score: int  # from `Sought.fit`
    width: int
    earliness: int  # minus its place, so that the first of equals wins


class Header(NamedTuple):
    """Where a file has no header, its columns are named by their places, from "1"."""

    names: list[str]
    line: int | None  # counted from 1
    start: int  # how many lines come before the data

    def shown(self, place: int) -> str:
        """A column, for a message: its name in quotes, or else its number."""
        return repr(self.names[place]) if self.line else self.names[place]

    def __str__(self) -> str:
        return f"header on line {self.line}" if self.line else "no header"


class Grid(NamedTuple):
    """A table of text in a file, or with no `delimiter` in a worksheet."""

    name: str
    header: Header
    first_lines: list[Line]  # from the very top
    delimiter: str | None
    read: Callable[[Header], Iterator[Cells]]  # every line under a header

    @property
    def sample(self) -> list[Line]:
        """The first lines of data."""
        lines = list(filter(is_data, self.first_lines[self.header.start :]))
        return [line for line in lines if not _is_marked(line)] or lines

    def with_row_names(self) -> "Grid":
        """R begins each line with the row's name, and gives that no place in the header."""
        names, sample = self.header.names, self.sample
        is_short = all(len(line) == len(names) + 1 for line in sample)
        if not (self.header.line and is_short and column(sample, len(names))):
            return self
        return self._replace(header=self.header._replace(names=["", *names]))

    def lines(
        self, starts_with_id: bool, blanks: bool = False, comments: bool = True
    ) -> Iterator[Cells]:
        """The data, less any `comments` that it may have, and with `blanks` its blank lines too."""
        width = len(self.header.names)
        for lines in self.read(self.header):
            # Quick tests first: an empty cell sorts before &, and so do the marks # and %.
            are_digits = not pc.ascii_is_decimal(lines.written[0]).false_count
            if not are_digits and pc.less(lines.column(0), "&").true_count:
                lines = lines.where(~self._are_idle(lines, starts_with_id, blanks, comments))
            if lines.counts.max(initial=0) > width:
                runs_on = ~is_empty(lines.column(width))
                lines.refuse(runs_on, self.name, f"{width:,} cells a line", QUOTE_IT)
            if len(lines.counts):
                yield lines

    def without_headers(self, lines: Cells, places: Iterable[int]) -> Cells:
        """Joined files repeat their header. It is known by its names in these places."""
        same = np.full(len(lines.counts), bool(self.header.line))
        for place in places:
            name, written = self.header.names[place], lines.written[place]
            if is_number(name) or not (same.any() and pc.ascii_is_decimal(written).false_count):
                return lines
            bare = pc.utf8_trim(written, f'{PADDING}"')  # quotes stay after a byte-order mark
            same &= mask(pc.equal(pc.utf8_lower(bare), name.lower()))
        return lines.where(~same)

    def _are_idle(self, lines: Cells, starts_with_id: bool, blanks: bool, comments: bool) -> Mask:
        """Blank lines and comments. A mark begins one only where it cannot begin an id or text."""
        first, *others = map(lines.column, range(len(lines.written)))
        is_alone = np.all(list(map(is_empty, others)), axis=0)
        is_blank = is_alone & is_empty(first) & (not blanks)
        if not (self.delimiter and comments):
            return is_blank
        is_marked = matches(first, "[#%]")
        if not self.header.line and are_numbers(column(self.sample, 0)):
            return is_blank | is_marked
        is_sentence = matches(first, COMMENT) & starts_with_id
        if self.delimiter == SPACES:  # which part a comment's mark from its words
            is_sentence |= matches(first, "[#%]+$")
        return is_blank | (is_marked & is_alone) | is_sentence


def best_fit(lines: Iterable[Line], sought: Sought) -> Fit | None:
    """Of the line that best has the wanted names, if any has one of them."""
    placed = ((place, line) for place, line in enumerate(lines) if not _is_comment(line))
    first = islice(placed, MOST_TITLE_LINES)
    fits = (Fit(sought.fit(line), filled(line), -place) for place, line in first)
    return max((fit for fit in fits if fit.score), default=None)


def find_header(lines: Sequence[Line], sought: Sought, source: str) -> Header:
    """The first of these that there is:

    1. the line with the wanted names, under any title
    2. the first full line, if it has usual names or is text above numbers
    3. a comment just above that line, if it has usual names, as `# src dst` does
    4. no header
    """
    if best := best_fit(lines, sought):
        _refuse_data_above(lines, -best.earliness, source)
        return _header_at(lines, -best.earliness)
    places = [place for place, line in enumerate(lines) if any(line) and not _is_marked(line)]
    places = places or [place for place, line in enumerate(lines) if is_data(line)]
    if not places:
        return Header([], None, 0)
    widths = Counter(filled(lines[place]) for place in places)
    width = max(widths, key=lambda width: (width > 1, widths[width]))
    first, *rest = (place for place in places if 2 * filled(lines[place]) > width)
    line, below = lines[first], [lines[place] for place in rest]
    if _is_text_above_numbers(line, below) or (sought.is_usual(line) and not _recurs(line, below)):
        return _header_at(lines, first)
    if first and _is_marked(comment := lines[first - 1]):
        names = [*filter(None, [comment[0].lstrip("#% ")]), *comment[1:]]
        if len(names) == width and sought.is_usual(names):
            return Header(names, first, first)
    comments = len(list(takewhile(_is_comment, lines)))
    return Header([str(place + 1) for place in range(width)], None, comments)


def is_number(cell: str) -> bool:
    return bool(IS_NUMBER.fullmatch(cell))


def is_data(line: Line) -> bool:
    return any(line) and not re.match(COMMENT, line[0])


def filled(line: Line) -> int:
    """Its cells, less the empty ones at its end."""
    return next((len(line) - back for back, cell in enumerate(reversed(line)) if cell), 0)


def column(lines: Sequence[Line], place: int) -> list[str]:
    """The cells that are not empty."""
    return [line[place] for line in lines if place < len(line) and line[place]]


def are_numbers(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(is_number, cells))


def _header_at(lines: Sequence[Line], place: int) -> Header:
    """Its data starts past any lines that a break in one of its names takes up."""
    continued = len(list(takewhile(lambda line: not line, lines[place + 1 :])))
    return Header(lines[place], place + 1, place + 1 + continued)


def _is_marked(line: Line) -> bool:
    """It may be a comment, or begin with an id such as #python."""
    return bool(line) and line[0].startswith(("#", "%"))


def _is_comment(line: Line) -> bool:
    """A lone mark before a delimiter may also head a column of line numbers."""
    return bool(line and re.match(COMMENT, line[0]) and (line[0] != "#" or len(line) == 1))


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
    numeric = [at for at in range(width) if alike and are_numbers(column(below or alike, at))]
    alike = [line for line in alike if all(is_number(line[at]) for at in numeric)]
    if len(alike) > (0 if numeric[:1] == [0] else MOST_NOTES):
        raise InputError(
            f"a header must stand above the data, but in {source} line {place + 1} looks like one, "
            f"and {', '.join(alike[0])[:80]!r} comes before it. Put a header on the first line."
        )
