"""Minima within bounds, against SciPy's."""

import numpy as np
import pytest
from scipy import optimize

from sslspark.maths.descent import minimum, non_negative_fit


@pytest.mark.parametrize("seed", range(20))
def test_a_non_negative_fit_is_scipys(seed):
    """The columns are much alike, as members' estimates are, and one is all zeros."""
    random = np.random.default_rng(seed)
    y = random.standard_normal(50) * 10.0 ** random.integers(-4, 3)
    A = y[:, None] + y.std() * (random.standard_normal((50, 1)) + random.random((50, 12)) / 5)
    A[:, 3] = 0
    np.testing.assert_allclose(non_negative_fit(A, y), optimize.nnls(A, y)[0], atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_it_follows_a_curved_valley_to_its_end_or_to_a_bound(seed):
    def cost(x):
        return optimize.rosen(x), optimize.rosen_der(x)

    random = np.random.default_rng(seed)
    start, high = random.uniform(-1, 2, 3), random.uniform(0.3, 3, 3)
    bounds = optimize.Bounds(0, high)
    expected = optimize.minimize(cost, start, jac=True, bounds=bounds, tol=1e-14).x
    np.testing.assert_allclose(minimum(cost, start, 0, high), expected, atol=1e-3)


def test_nothing_to_fit_gives_zeros():
    assert non_negative_fit(np.ones((4, 2)), np.zeros(4)).tolist() == [0, 0]
