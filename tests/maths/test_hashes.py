import numpy as np
import pytest

from sslspark.maths import copies
from sslspark.maths.arrays import scramble


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("features", [1, 8, 19])
def test_row_hashes_are_those_that_stored_fingerprints_have(dtype, features):
    X = np.random.default_rng(0).standard_normal((20, features)).astype(dtype)
    words = X.view(np.uint32).astype(object)
    multipliers = scramble(np.arange(words.shape[1])).astype(object) | 1
    assert copies.row_hashes(X).tolist() == (words @ multipliers % 2**64).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("colliding", [False, True])
def test_distinct_rows_in_any_order_even_if_hashes_collide(dtype, colliding, monkeypatch):
    if colliding:  # the hash is then a sum, which is the same for a row in any order
        monkeypatch.setattr(copies, "scramble", lambda places: np.ones(len(places), np.uint64))
    X = np.random.default_rng(0).integers(-2, 3, (2000, 4)).astype(dtype)
    first, copy_of = copies.distinct_rows(X)
    assert len(first) == len(set(map(tuple, X)))
    np.testing.assert_array_equal(X[first][copy_of], X)
    np.testing.assert_array_equal(X[::-1][copies.distinct_rows(X[::-1])[0]], X[first])
