"""Tags, from a column of lists to every command that reads the run."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score

import sslspark
from sslspark.maths import promise
from sslspark.review import export

import tiny_model
from support import clusters, command, lists, load, predictions, refusal, save, table

NAMES = np.array(["a", "b", "c", "d", "e"])
OF_CLUSTER = [["red", "round"], ["round"], []]


def tagged(rows=1_200, seed=0):
    """Each tag is a noisy half-space. The last is rare."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 8))
    return X, X[:, :5] + 0.3 * rng.standard_normal((rows, 5)) > [0, 0.3, 0.6, 1, 1.7]


def as_lists(T):
    return [NAMES[row].tolist() for row in T]


def as_matrix(column):
    return np.array([np.isin(NAMES, row or []) for row in column.to_pylist()])


def labelled(X, tags, count):
    label = [row if place < count else None for place, row in enumerate(tags)]
    return pa.table({"id": np.arange(len(X)), "features": lists(X), "label": label})


def in_clusters(count=12):
    X, kind, _ = clusters()
    tags = [OF_CLUSTER[each] for each in kind]
    return labelled(X, tags, count), tags


@pytest.fixture(scope="module")
def result():
    X, T = tagged()
    with sslspark.run(labelled(X, as_lists(T), 150), top=0) as found:
        yield found


@pytest.fixture(scope="module")
def truth():
    return pa.table({"id": np.arange(1_200), "truth": as_lists(tagged()[1])})


def test_chances_are_calibrated_and_rival_a_regression_for_each_tag(result):
    (X, T), rows = tagged(), result.to_arrow()
    said = as_matrix(rows["prediction"])
    peer = [LogisticRegression().fit(X[:150], tag[:150]).predict(X[150:]) for tag in T.T]
    ours, theirs = (
        f1_score(T[150:], each, average="micro") for each in (said[150:], np.array(peer).T)
    )
    assert (said[:150] == T[:150]).all()
    assert ours > theirs - 0.02

    by_tag = [{s["label"]: s["score"] for s in row} for row in rows["scores"].to_pylist()[150:]]
    chances = np.array([[row[name] for name in NAMES] for row in by_tag])
    gaps = np.bincount((chances.ravel() * 9.99).astype(int), (chances - T[150:]).ravel())
    assert np.abs(gaps).sum() / chances.size < 0.03
    exact = (said == T)[150:].all(axis=1).mean()
    assert rows["confidence"].to_numpy()[150:].mean() == pytest.approx(exact, abs=0.1)


def test_evaluate_agrees_with_scikit_learn(result, truth):
    T, said = tagged()[1][150:], as_matrix(result.to_arrow()["prediction"])[150:]
    found = sslspark.evaluate(result, truth)
    for average in ("micro", "macro"):
        assert found[f"{average}_f1"] == pytest.approx(f1_score(T, said, average=average))
    assert [tag["f1"] for tag in found["tags"]] == pytest.approx(f1_score(T, said, average=None))
    assert found["accuracy"] == pytest.approx((said == T).all(axis=1).mean())


def test_new_rows_are_tagged_as_well_as_the_runs_own(result, truth):
    X, T = tagged(600, seed=1)
    with sslspark.predict(result, X) as new:
        score = f1_score(T, as_matrix(new.to_arrow()["prediction"]), average="micro")
    assert score > sslspark.evaluate(result, truth)["micro_f1"] - 0.04


def test_certify_promises_the_precision_of_the_tags_that_pass(result, truth):
    found = sslspark.certify(result, truth[:600], accuracy=0.9)
    rows = zip(result.to_arrow()["scores"].to_pylist(), truth["truth"].to_pylist(), strict=True)
    passing = [
        entry["label"] in tags
        for entries, tags in list(rows)[150:]
        for entry in entries
        if entry["score"] >= found["threshold"]
    ]
    assert len(passing) == found["rows"] > 500
    assert np.mean(passing) >= 0.9
    assert sslspark.certify(result, truth[:170], accuracy=0.99)["threshold"] is None


def test_a_promise_holds_where_a_rows_tags_are_wrong_together():
    """A binomial test of the 4 x 100 tags would pass in one of five of these samples."""
    rng, levels = np.random.default_rng(0), promise.Levels(*np.ones((5, 1)))

    def passes(wrong_share):
        wrong, said = 4 * (rng.random((1, 100)) < wrong_share), np.full((1, 100), 4)
        return bool(promise.promise_by_rows(levels, said, wrong, np.array([4]), 100, 0.8, 0.05))

    assert np.mean([passes(0.2) for _ in range(400)]) <= 0.05
    assert np.mean([passes(0.03) for _ in range(50)]) >= 0.9


def test_test_rows_measure_the_run_and_change_no_prediction(result, truth):
    with sslspark.propagate(result, test=truth[150:450]) as tested:
        assert tested.to_arrow()["prediction"] == result.to_arrow()["prediction"]
        found = sslspark.evaluate(tested)
        assert tested.manifest["on_random"]["micro_f1"] == pytest.approx(found["micro_f1"])
        assert tested.manifest["accuracy"]["estimate"] == pytest.approx(found["accuracy"])


@pytest.mark.parametrize("sampled", [10_000, 12])
def test_audit_finds_a_forgotten_tag_even_beyond_the_sample(sampled, monkeypatch):
    monkeypatch.setattr("sslspark.evidence.plan.SAMPLE_LABELS", sampled)
    monkeypatch.setattr("sslspark.evidence.plan.SAMPLE_ROWS", sampled)
    _, tags = in_clusters()
    tags[3] = ["round"]
    with sslspark.run(labelled(clusters()[0], tags, 60)) as found:
        first = sslspark.audit(found, n=3).rows.to_pylist()[0]
    assert (first["id"], first["given"], first["suggested"]) == (3, "round", "red; round")


def test_the_commands_on_either_runtime(where, tmp_path, out):
    rows, tags = in_clusters()
    source = save(tmp_path / "in.parquet", rows)
    truth = save(tmp_path / "truth.parquet", {"id": np.arange(40, 90), "truth": tags[40:]})
    facts = command(where, "run", source, out, "--test", truth).facts
    assert (facts["task"], facts["classes"]) == ("tags", ["red", "round"])
    assert predictions(out) == tags
    assert command(where, "evaluate", out).facts["micro_f1"] == 1
    assert command(where, "certify", out, "--accuracy", 0.6).facts["rows"] == 78


def test_the_rest_of_the_loop(tmp_path, out):
    rows, _ = in_clusters()
    command(None, "run", save(tmp_path / "in.parquet", rows), out)
    assert command(None, "check", out).status == 0
    assert command(None, "explain", out, 87).answer[0].startswith("id 87: red; round, ")
    assert {row % 3 for row in sslspark.suggest(out, 9, find="red").rows["id"].to_pylist()} == {0}
    assert sslspark.labels(out, only="round").rows["given"].to_pylist() == [
        *["red; round"] * 4,
        *["round"] * 4,
    ]

    X, _, _ = clusters(30, seed=1)
    more = labelled(X, [None, None, ["blue"]] * 10, 3).set_column(
        0, "id", pa.array(np.arange(90, 120))
    )
    command(None, "add", out, save(tmp_path / "more.parquet", more))
    command(None, "propagate", out, "--rename", "red=warm", "--rename", "blue=")
    assert predictions(out) == [["round", "warm"], ["round"], []] * 40
    assert load(out).column_names == ["id", "label", "prediction", "confidence", "scores", "status"]


def test_what_has_no_meaning_for_tags_is_refused(tmp_path, out):
    source = save(tmp_path / "in.parquet", in_clusters()[0])
    for options in (["--open"], ["--priors", "uniform"], ["--guesses", source]):
        assert options[0] in refusal(None, "run", source, out, *options)
    assert "--task tags" in refusal(None, "run", source, out, "--task", "classes")
    same = save(tmp_path / "same.parquet", table(*clusters(), label=[["a", "b"]] * 5 + [None] * 85))
    assert "differ" in refusal(None, "run", same, out)


def test_a_session_takes_tags_and_spreads_them(out):
    rows, tags = in_clusters(0)
    with sslspark.knn_graph(rows) as graph, sslspark.Session(graph, out, task="tags") as session:
        assert session.to_arrow()["prediction"].null_count == 90
        session.label({0: ["round", "red"], 1: "round", 2: [], 3: "red; round", 4: "?", 5: "-"})
        assert (session.task, session.classes) == ("tags", ["red", "round"])
        session.label({7: ["round"]})
        assert session.to_arrow()["prediction"].to_pylist() == tags
        assert set(session.suggest(20).rows["suggested"].to_pylist()) >= {"red; round", "-"}
        assert session.suggest(1, find="red").rows["id"][0].as_py() % 3 == 0
        session.label({8: ["blue"]})
        session.undo()
        with pytest.raises(sslspark.InputError, match="'Round'"):
            session.label({8: ["Round"]})
    assert predictions(out) == tags


def test_a_tag_with_no_example_is_found_by_its_name(tmp_path):
    texts, topics = map(np.array, tiny_model.messages(300))
    unseen = max(set(topics))
    is_known = (np.arange(300) < 60) & (topics != unseen)
    label = [[str(topic)] if known else None for topic, known in zip(topics, is_known, strict=True)]
    rows, model = pa.table({"text": texts, "label": label}), tiny_model.write(tmp_path / "model")
    options = {"task": "tags", "classes": sorted(set(topics)), "top": 0, "probabilities": True}
    with sslspark.run(rows, text_col="text", model=model, **options) as found:
        chances = np.stack(found.to_pandas()["probabilities"])[:, found.classes.index(unseen)]
    assert roc_auc_score(topics == unseen, chances) > 0.9


def test_empty_lists_may_be_said_to_be_unlabelled(caplog):
    rows, tags = in_clusters()
    rows = rows.set_column(2, "label", pa.array([t if i < 12 else [] for i, t in enumerate(tags)]))
    with sslspark.run(rows) as every, sslspark.run(rows, unlabeled="[]") as few:
        assert (every.manifest["labeled"], few.manifest["labeled"]) == (90, 8)
    assert caplog.text.count("an empty list means no tag") == 1


@pytest.mark.parametrize("method", ["auto", "harmonic"])
@pytest.mark.parametrize("kinds", [3, 14])
def test_one_example_of_each_tag_is_enough(kinds, method):
    kind = np.arange(kinds * 20) % kinds
    X = 4 * np.eye(kinds)[kind] + 0.3 * np.random.default_rng(0).standard_normal((len(kind), kinds))
    tags = [[int(each)] for each in kind]
    with sslspark.run(labelled(X, tags, kinds), task="tags", method=method) as found:
        assert found.to_arrow()["prediction"].to_pylist() == tags


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_harmonic_method_on_clusters_that_touch():
    kind = np.arange(300) % 3
    X = 5 * np.eye(4)[kind] + np.random.default_rng(1).standard_normal((300, 4))
    tags = [OF_CLUSTER[each] for each in kind]
    with sslspark.run(labelled(X, tags, 12), method="harmonic") as found:
        said = found.to_arrow()["prediction"].to_pylist()
    assert sum(map(list.__eq__, said, tags)) > 290


def test_a_copy_of_a_labelled_row_gets_its_tags():
    rng = np.random.default_rng(0)
    X, T = np.tile(rng.standard_normal((30, 4)), (2, 1)), np.tile(rng.random((30, 5)) < 0.3, (2, 1))
    with sslspark.run(labelled(X, as_lists(T), 30)) as found:
        assert found.to_arrow()["prediction"].to_pylist() == as_lists(T)


def test_new_rows_may_have_very_many_tags_and_their_own():
    X, kind, _ = clusters()
    tags = [list(range(each, 40 + each)) for each in kind]
    with (
        sslspark.run(labelled(X, tags, 12), method="spreading") as found,
        sslspark.predict(found, labelled(X + 0.01, [[99], *tags[1:]], 1)) as new,
    ):
        assert new.to_arrow()["prediction"].to_pylist() == [[99], *tags[1:]]
        assert new.manifest["shares"][-1] == 1 / len(X)


@pytest.mark.parametrize("form", ["export", "csv", "xlsx"])
def test_a_tag_with_a_separator_in_it_is_read_back_whole(tmp_path, out, form):
    given = [["a; b", "c"], ["a; b"], ["c", "x|y"], ["p, q"], ["c", "d"], ['say "e;f"'], ["d"]]
    rows = table(*clusters(), label=None)
    path = tmp_path / ("rows.xlsx" if form == "xlsx" else "rows.csv")
    if form == "export":
        export.write(pa.table({"id": range(7), "given": given}), "id", path)
    else:
        sslspark.run(rows, out, labels=pa.table({"id": range(7), "label": given}))
        command(None, "labels", out, path)
    with sslspark.run(rows, labels=path, label_col="given", task="tags") as found:
        assert found.to_arrow()["prediction"][:7].to_pylist() == given


def test_an_exported_table_tells_no_tag_from_no_answer(tmp_path):
    rows = pa.table({"id": [0, 1, 2, 3], "label": [["a", "b"], [], None, ["b"]]})
    export.write(rows, "id", path := tmp_path / "rows.csv")
    with sslspark.run(table(*clusters(), label=None), labels=path, task="tags") as found:
        assert found.to_arrow()["label"][:4].to_pylist() == rows["label"].to_pylist()
