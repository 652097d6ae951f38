import shutil

import numpy as np
import pytest

from sslspark.runtime import wire
from sslspark.runtime.messages import DRIVER, Inbox, send
from sslspark.spark import shelf
from sslspark.spark.shelf import Kept, Shelf, as_batches
from sslspark.spark.tasks import Outbox, received
from sslspark.store.format import Scale
from sslspark.store.local import LocalLocation

SIZES = [(0, 30_001), (1, 70_002), (0, 5), (2, 30_003), (0, 30_004), (DRIVER, 30_005)]
SENT = [send(to, Scale(np.arange(size, dtype=np.int32), 0, 0)) for to, size in SIZES]


def sizes(batches):
    found = received(batches)
    for each in found:
        np.testing.assert_array_equal(each.body[0], np.arange(len(each.body[0])))
    return [(each.to, len(each.body[0])) for each in found]


def kept(batches):
    return Inbox(DRIVER, received(batches)).one(Kept)


def test_only_the_large_messages_that_a_sender_keeps_stay_in_files(tmp_path):
    batches = list(Outbox(7, Shelf(tmp_path)).rows(0, SENT))
    assert sum(batch["piece"].to_pylist().count(shelf.ON_A_SHELF) for batch in batches) == 2
    assert sizes(batches) == SIZES


def test_each_partition_finds_its_saved_messages_after_their_first_shelf_is_gone(tmp_path):
    reports = list(Outbox(7, Shelf(tmp_path / "first", saved=True)).rows(0, SENT))
    assert {to for batch in reports for to in batch["to"].to_pylist()} == {DRIVER}
    file = kept(reports).linked(tmp_path / "second")
    shutil.rmtree(tmp_path / "first")
    for partition in 0, 1:
        expected = [(to, size) for to, size in SIZES[:-1] if to % 2 == partition]
        assert sizes(as_batches(file.rows(partition, 2))) == expected


def test_a_message_is_whole_again_after_two_tasks_saved_its_pieces(tmp_path):
    (rows,), onto = wire.to_rows(SENT[:-1], 7), Shelf(tmp_path, saved=True)
    files = [kept(onto.pieces([half], task)) for task, half in enumerate([rows[:2], rows[2:]])]
    assert sizes(as_batches(row for file in files for row in file.rows())) == SIZES[:-1]


def test_a_task_that_is_run_again_gives_the_same_rows_and_a_failed_one_spoils_nothing(tmp_path):
    def dying():
        yield SENT[0]
        raise MemoryError

    outbox = Outbox(7, Shelf(tmp_path))
    first = list(outbox.rows(0, SENT))
    assert list(outbox.rows(0, SENT)) == first
    with pytest.raises(MemoryError):
        list(outbox.rows(0, dying()))
    assert sizes(first) == SIZES


@pytest.mark.parametrize(("kind", "can"), [("xfs", True), ("nfs4", False), ("fuse.gcsfuse", False)])
def test_which_file_systems_can_have_shelves(tmp_path, monkeypatch, kind, can):
    monkeypatch.setattr(shelf, "file_system", lambda path: kind)
    assert shelf.can_be_in(LocalLocation(tmp_path)) == can
