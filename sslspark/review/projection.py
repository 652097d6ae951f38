"""Where the report's map puts each row, and what colour each class is."""

import colorsys

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from sslspark.maths.arrays import Matrix

DIMENSIONS = 30
GOLDEN_TURN = 0.381966  # of the colour wheel: no two of the first few hues fall together


def palette(count: int) -> list[str]:
    """None is grey or black, which mark rows of no class."""
    shades = ((i * GOLDEN_TURN % 1, (0.42, 0.55, 0.33)[i % 3], 0.72) for i in range(count))
    colours = (colorsys.hls_to_rgb(*shade) for shade in shades)
    return ["#" + bytes(round(255 * part) for part in colour).hex() for colour in colours]


def flatten(X: Matrix) -> Matrix:
    """Two dimensions that keep near points near, by t-SNE."""
    X = X.astype(np.float64) - np.median(X, axis=0)
    X = np.clip(X / (np.median(np.abs(X).max(axis=1)) or 1), -1e3, 1e3)
    # A trace of noise parts identical rows, and gives one-dimensional data a second axis.
    noise = np.random.RandomState(0).normal(0, 1e-3, (len(X), X.shape[1] + 1))
    X = np.c_[X, np.zeros(len(X))] + noise
    if len(X) < 5:
        return X[:, :2]
    X = PCA(min(DIMENSIONS, *X.shape), random_state=0).fit_transform(X)
    perplexity = min(30, (len(X) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0).fit_transform(X)
