"""The runtime within one process: a thread for each partition, and files for what does not fit.

NumPy, SciPy and Arrow release the interpreter's lock, so the threads do use several cores.
"""

import copy
import json
import logging
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from math import ceil
from operator import length_hint
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from sslspark.errors import InputError, gigabytes
from sslspark.runtime import attach, blas, files, machine, spill
from sslspark.runtime.arrow_tables import ArrowTable, Piece
from sslspark.runtime.base import Algorithm, Facts, Messages, Rows, Runtime, Scan, Step
from sslspark.runtime.messages import DRIVER, Inbox, Message
from sslspark.runtime.tables import Dataset
from sslspark.store.format import MESSAGE_FOLDERS
from sslspark.store.local import LocalLocation
from sslspark.store.location import Location, PathLike
from sslspark.store.manifests import from_plain, to_plain
from sslspark.store.workspace import Workspace
from sslspark.threads import in_parallel

log = logging.getLogger(__name__)

Task = TypeVar("Task")
Done = TypeVar("Done")

MACHINE_SHARE = 0.6  # of the machine's memory, by default
LIBRARY_BYTES = 350 * 2**20  # the interpreter and its imports
MESSAGES_SHARE = TASKS_SHARE = 0.65  # of the rest, at most. Running tasks come first
WORKING_FACTOR = 5  # a task's peak memory, over the size of its inbox
LEAST_FACTOR = 2  # likewise, of the thriftiest task
HEADROOM = 2  # an inbox may be this many times the size that a partition was planned for
LEAST_TASK_BYTES = 2**25
PARTITION_BYTES = 2**27
CHECKPOINT_BYTES_A_SECOND = 2**23  # of work done: writing them then adds a few percent
LEAST_CHECKPOINT = 2**22  # bytes, which take as long to write as the files of an empty one


@dataclass
class EmbeddedMessages(Messages):
    held: list[spill.Held]

    def only(self, *kinds: type) -> "EmbeddedMessages":
        tags = {kind.__name__ for kind in kinds}
        return EmbeddedMessages([each for each in self.held if each.tag in tags])

    def once(self) -> "EmbeddedMessages":
        for each in self.held:
            each.is_read_once = True
        return self

    def __add__(self, other: "EmbeddedMessages") -> "EmbeddedMessages":
        return EmbeddedMessages(self.held + other.held)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.held)

    def opened(self) -> Iterator[Message]:
        return (each.open() for each in self.held)

    def by_partition(self) -> dict[int, "EmbeddedMessages"]:
        inboxes = defaultdict(list)
        for each in self.held:
            inboxes[each.to].append(each)
        return {to: EmbeddedMessages(inboxes[to]) for to in sorted(inboxes) if to != DRIVER}


def deliver(work: Step, partition: int, messages: Iterable[Message]) -> Iterator[Message]:
    """One partition's share of a step."""
    return (each._replace(sender=partition) for each in work(Inbox(partition, messages)))


class EmbeddedRuntime(Runtime[EmbeddedMessages, ArrowTable]):
    """Steps run at once. It makes checkpoints once `within` has given it a folder."""

    NAME = "embedded"

    def __init__(self, memory: int | None = None, cores: int | None = None) -> None:
        self.cores, self._memory = cores or machine.cores(), memory
        spare = max((memory or MACHINE_SHARE * machine.memory()) - LIBRARY_BYTES, LIBRARY_BYTES)
        most_for_tasks, task_factor = TASKS_SHARE * spare, HEADROOM * WORKING_FACTOR
        self.partition_bytes = min(PARTITION_BYTES, int(most_for_tasks / task_factor))
        for_tasks = min(task_factor * self.partition_bytes * self.cores, most_for_tasks)
        for_messages = min(MESSAGES_SHARE * spare, spare - for_tasks)
        self._budget, self._task_bytes = spill.Budget(for_messages), spare - for_messages
        self._disk = spill.Disk()
        self._folder: Path | None = None
        self._kept: dict[Location, EmbeddedMessages] = {}
        self._safe_since = time.monotonic()
        self._libraries: ThreadpoolController | None = None

    def locate(self, path: PathLike) -> Location:
        return LocalLocation.at(path)

    def workspace(self, near: Location | None = None) -> Workspace:
        return Workspace(LocalLocation.at(tempfile.gettempdir()), private=True)

    def within(self, folder: Location) -> "EmbeddedRuntime":
        inner = copy.copy(self)
        inner._folder, inner._safe_since = Path(str(folder)), time.monotonic()
        if not self._folder:  # these last only as long as the command that works there
            inner._disk, inner._kept = spill.Disk(inner._folder), {}
        return inner

    def hold(self, messages: Iterable[Message]) -> EmbeddedMessages:
        """Room is made for each message as soon as it is made."""
        return EmbeddedMessages([spill.Held(each, self._budget, self._disk) for each in messages])

    def _parallel(
        self, work: Callable[[Task], Done], tasks: Iterable[Task], largest: int = 0
    ) -> list[Done]:
        """On as many threads as have room for an input of the `largest` size."""
        room = self._task_bytes // max(WORKING_FACTOR * largest, LEAST_TASK_BYTES)
        threads = max(1, int(min(self.cores, room, length_hint(tasks, self.cores))))
        self._libraries = self._libraries or ThreadpoolController()
        if not room:
            self._make_room(largest)
        allowed = LIBRARY_BYTES + self._budget.limit + self._task_bytes
        growth = max(threads * WORKING_FACTOR * largest, 2 / 3 * self._task_bytes)

        def run(task: Task) -> Done:
            machine.release_freed(above=allowed - growth)
            return work(task)

        with blas.limited(self._libraries, self.cores // threads):
            return in_parallel(run, tasks, threads)

    def _make_room(self, inbox: int) -> None:
        """For a task that is larger than planned: a bounded sample's, a hub's, a forced block's."""
        if self._memory and LIBRARY_BYTES + LEAST_FACTOR * inbox > self._memory:
            needed = LIBRARY_BYTES + (LEAST_FACTOR + 1) * inbox
            raise InputError(
                f"--memory must hold the job's largest step, which needs {gigabytes(needed)}, but "
                f"it is {gigabytes(self._memory)}. Give --memory {gigabytes(needed)}."
            )
        self._budget.make_room(WORKING_FACTOR * inbox - self._task_bytes)

    def _sent(
        self, work: Callable[[Task], Iterable[Message]], tasks: list[Task], largest: int = 0
    ) -> EmbeddedMessages:
        done = self._parallel(lambda task: self.hold(work(task)).held, tasks, largest)
        return EmbeddedMessages(list(chain.from_iterable(done)))

    def step(
        self,
        work: Step,
        partitions: int,
        messages: EmbeddedMessages,
        cogrouped: EmbeddedMessages | None = None,
    ) -> EmbeddedMessages:
        inboxes = (messages + cogrouped if cogrouped else messages).for_step(work).by_partition()
        largest = max((inbox.size for inbox in inboxes.values()), default=0)
        return self._sent(lambda to: deliver(work, to, inboxes[to].opened()), [*inboxes], largest)

    def map(self, work: Step, messages: EmbeddedMessages) -> EmbeddedMessages:
        held = messages.for_step(work).held
        return self._sent(lambda each: work(Inbox(each.to, [each.open()])), held)

    def cached(
        self, messages: EmbeddedMessages, partitions: int
    ) -> AbstractContextManager[EmbeddedMessages]:
        return nullcontext(messages)

    def collect(self, messages: EmbeddedMessages) -> Inbox:
        return Inbox(DRIVER, messages.opened())

    def save(self, messages: EmbeddedMessages, name: str) -> tuple[EmbeddedMessages, Inbox]:
        reports = (each.open() for each in messages.held if each.to == DRIVER)
        kept = [each for each in messages.held if each.to != DRIVER]
        return EmbeddedMessages(kept), Inbox(DRIVER, reports)

    def drop(self, name: str) -> None:
        """Messages are freed with their last reference."""

    def checkpoint(
        self, key: str, saved: EmbeddedMessages, facts: Any, force: bool = False
    ) -> None:
        at_risk, cost = time.monotonic() - self._safe_since, max(saved.size, LEAST_CHECKPOINT)
        if not self._folder or not (force or cost <= at_risk * CHECKPOINT_BYTES_A_SECOND):
            return
        folder, name = LocalLocation(self._folder / key), uuid.uuid4().hex
        files.write_messages(folder.path / name, 0, saved.opened())
        (folder / "facts.json").write(json.dumps({"saved": name, "facts": to_plain(facts)}))
        for older in folder.children():
            if older.name not in (name, "facts.json"):
                older.delete()
        self._safe_since = time.monotonic()

    def restore(self, key: str, kind: type[Facts]) -> tuple[EmbeddedMessages, Facts] | None:
        if not self._folder or not (file := self._folder / key / "facts.json").exists():
            return None
        recorded = json.loads(file.read_text())
        saved = self.hold(files.read_messages(files.part_files(file.parent / recorded["saved"])))
        return saved, from_plain(recorded["facts"], kind)

    def run(
        self,
        algorithm: Algorithm[Facts],
        messages: EmbeddedMessages,
        name: str,
        size: float,
        kind: type[Facts],
    ) -> tuple[EmbeddedMessages, Facts]:
        if earlier := self.restore(name, kind):
            log.info("resuming after %s, which an earlier run finished", name)
            return earlier
        inner = self.within(LocalLocation(self._folder / f"{name}-steps")) if self._folder else self
        result, facts = algorithm(inner, messages)
        saved, _ = self.save(result, name)  # type: ignore[arg-type]
        self.checkpoint(name, saved, facts)
        return saved, from_plain(to_plain(facts), kind)

    def store(self, saved: EmbeddedMessages, folder: Location, *kinds: type) -> None:
        def write(task: tuple[type, int, EmbeddedMessages]) -> None:
            kind, partition, messages = task
            path = Path(str(folder / MESSAGE_FOLDERS[kind]))
            files.write_messages(path, partition, messages.opened())

        inboxes = ((kind, saved.only(kind).by_partition().items()) for kind in kinds)
        self._parallel(write, [(kind, *inbox) for kind, own in inboxes for inbox in own])

    def keep(self, saved: EmbeddedMessages, folder: Location, *kinds: type) -> None:
        self._kept |= {folder / MESSAGE_FOLDERS[kind]: saved.only(kind) for kind in kinds}

    def load(self, folder: Location, *kinds: type) -> EmbeddedMessages:
        kept, tasks = EmbeddedMessages([]), []
        for kind in kinds:
            if (place := folder / MESSAGE_FOLDERS[kind]) in self._kept:
                kept += self._kept.pop(place)
            else:
                tasks += [(group, kind.__name__) for group in files.separable(Path(str(place)))]
        return kept + self._sent(lambda task: files.read_messages(*task), tasks)

    def open(self, dataset: Dataset) -> ArrowTable:
        return ArrowTable(dataset, {name: name for name in dataset.schema.names})

    def scan(self, work: Scan, table: ArrowTable) -> EmbeddedMessages:
        return self._sent(lambda piece: work(table.batches(piece)), table.pieces())

    def write(self, rows: Rows, folder: Location) -> None:
        inboxes, path = rows.messages.for_step(rows.work).by_partition(), Path(str(folder))

        def write(to: int) -> None:
            columns = rows.work(Inbox(to, inboxes[to].opened()))
            batches = (attach.as_batch(each, rows.schema) for each in columns)
            files.write_part(path, to, rows.schema, batches)

        self._parallel(write, [*inboxes], max((each.size for each in inboxes.values()), default=0))
        files.finish_table(path, rows.schema)

    def attach(
        self, rows: Rows, table: ArrowTable, columns: Sequence[str], folder: Location
    ) -> None:
        key, pieces, path = rows.schema.names[0], table.pieces(), Path(str(folder))
        fields = {field.name: field for field in (*table.schema, *rows.schema)}
        schema = pa.schema([fields[name] for name in columns])
        messages = rows.messages.for_step(rows.work)
        new = self.step(partial(attach.make_rows, rows), rows.partitions, messages)
        row_bytes = new.size / max(1, table.rows) + max(piece.row_bytes for piece in pieces)
        chunk_rows = max(1, int(self.partition_bytes / 4 / row_bytes))
        partitions = ceil((new.size + 1) / (self.partition_bytes / 4))

        keys = table.select({key: key})
        sizes = (piece.rows.stop - piece.rows.start for piece in pieces)
        placed_pieces = list(zip(accumulate(sizes, initial=0), pieces, strict=False))

        def deal_keys(task: tuple[int, Piece]) -> Iterator[Message]:
            return attach.deal_keys(partitions, task[0], keys.batches(task[1]))

        new = self.map(partial(attach.deal_rows, partitions), new.once())
        new += self._sent(deal_keys, placed_pieces)
        place = partial(attach.place, chunk_rows, table.rows // chunk_rows)
        inboxes = self.step(place, partitions, new.once()).by_partition()
        del new

        def write(task: tuple[int, pa.Table]) -> None:
            number, chunk = task
            if number in inboxes:
                both = attach.pasted(chunk, Inbox(number, inboxes.pop(number).opened()), schema)
                files.write_part(path, number, schema, both.combine_chunks().to_batches())

        batches = chain.from_iterable(map(table.batches, pieces))
        chunks = enumerate(attach.chunks(batches, chunk_rows, table.schema))
        self._parallel(write, chunks, self.partition_bytes // 4)
        files.finish_table(path, schema)

    def frame(self, table: ArrowTable) -> pa.Table:
        return self.to_arrow(table)

    def to_arrow(self, table: ArrowTable) -> pa.Table:
        pieces = self._parallel(lambda piece: list(table.batches(piece)), table.pieces())
        return pa.Table.from_batches(chain.from_iterable(pieces), table.schema)
