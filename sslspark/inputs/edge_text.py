"""An edge list in text, as SNAP, KONECT, OGB, networkx, Gephi, NumPy and SciPy write it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError, some
from sslspark.inputs import cells, headers
from sslspark.inputs.cells import Cells, Mask, mask
from sslspark.inputs.delimited import read_grids
from sslspark.inputs.edge_columns import NO_WEIGHT, WEIGHT, edge_columns, named_ends
from sslspark.inputs.headers import Grid, Line
from sslspark.inputs.names import folded
from sslspark.settings import EdgeSettings
from sslspark.store.location import File

UNIX_TIME = re.compile(r"[5-9]\d{8}|[12]\d{9}(\d{3})?")  # since 1985, in seconds or thousandths
ATTRIBUTE = r"""['"]{}['"]: (?:np\.\w+\()?(?P<value>[^,)}}]*)"""


class EdgeFile(NamedTuple):
    """A file, and the places of its columns."""

    grid: Grid
    src: int
    dst: int
    weight: int | None
    attribute: str | None = None  # the weight's key, if its cell is a dict from networkx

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
) -> tuple[pa.RecordBatchReader, str]:
    """Batches of `src`, `dst` and `weight`, and a line that says how the files were read.

    Ids are integers if every one is written so, which a first pass finds out.
    """
    recognises, is_named = partial(_names_ends, settings), partial(_names_any, settings)
    grids = read_grids(files, encoding, recognises, is_named)
    parts = [_edge_file(grid, settings) for grid in grids if grid.sample]
    if not parts:
        raise InputError(
            f"an edge list needs edges, but {files[0].location} has none. Check the path."
        )
    are_integers = all(
        _integers(lines.column(end), part.grid.name) is not None
        for part in parts
        for lines in _lines(part, are_integers=True)
        for end in (part.src, part.dst)
    )
    id_type = pa.int64() if are_integers else pa.string()
    schema = pa.schema({"src": id_type, "dst": id_type, "weight": pa.float64()})
    batches = (batch for part in parts for batch in _edges(part, schema))
    reading = "; ".join(dict.fromkeys(map(str, parts)))
    return pa.RecordBatchReader.from_batches(schema, batches), reading


def _names_ends(settings: EdgeSettings, line: Line) -> bool:
    ends = named_ends(line, settings) or named_ends(line, EdgeSettings())
    return bool(ends) and not any(map(headers.is_number, ends or ()))


def _names_any(settings: EdgeSettings, line: Line) -> bool:
    weights = [name for name in line[2:] if WEIGHT.fullmatch(folded(name))]
    return _names_ends(settings, line) or bool(weights)


def _edge_file(grid: Grid, settings: EdgeSettings) -> EdgeFile:
    _refuse_two_sides(grid)
    names = grid.header.names
    if not grid.header.line:
        if len(names) < 2:
            raise InputError(
                f"every edge needs two ends, but {grid.name} begins {some(grid.sample[0])}. "
                "Put a comma, a tab or a space between them."
            )
        if grid.sample[0][2:] == ["{}"]:
            return _from_networkx(grid, settings)
        settings = _by_place(grid, settings)
    src, dst, weight = edge_columns(names, settings, grid.name)
    weight_place = names.index(weight) if weight else None
    return EdgeFile(grid, names.index(src), names.index(dst), weight_place)


def _by_place(grid: Grid, settings: EdgeSettings) -> EdgeSettings:
    """With no header, the ends come first, and a third column is the weight."""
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


def _from_networkx(grid: Grid, settings: EdgeSettings) -> EdgeFile:
    first_lines = next(lines for lines in grid.read() if len(lines.starts))
    dicts = " ".join(first_lines.column(2)[:1000].to_pylist())
    keys = sorted(set(re.findall(r"[{ ]'([^']+)': ", dicts)) - {"src", "dst"})
    named = replace(settings, src_col="src", dst_col="dst")
    _, _, key = edge_columns(["src", "dst", *keys], named, grid.name)
    if settings.weight_col == NO_WEIGHT:
        return EdgeFile(grid, 0, 1, None)
    return EdgeFile(grid, 0, 1, 2, key or "weight")


def _refuse_two_sides(grid: Grid) -> None:
    """A bipartite graph numbers each side from 1, so one number would mean two vertices."""
    banner = " ".join(grid.first_lines[0])
    size = grid.sample[0]
    is_oblong = _is_matrix_market(grid) and (len(size) != 3 or size[0] != size[1])
    if is_oblong or re.match(r"% bip\b", banner):
        raise InputError(
            f"each vertex needs an id of its own, but {grid.name} numbers two kinds of vertex "
            f"from 1 ({banner!r}). Give one kind a prefix, and remove that line."
        )


def _is_matrix_market(grid: Grid) -> bool:
    """There, the first line after the comments gives the matrix's size."""
    return "".join(grid.first_lines[0]).lstrip("%").startswith("MatrixMarket")


def _lines(part: EdgeFile, are_integers: bool) -> Iterator[Cells]:
    """The lines that are edges. A repeated header is one, if it could be."""
    grid = part.grid
    awaits_size_line = _is_matrix_market(grid)
    for lines in grid.read():
        is_edge = (lines.filled > 0) & ~grid.comments(lines, 0 in (part.src, part.dst))
        if grid.header.line and (are_integers or part.weight is not None):
            places = [place for place in (part.src, part.dst, part.weight) if place is not None]
            same = [mask(pc.equal(lines.column(at), grid.header.names[at])) for at in places]
            is_edge &= ~np.all(same, axis=0)
        if awaits_size_line and is_edge.any():
            is_edge[np.argmax(is_edge)] = False
            awaits_size_line = False
        lines = lines.where(is_edge)
        width = len(grid.header.names)
        if grid.delimiter:
            _refuse(part, lines, lines.filled > width, f"{width} cells a line")
        for end in (part.src, part.dst):
            ids = lines.column(end)
            _refuse(part, lines, mask(pc.equal(ids, "")), "two ends for every edge")
            runs_on = mask(pc.match_substring(ids, "\n"))
            _refuse(part, lines, runs_on, "each quote closed on its line")
        yield lines


def _refuse(part: EdgeFile, lines: Cells, wrong: Mask, rule: str) -> None:
    if wrong.any():
        line = [cell[:80] for cell in lines.line(int(np.argmax(wrong)))]
        raise InputError(f"{part.grid.name} needs {rule}, but a line has {some(line)}. Mend it.")


def _edges(part: EdgeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    are_integers = schema.field("src").type == pa.int64()
    ids = _integers if are_integers else cells.as_ids
    for lines in _lines(part, are_integers):
        ends = [ids(lines.column(end), part.grid.name) for end in (part.src, part.dst)]
        yield pa.record_batch([*ends, _weights(part, lines)], schema=schema)


def _integers(written: pa.Array, source: str) -> pa.Array | None:
    return cells.whole_numbers(cells.as_ids(written, source))


def _weights(part: EdgeFile, lines: Cells) -> pa.Array:
    if part.weight is None:
        return pa.array(np.ones(len(lines.starts)))
    written = lines.column(part.weight)
    if part.attribute:
        found = pc.extract_regex(written, ATTRIBUTE.format(re.escape(part.attribute)))
        written = pc.struct_field(found, "value").fill_null("1")
    elif part.grid.delimiter != "," and pc.any(pc.match_substring(written, ",")).as_py():
        if part.grid.delimiter != ";":
            is_unclear = cells.matches(written, r"[1-9]\d{0,2},\d{3}$")
            _refuse(part, lines, is_unclear, "weights with no comma that may mark thousands")
        written = cells.with_decimal_points(written)
    try:
        return written.cast(pa.float64())
    except pa.ArrowInvalid:
        is_number = cells.matches(written, cells.NUMBER.replace("[.,]", r"\.") + "$")
        _refuse(part, lines, ~is_number, "a finite number as every weight")
        raise
