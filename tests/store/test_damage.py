"""A folder that was copied badly is refused by name, and its bytes harm no kernel."""

import shutil

import numpy as np
import pytest

import sslspark
from sslspark.maths import kernels
from sslspark.runtime import files
from sslspark.runtime.messages import send
from sslspark.store import manifests
from sslspark.store.format import (
    MESSAGE_FOLDERS,
    Adjacency,
    GraphManifest,
    Points,
    RunManifest,
    Top,
)
from sslspark.store.local import LocalLocation

from support import clusters, command, refusal, table

X, TRUTH, KNOWN = clusters()
NEW = table(X + 0.01, TRUTH, KNOWN, id=range(100, 190), label=None)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole") / "out"
    sslspark.run(table(X, TRUTH, KNOWN), folder, method="spreading")
    return folder


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    footer = int.from_bytes(content[-8:-4], "little") + 8
    content[-footer - 1] ^= 0xFF
    file.write_bytes(content)


DAMAGES = {
    "missing": lambda file: file.unlink(),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-1]),
    "doubled": lambda file: shutil.copy(file, file.with_name(f"{file.name}.1")),
    "flipped": flip_a_byte,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_check_names_any_damaged_file(whole, tmp_path, damage):
    found = sorted(whole.rglob("*.parquet"))
    assert len(found) > 8
    for number, file in enumerate(found):
        copy = shutil.copytree(whole, tmp_path / str(number))
        DAMAGES[damage](copy / file.relative_to(whole))
        assert file.name in refusal(None, "check", copy)


@pytest.mark.parametrize("damage", DAMAGES)
def test_opening_names_a_damaged_file(whole, out, damage):
    (file,) = shutil.copytree(whole, out).glob("_graph/_points/scale/*")
    DAMAGES[damage](file)
    with pytest.raises(sslspark.InputError, match=file.name):
        sslspark.predict(out, NEW)


def test_markers_and_notes_are_no_damage(whole, out):
    (shutil.copytree(whole, out) / "_SUCCESS").unlink()
    (out / "notes.txt").write_text("mine")
    assert command(None, "check", out).status == 0


def test_check_needs_the_runs_own_graph_and_no_other(whole, tmp_path, out):
    shutil.rmtree(shutil.copytree(whole, out) / "_graph")
    assert "has no _graph.json" in refusal(None, "check", out)
    sslspark.knn_graph(table(X, TRUTH, KNOWN), tmp_path / "graph")
    sslspark.propagate(tmp_path / "graph", out=tmp_path / "outer")
    shutil.rmtree(tmp_path / "graph")
    assert sslspark.check(tmp_path / "outer")["passed"]


CORRUPTIONS = {
    "negative": lambda values: np.where(np.arange(len(values)) == 1, -(10**4), values.T).T,
    "huge": lambda values: np.where(np.arange(len(values)) == len(values) - 1, 10**4, values.T).T,
    "short": lambda values: values[:-1],
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize(
    ("kind", "field"),
    [(Adjacency, "indptr"), (Adjacency, "indices"), (Points, "starts"), (Top, "order")],
)
def test_a_wrong_index_in_a_sound_file_stops_a_command(whole, out, kind, field, corruption):
    """As from a folder that has no checksums. Any other kernel's fault would end this process."""
    shutil.copytree(whole, out)
    manifest, folder = (RunManifest, out) if kind is Top else (GraphManifest, out / "_graph")
    (file,) = files.part_files(folder / MESSAGE_FOLDERS[kind])
    (message,) = files.read_messages([file])
    body, location = kind(*message.body), LocalLocation(folder)
    values = getattr(body, field)
    body = body._replace(**{field: CORRUPTIONS[corruption](values).astype(values.dtype)})
    file.unlink()
    files.write_messages(file.parent, 0, [send(0, body)])
    manifests.seal(manifests.read(manifest, location), location)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "CHECKS_BOUNDS", False)
        with pytest.raises((IndexError, ValueError, KeyError)):
            sslspark.propagate(out) if kind is Adjacency else sslspark.predict(out, NEW)
