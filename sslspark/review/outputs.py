"""What a run's output says of its rows, read alike for classes, tags and values."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.maths.arrays import NONE, Vector

NOVEL = 0.5  # the novelty above which a row looks like no labelled class

Rows: TypeAlias = pa.Table | pa.RecordBatch


def column(rows: Rows, name: str) -> pa.Array:
    values = rows[name]
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def numbers(rows: Rows, name: str) -> Vector:
    """0 for a row, or a task, that has none."""
    if name not in rows.schema.names:
        return np.zeros(len(rows))
    return column(rows, name).fill_null(0).to_numpy()


def has_status(rows: Rows, *statuses: str) -> Vector:
    return pc.is_in(column(rows, "status"), pa.array(statuses)).to_numpy(zero_copy_only=False)


def is_novel(rows: Rows) -> Vector:
    return numbers(rows, "novelty") > NOVEL


def doubt(rows: Rows) -> Vector:
    """The larger, the less sure. For a value it is the width of its interval."""
    if "confidence" in rows.schema.names:
        return 1 - numbers(rows, "confidence")
    return numbers(rows, "high") - numbers(rows, "low")


def members(answers: pa.Array, names: list[str]) -> tuple[Vector, Vector]:
    """Each row and place in `names` such that the row has that class, or that tag."""
    row = np.arange(len(answers))
    if pa.types.is_list(answers.type):
        row, answers = pc.list_parent_indices(answers).to_numpy(), answers.flatten()
    place = _places(answers, names)
    return row[place != NONE], place[place != NONE]


def between(rows: Rows, pair: list[str]) -> tuple[Vector, Vector]:
    """The predicted rows whose two best classes are these, and by how much the first leads."""
    best = pc.list_slice(column(rows, "scores"), 0, 2)
    label, score = best.flatten().flatten()
    row, is_in = pc.list_parent_indices(best).to_numpy(), _places(label, pair) != NONE
    first = np.flatnonzero((row[:-1] == row[1:]) & is_in[:-1] & is_in[1:])
    first = first[has_status(rows, "predicted")[row[first]]]
    return row[first], score.to_numpy()[first] - score.to_numpy()[first + 1]


def _places(values: pa.Array, names: list[str]) -> Vector:
    found = pc.index_in(values.cast(pa.string()), pa.array(names, pa.string()))
    return found.fill_null(NONE).to_numpy()
