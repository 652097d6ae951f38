"""What Python users hold goes straight in."""

import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import sslspark

from support import clusters, dense_affinity, load, save, table

X, TRUTH, KNOWN = clusters()
IDS = np.random.default_rng(0).permutation(90) * 7
ROWS = table(X, TRUTH, KNOWN, id=IDS, label=None)
LABELS = pa.table({"id": IDS[KNOWN], "label": TRUTH[KNOWN]})
Y = np.where(KNOWN, TRUTH, -1)
HOLDERS = {"arrow": lambda rows: rows, "pandas": pa.Table.to_pandas, "polars": pl.from_arrow}


def said(result):
    return result.to_pandas()["prediction"].tolist()


@pytest.mark.parametrize("holder", HOLDERS)
def test_tables_as_rows_labels_truth_and_new_rows(holder):
    held = HOLDERS[holder]
    with sslspark.propagate(sslspark.knn_graph(held(ROWS)), held(LABELS)) as result:
        assert result.scored["id"].to_pylist() == IDS.tolist()
        assert said(result) == said(sslspark.predict(result, held(ROWS))) == TRUTH.tolist()
        assert (
            sslspark.evaluate(result, held(pa.table({"id": IDS, "truth": TRUTH})))["accuracy"] == 1
        )


@pytest.mark.parametrize("rows", [X, np.asfortranarray(X, np.float16), ROWS.to_pandas()])
@pytest.mark.parametrize(
    "labels", [Y, np.where(KNOWN, TRUTH, np.nan), pd.Series(Y), pl.Series(Y), pa.array(Y)]
)
def test_an_array_of_labels_goes_by_position(rows, labels):
    with sslspark.propagate(sslspark.knn_graph(rows), labels) as result:
        assert said(result) == TRUTH.tolist()
        assert sslspark.evaluate(result, TRUTH)["rows"] == 84


@pytest.mark.portable
@pytest.mark.parametrize("index", [pd.RangeIndex(500, 50, -5, name="id")])
def test_a_pandas_index_that_is_named_id_holds_the_ids(where, tmp_path, index):
    rows = pd.DataFrame({"features": list(X)}, index)
    rows.to_parquet(tmp_path / "in.parquet")
    labels = pd.Series(TRUTH, index)[KNOWN][::-1]
    sslspark.run(tmp_path / "in.parquet", tmp_path / "out", labels=labels, spark=where)
    assert load(tmp_path / "out")["id"].to_pylist() == list(index[::-1])
    assert load(tmp_path / "out")["prediction"].to_pylist() == TRUTH[::-1].tolist()


@pytest.mark.parametrize(("name", "ids"), [("id", IDS), (None, np.arange(90))])
def test_only_a_named_index_is_an_id(name, ids):
    rows = pd.DataFrame({"features": list(X), "label": Y}, pd.Index(IDS, name=name))
    assert sslspark.run(rows).scored["id"].to_pylist() == ids.tolist()


W = dense_affinity(X, 5)
SRC, DST = np.nonzero(W)


@pytest.mark.parametrize(
    "edges",
    [
        sparse.csr_array(W),
        sparse.coo_matrix(np.triu(W)),
        np.c_[SRC, DST, W[SRC, DST]],
        pd.DataFrame({"src": SRC, "dst": DST, "weight": W[SRC, DST]}),
    ],
)
def test_edges(edges):
    with sslspark.propagate(edges, Y) as result:
        assert load(result.folder.path)["prediction"].to_pylist() == TRUTH.tolist()
        src, dst, weight = result.graph.edges.columns
    np.testing.assert_allclose(sparse.coo_array((weight, (src, dst))).toarray(), W)


def test_a_sparse_matrix_keeps_rows_with_no_edges_in_order():
    alone = sparse.block_diag([sparse.csr_array((1, 1)), W])
    assert sslspark.propagate(alone, np.r_[-1, Y]).scored["prediction"].to_pylist() == [
        None,
        *TRUTH,
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sslspark.knn_graph(X.tolist()), "this is a list"),
        (lambda: sslspark.knn_graph(None), "this is a NoneType"),
        (lambda: sslspark.knn_graph({"features": X}), "this is a dict"),
        (lambda: sslspark.knn_graph(X[:, 0]), r"shape \(90,\)"),
        (lambda: sslspark.knn_graph(X, neighbours=3), "one is 'neighbours'"),
        (lambda: sslspark.knn_graph(pd.DataFrame({"features": [1, "a"]})), "holds 'a'"),
        (lambda: sslspark.run(X, labels=Y[:50]), "one for each of the 90 rows"),
        (lambda: sslspark.run(X, labels=Y.tolist()), "this is a int"),
        (lambda: sslspark.propagate(X, Y), "an array of edges"),
        (lambda: sslspark.propagate(sparse.csr_array(X), Y), "square"),
        (lambda: sslspark.predict(sslspark.knn_graph(X), X), "this is a Graph"),
        (lambda: sslspark.suggest(ROWS), "this is a Table"),
    ],
)
def test_anything_else_is_refused(call, message):
    with pytest.raises(sslspark.InputError, match=message):
        call()


def test_the_library_logs_the_commands_warnings(caplog):
    labels = pa.table({"id": [0, 1, 999], "label": [0, 1, 1]})
    with caplog.at_level(logging.WARNING, "sslspark"):
        sslspark.run(X, labels=labels, classes=[0, 1, 2], unlabeled=9)
    for warning in "1 labelled ids match no row", "no row can get: 2", "unlabeled=9 matches no":
        assert warning in caplog.text


@pytest.mark.parametrize("pattern", ["in", "in/*", "in/**/*.parquet"])
def test_the_output_may_not_lie_in_the_input(tmp_path, pattern):
    save(tmp_path / "in/a.parquet", table(X, TRUTH, KNOWN))
    with pytest.raises(sslspark.InputError, match="outside the input"):
        sslspark.run(tmp_path / pattern, tmp_path / "in/out")
    assert sslspark.run(tmp_path / "in/*.parquet", tmp_path / "in/out").manifest["rows"] == 90


def test_no_command_imports_pyspark(features, tmp_path):
    code = f"""
import sys
from sslspark.cli.main import main
for line in ["run {features} o", "propagate o", "suggest o a", "audit o b", "check o",
             "predict o {features} p", "report o c"]:
    assert main(line.split()) == 0
assert "pyspark" not in sys.modules"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


BARCODES = pd.Index([f"cell{number}" for number in IDS], name="barcode")
INDEXES = {
    "shuffled": pd.Index(IDS),
    "named": BARCODES,
    "the ids": pd.Index(IDS, name="id"),
    "two levels": pd.MultiIndex.from_arrays([TRUTH, IDS], names=["batch", None]),
    "with repeats": pd.Index(np.arange(90) // 2),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_answers_have_the_index_of_a_pandas_input(index):
    frame = pd.DataFrame({"features": list(X), "label": Y}, index)
    result = sslspark.propagate(sslspark.propagate(sslspark.knn_graph(frame)))
    for scored in result, sslspark.predict(result, frame):
        answers = scored.to_pandas()
        assert frame.assign(said=answers["prediction"])["said"].tolist() == TRUTH.tolist()
        assert not set(answers.index.names) & set(answers.columns)


@pytest.mark.portable
def test_answers_have_the_index_where_the_id_is_in_a_struct():
    about = [{"id": each} for each in IDS.tolist()]
    frame = pd.DataFrame({"about": about, "features": list(X), "label": Y}, BARCODES)
    answers = sslspark.run(frame, id_col="about.id").to_pandas()
    assert (answers.index.tolist(), answers["about.id"].tolist()) == (list(BARCODES), list(IDS))


def test_the_index_survives_new_rows_and_a_runtime_that_keeps_no_order(where):
    frame = pd.DataFrame({"id": IDS, "features": list(X), "label": Y}, BARCODES)
    first = sslspark.run(frame[:60], spark=where)
    grown = sslspark.add(first, frame[50:]).to_pandas()
    assert (grown.index.tolist(), grown["id"].tolist()) == (BARCODES.tolist(), IDS.tolist())


@pytest.mark.parametrize("index", [BARCODES, BARCODES.rename(None), pd.Index(IDS)])
def test_a_series_is_aligned_with_the_rows_index(index):
    frame, labels = pd.DataFrame({"features": list(X)}, index), pd.Series(Y, index)
    for given in labels.sort_index(), labels[KNOWN][::-1]:
        result = sslspark.run(frame, labels=given)
        assert said(result) == TRUTH.tolist()
    assert sslspark.evaluate(result, pd.Series(TRUTH, index).sort_index())["accuracy"] == 1


def test_a_series_whose_index_has_the_ids_is_aligned_with_them():
    assert said(sslspark.run(ROWS, labels=pd.Series(Y, IDS).sort_index())) == TRUTH.tolist()


@pytest.mark.parametrize(
    ("of_rows", "of_labels"), [(IDS // 7, None), (None, IDS // 7), (IDS // 14, IDS[::-1] // 14)]
)
def test_a_series_that_may_go_by_index_or_by_position_is_refused(of_rows, of_labels):
    frame, labels = pd.DataFrame({"features": list(X)}, of_rows), pd.Series(Y, of_labels)
    with pytest.raises(sslspark.InputError, match="by its index or by position"):
        sslspark.run(frame, labels=labels)
    assert said(sslspark.run(frame, labels=labels.to_numpy())) == TRUTH.tolist()
    assert said(sslspark.run(X, labels=labels)) == TRUTH.tolist()
