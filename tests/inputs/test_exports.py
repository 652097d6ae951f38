"""What other tools export is read with the right values, through the whole command."""

import io
import json
import re
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyarrow import feather

import sslspark
from sslspark.inputs import text
from sslspark.inputs.formats import read_rows
from sslspark.inputs.table_text import Names
from sslspark.store.local import LocalLocation

from support import clusters, command, load, predictions, refusal, save, table

X, TRUTH, KNOWN = clusters(30)
CLASSES = ["cat", "dog", "eel"]
NAMES = np.array(CLASSES, object)[TRUTH]
FEW = np.where(KNOWN, NAMES, None)
COLUMNS = pd.DataFrame(X).add_prefix("x")


def run(path, *options, where=None):
    command(where, "run", path, path.parent / "out", "--method", "spreading", *options)
    return load(path.parent / "out")


def as_from_r(frame, delimiter):
    def written(value):
        return f'"{value}"' if isinstance(value, str) else "NA" if pd.isna(value) else str(value)

    lines = [frame.columns, *([f"r{i}", *row] for i, row in enumerate(frame.to_numpy(object)))]
    return "".join(delimiter.join(map(written, line)) + "\n" for line in lines)


BESIDE = COLUMNS.assign(city="Austin, TX", flags="a|b;c", note='two\n"lines"', label=FEW)
TABLES = {
    "commas": BESIDE.to_csv(index=False),
    "semicolons": BESIDE.to_csv(index=False, sep=";", decimal=","),
    "capitals": BESIDE.rename(columns=str.upper).to_csv(index=False),
    "tabs": BESIDE.to_csv(sep="\t"),
    "spaces": COLUMNS.assign(label=FEW).to_csv(index=False, sep=" "),
    "R, with a short header and NA": as_from_r(COLUMNS.assign(label=FEW), " "),
    "R, with no quotes": COLUMNS.assign(label=FEW).to_csv(sep="\t").removeprefix("\t"),
}


@pytest.mark.parametrize("form", TABLES)
def test_the_header_decides_the_delimiter(tmp_path, form):
    (path := tmp_path / "rows").write_text(TABLES[form])
    assert run(path, "--features-col", "x*")["prediction"].to_pylist() == NAMES.tolist()


@pytest.mark.parametrize("form", ["−{}", "{}-", "1\xa0{:03}", "{}\u202f€"])
def test_dressed_numbers_are_not_left_out_as_ids(tmp_path, out, form):
    COLUMNS.assign(x0=list(map(form.format, range(30))), label=FEW).to_csv(tmp_path / "rows")
    assert "'x0' holds" in refusal(None, "run", tmp_path / "rows", out, "--features-col", "x*")


def as_numpy_2(vector):
    return "[" + ", ".join(f"np.float64({value})" for value in vector) + "]"


@pytest.mark.parametrize("written", [json.dumps, lambda x: str(np.tile(x, 9)), as_numpy_2])
def test_one_column_of_vectors(tmp_path, written):
    pd.DataFrame({"features": map(written, X.tolist())}).to_csv(tmp_path / "rows", index=False)
    np.save(tmp_path / "y.npy", np.where(KNOWN, TRUTH, -1))
    rows = run(tmp_path / "rows", "--labels", tmp_path / "y.npy")
    assert rows["prediction"].to_pylist() == TRUTH.tolist()


def test_a_json_array_of_vectors(tmp_path):
    (tmp_path / "rows").write_text(json.dumps(X.tolist()))
    (tmp_path / "labels").write_text("".join(f"{row},{NAMES[row]}\n" for row in range(6)))
    rows = run(tmp_path / "rows", "--labels", tmp_path / "labels")
    assert rows["prediction"].to_pylist() == NAMES.tolist()


WRAPPED = {
    "text": ("features", json.dumps),
    "BigQuery": ("features", lambda x: {"list": [{"element": value} for value in x]}),
    "a struct": ("features.a.b", lambda x: {"n": 1, "a.b": x}),
    "a list of one struct": ("features.data.v", lambda x: {"data": [{"index": 0, "v": x}]}),
    "text in a struct": ("features.v", lambda x: {"n": 1, "v": json.dumps(x)}),
}


@pytest.mark.parametrize("form", WRAPPED)
def test_wrapped_vectors(where, tmp_path, form):
    name, wrap = WRAPPED[form]
    features = pa.array([*map(wrap, X[:-1].tolist()), None])
    path = save(tmp_path / "in.parquet", table(X, NAMES, KNOWN, features=features))
    rows = run(path, "--features-col", name, "--skip-invalid", where=where)
    assert rows["prediction"].to_pylist() == [*NAMES[:-1], None]
    with sslspark.predict(tmp_path / "out", path, skip_invalid=True) as again:
        assert again.to_arrow().sort_by("id")["prediction"].to_pylist() == [*NAMES[:-1], None]


def test_a_column_of_that_very_name_wins(tmp_path):
    columns = {"features": None, "a": [{"b": [0.0]}] * 30, "a.b": X.tolist()}
    rows = run(save(tmp_path / "in", table(X, TRUTH, KNOWN, **columns)), "--features-col", "a.b")
    assert rows["prediction"].to_pylist() == TRUTH.tolist()


def test_a_vector_that_numpy_has_cut_short(tmp_path, out):
    pd.DataFrame({"features": list(np.tile(X, 200)), "label": FEW}).to_csv(tmp_path / "rows.csv")
    assert "cut it short" in refusal(None, "run", tmp_path / "rows.csv", out)


@pytest.mark.parametrize("form", ["lines", "lines in pieces", "an array"])
def test_json_with_empty_structs_and_mixed_types(tmp_path, monkeypatch, form):
    records = [
        {"features": X[i].tolist(), "label": FEW[i], "none": {}, "mixed": i, "late": {"a": {}}}
        for i in range(30)
    ]
    records[-2] |= {"mixed": "é", "late": {"b": "2024-03-04"}}
    records[-1] |= {"mixed": [1]}
    lines = "\n".join(map(json.dumps, records))
    (tmp_path / "rows").write_text(json.dumps(records, indent=1) if form == "an array" else lines)
    monkeypatch.setattr(text, "PIECE", 1 if form == "lines in pieces" else 2**20)
    rows = run(tmp_path / "rows")
    assert rows["prediction"].to_pylist() == NAMES.tolist()
    assert rows["mixed"].to_pylist() == [*map(str, range(28)), "é", "[1]"]
    assert [each["b"] for each in rows["late"].to_pylist()[-2:]] == ["2024-03-04", None]
    assert rows["none"].null_count == 30


def test_a_frame_with_empty_structs_and_mixed_types():
    frame = pd.DataFrame({"features": list(X), "label": FEW, "none": [{}] * 30})
    with sslspark.run(frame.assign(mixed=[1, "a", np.nan] * 10)) as result:
        assert result.to_arrow()["mixed"].to_pylist() == ["1", "a", None] * 10


def with_class_names(rows, names=CLASSES):
    kind = {"names": names, "_type": "ClassLabel"}
    info = {"info": {"features": {"label": kind, "tags": {"feature": kind, "_type": "Sequence"}}}}
    info["info"]["features"]["features"] = [[{"dtype": "float64", "_type": "Value"}]]
    return rows.replace_schema_metadata({"huggingface": json.dumps(info)})


@pytest.mark.portable
@pytest.mark.parametrize("write", [pq.write_table, feather.write_feather])
def test_hugging_faces_class_names(where, tmp_path, write):
    rows = table(X, TRUTH, KNOWN, label=np.where(KNOWN, TRUTH, -1), tags=[[2, 7], [], None] * 10)
    write(with_class_names(rows), tmp_path / "in")
    found = run(tmp_path / "in", where=where)
    assert found["prediction"].to_pylist() == NAMES.tolist()
    assert found["label"].to_pylist() == FEW.tolist()
    assert found["tags"].to_pylist() == [["eel", "7"], [], None] * 10


def test_class_names_that_are_digits_or_disagree(tmp_path, out):
    rows = table(X, TRUTH, KNOWN)
    save(tmp_path / "digits", with_class_names(rows, ["0", "1", "2"]))
    assert run(tmp_path / "digits")["prediction"].to_pylist() == TRUTH.tolist()
    save(tmp_path / "in/a", with_class_names(rows[:9]))
    save(tmp_path / "in/b", with_class_names(rows[9:], CLASSES[::-1]))
    assert "different classes" in refusal(None, "run", tmp_path / "in", tmp_path / "other")


def test_a_shallow_clone_of_a_delta_table(tmp_path, out):
    write_deltalake(tmp_path / "source", table(X, TRUTH, KNOWN))
    (log,) = (tmp_path / "source/_delta_log").glob("*.json")
    (tmp_path / "clone/_delta_log").mkdir(parents=True)
    elsewhere = log.read_text().replace('"path":"', f'"path":"file:{tmp_path}/source/')
    (tmp_path / "clone/_delta_log" / log.name).write_text(elsewhere)
    command(None, "run", tmp_path / "clone", out)
    assert predictions(out) == TRUTH.tolist()


def workbook(path, rewrite=bytes, **tabs):
    with pd.ExcelWriter(saved := io.BytesIO(), engine="openpyxl") as book:
        for name, frame in tabs.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return rewritten(saved, path, rewrite)


def rewritten(saved, path, rewrite):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, rewrite(old.read(name)))
    return path


def test_the_second_worksheet_of_a_strict_workbook(tmp_path):
    def strict(xml):
        usual = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/"
        return re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", xml)

    tabs = {"cars": pd.DataFrame({"id": [1], "mpg": [21]}), "animals": COLUMNS.assign(kind=FEW)}
    path = workbook(tmp_path / "a.xlsx", strict, **tabs)
    rows = run(path, "--features-col", "x*", "--label-col", "kind")
    assert rows["prediction"].to_pylist() == NAMES.tolist()


def with_prefixes(xml):
    if not re.search(b"<(worksheet|styleSheet) ", xml):
        return xml
    return re.sub(rb"(</?)(?=\w)", rb"\1x:", xml).replace(b" xmlns=", b" xmlns:x=")


# The same workbook, as other programs may write it.
DIALECTS = {
    "usual": bytes,
    "points": lambda xml: xml.replace(b">2134<", b">2134.0<"),
    "exponents": lambda xml: xml.replace(b">2134<", b">2.134E3<"),
    "reordered": partial(re.sub, rb'( (?:s|numFmtId)="\d+")( (?:t|formatCode)="\w+")', rb"\2\1"),
    "no places": partial(re.sub, rb'<c r="\w+"', b"<c"),
    "prefixes": with_prefixes,
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_code_keeps_its_zeros_whatever_wrote_the_workbook(tmp_path, dialect):
    book = openpyxl.Workbook()
    for id_, code in enumerate([2134, 0.5, "x"]):
        book.active.append([id_, code])
        book.active.cell(id_ + 1, 2).number_format = "00000"
    book.save(saved := io.BytesIO())
    path = rewritten(saved, tmp_path / "a.xlsx", DIALECTS[dialect])
    (batch,) = read_rows(LocalLocation(path).files(), None, Names(label="2"))
    assert batch["2"].to_pylist() == ["02134", "0.5", "x"]


@pytest.mark.parametrize(
    ("saved", "dialect"),
    [(saved, "usual") for saved in (b"<v />", b"<v>0</v>", b"<v>2</v>")]
    + [(b"<v />", "no places"), (b"<v />", "prefixes")],
)
def test_a_formula_counts_only_with_a_saved_value(tmp_path, out, saved, dialect):
    def rewrite(xml):
        return DIALECTS[dialect](re.sub(rb"(?<=1\+1</f>)<v ?(/>|></v>)", saved, xml))

    labels = pd.DataFrame({"id": [0, 1, 2], "note": "=A2", "label": [0, 1, "=1+1"]})
    rows = save(tmp_path / "rows", table(X, TRUTH, KNOWN, label=None))
    arguments = "run", rows, out, "--labels", workbook(tmp_path / "a.xlsx", rewrite, labels=labels)
    if b"2" in saved:
        command(None, *arguments)
        assert predictions(out) == TRUTH.tolist()
    else:
        assert "formula needs its value" in refusal(None, *arguments)


@pytest.mark.parametrize("options", [{}, {"indent": 1}, {"orient": "records"}])
def test_json_as_pandas_writes_it(tmp_path, options):
    ids = np.arange(30, dtype=np.uint64) + np.uint64(2**63)
    frame = COLUMNS.assign(id=ids, label=FEW, day="2024-03-04")
    frame.to_json(tmp_path / "rows", **options)
    rows = run(tmp_path / "rows", "--features-col", "x*")
    assert list(map(int, rows["id"].to_pylist())) == ids.tolist()
    assert rows["prediction"].to_pylist() == NAMES.tolist()
    assert rows["day"].to_pylist() == ["2024-03-04"] * 30
