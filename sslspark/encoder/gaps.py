"""Columns of single values, and what counts as a gap in one."""

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.inputs.cells import Mask, mask, or_null, trimmed
from sslspark.inputs.table_text import MISSING


def is_single(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or kind == pa.binary())


def blank(values: pa.Array) -> Mask:
    """A null, a NaN, or nothing but spaces."""
    if values.type == pa.string():
        values = or_null(trimmed(values.fill_null("")))
    return mask(values.is_null(nan_is_null=True))


def written(values: pa.Array) -> pa.Array:
    """As text, with null for a blank and for what is typed in its place, such as NA or ?.

    One file may give a column another type than the last did, but its values are written alike.
    """
    text = trimmed(values.cast(pa.string()))
    return pc.if_else(pc.is_in(text, MISSING), None, text)
