"""What both runtimes promise, and what the embedded one does when memory is short."""

import gc

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sslspark
from sslspark.runtime import arrow_tables, embedded, spill
from sslspark.runtime.base import Rows
from sslspark.runtime.messages import send
from sslspark.settings import memory_bytes
from sslspark.store.format import Scale
from sslspark.store.local import LocalLocation

from support import cloud, command, load, opener, save, table


@pytest.mark.parametrize("rows", [1, 64, 1000])
def test_attach_joins_by_key_and_keeps_rows_that_match_nothing(where, tmp_path, rows, monkeypatch):
    monkeypatch.setattr(embedded, "PARTITION_BYTES", 2**12)
    monkeypatch.setattr(arrow_tables, "PIECE_BYTES", 2**10)
    numbers = np.random.default_rng(0).permutation(rows)
    pq.write_table(pa.table({"a.b": numbers, "old": -numbers}), tmp_path / "in", row_group_size=99)
    inputs = opener(where, tmp_path)
    runtime, carried = inputs.runtime, inputs.table(inputs.files(tmp_path / "in"), "")

    def scan(batches):
        for batch in batches:
            keys = batch[0].to_numpy()
            yield send(keys[0] % 3, Scale(np.r_[keys[::-1], [rows] * int(0 in keys)], 0, 0))

    def doubled(inbox):
        yield [keys := inbox.joined(Scale).row, 2 * keys]

    schema = pa.schema({"a.b": pa.int64(), "new": pa.int64()})
    new = Rows(doubled, 3, runtime.scan(scan, carried), schema)
    runtime.attach(new, carried, ["old", "a.b", "new"], LocalLocation(tmp_path / "out"))
    found = [tuple(row.values()) for row in pq.read_table(tmp_path / "out").to_pylist()]
    expected = [*((-key, key, 2 * key) for key in numbers), (None, rows, 2 * rows)]
    assert found == expected if where is None else set(found) == set(expected)


def spilled(arrays):
    budget, disk = spill.Budget(20_000), spill.Disk()
    return budget, [spill.Held(send(0, Scale(each, None, 1)), budget, disk) for each in arrays]


def descriptors():
    return psutil.Process().num_fds()


def test_messages_past_the_budget_go_to_files_that_die_with_them():
    gc.collect()  # or what an earlier test dropped may be closed between two counts
    arrays, before = np.random.default_rng(0).random((5, 1000)), descriptors()
    budget, held = spilled(arrays)
    assert (budget.used, descriptors()) == (2 * 8000, before + 1)
    in_memory = [np.shares_memory(each.open().body[0], arrays) for each in held]
    assert in_memory == [False, False, False, True, True]
    np.testing.assert_array_equal([each.open().body[0] for each in held], arrays)
    del held
    assert (budget.used, descriptors()) == (0, before)


def test_messages_that_are_read_once_are_freed_by_that():
    before = descriptors()
    budget, held = spilled(np.ones((5, 1000)))
    messages = embedded.EmbeddedMessages(held).once()
    assert sum(each.body[0].sum() for each in messages.opened()) == 5000
    assert (budget.used, descriptors()) == (0, before)
    with pytest.raises(RuntimeError, match="read again"):
        held[0].open()


def test_a_large_spill_takes_few_descriptors(monkeypatch):
    monkeypatch.setattr(spill, "LEAST_FILE_BYTES", 8000)
    arrays, before = np.random.default_rng(0).random((1000, 1000)), descriptors()
    opened = [each.open().body[0] for each in spilled(arrays)[1] if descriptors() < before + 120]
    np.testing.assert_array_equal(opened, arrays)


def test_spilling_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "PARTITION_BYTES", 2**16)
    path = save(tmp_path / "in.parquet", table(*cloud(1000)))
    command(None, "run", path, tmp_path / "held", "--alpha", 0.5)
    monkeypatch.setattr(embedded, "MESSAGES_SHARE", 0)
    command(None, "run", path, tmp_path / "spilled", "--alpha", 0.5)
    assert load(tmp_path / "held") == load(tmp_path / "spilled")
    assert pq.read_table(tmp_path / "spilled")["id"].to_pylist() == list(range(1000))


@pytest.mark.parametrize("memory", ["4", "512M", "lots", -1])
def test_too_little_memory_is_refused(features, memory):
    with pytest.raises(sslspark.InputError, match="`memory` must be 1G or more"):
        sslspark.knn_graph(features, memory=memory)


def test_a_step_that_memory_cannot_hold_is_refused_with_the_size_that_can():
    def step(memory):
        runtime = embedded.EmbeddedRuntime(memory_bytes(memory))
        runtime._budget.limit = np.inf  # these zeros take no memory
        huge = runtime.hold([send(0, Scale(np.broadcast_to(0.0, 2**26), None, None))])
        return runtime.step(lambda inbox: [], 1, huge)

    with pytest.raises(sslspark.InputError, match=r"it is 1G. Give memory='1.9G'"):
        step("1G")
    step("1.9G")


def test_a_large_step_first_spills_what_is_held(monkeypatch):
    monkeypatch.setattr(embedded, "WORKING_FACTOR", 2**20)
    runtime = embedded.EmbeddedRuntime(2**30)
    held = runtime.hold(send(to, Scale(np.ones(1000), None, None)) for to in range(3))
    assert runtime._budget.used == 24_000
    runtime.step(lambda inbox: [], 3, held)
    assert runtime._budget.used == 0


@pytest.mark.parametrize("is_cut", [False, True])
def test_stored_messages_load_whole_however_their_files_were_cut(is_cut, tmp_path):
    runtime, folder = embedded.EmbeddedRuntime(), LocalLocation(tmp_path)
    arrays = np.random.default_rng(0).random((3, 50_000))
    sent = runtime.hold(send(to, Scale(each, None, 1)) for to, each in enumerate(arrays))
    runtime.store(sent, folder, Scale)
    if is_cut:
        first = min(tmp_path.rglob("part-*"))
        pieces = pq.read_table(first)
        pq.write_table(pieces[:2], first)
        pq.write_table(pieces[2:], first.with_name("part-9.parquet"))
    loaded = runtime.load(folder, Scale).by_partition().values()
    np.testing.assert_array_equal([runtime.collect(own).one(Scale).row for own in loaded], arrays)
