"""Categories and booleans, one-hot. A gap is a category too, and a rare or new one is all zeros."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.encoder import gaps
from sslspark.inputs.cells import Mask
from sslspark.maths.arrays import Matrix
from sslspark.store.encoding import BOOLEAN, CATEGORY, Column

HOLDS = "categories"
MOST = 100  # places for one column. Its commonest values get them


def fit(name: str, values: pa.Array) -> Column:
    column = Column(name, BOOLEAN if values.type == pa.bool_() else CATEGORY)
    counts = pa.table(pc.value_counts(_read(column, values)).flatten(), ["value", "rows"])
    commonest = counts.sort_by([("rows", "descending"), ("value", "ascending")])[:MOST]
    return Column(name, column.kind, len(commonest), values=commonest["value"].to_pylist())


def faults(column: Column, values: pa.Array) -> Mask:
    return np.zeros(len(values), bool)


def encode(column: Column, values: pa.Array, out: Matrix) -> None:
    values, of_row = gaps.distinct(values)
    places = pc.index_in(_read(column, values), pa.array(column.values)).fill_null(-1).to_numpy()
    rows = np.flatnonzero((places >= 0)[of_row])
    out[rows, places[of_row[rows]]] = 1


def _read(column: Column, values: pa.Array) -> pa.Array:
    """Letter case and outer spaces do not count."""
    if column.kind == BOOLEAN and pa.types.is_integer(values.type):
        values = values.cast(pa.bool_())
    return pc.utf8_lower(gaps.written(values)).fill_null("")
