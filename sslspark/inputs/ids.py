"""What may be an id, and how ids as another file writes them are matched to the rows' own."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs.cells import PLAIN_NUMBER, matching
from sslspark.inputs.types import is_numeric, is_whole

WIDEST = pa.decimal128(38, 0)


def check_id(field: pa.Field, option: str) -> None:
    if pa.types.is_nested(field.type) or pa.types.is_boolean(field.type):
        raise InputError(
            f"an id must be a number or a string, but {field.name!r} is {field.type}. "
            f"Name another column with {option}."
        )


def shown(values: pa.Array) -> str:
    """The first, for a message."""
    value = values[0].as_py()
    return repr(value) if isinstance(value, str | bytes) else str(value)


def digit_widths(ids: pa.Array) -> set[int]:
    """The least and the greatest length, if all are strings of digits. Otherwise 0."""
    if ids.type != pa.string() or pc.ascii_is_decimal(ids).false_count:
        return {0}
    return set(pc.min_max(pc.binary_length(ids)).as_py().values()) - {None}


class IdFormat(NamedTuple):
    """If every id is a string of `width` digits, lost leading zeros can be put back."""

    type: pa.DataType
    width: int | None

    def parse(self, written: pa.Array) -> pa.Array:
        """In the rows' type, or null where that cannot be."""
        if written.type == self.type and not self.width:
            return written
        text = _as_text(written)
        if self.type == pa.string():
            short = pc.ascii_is_decimal(text)
            return pc.if_else(short, pc.ascii_lpad(text, self.width or 0, "0"), text)
        if self.type == pa.binary():
            return from_hex(pc.replace_substring(text, "-", ""))
        if is_whole(self.type):
            return _whole(text, self.type)
        if is_numeric(self.type):
            text = matching(text, PLAIN_NUMBER)
        try:
            return text.cast(self.type)
        except pa.ArrowException:
            return pa.nulls(len(text), self.type)


def _as_text(written: pa.Array) -> pa.Array:
    if pa.types.is_decimal(written.type):
        return pc.replace_substring_regex(written.cast(pa.string()), r"\.0*$", "")
    if not pa.types.is_floating(written.type):
        try:
            return written.cast(pa.string())
        except pa.ArrowInvalid:  # bytes that are not text
            return pa.nulls(len(written), pa.string())
    is_integral = pc.and_(pc.equal(written, pc.round(written)), pc.less(pc.abs(written), 1e37))
    digits = pc.if_else(is_integral, written, None).cast(WIDEST).cast(pa.string())
    return pc.coalesce(digits, written.cast(pa.string()))


def _whole(text: pa.Array, kind: pa.DataType) -> pa.Array:
    digits = pc.replace_substring_regex(text, r"^\+|\.0*$", "")
    numbers = matching(digits, r"-?[0-9]{1,38}$").cast(WIDEST)
    limit = 10**kind.precision - 1 if pa.types.is_decimal(kind) else 2 ** (kind.bit_width - 1) - 1
    fits = pc.less_equal(pc.abs(numbers), pa.scalar(limit, WIDEST))
    return pc.if_else(fits, numbers, None).cast(kind)


def from_hex(text: pa.Array) -> pa.Array:
    """Bytes, or null for what is not hexadecimal."""
    text = matching(text, "([0-9a-fA-F]{2})+$")
    filled = text.fill_null("")
    offsets = np.r_[0, np.cumsum(pc.binary_length(filled).to_numpy())].astype(np.int32) // 2
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(filled)], filled), "")[0].as_py()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(bytes.fromhex(joined))]
    return pc.if_else(text.is_valid(), pa.Array.from_buffers(pa.binary(), len(text), buffers), None)
