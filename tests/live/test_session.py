"""A run that is held open: what it keeps, what it refuses, and how near its live answers are."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits

import sslspark
from sslspark.live.background import Background
from sslspark.model import writing

from support import (
    cloud,
    clusters,
    command,
    dense_affinity,
    dense_scores,
    load,
    normalised,
    predictions,
    refusal,
    save,
    scores_of,
    table,
)

X, TRUTH, KNOWN = clusters()
NAMES = np.array(["ant", "bee", "cat"])[TRUTH]


@pytest.fixture
def no_refits(monkeypatch):
    """So that what is seen is the live update alone."""
    monkeypatch.setattr(Background, "request", lambda self: None)


@pytest.fixture
def source(tmp_path):
    return save(tmp_path / "in.parquet", table(X, NAMES, KNOWN))


@pytest.fixture
def run(source, out):
    sslspark.run(source, out)
    return out


def labelled(rows):
    rows = rows.to_pandas() if isinstance(rows, pa.Table) else rows
    return dict(rows.loc[rows["status"] == "labeled", ["id", "label"]].to_numpy())


def test_with_no_new_label_the_answers_are_the_saved_ones(run):
    with sslspark.Session(run) as session:
        live = session.to_arrow()
    saved = load(run)
    assert live.schema == saved.schema
    assert live.drop_columns(["confidence", "scores", "novelty"]) == saved.drop_columns(
        ["confidence", "scores", "novelty"]
    )
    np.testing.assert_allclose(live["confidence"], saved["confidence"], atol=1e-4)


@pytest.mark.usefixtures("no_refits")
def test_live_spreading_is_the_dense_solve(out):
    points, truth, known = cloud()
    with sslspark.Session(sslspark.knn_graph(points), out, alpha=0.9, top=0) as session:
        for row in np.flatnonzero(known):
            session.label({row: truth[row]})
        live = scores_of(session.to_arrow(), range(3))
    F = dense_scores(dense_affinity(points, 10), truth, known, "spreading", 0.9)
    np.testing.assert_allclose(live, normalised(F / F.sum(axis=0)), atol=0.05)


@pytest.mark.usefixtures("no_refits")
def test_an_undo_leaves_no_trace(out):
    sslspark.run(table(*cloud()), out)
    with sslspark.Session(out) as session:
        session.label({1: 0})
        before = session.to_arrow()
        session.label({0: "?", 2: 0, 3: 7})
        assert session.to_arrow()["prediction"] != before["prediction"]
        session.undo()
        assert session.to_arrow() == before


@pytest.mark.usefixtures("no_refits")
@pytest.mark.parametrize("method", ["auto", "harmonic"])
def test_a_correction_and_a_new_class_spread_at_once(source, out, method):
    sslspark.run(source, out, method=method)
    with sslspark.Session(out) as session:
        session.label({2: "dog", 5: "dog", 0: "?", 3: "?"})
        assert session.classes == ["bee", "dog"]
        said = session.to_arrow()["prediction"].to_pylist()
        assert said == [[None, "bee", "dog"][each] for each in TRUTH]
    assert predictions(out) == said


@pytest.mark.parametrize("patch_edges", [10**6, 4_000])
def test_one_label_at_a_time_keeps_up_with_the_saved_run(out, no_refits, patch_edges, monkeypatch):
    """The smaller patch is a sixth of the graph."""
    monkeypatch.setattr("sslspark.field.nearby.PATCH_EDGES", patch_edges)
    points, truth = load_digits(return_X_y=True)
    known = np.arange(len(truth)) < 10
    with sslspark.run(table(points, truth, known), out) as first:
        before = np.mean(first.to_arrow()["prediction"].to_numpy() == truth)
    with sslspark.Session(out) as session:
        for _ in range(40):
            (row,) = session.suggest(n=1).rows["id"].to_pylist()
            assert not known[row]
            known[row] = True
            session.label({row: truth[row]})
        live = np.mean(session.to_pandas()["prediction"] == truth)
    assert live > max(before + 0.05, np.mean(predictions(out) == truth) - 0.02)


def test_a_refit_brings_the_live_answers_to_those_of_propagate(out):
    points, truth, known = cloud(300)
    more = {row: int(truth[row]) for row in range(1, 60, 6)}
    with sslspark.run(table(points, truth, known), out, top=0) as first:
        sheet = pa.table({"id": list(more), "label": list(more.values())})
        expected = sslspark.propagate(first, sheet).to_arrow()
    with sslspark.Session(out) as session:
        session.label(more)  # so many that the answers wait for it
        live = scores_of(session.to_arrow(), range(3))
        np.testing.assert_allclose(live, scores_of(expected, range(3)), atol=1e-4)
        assert session.save().to_arrow() == expected


def test_no_label_waits_for_a_refit(run, monkeypatch):
    begun, release = threading.Event(), threading.Event()
    fit = sslspark.model.model.Model.fit

    def slow(model):
        begun.set()
        assert release.wait(60)
        return fit(model)

    monkeypatch.setattr("sslspark.model.model.Model.fit", slow)
    with sslspark.Session(run) as session:
        session.label({9: "ant"})
        assert begun.wait(60)
        session.label({2: "dog", 5: "dog"})
        assert session.to_arrow()["prediction"][8].as_py() == "dog"
        release.set()
        session._held.background.wait_while(lambda: True)
        assert session.to_arrow()["prediction"][8].as_py() == "dog"


@pytest.mark.parametrize("fails", [False, True])
def test_labels_and_undos_during_a_save_wait_for_nothing_and_are_kept(run, monkeypatch, fails):
    session, stage = sslspark.Session(run), writing.stage

    def meanwhile():
        assert session.undo() == [10]  # which the save has already taken
        session.label({2: "dog", 5: "dog"})
        session.label({12: "bee"})
        assert len(session.suggest(n=1)) == 1

    def interrupted(*arguments, **options):
        keep = stage(*arguments, **options)
        pool.submit(meanwhile).result(60)
        if fails:
            raise OSError("the disk is full")
        return keep

    session.label({9: "ant"})
    session.label({10: "bee"})
    with monkeypatch.context() as patch, ThreadPoolExecutor() as pool, suppress(OSError):
        patch.setattr(writing, "stage", interrupted)
        session.save()
    assert (10 in labelled(load(run))) != fails
    assert session.undo() == [12]
    expected = dict(enumerate(NAMES[:6])) | {2: "dog", 5: "dog", 9: "ant"}
    assert labelled(session.to_arrow()) == expected
    assert session.to_arrow()["prediction"][8].as_py() == "dog"
    session.close(save=False)
    command(None, "propagate", run)
    assert labelled(load(run)) == expected


def test_undo_takes_back_a_merge_and_reaches_past_it(run):
    before = load(run)
    with sslspark.Session(run) as session:
        session.label({9: "ant"})
        session.rename({"ant": "bee"})
        session.rename({"cat": "dog"})
        (run / "notes.txt").write_text("mine")
        session.rename({"dog": "eel"})
        session.label({12: "eel"})
        session.save()
        assert [session.undo() for _ in range(4)] == [[12], [], [], []]
        assert session.to_arrow()["prediction"].to_pylist() == list(NAMES)
        assert sslspark.labels(run).rows["given"].to_pylist().count("ant") == 3
        assert session.undo() == [9]
    (run / "notes.txt").unlink()  # which has stayed
    assert load(run)["label"] == before["label"]
    assert predictions(run) == list(NAMES)


def test_a_renaming_that_is_interrupted_at_its_end_changes_nothing(run, monkeypatch):
    with sslspark.Session(run) as session:
        session.label({9: "ant"})
        with monkeypatch.context() as patch:
            patch.setattr("sslspark.live.held.Book", Mock(side_effect=KeyboardInterrupt))
            with pytest.raises(KeyboardInterrupt):
                session.rename({"ant": "bee"})
        session.label({12: "ant"})
    assert labelled(load(run)) == dict(enumerate(NAMES[:6])) | {9: "ant", 12: "ant"}


def test_a_save_that_is_interrupted_at_its_end_can_be_followed_by_another(run, monkeypatch):
    session, stage = sslspark.Session(run), writing.stage

    def then_interrupt(*arguments, **options):
        keep = stage(*arguments, **options)
        patch.setattr("sslspark.live.held.Model.open", Mock(side_effect=KeyboardInterrupt))
        return keep

    session.label({9: "ant"})
    with monkeypatch.context() as patch:
        patch.setattr(writing, "stage", then_interrupt)
        with pytest.raises(KeyboardInterrupt):
            session.save()
    session.label({10: "bee"})
    session.close()
    assert labelled(load(run)) == dict(enumerate(NAMES[:6])) | {9: "ant", 10: "bee"}


def test_the_label_of_an_id_with_no_edges_can_be_taken_back(tmp_path, out):
    edges = save(tmp_path / "edges.parquet", {"src": [1, 3], "dst": [2, 4]})
    sslspark.propagate(edges, pa.table({"id": [0, 1, 3, 9], "label": [*"aabb"]}), out=out)
    with sslspark.Session(out) as session:
        session.label({0: "?"})
        assert labelled(session.save().to_arrow()) == {1: "a", 3: "b", 9: "b"}
        session.rename({"b": "c"})
        assert labelled(session.to_arrow()) == {1: "a", 3: "c", 9: "c"}


def test_from_no_labels_and_from_one_class(tmp_path, out):
    frame = pd.DataFrame({"features": list(X)}, index=[f"row {i}" for i in range(90)])
    with sslspark.knn_graph(frame) as graph, sslspark.Session(graph, out) as session:
        assert sorted(TRUTH[session.suggest(n=3).rows["id"]]) == [0, 1, 2]
        session.label({0: "ant"})
        rows = session.to_pandas()
        assert rows["prediction"].dropna().to_dict() == {"row 0": "ant"}
    assert labelled(load(out)) == {0: "ant"}
    assert not sslspark.check(out)["passed"]
    for arguments in ["audit", out, tmp_path / "a.csv"], ["explain", out, 1]:
        assert "no predictions yet" in refusal(None, *arguments)
    assert len(sslspark.suggest(out, n=2)) == 2

    with sslspark.Session(out) as session:
        session.label({1: "bee", 2: "cat"})
        assert session.to_arrow()["prediction"].to_pylist() == list(NAMES)
    assert predictions(out) == list(NAMES)


def test_a_script_that_begins_a_run_goes_on_with_it_the_next_time(tmp_path, out):
    sslspark.knn_graph(table(X, TRUTH, KNOWN, label=None), graph := tmp_path / "graph")
    for row in range(3):
        with sslspark.Session(graph, out) as session:
            session.label({row: row})
    assert predictions(out) == list(TRUTH)
    other = sslspark.knn_graph(X[:50])
    with pytest.raises(sslspark.InputError, match="is another"):
        sslspark.Session(other, out)


def test_one_class_is_enough_in_an_open_world(out):
    points, truth = load_digits(return_X_y=True)
    with sslspark.Session(sslspark.knn_graph(points), out, open=True) as session:
        session.label(dict.fromkeys(np.flatnonzero(truth == 0)[:10], "zero"))
        is_found = session.to_pandas()["prediction"] == "zero"
    assert np.mean(is_found == (truth == 0)) > 0.97


KILLED = """
import os, sys, sslspark
session = sslspark.Session(sys.argv[1])
session.label({9: "ant", 10: "bee"})
session.label({11: "ant"})
session.undo()
session.label({0: "?", 14: "eel"})
os.kill(os.getpid(), 9)
"""


def test_a_killed_session_loses_no_label(source, run, tmp_path, where):
    assert subprocess.run([sys.executable, "-c", KILLED, run]).returncode == -9
    kept = {row: NAMES[row] for row in (1, 2, 3, 4, 5, 9, 10)} | {14: "eel"}
    assert sslspark.check(run)["passed"]
    assert not {0, *kept} & set(sslspark.suggest(run, n=90).rows["id"].to_pylist())
    listed = sslspark.labels(run).rows.to_pydict()
    assert dict(zip(listed["id"], listed["given"], strict=True)) == kept
    assert "4 that a session" in refusal(None, "run", source, run, "--overwrite")
    with pytest.raises(sslspark.InputError, match="a session"):
        sslspark.run(source).write(run, overwrite=True)

    command(None, "run", source, tmp_path / "fresh", "--labels", run)
    assert labelled(load(tmp_path / "fresh")) == kept
    session = sslspark.Session(run)
    assert labelled(session.to_arrow()) == kept
    session.close(save=False)
    command(where, "propagate", run)
    assert labelled(load(run)) == kept
    assert not (run / "_session").exists()


def test_nothing_replaces_a_run_under_its_session(source, run):
    with sslspark.Session(run) as session:
        session.label({9: "ant"})
        assert "another is writing it" in refusal(None, "propagate", run)
        with pytest.raises(sslspark.InputError, match="another is writing it"):
            sslspark.Session(run)
        assert sslspark.explain(run, 9)["prediction"] == "ant"  # a reader takes no lock
    assert 9 in labelled(load(run))
    with pytest.raises(sslspark.InputError, match="closed"):
        session.suggest()


def test_undo_reaches_back_past_a_save(run):
    with sslspark.Session(run) as session:
        with pytest.raises(sslspark.InputError, match="has been none"):
            session.undo()
        session.label({0: "bee", 9: "ant"})
        session.save()
        session.undo()
    assert labelled(load(run)) == dict(enumerate(NAMES[:6]))


@pytest.mark.parametrize("taker", ["session", "propagate", "fresh start"])
def test_a_saved_answer_that_is_undone_is_as_if_it_was_never_given(source, run, taker):
    """As a skip its row would never be offered, and as a test row it would count as a mistake."""
    session = sslspark.Session(run)
    session.label({9: "ant", 10: "?"})
    session.label({11: "cat"}, test=True)
    session.save()
    assert (session.undo(), session.undo()) == ([11], [9, 10])
    session.close(save=False)
    if taker == "session":
        with sslspark.Session(run) as session:
            assert len(session.search(status="unanswered")) == 84
    elif taker == "propagate":
        command(None, "propagate", run)
    else:
        command(None, "run", source, run, "--labels", run, "--overwrite")
    facts = sslspark.Result.read(run).facts
    assert (facts.labeled, facts.skipped, facts.test_labels, facts.test_blanks) == (6, 0, 0, 0)


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ({9: "ant", 900: "ant"}, "none has 900"),
        ({9: "ant", "nine": "ant"}, "none has 'nine'"),
        ({9: "ant", 10: "Bee"}, "'Bee'"),
        ({9: "ant", "9": "bee"}, "given twice"),
        ([9, "ant"], "each row's id with its class"),
    ],
)
def test_a_bad_answer_is_refused_and_none_is_taken(run, answers, cause):
    with sslspark.Session(run) as session:
        with pytest.raises(sslspark.InputError, match=cause):
            session.label(answers)
        assert len(labelled(session.to_arrow())) == 6


def test_a_name_among_numbers_is_a_class_only_if_it_is_said_to_be(out):
    sslspark.run(table(X, TRUTH, KNOWN), out)
    with sslspark.Session(out) as session:
        with pytest.raises(sslspark.InputError, match="all integers"):
            session.label({2: "cat"})
        session.label({2: "cat", 5: "cat"}, new_class=["cat"])
        assert session.classes == ["0", "1", "cat"]
    assert predictions(out) == [["0", "1", "cat"][each] for each in TRUTH]


def test_test_labels_do_not_spread_and_are_not_offered(run):
    with sslspark.Session(run) as session:
        session.label({8: "ant", 11: "ant"}, test=True)
        assert session.to_arrow()["prediction"].to_pylist() == list(NAMES)
        assert not {8, 11} & set(session.suggest(n=90).rows["id"].to_pylist())
    assert sslspark.Result.read(run).manifest["test_labels"] == 2


def test_an_edge_list_with_a_label_that_has_no_edges(out):
    edges = pa.table({"src": ["a", "b", "x"], "dst": ["b", "c", "y"]})
    sslspark.propagate(edges, pa.table({"id": ["a", "x", "lone"], "label": [1, 2, 3]}), out=out)
    with sslspark.Session(out) as session:
        session.label({"x": 3})
        live = session.to_arrow().sort_by("id")["prediction"].to_pylist()
    assert live == predictions(out) == [1, 1, 1, 3, 3, 3]


def test_a_run_that_is_too_large_or_remote_is_sent_to_sheets(run, monkeypatch):
    monkeypatch.setattr("sslspark.live.held.BYTES_PER_ROW", 2**30 // 80)
    for source, memory in (run, "1G"), ("s3a://bucket/out", None):
        with pytest.raises(sslspark.InputError, match="label with sheets"):
            sslspark.Session(source, memory=memory)
    assert sslspark.propagate(run, out=run, memory="1G").facts.rows == 90
