"""Tags and values as people write them, and the labels that are refused as classes."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import sslspark
from sslspark.annotations import tags
from sslspark.annotations.classes import SKIPPED, ValueCounts
from sslspark.annotations.notations import NOTATIONS
from sslspark.errors import InputError, as_typed
from sslspark.settings import LabelSettings

from support import clusters, table

SKIP = "skipped"


def read(task, *cells, rows=10_000, **settings):
    """Each cell's label, as a sheet's. None for a blank."""
    source = ValueCounts("the sheet", None, Counter(map(str, cells)))
    notation = NOTATIONS[task or "classes"]
    found = notation.resolve([source], rows, LabelSettings(task=task, **settings), {}, False)
    places = (found.meaning[0].get(str(cell)) for cell in cells)
    return [at if at is None else SKIP if at == SKIPPED else found.names[at] for at in places]


def refusal(*arguments, **settings):
    with pytest.raises(InputError) as caught:
        read(*arguments, **settings)
    return as_typed(caught.value)


@pytest.mark.parametrize(
    "cell",
    [
        "red; round",
        "round;red;",
        " red ;round; red",
        "red|round",
        "red, round",
        '["red", "round"]',
        "['round' 'red']",
    ],
)
def test_ways_to_write_two_tags(cell):
    found = read("tags", cell, "round", "-", "–", "[]", "No tag", "?", "")
    assert found == [("red", "round"), ("round",), (), (), (), (), SKIP, None]


def test_tags_come_back_from_a_sheet_as_they_were_written():
    rng, names = np.random.default_rng(0), ["a; b", "c, d", "e|f", 'g"h', "-", "plain", "été"]
    labels = [tuple(sorted(rng.choice(names, rng.integers(4), False).tolist())) for _ in range(99)]
    assert read("tags", *map(tags.written, labels)) == labels


def test_a_list_keeps_its_tags_whole():
    odd = [["a; b"], ['say "hi"', "back\\slash"], [], *[None] * 87]
    with sslspark.run(table(*clusters(), label=odd)) as result:
        assert result.labels["label"].to_pylist() == [["a; b"], ["back\\slash", 'say "hi"'], []]
        with sslspark.propagate(result) as again:
            assert again.classes == result.classes


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["red; round", "none"], "no tag, write -"),
        (["red; round", "red", "round", "round red"], "Write 'round; red'"),
        (["red; round", "Red"], "letter case"),
        (["red; round", "red/round"], "put ; between"),
    ],
)
def test_doubtful_tags_are_refused(cells, cause):
    assert cause in refusal("tags", *cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "12000"],
        ["1,234.5", "−2", "12,000"],
        ["1.234,5", "-2,0", "12.000"],
        ["1 234,5 €", "-2 €", "12\xa0000 €"],
        ["$1,234.50", "($2.00)", "$12,000"],
        ["CHF 1'234.50", "-CHF 2", "12’000"],
        ["1.2345E+03", "-2.", "+12000"],
        ["1234,5", "-2.0", "12000"],
        ["１，２３４．５", "2-", "12000"],
    ],
)
def test_ways_to_write_the_same_values(cells):
    assert read("values", *cells, "NA", "", "?") == [1234.5, -2, 12_000, None, None, SKIP]


def test_a_mark_before_three_digits_is_read_by_the_other_values():
    assert read("values", "1,234", "950") == [1234, 950]
    assert read("values", "1.234", "2") == [1.234, 2]
    assert read("values", "1,234", "0,5") == [1.234, 0.5]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,234", "2"], "decimal"),
        (["1.234", "950"], "decimal"),
        (["1.234 €"], "decimal"),
        (["$5", "6 €"], "one unit"),
        (["12%"], "percent"),
        (["01.05.2024"], "must be a number"),
        (["-999", "-999.0", "0", "0", "0", "7"], "--unlabeled -999"),
        (["inf"], "must be a number"),
        ([*["-999"] * 90, "3", "4"], "--unlabeled -999"),
    ],
)
def test_doubtful_values_are_refused(cells, cause):
    assert cause in refusal("values", *cells)


@pytest.mark.parametrize(("task", "line"), [("values", "0,1,5"), ("tags", "0,red, round")])
def test_a_label_that_a_comma_has_cut_in_two_is_refused(task, line, tmp_path):
    (sheet := tmp_path / "labels.csv").write_text(f"id,label\n{line}\n1,2\n2,3\n")
    with pytest.raises(InputError, match="quotes"):
        sslspark.run(table(*clusters(), label=None), labels=sheet, task=task)


def test_plain_tags_and_measurements_are_classes_only_if_that_is_said():
    rng = np.random.default_rng(0)
    prices, ages = rng.integers(300, 9_000, 15), rng.normal(40, 13, 200).clip(18).astype(int)
    money = [f"${price}" for price in prices], [f"{price / 100} €" for price in prices]
    for cells in (
        prices,
        *money,
        ages,
        ["red; round", "round"],
        ["a|b", "b|c"],
        np.arange(12) + 0.5,
    ):
        assert "--task" in refusal(None, *cells)
        assert len(set(read("classes", *cells))) == len(set(cells))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(("classes", "labels"), [(12, 12), (77, 60), (150, 400), (300, 150)])
def test_codes_stay_classes(first, classes, labels):
    for seed in range(20):
        codes = first + np.random.default_rng(seed).integers(classes, size=labels)
        assert read(None, *codes) == codes.tolist()


def test_lists_of_at_most_one_are_classes_unless_they_are_said_to_be_tags():
    rows = table(*clusters(), label=pa.array([["a"], ["b"], [], *[None] * 87]))
    with sslspark.run(rows) as as_classes, sslspark.run(rows, task="tags") as as_tags:
        assert as_classes.labels["label"].to_pylist() == ["a", "b"]
        assert as_tags.labels["label"].to_pylist() == [["a"], ["b"], []]


def test_a_null_in_a_list_loses_no_label():
    rows = table(*clusters(), label=[["a", None], [None, "a", "b"], [], [None], *[None] * 86])
    with sslspark.run(rows) as result:
        assert result.labels["label"].to_pylist() == [["a"], ["a", "b"], []]


def test_a_run_of_values_gives_no_tags():
    rows = table(*clusters(), label=[1.0, 2.0, *[None] * 88])
    with sslspark.run(rows, task="values") as result, pytest.raises(InputError, match="of values"):
        sslspark.propagate(result, task="tags")
