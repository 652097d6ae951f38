import numpy as np
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits

import sslspark

from support import clusters, command, load, predictions, refusal, save, table

DIGITS, DIGIT = load_digits(return_X_y=True)
IDS = np.arange(len(DIGIT))


def guessed(wrong, seed=0, rows=IDS, **columns):
    """Guesses, of which a share is drawn at random."""
    rng = np.random.default_rng(seed)
    label = np.where(rng.random(len(IDS)) < wrong, rng.integers(0, 10, len(IDS)), DIGIT)
    return pa.table({"id": IDS[rows], "label": label[rows]} | columns)


def labels(known):
    return pa.table({"id": IDS[known], "label": DIGIT[known]})


def accuracy(result, rows=IDS):
    with result:
        return np.mean((result.to_arrow()["prediction"].to_numpy(False) == DIGIT)[rows])


@pytest.fixture(scope="module")
def graph():
    with sslspark.knn_graph(DIGITS) as made:
        yield made


def test_guesses_alone_are_mended_counted_and_audited(graph):
    guesses = guessed(0.35)
    result = sslspark.propagate(graph, guesses=guesses)
    rows, (source,) = result.to_arrow(), result.manifest["guesses"]
    assert set(rows["status"].to_pylist()) == {"predicted"}
    assert not result.manifest["calibration"]["calibrated"]
    assert result.manifest["held_out_accuracy"] is None
    guess = guesses["label"].to_numpy()
    assert source["overruled"] == np.sum(rows["prediction"].to_numpy() != guess)

    sheet = sslspark.audit(result, n=100).to_pandas()
    assert sheet["suspicion"].is_monotonic_decreasing
    assert (sheet["given"] == guess[sheet["id"]]).all()
    assert np.mean(sheet["suggested"] == DIGIT[sheet["id"]]) > 0.97
    assert len(sslspark.suggest(result, n=3)) == 3
    assert accuracy(result) > 0.96


@pytest.mark.parametrize("count", [10, 60])
def test_labels_decide_which_source_is_believed(graph, count):
    known = count > IDS
    alone = accuracy(sslspark.propagate(graph, labels(known)))
    hostile = pa.table({"id": IDS, "label": (DIGIT + 1) % 10})
    assert accuracy(sslspark.propagate(graph, labels(known), guesses=guessed(1))) >= alone - 0.01
    result = sslspark.propagate(
        graph, labels(known), guesses=[hostile, guessed(0.3, rows=IDS % 2 == 0)]
    )
    assert [source["belief"] > 0 for source in result.manifest["guesses"]] == [False, True]
    assert accuracy(result) > max(alone + 0.02, 0.94)


def test_a_class_may_have_only_guesses(graph):
    result = sslspark.propagate(graph, labels((IDS < 100) & (DIGIT < 5)), guesses=guessed(0.2))
    assert result.manifest["label_counts"][5:] == [0] * 5
    assert result.manifest["novel_share"] < 0.05
    assert accuracy(result) > 0.95


def test_a_class_that_is_guessed_once_does_not_spread(graph):
    guesses = pa.table({"id": IDS, "label": np.where(IDS == 7, 99, DIGIT)})
    assert accuracy(sslspark.propagate(graph, guesses=guesses)) > 0.98


def test_a_heavy_guess_outweighs_light_ones_and_copies_have_one_say():
    X, truth, _ = clusters()
    X, ids = np.r_[X, X[[0] * 50]], np.r_[0:6, 90:140]
    label, weight = [1, 1, 2, 0, 1, 2] + [1] * 50, [1, 1, 1, 9, 1, 1] + [1] * 50
    with sslspark.run(X, guesses=pa.table({"id": ids, "label": label, "weight": weight})) as result:
        assert (result.to_arrow()["prediction"].to_numpy()[3:90] == truth[3:]).all()


def test_guesses_in_stages(features, tmp_path, out, where, in_stages):
    truth = clusters()[1]
    guesses = save(tmp_path / "g.parquet", {"id": np.arange(90), "label": truth})
    command(None, "run", features, out, "--alpha", 0.3, "--tol", 0.1)
    said = command(where, "propagate", out, "--guesses", guesses)
    assert said.facts["guesses"][0]["overruled"] == 0
    assert predictions(out) == list(truth)


def test_a_run_keeps_its_guesses(tmp_path, out, where):
    X, truth, known = clusters()
    names = np.array(["a", "b", "c"])
    source = save(tmp_path / "in.parquet", table(X, names[truth], known & (truth == 0)))
    lines = [f"{i},{names[(truth[i] + (i == 41)) % 3]},0.5\n" for i in range(90)]
    (rules := tmp_path / "rules.csv").write_text("".join(["id,label,weight\n", *lines, "999,a,\n"]))
    command(None, "run", source, out, "--guesses", rules, "--tol", 0.01)
    rules.unlink()
    assert f"{rules}: 1 of 90 guesses overruled" in command(where, "propagate", out).lines
    assert predictions(out) == list(names[truth])
    assert load(out)["status"].to_pylist().count("labeled") == 2
    first = sslspark.audit(out, spark=where).to_pandas().iloc[0]
    assert list(first[["id", "given", "suggested", "source"]]) == [41, "a", "c", str(rules)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label,weight\n0,0,-1\n1,1,1\n", "has '-1'"),
        ("id,label,weight\n0,0,high\n1,1,1\n", "has 'high'"),
        ("id,label\n900,0\n901,1\n", "no guess in"),
        ("id,label\n0,\n", "has no label"),
    ],
)
def test_bad_guesses_are_refused(features, tmp_path, out, text, cause):
    (tmp_path / "g.csv").write_text(text)
    assert cause in refusal(None, "run", features, out, "--guesses", tmp_path / "g.csv")


def test_added_rows_bring_guesses_and_a_retry_counts_them_once(tmp_path, out):
    rows, old = table(DIGITS, DIGIT, IDS < 0, label=None), IDS < 1500
    first = save(tmp_path / "first.parquet", guessed(0.3, rows=old))
    second = save(tmp_path / "second.parquet", guessed(0.3, rows=~old))
    command(None, "run", save(tmp_path / "old.parquet", rows[:1500]), out, "--guesses", first)
    for _ in range(2):
        said = command(
            None, "add", out, save(tmp_path / "new.parquet", rows[1500:]), "--guesses", second
        )
        assert [source["guesses"] for source in said.facts["guesses"]] == [1500, 297]
    assert np.mean(predictions(out) == DIGIT) > 0.96
    reasons = sslspark.explain(out, 0)
    assert reasons["sources"] == []
    assert reasons["other_members"]["guesses"] > 0.9


def test_guesses_whose_bytes_are_no_text_are_refused():
    guesses = pa.table({"id": [0, 1], "label": [b"oak", b"\xff\xfe"]})
    with pytest.raises(sslspark.InputError, match="text"):
        sslspark.run(np.eye(3), guesses=guesses)


@pytest.mark.parametrize("guessed", [[6], [6, 9, 12], range(6, 90, 3), [6, 7]])
@pytest.mark.parametrize("labels", [6, 30])
def test_guesses_do_not_speak_against_classes_that_they_never_name(guessed, labels):
    X, truth, _ = clusters(90)
    guesses = pa.table({"id": list(guessed), "label": truth[guessed]})
    with sslspark.run(table(X, truth, np.arange(90) < labels), guesses=guesses) as result:
        assert result.to_arrow()["prediction"].to_pylist() == truth.tolist()
