import pytest

import sslspark
from sslspark.store.publish import Destination

from support import command, predictions, refusal, save


def test_writing_over_the_run_that_holds_the_graph_keeps_the_graph(where, features, tmp_path, out):
    with sslspark.knn_graph(features, spark=where) as graph:
        first = sslspark.propagate(graph)
        first.write(out)
    with pytest.raises(sslspark.InputError, match="the graph is closed"):
        first.write(out, overwrite=True)

    more = save(tmp_path / "more.parquet", {"id": [50], "label": [2]})
    with sslspark.propagate(sslspark.Graph.read(where, out / "_graph"), more) as second:
        second.write(out, overwrite=True)
    stored = sslspark.Result.read(where, out)
    assert (stored.manifest["labeled"], stored.graph.manifest["rows"]) == (7, 90)


def test_a_retry_finishes_after_a_full_disk_at_the_last_step(where, features, out, monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Destination, "publish", full)
        with pytest.raises(OSError, match="No space"):
            command(where, "run", features, out)
    command(where, "run", features, out)
    assert predictions(out) == [0, 1, 2] * 30


def test_labels_are_kept_whatever_a_later_file_calls_them(where, features, tmp_path, out):
    more = save(tmp_path / "more.parquet", {"id": [50], "class": [2]})
    last = save(tmp_path / "last.parquet", {"id": [51], "label": [0]})
    assert "'lable'" in refusal(
        where, "run", features, out, "--label-col", "lable", "--labels", last
    )
    command(where, "run", features, out)
    again = ["propagate", out, "--labels"]
    command(where, *again, more, "--label-col", "class")
    assert command(where, *again, last, "--label-col", "label").facts["labeled"] == 8


def test_a_result_has_its_classes_labels_and_summary(where, features, out):
    lines = command(where, "run", features, out).lines
    result = sslspark.Result.read(where, out)
    assert (result.classes, result.summary.splitlines()[:-2]) == ([0, 1, 2], lines[:-3])
    assert result.labels.sort_by("id").to_pydict() == {"id": [*range(6)], "label": [0, 1, 2] * 2}
