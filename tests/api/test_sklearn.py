import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sslspark.sklearn import HarmonicFunction, LabelBlending, LabelRegressor, LabelSpreading

from support import cloud, clusters, dense_affinity, dense_scores


def expected_failures(estimator):
    if isinstance(estimator, LabelSpreading):  # scikit-learn spares its own class of this name
        return {}
    return {"check_classifiers_classes": "it uses −1 as a class, and here −1 means unlabelled"}


@parametrize_with_checks(
    [LabelSpreading(), HarmonicFunction(), LabelBlending(), LabelRegressor(method="harmonic")],
    expected_failed_checks=expected_failures,
)
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [LabelSpreading, HarmonicFunction])
def test_transduction_equals_a_dense_solve(model):
    X, truth, known = cloud()
    fitted = model(priors="none", tol=1e-8).fit(X, np.where(known, truth, -1))
    F = dense_scores(dense_affinity(X, 10), truth, known, model._method, 0.99)
    np.testing.assert_array_equal(fitted.transduction_, np.where(known, truth, F.argmax(axis=1)))
    np.testing.assert_array_equal(fitted.label_distributions_.argmax(axis=1), fitted.transduction_)


def test_a_pipeline_with_text_classes_and_an_unreached_cluster_pickles_and_cleans_up():
    X, truth, known = clusters()
    y = np.where(known & (truth < 2), np.array(["b", "a", "c"], object)[truth], -1)
    model = clone(make_pipeline(PCA(), LabelSpreading())).fit(X, y)
    folder, model = model[-1]._result.folder, pickle.loads(pickle.dumps(model))
    gc.collect()
    assert not folder.exists()
    assert model.predict(X[6:9]).tolist() == model[-1].transduction_[6:9].tolist() == ["b", "a", -1]
    b, a, unreached = model.predict_proba(X[6:9])
    assert min(b[1], a[0]) > 0.85
    np.testing.assert_allclose(unreached, 0.5, atol=1e-6)


X, TRUTH, KNOWN = clusters()
NAMES = np.array(["ant", "bee", "cat"], object)[TRUTH]
FEW = np.where(KNOWN, NAMES, None)


@pytest.mark.parametrize(
    ("y", "truth"),
    [
        (FEW, NAMES),
        (FEW.tolist(), NAMES),
        (np.where(KNOWN, NAMES, "").astype(str), NAMES),
        (np.where(KNOWN, NAMES, np.nan), NAMES),
        (pd.Series(FEW, dtype="category"), NAMES),
        (pd.Series(FEW, dtype="string").to_numpy(), NAMES),
        (pd.Categorical(np.where(KNOWN, TRUTH, None)), TRUTH),
        (np.where(KNOWN, TRUTH, None), TRUTH),
        (np.where(KNOWN, TRUTH, np.nan), TRUTH * 1.0),
    ],
)
def test_every_kind_of_blank_is_unlabelled_in_fit_and_in_score(y, truth):
    model = LabelSpreading().fit(X, y)
    assert list(map(repr, model.transduction_.tolist())) == list(map(repr, truth.tolist()))
    assert model.score(X, y) == 1
    assert model.score(X[np.r_[1, 1:90]], y, np.r_[5, np.ones(89)]) == 0.5


@pytest.mark.parametrize(("truth", "mark"), [(NAMES, "Unknown"), (TRUTH, -100), (TRUTH, 255)])
def test_a_placeholder_is_no_class_of_an_estimator(truth, mark):
    y = np.where(KNOWN, truth, mark)
    with pytest.raises(ValueError, match=f"84 of 90 are '{mark}'"):
        LabelSpreading().fit(X, y)
    assert LabelSpreading(unlabeled=mark).fit(X, y).transduction_.tolist() == truth.tolist()
    assert LabelSpreading().fit(X, np.where(KNOWN, truth, None)).score(X, y) == 1


def test_a_slip_is_no_class_of_an_estimator():
    y = np.r_[FEW[:-1], ["Cat"]]
    with pytest.raises(ValueError, match="'cat' and 'Cat'"):
        LabelSpreading().fit(X, y)
    assert "Cat" in LabelSpreading(new_class=["Cat"]).fit(X, y).classes_


@pytest.mark.parametrize("columns", [60, 40_000])
def test_sparse_rows_of_any_width(columns):
    words = 20 * TRUTH[:, None] + np.random.default_rng(0).integers(20, size=(90, 10))
    places = np.repeat(np.arange(90), 10), words.ravel() * (columns // 60)
    counts = sparse.csr_array((np.ones(900), places), (90, columns))
    model = pickle.loads(pickle.dumps(LabelBlending().fit(counts[:75], FEW[:75])))
    assert model.predict(counts[75:]).tolist() == NAMES[75:].tolist()


def test_an_indicator_matrix_gives_each_row_its_tags():
    X, kind, _ = clusters()
    truth = np.array([[1, 0, 1], [0, 0, 1], [0, 0, 0]])[kind]
    Y = np.where(np.arange(90)[:, None] < 12, truth, -1)
    model = LabelBlending().fit(X, Y)
    np.testing.assert_array_equal(model.transduction_, truth)
    np.testing.assert_array_equal(model.predict(clusters(seed=1)[0]), truth)
    assert np.abs(model.predict_proba(X) - truth).max() < 0.3
    assert model.score(X, Y) == model.score(X, sparse.csr_array(truth)) == 1
    assert model.score(X, pd.DataFrame(Y, dtype="Int64").mask(Y == -1)) == 1
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        model.fit(X, [np.flatnonzero(row).tolist() for row in truth])
    Y[20, 0] = 1
    with pytest.raises(ValueError, match="row 20 has -1"):
        model.fit(X, Y)


def test_the_regressor_takes_gaps_and_negative_values_and_always_answers():
    X = np.random.default_rng(0).standard_normal((300, 3))
    truth = np.r_[-1, X[1:] @ [2, -1, 0]]
    X[0] = 0, 1, 0
    y = pd.Series(truth, dtype="Float64").where(np.arange(300) < 40)
    model = pickle.loads(pickle.dumps(LabelRegressor().fit(X, y)))
    assert model.transduction_[0] == -1
    assert np.abs(model.transduction_ - truth).mean() < 0.1
    assert model.score(X, y) > 0.99
    far = np.array([[0.5, 0.5, 0], [9, 0, 9]])
    (low, high), none = model.predict_interval(far)
    assert low < model.predict(far)[0] < high
    assert np.isnan(none).all()
    assert model.predict(far)[1] > 4
