import shutil

import numpy as np
import pytest

from sslspark.runtime.messages import DRIVER, send
from sslspark.spark import shelf
from sslspark.spark.shelf import Shelf
from sslspark.spark.tasks import received
from sslspark.store.format import Scale
from sslspark.store.local import LocalLocation

SIZES = [(0, 30_001), (1, 30_002), (0, 5), (0, 30_003), (DRIVER, 30_004)]
SENT = [send(to, Scale(np.arange(size, dtype=np.int32), 0, 0)) for to, size in SIZES]


def assert_arrived(batches):
    found = received(batches)
    assert [(each.to, len(each.body[0])) for each in found] == SIZES
    for each in found:
        np.testing.assert_array_equal(each.body[0], np.arange(len(each.body[0])))


@pytest.mark.parametrize(("saved", "tickets"), [(False, 2), (True, 3)])
def test_only_large_messages_that_are_saved_or_kept_stay_in_files(tmp_path, saved, tickets):
    batches = list(Shelf(tmp_path, saved).rows(SENT, 7))
    assert sum(batch["piece"].to_pylist().count(shelf.ON_A_SHELF) for batch in batches) == tickets
    assert_arrived(batches)


def test_a_task_that_is_run_again_gives_the_same_rows_and_a_failed_one_spoils_nothing(tmp_path):
    def dying():
        yield SENT[0]
        raise MemoryError

    first = list(Shelf(tmp_path).rows(SENT, 7))
    assert list(Shelf(tmp_path).rows(SENT, 7)) == first
    with pytest.raises(MemoryError):
        list(Shelf(tmp_path).rows(dying(), 7))
    assert_arrived(first)


def test_relinked_messages_outlast_their_first_shelf(tmp_path):
    first = list(Shelf(tmp_path / "first", saved=True).rows(SENT, 7))
    second = list(Shelf(tmp_path / "second").relinked(first))
    shutil.rmtree(tmp_path / "first")
    assert_arrived(second)


@pytest.mark.parametrize(("kind", "can"), [("xfs", True), ("nfs4", False), ("fuse.gcsfuse", False)])
def test_which_file_systems_can_have_shelves(tmp_path, monkeypatch, kind, can):
    monkeypatch.setattr(shelf, "file_system", lambda path: kind)
    assert shelf.can_be_in(LocalLocation(tmp_path)) == can
