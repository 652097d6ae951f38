"""OUT on a mounted object store, which takes whole files and nothing else."""

import errno
import os
import sys
from pathlib import Path

import pytest

import sslspark
from sslspark.store import mounts
from sslspark.store.local import LocalLocation

from support import clusters, predictions, table

X, TRUTH, KNOWN = clusters()
MOUNTS = r"""/dev/sda1 / ext4 rw 0 0
bucket /mnt/my\040bucket fuse.gcsfuse rw 0 0
mountpoint-s3 /mnt/s3 fuse rw 0 0
/dev/sdb1 /mnt/s3/usb fuseblk rw 0 0
fuse-overlayfs /container fuse.fuse-overlayfs rw 0 0
"""
strict_mounts = []


def refuse_all_but_whole_files(event, arguments):
    if not strict_mounts or event not in ("open", "os.rename", "os.link", "os.chmod"):
        return
    if str(arguments[0]).startswith(strict_mounts[0]):
        flags = arguments[2] if event == "open" else os.O_RDWR
        if flags & (os.O_APPEND | os.O_RDWR):
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")


@pytest.fixture(scope="session")
def audited():
    sys.addaudithook(refuse_all_but_whole_files)  # which cannot be removed


@pytest.fixture
def bucket(audited, tmp_path, monkeypatch):
    (folder := tmp_path / "bucket").mkdir()
    monkeypatch.setattr(LocalLocation, "exchange", lambda *_: False)
    strict_mounts.append(str(folder))
    yield folder
    strict_mounts.clear()


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_run_spills_publishes_and_goes_on_there(bucket, tmp_path, monkeypatch, is_listed):
    (tmp_path / "mounts").write_text(MOUNTS + f"bucket {bucket} fuse.s3fs rw 0 0\n" * is_listed)
    monkeypatch.setattr(mounts, "MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr("sslspark.runtime.embedded.MESSAGES_SHARE", 0)
    rows, out = table(X, TRUTH, KNOWN), bucket / "out"
    sslspark.run(rows[:60], out, method="spreading")
    sslspark.add(out, rows[60:], out)
    sslspark.propagate(out, out=out).write(bucket / "copy")
    sslspark.suggest(out, n=2, out=bucket / "sheet.csv")
    assert sslspark.check(bucket / "copy")["passed"]
    assert predictions(out) == TRUTH.tolist()
    assert sorted(os.listdir(bucket)) == ["copy", "out", "sheet.csv"]


def test_which_mounts_are_object_stores(tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text(MOUNTS)
    monkeypatch.setattr(mounts, "MOUNTS", tmp_path / "mounts")
    stores = ["/mnt/my bucket/out", "/mnt/s3"]
    others = ["/mnt/s3/usb/out", "/mnt/s3x", "/container/out"]
    assert [path for path in stores + others if mounts.is_object_store(Path(path))] == stores


def test_spill_goes_to_a_disk_and_not_to_memory(tmp_path, monkeypatch):
    (tmp_path / "mounts").write_text(f"tmpfs / tmpfs rw 0 0\n/dev/sdb {tmp_path} xfs rw 0 0")
    monkeypatch.setattr(mounts, "MOUNTS", tmp_path / "mounts")
    assert mounts.roomiest_disk(tmp_path / "not/yet") == tmp_path
