"""Cut a set of points into cells of bounded size, and cells into groups of equal weight.

No cut depends on how wide a processor's vectors are, and so neither do the vertices' numbers.
"""

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, group_means, groups, middle_and_unit, spans
from sslspark.maths.distances import nearest
from sslspark.maths.kernels import kernel
from sslspark.maths.symbols import Array, Lanes, across, loop

BRANCHES = 1024  # the most cells made by one k-means
SAMPLE_PER_CELL = 32
LLOYD_ROUNDS = 3
NUMBERS_AT_ONCE = 2**20
LANES = 16
OVERSIZE = 4  # a cell this many times the wanted size is cut again
GRID_LENGTH = 2**11  # of a typical point, so that float32 holds its square exactly


def cut(X: Matrix, size: int, least: int, among: Vector | None = None) -> list[Vector]:
    """The rows of each cell: about `size` distinct points that lie together, and `least` or more.

    A cell that comes out too large is cut again, so a tight cluster is divided as finely as the
    rest. With `among`, only those rows are cut, and X is never copied.
    """
    done: list[Vector] = []
    pending = [np.arange(len(X)) if among is None else among] if len(X) else []
    while pending:
        rows = pending.pop()
        if len(rows) <= OVERSIZE * size:
            done.append(rows)
            continue
        cell = _kmeans(X, rows, min(len(rows) // size, BRANCHES), least)
        if np.bincount(cell).max() > 0.9 * len(rows):  # no progress, as with equidistant points
            cell = bisect(X[rows], np.ones(len(rows)), 2)
        pending += [rows[members] for _, members in groups(cell)]
    return done


def centres(X: Matrix, cells: list[Vector]) -> Matrix:
    """Summed in float64, since a cell may be small beside its distance from the origin."""
    sizes, features = np.array([len(rows) for rows in cells]), X.shape[1]
    sums = np.zeros((len(cells), features + -features % LANES))
    _sum(np.ascontiguousarray(X), np.concatenate(cells), np.r_[0, np.cumsum(sizes)], sums)
    return (sums[:, :features] / sizes[:, None]).astype(X.dtype)


@kernel
def _sum(X: Array, rows: Array, starts: Array, sums: Array) -> None:
    for cell in loop(0, sums.shape[0]):
        own = sums.row(cell)
        for i in loop(starts[cell], starts[cell + 1]):
            for first, read in across(X.shape[1], LANES):
                own[Lanes(first, LANES)] += read(X.row(rows[i]))


def bisect(X: Matrix, weight: Vector, parts: int) -> Vector:
    """A part for each row, such that parts are compact and weigh about the same."""
    part = np.zeros(len(X), np.int32)
    if parts == 1 or len(X) < 2:
        return part
    centred = _on_grid(X)
    axis = centred[np.argmax(np.abs(centred).sum(axis=1))].astype(np.float64)
    for _ in range(4):  # power iteration toward the principal axis
        axis = (centred @ axis) @ centred
        axis = np.rint(GRID_LENGTH * axis / (np.abs(axis).max() or 1))
    order = np.argsort(centred @ axis, kind="stable")
    filled, half = np.cumsum(weight[order]), parts // 2
    split = 1 + np.argmin(np.abs(filled[:-1] - filled[-1] * half / parts))
    low, high = order[:split], order[split:]
    part[low] = bisect(X[low], weight[low], half)
    part[high] = half + bisect(X[high], weight[high], parts - half)
    return part


def _on_grid(X: Matrix) -> Matrix:
    """Whole numbers, about the median and with outliers pulled in, so that products are exact."""
    middle, scale = middle_and_unit(X[:: max(1, len(X) // 63)])
    centred = np.clip(X - middle, -1e3 * scale, 1e3 * scale) / scale
    return np.rint(centred * (GRID_LENGTH / X.shape[1] ** 0.5)).astype(np.float32)


def _kmeans(X: Matrix, rows: Vector, count: int, least: int) -> Vector:
    """The cell of each of these rows, after a few of Lloyd's rounds on a sample."""
    sample = X[rows[np.random.RandomState(0).permutation(len(rows))[: count * SAMPLE_PER_CELL]]]
    means = sample[:count]
    for _ in range(LLOYD_ROUNDS):
        cell = np.unique(nearest(sample, means, 1).at(0).col, return_inverse=True)[1]
        means = group_means(sample, cell, cell.max() + 1)

    cell = _closest(X, rows, means)
    sizes = np.bincount(cell, minlength=len(means))
    kept = np.flatnonzero(sizes >= min(least, sizes.max()))
    if (strays := ~np.isin(cell, kept)).any():
        cell[strays] = kept[_closest(X, rows[strays], means[kept])]
    return cell


def _closest(X: Matrix, rows: Vector, means: Matrix) -> Vector:
    if 2 * len(rows) > len(X):  # reading all in order costs less than gathering most
        return nearest(X, means, 1).at(0).col[rows]
    tiles = (X[rows[span]] for span in spans(len(rows), max(256, NUMBERS_AT_ONCE // X.shape[1])))
    return np.concatenate([nearest(tile, means, 1).at(0).col for tile in tiles])
