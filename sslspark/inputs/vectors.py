"""From a batch's feature columns to matrices: lists, Spark ML vectors, or a column each."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sslspark.inputs.cells import cast, may_hold
from sslspark.inputs.types import is_numeric
from sslspark.maths.arrays import Matrix, Vector, rank_in_run

FIT_FLOAT32 = (pa.float32(), pa.int8(), pa.int16(), pa.bool_())
ML_VECTOR_FIELDS = ["type", "size", "indices", "values"]


def is_number(kind: pa.DataType) -> bool:
    return is_numeric(kind) or pa.types.is_boolean(kind)


def is_vector(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return [field.name for field in kind] == ML_VECTOR_FIELDS
    if not pa.types.is_list(kind):
        return False
    return is_number(kind.value_type) or (
        pa.types.is_list(kind.value_type) and is_vector(kind.value_type)
    )


def of_text(text: pa.Array) -> pa.Array | None:
    """[0.1, 0.2] as Python prints a list, or [0.1 0.2] as NumPy does. None for other text."""
    if pc.and_(pc.starts_with(text, "["), pc.ends_with(text, "]")).false_count:
        return None
    inner = pc.ascii_trim(text, "[] \n")
    if may_hold(inner, b"np."):  # a list of NumPy's numbers prints as [np.float32(0.1), …]
        inner = pc.replace_substring_regex(inner, r"np\.\w+\(|\)", "")
    has_commas = pc.match_substring(inner, ",").true_count
    lists = pc.split_pattern(inner, ",") if has_commas else pc.ascii_split_whitespace(inner)
    numbers = cast(pc.ascii_trim_whitespace(lists.values), pa.float64())
    if numbers is None:
        return None
    return pa.ListArray.from_arrays(lists.offsets, numbers, mask=lists.is_null())


def as_vectors(columns: Sequence[pa.Array]) -> pa.Array:
    """One column of vectors, from that or from a column for each feature."""
    if is_vector(columns[0].type):
        return _unnested(columns[0])
    precision = _precision([column.type for column in columns])
    X = np.array([_numbers(column, precision) for column in columns]).T
    return pa.FixedSizeListArray.from_arrays(X.ravel(), len(columns))


def _unnested(vectors: pa.Array) -> pa.Array:
    """A model that embeds one row at a time gives each the shape (1, d)."""
    while pa.types.is_list(vectors.type) and pa.types.is_list(vectors.type.value_type):
        inner = vectors.values
        offsets = inner.offsets.take(vectors.offsets)
        vectors = pa.ListArray.from_arrays(offsets, inner.values, mask=vectors.is_null())
    return vectors


def with_elements(lists: pa.Array, elements: pa.Array) -> pa.Array:
    """Lists of the same lengths, with other elements."""
    ends = np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), dtype=np.int32)
    return pa.ListArray.from_arrays(np.append(np.int32(0), ends), elements, mask=lists.is_null())


def lengths(vectors: pa.Array) -> Vector:
    """0 for a null. A Spark ML vector has a size only when it is sparse."""
    if not pa.types.is_struct(vectors.type):
        return pc.list_value_length(vectors).fill_null(0).to_numpy()
    _, size, _, values = vectors.flatten()
    return pc.coalesce(size, pc.list_value_length(values)).fill_null(0).to_numpy()


def usual_length(vectors: pa.Array) -> int:
    """The commonest, or 0 if they are all null or empty."""
    sizes = lengths(_unnested(vectors))
    sizes, counts = np.unique(sizes[sizes > 0], return_counts=True)
    return int(sizes[counts.argmax()]) if len(sizes) else 0


def dense(vectors: pa.Array, length: int) -> Matrix:
    """Of vectors that all have this length. A null element becomes NaN."""
    if not pa.types.is_struct(vectors.type):
        values = vectors.flatten()
        return _numbers(values, _precision([values.type])).reshape(-1, length)
    _, size, indices, values = vectors.flatten()
    is_sparse = size.is_valid().to_numpy(zero_copy_only=False)
    X = np.zeros((len(vectors), length))
    X[~is_sparse] = _numbers(values.filter(~is_sparse).flatten(), pa.float64()).reshape(-1, length)
    indices, values = indices.filter(is_sparse), values.filter(is_sparse)
    rows = np.flatnonzero(is_sparse)[pc.list_parent_indices(indices).to_numpy()]
    X[rows, indices.flatten().to_numpy()] = _numbers(values.flatten(), pa.float64())
    return X


def compressed(vectors: pa.Array, length: int) -> sparse.csr_array:
    """A row for each, whatever its own length. Nothing is made dense."""
    is_listed, values = np.zeros(len(vectors), bool), vectors
    if pa.types.is_struct(vectors.type):
        _, size, indices, values = vectors.flatten()
        is_listed = size.is_valid().to_numpy(zero_copy_only=False)
    counts = pc.list_value_length(values).fill_null(0).to_numpy()
    columns = rank_in_run(np.repeat(np.arange(len(counts)), counts))
    if is_listed.any():
        columns[np.repeat(is_listed, counts)] = indices.filter(is_listed).flatten().to_numpy()
    entries = _numbers(values.flatten(), pa.float64()), columns, np.r_[0, np.cumsum(counts)]
    return sparse.csr_array(entries, (len(vectors), max(length, columns.max(initial=0) + 1)))


def of_compressed(X: sparse.csr_array) -> pa.Array:
    """As Spark ML's sparse vectors."""
    rows, offsets = X.shape[0], pa.array(X.indptr, pa.int32())
    members = [
        np.zeros(rows, np.int8),
        np.full(rows, X.shape[1], np.int32),
        pa.ListArray.from_arrays(offsets, pa.array(X.indices, pa.int32())),
        pa.ListArray.from_arrays(offsets, X.data.astype(np.float64)),
    ]
    return pa.StructArray.from_arrays(members, ML_VECTOR_FIELDS)


def without_negative_zero(X: Matrix) -> Matrix:
    """So that equal rows have equal bytes."""
    words = X.view(f"i{X.itemsize}")  # as a whole number, −0 is the least of all
    return X + X.dtype.type(0) if words.min(initial=0) == np.iinfo(words.dtype).min else X


def _precision(kinds: list[pa.DataType]) -> pa.DataType:
    return pa.float32() if all(kind in FIT_FLOAT32 for kind in kinds) else pa.float64()


def _numbers(values: pa.Array, precision: pa.DataType) -> Vector:
    values = values if values.type == precision else values.cast(precision, safe=False)
    return values.to_numpy(zero_copy_only=False)
