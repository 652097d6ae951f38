"""The examples in docstrings and in the manual run as written, and its links hold."""

import doctest
import inspect
import re
import shlex
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sslspark
import sslspark.sklearn

import tiny_model
from support import ROOT, clusters, command, load, save, table

X, TRUTH, KNOWN = clusters()
PUBLIC = [getattr(sslspark, name) for name in sslspark.__all__]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
OFF_SPARK, ON_SPARK = (ROOT / "docs/python.md").read_text().split("## On Spark")


def estimators(module):
    classes = (value for name, value in vars(module).items() if not name.startswith("_"))
    return [each for each in classes if getattr(each, "__module__", "") == module.__name__]


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables = {
        "df": table(X, TRUTH, KNOWN),
        "new_df": table(*clusters(12, seed=1), label=None, id=range(100, 112)),
        "labels_df": pa.table({"id": range(12), "label": TRUTH[:12]}),
        "more_df": pa.table({"id": range(12, 15), "label": TRUTH[:3]}),
        "truth_df": pa.table({"id": range(90), "truth": TRUTH}),
    }
    frames = {name: rows.to_pandas() for name, rows in tables.items()}
    return frames | {"sslspark": sslspark, "np": np, "X": X, "y": np.where(KNOWN, TRUTH, -1)}


def run_docstrings(objects, names):
    inherited = [base for each in objects if inspect.isclass(each) for base in each.__mro__[1:]]
    own = dict.fromkeys(
        each for each in objects + inherited if each.__module__.startswith("sslspark")
    )
    members = [member for each in own for member in vars(each).values()]
    cached = [each.func for each in members if isinstance(each, cached_property)]  # doctest skips
    runner, finder = doctest.DocTestRunner(verbose=False), doctest.DocTestFinder()
    found = (test for each in [*own, *cached] for test in finder.find(each, globs=names))
    tests = {test.docstring: test for test in found}
    for test in tests.values():
        runner.run(test)
    assert (runner.failures, runner.tries >= len(objects)) == (0, True)


def run_page(text, names):
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(code, names)


def test_every_public_name_has_an_example():
    assert [value for value in PUBLIC if ">>>" not in (value.__doc__ or "")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_docstrings(names):
    graph = sslspark.knn_graph(names["df"])
    names |= vars(sslspark.sklearn) | {"graph": graph, "result": sslspark.propagate(graph)}
    run_docstrings(PUBLIC + estimators(sslspark.sklearn), names)


def test_the_python_page(names, tmp_path, capfd):
    run_page(OFF_SPARK, names)
    assert load(tmp_path / "out")["prediction"].to_pylist() == TRUTH.tolist()
    assert (names["result"].manifest["labeled"], names["grown"].manifest["rows"]) == (15, 102)
    assert capfd.readouterr().out == ""


@pytest.mark.classic
def test_the_python_page_on_spark(spark, names, tmp_path):
    sslspark.run(path := save(tmp_path / "in.parquet", table(X, TRUTH, KNOWN)), "out")
    run_page(ON_SPARK, names := names | {"spark": spark, "spark_df": spark.read.parquet(str(path))})
    assert names["components"].select("component").distinct().count() == 3
    assert names["stored"].count() == len(names["predicted"]) == 90


def test_the_tutorial(tmp_path, monkeypatch):
    """Each sheet is filled in from the text, whose words tell its topic."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sslspark.encoder.fitting.MODEL", str(tiny_model.write(tmp_path / "model")))
    rows = pd.DataFrame(zip(*tiny_model.messages(630), strict=True), columns=["text", "label"])
    rows["label"] = rows["label"].replace("fruit", "refund")
    topic_of = dict(rows.to_numpy())
    rows[:600][["text"]].to_csv("messages.csv", index=False)
    rows[600:][["text"]].to_csv("new.csv", index=False)
    rows[:90].assign(label=rows["label"][:9]).to_csv("some_labels.csv", index=False)
    rows[:600][["label"]].to_csv("guesses.csv", index_label="id")
    (tmp_path / "classes.txt").write_text("\n".join(tiny_model.TOPICS))

    for line in re.findall(r"^sslspark (.*)", (ROOT / "docs/tutorial.md").read_text(), re.M):
        if (facts := command(None, *shlex.split(line)).facts).get("output", "").endswith("xlsx"):
            sheet = pd.read_excel(facts["output"], dtype=str)
            sheet.assign(label=sheet["text"].map(topic_of)).to_excel(facts["output"], index=False)
    assert [each["share"] for each in facts["shares"]] == pytest.approx([1 / 3] * 3, abs=0.01)
    out, guessed = load(tmp_path / "out"), load(tmp_path / "guessed")
    assert (len(out), out["label"].null_count, guessed["label"].null_count) == (630, 460, 600)
    for table_of_run in out, guessed, load(tmp_path / "labelled"):
        assert table_of_run["prediction"].to_pylist() == rows["label"][: len(table_of_run)].tolist()
