"""Hold the newest messages in memory, and the others in files that are mapped back.

The oldest go first, since what a step has just sent is soon read and freed. So a solve's state
stays in memory, and the edges and features that outlast it are written once.
"""

import threading
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pyarrow as pa

from sslspark.runtime import wire
from sslspark.runtime.messages import Message

ALIGNMENT = 64  # bytes, which Arrow and vector instructions both want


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
        while oldest := self._excess():
            oldest.spill()

    def release(self, message: "Held") -> None:
        with self._lock:
            self.used -= self._kept.pop(id(message), (None, 0))[1]

    def _excess(self) -> "Held | None":
        with self._lock:
            while self.used > self.limit:
                _, (reference, size) = self._kept.popitem(last=False)
                self.used -= size
                if oldest := reference():
                    return oldest
        return None


class SpillFile:
    """For one task's messages. It is deleted with the last of them."""

    def __init__(self, folder: Path) -> None:
        self._path, self._size = folder / f"{uuid.uuid4().hex}.arrow", 0
        self._lock = threading.Lock()

    def append(self, body: tuple) -> Callable[[], tuple]:
        """Gives the means to read it back."""
        stream = wire.Stream(body)
        with self._lock:
            if not (offset := self._size):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch()
                weakref.finalize(self, self._path.unlink, missing_ok=True)
            self._size += stream.size + -stream.size % ALIGNMENT
        with self._path.open("r+b") as file:
            file.seek(offset)
            stream.write(file)
        return partial(self._read, offset, stream.size)

    def _read(self, offset: int, size: int) -> tuple:
        """The pages leave the process's memory with the last array that points into them."""
        with pa.memory_map(str(self._path)) as file:
            file.seek(offset)
            return wire.decode(file.read_buffer(size))


class Held:
    """A message's address, and its body or the means to read that back."""

    def __init__(self, message: Message, budget: Budget, file: SpillFile | None) -> None:
        self.to, self.tag, body, self.sender = message
        self.size = sum(getattr(field, "nbytes", 0) for field in body)
        self.is_read_once = False
        self._body: tuple | Callable[[], tuple] | None = body
        self._budget, self._file = budget, file
        if file:
            budget.admit(self)

    def open(self) -> Message:
        if (body := self._body) is None:
            raise RuntimeError(f"a {self.tag} was to be read once, but is read again")
        if self.is_read_once:
            self._body = self._file = None
            self._budget.release(self)
        return Message(self.to, self.tag, body if isinstance(body, tuple) else body(), self.sender)

    def spill(self) -> None:
        """Another thread may be opening it for the last time."""
        body, file = self._body, self._file
        if file and isinstance(body, tuple):
            self._body = file.append(body)

    def __del__(self) -> None:
        self._budget.release(self)


def hold(messages: Iterable[Message], budget: Budget, folder: Path | None) -> list[Held]:
    """Room is made for each message as soon as it is made. With no folder, all stay in memory."""
    file = SpillFile(folder) if folder else None
    return [Held(message, budget, file) for message in messages]
