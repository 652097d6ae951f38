"""A table of features in delimited text. Each column gets the first type that keeps its values."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError, some
from sslspark.inputs import cells, headers
from sslspark.inputs.cells import Cells
from sslspark.inputs.columns import refuse_twins
from sslspark.inputs.delimited import read_grids
from sslspark.inputs.headers import Grid, Line
from sslspark.inputs.names import UNNAMED, place_of
from sslspark.store.location import File

TOTAL = r"(?i:(grand )?totals?|sum):?$"
# What stands for a gap among numbers.
MISSING = pa.array(["", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "\\N"])
# A code with a leading zero, or more digits than floats keep.
NOT_A_MEASURE = r"[+-]?(0\d|\d{16,}$)"


class Kind(NamedTuple):
    type: pa.DataType
    convert: Callable[[pa.Array], pa.Array | None]  # None if some value is not of this kind


def _present(text: pa.Array) -> pa.Array:
    is_missing = pc.is_in(text, MISSING)
    return pc.if_else(is_missing, None, text) if is_missing.true_count else text


def _cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _floats(text: pa.Array, decimal_comma: bool = False) -> pa.Array | None:
    if cells.matches(text, NOT_A_MEASURE).any():
        return None
    return _cast(_present(cells.with_decimal_points(text) if decimal_comma else text), pa.float64())


def _vectors(text: pa.Array) -> pa.Array | None:
    """[0.1, 0.2] as Python prints a list, or [0.1 0.2] as NumPy prints an array."""
    text = _present(text)
    if pc.and_(pc.starts_with(text, "["), pc.ends_with(text, "]")).false_count:
        return None
    spaced = pc.replace_substring(pc.utf8_trim(text, "[] \n"), ",", " ")
    return _cast(pc.ascii_split_whitespace(spaced), pa.list_(pa.float64()))


INTEGER = Kind(pa.int64(), lambda text: cells.integers(_present(text)))
WHOLE = Kind(pa.int64(), lambda text: cells.whole_numbers(_present(text)))
FLOAT = Kind(pa.float64(), _floats)
COMMA_FLOAT = Kind(pa.float64(), partial(_floats, decimal_comma=True))
BOOLEAN = Kind(pa.bool_(), lambda text: _cast(_present(text), pa.bool_()))
VECTOR = Kind(pa.list_(pa.float64()), _vectors)
STRING = Kind(pa.string(), lambda text: pc.if_else(pc.equal(text, ""), None, text))
ID = Kind(pa.int64(), cells.whole_numbers)


def read_table_text(
    files: Sequence[File], id_col: str, label_col: str, encoding: str | None
) -> Iterator[pa.RecordBatch]:
    """Two passes: one finds the types, and one converts. Bare numbers are the column `features`."""
    is_named = partial(_is_header, [id_col, label_col, "features"])
    grids = [grid for grid in read_grids(files, encoding, lambda _: False, is_named) if grid.sample]
    if not grids:
        raise InputError(f"the input needs rows, but {files[0].location} has none. Check the path.")
    names = list(dict.fromkeys(name for grid in grids for name in _names(grid)))
    has_comma = all(grid.delimiter == ";" for grid in grids)
    usual = [INTEGER, COMMA_FLOAT if has_comma else FLOAT, BOOLEAN, VECTOR, STRING]
    candidates = {name: list(usual) for name in names}
    for name, kinds in ((label_col, [WHOLE, BOOLEAN, STRING]), (id_col, [ID, STRING])):
        if (place := place_of(names, name)) is not None:
            candidates[names[place]] = kinds
    while _narrowed(grids, candidates):
        pass
    kinds_of = {name: left[0] for name, left in candidates.items()}

    batches = (batch for grid in grids for batch in _batches(grid, kinds_of))
    has_names = any(grid.header.line for grid in grids) or id_col in names or label_col in names
    are_numbers = set(kinds_of.values()) <= {INTEGER, FLOAT, COMMA_FLOAT}
    return map(_as_vectors, batches) if are_numbers and not has_names else batches


def _is_header(usual: list[str], line: Line) -> bool:
    is_from_pandas = len(line) > 2 and line == list(map(str, range(len(line))))
    has_name = any(place_of(line, name) is not None for name in usual if not name.isdigit())
    return is_from_pandas or has_name or not any(map(headers.is_number, line))


def _names(grid: Grid) -> list[str]:
    written = grid.header.names[: headers.filled(grid.header.names)]
    names = [name or UNNAMED.format(place) for place, name in enumerate(written)]
    refuse_twins(names, grid.name)
    return names


def _lines(grid: Grid) -> Iterator[Cells]:
    width = len(grid.header.names)
    is_numbered = headers.are_numbers(headers.column(grid.sample[:-1], 0))
    for lines in grid.read():
        lines = lines.where((lines.filled > 0) & ~grid.comments(lines, not grid.header.line))
        misfits = (lines.filled > width) | (2 * lines.counts < width)
        if grid.delimiter and misfits.any():
            line = [cell[:40] for cell in lines.line(int(np.argmax(misfits)))]
            raise InputError(
                f"{grid.name} needs {width:,} cells a line, but one has {len(line):,}: "
                f"{some(line, 4)}. Mend it, or put quotes around text with a delimiter in it."
            )
        if is_numbered and cells.matches(lines.column(0), TOTAL).any():
            raise InputError(
                f"each line must be one row, but {grid.name} has a line of totals. Remove it."
            )
        if len(lines.starts):
            yield lines


def _by_kind(grid: Grid, kinds: dict[str, Kind]) -> dict[Kind, list[int]]:
    """Columns of one kind are converted together, since a table may have thousands."""
    places = defaultdict(list)
    for place, name in enumerate(_names(grid)):
        places[kinds[name]].append(place)
    return places


def _narrowed(grids: list[Grid], candidates: dict[str, list[Kind]]) -> bool:
    """Drop each kind that a value rules out. True if earlier lines must be checked again."""
    is_first, again = True, False
    for grid in grids:
        names = _names(grid)
        for lines in _lines(grid):
            best = {name: candidates[name][0] for name in names}
            for kind, places in _by_kind(grid, best).items():
                if kind.convert(lines.columns(places)) is None:
                    for place in places:
                        left = candidates[names[place]]
                        while left[0].convert(lines.column(place)) is None:
                            del left[0]
                        again |= not is_first and left[0] not in (kind, STRING)
            is_first = False
    return again


def _batches(grid: Grid, kinds: dict[str, Kind]) -> Iterator[pa.RecordBatch]:
    names, groups = _names(grid), _by_kind(grid, kinds)
    for lines in _lines(grid):
        rows = len(lines.starts)
        columns: dict[str, pa.Array] = {}
        for kind, places in groups.items():
            values = kind.convert(lines.columns(places))
            assert values is not None
            columns |= {names[at]: values.slice(n * rows, rows) for n, at in enumerate(places)}
        missing = {name: pa.nulls(rows, kinds[name].type) for name in kinds.keys() - columns.keys()}
        columns |= missing
        yield pa.record_batch({name: columns[name] for name in kinds})


def _as_vectors(batch: pa.RecordBatch) -> pa.RecordBatch:
    matrix = np.column_stack([column.to_numpy(zero_copy_only=False) for column in batch.columns])
    values = pa.array(matrix.astype(np.float64).ravel())
    return pa.record_batch({"features": pa.FixedSizeListArray.from_arrays(values, matrix.shape[1])})
