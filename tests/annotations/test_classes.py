import pytest

from sslspark.annotations.classes import SKIPPED, TEXT, TRUTH, WHOLE, ValueCounts, resolve
from sslspark.errors import InputError
from sslspark.settings import LabelSettings


def source(kind, *values, counts=None):
    return ValueCounts("it", kind, dict.fromkeys(values, 1) | (counts or {}))


def column(kind, counts, rows=100):
    return ValueCounts("the column", kind, counts, rows - sum(counts.values()), is_column=True)


def run(kind, *classes):
    return ValueCounts("the run", kind, dict.fromkeys(classes, 2), settled=True)


def names(*sources, rows=100, declared=None, new_classes=(), open_world=False, **options):
    settings = LabelSettings(classes=declared, new_class=new_classes, **options)
    return resolve(sources, rows, settings, open_world=open_world).names


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ([source(TEXT, "b", " a ", "a", "", "NA", "None")], ["NA", "None", "a", "b"]),
        ([source(TEXT, "caf\u00e9", "cafe\u0301", "x")], ["café", "x"]),
        ([source(TEXT, *"ABCDEFabcdef")], [*"ABCDEFabcdef"]),
        ([source(None, "['a']", '["b"]', '["b", "b"]', "[]", "[0, 10)")], ["[0, 10)", "a", "b"]),
        (
            [source(None, "rock", "pop", "rock/blues", "C", "C#")],
            ["C", "C#", "pop", "rock", "rock/blues"],
        ),
        ([source(WHOLE, "1.0", "NaN", "-1.0", "1.0E7")], [-1, 1, 10_000_000]),
        ([source(WHOLE, "9007199254740993", "0")], [0, 9007199254740993]),
        ([source(None, "10", "9.0")], [9, 10]),
        ([source(None, "-1", "+1")], ["+1", "-1"]),
        ([source(None, "01", "02")], ["01", "02"]),
        ([source(None, "TRUE", "false")], [False, True]),
        ([source(TRUTH, "true"), source(None, "0")], [False, True]),
        ([source(TEXT, "1"), source(None, "2")], ["1", "2"]),
        ([source(WHOLE), source(None, "a", "b")], ["a", "b"]),
        ([source(WHOLE, "0", "1", counts={"-1": 98}), source(None, "-1")], [0, 1]),
    ],
)
def test_classes(sources, expected):
    found = names(*sources)
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([source(WHOLE, counts={"-1": 50, "1": 50})], "unlabeled=.?-1.*unlabeled=.none"),
        ([source(WHOLE, "0.5")], "'0.5'.*measurement"),
        ([source(WHOLE, "1"), source(None, "cat")], "integers, but it has 'cat'"),
        ([source(None, "Cat", "cat")], "letter case"),
        ([column(TEXT, {"billing": 9, "Billing": 2})], "'billing' and 'Billing'"),
        ([column(TEXT, {"top_up": 9, "top up": 3})], "'top_up' and 'top up'"),
        ([column(TEXT, {"A": 3, "B": 3, "b": 1})], "'B' and 'b'"),
        ([column(TEXT, {"billing": 9, "biling": 1})], "'biling' once"),
        ([source(None, "cat", "dog", "cat#dog")], "one label.*'cat', 'dog'"),
        ([source(TEXT, "cat", "dog", '{"choices": ["cat", "dog"]}')], "one label.*'cat', 'dog'"),
        ([source(None, "cat", "['cat', 'eel']")], "one label"),
        ([source(None, "cat", "cat.")], "a final stop"),
        ([source(None, "cat", "ｃａｔ")], "width"),
        ([source(TEXT, "cat"), source(None, "CAT")], "'cat' and 'CAT'"),
        ([source(TEXT, "1"), source(WHOLE, "1.0")], "how a number is written"),
        ([source(TEXT, "+1"), source(None, "1")], "how a number is written"),
        ([source(WHOLE, *map(str, range(90)))], "90 for 100 rows.*label_col"),
    ],
)
def test_refusals(sources, message):
    with pytest.raises(InputError, match=message):
        names(*sources)


@pytest.mark.parametrize(
    "pasted", ["**café**", "<b>caf&eacute;</b>&nbsp;", "\x1b[1;31mcafé\x1b[0m"]
)
def test_a_name_in_markup_is_no_new_class(pasted):
    with pytest.raises(InputError, match="markup"):
        names(source(None, counts={"café": 3, pasted: 2}))
    assert len(names(source(None, "A", "A*", "<a>", "<b>", "R&D", "RD"))) == 6


def test_options_settle_what_is_ambiguous():
    signs = source(WHOLE, counts={"-1": 50, "1": 50})
    assert names(signs, unlabeled="none") == [-1, 1]
    assert names(signs, declared=["-1", "1"]) == [-1, 1]
    assert names(signs, unlabeled=-1) == [1]
    assert names(source(None, "Cat", "cat"), declared=["cat", "Cat", "dog"]) == ["Cat", "cat"]
    with pytest.raises(InputError, match=r"classes.*'cow'"):
        names(source(None, "cat", "cow"), declared=["cat", "dog"])
    with pytest.raises(InputError, match="rows times classes"):
        names(source(WHOLE, *map(str, range(900))), rows=10**9)


def test_a_slip_is_refused_until_it_is_settled():
    own, sheet = column(TEXT, {"card_linking": 2, "refund": 2}), source(None, "car_linking")
    every = ["car_linking", "card_linking", "refund"]
    with pytest.raises(InputError, match=r"'car_linking'.*'card_linking'.*new_class"):
        names(own, sheet)
    assert names(own, sheet, new_classes=["car_linking"]) == every
    assert names(own, sheet, declared=every[1:], new_classes=every[:1]) == every
    assert names(own, sheet._replace(is_aside=True)) == every
    assert names(own, sheet._replace(settled=True)) == every
    assert names(own, source(None, counts={"car_linking": 2})) == every


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((error, "error") for error in ("#N/A", "#REF!", "#DIV/0!", "#NAME?", "Err:502", "####")),
        *((date, "date") for date in ("Oct-19", "4-Mar", "04. Mär", "3/4/2024", "12:30:00 PM")),
        ("2024-10-19 00:00:00", "date"),
    ],
)
def test_what_a_spreadsheet_made_is_no_class(text, cause):
    counts = {"10-19": 3, "20-29": 3, text: 2}
    for given in (source(None, counts=counts), column(TEXT, counts)):
        with pytest.raises(InputError, match=cause):
            names(given)
        assert text in names(given, new_classes=[text])


def test_classes_that_are_dates_or_tags_pass():
    days = column(TEXT, {"2024-01-01": 2, "2024-01-02": 2})
    assert names(days, source(None, "2024-01-01")) == ["2024-01-01", "2024-01-02"]
    assert len(names(source(None, "#news", "#1", "March", "12:30", "1.2.3", "3/4"))) == 6


def test_invisible_characters_change_nothing():
    sheet = source(None, "a b\u200b", "\ufeffa\xa0b", "\u200ea b\u200d", "\u200b", "می\u200cروم")
    assert names(sheet) == ["a b", "می\u200cروم"]


MARKS = ["Unknown", "NA", "unlabeled", "<NA>", "-", "TBD", "-999", "-100", "255", "-1"]


@pytest.mark.parametrize("mark", MARKS)
def test_a_placeholder_is_refused_whether_or_not_every_row_has_a_value(mark):
    def with_marks(count):
        return {"0": 20, "1": 20, mark: count}

    for given, rows in [
        (column(TEXT, with_marks(59)), 100),  # one null
        (column(TEXT, with_marks(10), 50), 50),  # a few, and no other row is unlabelled
        (source(None, counts=with_marks(59)), 100),  # a file that misses a row
        (source(None, counts=with_marks(40)), 10_000),  # a half-done sheet
    ]:
        with pytest.raises(InputError, match=f"are '{mark}'.*unlabeled="):
            names(given, rows=rows)
        assert list(map(str, names(given, rows=rows, unlabeled=mark.lower()))) == ["0", "1"]
        for way in {"unlabeled": "none"}, {"new_classes": [mark]}, {"declared": [0, 1, mark]}:
            assert mark in map(str, names(given, rows=rows, **way))


@pytest.mark.parametrize("mark", MARKS)
def test_a_class_may_be_spelt_as_a_placeholder_is(mark):
    assert mark in names(column(TEXT, {"a": 2, "b": 2, mark: 30}))  # beside real blanks
    assert mark in names(source(None, counts={"a": 4, "b": 4, mark: 6}))
    assert mark in names(run(TEXT, "a", mark), source(None, counts={mark: 99}))


@pytest.mark.parametrize("mark", MARKS)
def test_a_placeholder_that_is_new_to_a_run(mark, caplog):
    own, sheet = run(TEXT, "a", "b"), source(None, counts={"a": 9, "b": 9, mark: 1})
    with pytest.raises(InputError, match="placeholder"):
        names(own, sheet)
    assert names(own, sheet._replace(is_aside=True)) == ["a", "b"]
    assert "read as a blank: 1 of" in caplog.text
    assert mark in names(own, sheet._replace(is_aside=True), open_world=True)


def test_signs_and_long_runs_of_codes_are_classes():
    assert names(source(None, counts={"-1": 30, "1": 3})) == [-1, 1]
    assert 255 in names(run(WHOLE, "7", "310"), source(None, "255"))


def test_the_truth_may_spell_classes_its_own_way():
    truth = source(TEXT, "Top up", "top-up", "CARD", "fee")._replace(is_aside=True)
    found = resolve([run(TEXT, "card", "top_up"), truth], 100, LabelSettings())
    assert found.names == ["card", "fee", "top_up"]
    assert found.meaning[1] == {"Top up": 2, "top-up": 2, "CARD": 0, "fee": 1}


def test_a_question_mark():
    own, sheet = column(TEXT, {"a": 2, "b": 2, "?": 96}), source(None, " ?", "a")
    assert resolve([own, sheet], 100, LabelSettings()).meaning == [
        {"a": 0, "b": 1},
        {" ?": SKIPPED, "a": 0},
    ]
    assert resolve([run(TEXT, "", "?")], 100, LabelSettings()).meaning == [{"": SKIPPED, "?": 0}]
    assert names(own, sheet, declared=["a", "b", "?"]) == ["?", "a", "b"]
    assert names(column(WHOLE, {"1": 2}), source(None, "?", "2")) == [1, 2]
    with pytest.raises(InputError, match="95 of the 100 rows"):
        names(source(None, "a", "b", counts={"?": 95}))


def test_an_unlabeled_that_matches_nothing_is_reported():
    own = column(WHOLE, {"1": 2, "2": 2, "0": 50})
    found = (resolve([own], 100, LabelSettings(unlabeled=mark)) for mark in (0.0, 9, None, "none"))
    assert [each.unlabeled_matched for each in found] == [True, False, True, True]


def test_decimals():
    prices = [f"{price}.25" for price in range(12)]
    with pytest.raises(InputError, match=r"measurement.*classes"):
        names(source(None, *prices))
    assert names(source(None, *prices), declared=prices) == sorted(prices)
    assert names(source(None, "1.1", "1.2", "2.1")) == ["1.1", "1.2", "2.1"]
    assert names(column(WHOLE, {"0.5": 2, "1": 2}), declared=["0.5", "1.0"]) == ["0.5", "1.0"]
