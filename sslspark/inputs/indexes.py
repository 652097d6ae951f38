"""The index of a pandas input: answers get it back, and a Series of labels is aligned with it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.datasets import batches_of
from sslspark.inputs.features import FeatureTable
from sslspark.maths.arrays import Vector


class RowIndex(NamedTuple):
    """Each row's entry and its id, in the input's order."""

    entries: Any  # a pandas Index
    ids: pa.ChunkedArray

    @classmethod
    def of(cls, given: Any, rows: FeatureTable) -> "RowIndex | None":
        """None unless what was `given` as the rows is a pandas frame."""
        if not objects.is_from("pandas", given, "DataFrame"):
            return None
        return cls(given.index, _ids(given, rows).cast(rows.table.type_of(rows.id_col)))

    def followed_by(self, other: "RowIndex | None") -> "RowIndex | None":
        """A row that both have keeps its place."""
        if other is None:
            return None
        ids = other.ids.cast(self.ids.type)
        is_new = pc.invert(pc.is_in(ids, self.ids)).to_numpy()
        entries = self.entries.append(other.entries[is_new])
        return RowIndex(entries, pa.chunked_array([*self.ids.chunks, *ids.filter(is_new).chunks]))

    def frame(self, rows: pa.Table, id_col: str) -> Any:
        """The rows in the input's order. pandas cannot tell an index from a column of its name."""
        if not rows[id_col].equals(self.ids):
            rows = rows.take(pc.index_in(self.ids.cast(rows[id_col].type), rows[id_col]))
        frame = rows.to_pandas()
        names = [None if name in rows.column_names else name for name in self.entries.names]
        frame.index = self.entries.set_names(names)
        return frame


def _ids(frame: Any, rows: FeatureTable) -> pa.ChunkedArray:
    """A copy, since the user may go on to change the frame."""
    names = list(map(str, frame.columns))
    if rows.numbered:
        first = rows.dataset.fragments[0].numbers.start
        ids = np.arange(first, first + len(frame))
    elif rows.id_col in names:
        ids = frame.iloc[:, names.index(rows.id_col)]
    elif rows.id_col in frame.index.names:
        ids = frame.index.get_level_values(rows.id_col)
    else:  # a member of a struct, which has been written down as a column
        return pa.chunked_array([batch[rows.id_col] for batch in batches_of(rows.dataset)])
    return objects.as_column(ids.copy(), "the ids")


def places(own: Any, rows: Any) -> Vector | None:
    """Where each entry of a Series' `own` index is in that of the `rows`, if all are there.

    Entries 0, 1, 2, … may only count, as after reset_index() or in a Series made from an array.
    """
    if own.equals(rows):
        return np.arange(len(own))
    is_partial = len(own) < len(rows)
    if own.nlevels != rows.nlevels or (is_partial and only_counts(own)) or not own.isin(rows).all():
        return None
    if not rows.is_unique or only_counts(own) or (only_counts(rows) and not is_partial):
        raise InputError(
            "a Series of labels must clearly go by its index or by position, but its index has the "
            f"rows' entries in another order: it begins {own[:3].tolist()}, and theirs "
            f"{rows[:3].tolist()}. Give labels.loc[rows.index] to go by the index, or "
            "labels.to_numpy() to go by position."
        )
    return rows.get_indexer(own)


def only_counts(index: Any) -> bool:
    return index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))
