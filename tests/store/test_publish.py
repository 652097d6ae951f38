"""Whichever step of a publish fails, nothing is lost and no mixture is marked as whole."""

import errno
import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import pytest

from sslspark.errors import InputError
from sslspark.store import manifests
from sslspark.store.format import GraphManifest, Layout, Manifest, PredictionManifest
from sslspark.store.local import LocalLocation
from sslspark.store.publish import Destination

HEAD = {"settings": {}, "rows": 0, "seconds": {}}


class Run(Manifest, tag="run"):
    FILE, MADE_BY = "_run.json", "this test"


def publish(out, version, overwrite=True, keep=(), job="job", meanwhile=None):
    with Destination(LocalLocation(out), Run, overwrite) as destination:
        destination.begin(job)
        for name in ("_scores/a", "_scores/b", *(() if keep else ["_graph/edges/c"])):
            (destination.staged / name).write(version)
        if not keep:
            graph = GraphManifest(
                **HEAD, source="edges", columns={}, layout=Layout([0], 0, 1, 1, 0)
            )
            manifests.seal(graph, destination.staged / "_graph")
        manifests.seal(Run(**HEAD, uid=version), destination.staged)
        if meanwhile:
            meanwhile()
        destination.publish(keep)


def contents(out):
    files = [(out / name).read_text() for name in ("_scores/a", "_scores/b", "_graph/edges/c")]
    return manifests.read(Run, LocalLocation(out)).uid, *files


@pytest.mark.parametrize("keep", [(), ("_graph",)])
@pytest.mark.parametrize("system", ["exchange", "rename", "objects"])
def test_a_failure_at_every_step(tmp_path, monkeypatch, system, keep):
    if system != "exchange":
        monkeypatch.setattr(LocalLocation, "exchange", lambda *_: False)
    monkeypatch.setattr(LocalLocation, "renames_atomically", system != "objects")
    whole = [("old",) * 4, ("new", "new", "new", "old" if keep else "new")]

    for lucky in count():
        out, calls = tmp_path / str(lucky) / "out", count()
        publish(out, "old")
        with monkeypatch.context() as patch, suppress(OSError):
            for name in "write", "delete", "move_to", "copy_to":
                patch.setattr(
                    LocalLocation, name, failing(getattr(LocalLocation, name), calls, lucky)
                )
            publish(out, "new", keep=keep)
            break
        if system == "exchange" or (out / Run.FILE).exists():
            assert contents(out) in whole
        with Destination(LocalLocation(out), Run, overwrite=True):
            assert contents(out) in whole
        assert list(out.parent.iterdir()) == [out]
    assert lucky > 8
    assert contents(out) == whole[1]


def failing(method, calls, lucky):
    def wrapped(*arguments):
        if next(calls) >= lucky:
            raise OSError(errno.ENOSPC, "No space left on device")
        return method(*arguments)

    return wrapped


def test_overwrite_replaces_only_what_sslspark_wrote(tmp_path, out):
    publish(out, "old")
    with pytest.raises(InputError, match="overwrite=True"):
        publish(out, "new", overwrite=False)
    for kind in GraphManifest, PredictionManifest:
        with (
            pytest.raises(InputError, match="something else"),
            Destination(LocalLocation(out), kind, True),
        ):
            pass
    for mine in "labels.csv", "part-0.parquet", "_graph/notes.txt", "_scores/c", "_graph/edges/d":
        (out / mine).write_text("hours of work")
        with pytest.raises(InputError, match=mine):
            publish(out, "new")
        (out / mine).unlink()
    with pytest.raises(InputError, match="inside one"):
        publish(out / "new", "new")
    assert contents(out) == ("old",) * 4
    assert list(tmp_path.iterdir()) == [out]


def test_a_folder_of_the_users_is_never_replaced(out):
    (out / "notes").mkdir(parents=True)
    with pytest.raises(InputError, match="something else"):
        publish(out, "new")
    assert (out / "notes").exists()


def test_two_runs_do_not_share_an_output(out):
    with Destination(LocalLocation(out), Run, False) as first:
        (first.scratch / "work").write("mine")
        first.staged.path.mkdir()
        with pytest.raises(InputError, match="another is writing"):
            publish(out, "second")
        assert (first.scratch / "work").exists()
        assert first.staged.exists()


@pytest.mark.parametrize(("job", "kept"), [("same", True), ("other", False)])
def test_work_survives_only_for_the_same_job(out, job, kept):
    with suppress(KeyboardInterrupt), Destination(LocalLocation(out), Run, False) as first:
        first.begin("same")
        (first.scratch / "work").write("half done")
        raise KeyboardInterrupt
    with Destination(LocalLocation(out), Run, False) as second:
        second.begin(job)
        assert (second.scratch / "work").exists() == kept


@pytest.fixture
def nfs(monkeypatch):
    """A file that is deleted while this process has it open stays as .nfsN until it is closed."""
    unlink, rmdir, remnants = os.unlink, os.rmdir, []

    def is_open(path):
        return str(path.resolve()) in {file.path for file in psutil.Process().open_files()}

    def silly_unlink(path, *, dir_fd=None):
        folder = Path(os.readlink(f"/proc/self/fd/{dir_fd}")) if dir_fd else Path()
        if not is_open(folder / path):
            return unlink(path, dir_fd=dir_fd)
        remnants.append((folder / path).with_name(f".nfs{len(remnants)}"))
        return (folder / path).rename(remnants[-1])

    def rmdir_after_closing(path, *, dir_fd=None):
        for remnant in remnants:
            if remnant.exists() and not is_open(remnant):
                unlink(remnant)
        rmdir(path, dir_fd=dir_fd)

    monkeypatch.setattr(os, "unlink", silly_unlink)
    monkeypatch.setattr(os, "rmdir", rmdir_after_closing)
    monkeypatch.setattr(LocalLocation, "exchange", lambda *_: False)
    return remnants


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for NFS reads /proc")
def test_on_nfs_open_files_fail_no_run(nfs, tmp_path, out):
    publish(out, "old")
    assert nfs
    assert list(tmp_path.iterdir()) == [out]
    with (out / "_scores/a").open():
        publish(out, "new")
    publish(out, "newer")
    assert contents(out) == ("newer",) * 4
    assert list(tmp_path.iterdir()) == [out]


def test_a_mount_with_no_locks_gets_a_lease(tmp_path, out, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr("sslspark.store.lease.BEAT_SECONDS", 0.01)
    monkeypatch.setattr("sslspark.store.lease.MISSED_BEATS", 1000)
    with Destination(LocalLocation(out), Run, False), pytest.raises(InputError, match="another is"):
        publish(out, "second")
    publish(out, "first")
    assert list(tmp_path.iterdir()) == [out]


def test_a_newer_format_is_refused(out):
    manifests.write(Run(**HEAD, format_version=99), LocalLocation(out))
    with pytest.raises(InputError, match="Upgrade"):
        manifests.read(Run, LocalLocation(out))


@pytest.mark.parametrize("keep", [(), ("_graph",)])
@pytest.mark.parametrize("atomic", [True, False])
def test_files_that_appear_during_a_run_stay_and_cost_no_work(out, monkeypatch, atomic, keep):
    monkeypatch.setattr(LocalLocation, "renames_atomically", atomic)
    mine = [out / name for name in ("notes.txt", "_scores/mine", "_graph/edges/mine")]
    publish(out, "old")
    publish(out, "new", keep=keep, meanwhile=lambda: [file.write_text("mine") for file in mine])
    assert contents(out)[:2] == ("new", "new")
    assert [file.read_text() for file in mine] == ["mine"] * 3
