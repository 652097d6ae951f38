import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from sslspark.maths import calibration, metrics, priors
from sslspark.maths.decisions import best_first

from support import normalised


@pytest.mark.parametrize("keep", [1, 4, 9, 20])
def test_best_first_is_a_sort(keep):
    scores = np.random.default_rng(keep).random((50, 9))
    order, top = best_first(scores, keep)
    np.testing.assert_array_equal(order, np.argsort(-scores)[:, :keep])
    np.testing.assert_allclose(top, -np.sort(-scores)[:, :keep], rtol=1e-6)


@pytest.mark.parametrize("power", [0.6, 3, 12])
def test_the_power_that_made_the_outcomes_is_recovered(power):
    rng = np.random.default_rng(0)
    scores = -np.sort(-rng.dirichlet([2] * 4, 20_000))
    right = rng.random(len(scores)) < normalised(scores**power)[:, 0]
    calibrator = calibration.fit(scores, right, np.ones(len(right)))
    assert calibrator == (pytest.approx(power, rel=0.2), pytest.approx(0, abs=0.16))


def test_known_shares_are_matched():
    sample, wanted = np.random.default_rng(0).dirichlet([1] * 3, 500), np.array([0.9, 0.08, 0.02])
    weights = priors.class_weights(wanted, sample, np.ones(3))
    np.testing.assert_allclose(normalised(sample * weights).mean(axis=0), wanted, rtol=1e-3)


@pytest.mark.parametrize(("hits", "trials"), [(0, 7), (5, 9), (80, 100)])
def test_wilson_agrees_with_scipy(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    np.testing.assert_allclose(metrics.wilson(hits, trials), expected, atol=1e-4)


def test_macro_f1_agrees_with_scikit_learn():
    truth, said = np.random.default_rng(0).integers([[0], [-1]], [[4], [5]], (2, 300))
    tally = metrics.tallies(truth, said, np.ones(300), 6)
    assert metrics.macro_f1(tally) == pytest.approx(
        f1_score(truth, said, labels=range(5), average="macro")
    )
