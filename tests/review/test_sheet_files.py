import csv
import datetime
import decimal
import io

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from sslspark.inputs.sheets import read_sheet
from sslspark.review.sheet_files import as_text, sheet_bytes
from sslspark.store.local import LocalLocation

ROWS = pa.table(
    {
        "id": ["007", "10-19"],
        "=text": ["=1+1", "bell\x07 " * 40],
        "size": [-1.5, float("nan")],
        "suggested": ["3/4", "#N/A"],
        "label": pa.nulls(2),
    }
)


def test_csv_guards_what_a_spreadsheet_would_run_or_retype():
    data = sheet_bytes(ROWS, "next.csv", ["3/4"], None)
    lines = list(csv.reader(io.StringIO(data.decode())))
    assert lines[0] == ['\ufeff"id"', "'=text", "size", "suggested", "label"]
    assert lines[1] == ["'007", "'=1+1", "-1.5", "'3/4", ""]
    assert b'"007"' in sheet_bytes(ROWS[:1], "next.csv", [], 3)


def test_a_workbook_has_text_cells_and_an_open_menu_of_classes():
    book = openpyxl.load_workbook(io.BytesIO(sheet_bytes(ROWS, "next.XLSX", ["3/4", "=a"], None)))
    tab = book.active
    assert [cell.value for cell in tab[2]] == ["007", "=1+1", -1.5, "3/4", None]
    assert {cell.data_type for page in book for row in page for cell in row} == {"s", "n"}
    assert (tab["A2"].number_format, tab["E3"].number_format) == ("@", "@")
    assert tab["B3"].alignment.wrap_text
    (menu,) = tab.data_validations.dataValidation
    assert (str(menu.sqref), menu.showErrorMessage) == ("E2:E3", False)
    assert [cell.value for cell in book["classes"]["A"]] == ["3/4", "=a"]


@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_any_text_comes_back(tmp_path, name):
    letters = np.random.default_rng(0).choice(list("=+-@'\",;01.eE a#%\x07"), (1500, 3))
    texts = ["".join(row).strip() or "x" for row in letters] + ["_x0041_", "1e+05", str(2**63)]
    file = LocalLocation(tmp_path / name)
    file.write(sheet_bytes(pa.table({"id": texts, "suggested": texts}), name, [], None))
    rows = read_sheet(file.files(), {"--id-col": ["id"], "--label-col": ["suggested"]}).rows
    assert rows["id"].to_pylist() == rows["label"].to_pylist() == texts


@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_ids_keep_their_own_padding(tmp_path, name):
    letters = np.random.default_rng(0).choice(list(" \t\xa0\u200b'[]=a1"), (500, 4))
    ids = ["a31", "a31 ", "", "'[a31 ]", *map("".join, letters)]
    file = LocalLocation(tmp_path / name)
    file.write(sheet_bytes(pa.table({"id": ids, "label": ["x"] * len(ids)}), name, [], None))
    rows = read_sheet(file.files(), {"--id-col": ["id"], "--label-col": ["label"]}).rows
    assert rows["id"].to_pylist() == ids


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([b"\x01\xff", None]), "01FF"),
        (pa.array([bytes(16), None], pa.uuid()), "0" * 12),
        (pa.array([[1, 2], None]), "[1, 2]"),
        (pa.array([{"a": 1}, None]), "{'a': 1}"),
        (pa.array(["é" * 20, None]).dictionary_encode(), "é" * 12),
        (pa.array([datetime.date(2024, 3, 4), None]), "2024-03-04"),
        (pa.array([decimal.Decimal("1.50"), None]), "1.50"),
        (pa.array(["a", None], pa.string_view()), "a"),
        (pa.chunked_array([[True], [None]], pa.bool_()), "true"),
    ],
)
def test_any_type_as_text(values, expected):
    assert as_text(values, 12).to_pylist() == [expected, None]


def test_an_image_is_shown_by_its_name_or_its_size():
    png = b"\x89PNG" + bytes(996)
    media = pa.array([{"bytes": png, "path": "cat.png"}, {"bytes": png, "path": None}, None])
    assert as_text(media, 99).to_pylist() == ["cat.png", "(1,000 bytes)", None]
    assert as_text(pa.array([png, b"\xff"]), 99).to_pylist() == ["(1,000 bytes)", "FF"]
    assert as_text(pa.array([{"v": [0.5] * 384}]), 99).to_pylist() == ["{'v': '(384 numbers)'}"]
