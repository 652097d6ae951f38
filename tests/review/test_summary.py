"""What a run says of itself, on a terminal and in a notebook, and what `check` makes of it."""

import shlex
import sys
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sslspark
from sslspark.progress import Stopwatch

from support import cloud, clusters, command, save, table

X, TRUTH, KNOWN = cloud(900)


def answers(ids, labels=TRUTH):
    return pa.table({"id": ids, "label": labels[ids]})


def test_nothing_is_called_accuracy_without_random_rows_or_what_it_assumes():
    result = sslspark.run(table(X, TRUTH, KNOWN), method="spreading")
    claims = [line for line in result.summary.splitlines() if "accura" in line or "chance" in line]
    assert [("only if" in line) for line in claims] == [True, True]
    assert "calibrated" not in result.summary
    assert "random=True" in result.summary.splitlines()[-1]

    tested = sslspark.propagate(result, test=answers(np.flatnonzero(~KNOWN)[:300]))
    right = sslspark.evaluate(tested)["accuracy"]
    assert f"About {right:.0%} of the predictions are right" in tested.summary
    assert "on 300 random rows" in tested.summary


def test_each_next_command_works_as_it_is_printed(tmp_path, monkeypatch, features):
    monkeypatch.chdir(tmp_path)
    arguments, seen = ["run", features, "my out"], []
    while "certify" not in seen:
        said = command(None, *arguments)
        seen.append(arguments[0])
        if (sheet := said.facts.get("output", "")).endswith(".csv"):
            rows = pd.read_csv(sheet)
            rows.assign(label=rows.id % 3).to_csv(sheet, index=False)
        if said.lines:
            arguments = shlex.split(said.lines[-1].split(": sslspark ")[1])
    assert (seen, said.status) == (["run", "suggest", "propagate", "certify"], 0)


def test_the_smallest_classes_are_shown_and_the_method_only_when_asked(tmp_path, out):
    truth = np.repeat(np.arange(20), np.arange(20) + 12)
    points = np.random.default_rng(0).standard_normal((len(truth), 20)) + 20 * np.eye(20)[truth]
    rows = table(points, np.char.mod("c%02d", truth), np.arange(len(truth)) % 6 == 0)
    path = save(tmp_path / "in", rows)
    brief = "\n".join(command(None, "run", path, out).lines)
    full = "\n".join(command(None, "propagate", out, "--verbose").lines)
    assert ("  c19 " in brief, "  c00 " in brief, "  c08 " in brief) == (True, True, False)
    for word in "recall", "rounds", "blend":
        assert (word in brief, word in full) == (False, True)


@pytest.mark.parametrize(
    ("data", "role", "is_settled"),
    [(clusters, "random", True), (clusters, "given", False), (cloud, "random", False)],
)
def test_labels_have_stopped_helping_once_fair_ones_change_nothing(data, role, is_settled):
    points, truth, _ = data(600)
    result = sslspark.run(points, labels=answers(np.arange(12), truth), method="spreading")
    before = result.to_pandas().prediction
    result = sslspark.propagate(result, answers(np.arange(30), truth))
    assert result.manifest["stability"] is None

    more = answers(np.arange(30, 40), truth).append_column("row_role", [[role] * 10])
    result = sslspark.propagate(result, more)
    changed = np.mean((result.to_pandas().prediction != before)[40:])
    expected = {"labels_before": 12, "labels": 40, "changed": changed, "is_settled": is_settled}
    assert result.manifest["stability"] == expected
    assert ("stopped helping" in result.summary) == is_settled


def test_check_fails_a_run_that_is_sure_of_nothing():
    truth = np.arange(1500) % 30
    points = np.random.default_rng(0).standard_normal((1500, 4))
    verdict = sslspark.check(sslspark.run(points, labels=answers(np.arange(120), truth)))
    assert (verdict["passed"], "sure of nothing" in verdict["reason"]) == (False, True)


@pytest.mark.parametrize(("noise", "passes"), [(0.0, True), (0.7, False)])
def test_check_fails_a_run_that_a_sample_shows_to_be_below_its_commonest_class(noise, passes):
    truth = 1 * ((TRUTH == 0) & (np.random.default_rng(0).random(len(X)) >= noise))
    result = sslspark.run(
        X,
        labels=answers(np.arange(100), 1 * (TRUTH == 0)),
        test=answers(np.arange(100, 500), truth),
        method="spreading",
    )
    verdict = sslspark.check(result)
    assert (verdict["passed"], "commonest" in verdict["reason"]) == (passes, not passes)


def test_a_notebook_shows_users_text_as_text():
    points, truth, known = clusters()
    names = np.array(["<script>alert(1)</script>", "b", "c"])[truth]
    result = sslspark.run(table(points, names, known, **{"<i>": ["<img src=x>"] * 90}))
    for shown in result._repr_html_(), sslspark.suggest(result, 30)._repr_html_():
        assert "&lt;script&gt;alert(1)" in shown
        assert not any(tag in shown for tag in ("<script", "<img", "<i>"))


def test_a_long_stage_shows_progress_in_a_notebook_and_then_clears_it(monkeypatch):
    shown = []

    class DisplayHandle:
        def display(self, bundle, raw):
            shown.append(bundle["text/plain"])

        def update(self, bundle, raw):
            shown.append(bundle["text/plain"])

    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))
    monkeypatch.setitem(sys.modules, "IPython", shell)
    monkeypatch.setitem(
        sys.modules, "IPython.display", SimpleNamespace(DisplayHandle=DisplayHandle)
    )
    monkeypatch.setattr("sslspark.notebook.TICK_SECONDS", 0.001)
    with Stopwatch().stage("solve", "spreading"):
        while not shown:
            time.sleep(0.001)
    assert (shown[0].startswith("spreading: "), shown[-1]) == (True, "")


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        ((X, TRUTH), "labels=y"),
        ((X, list(TRUTH)), "labels=y"),
        ((["a text", "another"],), "their column with `text_col`"),
        ((pd.Series(["a text", "another"]),), "their column with `text_col`"),
        ((X.tolist(),), "Make it an array"),
    ],
)
def test_scikit_learns_habits_are_named(arguments, fix):
    with pytest.raises(sslspark.InputError, match=fix):
        sslspark.run(*arguments)
