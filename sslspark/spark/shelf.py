"""Large messages that stay in files, where every task can open the work folder as a disk.

What a partition saves, or keeps for its own next step, need not pass through the JVM. Its task puts
it on a *shelf*, which is a folder, and Spark gets a *ticket*: a row that says where it lies. The
task that is given the ticket maps the file. What partitions send one another is still shuffled.

Shelves are in the work folder, so none is lost with an executor, and a task may run anywhere.
"""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from sslspark.runtime import files, wire
from sslspark.runtime.messages import DRIVER, Message
from sslspark.store.format import MESSAGE_ROWS
from sslspark.store.local import LocalLocation
from sslspark.store.location import Location
from sslspark.store.mounts import DISKS, file_system

LEAST_BYTES = 2**16  # a smaller message costs less in a shuffle than in a file
ON_A_SHELF, IN_STORE = -1, -2  # a ticket's `piece`
# They map files, link them, and show a new one at once. NFS and mounted object stores may not.
FILE_SYSTEMS = f"{DISKS}|tmpfs|lustre|gpfs"


def can_be_in(folder: Location) -> bool:
    if not isinstance(folder, LocalLocation):
        return False
    return bool(re.fullmatch(FILE_SYSTEMS, file_system(folder.path)))


class Shelf(NamedTuple):
    """It takes large messages: all of them if they are being `saved`, or else a sender's own."""

    folder: Path
    saved: bool = False

    def rows(self, messages: Iterable[Message], first_mark: int) -> Iterator[pa.RecordBatch]:
        """As `wire.to_rows`. A task that is run again puts the same bytes under the same names."""
        tickets: list[tuple] = []
        with ExitStack() as stack:
            opened: dict[str, Any] = {}

            def shelve(mark: int, each: Message, stream: wire.Stream) -> bool:
                """False if the shelf does not take it."""
                stays = each.to != DRIVER and (self.saved or each.to == each.sender)
                if not stays or stream.size < LEAST_BYTES:
                    return False
                path = self.folder / f"{first_mark}-{each.tag}"
                if each.tag not in opened:
                    opened[each.tag] = stack.enter_context(_Draft(path))
                file = opened[each.tag]
                file.write(bytes(-file.tell() % wire.ALIGNMENT))
                place = json.dumps([str(path), file.tell(), stream.size]).encode()
                stream.write(file)
                tickets.append((each.to, each.tag, each.sender, mark, ON_A_SHELF, place))
                return True

            streams = wire.streams(messages, first_mark)
            to_shuffle = (each for each in streams if not shelve(*each))
            yield from wire.as_rows(to_shuffle, whole=False)
        yield from as_batches(tickets)

    def relinked(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The same rows, with tickets to this shelf, so that they outlast the one they were on."""
        for batch in batches:
            on_a_shelf = batch["piece"].to_numpy() == ON_A_SHELF
            tickets = []
            for *address, data in wire.rows_of([batch.filter(on_a_shelf)]):
                path, *extent = json.loads(data.to_pybytes())
                self.folder.mkdir(parents=True, exist_ok=True)
                linked = self.folder / Path(path).name
                with suppress(FileExistsError):  # several tickets may point into one file
                    os.link(path, linked)
                tickets.append((*address, json.dumps([str(linked), *extent]).encode()))
            yield from (batch.filter(~on_a_shelf), *as_batches(tickets))


class _Draft:
    """A file that takes its name once it is whole: two tries of a task may run at once."""

    def __init__(self, path: Path) -> None:
        self.path, self.draft = path, path.with_name(uuid.uuid4().hex)

    def __enter__(self) -> pa.NativeFile:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.file = pa.OSFile(str(self.draft), "wb")
        return self.file

    def __exit__(self, error: type | None, *_: object) -> None:
        self.file.close()
        if error is None:
            self.draft.replace(self.path)


def stored_tickets(folder: Path) -> list[tuple[int, str]] | None:
    """Each file of stored messages, by its partition. None if a file serves several."""
    receivers = [(files.receivers(path), str(path)) for path in files.part_files(folder)]
    if any(len(to) > 1 for to, _ in receivers):
        return None
    return [(to, path) for own, path in receivers for to in own]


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


def as_batches(rows: list[tuple]) -> list[pa.RecordBatch]:
    return [pa.record_batch(list(zip(*rows, strict=True)), schema=MESSAGE_ROWS)] if rows else []
