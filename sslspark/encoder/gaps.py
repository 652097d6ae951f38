"""Columns of single values, and what counts as a gap in one."""

import pyarrow as pa

from sslspark.inputs.cells import Mask, mask, or_null, trimmed, without_missing
from sslspark.maths.arrays import Vector


def is_single(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or kind == pa.binary())


def blank(values: pa.Array) -> Mask:
    """A null, a NaN, or nothing but spaces."""
    if values.type == pa.string():
        values = or_null(trimmed(values.fill_null("")))
    return mask(values.is_null(nan_is_null=True))


def distinct(values: pa.Array) -> tuple[pa.Array, Vector]:
    """The different values, null among them, and which each row has. Each is then read once."""
    coded = values.dictionary_encode(null_encoding="encode")
    return coded.dictionary, coded.indices.to_numpy()


def written(values: pa.Array) -> pa.Array:
    """As text, with null for a blank and for what is typed in its place, such as NA or ?.

    One file may give a column another type than the last did, but its values are written alike.
    """
    return without_missing(trimmed(values.cast(pa.string())))
