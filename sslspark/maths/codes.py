"""Within a kernel: the squared distance of two rows, and a floor under it that costs far less.

Rows that lie near one another are coded about a common origin, as 16-bit whole numbers of a fixed
length. With q and x taken from that origin, and ε = (√features + 2) / LENGTH for the rounding,

    (1 − ε) (‖q‖² + ‖x‖²) − 2 ‖q‖ ‖x‖ (code(q) · code(x)) / LENGTH²  <  ‖q − x‖²

That holds for any rows. So the floor only decides which pairs are measured, and never a result.
"""

from collections.abc import Iterator
from operator import add
from typing import Any, NamedTuple

import numpy as np

from sslspark.maths.symbols import Array, Lanes, Value, Variable, across, filled, most, when, where

AT_ONCE = 32  # features. It is the same on every processor, and so is the order of a sum
LENGTH = 32_000  # of a code, so that a feature fits 16 bits and a product of two codes 32
ROOM = 1e8  # that a squared distance keeps from the least and the largest float


class Terms(NamedTuple):
    """A coded row's part in a floor, which is q.square + x.square − q.step × x.step × dot.

    A row too long to square has NaN, which rules out no pair.
    """

    square: Any
    step: Any


def words_for(features: int) -> int:
    """The room for one row's code, in words of 32 bits."""
    return (features + -features % AT_ONCE) // 2


def encode(row: Array, origin: Array, words: Array, dtype: np.dtype) -> Terms:
    low, high = _sound_range(dtype)
    square = summed_squares(row, origin, dtype)
    raised = most(square, low)
    length = raised.sqrt()
    per_unit = filled(LENGTH, AT_ONCE, dtype) / length
    rounder = 1.5 * 2.0 ** np.finfo(dtype).nmant  # adding it leaves a whole number in the last bits
    for first, difference in _differences(row, origin, dtype):
        code = (difference * per_unit + rounder).view(f"i{dtype.itemsize}")
        words[Lanes(first / 2, AT_ONCE // 2)] = code.packed()
    square = where(square < high, square - raised * _epsilon(row), np.nan)
    return Terms(square, length * (2**0.5 / LENGTH))


def floor(query: Terms, points: Terms, dot: Value, dtype: np.dtype) -> Value:
    return (points.square + query.square) - (dot.astype(dtype) * points.step) * query.step


def ceiling(floor: Value, query: Array, terms: Terms) -> Value:
    """Over the d² from this query to any point with such a floor, as ‖x‖² ≤ 2 ‖q‖² + 2 d²."""
    epsilon, length = _epsilon(query), terms.step * (LENGTH / 2**0.5)
    return (floor + length * length * (6 * epsilon)) / (epsilon * -4 + 1)


def measured(a: Array, b: Array, dtype: np.dtype) -> Value:
    """‖a − b‖², worked out again in float64 if it is out of float32's range."""
    d2, (low, high) = Variable(summed_squares(a, b, dtype).astype(np.float64)), _sound_range(dtype)
    if dtype != np.float64:
        with when((d2 < low) | (d2 > high)):
            d2.set(summed_squares(a, b, np.float64))
    return d2


def summed_squares(a: Array, b: Array, dtype: Any) -> Value:
    """Of differences. Unlike ‖a‖² − 2 a·b + ‖b‖², that is accurate far from the origin."""
    totals = Variable(filled(0, AT_ONCE, dtype))
    for _, difference in _differences(a, b, dtype):
        totals += difference * difference
    return totals.folded(add)


def _differences(a: Array, b: Array, dtype: Any) -> Iterator[tuple[Value, Value]]:
    """Vectors of a − b, each with its first feature."""
    for first, read in across(a.shape[0], AT_ONCE):
        yield first, read(a).astype(dtype) - read(b).astype(dtype)


def _epsilon(row: Array) -> Value:
    return (row.shape[0].astype(np.float32).sqrt() + 2) * (1 / LENGTH)


def _sound_range(dtype: np.dtype) -> tuple[float, float]:
    return float(np.finfo(dtype).tiny) * ROOM, float(np.finfo(dtype).max) / ROOM
