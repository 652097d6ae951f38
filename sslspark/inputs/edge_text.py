"""An edge list in text, as SNAP, KONECT, OGB, networkx, Gephi, NumPy and SciPy write it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError, some
from sslspark.inputs import cells, headers, text, workbook
from sslspark.inputs.cells import Cells, Line
from sslspark.inputs.columns import folded
from sslspark.inputs.delimited import read_grids
from sslspark.inputs.edge_columns import NO_WEIGHT, WEIGHT, edge_columns, named_ends
from sslspark.inputs.headers import Grid, Sought
from sslspark.settings import EdgeSettings
from sslspark.store.location import File

UNIX_TIME = re.compile(r"[5-9]\d{8}|[12]\d{9}(\d{3})?")  # since 1985, in seconds or thousandths
ATTRIBUTES = re.compile(r"""(?m)\{(?<=[\s,;|]\{)(?:['"].*)?\} *$""")  # networkx's dict for an edge


class EdgeFile(NamedTuple):
    """A file, and the places of its columns."""

    grid: Grid
    src: int
    dst: int
    weight: int | None
    attribute: str | None = None  # the key that the weight had in networkx's dict

    def __str__(self) -> str:
        header = self.grid.header
        weights = "every weight 1"
        if self.attribute:
            weights = f"weights from the attribute {self.attribute!r}, or else 1"
        elif self.weight is not None:
            weights = f"weights from column {header.shown(self.weight)}"
        ends = f"ends from columns {header.shown(self.src)} and {header.shown(self.dst)}"
        return f"{header}, {ends}, {weights}"


def read_edge_text(
    files: Sequence[File], settings: EdgeSettings, encoding: str | None = None
) -> tuple[Iterator[pa.RecordBatch], str]:
    """Batches of `src`, `dst` and any `weight`, and a line that says how the files were read.

    A batch's ids are integers if every one is written so. Staging makes all text if some are.
    """
    parts = [part for file in files for part in _edge_files(file, settings, encoding)]
    if not parts:
        raise InputError(
            f"an edge list needs edges, but {files[0].location} has none. Check the path."
        )
    is_weighted = any(part.weight is not None for part in parts)
    batches = (batch for part in parts for batch in _edges(part, is_weighted))
    return batches, "; ".join(dict.fromkeys(map(str, parts)))


def _edge_files(file: File, settings: EdgeSettings, encoding: str | None) -> list[EdgeFile]:
    sought = Sought(partial(_names_ends, settings), partial(_names_any, settings))
    start = "" if workbook.is_workbook(file) else text.start(file, encoding)
    first_line = re.search(r"(?m)^[^#%\n].*", start)
    if not (first_line and ATTRIBUTES.search(first_line[0])):
        grids = read_grids(file, encoding, sought)
        return [_edge_file(_without_size_line(grid), settings) for grid in grids if grid.sample]
    keys = sorted(set(re.findall(r"[{ ]'([^']+)': ", start)) - {"src", "dst"})
    named = replace(settings, src_col="src", dst_col="dst")
    key = edge_columns(["src", "dst", *keys], named, str(file.location))[2] or "weight"
    (grid,) = read_grids(file, encoding, sought, partial(_attribute_alone, key))
    is_weighted = settings.weight_col != NO_WEIGHT
    return [EdgeFile(grid, 0, 1, 2, key) if is_weighted else EdgeFile(grid, 0, 1, None)]


def _attribute_alone(key: str, lines: str) -> str:
    """With one value in place of each edge's dict, or else 1."""
    with_key = rf"""\{{(?<=[\s,;|]\{{).*?['"]{re.escape(key)}['"]: (?:np\.\w+\()?([^,)}}]*).*"""
    return ATTRIBUTES.sub("1", re.sub(with_key, r"\1", lines))


def _names_ends(settings: EdgeSettings, line: Line) -> bool:
    ends = named_ends(line, settings) or named_ends(line, EdgeSettings())
    return bool(ends) and not any(map(headers.is_number, ends or ()))


def _names_any(settings: EdgeSettings, line: Line) -> bool:
    return _names_ends(settings, line) or any(WEIGHT.fullmatch(folded(name)) for name in line[2:])


def _without_size_line(grid: Grid) -> Grid:
    """Matrix Market gives the matrix's size first. An oblong one numbers each side from 1."""
    banner, size = " ".join(grid.first_lines[0]), grid.sample[0]
    is_matrix = banner.lstrip("% ").startswith("MatrixMarket")
    if re.match(r"% bip\b", banner) or (is_matrix and (len(size) != 3 or size[0] != size[1])):
        raise InputError(
            f"each vertex needs an id of its own, but {grid.name} numbers two kinds of vertex "
            f"from 1 ({banner!r}). Give one kind a prefix, and remove that line."
        )
    start = grid.first_lines.index(size) + 1 if is_matrix else grid.header.start
    return grid._replace(header=grid.header._replace(start=start))


def _edge_file(grid: Grid, settings: EdgeSettings) -> EdgeFile:
    names = grid.header.names
    settings = settings if grid.header.line else _by_place(grid, settings)
    src, dst, weight = edge_columns(names, settings, grid.name)
    weight_place = names.index(weight) if weight else None
    return EdgeFile(grid, names.index(src), names.index(dst), weight_place)


def _by_place(grid: Grid, settings: EdgeSettings) -> EdgeSettings:
    """With no header, the ends come first, and a third column is the weight."""
    if len(grid.header.names) < 2:
        raise InputError(
            f"every edge needs two ends, but {grid.name} begins {some(grid.sample[0])}. "
            "Put a comma, a tab or a space between them."
        )
    settings = replace(settings, src_col=settings.src_col or "1", dst_col=settings.dst_col or "2")
    rest = [name for name in grid.header.names if name not in (settings.src_col, settings.dst_col)]
    if settings.weight_col or not rest:
        return settings
    values = headers.column(grid.sample, int(rest[0]) - 1)
    are_times = all(map(UNIX_TIME.fullmatch, values))
    if are_times or not any(map(headers.is_number, values)):
        raise InputError(
            f"it must be clear whether edges have weights, but {grid.name} has no header, and its "
            f"column {rest[0]} holds {'times' if are_times else 'text'}: {some(values[:2])}. Say "
            f"--weight-col {NO_WEIGHT}, or give places from 1 with --src-col, --dst-col and "
            "--weight-col."
        )
    return replace(settings, weight_col=rest[0])


def _edges(part: EdgeFile, is_weighted: bool) -> Iterator[pa.RecordBatch]:
    grid, ends = part.grid, [part.src, part.dst]
    sample = [line for line in grid.sample if line != grid.header.names]
    first_ids = pa.array([id_ for end in ends for id_ in headers.column(sample, end)], pa.string())
    are_whole = cells.whole_numbers(first_ids) is not None
    used = ends if part.weight is None else [*ends, part.weight]
    for lines in grid.lines(starts_with_id=0 in ends):
        if are_whole or part.weight is not None:  # or else the header's names may be an edge too
            lines = grid.without_headers(lines, used)
        workbook.refuse_unsaved(grid, lines, used)
        src, dst = (_ids(lines, end, are_whole, grid.name) for end in ends)
        weights = {"weight": _weights(part, lines)} if is_weighted else {}
        yield pa.record_batch({"src": src, "dst": dst} | weights)


def _ids(lines: Cells, place: int, are_whole: bool, source: str) -> pa.Array:
    if are_whole and (numbers := cells.integers(lines.written[place])) is not None:
        return numbers
    written = lines.column(place)
    if are_whole and (numbers := cells.whole_numbers(written)) is not None:
        return numbers
    lines.refuse(cells.is_empty(written), source, "two ends for every edge")
    if cells.may_hold(written, b"\n"):
        lines.refuse(cells.matches(written, ".*\n"), source, "each quote closed on its line")
    ids = cells.as_ids(written, source)
    return cells.without_point(ids) if are_whole else ids


def _weights(part: EdgeFile, lines: Cells) -> pa.Array:
    if part.weight is None:
        return pa.array(np.ones(len(lines.counts)))
    if (weights := cells.cast(lines.written[part.weight], pa.float64())) is not None:
        return weights
    written, grid = lines.column(part.weight), part.grid
    if grid.delimiter != ",":
        is_unclear = cells.matches(written, r"[1-9]\d{0,2},\d{3}$") & (grid.delimiter != ";")
        lines.refuse(is_unclear, grid.name, "weights with no comma that may mark thousands")
        written = cells.with_decimal_points(written)
    is_number = cells.matches(written, cells.PLAIN_NUMBER)
    lines.refuse(~is_number, grid.name, "a finite number as every weight")
    return written.cast(pa.float64())
