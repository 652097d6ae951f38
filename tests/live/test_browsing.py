"""What a session shows of its rows, beside what its table and a dense solve say."""

import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sslspark
from sslspark.live.timeline import Overtaken

from messages import KIND, NAMES, ROWS, TEXTS, TRUTHS, session_on
from support import cloud, table


@pytest.fixture
def session(out):
    session = session_on(out, labels=9)
    yield session
    session.close(save=False)


@pytest.fixture
def cloudy(out, monkeypatch):
    """Its classes overlap, and no refit comes between one reading and the next."""
    monkeypatch.setattr("sslspark.live.background.Background.request", lambda self: None)
    session = sslspark.Session(sslspark.knn_graph(table(*cloud())), out)
    yield session
    session.close(save=False)


def found(session, *text, **filters):
    return session.search(*text, **filters).to_pylist()


def test_a_search_needs_every_word_in_any_case_and_takes_none_for_a_pattern(session):
    assert found(session, "pARCEL") == list(range(1, ROWS, 3))
    assert found(session, " 13.  parcel") == [13]
    assert found(session, "=cmd()") == list(range(2, ROWS, 3))
    assert found(session, ".*") == found(session, "arcel") == []
    assert found(session, "parc") == found(session, "parcel")
    assert found(session, "149") == [149]
    with pytest.raises(sslspark.InputError, match="status must be one of"):
        session.search(status="labelled")


def test_filters_and_orders_agree_with_the_table(cloudy):
    rows = cloudy.to_pandas()
    free = rows[rows["status"] == "predicted"]
    assert found(cloudy, label=1) == list(rows["id"][rows["prediction"] == 1])
    some = list(free["id"][free["confidence"].between(0.3, 0.8)])
    assert found(cloudy, confidence=(0.3, 0.8)) == some != []
    unsure = list(free.sort_values("confidence", kind="stable")["id"])
    assert found(cloudy, order="unsure")[: len(free)] == unsure
    best = free["scores"].map(lambda scores: {each["label"] for each in scores[:2]})
    assert set(found(cloudy, between=(0, 1))) == set(free["id"][best == {0, 1}]) != set()


def test_the_history_has_the_latest_first_and_outlasts_a_renaming(session):
    session.label({40: "delivery"})
    session.label({20: "?"})
    session.label({30: "billing"}, test=True)
    session.rename({"delivery": "billing"})
    history = session.rows(session.search(status="answered", order="recent")[:4])
    assert history.select(["id", "given", "row_role"]).to_pydict() == {
        "id": [30, 20, 40, 0],
        "given": ["billing", None, "billing", "billing"],
        "row_role": ["test", "skipped", "given", "given"],
    }
    assert session.counts()["classes"] == {NAMES[2]: 3, "billing": 7}
    assert 30 not in found(session, status="predicted")


def test_a_renaming_that_is_refused_loses_nothing(session):
    session.label({40: "delivery"})
    with pytest.raises(sslspark.InputError, match="nearly 'billing'"):
        session.rename({"delivery": "Billing"})
    with pytest.raises(sslspark.InputError, match="takes a label back"):
        session.rename({"delivery": "?"})
    assert session.undo() == [40]


def test_rows_like_one_and_more_of_a_class_are_of_its_kind(session):
    like = found(session, like=100)
    assert (like[0], set(KIND[like])) == (100, {1})
    assert set(KIND[found(session, find="billing")[:40]]) == {0}


def test_the_reasons_are_those_of_a_dense_solve(cloudy):
    src, dst, weight = cloudy.save().graph.edges.to_pydict().values()
    W = np.zeros((140, 140))
    W[src, dst] = weight
    root = np.sqrt(W.sum(axis=1))
    K = np.linalg.inv(np.eye(140) - 0.99 * W / np.outer(root, root))
    labelled, row = found(cloudy, status="labeled"), found(cloudy, status="predicted")[7]
    expected = dict(zip(labelled, K[row, labelled] / K[row, labelled].sum(), strict=True))
    ids, shares = cloudy.reasons(row, 3).to_pydict().values()
    assert ids[0] == max(expected, key=expected.get)
    assert shares == pytest.approx([expected[id] for id in ids], abs=0.01)


def test_it_counts_the_predictions_that_a_label_changed(cloudy):
    before, rows = cloudy.to_pandas(), found(cloudy, label=0, status="predicted")[::3]
    cloudy.label(dict.fromkeys(rows, 1))
    changed = (cloudy.to_pandas()["prediction"] != before["prediction"]).drop(rows).sum()
    assert changed > 0
    assert cloudy.progress()["changed"] == {"rows": changed, "is_exact": True}


def test_the_accuracy_counts_a_random_row_that_was_skipped_as_a_mistake(session):
    *answered, skipped = session.suggest(25, random=True, seed=0).rows["id"].to_pylist()
    session.label({row: TRUTHS["classes"][row] for row in answered} | {skipped: "?"})
    session.save()
    (accuracy,) = session.progress()["measures"]
    assert (accuracy["basis"], accuracy["value"] < 1) == ("25 random rows", True)


def test_the_last_step_is_the_one_that_undo_would_take_back(out):
    with session_on(out) as session:
        for row in range(3):
            session.label({row: "billing"})
        session.undo()
        assert session.counts()["last_step"] == 2
        session.label({5: "delivery"})
        assert session.counts()["last_step"] == 5
        session.rename({"billing": "invoices"})
        assert session.counts()["last_step"] == 6
        session.undo()
        assert session.counts()["last_step"] == 5


def test_a_change_that_has_not_seen_the_latest_is_refused(session):
    seen = session.revision
    session.label({40: "delivery"}, seen=seen)
    session.label({43: "delivery"}, seen=seen)
    with pytest.raises(Overtaken):
        session.label({39: "billing", 40: "billing"}, seen=seen)
    with pytest.raises(Overtaken):
        session.undo(seen=seen + 1)
    assert session.rows([39, 40, 43])["given"].to_pylist() == [None, "delivery", "delivery"]


@pytest.mark.parametrize("is_edge_list", [False, True])
def test_the_map_keeps_like_rows_together(out, is_edge_list):
    graph = sslspark.knn_graph(table(np.eye(3)[KIND] * 9 + cloud(ROWS)[0][:, :1], KIND, KIND < 0))
    graph = sslspark.Graph.from_edges(graph.edges) if is_edge_list else graph
    with sslspark.Session(graph, out) as session:
        ids, x, y = (np.array(column) for column in session.map().columns)
    apart = np.hypot(x - x[:, None], y - y[:, None]) + np.diag(np.full(ROWS, np.inf))
    assert (KIND[ids[apart.argmin(axis=1)]] == KIND[ids]).all()


def test_an_export_has_every_row_and_no_formula(tmp_path):
    columns = {"=name": ["007"] * ROWS, "blob": [b"\xff"] * ROWS, "debt": [-1.5] * ROWS}
    with session_on(tmp_path / "out", labels=9, **columns) as session:
        for name in "table.csv", "table.parquet":
            session.export(tmp_path / name)
        with pytest.raises(sslspark.InputError, match="must be a new file"):
            session.export(tmp_path / "table.csv")
    whole = pq.read_table(tmp_path / "table.parquet")
    assert (whole["text"], whole["prediction"]) == tuple(
        pa.chunked_array([each]) for each in (TEXTS, TRUTHS["classes"])
    )
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        lines = list(csv.DictReader(file))
    cells = [lines[149][name] for name in ("id", "text", "prediction", "'=name", "debt")]
    assert cells == ["149", f"'{TEXTS[149]}", f"'{NAMES[2]}", "'007", "-1.5"]
