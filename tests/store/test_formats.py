"""Folders that a release wrote open whole, and can be added to."""

import pickle
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sslspark
from sslspark.store.format import FORMAT_VERSION

from support import ROOT, cloud, command, load, predictions, refusal, table

NAMES = ["oak", "elm", "fir"] * 20


def unpacked(name, folder):
    with tarfile.open(ROOT / f"tests/data/{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def old(tmp_path):
    return unpacked("format1", tmp_path)


@pytest.mark.parametrize(("name", "labels", "guesses"), [("run", 8, [4]), ("spark_run", 6, [])])
def test_a_run_in_format_2_predicts_explains_and_grows(name, labels, guesses, tmp_path):
    run = unpacked("format2", tmp_path) / name
    new = pa.table({"key": ["new"], "features": [[0.5, 15.0, 0.5, 0.5]]})
    assert sslspark.predict(run, new).to_arrow()["prediction"].to_pylist() == ["elm"]
    assert sslspark.explain(run, "r20")["sources"][0]["label"] == "fir"
    facts = sslspark.add(run, new, run).facts
    assert (facts.labeled, [each.guesses for each in facts.guesses]) == (labels, guesses)
    assert predictions(run, "key") == ["elm", *NAMES]


def test_what_an_older_run_learned_is_learned_again(tmp_path):
    run, (X, truth, known) = unpacked("findings1", tmp_path) / "run", cloud(242)
    assert len(sslspark.audit(run, n=3).rows) == 3
    grown = sslspark.add(run, table(X, truth, known)[241:])
    assert grown.facts.basis.vertices == 241
    assert np.mean(grown.scored["prediction"][:240] == truth[:240]) > 0.8


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("archive", "name"),
    [("format1", "run"), ("copies1", "run"), ("copies1", "went_on"), ("format2", "spark_run")],
)
def test_reading_changes_no_file_and_repeats_the_stored_answers(archive, name, tmp_path):
    old = unpacked(archive, tmp_path / "old")
    run, before = old / name, contents(old)
    key = sslspark.Result.read(run).facts.id_col
    stored = load(run, key)
    again = sslspark.predict(run, old / "features.parquet").to_arrow().sort_by(key)
    assert again["prediction"].to_pylist() == NAMES
    alone = slice(15, 45)  # a copy's own vertex had scores of its own
    np.testing.assert_allclose(again["confidence"][alone], stored["confidence"][alone], atol=1e-3)
    assert sslspark.explain(run, stored[key][59].as_py())["sources"][0]["label"] == "fir"
    assert len(sslspark.suggest(run, n=3)) == len(sslspark.audit(run, n=3)) == 3
    assert sslspark.check(run)["passed"]
    sslspark.report(run, tmp_path / "page.html")
    assert contents(old) == before


@pytest.mark.parametrize("name", ["run", "went_on"])
def test_copies_become_one_vertex_when_a_graph_grows(where, name, tmp_path):
    run = unpacked("copies1", tmp_path) / name
    grown = sslspark.add(run, np.float32([[0.5, 15, 0.5, 0.5]]), run, spark=where)
    graph = grown.graph.facts
    assert (graph.format_version, graph.copies, graph.layout.vertices) == (FORMAT_VERSION, 15, 46)
    assert predictions(run) == [*NAMES, "elm"]
    assert load(run)["input_novelty"][59].as_py() == "mine 59"


def test_an_older_graph_with_copies_serves_every_member(where, tmp_path):
    run = unpacked("copies1", tmp_path) / "run"
    sslspark.propagate(run, out=run, method="auto", spark=where)
    assert predictions(run) == NAMES
    again = sslspark.predict(run, tmp_path / "features.parquet", spark=where).to_arrow()
    assert again.sort_by("id")["prediction"].to_pylist() == NAMES


@pytest.mark.parametrize("name", ["run", "went_on"])
def test_a_session_holds_an_older_run(name, tmp_path):
    run = unpacked("copies1", tmp_path) / name
    with sslspark.Session(run) as session:
        assert len(session.suggest(n=1)) == 1
        session.label({30: "oak"})
        assert session.to_pandas().sort_values("id")["prediction"].tolist() == NAMES
    assert (sslspark.Result.read(run).facts.labeled, predictions(run)) == (7, NAMES)


def test_a_session_keeps_its_rows_when_a_save_writes_them_in_another_order(tmp_path):
    run = unpacked("copies1", tmp_path) / "run"
    with sslspark.Session(run) as session:
        ids = session.to_arrow()["id"].to_pylist()
        assert session.rows([31])["id"].to_pylist() == [31]
        session.label({30: "oak"})
        assert session.save().to_arrow()["id"].to_pylist() != ids
        assert session.to_arrow().sort_by("id")["prediction"].to_pylist() == NAMES
        session.rename({"elm": "ash"})
        rows = session.rows([30, 31]).select(["id", "prediction"]).to_pydict()
        assert rows == {"id": [30, 31], "prediction": ["oak", "ash"]}
        assert all(id % 3 == 2 for id in session.suggest(5, find="fir").rows["id"].to_pylist())


@pytest.mark.parametrize("archive", ["format1", "format2"])
def test_an_older_file_that_is_cut_short_is_named(archive, tmp_path):
    file = next(unpacked(archive, tmp_path).glob("run/_graph/_shards/adjacency/part-*"))
    file.write_bytes(file.read_bytes()[:-20])
    assert file.name in refusal(None, "propagate", tmp_path / "run")


@pytest.mark.parametrize("table_", ["", "_scores/top", "_graph/_points/scale", "_graph/vertices"])
def test_a_folder_that_lists_no_files_must_have_each_table(old, table_):
    next((old / "run" / table_).glob("part-*")).unlink()
    assert f"{table_.removeprefix('_graph/')}/part-*".lstrip("/") in refusal(
        None, "check", old / "run"
    )


def test_a_folder_that_lists_no_files_must_have_each_row_once(old):
    file = next((old / "run").glob("part-*"))
    file.with_name(file.name.replace("part-0", "part-1")).write_bytes(file.read_bytes())
    assert "120 rows in place of 60" in refusal(None, "check", old / "run")


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_pickled_estimators_give_the_answers_that_they_gave(tmp_path):
    rows = pq.read_table(unpacked("models2", tmp_path) / "features.parquet")
    X = np.array(rows["features"].to_pylist()) + 0.5
    for model, chances in pickle.loads((tmp_path / "models.pickle").read_bytes()):
        assert model.predict(X).tolist() == [0, 1, 2] * 20
        assert (model.predict_proba(X).argmax(axis=1) == np.argmax(chances, axis=1)).all()
        assert pickle.loads(pickle.dumps(model)).score(X, [0, 1, 2] * 20) == 1


@pytest.mark.portable
def test_a_run_goes_on_with_its_labels_and_settings(where, old):
    more = pa.table({"key": ["r08"], "label": ["fir"]})
    result = sslspark.propagate(old / "run", more, out=old / "run", spark=where)
    assert (result.facts.labeled, result.facts.settings["priors"]) == (9, "uniform")
    assert predictions(old / "run", "key") == NAMES
    assert load(old / "run", "key")["input_status"].to_pylist() == list(range(60))


def test_every_command_reads_a_run(old):
    run, features = old / "run", old / "features.parquet"
    command(None, "predict", run, features, old / "predicted", "--overwrite")
    assert predictions(old / "predicted", "key") == NAMES
    assert command(None, "suggest", run, old / "next.csv", "-n", 3).facts["rows"] == 3
    assert command(None, "audit", run, old / "audit.csv", "-n", 3).facts["rows"] == 3
    command(None, "report", run, old / "page.html")
    assert command(None, "check", run).status == 0
    truth = pa.table({"key": load(run, "key")["key"], "truth": NAMES})
    assert sslspark.evaluate(run, truth)["accuracy"] == 1
    graph = sslspark.Graph.read(old / "graph")
    assert graph.vertices.column_names == ["id", "degree", "label", "status"]
    assert np.isclose(
        graph.edges["weight"].to_numpy().sum(), graph.vertices["degree"].to_numpy().sum()
    )


def test_labels_that_differ_from_the_graphs_column_count_as_added(old):
    again = ["run", old / "features.parquet", old / "run", "--id-col", "key", "--overwrite"]
    assert "would drop 2 that" in refusal(None, *again)
    assert command(None, *again, "--labels", old / "run").facts["labeled"] == 8
    assert (
        command(None, "propagate", old / "graph", old / "outer", "--overwrite").facts["labeled"]
        == 6
    )


def test_a_run_that_was_moved_with_its_graph_finds_it(old):
    facts = command(None, "propagate", old / "outer").facts
    assert (facts["settings"]["method"], facts["settings"]["tol"]) == ("harmonic", 1e-6)
    assert predictions(old / "outer", "key") == NAMES


def test_an_edge_list_keeps_its_labelled_id_with_no_edges(old):
    command(None, "propagate", old / "edge_run")
    assert predictions(old / "edge_run") == [0, 0, 0, 1, 1, 1, 1]


def test_overwriting_follows_the_old_rule_for_what_is_ours(old):
    (old / "outer/notes.txt").write_text("mine")
    assert "notes.txt" in refusal(None, "propagate", old / "outer")


@pytest.mark.parametrize("archive", ["format1", "models2"])
def test_a_saved_pipeline_loads(spark, archive, tmp_path):
    from pyspark.ml import PipelineModel

    old = unpacked(archive, tmp_path)
    rows = spark.read.parquet(str(old / "features.parquet")).drop("label")
    said = PipelineModel.load(str(old / "model")).transform(rows).collect()
    assert [row.prediction for row in said] == [NAMES[np.argmax(row.features)] for row in said]
    assert len(said) == 60
