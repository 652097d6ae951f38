import datetime
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pytest

from sslspark.errors import InputError
from sslspark.inputs import text
from sslspark.inputs.sheets import read_sheet
from sslspark.store.local import LocalLocation

WANTED = {"--id-col": ["id"], "--label-col": ["topic", "label"]}
PLAIN = "id,note,label\n007,x,NA\n8,,café\n9,y,\n"
FORMS = {
    "plain": PLAIN,
    "semicolons, a mark and CRLF": "\ufeff" + PLAIN.replace(",", ";").replace("\n", "\r\n"),
    "tabs": PLAIN.replace(",", "\t"),
    "UTF-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": PLAIN.encode("utf-16-le"),
    "gzip": gzip.compress(PLAIN.encode()),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "a title": 'Batch 3; cats, "mostly\n,,\n\n' + PLAIN,
    "a sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "blank rows": PLAIN.replace("\n", "\n\n,,\n"),
    "typed": ' ID , Note, Label \n007 , x, "NA" \n 8, , café\u00a0\n9',
    "quoted": '"id","note","label"\n"007","a,\n""b""","NA"\n"8","","café"',
    "trailing delimiters": "id,note,label\n007,x,NA,,\n8,,café,,\n",
    "two files joined": "id,note,label\n007,x,NA\nid,note,label\n8,,café\n",
    "joined with marks and quotes": 2 * '\ufeff"ID","label"\n' + '"007","NA"\n"8","café"\n',
    "text that begins like a comment": "note,id,label\n# of cats,007,NA\n%,8,café\n",
    "a column of line numbers": "#,id,label\n1,007,NA\n2,8,café\n",
    "no header": "007,NA\n8,café\n9,\n10,\n11,\n",
    "no header, spaces and comments": "# Nodes: 2\n007   NA\n#8 tea\n 8\tcafé \n",
    "a header in a comment": "# label id\nNA 007\ncafé 8\n",
    "other names above numbers": "paper;subject\n007;NA\n8;café\n",
    "a pandas index": ",label\n007,NA\n8,café\n",
}
WRONG = {
    b"key,text,label\n1,x,a": "its columns are 'key', 'text', 'label'.*id_col",
    b"id,text\n1,hello": "its columns are 'id', 'text'",
    b"label\n1\n2": "its columns are 'label'",
    b"1,2,3\n4,5,6": "no header.*places",
    b"1,a\n2,b\nid,label": "header must stand above",
    b"": "is empty",
    b"id,label,Label\n1,a,b": "two called 'label'",
    b"id,label\n1,cats, dogs": "'1', 'cats', 'dogs'.*Put quotes",
    b"id,text,label\n1,hello, world,\n2,x,a": "'1', 'hello'.*Put quotes",
    b'id,text,label\n1,"5 inch,a\n2,x,b\n3,say "hi,c': "by line 4",
    b"id,label\n,a": "an id beside each label",
    b'id,label\n1,"a\n2,b': "well-formed",
    b'id,label\n1,"a\n2,b"': "Close its quote",
    b"id,label\n1.23457E+15,a": "rounded",
    b"1.23457e+06 1": "rounded",
    "id,label\n1,café".encode("cp1252"): "encoding=",
    gzip.compress(PLAIN.encode(), mtime=0)[:-12]: "must be whole",
    b"PK\x03\x04 cut short": "cannot be read as one",
}


@pytest.fixture
def read(tmp_path):
    def run(data, name="sheet", wanted=WANTED, **options):
        file = LocalLocation(tmp_path / name)
        file.write(data)
        return read_sheet(file.files(), wanted, **options)

    return run


def pairs(answers):
    return [(row["id"], row["label"]) for row in answers.rows.to_pylist() if row["label"]]


def workbook(**tabs):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in tabs.items():
        tab = book.create_sheet(title)
        for row in rows:
            tab.append(row)
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize("form", FORMS)
def test_a_sheet_as_people_save_it(read, form):
    assert pairs(read(FORMS[form])) == [("007", "NA"), ("8", "café")]


@pytest.mark.parametrize("data", WRONG)
def test_an_ambiguous_sheet_names_the_cause(read, data):
    with pytest.raises(InputError, match=WRONG[data]):
        read(data)


def test_a_sheet_that_is_not_filled_in_has_no_rows(read):
    assert pairs(read("id,label\n")) == pairs(read("id,label\n1,\n")) == []


def test_it_says_how_it_read(read):
    named, bare = read("Title\nID,Label\n1,a"), read("ann,a\nbob,b")
    assert named[1:3] == (
        "label",
        "header on line 2, ids from column 'ID', labels from column 'Label'",
    )
    assert bare[1:3] == (None, "no header, ids from column 1, labels from column 2")
    assert pairs(bare) == pairs(read("node,class\nann,a\nbob,b")) == [("ann", "a"), ("bob", "b")]


def test_columns_by_their_places(read):
    wanted = {"--id-col": ["1"], "--label-col": ["3"]}
    assert pairs(read("1 0 3\n2 0 4", wanted=wanted)) == [("1", "3"), ("2", "4")]


def test_fingerprints_and_weights(read):
    rows = read("id;row_fingerprint;weight;label\n1;f3a;0,5;a\n").rows
    assert rows.to_pylist() == [{"id": "1", "label": "a", "fingerprint": "f3a", "weight": "0.5"}]


def test_an_encoding_that_is_named(read):
    assert pairs(read("1,café".encode("cp1252"), encoding="cp1252")) == [("1", "café")]
    assert pairs(read("1,café".encode("utf-8-sig"), encoding="cp1252")) == [("1", "café")]
    assert pairs(read("最,a".encode("utf-16-le"), encoding="utf-16-le")) == [("最", "a")]
    with pytest.raises(InputError, match="must name an encoding"):
        read(PLAIN, encoding="excel")


def test_published_label_files(read):
    saved = io.BytesIO()
    np.savetxt(saved, [[123456789012, 7], [5, -1]])
    assert pairs(read(saved.getvalue())) == [("123456789012", "7"), ("5", "-1")]
    ogb = read(gzip.compress(b"4\n\n5\n"), "node-label.csv.gz")
    assert (pairs(ogb), ogb.numbered) == ([("0", "4"), ("2", "5")], 3)
    assert pairs(read("left\nright\n", "ent.blogs.blog.side")) == [("1", "left"), ("2", "right")]


def test_json_lines(read):
    lines = '{"id": 10000000000000001, "label": "a", "weight": 0.5}\n{"id": 2, "label": null}'
    assert read(lines).rows.to_pylist() == [
        {"id": "10000000000000001", "label": "a", "weight": "0.5"},
        {"id": "2", "label": None, "weight": None},
    ]


def test_json_whose_pieces_differ(read, monkeypatch):
    monkeypatch.setattr(text, "PIECE", 1)
    lines = '{"id": 1}\n{"id": "b", "label": [7], "weight": {"a": 1}}\n{"id": 3, "label": []}'
    assert read(lines).rows.to_pydict() == {"id": ["1", "b", "3"], "label": [None, ["7"], []]}
    with pytest.raises(InputError, match=r"'label' in .* is struct"):
        read('{"id": 1, "label": {"choices": ["a"]}}')


def test_only_a_bare_na_among_quoted_text_is_a_blank(read):
    assert pairs(read('"id","label"\n1,"NA"\n2,NA\n3,"a,NA,b"\n')) == [("1", "NA"), ("3", "a,NA,b")]
    assert pairs(read('"id","label"\n1,DNA\n2,NA\n')) == [("1", "DNA"), ("2", "NA")]


def test_a_workbook(read):
    rows = [[], [None, "Batch 3"], [None, "ID", "label"], [None, 7.0, "10-19"], [None, "08", True]]
    rows += [[None, 9, datetime.datetime(2024, 3, 4), "a note"], [None, 10, "#N/A"], [None, 11]]
    data = workbook(notes=[["Read me", "first"]], labels=rows, more=[["id", "label"], [12, 1.5]])
    assert pairs(read(data, "a.xlsx")) == [
        ("7", "10-19"),
        ("08", "TRUE"),
        ("9", "2024-03-04"),
        ("10", "#N/A"),
        ("12", "1.5"),
    ]
    with pytest.raises(InputError, match="rounded"):
        read(workbook(labels=[[1234567890123456789, "a"]]), "a.xlsx")


def test_a_format_keeps_its_leading_zeros(read):
    book = openpyxl.Workbook()
    for id_, label, styles in (7, 0.5, ["000", "0%"]), (8, 2134, ["0.00", "00000"]):
        book.active.append([id_, label])
        for cell, style in zip(book.active[book.active.max_row], styles, strict=True):
            cell.number_format = style
    book.save(saved := io.BytesIO())
    assert pairs(read(saved.getvalue(), "a.xlsx")) == [("007", "0.5"), ("8", "02134")]


def test_only_filled_cells_count_toward_a_workbooks_size(read):
    book = openpyxl.Workbook()
    book.active.append([1, "a"])
    far = book.active.cell(2**20, 30)
    far.number_format = "0.0"
    book.save(saved := io.BytesIO())
    assert pairs(read(saved.getvalue(), "a.xlsx")) == [("1", "a")]
    far.value = 1
    book.save(saved := io.BytesIO())
    with pytest.raises(InputError, match="8,388,608 cells"):
        read(saved.getvalue(), "a.xlsx")


def test_a_workbook_that_unpacks_to_too_much(read):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**27 + 1))
    with pytest.raises(InputError, match="may unpack to at most"):
        read(packed.getvalue(), "a.xlsx")
