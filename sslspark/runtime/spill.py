"""Hold the newest messages in memory, and the others in files that are mapped back.

The oldest go first, since what a step has just sent is soon read and freed. So a solve's state
stays in memory, and the edges and features that outlast it are written once.
"""

import os
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from sslspark.runtime import wire
from sslspark.runtime.messages import Message
from sslspark.store.mounts import roomiest_disk

LEAST_FILE_BYTES = 2**26
FILE_SHARE = 1 / 20  # of all that is spilled: a terabyte is then 150 files
DESCRIPTORS = "/proc/self/fd" if os.path.isdir("/proc/self/fd") else "/dev/fd"


class Budget:
    """The bytes that messages may take in memory. A message gives its share back when it dies."""

    def __init__(self, limit: float) -> None:
        self.limit, self.used = limit, 0
        self._kept: OrderedDict[int, tuple[weakref.ref, int]] = OrderedDict()
        self._lock = threading.RLock()  # the garbage collector may release while this is held

    def admit(self, message: "Held") -> None:
        """Spill the oldest messages until this one fits, or else this one too."""
        with self._lock:
            self._kept[id(message)] = weakref.ref(message), message.size
            self.used += message.size
        self.make_room(0)

    def make_room(self, size: float) -> None:
        """Spill until so many bytes of the limit are unused, or all of it."""
        while oldest := self._excess(max(self.limit - size, 0)):
            oldest.spill()

    def release(self, message: "Held") -> None:
        with self._lock:
            self.used -= self._kept.pop(id(message), (None, 0))[1]

    def _excess(self, most: float) -> "Held | None":
        with self._lock:
            while self.used > most:
                _, (reference, size) = self._kept.popitem(last=False)
                self.used -= size
                if oldest := reference():
                    return oldest
        return None


class SpillFile:
    """It has no name, so it goes with the last of its messages, or with a killed process."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size, self.process = 0, os.getpid()

    def append(self, stream: wire.Stream) -> Callable[[], tuple]:
        """Gives the means to read it back."""
        offset = self._file.seek(self.size + -self.size % wire.ALIGNMENT)
        stream.write(self._file)
        self._file.flush()
        self.size = offset + stream.size
        return partial(self._read, offset, stream.size)

    def _read(self, offset: int, size: int) -> tuple:
        """The pages leave the process's memory with the last array that points into them."""
        with pa.memory_map(f"{DESCRIPTORS}/{self._file.fileno()}") as file:
            file.seek(offset)
            return wire.decode(file.read_buffer(size))


class Disk:
    """Where messages spill: a local disk, since an object store can neither append nor map."""

    def __init__(self, near: Path | None = None) -> None:
        self._near, self._lock = near, threading.Lock()
        self._files: list[weakref.ref[SpillFile]] = []

    def write(self, body: tuple) -> Callable[[], tuple]:
        stream = wire.Stream(body)
        with self._lock:
            try:
                return self._file().append(stream)
            except OSError as error:
                raise OSError(
                    error.errno,
                    f"what does not fit in memory goes to {roomiest_disk(self._near)}, but that "
                    f"failed ({error.strerror}). Make room, set TMPDIR to a larger disk, or raise "
                    "--memory.",
                ) from None

    def _file(self) -> SpillFile:
        """Small files are freed soon, but each holds a descriptor. So they grow with the whole."""
        live = [file for reference in self._files if (file := reference())]
        most = max(LEAST_FILE_BYTES, FILE_SHARE * sum(file.size for file in live))
        if not live or live[-1].size >= most or live[-1].process != os.getpid():
            live.append(SpillFile(roomiest_disk(self._near)))
        self._files = list(map(weakref.ref, live))
        return live[-1]


class Held:
    """A message's address, and its body or the means to read that back."""

    def __init__(self, message: Message, budget: Budget, disk: Disk) -> None:
        self.to, self.tag, body, self.sender = message
        self.size = sum(getattr(field, "nbytes", 0) for field in body)
        self.is_read_once = False
        self._body: tuple | Callable[[], tuple] | None = body
        self._budget, self._disk = budget, disk
        budget.admit(self)

    def open(self) -> Message:
        if (body := self._body) is None:
            raise RuntimeError(f"a {self.tag} was to be read once, but is read again")
        if self.is_read_once:
            self._body = None
            self._budget.release(self)
        return Message(self.to, self.tag, body if isinstance(body, tuple) else body(), self.sender)

    def spill(self) -> None:
        """Another thread may be opening it for the last time."""
        if isinstance(body := self._body, tuple):
            self._body = self._disk.write(body)

    def __del__(self) -> None:
        self._budget.release(self)
