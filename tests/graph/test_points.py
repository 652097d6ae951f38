import numpy as np
import pyarrow as pa
import pytest

from sslspark.errors import InputError
from sslspark.settings import MAX_DIMENSIONS

from support import LocalGraph, clusters, scanned

X = clusters()[0]
FAULTS = {
    "short": ([1.0] * 5, "has 5 and the others 6"),
    "empty": ([], "has none"),
    "null": (None, "has none"),
    "NaN": ([np.nan] * 6, "finite"),
    "infinite": ([1, 2, 3, 4, 5, -np.inf], "finite"),
    "a null element": ([1, 2, 3, 4, 5, None], "finite"),
    "zero": ([0.0] * 6, "all zero"),
}


@pytest.mark.parametrize("row", [0, 47])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_row_is_named_or_skipped(fault, row):
    value, rule = FAULTS[fault]
    features = pa.array([value if i == row else x for i, x in enumerate(X.tolist())])
    with pytest.raises(InputError, match=rf"id {row} .*skip_invalid=True") as caught:
        scanned(features, batch=20, cosine=True)
    assert rule in str(caught.value)
    _, stats = scanned(features, batch=20, cosine=True, skip_invalid=True)
    assert (stats.rows, stats.valid, stats.dimensions) == (90, 89, 6)


def test_limits():
    with pytest.raises(InputError, match="at most 16,384 features"):
        scanned(np.ones((2, MAX_DIMENSIONS + 1)))
    with pytest.raises(InputError, match="Multiply"):
        scanned(X * 1e-200)
    with pytest.raises(InputError, match="the 9 features that the stored rows have"):
        scanned(X, dimensions=9)
    with pytest.raises(InputError, match="No row is valid"):
        scanned(X * np.nan, skip_invalid=True)


def test_a_repeated_id_is_named():
    with pytest.raises(InputError, match="id 4 occurs 2 times"):
        LocalGraph.of_points(X, np.r_[np.arange(89), 4], batch=10)
