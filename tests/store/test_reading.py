"""A command that reads a run while it is replaced sees the old one or the new one."""

import shutil
import time
from itertools import count
from types import SimpleNamespace

import pytest

import sslspark
from sslspark.store import reading
from sslspark.store.local import LocalLocation

from support import clusters, table

X, TRUTH, KNOWN = clusters()
NAMES = {"old": ["ant", "bee", "cat"], "new": ["ash", "elm", "fir", "oak"]}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two runs that agree in nothing: neither classes, nor rows, nor their order."""
    folder = tmp_path_factory.mktemp("versions")
    for (name, classes), rows in zip(
        NAMES.items(), (slice(None), slice(59, None, -1)), strict=True
    ):
        labels = [
            classes[truth] if known else None for truth, known in zip(TRUTH, KNOWN, strict=True)
        ]
        own = table(X, TRUTH, KNOWN, label=labels).take(list(range(90))[rows])
        sslspark.run(own, folder / name, method="spreading")
    return folder


def predicted(run):
    return sslspark.predict(run, X[:9], run.parent / "predicted").to_arrow()


def suggested(run):
    sslspark.suggest(run, n=3, out=run.parent / "sheet.csv")
    return (run.parent / "sheet.csv").read_text()


READERS = {
    "predict": predicted,
    "suggest": suggested,
    "explain": lambda run: sslspark.explain(run, 20),
    "check": sslspark.check,
    "propagate": lambda run: sslspark.propagate(run, out=run.parent / "other").facts.classes,
}


@pytest.mark.parametrize("reader", READERS)
def test_a_run_that_is_replaced_at_any_moment(versions, tmp_path, monkeypatch, reader):
    def copy(name, folder):
        return shutil.copytree(versions / name, tmp_path / folder / "run")

    read, listing = READERS[reader], LocalLocation.is_folder
    answers = [read(copy(name, name)) for name in NAMES]
    for moment in count(step=9):
        run, staged, calls = copy("old", f"{moment}"), copy("new", f"{moment}-staged"), count()

        def replacing(location, run=run, staged=staged, calls=calls, moment=moment):
            if location.path.is_relative_to(run) and next(calls) == moment:
                shutil.rmtree(run)
                staged.rename(run)
            return listing(location)

        monkeypatch.setattr(LocalLocation, "is_folder", replacing)
        assert read(run) in answers
        if staged.exists():
            break
    assert moment > 10


def test_a_publish_of_several_steps_is_waited_for(versions, out, monkeypatch):
    journal = LocalLocation(out.parent / ".out.sslspark/journal")
    journal.write("[]")
    monkeypatch.setattr(reading, "PATIENCE_SECONDS", 0)
    with pytest.raises(sslspark.InputError, match="interrupted"):
        sslspark.check(out)

    def publish_meanwhile(_):
        shutil.copytree(versions / "new", out)
        journal.delete()

    clock = SimpleNamespace(monotonic=time.monotonic, sleep=publish_meanwhile)
    monkeypatch.setattr(reading, "time", clock)
    monkeypatch.setattr(reading, "PATIENCE_SECONDS", 60)
    assert sslspark.Result.read(out).facts.rows == 60
