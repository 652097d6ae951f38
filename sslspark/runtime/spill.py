"""Hold messages in memory while they fit, and in files that are mapped back once they do not."""

import threading
import uuid
import weakref
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from sslspark.runtime import wire
from sslspark.runtime.messages import Message

ALIGNMENT = 64  # bytes, which Arrow and vector instructions both want


class Budget:
    """The bytes that messages may take in memory. A message gives its share back when it dies."""

    def __init__(self, limit: float) -> None:
        self.limit, self.used = limit, 0
        self._lock = threading.RLock()  # the garbage collector may release while this is held

    def reserve(self, size: int) -> bool:
        with self._lock:
            fits = self.used + size <= self.limit
            self.used += size * fits
        return fits

    def release(self, size: int) -> None:
        with self._lock:
            self.used -= size


class SpillFile:
    """One task's overflow. It is deleted with the last message in it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{uuid.uuid4().hex}.arrow"
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    def append(self, data: pa.Buffer) -> int:
        with self.path.open("ab") as file:
            offset = file.tell()
            file.write(data)
            file.write(bytes(-len(data) % ALIGNMENT))
        return offset

    def read(self, offset: int, size: int) -> pa.Buffer:
        """The pages leave the process's memory with the last array that points into them."""
        with pa.memory_map(str(self.path)) as file:
            file.seek(offset)
            return file.read_buffer(size)


class Held:
    """A message's address, and its body or the means to get that."""

    def __init__(self, message: Message, size: int, body: "InMemory | Spilled") -> None:
        self.to, self.tag, _, self.sender = message
        self.size, self._body, self.is_read_once = size, body, False

    def open(self) -> Message:
        body = self._body
        if self.is_read_once:
            del self._body
        return Message(self.to, self.tag, body.read(), self.sender)


class InMemory:
    def __init__(self, body: tuple, size: int, budget: Budget) -> None:
        self._body, self._size, self._budget = body, size, budget

    def read(self) -> tuple:
        return self._body

    def __del__(self) -> None:
        self._budget.release(self._size)


class Spilled:
    def __init__(self, body: tuple, file: SpillFile) -> None:
        data = wire.encode(body)
        self._file, self._offset, self._size = file, file.append(data), len(data)

    def read(self) -> tuple:
        return wire.decode(self._file.read(self._offset, self._size))


def hold(messages: Iterable[Message], budget: Budget, folder: Path | None) -> list[Held]:
    """Each message is put away as soon as it is made. With no folder, all stay in memory."""
    held: list[Held] = []
    file = None
    for message in messages:
        size = sum(getattr(field, "nbytes", 0) for field in message.body)
        if folder is None:
            held.append(Held(message, size, InMemory(message.body, size, Budget(0))))
        elif budget.reserve(size):
            held.append(Held(message, size, InMemory(message.body, size, budget)))
        else:
            file = file or SpillFile(folder)
            held.append(Held(message, size, Spilled(message.body, file)))
    return held
