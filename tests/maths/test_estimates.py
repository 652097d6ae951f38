"""Estimates beside the truth that made their data, and intervals by simulation."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from sslspark.evidence.logistic import Logistic
from sslspark.evidence.member import TrainingSet, View
from sslspark.evidence.metric import NEAR, LearnedMetric
from sslspark.maths import blend, linear, metrics, novelty, priors, sizes
from sslspark.maths.arrays import sigmoid, softmax
from sslspark.maths.decisions import best_first


@pytest.mark.parametrize("shares", [[0.01, 0.99], [0.03], [0.05] * 20, np.geomspace(0.002, 0.4, 8)])
def test_sizes_are_recovered_from_ranks_whatever_the_label_counts(shares):
    shares, rng = np.array(shares), np.random.default_rng(0)
    given = rng.integers(40, 90, len(shares))
    label = np.repeat(np.arange(len(shares)), given)
    found = sizes.from_ranks(rng.random(len(label)) * shares[label], label, len(given))
    np.testing.assert_allclose(found.share, shares, rtol=0.35)


def test_ten_ranks_give_a_class_that_lies_apart_its_size_within_a_fifth():
    label, draws = np.repeat([0, 1], 10), np.random.default_rng(0).random((40, 20))
    found = [sizes.from_ranks(each * np.array([0.01, 0.99])[label], label, 2) for each in draws]
    errors = np.array([each.log[0] for each in found]) - np.log(0.01)
    assert np.sqrt(np.mean(errors**2)) < 0.2


@pytest.mark.parametrize("stray_rank", [1e-4, 0.9])
def test_a_few_twins_or_wrong_labels_hardly_change_a_size(stray_rank):
    rng, label = np.random.default_rng(0), np.repeat(np.arange(10), 30)
    rank = np.where((label < 5) & (np.arange(300) % 5 == 0), stray_rank, 0.1 * rng.random(300))
    np.testing.assert_allclose(sizes.from_ranks(rank, label, 10).share, 0.1, rtol=0.45)


def likelihoods(truth, rng):
    """The true log likelihoods of three Gaussian classes that overlap."""
    return 2 * (rng.standard_normal((len(truth), 3)) + 2 * np.eye(3)[truth])


@pytest.mark.parametrize(("counts", "is_random"), [([210, 60, 30], True), ([30, 60, 210], False)])
def test_the_labels_shares_count_only_if_the_labels_look_random(counts, is_random):
    rng, true = np.random.default_rng(0), [0.7, 0.2, 0.1]
    L, label = likelihoods(rng.choice(3, 5000, p=true), rng), np.repeat(range(3), counts)
    random = priors.randomness(L, likelihoods(label, rng), label, np.array(counts))
    assert random > 0.8 if is_random else random < 0.05
    chances = softmax(L + priors.estimated_bias(L, np.array(counts), random))
    np.testing.assert_allclose(chances.mean(axis=0), true, atol=0.04)


def test_a_class_that_floods_is_held_to_its_size():
    rng = np.random.default_rng(0)
    L = likelihoods(rng.choice(3, 5000, p=[0.6, 0.38, 0.02]), rng)
    size = sizes.Sizes(np.log([0.9, 0.6, 0.02]), np.full(3, 0.01))
    bias = priors.without_flooding(L, np.zeros(3), size, 1.0)
    assert np.mean((L + bias).argmax(axis=1) == 2) < 0.03 < 0.08 < np.mean(L.argmax(axis=1) == 2)
    assert not bias[:2].any()


@pytest.mark.parametrize("labels", [3, 30, 400])
def test_a_catch_all_has_a_background_only_where_its_labels_are_missing(labels):
    shares = np.array([0.98, 0.02])
    places = np.random.default_rng(0).random((4000, labels))
    uncovered = np.mean((places > shares[1]).all(axis=1))
    found = priors.background(sizes.Sizes(np.log(shares), np.zeros(2)), np.array([labels, 10]))
    np.testing.assert_allclose(found, [uncovered * shares[0], 0], atol=0.04)


def test_a_rare_class_gets_no_room_from_a_large_one_that_looks_too_small():
    L = np.c_[np.zeros(20_000), np.random.default_rng(0).normal(-2, 2, 20_000)].astype(np.float32)
    size = sizes.Sizes(np.log([0.5, 0.02]), np.full(2, 0.01))
    said = (L + priors.without_flooding(L, np.zeros(2), size, 1.0)).argmax(axis=1)
    assert said.mean() == pytest.approx(0.02, rel=0.2)


@pytest.mark.parametrize("known", [0.1, 0.6, 1])
def test_mean_novelty_is_the_share_that_hidden_labels_never_reach(known):
    rng = np.random.default_rng(0)
    support = rng.standard_normal(5000)
    rank = known * rng.random(200)
    support += 3 * (support > np.quantile(support, 1 - known))
    own = np.quantile(support, 1 - rank)
    curve = novelty.fit_curve(support, own, rank, np.ones(200), 0, False)
    assert sigmoid(curve.at(support)).mean() == pytest.approx(1 - known, abs=0.07)
    assert (np.diff(curve.at(np.linspace(-500, 50, 2000))) < 0).all()


def test_ranks_that_only_tilt_show_no_missing_class():
    """These are 200 random labels of a table in which every class has some."""
    tenths = np.cumsum([0, 28, 22, 27, 25, 26, 20, 15, 8, 11, 18])
    rank = np.interp(np.arange(200), tenths, np.linspace(0, 1, 11))
    support = np.random.default_rng(0).standard_normal(5000)
    curve = novelty.fit_curve(support, np.quantile(support, 1 - rank), rank, np.ones(200), 0, False)
    assert sigmoid(curve.at(support)).mean() < 0.02


@pytest.mark.parametrize("classes", [2, 30])
def test_biases_give_each_class_its_share_of_first_places(classes):
    rng = np.random.default_rng(0)
    L, wanted = 3 * rng.standard_normal((5000, classes)), rng.dirichlet([1] * classes)
    first = (L + priors.matching_biases(L, wanted)).argmax(axis=1)
    np.testing.assert_allclose(np.bincount(first) / 5000, wanted, rtol=0.03, atol=5e-4)


def test_a_member_that_knows_gets_the_weight_and_noise_gets_none():
    rng = np.random.default_rng(0)
    label, noise = rng.integers(0, 5, 400), rng.standard_normal((3, 400, 5))
    knows, usual = 2 * np.eye(5)[label] + noise[0], np.array([0.7, 0.5, 0])
    even = np.full(5, 0.2)
    assert blend.fit([noise[1], noise[2], knows], label, even, usual).weights[2] > 0.85
    assert blend.fit([knows, noise[1], noise[2]], label, even, usual).weights[0] > 0.85


@pytest.mark.parametrize(("power", "noise"), [(0.6, 0.02), (3, 0.08), (300, 0.01)])
def test_the_power_and_the_noise_that_made_the_labels_are_recovered(power, noise):
    rng, prior = np.random.default_rng(0), np.array([0.5, 0.2, 0.2, 0.1])
    L = 6 * rng.standard_normal((20_000, 4))
    label = (L + np.log(prior) + rng.gumbel(size=L.shape)).argmax(axis=1)
    label = np.where(rng.random(len(L)) < noise, rng.choice(4, len(L), p=prior), label)
    found = blend.fit([L / power], label, prior, np.ones(1))
    assert found[1:] == (pytest.approx(power, rel=0.1), pytest.approx(noise, abs=0.01))


def test_linear_models_agree_with_scikit_learn(monkeypatch):
    rng = np.random.default_rng(0)
    label = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    Z = ((rng.standard_normal((300, 5)) + np.eye(5)[label]) / 3).astype(np.float32)
    peer = LogisticRegression(C=30, class_weight="balanced").fit(Z, label)
    training = TrainingSet(Z, np.arange(len(Z)), np.eye(3)[label], label)
    ours = softmax(Logistic().fit(training)(Z))
    np.testing.assert_allclose(ours, peer.predict_proba(Z), atol=0.03)
    monkeypatch.setattr(linear, "SHRINKAGE", 0)
    peer = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(Z, label)
    ours = softmax(linear.Gaussians.fit(Z, label, 3).discriminant(Z))
    np.testing.assert_allclose(ours, peer.predict_proba(Z), atol=0.01)


def test_principal_components_keep_the_distances_of_low_rank_rows():
    rng = np.random.default_rng(0)
    X = 1e9 + rng.standard_normal((400, 50)) @ rng.standard_normal((50, 500))
    Z = linear.principal_components(X)(X)
    np.testing.assert_allclose(cdist(Z, Z) * np.sqrt(X.var(axis=0).sum()), cdist(X, X), rtol=1e-3)


def test_any_row_takes_the_scores_of_the_sampled_rows_near_it():
    Z, rows = np.split(np.random.default_rng(0).standard_normal((6500, 6), np.float32), [6000])
    Y = np.eye(2, dtype=np.float32)[1 * (Z[:, 0] > 0)]
    member, training = LearnedMetric(), TrainingSet(Z, np.arange(len(Z)), Y, Y.argmax(axis=1))
    near = member.scores(member.fit(training), View(Z=rows))[NEAR]
    clear = np.abs(rows[:, 0]) > 0.5
    assert np.mean(near.argmax(axis=1)[clear] == (rows[clear, 0] > 0)) > 0.98  # the search is rough


def test_the_learned_metric_sees_past_features_that_part_no_classes():
    rng, truth = np.random.default_rng(0), np.arange(1600) % 16
    Z = rng.standard_normal((1600, 14), np.float32)
    Z[:, :2] += 4 * np.c_[truth % 4, truth // 4]
    training = TrainingSet(Z, np.arange(80), np.eye(16, dtype=np.float32)[truth[:80]], truth)
    said = LearnedMetric().scores(LearnedMetric().fit(training), View(Z=Z))[NEAR]
    assert np.mean(said.argmax(axis=1) == truth) > 0.905  # whitening alone gets 0.89


def test_of_many_equal_scores_the_lowest_classes_are_kept():
    order, _ = best_first(np.tile([0.0, 0.01], (3, 100)), 32)
    assert (order == np.arange(1, 64, 2)).all()


def confusions(classes, skew, accuracy, rng):
    """The true share of each (truth, said) pair."""
    share, recall = (
        np.geomspace(1, skew, classes),
        rng.beta(8 * accuracy, 8 - 8 * accuracy, classes),
    )
    table = np.diag(recall) + np.roll(np.diag(1 - recall), 1, axis=1)
    truth, said = np.nonzero(table)
    return truth, said, (table * share[:, None] / share.sum())[truth, said]


@pytest.mark.parametrize("rows", [100, 2000])
@pytest.mark.parametrize(("classes", "skew"), [(2, 1), (2, 10), (10, 30), (80, 2), (80, 30)])
def test_intervals_hold_the_truth_about_95_times_in_100(classes, skew, rows):
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        truth, said, share = confusions(classes, skew, rng.uniform(0.5, 0.95), rng)
        count, is_right = rng.multinomial(rows, share), truth == said
        seen = count > 0
        low, high = metrics.macro_f1_interval(truth[seen], said[seen], count[seen], classes)
        whole = metrics.macro_f1(metrics.tallies(truth, said, share, classes))
        least, most = metrics.wilson(count @ is_right, rows)
        held.append((low <= whole <= high, least <= share @ is_right <= most))
        widths.append(high - low)
    assert (np.mean(held, axis=0) >= 0.92).all()
    assert np.mean(widths) < 4 / np.sqrt(rows)


@pytest.mark.parametrize("counts", [[10, 200], [3] * 40])
def test_the_interval_of_balanced_accuracy_holds_the_truth(counts):
    rng, label, held = np.random.default_rng(0), np.repeat(range(len(counts)), counts), []
    for _ in range(500):
        recall = rng.uniform(0.6, 0.9, len(counts))
        found, trials = metrics.balanced_accuracy(label, rng.random(len(label)) < recall[label])
        low, high = metrics.wilson(found * trials, trials)
        held.append(low <= recall.mean() <= high)
    assert np.mean(held) >= 0.93
