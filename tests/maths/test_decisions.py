import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from sslspark.maths import calibration, metrics
from sslspark.maths.arrays import logit, sigmoid
from sslspark.maths.decisions import best_first


@pytest.mark.parametrize("keep", [1, 4, 9, 20])
def test_best_first_is_a_sort(keep):
    scores = np.random.default_rng(keep).random((50, 9))
    order, top = best_first(scores, keep)
    np.testing.assert_array_equal(order, np.argsort(-scores)[:, :keep])
    np.testing.assert_allclose(top, -np.sort(-scores)[:, :keep], rtol=1e-6)


@pytest.mark.parametrize(("slope", "shift"), [(1, 0), (0.5, -2), (2, 1)])
def test_the_map_that_made_a_noisy_sample_is_recovered_and_can_be_undone(slope, shift):
    confidence = sigmoid(np.linspace(-6, 8, 50))
    agree = 200 * (0.92 * sigmoid(slope * logit(confidence) + shift) + 0.08 / 10)
    found = calibration.fit_to_sample(confidence, agree, 200 - agree, 0.08, 1 / 10)
    assert found == (pytest.approx(slope, rel=0.1), pytest.approx(shift, abs=0.15))
    confidence = np.linspace(0, 1, 1001)
    mapped = calibration.after_sample(confidence, *found)
    assert (np.diff(mapped) > 0).all()
    np.testing.assert_allclose(calibration.before_sample(mapped, *found), confidence, atol=1e-6)


def test_classes_past_those_that_are_kept_count_against_a_chance():
    scores = np.r_[0.1, np.full(99, 0.9 / 99)][None]
    expected = scores**2 / np.sum(scores**2)
    np.testing.assert_allclose(calibration.chances(scores[:, :32], 2, 100), expected[:, :32])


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
