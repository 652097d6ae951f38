"""Labels that name their rows by another column than the rows' id, such as `PassengerId`."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.rows import TargetRows
from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.columns import IS_UNNAMED, LIKE_AN_ID, names_in_a_file, place_of, same_column
from sslspark.inputs.ids import IdFormat, shown
from sslspark.inputs.opening import Opener
from sslspark.runtime.tables import Table
from sslspark.settings import ID

MOST_LOOKED_UP = 2**20  # labels, which the driver then holds


class IdColumn(NamedTuple):
    """A source's column of ids."""

    source: str
    name: str | None  # or its place, in a file with no header
    asked: str  # the name that it was looked for under


def by_row_id(opener: Opener, rows: TargetRows, labels: Table, column: IdColumn) -> Table:
    """The labels with the rows' own ids, and with null for any that no row has."""
    own = names_in_a_file(rows.id_col, ID, rows.table.names)
    if column.name is not None and place_of(own, column.name) is not None:
        return labels
    names = [name for name in (column.name, column.asked) if name is not None]
    shared = (same_column(rows.columns, name) for name in names if not name.isdigit())
    key = next((name for name in shared if name not in (None, rows.id_col)), None)
    if key is None or (key in rows.unlisted and not rows.numbered):
        if rows.numbered and column.name != column.asked:
            _refuse_other_numbers(opener, rows, labels, column.source)
        return labels
    if key in rows.unlisted or labels.rows > MOST_LOOKED_UP:
        raise InputError(
            f"labels must meet rows by an id that both have, but {column.source} goes by {key!r}, "
            f"which is not the rows' id. Build the graph with --id-col {key!r}."
        )
    given = opener.runtime.to_arrow(labels)
    keys, found = _rows_with(opener, rows, key, given["id"])
    repeats = pc.value_counts(found["key"])
    if len(repeats) < len(found):
        repeated = repeats.field("values").filter(pc.greater(repeats.field("counts"), 1))
        raise InputError(
            f"a label must be for one row, but {column.source} goes by {key!r}, and several rows "
            f"have {shown(repeated)} there. Name a column of ids with --id-col."
        )
    if not len(found):
        raise InputError(
            f"labels need the ids of the rows, but none in {column.source} is in the rows' column "
            f"{key!r}: it has {shown(given['id'])}. Check --id-col."
        )
    ids = found["id"].take(pc.index_in(keys, found["key"]))
    return opener.table(given.set_column(labels.names.index("id"), "id", ids), column.source)


def _rows_with(
    opener: Opener, rows: TargetRows, key: str, written: pa.ChunkedArray
) -> tuple[pa.Array, pa.Table]:
    """The written keys in the column's type, and the `key` and `id` of each row that has one."""
    if key in rows.table.names:
        pairs = rows.table.select({"key": key, "id": rows.id_col})
    else:
        assert rows.pandas_index
        entries = objects.as_column(rows.pandas_index.entries, "the index")
        pairs = opener.table(pa.table({"key": entries, "id": rows.pandas_index.ids}), "the index")
    keys = IdFormat(pairs.type_of("key"), None).parse(written.combine_chunks())
    return keys, opener.runtime.to_arrow(pairs.where_in("key", keys.drop_null().unique()))


def _refuse_other_numbers(opener: Opener, rows: TargetRows, labels: Table, source: str) -> None:
    """Ids under a name that the rows lack are row numbers, unless they look like something else."""
    if labels.rows > MOST_LOOKED_UP:
        return
    written = opener.runtime.to_arrow(labels.only(["id"]))["id"].combine_chunks()
    numbers = IdFormat(pa.int64(), None).parse(written)
    rule = "it must be clear which row a label is for"
    for key in filter(_may_hold_ids, [n for n in rows.table.names if n != rows.id_col][:1]):
        keys, found = _rows_with(opener, rows, key, pa.chunked_array([written]))
        ids = found["id"].take(pc.index_in(keys, found["key"])).combine_chunks()
        if len(found) == len(keys.unique()) and not (ids.null_count or ids.equals(numbers)):
            raise InputError(
                f"{rule}, but the ids in {source} may be the rows' {key!r} or their numbers. Say "
                f"--id-col {key!r}, or for numbers from 0 call the file's column {ID!r}."
            )
    if pc.min_max(numbers).as_py() == {"min": 1, "max": rows.table.rows}:
        raise InputError(
            f"{rule}, but the rows are numbered from 0, and the ids in {source} run from 1 to "
            f"{rows.table.rows:,}. Count from 0, or give the rows a column of ids."
        )


def _may_hold_ids(name: str) -> bool:
    return bool(LIKE_AN_ID.fullmatch(name) or IS_UNNAMED.fullmatch(name))
