"""Tell which rows of a matrix are equal, by a hash of their bytes."""

from operator import add

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, scramble
from sslspark.maths.kernels import kernel
from sslspark.maths.symbols import Array, Lanes, Variable, across, filled, loop

LANES = 8


def row_hashes(X: Matrix) -> Vector:
    """Σ word × an odd multiplier for its place, modulo 2⁶⁴. Stored fingerprints depend on this."""
    words, hashes = np.ascontiguousarray(X).view(np.int32), np.empty(len(X), np.int64)
    multipliers = scramble(np.arange(words.shape[1] + LANES)) | np.uint64(1)
    _hash(words, multipliers.view(np.int64), hashes)
    return hashes.view(np.uint64)


@kernel
def _hash(words: Array, multipliers: Array, hashes: Array) -> None:
    for row in loop(0, hashes.shape[0]):
        totals = Variable(filled(0, LANES, np.int64))
        for first, read in across(words.shape[1], LANES):
            unsigned = read(words.row(row)).astype(np.int64) & (2**32 - 1)
            totals += unsigned * multipliers[Lanes(first, LANES)]
        hashes[row] = totals.folded(add)


def distinct_rows(X: Matrix) -> tuple[Vector, Vector]:
    """`first` and `copy_of`: X[first] has no repeats and X[first][copy_of] is X.

    X[first] is ordered by content, so it is the same however the rows of X were ordered.
    """
    words = np.ascontiguousarray(X).view(np.uint32)
    # `return_index` would take a stable sort, which is several times slower.
    distinct, copy_of = np.unique(row_hashes(X), return_inverse=True)
    first = np.full(len(distinct), len(X))
    np.minimum.at(first, copy_of, np.arange(len(X)))
    copies = np.flatnonzero(first[copy_of] != np.arange(len(X)))
    if (words[copies] != words[first[copy_of[copies]]]).any():  # two rows share a hash
        as_bytes = words.view(f"V{4 * words.shape[1]}").ravel()
        _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first, copy_of
