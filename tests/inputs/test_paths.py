"""No path or pattern reads a dead file, or a failed attempt."""

import json

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from sslspark.errors import InputError
from sslspark.inputs.paths import Files
from sslspark.store.local import LocalLocation

from support import clusters, command, load, predictions, table

X, TRUTH, KNOWN = clusters()
LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Iceberg": "metadata/v1.metadata.json",
    "stream's sink": "_spark_metadata/0",
}


def make(folder, *names, content=""):
    for name in names:
        LocalLocation(folder / name).write(content)


def named(folder, path):
    files = Files.at(LocalLocation(folder / path)).files
    return [str(file.location).removeprefix(f"{folder}/") for file in files]


@pytest.mark.parametrize("path", ["in", "in/*", "in/**", "in/**/*.parquet", "**/*.parquet"])
def test_attempts_and_documents_are_passed_over(tmp_path, path):
    aside = ["_temporary/0/day=1/part-0.parquet", ".spark-staging-1/a.parquet", "_x/a.parquet"]
    make(tmp_path / "in", "day=1/part-0.parquet", "README.md", "_SUCCESS", *aside)
    assert named(tmp_path, path) == ["in/day=1/part-0.parquet"]


def test_a_hidden_folder_that_is_spelled_out(tmp_path):
    make(tmp_path, "a/_graph/edges/part-0.parquet", "a/_temporary/part-0.parquet")
    assert named(tmp_path, "*/_graph/edges") == ["a/_graph/edges/part-0.parquet"]
    with pytest.raises(InputError, match="there is none"):
        named(tmp_path, "a/_temporary")


@pytest.mark.parametrize("kind", LOGS)
def test_no_path_reaches_the_files_of_a_table_with_a_log(tmp_path, kind):
    make(tmp_path / "lake/t", LOGS[kind], "data/a.parquet", "labels.csv")
    parts = ["lake", "lake/t/data", "lake/t/data/a.parquet", "lake/*/data/*", "lake/**/*.parquet"]
    for path in parts + ["lake/t"] * (kind != "Delta"):
        with pytest.raises(InputError, match=rf'{kind}.*spark\.read.*\("{tmp_path}/lake/t"\)'):
            named(tmp_path, path)
    assert named(tmp_path, "lake/t/labels.csv") == ["lake/t/labels.csv"]


def test_only_what_databricks_committed_is_read(tmp_path):
    old, live, retried, failed = (f"part-{n}-tid-{tid}-x.parquet" for n, tid in enumerate("1223"))
    make(tmp_path, old, live, retried, failed, "_started_2", "_started_3")
    make(tmp_path, "_committed_2", content=json.dumps({"added": [live], "removed": [old]}))
    assert named(tmp_path, "") == named(tmp_path, "*.parquet") == [live]


@pytest.mark.portable
def test_a_delta_table_has_only_its_live_rows(where, tmp_path, out):
    rows = table(X, TRUTH, KNOWN, zip=["02134", "7"] * 45)
    for part in rows[:60], rows[60:]:
        write_deltalake(tmp_path / "table", part, mode="append", partition_by=["zip"])
    DeltaTable(tmp_path / "table").delete("id >= 50")
    command(where, "run", tmp_path / "table", out)
    assert load(out)["prediction"].to_pylist() == TRUTH[:50].tolist()
    assert load(out)["zip"].to_pylist() == ["02134", "7"] * 25


def test_a_delta_table_is_one_whatever_file_comes_first(tmp_path, out):
    tables = {"rows": table(X, TRUTH, KNOWN), "labels": {"id": [0, 89], "label": [0, 2]}}
    tables["edges"] = {"src": [0, 88], "dst": [1, 89]}
    for name, rows in tables.items():
        write_deltalake(tmp_path / name, pa.table(rows))
        (tmp_path / name / "deletion_vector_0.bin").write_bytes(b"\x01\xd1\xd3\x39\x64")
    command(None, "run", tmp_path / "rows", out, "--labels", tmp_path / "labels")
    assert predictions(out) == TRUTH.tolist()
    command(None, "propagate", tmp_path / "edges", tmp_path / "e", "--labels", tmp_path / "labels")
    assert predictions(tmp_path / "e") == [0, 0, 2, 2]
