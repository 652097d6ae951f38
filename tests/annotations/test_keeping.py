"""No label is lost, or moved to another row."""

import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sslspark
from sslspark.store.local import LocalLocation

from support import clusters, command, load, predictions, refusal, save, table

X, TRUTH, KNOWN = clusters()
CLASSES = ["ant", "bee", "cat"]
NAMES = np.array(CLASSES)[TRUTH]
OWN = dict(enumerate(NAMES[:6].tolist()))


@pytest.fixture
def features(tmp_path):
    return save(tmp_path / "in.parquet", table(X, NAMES, KNOWN))


def sheet(path, answers):
    pd.DataFrame(answers.items(), columns=["id", "label"]).to_csv(path, index=False)
    return path


def answer(path, labels):
    rows = pd.read_csv(path, encoding="utf-8-sig")
    rows.assign(label=labels(rows)).to_csv(path, index=False)
    return rows


def labelled(out):
    rows = load(out).select(["id", "label"]).drop_null()
    return dict(zip(*rows.to_pydict().values(), strict=True))


def test_a_run_goes_on_with_its_labels_and_options(features, tmp_path, out):
    command(None, "graph", features, tmp_path / "graph")
    options = ["--mu", 1, "--priors", "ant=.5,bee=.3,cat=.2", "--classes", "ant,bee,cat,dog"]
    command(None, "propagate", tmp_path / "graph", out, *options)

    def settings(*more):
        used = command(None, "propagate", out, *more).facts["settings"]
        return used["method"], used["alpha"], used["priors"]["ant"], used["classes"][-1]

    assert settings("--labels", sheet(tmp_path / "a", {9: "ant"})) == ("spreading", 0.5, 0.5, "dog")
    assert settings("--alpha", 0.7) == ("spreading", 0.7, 0.5, "dog")
    assert settings("--method", "harmonic") == ("harmonic", 0.99, 0.5, "dog")
    assert "--classes" in refusal(
        None, "propagate", out, "--labels", sheet(tmp_path / "b", {8: "elk"})
    )
    assert labelled(out) == OWN | {9: "ant"}


def test_a_graph_alone_needs_an_output(features, tmp_path):
    command(None, "graph", features, tmp_path / "graph")
    assert "GRAPH OUT" in refusal(None, "propagate", tmp_path / "graph")


def test_a_fresh_start_drops_no_label_unasked(where, features, tmp_path, out):
    command(None, "run", features, out, "--labels", sheet(tmp_path / "a", {9: "ant", 10: "bee"}))
    again = ["run", features, out, "--overwrite"]
    message = refusal(where, *again, "--labels", sheet(tmp_path / "b", {9: "cat"}))
    assert all(words in message for words in ("drop 1 ", "id 10", f"--labels {out}", "--discard"))
    command(where, *again, "--labels", out)
    assert labelled(out) == OWN | {9: "ant", 10: "bee"}
    command(None, *again, "--discard-labels")
    assert labelled(out) == OWN


def test_an_old_sheet_does_not_undo_a_later_correction(features, tmp_path, out):
    first, fix = sheet(tmp_path / "a", {9: "bee"}), sheet(tmp_path / "b", {9: "ant"})
    again = ["run", features, out, "--overwrite", "--labels", first]
    command(None, *again, "--labels", fix)
    assert "--discard-labels" in refusal(None, *again)
    sources = command(None, *again, "--labels", fix).facts["sources"]
    assert [source["name"] for source in sources] == ["column 'label'", str(first), str(fix)]


def test_writing_a_result_drops_no_label_unasked(features, out):
    first = sslspark.run(features)
    sslspark.propagate(first, pa.table({"id": [9], "label": ["ant"]})).write(out)
    for overwrite in (
        (lambda: first.write(out, True)),
        (lambda: sslspark.propagate(first, out=out, overwrite=True)),
    ):
        with pytest.raises(sslspark.InputError, match="would drop 1"):
            overwrite()
    first.write(out, overwrite=True, discard_labels=True)
    assert labelled(out) == OWN


def test_a_label_whose_row_has_not_come_yet_is_kept_for_it(features, tmp_path, out):
    early = save(tmp_path / "early.parquet", table(X, NAMES, KNOWN)[:60])
    command(None, "run", early, out, "--labels", sheet(tmp_path / "a", {9: "ant", 80: "cat"}))
    command(None, "propagate", out)
    command(None, "run", features, out, "--overwrite", "--labels", out)
    assert labelled(out) == OWN | {9: "ant", 80: "cat"}


@pytest.mark.parametrize("how", [[], ["--random"]])
def test_a_skipped_row_is_not_suggested_again(features, tmp_path, out, how):
    command(None, "run", features, out)
    skipped = dict.fromkeys(range(5, 87), "?")
    facts = command(None, "propagate", out, "--labels", sheet(tmp_path / "a", skipped)).facts
    assert (facts["labeled"], facts["skipped"], facts["classes"]) == (5, 82, CLASSES)
    command(None, "suggest", out, tmp_path / "b", *how)
    assert sorted(pd.read_csv(tmp_path / "b")["id"]) == [87, 88, 89]


@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_a_sheet_is_replaced_only_once_its_answers_are_taken_in(features, tmp_path, out, name):
    path = tmp_path / name
    command(None, "run", features, out)
    command(None, "suggest", out, path, "-n", 3)
    command(None, "suggest", out, path, "-n", 3, "--overwrite")
    rows = pd.read_csv(path) if name.endswith("csv") else pd.read_excel(path)
    rows["label"] = rows["suggested"]
    rows.to_csv(path, index=False) if name.endswith("csv") else rows.to_excel(path, index=False)
    for writer in "suggest", "audit", "report":
        assert "has 3" in refusal(None, writer, out, path, "--overwrite")
    command(None, "propagate", out, "--labels", path)
    command(None, "suggest", out, path, "--overwrite")


def test_a_sheet_that_cannot_be_read_is_not_replaced(features, tmp_path, out):
    command(None, "run", features, out)
    (tmp_path / "a.csv").write_bytes("id,label\n7,café\n".encode("cp1252"))
    assert "cannot be read" in refusal(None, "suggest", out, tmp_path / "a.csv", "--overwrite")


@pytest.fixture
def numbered(tmp_path, out):
    """A run over numbered rows, from a sheet. Column `n` is what the number was."""
    save(tmp_path / "in/b.parquet", table(X, TRUTH, KNOWN, id=None, label=None, n=range(90)))
    lines = command(None, "graph", tmp_path / "in", tmp_path / "graph").lines
    assert "numbered from 0" in lines[0]
    command(None, "suggest", tmp_path / "graph", tmp_path / "a.csv", "-n", 9)
    rows = answer(tmp_path / "a.csv", lambda rows: NAMES[rows["n"]])
    command(None, "propagate", tmp_path / "graph", out, "--labels", tmp_path / "a.csv")
    return sorted(rows["n"])


@pytest.mark.parametrize("source", ["a.csv", "out"])
def test_labels_follow_numbered_rows_that_have_moved(where, numbered, tmp_path, out, source):
    save(
        tmp_path / "in/a.parquet",
        table(X[:1] + 0.1, TRUTH[:1], KNOWN[:1], id=None, label=None, n=[90]),
    )
    command(where, "run", tmp_path / "in", out, "--overwrite", "--labels", tmp_path / source)
    rows = load(out, "n").to_pandas()
    assert rows["n"][rows["status"] == "labeled"].tolist() == numbered
    assert rows["prediction"][:90].tolist() == NAMES.tolist()


def test_labels_of_numbered_rows_that_are_gone_are_refused(numbered, tmp_path):
    rows = table(X, TRUTH, KNOWN, id=None, label=None, n=range(90))
    path = save(tmp_path / "fewer", rows.filter(np.arange(90) != numbered[0]))
    job = ["run", path, tmp_path / "new", "--labels", tmp_path / "a.csv"]
    assert f"row {numbered[0]}, are for features that no row has" in refusal(None, *job)
    assert command(None, *job, "--discard-labels").facts["labeled"] == 8


def test_a_folder_with_a_graph_and_its_run_can_move_and_so_can_the_run(features, tmp_path):
    command(None, "graph", features, tmp_path / "old/graphs/a")
    command(None, "propagate", tmp_path / "old/graphs/a", tmp_path / "old/runs/b")
    shutil.move(tmp_path / "old", tmp_path / "new")
    command(None, "propagate", tmp_path / "new/runs/b")
    shutil.move(tmp_path / "new/runs/b", tmp_path / "alone")
    assert command(None, "propagate", tmp_path / "alone").facts["labeled"] == 6


def test_a_named_label_column_must_exist_somewhere(features, tmp_path, out):
    (tmp_path / "a.csv").write_text("id,Label\n9,ant\n")
    job = ["run", features, out, "--labels", tmp_path / "a.csv", "--label-col"]
    assert "'lable'" in refusal(None, *job, "lable")
    command(None, "graph", features, tmp_path / "graph", "--label-col", "lable")
    assert "'lable'" in refusal(
        None, "propagate", tmp_path / "graph", out, "--labels", tmp_path / "a.csv"
    )


def test_predict_keeps_the_labels_of_new_rows_and_of_any_copy(where, tmp_path, out):
    rows = np.r_[:90, 50, 50]
    names = np.r_[NAMES, ["ant", "ant"]]
    command(
        None, "run", save(tmp_path / "in", table(X[rows], names, np.r_[KNOWN, False, True])), out
    )
    assert predictions(out)[50] == "ant"
    new = table(X[[7, 7, 7, 50]], np.array(["cat", "dog", "", ""]), np.arange(4) < 2)
    command(where, "predict", out, save(tmp_path / "new.parquet", new), tmp_path / "new")
    assert predictions(tmp_path / "new") == ["cat", "dog", "bee", "ant"]
    assert load(tmp_path / "new")["status"].to_pylist() == ["labeled"] * 2 + ["predicted"] * 2


def test_a_sheet_shows_features_that_are_columns(tmp_path, out):
    columns = {f"x{j}": X[:, j] for j in range(6)}
    path = save(tmp_path / "in", table(X, NAMES, KNOWN, features=None, **columns))
    rows = sslspark.suggest(sslspark.run(path, features_col="x*", metric="cosine"), 4).to_pandas()
    np.testing.assert_array_equal(rows[list(columns)], X[rows["id"]])


@pytest.mark.parametrize(("column", "options"), [("label", []), ("y", ["--label-col", "y"])])
def test_a_label_column_that_add_brings_does_not_start_the_run_afresh(
    tmp_path, out, column, options
):
    bare = save(tmp_path / "old", table(X, NAMES, KNOWN, label=None)[:60])
    command(None, "run", bare, out, "--labels", sheet(tmp_path / "a", OWN))
    new = table(X, NAMES, np.arange(90) == 70)[60:].rename_columns(["id", "features", column])
    command(None, "add", out, save(tmp_path / "new", new), *options)
    command(None, "propagate", out, tmp_path / "other")
    command(None, "propagate", out, "--labels", sheet(tmp_path / "b", {70: "cat"}))
    command(None, "add", out, tmp_path / "new", *options)  # a retry, after the correction
    assert labelled(out) == OWN | {70: "cat"}
    command(None, "propagate", tmp_path / "other")  # whose graph the retry has not taken away
    assert labelled(tmp_path / "other") == OWN | {70: "bee"}


def test_a_result_whose_folder_was_replaced_is_refused(features, tmp_path, out):
    stale = sslspark.run(features, out)
    sslspark.propagate(stale, sheet(tmp_path / "a", {9: "dog"}), out=out)
    for use in (lambda: sslspark.predict(stale, X)), (lambda: stale.write(tmp_path / "copy")):
        with pytest.raises(sslspark.InputError, match="has been replaced"):
            use()


def test_a_small_batch_is_read_as_the_runs_many_classes_are():
    X, truth, _ = clusters(180)
    names = np.array(["none", *(f"kind {number}" for number in range(59))])[np.arange(180) % 60]
    result = sslspark.run(table(X, names, np.arange(180) < 120), method="spreading")
    batch = table(X[:4], np.array(["none"] * 3 + ["kind 1"]), truth[:4] >= 0)
    assert sslspark.predict(result, batch).facts.labeled == 4


def test_a_new_class_can_turn_numbers_into_text(tmp_path, out):
    bare = save(tmp_path / "in", table(X, TRUTH, KNOWN, label=None))
    command(None, "run", bare, out, "--labels", sheet(tmp_path / "a", {0: 1, 1: 2}))
    more = ["propagate", out, "--labels", sheet(tmp_path / "b", {2: "other"})]
    assert "--new-class" in refusal(None, *more)
    assert command(None, *more, "--new-class", "other").facts["classes"] == ["1", "2", "other"]


def test_a_runs_table_can_give_its_predictions_as_labels(features, tmp_path, out):
    command(None, "run", features, out)
    job = ["run", features, tmp_path / "again", "--labels", out, "--label-col", "prediction"]
    assert command(None, *job).facts["labeled"] == 90


def test_a_label_on_an_invalid_numbered_row_stays_there_or_is_refused(tmp_path, out):
    broken = np.where(np.arange(90)[:, None] == 7, np.nan, X)
    save(tmp_path / "in/b.parquet", table(broken, NAMES, KNOWN, id=None))
    job = ["run", tmp_path / "in", out, "--skip-invalid", "--overwrite", "--labels"]
    command(None, *job, sheet(tmp_path / "a", {7: "cat"}))
    command(None, *job, out)
    save(tmp_path / "in/a.parquet", table(X[:1] + 1, NAMES[:1], ~KNOWN[:1], id=None))
    assert "row 7" in refusal(None, *job, out)


def test_answers_under_a_very_long_header_are_not_replaced(features, tmp_path, out):
    command(None, "run", features, out)
    (tmp_path / "a.csv").write_text(f"id,{'x' * 5000},label\n7,,ant\n")
    assert "has 1" in refusal(None, "suggest", out, tmp_path / "a.csv", "--overwrite")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(4))
def test_random_commands_agree_with_a_dictionary(features, tmp_path, out, seed, monkeypatch):
    """Rows 0 to 2 keep their labels, so that there are always classes."""
    rng, path = np.random.default_rng(seed), tmp_path / "sheet.csv"
    quick = ["--alpha", 0.5]
    command(None, "run", features, out, *quick)
    answers = {}  # all that sheets have said since the last fresh start

    def expected(answers):
        return {id_: label for id_, label in (OWN | answers).items() if label != "?"}

    def dying(method, steps):
        def wrapped(*arguments):
            steps[0] -= 1
            if steps[0] < 0:
                raise Killed
            return method(*arguments)

        return wrapped

    for action in rng.choice(["add", "add", "kill", "afresh", "keep", "discard"], 14):
        ids = rng.choice(range(3, 14), 3, replace=False).tolist()
        batch = dict(zip(ids, rng.choice([*CLASSES, "?"], 3).tolist(), strict=True))
        add = ["propagate", out, "--labels", sheet(path, batch)]
        afresh = ["run", features, out, "--overwrite", *quick]
        if action == "kill":
            with monkeypatch.context() as patch, suppress(Killed):
                steps = [rng.integers(30)]
                for name in "write", "delete", "move_to", "copy_to", "exchange":
                    patch.setattr(LocalLocation, name, dying(getattr(LocalLocation, name), steps))
                command(None, *add)
            assert labelled(out) in (expected(answers), expected(answers | batch))
        if action in ("add", "kill"):
            command(None, *add)
            answers |= batch
        elif action == "keep":
            command(None, *afresh, "--labels", out)
        elif action == "afresh" and expected(answers) != OWN:
            assert "--discard-labels" in refusal(None, *afresh)
        else:
            command(None, *afresh, *["--discard-labels"] * (action == "discard"))
            answers = {}
        assert labelled(out) == expected(answers)
