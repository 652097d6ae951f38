"""A lock for file systems that have none: its holder keeps adding a file to a folder."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from sslspark.store.location import Busy, Location
from sslspark.threads import repeating

log = logging.getLogger(__name__)

BEAT_SECONDS = 3.0
MISSED_BEATS = 6  # after which a holder is taken for dead


@contextmanager
def lease(folder: Location) -> Iterator[Callable[[], bool]]:
    """Hold the folder, or raise Busy. Gives a test of still holding it."""
    token, numbers = uuid.uuid4().hex, count(1)
    turn = threading.Lock()  # a listing made during a beat may show neither its old nor new file

    def held() -> bool:
        with turn:
            return {name.split("-")[0] for name in _beats(folder)} == {token}

    def renew() -> None:
        try:
            if held():
                beat = f"{token}-{next(numbers)}"
                with turn:
                    (folder / beat).write("")
                    _remove(folder, token, spared=beat)
        except Exception as error:  # a store may fail one request and serve the next
            log.debug("could not renew the lease on %s: %s", folder, error)

    _outwait_holder(folder)
    (folder / f"{token}-0").write("")
    try:
        with repeating(renew, BEAT_SECONDS):
            if not held():
                raise Busy
            yield held
    finally:
        with suppress(Exception):  # the lease then runs out, and finished work stays finished
            _remove(folder, token)


def _beats(folder: Location) -> set[str]:
    return {child.name for child in folder.children() if not child.name.startswith(".")}


def _remove(folder: Location, token: str, spared: str = "") -> None:
    for name in _beats(folder) - {spared}:
        if name.startswith(token):
            (folder / name).delete()


def _outwait_holder(folder: Location) -> None:
    """No clocks are compared: a holder is alive if it adds a file while this one watches."""
    earlier = _beats(folder)
    for _ in range(MISSED_BEATS if earlier else 0):
        time.sleep(BEAT_SECONDS)
        if _beats(folder) - earlier:
            raise Busy
    for name in earlier:
        (folder / name).delete()
