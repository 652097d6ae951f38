"""Small dense models of the features, each fitted on a sample within one task."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector, group_means, middle_and_unit, shares, spans

COMPONENTS = 160
AXES_SAMPLE = 8_192  # rows that fix the principal axes
AXES_VALUES = 2**24  # at most, in those rows
VALUES_AT_ONCE, LEAST_AT_ONCE = 2**17, 256  # that stay in cache, and the rows that BLAS needs
FEW_FEATURES = 1_536  # with no more, ZᵀZ costs less than the products that it spares
FEW_ROWS = 255  # that fix the middle and the unit
FARTHEST = 30  # units, to which an outlier is pulled in
SHRINKAGE = 0.1  # of a covariance toward a multiple of I


class Affine(NamedTuple):
    """X ↦ XA + b."""

    A: Matrix
    b: Vector

    def __call__(self, X: Matrix) -> Matrix:
        return X @ self.A + self.b


class Projection(NamedTuple):
    """Onto the leading principal axes, scaled so that rows have a mean square length of 1."""

    centre: Vector
    unit: float
    axes: Matrix

    def __call__(self, X: Matrix) -> Matrix:
        Z = np.empty((len(X), self.axes.shape[1]), np.float32)
        for rows in _pieces(X):
            np.matmul(_in_units(X[rows], self.centre, self.unit), self.axes, out=Z[rows])
        return Z


def _pieces(X: Matrix) -> Iterator[slice]:
    return spans(len(X), max(LEAST_AT_ONCE, VALUES_AT_ONCE // X.shape[1]))


def _in_units(X: Matrix, centre: Vector, unit: float) -> Matrix:
    """A few rows at a time, so that wide rows of float64 are not held twice."""
    Z = np.empty(X.shape, np.float32)
    for rows in _pieces(X):
        with np.errstate(over="ignore"):
            own = X[rows] - centre
            own /= unit
        np.clip(own, -FARTHEST, FARTHEST, out=Z[rows])
    return Z


def step_for_axes(rows: int, dimensions: int) -> int:
    """Every so manyth row is enough to fix them."""
    return ceil(rows / min(AXES_SAMPLE, AXES_VALUES // dimensions))


def rows_for_axes(parts: Sequence[Matrix]) -> Matrix:
    """Every so manyth row of the parts, which may be too large to join."""
    *firsts, rows = accumulate(map(len, parts), initial=0)
    step = step_for_axes(rows, parts[0].shape[1])
    return np.concatenate(
        [X[-first % step :: step] for first, X in zip(firsts, parts, strict=True)]
    )


def principal_components(X: Matrix) -> Projection:
    """By subspace iteration (Halko, Martinsson and Tropp 2011), whose cost is linear in X."""
    middle, unit = middle_and_unit(X[:: -(-len(X) // FEW_ROWS)].astype(np.float64))
    Z = _in_units(X, middle.astype(X.dtype), unit)
    centre = (middle + unit * Z.mean(axis=0, dtype=np.float64)).astype(X.dtype)
    Z -= Z.mean(axis=0)
    axes = np.eye(X.shape[1], COMPONENTS, dtype=np.float32)
    if X.shape[1] > COMPONENTS:
        axes = np.random.default_rng(0).standard_normal(axes.shape, np.float32)
        scatter = [Z.T @ Z] if X.shape[1] <= FEW_FEATURES else [Z.T, Z]
        for _ in range(4):
            axes = np.linalg.qr(np.linalg.multi_dot([*scatter, axes]))[0]
    axes = axes[:, : X.shape[1]]
    length = np.sqrt(np.square(Z @ axes).sum(axis=1).mean())
    return Projection(centre, unit, axes / (length or np.float32(1)))


class Gaussians(NamedTuple):
    """One for each class, with a covariance that all share."""

    whitening: Matrix  # A such that ZA varies about equally in every direction within a class
    between: Matrix  # the covariance of the rows' class means, in ZA
    discriminant: Affine  # Fisher's: each class's log density

    @classmethod
    def fit(cls, Z: Matrix, label: Vector, classes: int) -> "Gaussians":
        means = group_means(Z, label, classes)
        within = means[label]
        within -= Z
        variances, axes = np.linalg.eigh((within.T @ within).astype(float) / len(Z))
        variances = (1 - SHRINKAGE) * variances + SHRINKAGE * max(variances.mean(), 1e-8)
        A = (axes / np.sqrt(variances)).astype(np.float32)
        means, count = means @ A, np.bincount(label, minlength=classes)
        offset = np.where(count == 0, -1e4, -np.square(means).sum(axis=1) / 2)
        apart = means - shares(count) @ means
        between = apart.T * shares(count) @ apart
        return cls(A, between, Affine(A @ means.T, offset.astype(np.float32)))
