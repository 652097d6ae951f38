"""From each row's scores to its best few classes."""

import numpy as np

from sslspark.maths.arrays import Matrix

KEPT = 32  # classes kept for each row: enough for confidence, and for labelling new rows


def best_first(scores: Matrix, keep: int = KEPT) -> tuple[Matrix, Matrix]:
    """Each row's best classes and their scores. Of equal scores, the lower class comes first."""
    scores = np.abs(scores, dtype=np.float32)
    # Such floats order as their bits do. With the class below them, no two keys of a row are equal.
    keys = np.arange(scores.shape[1]) - (scores.view(np.int32).astype(np.int64) << 16)
    if keep < scores.shape[1]:
        keys = np.partition(keys, keep - 1, axis=1)[:, :keep]
    keys.sort(axis=1)
    return keys.astype(np.int16), np.negative((keys >> 16).astype(np.int32)).view(np.float32)


def in_columns(order: Matrix, scores: Matrix, columns: int) -> Matrix:
    """Undoes `best_first`: each score in its own column, and 0 for those that were not kept."""
    dense = np.zeros((len(order), columns), scores.dtype)
    np.put_along_axis(dense, order.astype(int), scores, axis=1)
    return dense
