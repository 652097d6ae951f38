"""The labelling loop through the commands, with awkward ids and labels."""

import csv
import shutil

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from support import cloud, clusters, command, load, predictions, refusal, save, table

X, TRUTH, KNOWN = clusters()
NAMES = np.array(["-1", "+1", "<b>$x$</b>"])[TRUTH]
IDS = np.arange(90) + 10**17


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill(path, answer):
    rows = read(path)
    with path.open("w", newline="") as file:
        sheet = csv.DictWriter(file, list(rows[0]), delimiter=";")
        sheet.writeheader()
        sheet.writerows(row | {"kind": answer(row)} for row in rows)


@pytest.fixture(scope="module")
def finished(where, tmp_path_factory):
    """A run in which no label reaches the third cluster."""
    folder = tmp_path_factory.mktemp("loop")
    rows = table(X, NAMES, KNOWN & (TRUTH < 2), id=IDS, **{"=text": ["=1+1\n@x"] * 90})
    rows = rows.rename_columns(["row.key", "features", "kind", "=text"])
    command(
        where,
        "run",
        save(folder / "in", rows),
        folder / "out",
        "--id-col",
        "row.key",
        "--label-col",
        "kind",
    )
    return folder / "out"


@pytest.mark.portable
def test_a_sheet_goes_out_and_comes_back(where, finished, tmp_path, out):
    shutil.copytree(finished, out)
    sheet, edges = tmp_path / "next.csv", sorted((out / "_graph/edges").iterdir())
    command(where, "suggest", out, sheet, "-n", 6)
    rows = read(sheet)
    assert list(rows[0]) == ["row.key", "'=text", "suggested", "row_role", "kind"]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert rows[0]["suggested"] == ""  # the unreached cluster comes first
    assert "--overwrite" in refusal(where, "suggest", out, sheet)
    assert "beside" in refusal(where, "suggest", out, out / "next.csv")

    fill(sheet, lambda row: row["suggested"] or NAMES[2])
    facts = command(where, "propagate", out, "--labels", sheet).facts
    assert (facts["labeled"], facts["unreached"]) == (10, 0)
    assert predictions(out, "row.key") == NAMES.tolist()
    assert sorted((out / "_graph/edges").iterdir()) == edges
    assert "neighbours" not in facts["seconds"]


def test_a_random_sheet_is_a_test_set(where, finished, tmp_path):
    command(where, "suggest", finished, tmp_path / "test.csv", "--random", "-n", 500)
    assert {row["suggested"] for row in read(tmp_path / "test.csv")} == {""}
    fill(tmp_path / "test.csv", lambda row: NAMES[int(row["row.key"][1:]) - 10**17])
    figures = command(where, "evaluate", finished, "--truth", tmp_path / "test.csv").facts
    assert (figures["rows"], figures["unreached"], figures["accuracy"]) == (86, 30, 56 / 86)


@pytest.mark.portable
@pytest.mark.usefixtures("in_stages")
def test_predict(where, finished, tmp_path, out):
    new, truth, _ = clusters(30, seed=1)
    new[0], new[1] = 500, np.nan
    rows = table(new, truth, truth < 0, label=None).rename_columns(["row.key", "features"])
    command(where, "predict", finished, save(tmp_path / "new", rows), out, "--skip-invalid")
    assert predictions(out, "row.key")[2:] == [
        name if c < 2 else None for name, c in zip(NAMES[2:30], truth[2:], strict=True)
    ]
    assert load(out, "row.key")["status"].to_pylist()[:4] == [
        "unreached",
        "invalid",
        "unreached",
        "predicted",
    ]
    assert "something else" in refusal(
        where, "predict", finished, tmp_path / "new", finished, "--overwrite"
    )


@pytest.mark.portable
def test_a_label_is_not_markup(where, tmp_path, out):
    command(where, "run", save(tmp_path / "in", table(X, NAMES, KNOWN)), out)
    command(where, "report", out, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert r"\u003cb>$x$\u003c/b>" in page
    assert NAMES[2] not in page
    assert "default-src 'none'" in page


def test_evaluate_agrees_with_scikit_learn_and_the_gate_passes(where, tmp_path, out):
    X, truth, known = cloud(400)
    path = save(tmp_path / "in", table(X, truth, known, truth=truth))
    command(where, "run", path, out)
    figures, rows = (
        command(where, "evaluate", out, "--truth", path).facts,
        load(out).to_pandas()[~known],
    )
    right, confusion = rows.truth == rows.prediction, confusion_matrix(rows.truth, rows.prediction)
    assert figures["accuracy_interval"][0] < figures["accuracy"] == pytest.approx(right.mean())
    assert figures["macro_f1"] == pytest.approx(
        f1_score(rows.truth, rows.prediction, average="macro")
    )
    assert [c["precision"] for c in figures["classes"]] == pytest.approx(
        confusion.diagonal() / confusion.sum(axis=0)
    )
    assert figures["confusions"][0]["rows"] == (confusion * (1 - np.eye(3))).max()
    for level in figures["thresholds"]:
        assert level["rows"] == np.sum(rows.confidence >= level["confidence"])
    assert command(where, "check", out).status == 0


def test_the_gate_fails_on_unreached_rows(where, finished):
    assert command(where, "check", finished, "--max-unreached", 0.3).status == 1


def test_the_loop_on_an_edge_list(where, tmp_path, out):
    src, dst = np.nonzero(np.triu(np.kron(np.eye(2), np.ones((10, 10))), 1))
    edges = save(tmp_path / "edges", {"src": np.r_[src, 9], "dst": np.r_[dst, 19]})
    labels = save(tmp_path / "labels", {"id": [0, 1, 2, 3, 10, 11, 12], "label": list("aaabbbb")})
    command(where, "propagate", edges, out, "--labels", labels)
    command(where, "audit", out, tmp_path / "audit.csv", "-n", 2)
    worst = read(tmp_path / "audit.csv")[0]
    assert (worst["id"], worst["given"], worst["suggested"], worst["label"]) == ("3", "b", "a", "")
    assert command(where, "suggest", out, tmp_path / "next.csv", "-n", 2).facts["rows"] == 2
    command(where, "report", out, tmp_path / "page.html")
    assert "edge list" in refusal(where, "predict", out, edges, tmp_path / "new")


def test_suggest_is_told_what_means_unlabelled_in_a_graph(where, tmp_path, caplog):
    rows = save(tmp_path / "in", table(X, TRUTH, KNOWN, label=np.where(np.arange(90) < 4, -1, 1)))
    command(where, "graph", rows, tmp_path / "graph", "--label-col", "lable")
    assert "no column 'lable'" in caplog.text
    command(where, "graph", rows, tmp_path / "graph", "--overwrite")
    suggest = ["suggest", tmp_path / "graph", tmp_path / "next.csv", "--random"]
    assert "--unlabeled -1" in refusal(where, *suggest)
    command(where, *suggest, "--unlabeled", -1)
    assert sorted(row["id"] for row in read(tmp_path / "next.csv")) == ["0", "1", "2", "3"]


def test_a_cold_start_and_a_graph_that_was_built_again(where, tmp_path, features, out):
    bare = save(
        tmp_path / "bare", table(X, TRUTH, KNOWN, label=None, id=[f"{i:03}" for i in range(90)])
    )
    command(where, "graph", bare, tmp_path / "graph")
    command(where, "suggest", tmp_path / "graph", tmp_path / "first.csv", "-n", 3)
    ids = [row["id"] for row in read(tmp_path / "first.csv")]
    assert sorted(TRUTH[int(i)] for i in ids) == [0, 1, 2]

    labels = save(tmp_path / "labels", {"id": ids, "label": TRUTH[list(map(int, ids))]})
    command(where, "propagate", tmp_path / "graph", out, "--labels", labels)
    assert predictions(out) == TRUTH.tolist()
    assert not (out / "_graph").exists()
    command(where, "graph", features, tmp_path / "graph", "--overwrite")
    assert "built again" in refusal(where, "suggest", out, tmp_path / "next.csv")
