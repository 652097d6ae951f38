"""Labels meet rows by an id that both have, and never by a row number that only looks like it."""

import numpy as np
import pandas as pd
import pytest

import sslspark

from support import clusters, command, load, predictions, refusal

X, TRUTH, KNOWN = clusters(30)
ROWS = pd.DataFrame(X).add_prefix("x")
PASSENGERS = ROWS.assign(PassengerId=np.arange(1, 31), city="Reno")[["PassengerId", *ROWS, "city"]]
ANSWERS = pd.DataFrame({"PassengerId": np.arange(1, 7), "label": TRUTH[:6]})
OPTIONS = ["--features-col", "x*", "--method", "spreading"]


@pytest.fixture
def arguments(tmp_path, out):
    def saved(rows, labels, index=False, header=True):
        rows.to_csv(tmp_path / "rows.csv", index=index)
        labels.to_csv(tmp_path / "labels.csv", index=index, header=header)
        return "run", tmp_path / "rows.csv", out, "--labels", tmp_path / "labels.csv", *OPTIONS

    return saved


@pytest.mark.parametrize(
    "labels",
    [
        ANSWERS.rename(columns={"label": "Survived"}),
        ANSWERS.assign(city="Reno")[["city", "label", "PassengerId"]],
        ANSWERS.rename(columns={"PassengerId": "passenger_id"}),
    ],
)
def test_a_column_that_both_have(arguments, out, labels):
    command(None, *arguments(PASSENGERS, labels))
    assert predictions(out) == TRUTH.tolist()
    assert load(out)["label"].to_pylist()[:7] == [*TRUTH[:6], None]


def test_going_on_and_the_truth_by_that_column(where, arguments, tmp_path, out):
    command(where, *arguments(PASSENGERS, ANSWERS))
    (tmp_path / "more.csv").write_text("PassengerId,label\n30,2\n31,0\n29,\nx,1\n")
    assert (
        command(where, "propagate", out, "--labels", tmp_path / "more.csv").facts[
            "unmatched_labels"
        ]
        == 2
    )
    assert load(out)["label"].to_pylist()[-2:] == [None, 2]
    pd.DataFrame({"PassengerId": np.arange(1, 31), "truth": TRUTH}).to_parquet(tmp_path / "truth")
    assert command(where, "evaluate", out, "--truth", tmp_path / "truth").facts["accuracy"] == 1


def test_a_truth_that_goes_by_a_feature_gives_no_figure():
    rows = PASSENGERS.assign(label=np.where(KNOWN, TRUTH, -1))
    result = sslspark.run(rows, features_col="PassengerId,x*", method="spreading")
    with result, pytest.raises(sslspark.InputError, match="goes by 'PassengerId'"):
        sslspark.evaluate(result, ANSWERS.assign(PassengerId=range(11, 17)))


@pytest.mark.parametrize("index", [np.arange(1, 31), [f"cell{i}" for i in range(30)]])
def test_row_names_or_an_index_with_no_name(arguments, tmp_path, out, index):
    rows, labels = ROWS.set_axis(index), pd.DataFrame({"x": TRUTH[:6]}, index[:6])
    command(None, *arguments(rows, labels, index=True))
    assert predictions(out) == TRUTH.tolist()
    with sslspark.run(rows, labels=tmp_path / "labels.csv", features_col="x*") as result:
        assert result.to_pandas()["prediction"].tolist() == TRUTH.tolist()


def test_a_series_that_is_indexed_by_that_column():
    labels = pd.Series(TRUTH, PASSENGERS["PassengerId"]).where(KNOWN)[::-1]
    with sslspark.run(PASSENGERS, labels=labels, features_col="x*") as result:
        assert result.to_pandas()["prediction"].tolist() == TRUTH.tolist()


def test_a_name_that_only_the_label_file_has(arguments, tmp_path, out):
    rows = ROWS.assign(id=np.arange(1, 31))
    labels = ANSWERS.rename(columns={"PassengerId": "Input.id"}).assign(HITId="h")
    assert "'Input.di'" in refusal(None, *arguments(rows[:27], labels), "--id-col", "Input.di")
    command(None, *arguments(rows[:27], labels), "--id-col", "Input.id")
    arguments(rows[27:], labels[:1].assign(**{"Input.id": 28}))
    more = "--labels", tmp_path / "labels.csv", "--id-col", "Input.id"
    command(None, "add", out, tmp_path / "rows.csv", *more)
    assert load(out)["id"].to_pylist() == list(range(1, 31))
    assert load(out)["label"].to_pylist()[27:] == [0, None, None]
    assert predictions(out) == TRUTH.tolist()


def test_what_is_in_doubt_is_refused(arguments, tmp_path, out):
    def refused(rows, labels, *options, **saving):
        return refusal(None, *arguments(rows, labels, **saving), *options)

    other_name = ANSWERS.rename(columns={"PassengerId": "pid"})
    assert "--id-col 'PassengerId'" in refused(PASSENGERS, other_name)
    assert "--id-col 'PassengerId'" in refused(PASSENGERS, ANSWERS, header=False)
    as_feature = refused(PASSENGERS, ANSWERS, "--features-col", "x*,PassengerId")
    assert "--id-col 'PassengerId'" in as_feature
    assert "several rows" in refused(PASSENGERS.assign(PassengerId=3), ANSWERS)
    assert "none in" in refused(PASSENGERS, ANSWERS.assign(PassengerId=range(50, 56)))
    assert "from 1 to 30" in refused(ROWS, pd.DataFrame({"n": range(1, 31), "label": TRUTH}))
    assert "a column 'pi'" in refused(ROWS, other_name, "--id-col", "pi")

    ROWS.set_axis(pd.RangeIndex(1, 31, name="PassengerId")).to_parquet(tmp_path / "indexed")
    _, _, *rest = arguments(ROWS, ANSWERS)
    assert "--id-col 'PassengerId'" in refusal(None, "run", tmp_path / "indexed", *rest)
    command(None, *arguments(PASSENGERS, other_name), "--id-col", "PassengerId")
    assert predictions(out, by="PassengerId") == TRUTH.tolist()
