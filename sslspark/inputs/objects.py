"""Tell apart the things that a Python caller may pass, without importing their libraries."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from sslspark.errors import InputError
from sslspark.inputs.staging import column_of
from sslspark.inputs.vectors import of_compressed

TABLES = "a path, a pandas, Polars, Arrow or Spark table, or a NumPy array"


def is_from(library: str, value: Any, *names: str) -> bool:
    """Whether the value is an instance of one of a library's classes."""
    classes = type(value).__mro__
    return any(c.__module__.startswith(library) and c.__name__ in names for c in classes)


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def is_spark_frame(value: Any) -> bool:
    return is_from("pyspark", value, "DataFrame")


def is_sparse(value: Any) -> bool:
    return is_from("scipy.sparse", value, "sparray", "spmatrix")


def is_column(value: Any) -> bool:
    is_series = is_from("pandas", value, "Series") or is_from("polars", value, "Series")
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1
    is_vector |= is_from("pandas", value, "ExtensionArray")
    return is_series or is_vector or isinstance(value, pa.Array | pa.ChunkedArray)


def check_call(rows: Any, out: Any) -> None:
    """Name the mistakes that scikit-learn's habits lead to."""
    if out is not None and not is_path(out):
        raise InputError(
            f"the second argument is the folder to write, but this is a {type(out).__name__}. "
            "Give labels by their keyword: run(X, labels=y)."
        )
    is_list = isinstance(rows, list | tuple)
    is_text = (is_list or is_column(rows)) and isinstance(next(iter(rows), None), str)
    if is_list or is_text:
        fix = "Make it an array of rows x features."
        if is_text:
            fix = "Put the texts in a table, and name their column with --text-col."
        raise InputError(f"the rows must be {TABLES}, but this is a {type(rows).__name__}. {fix}")


def as_arrow(value: Any, name: str) -> pa.Table:
    """A table in memory. An unnamed pandas index is left behind."""
    is_pandas = is_from("pandas", value, "DataFrame")
    if not is_pandas and (is_column(value) or not hasattr(value, "__arrow_c_stream__")):
        raise InputError(
            f"{name} must be {TABLES}, but this is a {type(value).__name__}. Convert it."
        )
    try:
        if is_pandas:
            table = _of_pandas(value.rename(columns=str))
        else:
            table = value if isinstance(value, pa.Table) else pa.table(value)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"each column of {name} needs one name and one type, but one has not ({error}). "
            "Convert it, or drop it."
        ) from None
    seconds = [field for field in table.schema if field.type == pa.timestamp("s")]
    for field in seconds:  # as Parquet would store them
        place = table.schema.get_field_index(field.name)
        table = table.set_column(place, field.name, table[place].cast(pa.timestamp("ms")))
    return table


def _of_pandas(frame: Any) -> pa.Table:
    """A column of mixed types becomes text."""
    keeps_index = None if any(frame.index.names) else False
    try:
        return pa.Table.from_pandas(frame, preserve_index=keeps_index)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        for name, values in frame.loc[:, frame.dtypes == np.dtype("O")].items():
            column = column_of(values.where(values.notna(), None).tolist())
            if column.type == pa.string():
                frame[name] = column.to_numpy(zero_copy_only=False)
        return pa.Table.from_pandas(frame, preserve_index=keeps_index)


def as_column(value: Any, name: str) -> pa.ChunkedArray:
    try:
        if hasattr(value, "__arrow_c_stream__") and not is_from("pandas", value, "Series"):
            return pa.chunked_array(value)
        column = pa.array(value, from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{name} must be values of one type, but they are not ({error}). Convert them."
        ) from None
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def matrix_as_table(X: Any, features_col: str) -> pa.Table:
    if X.ndim != 2 or X.dtype.kind not in "biuf" or X.dtype.itemsize > 8 or not X.shape[1]:
        raise InputError(
            "an array of features must be rows x features, of numbers, but this one has shape "
            f"{X.shape} and type {X.dtype}. Reshape it, or convert it."
        )
    if is_sparse(X):
        rows = sparse.csr_array(X, copy=True)
        rows.sum_duplicates()
        return pa.table({features_col: of_compressed(rows)})
    values = np.ravel(X).astype(X.dtype.newbyteorder("="), copy=False)
    return pa.table({features_col: pa.FixedSizeListArray.from_arrays(values, X.shape[1])})
