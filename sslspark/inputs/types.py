"""The types that columns are carried in: those that Spark and Arrow share.

Both runtimes convert to these, so an output's schema does not depend on which one wrote it.
"""

import pyarrow as pa

NANOSECONDS = pa.int64()  # until a scan shows that microseconds would lose nothing
INSTANT = pa.timestamp("us", "UTC")
WIDENING = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.decimal128(20, 0)]
REPLACED = {
    pa.null(): pa.int32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.date64(): pa.date32(),
    pa.timestamp("s"): INSTANT,  # Parquet has no seconds, so footers use them to mark INT96
}
KEPT = {*WIDENING, pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.date32()}
FLOAT32 = pa.float32()
EXACT_IN_FLOAT = 2**53  # float64 holds every integer up to this
DIGITS_OF_INT64, MOST_DIGITS = 19, 38


def carried(kind: pa.DataType, half: pa.DataType = FLOAT32) -> pa.DataType:
    """`half` is what float16 becomes."""
    if isinstance(kind, pa.BaseExtensionType):
        return carried(kind.storage_type, half)
    if pa.types.is_dictionary(kind):
        return carried(kind.value_type, half)
    if pa.types.is_map(kind):
        return pa.map_(carried(kind.key_type, half), carried(kind.item_type, half))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, carried(field.type, half)) for field in kind])
    if hasattr(kind, "value_type"):
        return pa.list_(carried(kind.value_type, half))
    if kind in KEPT or kind in REPLACED:
        return REPLACED.get(kind, kind)
    if pa.types.is_float16(kind):
        return half
    if pa.types.is_decimal(kind) and kind.precision <= MOST_DIGITS:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return NANOSECONDS if kind.unit == "ns" else in_microseconds(kind)
    if pa.types.is_time(kind) or pa.types.is_duration(kind):
        return pa.int32() if kind.bit_width == 32 else pa.int64()
    return pa.binary()


def in_microseconds(timestamp: pa.DataType) -> pa.DataType:
    return INSTANT if timestamp.tz else pa.timestamp("us")


def wider(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A carried type that holds the values of two others. If it is a float, see `fits_a_float`."""
    if first == second:
        return first
    if pa.types.is_list(first) and pa.types.is_list(second):
        element = wider(first.value_type, second.value_type)
        return element and pa.list_(element)
    if first in WIDENING and second in WIDENING:
        return max(first, second, key=WIDENING.index)
    if not (is_numeric(first) and is_numeric(second)):
        return None
    decimals = [kind for kind in (first, second) if pa.types.is_decimal(kind)]
    if pa.types.is_floating(first) or pa.types.is_floating(second):
        return pa.float64()
    scale = max(kind.scale for kind in decimals)
    whole = [kind.precision - kind.scale for kind in decimals]
    if len(decimals) == 1:  # the other is an integer
        whole.append(DIGITS_OF_INT64)
    digits = max(whole) + scale
    return pa.decimal128(digits, scale) if digits <= MOST_DIGITS else None


def fits_a_float(kind: pa.DataType) -> bool:
    """Whether float64 tells apart all the numbers of a carried type."""
    return kind.precision <= 15 if pa.types.is_decimal(kind) else kind != pa.int64()


def is_void(kind: pa.DataType) -> bool:
    """The type that a writer gives to a column of nulls, or of empty lists."""
    return pa.null() in (kind, getattr(kind, "value_type", None))


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_whole(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0)
