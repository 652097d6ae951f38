import csv
import gzip
import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import sslspark
from sslspark.errors import InputError
from sslspark.inputs import text
from sslspark.inputs.formats import read_rows
from sslspark.inputs.staging import stage
from sslspark.inputs.table_text import Names
from sslspark.store.local import LocalLocation

X = np.random.default_rng(0).normal(size=(40, 3))
FRAME = pd.DataFrame(
    {
        "id": [f"{row:03}" for row in range(40)],
        "features": X.tolist(),
        "day": "2024-03-04",
        "count": [*range(39), 0.5],
        "label": [None] * 39 + ["cat"],
    }
)


@pytest.fixture
def read(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(text, "PIECE", 400)

    def run(*contents, label_col="label"):
        for number, content in enumerate(contents):
            LocalLocation(tmp_path / f"part{number}").write(content)
        rows = read_rows(LocalLocation(tmp_path).files(), None, Names(label=label_col))
        if isinstance(rows, pa.Table):
            return rows
        staged = stage(rows, LocalLocation(tmp_path_factory.mktemp("staged")), halves=True)
        tables = [pq.read_table(file.location.path) for file in staged]
        return pa.concat_tables(tables, promote_options="permissive")

    return run


def saved(save, *values, **options):
    data = io.BytesIO()
    save(data, *values, **options)
    return data.getvalue()


def arrow_stream(sink, table):
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)


@pytest.mark.parametrize(
    "array", [X, X[:, None], np.asfortranarray(X), X.astype(">f4"), X.astype("f2"), X > 0]
)
def test_arrays(read, array):
    rows = read(saved(np.save, array[:30]), saved(np.save, array[30:].copy("K")))
    assert rows["features"].to_pylist() == array.reshape(40, 3).tolist()


def test_an_array_is_mapped_and_not_loaded(read):
    data, before = saved(np.save, np.ones((10_000, 10))), pa.total_allocated_bytes()
    values = read(data)["features"].chunk(0).values
    assert pa.total_allocated_bytes() <= before
    assert not values.buffers()[1].is_mutable


@pytest.mark.parametrize(
    "data",
    [
        FRAME.to_csv(index=False),
        gzip.compress(FRAME.to_csv(index=False, sep=";", decimal=",").encode()),
        "A title\n\n" + FRAME.to_csv(index=False, sep="\t"),
        FRAME[:9].to_csv(index=False) + FRAME[9:].to_csv(index=False),
        "\n".join(map(json.dumps, pa.table(FRAME).to_pylist())),
        json.dumps(pa.table(FRAME).to_pylist()),
        saved(lambda sink: feather.write_feather(FRAME, sink)),
        saved(arrow_stream, pa.table(FRAME)),
    ],
    ids=[
        "CSV",
        "semicolons in gzip",
        "tabs",
        "joined",
        "JSON Lines",
        "JSON",
        "Feather",
        "a stream",
    ],
)
def test_every_value_is_kept(read, data):
    assert read(data).to_pylist() == pa.table(FRAME).to_pylist()


@pytest.mark.parametrize(
    ("last", "expected"),
    [("1,1", [1, 1]), ("0.5,1", [1.0, 0.5]), ("true,1", [True, True]), ("007,1", ["1", "007"])],
)
def test_a_last_line_may_change_the_kind_of_a_column(read, monkeypatch, last, expected):
    monkeypatch.setattr("sslspark.inputs.staging.STAGED_FILE_BYTES", 100)
    column = read("x,label\n" + "1,1\n" * 500 + last)["x"]
    assert column.equals(pa.chunked_array([expected[:1] * 500, expected[1:]]))


@pytest.mark.parametrize("seed", range(20))
def test_any_cells_come_back_from_either_parser(read, seed):
    """Pieces end inside cells, and a typist's short line hands a piece to the slower parser."""
    random, written = np.random.default_rng(seed), io.StringIO()
    delimiter = random.choice(list(",;\t|"))
    notes = ["a" + "".join(random.choice(list(',;\t|"\n #é'), 6)) + "z" for _ in range(90)]
    labels = random.choice(["cat", "NA", None], 90).tolist()
    lines = [[row, notes[row], labels[row]] for row in range(90)]
    for row in random.choice(90, seed % 3):
        lines[row].pop()
        labels[row] = None
    csv.writer(written, delimiter=delimiter).writerows([["id", "note", "label"], *lines])
    expected = {"id": list(range(90)), "note": notes, "label": labels}
    assert read(written.getvalue()).to_pydict() == expected


def test_types_in_csv(read):
    rows = read(",0,1,zip,big,ok,label\n0,1,NA,02134,12345678901234567890,True,1.0\n1,2,.5,1,1,,\n")
    assert rows.to_pydict() == {
        "__index_level_0__": [0, 1],
        "0": [1, 2],
        "1": [None, 0.5],
        "zip": ["02134", "1"],
        "big": ["12345678901234567890", "1"],
        "ok": [True, None],
        "label": [1, None],
    }
    assert read("n,x\n" + "7,1\n" * 300 + "true,1\n")["n"].to_pylist()[-2:] == ["7", "true"]


def test_nan_as_python_writes_it_in_json(read):
    lines = [{"label": float("nan"), "x": [float("inf")]}, {"label": '" NaN', "x": [0.5]}]
    rows = read("\n".join(map(json.dumps, lines)))
    assert rows.to_pydict() == {"label": [None, '" NaN'], "x": [[None], [0.5]]}


@pytest.mark.parametrize("form", ["{}\n{}", "[{}, {}]"])
@pytest.mark.parametrize("value", [7, 2**64 - 1, "2024-03-04", [0.5], [None, 1], {"a": "b"}])
def test_either_json_parser_keeps_a_value(read, form, value):
    rows = read(form.format(json.dumps({"x": value}, indent=1), '{"y": "é"}')).to_pydict()
    assert rows == {"x": [str(value) if value == 2**64 - 1 else value, None], "y": [None, "é"]}


def test_long_lines_after_a_stray_quote_still_come_a_piece_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "PIECE", 400)
    (path := tmp_path / "in.csv").write_text('id,note\n0, "a"\n' + f"1,{'x' * 100}\n" * 200)
    rows = list(map(len, read_rows(LocalLocation(path).files(), None)))
    assert sum(rows) == 201
    assert max(rows) < 10


def test_a_remote_array(tmp_path):
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    (file,) = LocalLocation(tmp_path / "X.npy").files()
    remote = SimpleNamespace(read=file.location.read, open=file.location.open)
    (batch,) = read_rows([file._replace(location=remote)], None)
    assert batch["features"].to_pylist() == X.tolist()


def test_bare_numbers_are_features(read):
    assert read(saved(np.savetxt, X))["features"].to_pylist() == X.tolist()
    assert read("1.5,2,0\n3,4,1\n", label_col="3").column_names == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ([saved(np.save, np.array([[1], [2, 3]], object))], "holds Python objects"),
        ([saved(np.save, X)[:-8]], "cut short"),
        ([saved(np.save, X), saved(np.save, X[:, 0])], "has 3 and .* has 1"),
        ([saved(np.save, X), "a,b\n1,2"], "one format"),
        (['[{"id": 1}, 2]'], "has other values"),
        ([json.dumps({"text": "cut \ud83d"})], "half of one in 'cut"),
        (['{"id": 1}\n{"id": 2,}'], "not JSON near .*2,}"),
        (["% Weka\n\n@RELATION iris\n@attribute x numeric\n@data\n1\n"], "ARFF"),
        ([b"\x89HDF\r\n"], "HDF5"),
        ([b"\x80\x04\x95"], "pickle"),
        ([saved(arrow_stream, pa.table(FRAME))[:-99]], "whole Arrow file"),
        (["a,b\n1,2\n3,4\n5,6,7"], "2 cells a line"),
        (["id,x\n1,2\n2,3\nTotal,5"], "totals"),
        (["a,a\n1,2"], "two called 'a'"),
        (["a,b\n"], "has none"),
    ],
)
def test_refusals(read, contents, message):
    with pytest.raises(InputError, match=message):
        read(*contents)


def test_a_table_with_only_comments_under_its_header_has_no_rows(tmp_path):
    (file := tmp_path / "rows.csv").write_text("id,a\n#none\n")
    with pytest.raises(InputError, match="needs rows"):
        sslspark.knn_graph(file, features_col="a")
