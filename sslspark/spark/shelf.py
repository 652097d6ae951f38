"""Messages that stay in files, where every task can open the work folder as a disk.

What a partition saves, or keeps for its own next step, need not pass through the JVM. Its task puts
it on a *shelf*, which is a folder with a file for each task and type:

    message | message | ... | a row of the index for each message | the number of those rows

Of a saved file, the driver hears only that it is `Kept`, and later tasks look up their messages in
its index. Otherwise Spark gets a *ticket*: a row that says where a message lies. Either way the
receiver maps the file. What partitions send one another within an action is still shuffled.

Shelves are in the work folder, so none is lost with an executor, and a task may run anywhere.
"""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from sslspark.runtime import files, wire
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import DRIVER, Message, to_driver
from sslspark.store.format import MESSAGE_ROWS
from sslspark.store.local import LocalLocation
from sslspark.store.location import Location
from sslspark.store.mounts import DISKS, file_system

LEAST_BYTES = 2**16  # a smaller message costs less in a shuffle than in a file
ON_A_SHELF, IN_STORE = -1, -2  # a ticket's `piece`
SEVERAL = -1  # receivers
INDEX = np.dtype([(name, "<i8") for name in ("to", "sender", "mark", "piece", "offset", "size")])
COUNT_BYTES = 8
# They map files, link them, and show a new one at once. NFS and mounted object stores may not.
FILE_SYSTEMS = f"{DISKS}|tmpfs|lustre|gpfs"


def can_be_in(folder: Location) -> bool:
    if not isinstance(folder, LocalLocation):
        return False
    return bool(re.fullmatch(FILE_SYSTEMS, file_system(folder.path)))


class Kept(NamedTuple):
    """A file of messages of one type, on a shelf or stored, and whom they are for."""

    path: str
    tag: str
    to: int  # or SEVERAL, which only a file on a shelf may be for

    @property
    def is_stored(self) -> bool:
        return self.path.endswith(".parquet")

    def rows(self, partition: int = 0, partitions: int = 1) -> Iterator[tuple]:
        """Those of one partition, of so many: a higher number wraps round. Some are tickets."""
        if self.to != SEVERAL and self.to % partitions != partition:
            return
        if self.is_stored:
            yield self.to, self.tag, 0, 0, IN_STORE, self.path.encode()
            return
        with pa.memory_map(self.path) as file:
            content = file.read_buffer()
        end = len(content) - COUNT_BYTES
        count = int.from_bytes(content[end:].to_pybytes(), "little")
        index = np.frombuffer(content, INDEX, count, end - count * INDEX.itemsize)
        own = index[index["to"] % partitions == partition]
        for to, sender, mark, piece, offset, size in own.tolist():
            if piece or size < LEAST_BYTES:
                yield to, self.tag, sender, mark, piece, content.slice(offset, size).to_pybytes()
            else:
                yield to, self.tag, sender, mark, ON_A_SHELF, _place(self.path, offset, size)

    def linked(self, folder: Path) -> "Kept":
        """The same messages, which outlast the shelf that they were on."""
        if self.is_stored:
            return self
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / Path(self.path).name
        with suppress(FileExistsError):
            os.link(self.path, path)
        return self._replace(path=str(path))


class Shelf(NamedTuple):
    """It takes all messages that are being `saved`, or else the large ones that a sender keeps.

    A task that is run again puts the same bytes under the same names.
    """

    folder: Path
    saved: bool = False

    def rows(self, marked: Iterable[tuple[int, Message, wire.Stream]], first_mark: int) -> Batches:
        """As `wire.as_rows`, with tickets or reports of Kept in place of what it takes."""
        tickets: list[tuple] = []
        with _Files(self.folder, first_mark) as own:

            def passing() -> Iterator[tuple[int, Message, wire.Stream]]:
                for mark, each, stream in marked:
                    if self._takes(each, stream.size):
                        address = each.to, each.tag, each.sender, mark
                        tickets.append((*address, ON_A_SHELF, own.add(*address, 0, stream.write)))
                    else:
                        yield mark, each, stream

            yield from wire.as_rows(passing(), whole=False)
        yield from own.reports() if self.saved else as_batches(tickets)

    def _takes(self, message: Message, size: int) -> bool:
        if self.saved:
            return message.to != DRIVER
        return message.to == message.sender and size >= LEAST_BYTES

    def pieces(self, batches: Batches, first_mark: int) -> Batches:
        """Save rows as they are, for a task that may have only some pieces of a message."""
        with _Files(self.folder, first_mark) as own:
            for to, tag, sender, mark, piece, data in wire.rows_of(batches):
                own.add(to, tag, sender, mark, piece, methodcaller("write", data))
        return own.reports()


class _Files:
    """One task's. Each takes its name once it is whole: two tries of a task may run at once."""

    def __init__(self, folder: Path, first_mark: int) -> None:
        self.folder, self.first_mark = folder, first_mark
        self.drafts: dict[str, tuple[Path, pa.NativeFile]] = {}
        self.indexes: dict[str, list[tuple]] = {}

    def __enter__(self) -> Self:
        return self

    def _path(self, tag: str) -> str:
        return str(self.folder / f"{self.first_mark}-{tag}")

    def add(self, to: int, tag: str, sender: int, mark: int, piece: int, write: Callable) -> bytes:
        """Gives what a ticket says of it."""
        if tag not in self.drafts:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft = self.folder / uuid.uuid4().hex
            self.drafts[tag], self.indexes[tag] = (draft, pa.OSFile(str(draft), "wb")), []
        _, file = self.drafts[tag]
        file.write(bytes(-file.tell() % wire.ALIGNMENT))
        offset = file.tell()
        write(file)
        size = file.tell() - offset
        self.indexes[tag].append((to, sender, mark, piece, offset, size))
        return _place(self._path(tag), offset, size)

    def __exit__(self, error: type | None, *_: object) -> None:
        for tag, (draft, file) in self.drafts.items():
            with file:
                if error:
                    continue
                file.write(np.array(self.indexes[tag], INDEX).tobytes())
                file.write(len(self.indexes[tag]).to_bytes(COUNT_BYTES, "little"))
            draft.replace(self._path(tag))

    def reports(self) -> Batches:
        kept = []
        for tag, index in self.indexes.items():
            first, *others = {to for to, *_ in index}
            kept.append(Kept(self._path(tag), tag, SEVERAL if others else first))
        return wire.to_rows(map(to_driver, kept), self.first_mark)


def _place(path: str, offset: int, size: int) -> bytes:
    return json.dumps([path, offset, size]).encode()


def stored(folder: Path, tag: str) -> tuple[Kept, ...] | None:
    """The files of stored messages. None if a file serves several partitions."""
    receivers = [(files.receivers(path), str(path)) for path in files.part_files(folder)]
    if any(len(to) > 1 for to, _ in receivers):
        return None
    return tuple(Kept(path, tag, to) for own, path in receivers for to in own)


def redeemed(rows: Iterable[tuple]) -> Iterator[tuple]:
    """Rows of messages, with each ticket replaced by what it stands for."""
    for to, tag, sender, mark, piece, data in rows:
        if piece == IN_STORE:
            yield from files.message_rows(Path(bytes(data).decode()), tag)
        elif piece == ON_A_SHELF:
            path, offset, size = json.loads(bytes(data))
            with pa.memory_map(path) as file:
                file.seek(offset)
                yield to, tag, sender, mark, 0, file.read_buffer(size)
        else:
            yield to, tag, sender, mark, piece, data


def as_batches(rows: Iterable[tuple]) -> list[pa.RecordBatch]:
    columns = list(zip(*rows, strict=True))
    return [pa.record_batch(columns, schema=MESSAGE_ROWS)] if columns else []
