import numpy as np
import pytest

from sslspark.maths.arrays import unique


@pytest.mark.parametrize("count", [0, 1, 500])
def test_unique_is_numpys(count):
    values = np.random.default_rng(0).integers(-50, 50, count, np.int32)
    np.testing.assert_array_equal(unique(values), np.unique(values), strict=True)
