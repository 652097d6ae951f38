"""The user's own columns in `vertices/`: their names there, and those of rows that are added."""

from functools import partial
from typing import NamedTuple

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs.columns import find, without_clashes
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.types import EXACT_IN_FLOAT, is_whole, wider
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Sends, to_driver
from sslspark.runtime.tables import Table
from sslspark.store.format import FEATURE, FINGERPRINT, VERTEX

SHOWN_FEATURES = 100  # a sheet shows features that are columns, if a person could read so many
OWN_COLUMNS = ("id", "degree", VERTEX, FINGERPRINT)
RESERVED = (*OWN_COLUMNS, *map(FEATURE.format, range(SHOWN_FEATURES)))


class Carried(NamedTuple):
    """`columns` gives the stored name of each of the user's columns, as the table has it."""

    table: Table
    columns: dict[str, str]


class Values(NamedTuple):
    """How many a piece of a column has, and whether a float would round one."""

    valid: int
    rounded: bool


def of_table(table: Table, id_col: str, names: list[str], shown: list[str]) -> Carried:
    stored = without_clashes([name for name in names if name != id_col], RESERVED)
    columns = {name: stored.get(name, "id") for name in names}
    selection = {stored: own for own, stored in columns.items()}
    selection |= {FEATURE.format(place): name for place, name in enumerate(shown)}
    return Carried(table.select(selection), columns)


def of_features(rows: FeatureTable) -> Carried:
    are_shown = rows.are_columns and len(rows.feature_cols) <= SHOWN_FEATURES
    return of_table(rows.table, rows.id_col, rows.others, rows.feature_cols if are_shown else [])


def with_rows(runtime: Runtime, graph: StoredGraph, rows: FeatureTable) -> Carried:
    """The stored rows and then the new. A column that one side lacks, or leaves blank, is null."""
    columns = dict(graph.manifest.columns)
    known = [name for name, stored in columns.items() if stored != "id"]
    others = {name: find(known, name) for name in rows.others if name != rows.id_col}
    unknown = [name for name, match in others.items() if match is None]
    names = without_clashes(unknown, [*columns, *columns.values()])
    columns |= without_clashes(names.values(), RESERVED)
    new = {columns[match or names[name]]: name for name, match in others.items()}
    if graph.shown_features and rows.are_columns:
        new |= dict(zip(graph.shown_features.values(), rows.feature_cols, strict=True))
    old = [name for name in graph.vertices.names if name not in OWN_COLUMNS[1:]]
    table = _appended(runtime, graph.vertices.only(old), rows.table, {"id": rows.id_col} | new)
    return Carried(table, columns)


def _appended(runtime: Runtime, old: Table, rows: Table, given: dict[str, str]) -> Table:
    """`given` has the rows' column for each stored name. A blank column takes the other's type."""
    new, fields = rows.select(given), {field.name: field for field in old.schema}
    for field in new.schema:
        name = field.name
        if fields.setdefault(name, field).type == field.type:
            continue
        in_old, in_new = _values(runtime, old, name), _values(runtime, new, name)
        if not in_new.valid:
            new = _without(new, name)
        elif not in_old.valid:
            old, fields[name] = _without(old, name), field
        else:
            fields[name] = _widened(given[name], fields[name], field.type, [in_old, in_new])
    return old.followed_by(new, "id", pa.schema(fields.values()))


def _without(table: Table, name: str) -> Table:
    return table.only(other for other in table.names if other != name)


def _widened(name: str, stored: pa.Field, new: pa.DataType, values: list[Values]) -> pa.Field:
    both = wider(stored.type, new)
    is_inexact = both == pa.float64() and (stored.name == "id" or any(v.rounded for v in values))
    if both is None or is_inexact:
        raise InputError(
            f"a column must keep its type, but {name!r} is {stored.type} in the run and {new} "
            "in the new rows. Convert it."
        )
    return pa.field(stored.name, both)


def _values(runtime: Runtime, table: Table, name: str) -> Values:
    work = partial(_count, is_whole(table.type_of(name)))
    pieces = runtime.collect(runtime.scan(work, table.select({"value": name}))).all(Values)
    return Values(sum(piece.valid for piece in pieces), any(piece.rounded for piece in pieces))


def _count(are_whole: bool, batches: Batches) -> Sends[Values]:
    valid, rounded = 0, False
    for (values,) in (batch.columns for batch in batches):
        valid += len(values) - values.is_null(nan_is_null=True).true_count
        if are_whole:
            floats = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            rounded |= bool((abs(floats) >= EXACT_IN_FLOAT).any())
    yield to_driver(Values(valid, rounded))
