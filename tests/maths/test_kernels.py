import platform
import subprocess
import sys

import numpy as np
import pytest

from sslspark.maths.kernels import kernel
from sslspark.maths.symbols import Lanes, Variable, loop, when

from support import ROOT

# Runs tests as if on an older processor, with only the features that its name implies.
OLDER = """
import sys, pytest
from llvmlite import binding
binding.get_host_cpu_name = lambda: sys.argv[1]
binding.get_host_cpu_features = lambda: binding.targets.FeatureMap(avx=sys.argv[1] == "haswell")
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""


@kernel
def sums_above(X, threshold, out, *, lanes):
    for i in loop(0, X.shape[0]):
        total = Variable(0.0)
        for j in loop(0, X.shape[1], lanes):
            total += abs(X.row(i)[Lanes(j, lanes)]).sum()
        with when(total > threshold):
            out[i] = total


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("lanes", [1, 4, 16])
def test_a_kernel_is_compiled_for_its_types_and_keywords(dtype, lanes):
    X, out = np.random.default_rng(0).standard_normal((50, 32), dtype), np.zeros(50, dtype)
    sums_above(X, 25.0, out, lanes=lanes)
    sums = np.abs(X).sum(axis=1)
    np.testing.assert_allclose(out, np.where(sums > 25, sums, 0), rtol=1e-5)


def test_an_array_with_gaps_is_refused():
    with pytest.raises(ValueError, match="contiguous"):
        sums_above(np.ones((4, 4)), 0.0, np.zeros(8)[::2], lanes=1)


@pytest.mark.parametrize(("columns", "lanes", "rows_out"), [(32, 1, 49), (30, 4, 50)])
def test_bounds_checks_stop_a_write_or_a_read_past_the_end(columns, lanes, rows_out, monkeypatch):
    monkeypatch.setattr("sslspark.maths.kernels.CHECKS_BOUNDS", True)
    sums_above(np.ones((50, 32)), 0.0, np.zeros(50), lanes=lanes)
    with pytest.raises(IndexError, match="sums_above"):
        sums_above(np.ones((50, columns)), 0.0, np.zeros(rows_out), lanes=lanes)


def test_a_plain_if_on_a_kernels_value_is_refused():
    with pytest.raises(TypeError, match="use `when`"):
        kernel(lambda x: None if x > 0 else None)(1)  # noqa: RUF034


@pytest.mark.skipif(platform.machine() != "x86_64", reason="imitates older x86 processors")
@pytest.mark.parametrize("processor", ["x86-64", "haswell"])
def test_the_kernels_are_right_with_narrower_vectors(processor):
    tests = ["tests/maths/test_distances.py", "tests/maths/test_product.py"]
    command = [sys.executable, "-c", OLDER, processor, *tests]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
