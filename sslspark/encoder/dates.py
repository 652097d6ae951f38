"""Dates and times, as the number of days since 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.encoder import gaps, numbers
from sslspark.errors import InputError
from sslspark.inputs import cells
from sslspark.inputs.cells import Mask
from sslspark.maths.arrays import Matrix, Vector
from sslspark.store.encoding import DATE, Column

HOLDS = "dates that are all written alike"
ISO = "ISO8601"
YEAR_FIRST, YEAR_LAST = r"\d{4}[-/]\d\d?[-/]\d\d?", r"\d\d?[-/.]\d\d?[-/.]\d{4}\b"
DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y")
TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
MICROSECONDS_A_DAY = 86_400e6


def is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def are_written(text: pa.Array) -> bool:
    """Whether texts, with no gaps, are dates but for a few strays."""
    return bool(cells.matches(text, f"{YEAR_FIRST}|{YEAR_LAST}").mean() >= numbers.MOSTLY)


def fit(name: str, values: pa.Array) -> Column:
    pattern = ISO if is_date(values.type) else _pattern(name, gaps.written(values).drop_null())
    return numbers.measured(Column(name, DATE, pattern=pattern), _read(pattern, values))


def _pattern(name: str, text: pa.Array) -> str:
    """The one that reads the most of them."""
    if cells.matches(text, YEAR_FIRST).mean() > 0.5:
        return ISO
    distinct = text.unique()
    days = {day + time: _by_pattern(day + time, distinct) for day in DAYS for time in TIMES}
    best, next_best = sorted(days, key=lambda pattern: days[pattern].null_count)[:2]
    if days[best].null_count == days[next_best].null_count and days[best] != days[next_best]:
        raise InputError(
            f"a date must show which part is its month, but none in {name!r} does: it holds "
            f"{text[0].as_py()!r}, for one. Write them as 2024-12-31."
        )
    return best


def faults(column: Column, values: pa.Array) -> Mask:
    if is_date(values.type):
        return np.zeros(len(values), bool)
    return cells.mask(gaps.written(values).is_valid()) & np.isnan(_read(column.pattern, values))


def encode(column: Column, values: pa.Array, out: Matrix) -> None:
    numbers.on_one_scale(column, _read(column.pattern, values), out)


def _read(pattern: str, values: pa.Array) -> Vector:
    """NaN for a gap, and for what is no date. A time with no zone is taken as UTC."""
    if not is_date(values.type):
        text = gaps.written(values)
        values = _by_iso(text) if pattern == ISO else _by_pattern(pattern, text)
    moments = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return moments.to_numpy(zero_copy_only=False) / MICROSECONDS_A_DAY


def _by_pattern(pattern: str, text: pa.Array) -> pa.Array:
    return pc.strptime(text, pattern, "us", error_is_null=True)


def _by_iso(text: pa.Array) -> pa.Array:
    import pandas as pd

    text = cells.matching(text, YEAR_FIRST)
    return pa.array(pd.to_datetime(text.to_pandas(), format=ISO, utc=True, errors="coerce"))
