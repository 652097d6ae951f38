import pytest

from sslspark.errors import InputError
from sslspark.labels.classes import SKIPPED, TEXT, TRUTH, WHOLE, Values, resolve


def source(kind, *values, counts=None):
    return Values("it", kind, dict.fromkeys(values, 1) | (counts or {}))


def column(kind, counts):
    return Values("the column", kind, counts, is_column=True)


def names(*sources, rows=100, unlabeled=None, declared=None, **options):
    return resolve(sources, rows, unlabeled, declared, **options).names


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ([source(TEXT, "b", " a ", "a", "", "NA", "None")], ["NA", "None", "a", "b"]),
        ([source(TEXT, "caf\u00e9", "cafe\u0301", "x")], ["café", "x"]),
        ([source(TEXT, "Cat", "cat")], ["Cat", "cat"]),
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
        ([source(WHOLE, counts={"-1": 50, "1": 50})], "--unlabeled -1, or --unlabeled none"),
        ([source(WHOLE, "0.5")], "'0.5'.*measurement"),
        ([source(WHOLE, "1"), source(None, "cat")], "integers, but it has 'cat'"),
        ([source(None, "Cat", "cat")], "letter case"),
        ([source(None, "cat", "cat.")], "a final stop"),
        ([source(None, "cat", "ｃａｔ")], "width"),
        ([source(TEXT, "cat"), source(None, "CAT")], "'cat' and 'CAT'"),
        ([source(TEXT, "1"), source(WHOLE, "1.0")], "how a number is written"),
        ([source(TEXT, "+1"), source(None, "1")], "how a number is written"),
        ([source(WHOLE, *map(str, range(90)))], "90 for 100 rows.*--label-col"),
    ],
)
def test_refusals(sources, message):
    with pytest.raises(InputError, match=message):
        names(*sources)


def test_options_settle_what_is_ambiguous():
    signs = source(WHOLE, counts={"-1": 50, "1": 50})
    assert names(signs, unlabeled="none") == [-1, 1]
    assert names(signs, declared=["-1", "1"]) == [-1, 1]
    assert names(signs, unlabeled=-1) == [1]
    assert names(source(None, "Cat", "cat"), declared=["cat", "Cat", "dog"]) == ["Cat", "cat"]
    with pytest.raises(InputError, match=r"--classes.*'cow'"):
        names(source(None, "cat", "cow"), declared=["cat", "dog"])
    with pytest.raises(InputError, match="rows times classes"):
        names(source(WHOLE, *map(str, range(900))), rows=10**9)


def test_a_slip_is_refused_until_it_is_settled():
    own, sheet = column(TEXT, {"card_linking": 2, "refund": 2}), source(None, "car_linking")
    every = ["car_linking", "card_linking", "refund"]
    with pytest.raises(InputError, match=r"'car_linking'.*'card_linking'.*--new-class"):
        names(own, sheet)
    assert names(own, sheet, new_classes=["car_linking"]) == every
    assert names(own, sheet, declared=every[1:], new_classes=every[:1]) == every
    assert names(own, sheet, open_ended=True) == every
    assert names(own, sheet._replace(settled=True)) == every
    assert names(own, source(None, counts={"car_linking": 2})) == every
    assert names(column(TEXT, dict(zip(every, [1, 5, 5], strict=True)))) == every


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


@pytest.mark.parametrize("mark", ["Unknown", "N/A", "unlabeled", "<NA>", "-", "TBD", "-999"])
def test_a_placeholder_on_most_rows(mark):
    own = column(TEXT, {"a": 2, "b": 2, mark: 96})
    with pytest.raises(InputError, match=f"96 of 100 are '{mark}'.*--unlabeled"):
        names(own)
    assert names(own, unlabeled=mark.lower()) == ["a", "b"]
    assert mark in names(own, unlabeled="none")
    assert mark in names(own, declared=["a", "b", mark])
    assert mark in names(own, rows=1000)


def test_a_question_mark():
    own, sheet = column(TEXT, {"a": 2, "b": 2, "?": 3}), source(None, " ?", "a")
    earlier = Values("the run", TEXT, {"": 1, "?": 1}, settled=True)
    assert resolve([own, sheet], 100, None, None).meaning == [
        {"a": 0, "b": 1},
        {" ?": SKIPPED, "a": 0},
    ]
    assert resolve([earlier], 100, None, None).meaning == [{"": SKIPPED, "?": 0}]
    assert names(own, sheet, declared=["a", "b", "?"]) == ["?", "a", "b"]
    assert names(column(WHOLE, {"1": 2}), source(None, "?", "2")) == [1, 2]


def test_an_unlabeled_that_matches_nothing_is_reported():
    own = column(WHOLE, {"1": 2, "2": 2, "0": 50})
    matched = [resolve([own], 100, mark, None).unlabeled_matched for mark in (0.0, 9, None, "none")]
    assert matched == [True, False, True, True]


def test_decimals():
    prices = [f"{price}.25" for price in range(12)]
    with pytest.raises(InputError, match=r"measurement.*--classes"):
        names(source(None, *prices))
    assert names(source(None, *prices), declared=prices) == sorted(prices)
    assert names(source(None, "1.1", "1.2", "2.1")) == ["1.1", "1.2", "2.1"]
    assert names(column(WHOLE, {"0.5": 2, "1": 2}), declared=["0.5", "1.0"]) == ["0.5", "1.0"]
