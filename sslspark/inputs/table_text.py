"""A table of features in delimited text. Each column gets the first type that keeps its values."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs import cells, headers, vectors, workbook
from sslspark.inputs.cells import Line
from sslspark.inputs.columns import UNNAMED, matching, place_of, refuse_twins
from sslspark.inputs.delimited import read_grids
from sslspark.inputs.headers import SPACES, Grid, Sought
from sslspark.inputs.staging import START_AGAIN
from sslspark.settings import ID, LABEL
from sslspark.store.location import File
from sslspark.threads import one_ahead

TOTAL = r"(?i:(grand )?totals?|sum):?$"

Kind = Callable[[pa.Array], pa.Array | None]  # converts text, unless some is not of this kind
Columns = dict[str, pa.Array]


class Names(NamedTuple):
    """Of the columns that a table should have. Those of its features may be patterns."""

    id: str = ID
    label: str = LABEL
    features: Sequence[str] = ("features",)
    texts: Sequence[str] = ()  # those of the features that are kept just as they are written


def _with_gaps(kind: Kind) -> Kind:
    return lambda text: kind(cells.without_missing(text))


def _floats(text: pa.Array) -> pa.Array | None:
    values = cells.cast(text, pa.float64())
    if values is None or cells.matches(text.drop_null(), cells.NOT_A_MEASURE).any():
        return None
    return values


INTEGER, WHOLE = _with_gaps(cells.integers), _with_gaps(cells.whole_numbers)
FLOAT = _with_gaps(_floats)
COMMA_FLOAT = _with_gaps(lambda text: _floats(cells.with_decimal_points(text)))
BOOLEAN = _with_gaps(partial(cells.cast, kind=pa.bool_()))
VECTOR = _with_gaps(vectors.of_text)
STRING = cells.or_null


def read_table_text(
    files: Sequence[File], wanted: Names, encoding: str | None
) -> Iterator[pa.RecordBatch]:
    """The batches, to be staged. Bare numbers are the column `features`."""
    sought = Sought(partial(_wanted_names, wanted), _has_no_values)
    firsts = (grid for file in files for grid in read_grids(file, encoding, sought)[:1])
    grids = [g.with_row_names() if g.delimiter in ("\t", SPACES) else g for g in firsts if g.sample]
    if not grids:
        raise InputError(f"the input needs rows, but {files[0].location} has none. Check the path.")
    names = list(dict.fromkeys(name for grid in grids for name in _names(grid)))
    floats = COMMA_FLOAT if all(grid.delimiter == ";" for grid in grids) else FLOAT
    kinds = {name: [INTEGER, floats, BOOLEAN, VECTOR, STRING] for name in names}
    for name, own in (wanted.label, [WHOLE, BOOLEAN]), (wanted.id, [cells.whole_numbers]):
        if (place := place_of(names, name)) is not None:
            kinds[names[place]] = [*own, STRING]
    texts = {names[place] for name in wanted.texts if (place := place_of(names, name)) is not None}
    kinds |= {name: [STRING] for name in texts}
    has_names = any(grid.header.line for grid in grids) or {wanted.id, wanted.label} & {*names}

    def in_use() -> list[Kind]:
        return [left[0] for left in kinds.values()]

    # The first lines nearly always show each column's kind. If later ones rule a kind out, the
    # rest of that pass only settles the kinds, and a new pass converts every line.
    while True:
        at_first = None
        for text in one_ahead(text for grid in grids for text in _columns(grid, texts, wanted.id)):
            batch = pa.record_batch(_converted(text, kinds))
            at_first = at_first or in_use()
            if in_use() == at_first:
                is_matrix = not has_names and {*at_first} <= {INTEGER, floats}
                yield _as_vectors(batch) if is_matrix else batch
        if at_first in (None, in_use()):
            return
        yield START_AGAIN


def _wanted_names(wanted: Names, line: Line) -> int:
    """A number is more likely a value than a name, and anything matches a bare pattern."""
    words = [cell for cell in line if not headers.is_number(cell)]
    named = sum(place_of(words, name) is not None for name in [*wanted[:2], *wanted.features])
    patterns = [each for each in wanted.features if "*" in each and each.strip("*?")]
    return named + sum(bool(matching(words, pattern)) for pattern in patterns)


def _has_no_values(line: Line) -> bool:
    is_from_pandas = len(line) > 2 and line == list(map(str, range(len(line))))
    return is_from_pandas or not any(map(headers.is_number, line))


def _names(grid: Grid) -> list[str]:
    written = grid.header.names[: headers.filled(grid.header.names)]
    names = [name or UNNAMED.format(place) for place, name in enumerate(written)]
    refuse_twins(names, grid.name)
    return names


def _columns(grid: Grid, texts: set[str], id_col: str) -> Iterator[Columns]:
    """A line that begins with a text has no comment mark, but a hashtag."""
    names = _names(grid)
    id_place = place_of(names, id_col)
    is_numbered = headers.are_numbers(headers.column(grid.sample[:-1], 0))
    for lines in grid.lines(starts_with_id=not grid.header.line, comments=names[0] not in texts):
        lines = grid.without_headers(lines, range(len(names))) if len(names) > 1 else lines
        lines.refuse(2 * lines.counts < len(names), grid.name, f"{len(names):,} cells a line")
        workbook.refuse_unsaved(grid, lines, range(len(names)))
        if is_numbered:
            totals = cells.matches(lines.column(0), TOTAL)
            lines.refuse(totals, grid.name, "rows with no totals", "Remove it")
        written = lines.written[: len(names)]
        if grid.delimiter is None:  # a worksheet, which has true numbers
            written = [
                cells.trimmed(text) if place == id_place else cells.unmarked(text)
                for place, text in enumerate(written)
            ]
        named = zip(names, written, strict=False)
        yield {name: text if name in texts else cells.trimmed(text) for name, text in named}


def _converted(text: Columns, kinds: dict[str, list[Kind]]) -> Columns:
    """Each column as the first of its kinds that fits. Those before it are dropped for good.

    Columns of one kind are converted together, since a table may have thousands.
    """
    done: Columns = {}
    while len(done) < len(text):
        alike = defaultdict(list)
        for name in (name for name in text if name not in done):
            alike[kinds[name][0]].append(name)
        for kind, names in alike.items():
            if (values := kind(pa.concat_arrays([text[name] for name in names]))) is not None:
                rows = len(values) // len(names)
                done |= {name: values.slice(n * rows, rows) for n, name in enumerate(names)}
                continue
            for name in (name for name in names if kind(text[name]) is None):
                del kinds[name][0]
    return {name: done[name] for name in text}


def _as_vectors(batch: pa.RecordBatch) -> pa.RecordBatch:
    matrix = np.column_stack([column.to_numpy(zero_copy_only=False) for column in batch.columns])
    values = pa.array(matrix.astype(np.float64).ravel())
    return pa.record_batch({"features": pa.FixedSizeListArray.from_arrays(values, matrix.shape[1])})
