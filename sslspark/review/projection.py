"""Where a map puts each row."""

import numpy as np

from sslspark.maths.arrays import Matrix

MAP_ROWS = 2_500
DIMENSIONS = 30


def flatten(X: Matrix) -> Matrix:
    """Two dimensions that keep near points near, by t-SNE."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    X = X.astype(np.float64) - np.median(X, axis=0)
    X = np.clip(X / (np.median(np.abs(X).max(axis=1)) or 1), -1e3, 1e3)
    # A trace of noise parts identical rows, and gives one-dimensional data a second axis.
    noise = np.random.RandomState(0).normal(0, 1e-3, (len(X), X.shape[1] + 1))
    X = np.c_[X, np.zeros(len(X))] + noise
    if len(X) >= 5:
        X = PCA(min(DIMENSIONS, *X.shape), random_state=0).fit_transform(X)
        perplexity = min(30, (len(X) - 1) / 3)
        X = TSNE(perplexity=perplexity, max_iter=400, angle=0.8, random_state=0).fit_transform(X)
    return X[:, :2].astype(float).round(3)
