"""Which answer stands, and in what role: sheets given again, second labellers, tests, renaming."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from msgspec.structs import replace

import sslspark
from sslspark.annotations import gather, merge, repeats
from sslspark.annotations.answers import weigh
from sslspark.annotations.classes import SKIPPED
from sslspark.annotations.merge import Disputed
from sslspark.api.sources import require_run
from sslspark.evidence import folds
from sslspark.inputs.sheets import EXTRAS
from sslspark.maths.arrays import NONE
from sslspark.model import placing
from sslspark.model.model import Model
from sslspark.settings import Options

from support import clusters, command, load, opener, predictions, refusal, save, table

X, TRUTH, KNOWN = clusters()
CLASSES = ["ant", "bee", "cat"]
NAMES = np.array(CLASSES)[TRUTH]
OWN = dict(enumerate(NAMES[:6].tolist()))


@pytest.fixture
def features(tmp_path):
    return save(tmp_path / "in.parquet", table(X, NAMES, KNOWN))


@pytest.fixture
def sheet(tmp_path):
    def write(name, answers, **columns):
        rows = pd.DataFrame({"id": list(answers), **columns, "label": list(answers.values())})
        (rows.to_excel if name.endswith(".xlsx") else rows.to_csv)(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def go_on(features, out):
    command(None, "run", features, out, "--alpha", 0.9)
    return lambda *options, where=None: command(where, "propagate", out, *options).facts


def added(out):
    """Each id's label and role, but for the rows' own."""
    rows = load(out / "_labels").to_pylist()
    return {row["id"]: (row["label"], row["role"]) for row in rows if row["id"] not in OWN}


def labels(out):
    return {id_: label for id_, (label, _) in added(out).items()}


def model_of(out, tmp_path):
    shutil.rmtree(tmp_path / "scratch", ignore_errors=True)
    tools = opener(None, tmp_path)
    run = require_run(tools.runtime, out)
    return Model.open(tools, run.graph, run, Options())


@pytest.mark.parametrize("again", ["a.csv", "a (1).csv"])
def test_only_the_new_lines_of_a_sheet_given_again_count(where, go_on, sheet, out, again, caplog):
    go_on("--labels", sheet("a.csv", {9: "bee", 10: "bee", 11: "bee", 12: None}))
    go_on("--labels", sheet("fix.csv", {9: "ant", 11: "?"}))
    facts = go_on(
        "--labels", sheet(again, {9: "bee", 10: "bee", 11: "bee", 12: "ant"}), where=where
    )
    assert (labels(out), facts["changed_labels"]) == ({9: "ant", 10: "bee", 11: "", 12: "ant"}, 0)
    assert "corrections made since then stand, on 2 of" in caplog.text
    go_on("--labels", sheet(again, {9: "bee", 10: "bee", 11: "cat", 12: "ant"}))
    assert labels(out) == {9: "ant", 10: "bee", 11: "cat", 12: "ant"}
    go_on("--labels", sheet("undo.csv", {9: "bee"}))
    assert labels(out)[9] == "bee"


def test_a_run_that_remembers_no_answers_knows_its_sheet_by_its_digest(
    go_on, sheet, out, monkeypatch
):
    def forgetful(*arguments):
        verdict = weigh(*arguments)
        return verdict._replace(is_remembered=verdict.is_remembered & False)

    first = sheet("a.csv", {9: "bee", 10: "bee"})
    with monkeypatch.context() as as_in_format_2:
        as_in_format_2.setattr(merge, "weigh", forgetful)
        as_in_format_2.setattr(
            repeats, "with_sheets", lambda sources, _: [replace(s, sheet=None) for s in sources]
        )
        go_on("--labels", first, "--labels", sheet("fix.csv", {9: "ant"}))
    go_on("--labels", first)
    go_on("--labels", sheet("a.csv", {9: "bee", 10: "bee", 11: "cat"}))
    assert labels(out) == {9: "ant", 10: "bee", 11: "cat"}


def test_a_table_in_memory_is_known_by_its_answers(features):
    result = sslspark.run(features, alpha=0.9)
    for answers, stands in [
        ({9: "bee", 10: "bee"}, "bee"),
        ({9: "ant"}, "ant"),
        ({9: "bee", 10: "bee", 11: "cat"}, "ant"),
        ({9: "bee"}, "bee"),
        ({9: "ant"}, "ant"),
        ({9: "cat", 10: "bee", 11: "cat", 12: "ant"}, "cat"),  # one table, edited and edited back
        ({9: "ant", 10: "bee", 11: "cat", 12: "ant"}, "ant"),
        ({9: "cat", 10: "bee", 11: "cat", 12: "ant"}, "cat"),
    ]:
        result = sslspark.propagate(
            result, pa.table([[*answers], [*answers.values()]], ["id", "label"])
        )
        assert result.to_arrow()["label"][9].as_py() == stands


def test_a_fresh_start_with_a_sheet_filled_further_undoes_no_correction(
    go_on, sheet, features, out
):
    go_on("--labels", sheet("a.csv", {9: "bee"}), "--labels", sheet("fix.csv", {9: "ant"}))
    again = ["run", features, out, "--overwrite"]
    further = ["--labels", sheet("a.csv", {9: "bee", 10: "bee"})]
    assert "would drop 1" in refusal(None, *again, *further)
    assert command(None, *again, "--labels", out, *further).facts["changed_labels"] == 0
    assert labels(out) == {9: "ant", 10: "bee"}


@pytest.mark.parametrize("seed", range(3))
def test_random_sheets_agree_with_dictionaries(go_on, sheet, out, seed, monkeypatch):
    monkeypatch.setattr(gather, "id_partitions", lambda *_: 3)
    rng, standing, roles = np.random.default_rng(seed), {}, {}
    said = {name: {} for name in ("a.csv", "b.csv", "test.csv")}
    go_on("--labels", sheet("a.csv", {20: "cat"}), "--labels", sheet("b.csv", {21: "ant"}))
    for name in rng.choice(list(said), 12):
        ids = rng.choice(range(6, 13), 3, replace=False).tolist()
        lines = dict(zip(ids, rng.choice([*CLASSES, "?", ""], 3).tolist(), strict=True))
        is_test, changed = name == "test.csv", 0
        for id_, label in lines.items():
            if is_test and standing.get(id_) and roles[id_] != "test":
                continue
            if label and said[name].get(id_) != label:
                changed += standing.get(id_, "") not in ("", label) and label != "?"
                standing[id_], said[name][id_] = label.strip("?"), label
                is_promoted = roles.setdefault(id_, "given") == "test" and label != "?"
                roles[id_] = "test" if is_test else "random" if is_promoted else roles[id_]
            elif is_test and not standing.get(id_):
                standing[id_], roles[id_] = "", "test"
        facts = go_on("--test" if is_test else "--labels", sheet(name, lines))
        expected = {id_: (label, roles[id_]) for id_, label in standing.items()}
        assert added(out) == expected | {20: ("cat", "given"), 21: ("ant", "given")}
        assert facts["changed_labels"] == changed


def test_a_second_labeller_who_disagrees_is_reported_until_a_third_look(
    go_on, sheet, out, tmp_path
):
    def disputed():
        model = model_of(out, tmp_path)
        ids, *both = model.runtime.collect(model.labels.messages).joined(Disputed)
        return dict(zip(ids.to_pylist(), np.array(CLASSES)[np.c_[*both]].tolist(), strict=True))

    first = sheet("first.csv", {9: "ant", 10: "bee", 11: "cat", 12: "ant"})
    second = sheet("second.csv", {9: "bee", 10: "cat", 11: "ant", 12: "ant"})
    said = command(None, "propagate", out, "--labels", first, "--labels", second)
    assert said.facts["changed_labels"] == 3
    assert "id 9 from 'ant' to 'bee'" in "".join(said.lines)
    assert disputed() == {9: ["bee", "ant"], 10: ["cat", "bee"], 11: ["ant", "cat"]}
    go_on("--labels", sheet("third.csv", {9: "ant", 10: "cat"}))
    go_on("--labels", sheet("audit.csv", {12: "bee"}, given="ant"))
    assert list(disputed()) == [11]


def test_a_test_sample_is_kept_and_never_spreads(where, go_on, sheet, features, out, tmp_path):
    before = load(out)
    test = sheet("test.csv", {9: "bee", 10: "dog", 11: None, 12: "?", 0: "cat"})
    go_on("--test", test, where=where)
    facts = command(None, "add", out, save(tmp_path / "old", table(X, NAMES, KNOWN)[80:])).facts
    assert [facts[name] for name in ("classes", "test_labels", "test_blanks")] == [CLASSES, 2, 2]
    columns = ["label", "prediction", "status"]
    assert load(out).select(columns) == before.select(columns)
    offered = sslspark.suggest(out, 90, random=True).rows["id"].to_pylist()
    assert sorted(offered) == [6, 7, 8, *range(13, 90)]
    assert "would drop 2" in refusal(None, "run", features, out, "--overwrite")

    facts = go_on("--labels", sheet("more.csv", {10: "dog"}), "--test", test)
    assert (facts["classes"][-1], facts["random_labels"], facts["test_labels"]) == ("dog", 1, 1)


def test_a_test_column_over_all_rows_draws_only_its_filled_ones(features):
    truth = np.where(np.arange(90) // 10 == 5, NAMES, None)
    facts = sslspark.run(features, test=truth, alpha=0.9).facts
    assert (facts.test_labels, facts.test_blanks, facts.labeled) == (10, 0, 6)


@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_roles_reach_their_vertices(go_on, sheet, out, tmp_path, name):
    marks = {EXTRAS["role"]: ["random", None, " Random", "random"]}
    go_on("--labels", sheet(name, {9: "ant", 10: "bee", 11: "?", 12: None}, **marks))
    go_on(
        "--labels",
        sheet("fix.csv", {9: "cat"}),
        "--test",
        sheet("t", {13: "bee", 14: "aa", 15: ""}),
    )
    model = model_of(out, tmp_path)

    def place(how, runtime, messages):
        return placing.place(runtime, how, messages)[0], None

    placed = model.runtime.collect(model.compute(place, 0, type(None))[0])
    vertex = load(out / "_graph/vertices")["_vertex"].to_pylist()

    def by_id(kind):
        return {vertex.index(at): label for at, label in zip(*placed.joined(kind)[:2], strict=True)}

    assert by_id(folds.Labelled) == {id_: id_ % 3 for id_ in range(6)} | {9: 2, 10: 1}
    assert by_id(folds.Drawn) == {9: 2, 11: SKIPPED}
    assert by_id(folds.Tested) == {13: 1, 14: NONE, 15: SKIPPED}


def test_classes_are_merged_and_an_old_sheet_brings_no_name_back(
    where, go_on, sheet, features, out
):
    go_on("--labels", sheet("a.csv", {9: "ant"}), "--classes", "ant,bee,cat")
    facts = go_on("--rename", "ant=insect", "--rename", "bee=insect", where=where)
    assert (facts["classes"], facts["changed_labels"]) == (["cat", "insect"], 0)
    go_on("--rename", "insect=bug", "--rename", "ant=insect")
    go_on("--labels", sheet("a.csv", {9: "ant", 10: "bee"}))
    assert predictions(out) == ["bug", "bug", "cat"] * 30
    assert sslspark.evaluate(out, NAMES)["accuracy"] == 1
    again = command(None, "run", features, out, "--overwrite", "--labels", out).facts
    assert again["classes"] == ["bug", "cat"]
    revived = go_on("--labels", sheet("b.csv", {12: "ant"}), "--new-class", "ant")
    assert revived["classes"] == ["ant", "bug", "cat"]


def test_classes_are_swapped_dropped_and_named(tmp_path):
    result = sslspark.run(table(X, TRUTH, KNOWN), alpha=0.9)
    for rename, labelled in [
        ({0: 1, 1: 0}, [1, 0, 2]),
        ({2: None}, [1, 0, None]),
        (["0=<=50K", "1=>50K"], [">50K", "<=50K", None]),
        ("<=50K=low", [">50K", "low", None]),
    ]:
        result = sslspark.propagate(result, rename=rename)
        assert result.to_arrow()["label"][:3].to_pylist() == labelled
    assert sslspark.propagate(result, pa.table({"id": [8], "label": [2]})).classes == [
        ">50K",
        "low",
    ]


@pytest.mark.parametrize(
    ("renames", "message"),
    [
        (["and=x"], "'and' is none"),
        (["ant=Bee"], "nearly 'bee'"),
        (["ant"], "OLD=NEW"),
        (["ant=x", "ant=y"], "both 'x' and 'y'"),
    ],
)
def test_a_wrong_renaming_is_refused(features, renames, message):
    with pytest.raises(sslspark.InputError, match=message):
        sslspark.run(features, rename=renames)


def test_a_class_is_split_through_its_sheet(where, go_on, out, tmp_path):
    path = tmp_path / "split.csv"
    go_on("--rename", "ant=insect", "--rename", "bee=insect")
    assert "'ant' is none" in refusal(None, "labels", out, path, "--only", "ant")
    command(where, "labels", out, path, "--only", "insect")
    rows = pd.read_csv(path)
    assert rows[["id", "given"]].to_numpy().tolist() == [[id_, "insect"] for id_ in (0, 1, 3, 4)]
    rows.assign(label=["worker", "drone"] * 2).to_csv(path, index=False)
    assert go_on("--labels", path)["changed_labels"] == 4
    assert predictions(out) == ["worker", "drone", "cat"] * 30


def test_labels_lists_an_id_that_has_no_edges():
    result = sslspark.propagate(np.array([[0, 1]]), pa.table({"id": [0, 1, 7], "label": [*"abb"]}))
    assert sslspark.labels(result).rows["id"].to_pylist() == [0, 1, 7]


@pytest.mark.portable
def test_lists_of_one_and_rejected_answers(where, tmp_path):
    lists = [[name] if known else [] for name, known in zip(NAMES.tolist(), KNOWN, strict=True)]
    answers = {9: "accept", 10: "reject", 11: "ignore"}
    lines = (json.dumps({"id": id_, "label": ["ant"], "answer": answers[id_]}) for id_ in answers)
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    rows = table(X, NAMES, KNOWN, label=lists)
    result = sslspark.run(rows, labels=tmp_path / "a.jsonl", alpha=0.9, spark=where)
    assert dict(zip(*result.labels.to_pydict().values(), strict=True)) == OWN | {9: "ant"}


@pytest.mark.parametrize("truth", [TRUTH, np.array(["Ameise", "Biene", "Katze"])[TRUTH]])
def test_truth_that_names_no_class_of_the_run_is_refused(go_on, features, out, truth):
    for call in (lambda: sslspark.evaluate(out, truth)), lambda: sslspark.run(features, test=truth):
        with pytest.raises(sslspark.InputError, match=r"'ant', 'bee', 'cat'\), but the labels has"):
            call()
