"""Array types, and grouping."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Vector: TypeAlias = NDArray[Any]
Matrix: TypeAlias = NDArray[Any]

NONE = -1  # in an array of indices: no vertex, no class, no fold
SHORT_ROW = 32


def grouped(keys: Vector, count: int = 0) -> tuple[Vector, Vector]:
    """Key i is at the positions `order[starts[i] : starts[i + 1]]`. Keys are small and ≥ 0."""
    counts = np.bincount(keys, minlength=count)
    # NumPy sorts 16-bit keys by radix, several times faster than wider ones.
    order = np.argsort(keys.astype(np.uint16) if len(counts) <= 2**16 else keys, kind="stable")
    return order, np.r_[0, np.cumsum(counts)]


def groups(keys: Vector) -> Iterator[tuple[int, Vector]]:
    """Each distinct key, ascending, with the positions that hold it."""
    order, starts = grouped(keys)
    for key in np.flatnonzero(np.diff(starts)):
        yield int(key), order[starts[key] : starts[key + 1]]


def unique(values: Vector) -> Vector:
    """As `np.unique`, whose hash table is fifty times slower than this for many distinct values."""
    ordered = np.sort(values)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def ordered_by(keys: Vector, hashes: Vector) -> Vector:
    """The order of keys under 2³¹, and then of distinct hashes. `lexsort` is far slower."""
    by_hash = np.argsort(hashes)
    packed = keys[by_hash].astype(np.int64) << 32 | np.arange(len(keys))
    return by_hash[np.sort(packed) & (2**32 - 1)]


def group_sums(X: Matrix, group: Vector, groups: int, weight: Vector) -> Matrix:
    """The weighted sum of each group's rows."""
    members = sparse.csc_array((weight, group, np.arange(len(X) + 1)), shape=(groups, len(X)))
    return members @ X


def group_means(X: Matrix, group: Vector, groups: int) -> Matrix:
    """Zeros for a group with no rows."""
    share = 1 / np.bincount(group)[group]
    return group_sums(X, group, groups, share.astype(X.dtype))


def middle_and_unit(X: Matrix) -> tuple[Vector, float]:
    """The median row, and how far from it a typical row's farthest feature is."""
    middle = np.median(X, axis=0)
    return middle, float(np.median(np.abs(X - middle).max(axis=1))) or 1.0


def spans(size: int, most: int) -> Iterator[slice]:
    """Consecutive slices of at most `most` that cover range(size)."""
    return (slice(start, min(start + most, size)) for start in range(0, size, most))


def owner(starts: Vector, positions: Vector) -> Vector:
    """The range that holds each position, where range i is [starts[i], starts[i + 1])."""
    return np.searchsorted(starts, positions, side="right") - 1


def rank_in_run(sorted_keys: Vector) -> Vector:
    """0, 1, 2, … along each run of equal keys. Keys are small and ≥ 0."""
    counts = np.bincount(sorted_keys)
    return np.arange(len(sorted_keys)) - np.repeat(np.cumsum(counts) - counts, counts)


def scramble(numbers: Vector) -> Vector:
    """A fixed pseudo-random key for each number, by multiplicative hashing."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


def row_maxima(X: Matrix) -> Matrix:
    """Along the last axis, which stays. NumPy is slow over short rows, unless they are columns."""
    return (np.asfortranarray(X) if X.shape[-1] <= SHORT_ROW else X).max(axis=-1, keepdims=True)


def shares(F: Matrix) -> Matrix:
    """Each row over its sum. A row of zeros stays one."""
    total = F.sum(axis=-1, keepdims=True)
    return F / np.where(total > 0, total, 1)


def per_unit(totals: Vector) -> Vector:
    """1 / total, and 0 for a total of 0."""
    return np.divide(1, totals, out=np.zeros(totals.shape), where=totals != 0)


def softmax(L: Matrix) -> Matrix:
    """Shares from log scores, along the last axis."""
    return shares(np.exp(L - row_maxima(L)))


def sigmoid(x: Vector) -> Vector:
    """1 / (1 + e⁻ˣ), which keeps its digits near 0."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def logit(chance: Any) -> Any:
    """Log odds: the inverse of `sigmoid`."""
    return np.log(chance) - np.log1p(-chance)


def log(x: Matrix) -> Matrix:
    """The logarithm, with 0 taken as the least positive number."""
    return np.log(np.maximum(x, np.finfo(x.dtype).tiny))
