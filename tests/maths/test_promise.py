"""The promise, the tests of randomness and the class shares, by simulation."""

import numpy as np
import pytest
from scipy import stats

from sslspark.maths import promise, sampling, stability

RNG = np.random.default_rng(0)
CONFIDENCE = RNG.beta(3, 0.5, 20_000)
BINS = promise.bins(CONFIDENCE)


def levels_of(sample, is_wrong):
    bins = BINS, BINS[sample], BINS[sample][is_wrong[sample]]
    counts = (np.bincount(each, minlength=len(promise.EDGES)) for each in bins)
    return promise.Levels.of(promise.Counts(*counts), promise.EDGES)


def promises(is_wrong, size, accuracy, risk, trials=300):
    samples = (np.random.default_rng(seed).choice(len(BINS), size, False) for seed in range(trials))
    return [promise.promise(levels_of(each, is_wrong), accuracy, risk) for each in samples]


@pytest.mark.parametrize(
    "chance",
    [CONFIDENCE, CONFIDENCE**2, 0.89 + 0 * CONFIDENCE, 0.99 - 0.1 * CONFIDENCE**9],
    ids=["calibrated", "too sure", "all just short", "backward"],
)
def test_a_promise_is_broken_no_more_often_than_its_risk(chance):
    is_wrong = np.random.default_rng(1).random(len(BINS)) > chance
    made = [each for each in promises(is_wrong, 400, 0.9, 0.1) if each]
    kept = [each.threshold <= CONFIDENCE for each in made]
    assert [each.rows for each in made] == [rows.sum() for rows in kept]
    assert sum(is_wrong[rows].mean() > 0.1 for rows in kept) <= stats.binom.isf(0.01, 300, 0.1)


def test_it_keeps_most_of_what_hindsight_would():
    is_wrong = np.random.default_rng(1).random(len(BINS)) > CONFIDENCE
    so_far = np.cumsum(is_wrong[np.argsort(-CONFIDENCE)]) / np.arange(1, len(BINS) + 1)
    kept = [each.rows if each else 0 for each in promises(is_wrong, 500, 0.9, 0.05, 50)]
    assert np.mean(kept) > 0.85 * np.flatnonzero(so_far <= 0.1)[-1]


def test_59_right_rows_promise_95_percent_and_58_do_not():
    none = np.zeros(len(BINS), bool)
    found = [promise.promise(levels_of(np.arange(n), none), 0.95, 0.05) for n in (58, 59)]
    assert (found[0], found[1].rows) == (None, len(BINS))


@pytest.mark.parametrize("too_sure", [1, 2, 4])
def test_the_needed_sample_mostly_does_and_a_quarter_of_it_often_fails(too_sure):
    is_wrong = np.random.default_rng(1).random(len(BINS)) > CONFIDENCE**too_sure
    firsts = (levels_of(first + np.arange(80), is_wrong) for first in (0, 80, 160))
    size = int(np.median([promise.needed(each, 0.95, 0.05)[0] for each in firsts]))
    full, quarter = (promises(is_wrong, n, 0.95, 0.05, 40).count(None) for n in (size, size // 4))
    assert full < 12 < quarter


@pytest.mark.parametrize("floor", [0.02, 0.04])
def test_the_larger_sample_does_even_where_the_surest_rows_may_be_wrong(floor):
    is_wrong = np.random.default_rng(1).random(len(BINS)) > (1 - floor) * CONFIDENCE
    firsts = (levels_of(first + np.arange(300), is_wrong) for first in (0, 300, 600))
    size = np.median([promise.needed(each, 0.95, 0.05)[1] for each in firsts])
    assert size == np.inf or promises(is_wrong, int(size), 0.95, 0.05, 20).count(None) <= 2
    assert (size == np.inf) == (floor == 0.04)


def test_no_sample_does_for_a_poor_run():
    levels = levels_of(np.arange(900), np.arange(len(BINS)) % 2 == 0)
    assert promise.needed(levels, 0.95, 0.05) == (np.inf, np.inf)


@pytest.mark.parametrize("size", [1, 20, 3000])
def test_a_random_sample_is_not_refused(size):
    population = np.r_[10**6, np.geomspace(1, 10**5, 200).astype(int), 0]
    for sample in RNG.multivariate_hypergeometric(population, size, 300):
        assert sampling.is_mixed_alike(sample, population)
        assert sampling.is_ordered_alike(sample, population)


def test_the_surest_half_and_a_sample_of_one_class_are_refused():
    population = np.full(10, 1000)
    assert not sampling.is_ordered_alike(np.repeat([0, 10], 5), population)
    assert not sampling.is_mixed_alike(20 * np.eye(10)[3], population)


@pytest.mark.parametrize(("right", "most_width"), [(0.92, 0.7), (0.0, 1.1)])
def test_class_shares_are_covered_and_no_wider_than_counting(right, most_width):
    truth = RNG.choice(3, 20_000, p=[0.7, 0.28, 0.02])
    said = np.where(RNG.random(len(truth)) < right, truth, RNG.permutation(truth))
    Y, F = np.eye(3)[truth], 0.9 * np.eye(3)[said]
    held, widths = [], []
    for rows in RNG.integers(len(truth), size=(400, 300)):
        y, f = Y[rows], F[rows]
        sums = sampling.Sums(*(each.sum(axis=0) for each in (y, f, f * f, y * f)))
        share, half = sampling.class_shares(sums, 300, F.mean(axis=0), len(truth))
        held.append(np.abs(share - Y.mean(axis=0)) <= half)
        widths.append(half / (1.96 * Y.std(axis=0) / np.sqrt(300)))
    assert np.mean(held, axis=0).min() > 0.91
    assert np.mean(widths, axis=0)[:2].max() < most_width


@pytest.mark.parametrize("n", [1, 2, 7, 50])
def test_one_place_in_five_is_drawn_whatever_the_size_of_a_sheet(n):
    assert sum(sampling.is_drawn(3 + sheet * n, n).sum() for sheet in range(10)) == 2 * n


def test_a_rare_class_that_changes_is_not_settled():
    before = 1 * (np.arange(8000) < 80)
    assert stability.change(before, before) == (0, True)
    assert stability.change(before, np.roll(before, 10)) == (20 / 8000, False)
    assert not stability.change(0 * before, 0 * before).is_settled
