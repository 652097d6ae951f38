"""Which rows a sheet has: drawn at random, of one class, or for a second look."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sslspark
from sslspark.maths import finding

from support import cloud, clusters, command, dense_affinity, refusal, save, table

X, TRUTH, KNOWN = cloud(600)


def answers(ids, labels=TRUTH):
    return pa.table({"id": ids, "label": labels[ids]})


@pytest.fixture(scope="module")
def result():
    return sslspark.run(table(X, TRUTH, KNOWN), method="spreading")


def test_one_row_in_five_is_drawn_across_calls_and_shows_no_suggestion(result):
    sheets = []
    for _ in range(5):
        sheets.append(rows := sslspark.suggest(result, n=3).to_pandas())
        result = sslspark.propagate(result, rows.assign(label=TRUTH[rows.id]))
    rows = pd.concat(sheets)
    assert (rows.row_role == "random").tolist() == rows.suggested.isna().tolist()
    assert (result.manifest["random_labels"], rows.id.nunique()) == (3, 15)


def test_drawn_rows_are_as_sure_as_any_and_the_picked_are_not(result):
    rows, confidence = sslspark.suggest(result, n=200).to_pandas(), result.to_pandas().confidence
    drawn, picked = (confidence[rows.id[rows.row_role.isna() == no]] for no in (False, True))
    free = confidence[~KNOWN]
    assert abs(drawn.mean() - free.mean()) < 2.5 * free.std() / np.sqrt(len(drawn))
    assert picked.mean() < free.mean() - 2.5 * free.std() / np.sqrt(len(picked))


def test_none_is_drawn_in_a_first_sheet_or_when_finding(result):
    assert sslspark.suggest(result, n=10).drawn == 2
    assert sslspark.suggest(sslspark.knn_graph(X), n=10).drawn == 0
    assert sslspark.suggest(result, n=10, find=1).drawn == 0


def test_a_second_random_sheet_has_new_rows_unless_it_has_a_seed(result):
    def ids(**options):
        return set(sslspark.suggest(result, 20, random=True, **options).rows["id"].to_pylist())

    assert ids(seed=3) == ids(seed=3)
    assert len(ids() & ids()) < 10


@pytest.mark.parametrize("how", [{}, {"random": True}, {"find": 0}])
def test_test_rows_are_never_offered(where, how):
    points, truth, known = clusters(30)
    result = sslspark.run(table(points, truth, known), test=answers(np.arange(6, 20), truth))
    sheet = sslspark.suggest(result, 50, spark=where, **how).to_pandas()
    assert sorted(sheet.id) == list(range(20, 30))


@pytest.mark.usefixtures("in_stages")
def test_find_ranks_by_the_dense_solve(where, tmp_path, out):
    points, truth, known = cloud()
    W = dense_affinity(points, 6)
    src, dst = np.nonzero(W)
    edges = save(tmp_path / "edges", {"src": src, "dst": dst, "weight": W[src, dst]})
    sslspark.propagate(edges, answers(np.flatnonzero(known), truth), out=out)
    S = W / np.sqrt(np.outer(W.sum(axis=1), W.sum(axis=1)))
    Y = np.c_[known & (truth == 2), known & (truth != 2)]
    F = np.linalg.solve(np.eye(len(W)) - finding.ALPHA * S, Y)
    likeness = ~known * F[:, 0] / (F.sum(axis=1) + finding.ELSEWHERE)
    command(where, "suggest", out, tmp_path / "a.csv", "--find", 2, "-n", 15, "--blocks", 3)
    found = likeness[pd.read_csv(tmp_path / "a.csv").id]
    np.testing.assert_allclose(found, -np.sort(-likeness)[:15], atol=0.01)


ALONE = {"open": True, "method": "spreading"}
RARE = np.arange(2000) % 25 == 0
WITH_RARE = np.random.default_rng(0).standard_normal((2000, 8)) + 4.5 * np.outer(RARE, np.eye(8)[0])


def test_a_rare_class_is_found_from_four_examples_and_counted():
    names = np.where(RARE, "hit", "miss")
    result = sslspark.run(WITH_RARE, labels=answers(np.flatnonzero(RARE)[:4], names), **ALONE)
    found, left = 0, []
    for _ in range(5):
        sheet = sslspark.suggest(result, 20, find="hit")
        left.append(sheet.remaining)
        assert sheet.remaining_range[0] <= 76 - found <= sheet.remaining_range[1]
        found += RARE[ids := sheet.rows["id"].to_numpy()].sum()
        result = sslspark.propagate(result, answers(ids, names))
    assert found > 70
    assert 76 / 2 < left[0] < 2 * 76
    assert left[-1] < left[0] / 2


def test_a_keywords_hits_find_those_that_it_misses():
    keyword = np.r_[np.flatnonzero(RARE)[:15], np.flatnonzero(~RARE)[:10]]
    result = sslspark.run(WITH_RARE, guesses=answers(keyword, np.full(2000, "hit")), open=True)
    ids = sslspark.suggest(result, 50, find="hit").rows["id"].to_numpy()
    assert RARE[np.setdiff1d(ids, keyword)].sum() > 20


def test_find_needs_a_class_and_no_other_way(result, tmp_path):
    suggest = None, "suggest", result.folder, tmp_path / "a.csv", "--find"
    assert "(0, 1, 2), but it is '7'" in refusal(*suggest, 7)
    assert "--random" in refusal(*suggest, 1, "--random")


def test_labellers_who_disagree_get_a_blind_look_that_settles_it(where, tmp_path, features, out):
    truth, ids, sheet = clusters()[1], np.arange(6, 36), tmp_path / "fixes.csv"
    second = np.where(np.arange(90) < 10, (truth + 1) % 3, truth)
    sslspark.run(features, out, labels=[answers(ids, truth), answers(ids, second)])
    assert command(where, "audit", out, sheet, "-n", 12).facts["blind"] == 8
    rows = pd.read_csv(sheet)
    assert rows[["given", "suggested", "suspicion"]].isna().all(axis=1).sum() == 8
    assert {6, 7, 8, 9} < set(rows.id[:8])
    assert rows.id.nunique() == 12
    rows.assign(label=truth[rows.id]).to_csv(sheet, index=False)
    assert command(None, "propagate", out, "--labels", sheet).facts["changed_labels"] == 4
    assert sslspark.audit(out).blind == 0


def test_test_rows_get_one_second_look_among_those_that_agree(features):
    truth, ids = clusters()[1], np.arange(10, 70)
    slips = np.where(np.arange(90) % 10 == 0, (truth + 1) % 3, truth)
    result = sslspark.run(features, test=answers(ids, slips))
    assert sslspark.evaluate(result)["accuracy"] == 0.9
    assert sslspark.audit(result, n=8).waiting == 4

    sheet = sslspark.audit(result)
    rows = sheet.to_pandas()[: sheet.blind]
    assert (len(rows), (rows.id % 10 == 0).sum(), set(rows.row_role)) == (12, 6, {"test"})
    assert rows[["given", "suggested"]].isna().all(axis=None)
    again = sslspark.propagate(
        result, rows.assign(label=np.where(rows.id == 10, 0, truth[rows.id]))
    )
    assert (again.manifest["labeled"], again.manifest["test_labels"]) == (6, 60)
    assert sslspark.evaluate(again)["accuracy"] == pytest.approx(59 / 60)
    assert sslspark.audit(again).blind == 0


@pytest.mark.parametrize("how", [{"random": True, "seed": 1}, {"find": 1}, {}])
def test_a_session_offers_what_the_command_would(result, out, how):
    result.write(out)
    with sslspark.Session(out) as session:
        for _ in range(2):
            ids = session.suggest(10, **how).rows["id"].to_pylist()
            session.label(dict(zip(ids, TRUTH[ids], strict=True)))
        live = session.suggest(10, **how)
    saved = sslspark.suggest(out, 10, **how)
    both = live.to_pandas().merge(saved.to_pandas(), on="id")
    assert len(both) >= (8 if how else 2)
    assert live.drawn == saved.drawn
    assert (live.remaining or 0) == pytest.approx(saved.remaining or 0, rel=0.1)
    assert sslspark.Result.read(out).manifest["random_labels"] == 2 * saved.drawn


def test_a_session_draws_every_fifth_row_and_finds_from_guesses(result, out):
    result.write(out)
    with sslspark.Session(out) as session:
        for _ in range(10):
            (row,) = session.suggest(1).rows["id"].to_pylist()
            session.label({row: TRUTH[row]})
        assert session.save().manifest["random_labels"] == 2
    guesses = answers(np.flatnonzero(RARE)[:10], np.full(2000, "hit"))
    sslspark.run(WITH_RARE, out.with_name("rare"), guesses=guesses, open=True)
    with sslspark.Session(out.with_name("rare")) as session:
        assert RARE[session.suggest(30, find="hit").rows["id"]].sum() > 25
