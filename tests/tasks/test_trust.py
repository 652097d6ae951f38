"""Default settings where classes are rare, missing or mere noise."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score, roc_auc_score

import sslspark

from support import clusters, command, load, refusal, save, table

DIGITS, DIGIT = load_digits(return_X_y=True)


def some_of_each(truth, count, seed=0):
    shuffled = np.random.default_rng(seed).permutation(len(truth))
    chosen = [shuffled[truth[shuffled] == c][:count] for c in np.unique(truth)]
    return np.isin(np.arange(len(truth)), np.concatenate(chosen))


def columns(scored):
    with scored:
        rows = scored.to_arrow()
        return {name: rows[name].to_numpy(zero_copy_only=False) for name in rows.column_names}


@pytest.fixture(scope="module")
def graph():
    with sslspark.knn_graph(DIGITS) as made:
        yield made


def spread(graph, truth, known, **options):
    labels = pa.table({"id": np.flatnonzero(known), "label": truth[known]})
    return sslspark.propagate(graph, labels, **options)


@pytest.mark.parametrize("method", ["auto", "spreading"])
def test_a_rare_class_with_half_of_the_labels_does_not_flood(graph, method):
    def f1(digit, **options):
        truth = 1 * (digit == DIGIT)
        rows = columns(spread(graph, truth, some_of_each(truth, 10), method=method, **options))
        return f1_score(truth, rows["prediction"])

    assert f1(2) > max(0.85, f1(2, priors="uniform") + 0.1)


def test_a_rare_class_keeps_to_its_size_whichever_it_is(graph):
    def f1(digit):
        truth = 1 * (digit == DIGIT)
        rows = columns(spread(graph, truth, some_of_each(truth, 10, digit), method="spreading"))
        return f1_score(truth, rows["prediction"])

    assert np.mean([f1(digit) for digit in range(10)]) > 0.9


@pytest.mark.parametrize("method", ["auto", "spreading", "harmonic"])
def test_known_shares_are_the_predicted_shares(graph, method):
    truth, priors = 1 * (DIGIT == 8), {0: 0.92, 1: 0.08}
    with spread(graph, truth, some_of_each(truth, 10), method=method, priors=priors) as result:
        assert result.manifest["shares"][1] == pytest.approx(0.08, rel=0.05)


def test_rows_of_unlabelled_classes_are_novel_and_not_confident(graph):
    result = spread(graph, DIGIT, some_of_each(DIGIT, 10) & (DIGIT < 4))
    assert result.manifest["novel_share"] == pytest.approx(0.6, abs=0.1)
    picked = sslspark.suggest(result, n=12).rows["id"].to_numpy()
    assert np.mean(DIGIT[picked] >= 4) > 0.8
    rows = columns(result)
    assert roc_auc_score(DIGIT >= 4, rows["novelty"]) > 0.95
    assert (rows["confidence"] <= 1 - rows["novelty"]).all()
    assert np.mean(rows["confidence"] - (rows["prediction"] == DIGIT)) == pytest.approx(0, abs=0.1)


def test_labels_from_one_corner_of_each_class_do_not_make_most_rows_novel(graph):
    """Each class's labels are among the eighth of it that is nearest to its first row."""
    distance = np.linalg.norm(DIGITS - DIGITS[DIGIT], axis=1)
    radius = np.array([np.quantile(distance[c == DIGIT], 1 / 8) for c in range(10)])
    is_near = distance < radius[DIGIT]
    rows = columns(spread(graph, DIGIT, some_of_each(np.where(is_near, DIGIT, -1), 5) & is_near))
    is_novel, is_right = rows["novelty"] > 0.5, rows["prediction"] == DIGIT
    assert is_novel.mean() < 0.4
    assert is_right[~is_novel].mean() > 0.95


def test_with_every_class_labelled_little_is_novel_but_rows_are_still_ranked(graph):
    known = some_of_each(DIGIT, 10)
    novelty = columns(spread(graph, DIGIT, known))["novelty"]
    assert novelty.mean() < 0.02
    assert len(np.unique(novelty[~known])) > 0.99 * (~known).sum()
    assert not novelty[known].any()


def test_an_outlier_is_novel_however_sure_its_neighbours_are():
    X, truth, known = clusters()
    X[-1] *= 4
    rows = columns(sslspark.run(table(X, truth, known), scale="none"))
    assert rows["confidence"][-1] < 0.1 < 0.8 < rows["confidence"][:-1].min()


def test_more_like_these(tmp_path, out, where, in_stages):
    old, new = slice(0, 1200), slice(1200, None)
    known = some_of_each(DIGIT[old], 10) & (DIGIT[old] == 3)
    source = save(tmp_path / "in.parquet", table(DIGITS[old], DIGIT[old], known))
    assert "--open" in refusal(where, "run", source, out)
    said = command(where, "run", source, out, "--open", "--tol", 0.01)
    assert "may be of no labelled class" in "".join(said.lines)

    rows = table(DIGITS[new], DIGIT[new], DIGIT[new] < 0, label=None)
    command(where, "predict", out, save(tmp_path / "new.parquet", rows), tmp_path / "new")
    for folder, truth in (out, DIGIT[old]), (tmp_path / "new", DIGIT[new]):
        rows = load(folder).to_pandas()
        assert f1_score(truth == 3, rows["prediction"] == 3) > 0.75
        is_other = rows["status"] == "other"
        assert (is_other == (rows["novelty"] > 0.5)).all()
        assert rows[is_other][["prediction", "confidence"]].isna().all(axis=None)


def test_open_is_remembered_until_it_is_taken_back(tmp_path, out):
    known = some_of_each(DIGIT, 10) & (DIGIT < 2)
    command(None, "run", save(tmp_path / "in.parquet", table(DIGITS, DIGIT, known)), out, "--open")
    assert command(None, "propagate", out).facts["other"] > 1000
    assert command(None, "propagate", out, "--no-open").facts["other"] == 0


def test_other_is_right_for_a_row_of_an_unlabelled_class(graph):
    result = spread(graph, DIGIT, known := some_of_each(DIGIT, 10) & (DIGIT < 2), open=True)
    figures = sslspark.evaluate(result, pa.table({"id": np.arange(len(DIGIT)), "truth": DIGIT}))
    said = np.nan_to_num(columns(result)["prediction"], nan=2)
    assert figures["accuracy"] == pytest.approx(np.mean((said == DIGIT.clip(max=2))[~known]))
    assert [each["label"] for each in figures["classes"]] == [0, 1, "(other)"]
    assert figures["unreached"] == 0


def test_open_needs_two_labels_of_a_class(graph):
    with pytest.raises(sslspark.InputError, match="no class has labels on two valid rows"):
        spread(graph, DIGIT, some_of_each(DIGIT, 1), open=True)


@pytest.mark.parametrize(
    ("classes", "labels", "is_shown"), [(2, 12, False), (2, 200, True), (5, 200, True)]
)
def test_noise_is_shown_to_be_chance_once_there_are_labels_enough(
    tmp_path, out, classes, labels, is_shown
):
    """With fewer, it fails the gate only because nothing speaks for it."""
    X, index = np.random.default_rng(0).standard_normal((600, 8)), np.arange(600)
    source = save(tmp_path / "in.parquet", table(X, index % classes, index < labels))
    summary = "\n".join(command(None, "run", source, out).lines)
    assert ("no better than chance" in summary) == is_shown
    assert ("no better than chance" if is_shown else "nothing shows") in sslspark.check(out)[
        "reason"
    ]


@pytest.mark.parametrize("dimensions", [2, 8])
def test_noise_fails_the_gate_however_few_its_labels(dimensions):
    X, index = np.random.default_rng(0).standard_normal((600, dimensions)), np.arange(600)
    with sslspark.knn_graph(X) as noise:
        for classes, each in (2, 1), (5, 1), (2, 2), (2, 10):
            with spread(noise, index % classes, index < classes * each, method="spreading") as run:
                assert not sslspark.check(run)["passed"]


def test_one_label_a_class_passes_the_gate_if_classes_lie_farther_apart_than_noise(graph):
    X, truth, _ = clusters()
    assert sslspark.check(sslspark.run(table(X, truth, np.arange(len(X)) < 3)))["passed"]
    assert sslspark.check(spread(graph, DIGIT, some_of_each(DIGIT, 1)))["passed"]


def test_classes_with_no_gap_between_them_pass_the_gate_once_a_sample_vouches():
    X = np.random.default_rng(0).standard_normal((600, 2))
    X[:2], index = [[-1, 0], [1, 0]], np.arange(600)
    rows = table(X, truth := 1 * (X[:, 0] > 0), index < 2)
    assert "nothing shows" in sslspark.check(sslspark.run(rows))["reason"]
    test = pa.table({"id": index[-40:], "label": truth[-40:]})
    assert sslspark.check(sslspark.run(rows, test=test))["passed"]


def test_held_out_accuracy_foretells_the_real_one():
    truth = np.arange(3000) % 6
    X = np.random.default_rng(0).standard_normal((3000, 20)) + 2.5 * np.eye(20)[truth]
    result = sslspark.run(table(X, truth, np.arange(3000) < 300))
    assert sslspark.check(result)["passed"]
    low, high = result.manifest["held_out"]["interval"]
    assert low < np.mean((columns(result)["prediction"] == truth)[300:]) < high < low + 0.1


def test_suspicion_is_the_chance_that_a_label_is_wrong(graph):
    known = some_of_each(DIGIT, 40)
    with spread(graph, DIGIT, known) as result:
        assert max(sslspark.audit(result).rows["suspicion"].to_pylist()) < 0.5
    rng = np.random.default_rng(1)
    flipped, other = rng.random(len(DIGIT)) < 0.15, (DIGIT + rng.integers(1, 10, len(DIGIT))) % 10
    with spread(graph, np.where(flipped, other, DIGIT), known) as result:
        rows = sslspark.audit(result, n=100).rows
    wrong, suspicion = flipped[rows["id"].to_numpy()], rows["suspicion"].to_numpy()
    assert suspicion.sum() == pytest.approx(wrong.sum(), rel=0.2)
    assert np.mean((suspicion > 0.5) == wrong) > 0.9


def test_one_far_fetched_label_among_few_is_about_as_likely_wrong_as_right():
    X, truth, _ = clusters(600)
    given = np.where(np.arange(600) == 7, (truth + 1) % 3, truth)
    worst = sslspark.audit(sslspark.run(table(X, given, np.arange(600) < 150)), n=1).rows
    assert (worst["id"][0].as_py(), worst["suspicion"][0].as_py() > 0.45) == (7, True)


def test_degrees_too_far_apart_for_their_ratio_still_give_answers():
    edges = pa.table({"src": [0, 1, 2, 4], "dst": [1, 2, 3, 5], "weight": [1e150] * 3 + [1e-200]})
    labels = pa.table({"id": [0, 3, 4], "label": list("aba")})
    rows = columns(sslspark.propagate(sslspark.propagate(edges, labels, priors="none")))
    assert list(rows["prediction"][np.argsort(rows["id"])]) == list("aabbaa")
    assert np.isfinite(rows["confidence"]).all()
