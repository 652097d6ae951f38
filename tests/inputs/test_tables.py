"""What other programs write gives the result of a clean file, or a message."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors

from sslspark.errors import InputError
from sslspark.inputs.objects import is_path

from support import clusters, command, lists, load, opener, predictions, refusal, save, table

X, TRUTH, KNOWN = clusters()
ROWS = np.arange(len(X))
NAMES = np.array(["é", "NA", "猫"])[TRUTH]

KINDS = {
    "float16 lists, string ids, categorical labels": {
        "features": lists(X.astype(np.float16)),
        "id": [f"a/{i:02}" for i in ROWS],
        "label": pa.array(np.where(KNOWN, NAMES, "")).dictionary_encode(),
    },
    "large lists of bytes, uint64 ids, float labels": {
        "features": lists((X * 5 + 30).astype(np.uint8)).cast(pa.large_list(pa.uint8())),
        "id": ROWS.astype(np.uint64) + np.uint64(2**63),
        "label": np.where(KNOWN, TRUTH, np.nan),
    },
    "fixed lists of large integers, binary ids, -1": {
        "features": pa.FixedSizeListArray.from_arrays((X.ravel() * 100).astype(int) + 10**12, 6),
        "id": [bytes([i, 255]) for i in ROWS],
        "label": np.where(KNOWN, TRUTH, -1).astype(np.int8),
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_column(where, tmp_path, out, kind):
    rows = table(X, TRUTH, KNOWN, **KINDS[kind])
    command(where, "run", save(tmp_path / "in.parquet", rows), out)
    found, is_text = load(out), pa.types.is_dictionary(rows["label"].type)
    assert found["id"].to_pylist() == rows["id"].to_pylist()
    assert found["prediction"].to_pylist() == (NAMES if is_text else TRUTH).tolist()
    assert found["prediction"].type == (pa.string() if is_text else rows["label"].type)
    assert found["label"].null_count == np.sum(~KNOWN)


@pytest.mark.portable
def test_other_columns_come_through_unchanged(where, tmp_path):
    carried = {
        "when": pa.array([1_700_000_000_123_456_000, -1000], pa.timestamp("ns")),
        "utc": pa.array([10**18, None], pa.timestamp("ns", "UTC")),
        "local": pa.array([dt.datetime(2020, 3, 8, 2, 30), None]),
        "a.b `c`": pa.array([{"x": [1, 2]}, None]),
        "price": pa.array([Decimal("1.50"), None]),
        "tags": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int32())),
        "half": pa.array(np.array([-1.5, 6e-8], np.float16)),
        "nothing": pa.nulls(2),
        "day": pa.array([dt.date(2024, 2, 29), None]),
    }
    changed = {
        "finer": (pa.array([1, 2], pa.timestamp("ns")), [1, 2]),
        "time": (pa.array([5, 6], pa.time64("us")), [5, 6]),
        "uuid": (pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()), [bytes(15) + b"\x01", None]),
    }
    path = save(
        tmp_path / "in.parquet",
        {"id": [0, 1], "features": [[0.0], [1.0]], "label": [0, 1]}
        | carried
        | {name: pair[0] for name, pair in changed.items()},
    )
    command(where, "run", path, tmp_path / "again")
    found = load(tmp_path / "again")
    for name, values in carried.items():
        assert found[name].to_pylist() == values.cast(found[name].type).to_pylist(), name
    assert found["when"].type == pa.timestamp("us")
    assert {name: found[name].to_pylist() for name in changed} == {
        n: pair[1] for n, pair in changed.items()
    }


@pytest.mark.portable
def test_hive_shards_that_differ_with_no_ids(where, tmp_path):
    columns = {f"px.{j}": X[:, j] for j in range(6)} | {
        "status": NAMES,
        "Degree": ROWS,
        "a b": ROWS,
    }
    rows = table(X, NAMES, KNOWN, id=None, features=None, **columns)
    folder, out = tmp_path / "in [1]", tmp_path / "out {1} 100%"
    save(folder / "day=1/a.parquet", rows[:20])
    save(folder / "day=1/empty.parquet", pa.table({"label": pa.array([], pa.int8())}))
    save(folder / "day=2/a.parquet", rows[20:70].set_column(0, "label", pa.nulls(50)))
    save(folder / "day=3/a.parquet", rows[70:].set_column(0, "label", pa.nulls(20, pa.float64())))
    (folder / "_SUCCESS").touch()
    command(where, "run", folder, out, "--features-col", "px*")
    found = load(out)
    assert (
        found["a b"].to_pylist()
        == found["id"].to_pylist()
        == found["Degree"].to_pylist()
        == ROWS.tolist()
    )
    assert found["prediction"].to_pylist() == found["input_status"].to_pylist() == NAMES.tolist()
    assert found["day"].to_pylist() == [1] * 20 + [2] * 50 + [3] * 20
    assert not any(name.startswith("px") for name in found.column_names)


def test_lists_that_are_empty_in_one_shard_and_a_glob_past_hidden_folders(where, tmp_path):
    save(tmp_path / "a.parquet", {"id": [1], "tags": [[]], "never": [[]]})
    save(tmp_path / "b.parquet", {"id": [2], "tags": [["x"]], "never": [[]]})
    save(tmp_path / "_temporary/c.parquet", {"id": [3]})
    inputs = opener(where, tmp_path)
    rows = inputs.runtime.to_arrow(inputs.table(inputs.files(tmp_path / "*"), "")).sort_by("id")
    assert [tuple(row.values()) for row in rows.to_pylist()] == [(1, [], []), (2, ["x"], [])]


def test_polars_and_duckdb_through_a_glob(where, tmp_path, out):
    import duckdb
    import polars

    rows = table(X, TRUTH == 1, KNOWN)
    polars.from_arrow(rows[:40]).write_parquet(tmp_path / "a.parquet")
    rest = duckdb.from_arrow(rows[40:]).select("id::int id, features::float[6] features, label")
    rest.write_parquet(str(tmp_path / "b.parquet"))
    command(where, "run", tmp_path / "*.parquet", out)
    assert predictions(out) == (TRUTH == 1).tolist()


@pytest.mark.portable
def test_dense_and_sparse_vectors_with_an_invalid_row(spark, where, tmp_path, out):
    def vector(i):
        return Vectors.dense(X[i]) if i % 2 else Vectors.sparse(6, {TRUTH[i]: X[i, TRUTH[i]]})

    rows = [
        (i, vector(i) if i != 50 else None, int(TRUTH[i]) if KNOWN[i] else None) for i in range(90)
    ]
    spark.createDataFrame(rows, ["id", "features", "label"]).write.parquet(str(tmp_path / "in"))
    assert "id 50" in refusal(where, "run", tmp_path / "in", out)
    assert command(where, "run", tmp_path / "in", out, "--skip-invalid").facts["invalid"] == 1
    assert predictions(out) == [None if i == 50 else TRUTH[i] for i in ROWS]
    assert load(out)["status"][50].as_py() == "invalid"


@pytest.mark.parametrize(
    ("changes", "options", "naming"),
    [
        ({"id": pa.array(ROWS, mask=ROWS == 9)}, [], "the id is null in 1"),
        ({"id": np.minimum(ROWS, 88)}, [], "id 88 occurs 2 times"),
        ({"features": None, "emb": lists(X)}, [], "its columns are 'id', 'label', 'emb'"),
        ({"features": NAMES}, [], "features: string"),
        ({}, ["--id-col", "key"], "--id-col"),
        ({}, ["--label-col", "y"], "a column 'y'"),
        ({"label": None}, [], "--labels"),
        ({"label": pa.array(TRUTH, mask=ROWS > 0)}, [], "two classes"),
        ({"label": X[:, 0]}, [], "measurement"),
        ({}, ["--priors", "0=0.5,1=0.5"], "a share for each class"),
    ],
)
def test_refusals_leave_nothing(tmp_path, out, changes, options, naming):
    path = save(tmp_path / "in.parquet", table(X, TRUTH, KNOWN, **changes))
    assert naming in refusal(None, "run", path, out, *options)
    assert list(tmp_path.iterdir()) == [path]


def test_files_that_are_not_tables(where, tmp_path, features, out):
    (tmp_path / "cut.parquet").write_bytes(features.read_bytes()[:-20])
    save(tmp_path / "empty.parquet", table(X, TRUTH, KNOWN)[:0])
    save(tmp_path / "mixed/a.parquet", {"id": [1]})
    save(tmp_path / "mixed/b.parquet", {"id": ["b"]})
    causes = {
        "cut.parquet": "cut short",
        "empty.parquet": "needs rows",
        "missing": "there is none",
        "mixed": "both int64 and string",
    }
    for name, cause in causes.items():
        assert cause in refusal(where, "run", tmp_path / name, out)


def read_back(where, tmp_path, data):
    inputs = opener(where, tmp_path)
    return inputs.runtime.to_arrow(inputs.table(inputs.files(data) if is_path(data) else data, ""))


def bfloat16(X):
    bits = (X.astype(np.float32).view(np.uint32) >> 16).astype("<u2")
    item = pa.field("item", pa.binary(2), metadata={"ARROW:extension:name": "lance.bfloat16"})
    values = pa.array(bits.ravel()).view(pa.binary(2))
    return pa.FixedSizeListArray.from_arrays(values, type=pa.list_(item, X.shape[1]))


@pytest.mark.portable
def test_bfloat16_brotli_and_nested_float16_in_partitions(where, tmp_path):
    values = np.array([[1, -3.5], [2.0**100, 0.15625]])
    halves = pa.ListArray.from_arrays([0, 1, 1], lists(np.float16([[0.5, 7]])))
    rows = pa.table({"b": bfloat16(values), "h": halves})
    save(tmp_path / "in/zip=02134/a.parquet", rows[:1])
    (tmp_path / "in/zip=7").mkdir()
    pq.write_table(rows[1:], tmp_path / "in/zip=7/a.parquet", compression="brotli")
    expected = {"b": values.tolist(), "h": [[[0.5, 7]], []]}
    found = read_back(where, tmp_path, tmp_path / "in").sort_by("zip")
    assert found.to_pydict() == expected | {"zip": ["02134", "7"]}
    assert read_back(where, tmp_path, rows[1:]).to_pylist() == [{"b": expected["b"][1], "h": []}]


def test_a_hugging_face_folder_with_vectors_of_one_row(where, tmp_path, out):
    nested = pa.array(X[:, None].tolist())
    (tmp_path / "set/data").mkdir(parents=True)
    for name in "README.md", "LICENSE", ".gitattributes", "dataset_infos.json":
        (tmp_path / "set" / name).write_text("{}")
    path = tmp_path / "set/data/train-00000-of-00001.parquet"
    pq.write_table(table(X, TRUTH, KNOWN, features=nested), path, compression="brotli")
    command(where, "run", tmp_path / "set", out)
    assert predictions(out) == TRUTH.tolist()


def test_arrays_of_features_and_labels(where, tmp_path, out):
    np.save(tmp_path / "X.npy", X.astype(np.float16))
    np.save(tmp_path / "y.npy", np.where(KNOWN, TRUTH, -1))
    command(where, "run", tmp_path / "X.npy", out, "--labels", tmp_path / "y.npy")
    assert predictions(out) == TRUTH.tolist()


def test_a_pattern_in_csv_spares_the_index_and_names_a_bad_cell(tmp_path, out):
    frame = pd.DataFrame(X / 100).assign(label=np.where(KNOWN, NAMES, None))
    frame.to_csv(path := tmp_path / "in.csv")
    command(None, "run", path, out, "--features-col", "*", "--scale", "none")
    assert predictions(out) == NAMES.tolist()
    frame.astype(object).replace(X[70, 2] / 100, "#DIV/0!").to_csv(path)
    assert "'2' holds '#DIV/0!'" in refusal(
        None, "graph", path, tmp_path / "g", "--features-col", "*"
    )


@pytest.mark.parametrize("other", [Decimal("1.5"), np.uint64(2**64 - 1), np.uint8(1)])
def test_no_widening_loses_a_digit(where, tmp_path, other):
    save(tmp_path / "in/a.parquet", {"id": [2**62 + 1]})
    save(tmp_path / "in/b.parquet", {"id": [other]})
    assert set(read_back(where, tmp_path, tmp_path / "in")["id"].to_pylist()) == {2**62 + 1, other}


def test_integers_beside_floats(tmp_path):
    save(tmp_path / "in/a.parquet", {"id": [2**53]})
    save(tmp_path / "in/b.parquet", {"id": [0.5]})
    assert read_back(None, tmp_path, tmp_path / "in")["id"].to_pylist() == [2**53, 0.5]
    save(tmp_path / "in/a.parquet", {"id": [2**53 + 1]})
    with pytest.raises(InputError, match="may lose digits"):
        read_back(None, tmp_path, tmp_path / "in")


def test_a_shard_whose_footer_says_that_it_has_no_rows(where, tmp_path):
    path = save(tmp_path / "in.parquet", {"id": range(45)})
    rows_then_groups = b"\x16\x5a\x19\x1c"  # Thrift for 45 rows, and a list of one row group
    assert path.read_bytes().count(rows_then_groups) == 1
    path.write_bytes(path.read_bytes().replace(rows_then_groups, b"\x16\x00\x19\x1c"))
    assert pq.read_metadata(path).num_rows == 0
    assert len(read_back(where, tmp_path, path)) == 45


def test_a_type_that_cannot_be_carried_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"can carry.*'wide'"):
        read_back(None, tmp_path, pa.table({"wide": pa.array([1], pa.decimal256(50, 0))}))


def test_a_variant_column_passes_through(spark, where, tmp_path, out):
    if spark.version < "4":
        pytest.skip("VARIANT came with Spark 4")
    rows = spark.read.parquet(str(save(tmp_path / "plain.parquet", table(X, TRUTH, KNOWN))))
    rows = rows.selectExpr("*", "parse_json(concat('{\"n\":', id, '}')) extra")
    rows.write.parquet(str(tmp_path / "in"))
    command(where, "run", tmp_path / "in", out)
    written = spark.read.schema("id long, extra variant").parquet(str(out))
    assert written.where("variant_get(extra, '$.n', 'long') = id").count() == len(X)
