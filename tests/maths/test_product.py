import numpy as np
import pytest
from scipy import sparse

from sslspark.maths.methods import System
from sslspark.maths.product import Sparse, product, relax


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 2, 3, 10, 16, 33, 97, 513])
@pytest.mark.parametrize("own", [0, 25, 60])
def test_it_is_scipys_product_at_any_width(dtype, width, own):
    rng = np.random.default_rng(width)
    W = sparse.csr_array(
        rng.random((40, 60), dtype) * (rng.random((40, 60)) < rng.random((40, 1)) ** 3)
    )
    G = np.asfortranarray(rng.standard_normal((60, width), dtype))
    found = product(Sparse(W.indptr.astype(np.int64), W.indices, W.data), G[:own], G[own:])
    assert found.dtype == dtype
    np.testing.assert_allclose(found, W @ G, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 3, 10, 16, 33, 300])
def test_the_fused_update_and_its_change_are_those_of_numpy(dtype, width):
    rng = np.random.default_rng(width)
    W = sparse.csr_array(rng.random((40, 60), dtype) * (rng.random((40, 60)) < 0.02))
    G, before = 1 + rng.random((60, width), dtype), rng.random((40, width), dtype)
    system = System(0.9, np.array([31, 2, 7]), *rng.random((2, 3, width)))
    U = system.update(W @ G)
    P = Sparse(W.indptr, W.indices, W.data)
    for row in np.argsort(np.abs(U - G[:40]).sum(axis=1) / G[:40].sum(axis=1))[:5]:
        one = P._replace(indptr=P.indptr[row : row + 2])
        ordinary = System(0.9, np.empty(0, int), *np.empty((2, 0, width)))
        one = one._replace(indices=P.indices + 1)
        change = relax(one, ordinary, G[[row]], G, 1, G[[row]], 0)
        moved = np.abs(0.9 * (W @ G)[row] - G[row]).sum()
        assert change == pytest.approx(min(moved / G[row].sum(), 1), rel=1e-4)
    relax(P, system, G[:40], G[40:], 1.7, found := before.copy(), 0)
    np.testing.assert_allclose(found, 1.7 * U - 0.7 * before, atol=100 * np.finfo(dtype).eps)
