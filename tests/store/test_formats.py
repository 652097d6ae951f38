"""Folders that a release wrote open whole, and can be added to."""

import tarfile

import numpy as np
import pyarrow as pa
import pytest

import sslspark
from sslspark.store.format import FINDINGS_VERSION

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


def test_stored_findings_are_read_or_learned_afresh(tmp_path):
    run, (X, truth, known) = unpacked("findings1", tmp_path) / "run", cloud(242)
    assert len(sslspark.audit(run, n=3).rows) == 3
    grown = sslspark.add(run, table(X, truth, known)[241:])
    assert (grown.facts.basis.vertices == 240) == (FINDINGS_VERSION == 1)
    assert np.mean(grown.scored["prediction"][:240] == truth[:240]) > 0.8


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


def test_a_saved_pipeline_loads(spark, old):
    from pyspark.ml import PipelineModel

    rows = spark.read.parquet(str(old / "features.parquet")).drop("label")
    said = PipelineModel.load(str(old / "model")).transform(rows).orderBy("key").collect()
    assert [row.prediction for row in said] == NAMES
