"""An order of a graph's vertices in which any range has few edges to the rest."""

import numpy as np
from scipy import sparse

from sslspark.maths.arrays import Vector, scramble

JOINING = 0.75  # the share of the groups that join another at each level


def ordering(W: sparse.csr_array, volume: Vector) -> Vector:
    """Groups merge level by level, and the members of each stay together.

    A group joins the neighbour that it has most edges to, for that neighbour's volume. The larger
    groups wait, so that those of one level stay alike in size.
    """
    count, linked = len(volume), np.diff(W.indptr) > 0
    if not linked.any():
        return np.arange(count)
    choice = heaviest(W.indptr, W.indices, W.data / volume[W.indices])
    joins = np.flatnonzero(linked & (volume <= np.quantile(volume[linked], JOINING)))
    links = sparse.coo_array((np.ones(len(joins)), (joins, choice[joins])), shape=(count, count))
    groups, group = sparse.csgraph.connected_components(links, directed=False)

    src, dst = np.repeat(group, np.diff(W.indptr)), group[W.indices]
    between = src != dst
    coarse = sparse.csr_array((W.data[between], (src[between], dst[between])), (groups, groups))
    del src, dst, between
    rank = np.argsort(ordering(coarse, np.bincount(group, volume)))
    return np.argsort(rank[group], kind="stable")


def heaviest(indptr: Vector, indices: Vector, weight: Vector) -> Vector:
    """The column of each CSR row's largest positive weight, or −1. A hash settles ties."""
    column, filled = np.full(len(indptr) - 1, -1), np.diff(indptr) > 0
    # The bits of a positive float sort as it does. The column rides below them, under a mask.
    mask = (scramble(np.arange(len(column))) >> np.uint64(33)).astype(np.int64)
    key = weight.astype(np.float32).view(np.int32).astype(np.int64) << 32
    key |= indices ^ np.repeat(mask, np.diff(indptr))
    if filled.any():
        column[filled] = (np.maximum.reduceat(key, indptr[:-1][filled]) & 0xFFFFFFFF) ^ mask[filled]
    return column
