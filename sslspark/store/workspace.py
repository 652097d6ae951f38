"""The library's own temporary folders."""

import atexit
import os
import re
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sslspark.store.local import LocalLocation
from sslspark.store.location import Location

NAME = r"(?<=/)sslspark-[0-9a-f]{32}(?=/)"

_open: "weakref.WeakValueDictionary[str, Workspace]" = weakref.WeakValueDictionary()
_kept: set["Workspace"] = set()
_dropped: list[tuple[Location, int]] = []


def is_temporary(location: Location) -> bool:
    """Whether it lies in a workspace, and so will not outlast this process."""
    return bool(re.search(NAME, location.url))


def workspaces_of(*urls: str) -> list["Workspace"]:
    """Those that these lie in. Whoever refers to one keeps it from being freed."""
    found = (_open.get(name) for url in urls for name in re.findall(NAME, url))
    return [workspace for workspace in found if workspace]


class Workspace:
    """A new folder under `root`. It lasts until `close`, until nothing refers to it, or until exit.

    Only its owner can read a `private` one. A cluster's executors may be other users. Only the
    process that made it deletes it, so a forked child leaves its parent's alone.
    """

    def __init__(self, root: Location, private: bool) -> None:
        _delete_dropped()
        self.location, self._process = root / f"sslspark-{uuid.uuid4().hex}", os.getpid()
        if private and isinstance(self.location, LocalLocation):
            self.location.path.mkdir(0o700, parents=True)
        _open[self.location.name] = self
        self._finalizer = weakref.finalize(self, _drop, self.location, self._process)
        self._finalizer.atexit = False

    def keep(self) -> "Workspace":
        """Until `close` or exit, for a reader that cannot be traced, such as a Spark DataFrame."""
        _kept.add(self)
        return self

    def close(self) -> None:
        _kept.discard(self)
        if self._finalizer.detach():
            _delete(self.location, self._process)

    @contextmanager
    def briefly(self) -> Iterator[Location]:
        try:
            yield self.location
        finally:
            self.close()


def _delete(location: Location, process: int) -> None:
    if process == os.getpid():
        location.delete()


def _drop(location: Location, process: int) -> None:
    """The collector may run in the midst of a call to the JVM, so a remote folder must wait."""
    if isinstance(location, LocalLocation):
        _delete(location, process)
    else:
        _dropped.append((location, process))


def _delete_dropped() -> None:
    while _dropped:
        with suppress(Exception):  # the JVM may have gone
            _delete(*_dropped.pop())


@atexit.register
def _delete_all() -> None:
    for workspace in list(_open.values()):
        with suppress(Exception):
            workspace.close()
    _delete_dropped()
