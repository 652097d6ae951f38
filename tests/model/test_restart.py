"""A solve that starts from stored scores ends where one from nothing does."""

import numpy as np
import pyarrow as pa
import pytest

import sslspark

from support import cloud, clusters, dense_affinity, dense_scores, normalised, scores_of, table

RAW = {"priors": "none", "top": 0}


@pytest.mark.usefixtures("in_stages")
def test_more_labels_and_a_new_class_take_fewer_rounds_to_the_same_answer(where):
    X, truth, known = cloud()
    first = sslspark.run(table(X, truth, known & (truth > 0)), alpha=0.7, **RAW)
    more = pa.table({"id": np.flatnonzero(known), "label": truth[known]})
    second = sslspark.propagate(first, more, spark=where)
    expected = normalised(dense_scores(dense_affinity(X, 10), truth, known, "spreading", 0.7))
    np.testing.assert_allclose(
        scores_of(second.to_arrow().sort_by("id"), range(3)), expected, atol=1e-3
    )
    assert sslspark.propagate(second, spark=where).facts.rounds < first.facts.rounds


def test_scores_whose_labels_were_taken_back_do_not_linger(tmp_path):
    X, truth, known = clusters()
    first = sslspark.run(table(X, truth % 2, known), **RAW)
    (tmp_path / "back.csv").write_text("id,label\n2,?\n5,?\n")
    rows = sslspark.propagate(first, tmp_path / "back.csv").to_pandas()
    np.testing.assert_array_equal(rows["status"] == "unreached", truth == 2)


def test_a_few_more_rows_take_fewer_rounds_to_the_same_answer():
    X, truth, known = cloud(2000)
    rows = table(X, truth, known & (np.arange(2000) < 200))
    grown = sslspark.add(sslspark.run(rows[:1980], **RAW), rows[1980:])
    rebuilt = sslspark.run(rows, **RAW)
    found, expected = (scores_of(each.to_arrow(), range(3)) for each in (grown, rebuilt))
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert grown.facts.rounds < 0.8 * rebuilt.facts.rounds


def test_a_loose_solve_goes_on_from_its_scores_only_while_the_labels_stand():
    X, truth, known = cloud(600)
    first = sslspark.run(table(X, truth, known))
    assert sslspark.propagate(first).facts.rounds < first.facts.rounds / 2
    row = np.flatnonzero(known)[:1]
    truth[row] = (truth[row] + 1) % 3
    corrected = sslspark.propagate(first, pa.table({"id": row, "label": truth[row]}))
    assert corrected.facts.changes == sslspark.run(table(X, truth, known)).facts.changes


@pytest.mark.parametrize("tol", [0.02, 1e-3, None])
def test_a_correction_counts_at_any_tolerance(tol):
    X, truth, known = clusters()
    first = sslspark.run(table(X, truth % 2, known), tol=tol)
    rows = sslspark.propagate(first, pa.table({"id": [2, 5], "label": [1, 1]})).to_arrow()
    np.testing.assert_array_equal(rows["prediction"], truth > 0)
