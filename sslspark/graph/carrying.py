"""The user's own columns in `vertices/`: their names there, and those of rows that are added."""

from functools import partial
from typing import NamedTuple

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs.columns import find, without_clashes
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.types import is_whole, wider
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
    old = {name: name for name in graph.vertices.names if name not in OWN_COLUMNS[1:]}
    sides = [graph.vertices.select(old), rows.table.select({"id": rows.id_col} | new)]

    fields = {field.name: field for field in sides[0].schema}
    for field in sides[1].schema:
        if fields.setdefault(field.name, field).type != field.type:
            values = [_values(runtime, side, field.name) for side in sides]
            if not all(each.valid for each in values):
                blank = 0 if values[1].valid else 1
                fields[field.name] = sides[1 - blank].schema.field(field.name)
                sides[blank] = sides[blank].select(
                    {n: n for n in sides[blank].names if n != field.name}
                )
            else:
                name = new.get(field.name, rows.id_col)
                fields[field.name] = _widened(name, fields[field.name], field.type, values)
    return Carried(sides[0].followed_by(sides[1], "id", pa.schema(fields.values())), columns)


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
            rounded |= bool(
                (abs(values.cast(pa.float64(), safe=False).to_numpy(False)) >= 2**53).any()
            )
    yield to_driver(Values(valid, rounded))
