from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from sslspark.runtime import keys, wire
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.runtime.messages import Inbox, send
from sslspark.store.format import Scale
from sslspark.store.local import LocalLocation


class Mixed(NamedTuple):
    X: object
    id: object = None
    count: int = 7
    text: str = "é"
    empty: object = np.empty((0, 4), np.int16)


def test_a_large_message_travels_in_bounded_pieces_in_any_order():
    X, ids = np.random.default_rng(0).random((40_000, 30)), pa.array(["é", None, ""])
    rows = pa.Table.from_batches(wire.to_rows([send(3, Mixed(X, ids))], 0)).to_pylist()
    assert max(len(row["data"]) for row in rows) * 10_000 < 2**31 < X.nbytes * 10_000
    (message,) = wire.from_rows(tuple(row.values()) for row in reversed(rows))
    received = Inbox(3, [message]).one(Mixed)
    assert (message.to, *received[1:4], received.empty.shape) == (3, ids, 7, "é", (0, 4))
    np.testing.assert_array_equal(received.X, X)


def test_a_large_array_is_cut_into_pieces_without_a_copy():
    X = np.ones(2**22)
    before, batches = pa.total_allocated_bytes(), list(wire.to_rows([send(0, Mixed(X))], 0))
    assert sum(batch["data"].nbytes for batch in batches) > X.nbytes
    assert pa.total_allocated_bytes() - before < X.nbytes / 4


def test_kept_messages_serve_one_load_and_only_in_their_own_command(tmp_path):
    root, folder, rows = EmbeddedRuntime(), LocalLocation(tmp_path), np.arange(5)
    work = root.within(folder)
    saved = work.hold([send(0, Scale(rows, None, None))])
    work.store(saved, folder, Scale)
    work.within(folder / "steps").keep(saved, folder, Scale)
    loads = [each.load(folder, Scale) for each in (root, root.within(folder), work, work)]
    loaded = [root.collect(each).one(Scale).row for each in loads]
    np.testing.assert_array_equal(loaded, [rows] * 4)
    assert [each is rows for each in loaded] == [False, False, True, False]


@pytest.mark.parametrize("kind", [pa.int32(), pa.string()])
@pytest.mark.parametrize(("sought", "known"), [(500, 300), (3, 300), (0, 300), (5, 0)])
def test_ids_are_found_where_they_first_are(kind, sought, known, monkeypatch):
    monkeypatch.setattr(keys, "IDS_IN_CACHE", 4)
    ids, among = (np.random.default_rng(n).integers(-200, 200, n).tolist() for n in (sought, known))
    found = keys.places(*(pa.array(each, pa.int32()).cast(kind) for each in (ids, among)))
    assert found.tolist() == [among.index(id) if id in among else -1 for id in ids]


def test_a_worker_keeps_nothing_of_the_messages_that_it_has_handled():
    before = pa.total_allocated_bytes()
    for _ in range(10):
        wire.from_rows(wire.rows_of(wire.to_rows([send(0, Mixed(np.ones(500_000)))], 0)))
    assert pa.total_allocated_bytes() - before < 1_000_000


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(np.arange(50_000) * 2**20),
        pa.array([f"row/{number}" for number in range(50_000)]),
        pa.array([bytes(number % 50) + str(number // 50).encode() for number in range(50_000)]),
    ],
)
def test_hashes_are_distinct_even_and_the_same_in_any_batch(ids):
    hashes = keys.hashes(ids)
    assert len(set(hashes)) == len(ids)
    assert np.ptp(np.bincount(hashes % 8)) < 0.01 * len(ids)
    np.testing.assert_array_equal(keys.hashes(ids[777:999]), hashes[777:999])
