"""Real values, from the papers' solutions to every command that reads the run."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_absolute_error, r2_score

import sslspark

from support import clusters, command, lists, load, predictions, refusal, save

KNOWN = 150
OF_CLUSTER = np.array([-5.5, 0.0, 40.0])


def labelled(X, y, count=KNOWN):
    label = pa.array(y, mask=np.arange(len(y)) >= count)
    return pa.table({"id": np.arange(len(X)), "features": lists(X), "label": label})


def skewed(rows=900, seed=0):
    """Prices, less a constant that makes some negative."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 5))
    return X, 100 * np.exp(0.6 * X[:, 0] + 0.4 * X[:, 1] + 0.1 * rng.standard_normal(rows)) - 60


def answers(result):
    rows = result.to_arrow()
    return [rows[name].to_numpy() for name in ("prediction", "low", "high")]


def in_clusters(count=12):
    X, kind, _ = clusters()
    return labelled(X, OF_CLUSTER[kind], count), OF_CLUSTER[kind]


@pytest.fixture(scope="module")
def result():
    with sslspark.run(labelled(*skewed()), task="values") as found:
        yield found


@pytest.mark.parametrize("method", ["harmonic", "spreading"])
def test_the_papers_methods_equal_a_dense_solve(method):
    rng, given = np.random.default_rng(0), np.array([-3.5, 0.0, 1e4, -0.5, 2, 3, 1, 2, 0.25])
    W = np.triu(rng.random((40, 40)) * (rng.random((40, 40)) < 0.15), 1) + np.eye(40, k=1)
    src, dst = np.nonzero(W)
    edges, W = pa.table({"src": src, "dst": dst, "weight": W[src, dst]}), W + W.T
    if method == "harmonic":
        exact = np.linalg.solve((np.diag(W.sum(axis=1)) - W)[9:, 9:], W[9:, :9] @ given)
    else:
        K = np.linalg.inv(np.eye(40) - 0.99 * W / np.sqrt(np.outer(*[W.sum(axis=1)] * 2)))[9:, :9]
        exact = K @ given / K.sum(axis=1)
    labels = pa.table({"id": np.arange(9), "label": given})
    with sslspark.propagate(edges, labels, task="values", method=method, blocks=3, tol=1e-8) as run:
        found = run.to_arrow().sort_by("id")["prediction"].to_numpy()
    assert found == pytest.approx(np.r_[given, exact], rel=1e-5)


def test_it_beats_a_forest_and_its_intervals_hold(result):
    (X, y), (said, low, high) = skewed(), answers(result)
    forest = RandomForestRegressor(30, random_state=0).fit(X[:KNOWN], y[:KNOWN])
    assert r2_score(y[KNOWN:], said[KNOWN:]) > forest.score(X[KNOWN:], y[KNOWN:])
    assert 0.84 < np.mean(((low <= y) & (y <= high))[KNOWN:]) < 0.96
    assert (low[:KNOWN] == y[:KNOWN]).all()

    found = sslspark.evaluate(result, pa.table({"id": np.arange(len(y)), "truth": y}))
    assert found["r2"] == pytest.approx(r2_score(y[KNOWN:], said[KNOWN:]))
    assert found["mae"] == pytest.approx(mean_absolute_error(y[KNOWN:], said[KNOWN:]))
    assert found["coverage"] == pytest.approx(np.mean(((low <= y) & (y <= high))[KNOWN:]))


@pytest.mark.parametrize("factor", [1_000, 10, -1_000])
def test_one_mistyped_value_spoils_no_other_and_is_the_first_suspect(result, factor):
    y, row = skewed()[1], int(np.argsort(skewed()[1][:KNOWN])[-40])
    slip = pa.table({"id": [row], "label": [factor * y[row]]})
    with sslspark.propagate(result, slip) as spoilt:
        before, after = (r2_score(y[KNOWN:], answers(r)[0][KNOWN:]) for r in (result, spoilt))
        assert after > before - 0.03
        assert answers(spoilt)[0][row] == factor * y[row]
        assert ("not spread" in spoilt.summary) == (factor != 10)
        first = sslspark.audit(spoilt, n=2).rows.to_pylist()[0]
    assert first["id"] == row
    assert first["suggested"] == pytest.approx(y[row], rel=0.6)


@pytest.mark.parametrize("method", ["auto", "harmonic"])
def test_intervals_widen_far_from_any_label(method):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 60), np.linspace(0, 10, 600)]
    y = np.sin(2 * x) + 0.1 * rng.standard_normal(len(x))
    with sslspark.run(labelled(x[:, None], y, 60), task="values", method=method) as found:
        _, low, high = (column[60:] for column in answers(found))
    width = high - low
    assert width[x[60:] > 6].min() > 2 * np.median(width[x[60:] < 3])


def test_new_rows_are_estimated_from_their_own_features():
    X, y = make_friedman1(700, noise=0.5, random_state=0)
    with sslspark.run(labelled(X[:300], y[:300]), task="values") as run:
        with sslspark.predict(run, np.r_[X[KNOWN:], X[:1] + 100]) as new:
            said, status = answers(new)[0], new.to_arrow()["status"]
        assert said[: 300 - KNOWN] == pytest.approx(answers(run)[0][KNOWN:])
    assert r2_score(y[300:], said[300 - KNOWN : -1]) > 0.85
    assert status[-1].as_py() == "unreached"


def test_test_rows_set_the_intervals_and_change_no_prediction():
    X, y = skewed()
    y[KNOWN:] += np.random.default_rng(1).normal(0, 60, len(y) - KNOWN)  # unlike the labelled rows
    test = pa.table({"id": np.arange(KNOWN, 350), "truth": y[KNOWN:350]})
    with sslspark.run(labelled(X, y), task="values") as run:
        before = answers(run)[0]
        with sslspark.propagate(run, test=test) as tested:
            said, low, high = answers(tested)
    assert (said == before).all()
    assert 0.85 < np.mean(((low <= y) & (y <= high))[350:]) < 0.95


def test_more_different_values_than_there_may_be_classes():
    edges, y = np.c_[np.arange(80_000), np.arange(1, 80_001)], np.arange(80_001) / 8
    labels = pa.table({"id": np.arange(0, 80_001, 2), "label": y[::2]})
    with sslspark.propagate(edges, labels, task="values", method="harmonic") as run:
        found = run.to_arrow().sort_by("id")["prediction"].to_numpy()
    assert np.abs(found - y).max() < 0.01


def test_the_commands_on_either_runtime(where, in_stages, tmp_path, out):
    rows, y = in_clusters()
    source = save(tmp_path / "in.parquet", rows)
    command(where, "run", source, out, "--task", "values")
    assert load(out).column_names == ["id", "label", "prediction", "low", "high", "status"]
    assert predictions(out) == pytest.approx(y, abs=1)
    new = save(tmp_path / "new.parquet", labelled(clusters(seed=1)[0], y, 0))
    command(where, "predict", out, new, tmp_path / "new")
    found = [
        each for each in zip(predictions(tmp_path / "new"), y, strict=True) if each[0] is not None
    ]
    assert len(found) > 80
    assert np.abs(np.diff(found)).mean() < 0.5


def test_the_rest_of_the_loop_or_why_not(tmp_path, out):
    rows, y = in_clusters()
    command(None, "run", save(tmp_path / "in.parquet", rows), out, "--task", "values")
    assert command(None, "check", out).status == 0
    assert sslspark.explain(out, 89)["sources"][0]["label"] == 40
    assert sslspark.labels(out).rows["given"].to_pylist() == sorted(y[:12])
    sheet = sslspark.suggest(out, 4).to_pandas()
    assert sheet["suggested"].dropna().tolist() == pytest.approx(
        y[sheet.dropna(subset="suggested")["id"]], abs=1
    )
    assert "never exactly" in refusal(None, "certify", out, "--accuracy", 0.9)
    assert "values" in refusal(None, "suggest", out, tmp_path / "s.csv", "--find", 40)
    assert "values" in refusal(None, "labels", out, tmp_path / "s.csv", "--only", 40)
    assert "values" in refusal(None, "propagate", out, "--rename", "40=41")


def test_check_fails_values_that_the_features_do_not_foretell():
    X = skewed(300)[0]
    with sslspark.run(labelled(X, skewed(300, seed=1)[1]), task="values") as noise:
        assert "hardly better" in sslspark.check(noise)["reason"]


def test_a_session_moves_rows_toward_a_new_value_before_it_fits_again(out, monkeypatch):
    rows, y = in_clusters(0)
    with sslspark.knn_graph(rows) as graph, sslspark.Session(graph, out, task="values") as session:
        session.label({0: -5.5, 1: 0, 3: "-5,5", 4: "0"})
        assert session.to_arrow()["prediction"].null_count == 30
        session.save()
        monkeypatch.setattr("sslspark.live.background.Background.request", lambda self: None)
        session.label({2: "$40"})
        assert session.to_arrow()["prediction"].to_numpy() == pytest.approx(y, abs=1e-3)
        with pytest.raises(sslspark.InputError, match="must be a number"):
            session.label({5: "forty"})
    assert predictions(out) == pytest.approx(y, abs=1e-3)


@pytest.mark.parametrize("text", ["?", "2,5"])
def test_a_number_stays_that_number_whatever_text_is_beside_it(out, text):
    rows, _ = in_clusters(0)
    with sslspark.knn_graph(rows) as graph, sslspark.Session(graph, out, task="values") as session:
        session.label({0: 900, 1: 1_500})
        session.label({2: 1.234, 3: text})
        assert session.rows([2])["given"].to_pylist() == [1.234]


def mixed_labels(form, cells, folder):
    """Rows and labels, where the first rows' labels are these cells, each of its own type."""
    rows = pd.DataFrame(clusters()[0]).add_prefix("x").reset_index(names="id")
    frame = rows.assign(label=pd.Series(cells, dtype=object))
    is_column, kind = form.endswith("rows"), form.split()[0]
    given = frame if is_column else frame[["id", "label"]][: len(cells)]
    if kind == "xlsx":
        given.to_excel(given := folder / "given.xlsx", index=False)
    elif kind == "json":
        given.to_json(given := folder / "given.jsonl", orient="records", lines=True)
    return (given, None) if is_column else (rows, given)


@pytest.mark.parametrize("form", ["xlsx", "xlsx rows", "json", "json rows", "frame", "frame rows"])
@pytest.mark.parametrize(("last", "meant"), [("2,5", 2.5), ("?", None), (700, 700)])
def test_a_true_number_is_never_read_as_thousands(tmp_path, form, last, meant):
    rows, labels = mixed_labels(form, [900, 1_500, 1.234, last], tmp_path)
    with sslspark.run(rows, labels=labels, features_col="x*", task="values") as found:
        given = [r["prediction"] for r in found.to_arrow().to_pylist() if r["status"] == "labeled"]
    assert given == [900, 1_500, 1.234, *filter(None, [meant])]


def test_the_same_digits_as_text_go_by_the_other_text(tmp_path):
    rows, labels = mixed_labels("xlsx", [1.234, "1.234", "2,5"], tmp_path)
    with sslspark.run(rows, labels=labels, features_col="x*", task="values") as found:
        assert found.to_arrow()["prediction"][:3].to_pylist() == [1.234, 1_234, 2.5]


@pytest.mark.parametrize("form", ["xlsx", "xlsx rows", "frame rows"])
def test_a_class_that_is_named_by_such_a_number_keeps_its_name(tmp_path, form):
    rows, labels = mixed_labels(form, [250.125, "V45", 401], tmp_path)
    with sslspark.run(rows, labels=labels, features_col="x*", task="classes") as found:
        assert found.manifest["classes"] == ["250.125", "401", "V45"]


@pytest.mark.parametrize(("labels", "slips"), [(6, 1), (50, 3)])
def test_three_more_zeros_are_a_slip_even_among_few_labels(labels, slips):
    X = np.random.default_rng(0).standard_normal((120, 2))
    y = 100 + 20 * X[:, 0]
    y[:slips] *= 1_000
    with sslspark.run(labelled(X, y, labels), task="values") as found:
        assert found.manifest["set_aside"] == sorted(y[:slips])
        assert answers(found)[0][slips:].max() < 200


def test_a_slip_in_the_test_sample_is_not_blamed_on_the_features(result):
    truth = skewed()[1][200:240] * np.r_[np.ones(39), 10_000]
    with sslspark.propagate(result, test=pa.table({"id": range(200, 240), "truth": truth})) as run:
        assert "mistyped" in sslspark.check(run)["reason"]


@pytest.mark.parametrize("own_effect", [0, 20])
def test_copies_share_their_labels_and_their_intervals_hold_single_rows(own_effect):
    rng, kind = np.random.default_rng(0), np.arange(900) % 30
    X = rng.standard_normal((30, 3))
    y = (10 * X[:, 0] + own_effect * rng.standard_normal(30))[kind] + rng.normal(0, 3, 900)
    with sslspark.run(labelled(X[kind], y, 300), task="values") as found:
        said, low, high = (column[300:] for column in answers(found))
    assert mean_absolute_error(y[300:], said) < 2.8  # the noise alone makes 2.4
    assert 0.85 < np.mean((low <= y[300:]) & (y[300:] <= high)) < 0.98
