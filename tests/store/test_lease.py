import threading

import pytest

from sslspark.store import lease as leases
from sslspark.store.lease import lease
from sslspark.store.local import LocalLocation
from sslspark.store.location import Busy


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.01)
    return LocalLocation(tmp_path / "lock")


@pytest.mark.parametrize("request_", ["write", "children", "delete"])
def test_a_lease_outlives_failed_requests(folder, monkeypatch, request_):
    monkeypatch.setattr(leases, "MISSED_BEATS", 1000)
    real, failures = getattr(LocalLocation, request_), threading.Semaphore(0)

    def fail(*_):
        failures.release()
        raise OSError("503 Slow Down")

    with lease(folder) as held:
        monkeypatch.setattr(LocalLocation, request_, fail)
        assert all(failures.acquire(timeout=10) for _ in range(3))
        monkeypatch.setattr(LocalLocation, request_, real)
        with pytest.raises(Busy), lease(folder):
            pass
        assert held()
    assert not folder.children()


def test_a_stalled_holder_is_replaced_and_knows_it(folder, monkeypatch):
    monkeypatch.setattr(threading.Thread, "run", lambda _: None)
    with lease(folder) as first, lease(folder) as second:
        assert (first(), second()) == (False, True)


def test_a_lease_is_still_renewed_after_a_rival_has_come_and_gone(folder, monkeypatch):
    real, listings = leases._beats, threading.Semaphore(0)

    def with_rival(folder):
        listings.release()
        return real(folder) | {"rival-0"}

    with lease(folder) as held:
        monkeypatch.setattr(leases, "_beats", with_rival)
        assert all(listings.acquire(timeout=10) for _ in range(3))
        monkeypatch.setattr(leases, "_beats", real)
        monkeypatch.setattr(leases, "MISSED_BEATS", 1000)
        with pytest.raises(Busy), lease(folder):
            pass
        assert held()
