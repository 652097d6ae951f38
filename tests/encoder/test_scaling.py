import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.decomposition import PCA

from sslspark.encoder import scaling
from sslspark.settings import GraphSettings

from support import LocalGraph, cloud, command, dense_affinity, predictions, save, table

RNG = np.random.default_rng(0)
WINE, GRAPES = load_wine(return_X_y=True)
DIGITS = load_digits().data
NOISE = RNG.standard_normal((600, 20))
ONE_HOT = np.eye(30)[RNG.zipf(1.5, 600) % 30]

MIXED = {
    "wine": WINE,
    "wine with a row of sentinels": np.r_[WINE, np.full((1, 13), -99999)],
    "breast cancer": load_breast_cancer().data,
    "pixels in random units": DIGITS * 10 ** RNG.uniform(-2, 2, 64),
    "units in rising order": NOISE * np.geomspace(1, 1e3, 20),
    "categories and an income": np.c_[ONE_HOT, RNG.lognormal(10, 1, 600)],
    "an embedding and a price": np.c_[RNG.normal(0, 0.05, (600, 300)), RNG.lognormal(3, 1, 600)],
}
ALIKE = {
    "pixels": DIGITS,
    "pixels with faint noise": DIGITS + 1e-4 * RNG.standard_normal(DIGITS.shape),
    "principal components": PCA(60).fit_transform(DIGITS),
    "iris": load_iris().data,
    "categories": ONE_HOT,
    "word counts": RNG.poisson(2 / np.arange(1, 400), (600, 399)).astype(float),
    "dead dimensions": NOISE * np.r_[1e-30, 0, np.ones(18)],
    "an outlier": np.r_[NOISE, 1e9 * np.eye(1, 20)],
    "two far clusters": NOISE + 100 * np.eye(20)[0] * (np.arange(600) % 2)[:, None],
    "one column": NOISE[:, :1],
    "one row": WINE[:1],
}


@pytest.mark.parametrize("name", [*MIXED, *ALIKE])
def test_auto_scales_only_columns_whose_units_differ(name):
    assert (scaling.choose((MIXED | ALIKE)[name], GraphSettings()) is not None) == (name in MIXED)


@pytest.mark.parametrize("name", ["wine", "pixels in random units", *ALIKE])
def test_under_cosine_it_judges_the_directions(name):
    X = (MIXED | ALIKE)[name]
    X = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert (scaling.choose(X, GraphSettings(metric="cosine")) is not None) == (name in MIXED)


def test_sigma_is_in_the_users_units_unless_scaling_is_asked_for():
    assert scaling.choose(WINE, GraphSettings(sigma=50)) is None
    assert scaling.choose(WINE, GraphSettings(scale="none")) is None
    assert scaling.choose(WINE, GraphSettings(sigma=2, scale="standard"))


def test_standard_is_the_z_score_on_ordinary_columns():
    X = cloud()[0] * [1, 1e3, 1e-3] + [1e6, 0, 5]
    expected = dense_affinity(X / X.std(axis=0), 10, sigma=1)
    graph = LocalGraph.of_points(X, scale="standard", sigma=1)
    np.testing.assert_allclose(graph.W.toarray(), expected, atol=1e-4)


def test_rare_categories_outliers_and_rounding_do_not_set_a_spread():
    rounding = 1 + np.finfo(np.float32).eps * RNG.integers(0, 3, 600)
    X = np.c_[np.arange(600) < 6, np.r_[1e9, NOISE[1:, 0]], rounding, np.zeros(600)]
    spread = scaling.choose(X.astype(np.float32), GraphSettings(scale="standard")).spread
    np.testing.assert_allclose(spread, 1, atol=0.1)


def test_order_and_batching_of_rows_do_not_change_the_scale():
    X = RNG.lognormal(size=(5000, 3)) * [1, 100, 1e4]
    order = RNG.permutation(len(X))
    one, other = LocalGraph.of_points(X), LocalGraph.of_points(X[order], order, batch=77)
    assert one.facts.scaling
    assert one.facts.scaling == other.facts.scaling


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_new_rows_are_scaled_as_the_stored_ones_were(tmp_path, out, metric):
    old = save(tmp_path / "old.parquet", table(WINE[::2], GRAPES[::2], np.arange(89) % 5 == 0))
    new = save(tmp_path / "new.parquet", table(WINE[1::2], GRAPES[1::2], np.zeros(89, bool)))
    command(None, "run", old, out, "--metric", metric)
    command(None, "predict", out, new, tmp_path / "new")
    assert np.mean(predictions(tmp_path / "new") == GRAPES[1::2]) > 0.85
