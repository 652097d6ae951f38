"""What a report holds. tests/system/test_report.py looks at it in a browser."""

import json
import re
import shlex

import numpy as np
import pytest

import sslspark

from support import cloud, command, load, save, table

X, TRUTH, KNOWN = cloud()
KNOWN = KNOWN | (np.arange(140) < 30)
NAMES = np.array(["a b", "it's", "c"])[TRUTH]
LONG = [f"Message {row} " + "goes on " * 300 for row in range(140)]


def contents(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.read_text())[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The text comes after five other columns, and one class has a single label."""
    folder, names = tmp_path_factory.mktemp("report"), np.r_[["rare one"], NAMES[1:]]
    columns = {name: range(140) for name in "abcde"} | {"text": LONG}
    command(None, "run", save(folder / "in", table(X, names, KNOWN, **columns)), folder / "my out")
    save(folder / "truth", {"id": range(140), "truth": NAMES})
    command(None, "report", folder / "my out", folder / "page.html", "--truth", folder / "truth")
    return folder


def test_each_level_of_confidence_has_its_count_and_its_accuracy(folder):
    rows = load(folder / "my out").to_pandas().assign(truth=NAMES).query("status == 'predicted'")
    for level in contents(folder / "page.html")["confidence"]["levels"][:3]:
        own = rows[rows["confidence"] >= level["confidence"]]
        assert level["rows"] == level["sample"]["rows"] == len(own) > 0
        right = (own["prediction"] == own["truth"]).mean()
        assert level["sample"]["accuracy"] == pytest.approx(right)


def test_a_confused_pair_has_rows_of_its_classes(folder):
    said, pairs = load(folder / "my out")["prediction"], contents(folder / "page.html")["pairs"]
    assert pairs
    for each in pairs:
        assert set() != {said[int(id)].as_py() for id in each["ids"]} <= set(each["pair"])


def test_text_comes_first_and_is_cut_with_a_mark(folder):
    found = contents(folder / "page.html")
    assert found["layout"]["columns"] == ["text", *"abcde"]
    assert {card["cells"][0] for card in found["cards"]} == {f"{text[:2000]}…" for text in LONG}


def test_advice_names_its_classes_and_its_commands_work(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sslspark.report(folder / "my out", "page.html")
    found = contents(tmp_path / "page.html")
    assert [step["names"] for step in found["advice"] if "names" in step] == [["rare one"]]
    assert [each["found"] for each in found["classes"] if each["name"] == "rare one"] == [None]
    lines = [step["command"] for step in found["advice"] if "command" in step]
    assert len(lines) == 4
    for line in lines:
        assert command(None, *shlex.split(line)[1:]).facts["rows"] > 0
