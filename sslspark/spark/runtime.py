"""The runtime on Spark: DataFrames and Arrow only, so that it also works over Spark Connect."""

import base64
import copy
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sslspark.runtime import files, wire
from sslspark.runtime.arrow_tables import ArrowTable
from sslspark.runtime.base import Algorithm, Facts, Rows, Runtime, Scan, Step, total
from sslspark.runtime.embedded import PARTITION_BYTES
from sslspark.runtime.messages import DRIVER, Inbox
from sslspark.runtime.tables import Dataset
from sslspark.spark import disk_tables, places, shelf, shipping, single_task, tables, tasks
from sslspark.spark.cluster import capacity, maps_files, prepare
from sslspark.spark.disk_tables import DiskTable
from sslspark.spark.messages import (
    COLUMNS,
    Feed,
    SparkMessages,
    jobs,
    new_salt,
    numbered,
    sent_through,
    union,
)
from sslspark.spark.shelf import Kept, Shelf
from sslspark.spark.tables import SparkTable, column, literal, quoted, spark_schema
from sslspark.spark.tasks import Outbox
from sslspark.store.format import MESSAGE_FOLDERS
from sslspark.store.local import LocalLocation
from sslspark.store.location import Location, PathLike
from sslspark.store.manifests import from_plain, to_plain
from sslspark.store.workspace import Workspace

log = logging.getLogger(__name__)

# Pieces are opaque and large: no statistics, no dictionary, and row groups of a few pieces.
PARQUET_OPTIONS = {
    "compression": "none",
    "parquet.block.size": str(2**23),
    "parquet.enable.dictionary": "false",
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "16",
    "parquet.page.write-checksum.enabled": "false",
    "parquet.statistics.truncate.length": "16",
}
# Older Sparks take this only from the session, where the commands also set it.
TABLE_OPTIONS = {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}
# Spark 3.5 bounds an Arrow batch by rows alone, so all of a scan's messages may reach a single
# task in one. A batch must stay under 2 GiB.
SINGLE_TASK_SCAN_BYTES = 2**30
SHELF = "_shelf"  # readers of Parquet skip a name that begins so


class SparkRuntime(Runtime[SparkMessages, SparkTable | DiskTable]):
    """Steps are lazy. Saved messages are files: that cuts the lineage, and outlives executors."""

    NAME = "spark"

    folder: Location  # set by `within`
    shelf: Shelf | None = None  # for what partitions keep between steps, until the next action
    partition_bytes = PARTITION_BYTES

    def __init__(self, spark: SparkSession) -> None:
        prepare(spark)
        self.spark = spark
        self.cores, self.task_cores, self.task_bytes = capacity(spark)

    def locate(self, path: PathLike) -> Location:
        return places.locate(self.spark, path)

    def workspace(self, near: Location | None = None) -> Workspace:
        return places.workspace(self.spark, near)

    def within(self, folder: Location) -> "SparkRuntime":
        places.check_shared(self.spark, folder)
        inner = copy.copy(self)
        inner.folder = folder
        inner.cores, inner.task_cores, inner.task_bytes = capacity(self.spark)
        has_shelves = maps_files(self.spark) and shelf.can_be_in(folder)
        inner.shelf = Shelf(Path(str(folder / SHELF))) if has_shelves else None
        return inner

    def copy(self, source: Location, target: Location) -> None:
        places.copy(self.spark, source, target)

    def ship(self, file: Path) -> Callable[[], Path]:
        return shipping.ship(self.spark, file)

    def share(self, value: Any) -> Any:
        return shipping.share(self.spark, value)

    def step(
        self,
        work: Step,
        partitions: int,
        messages: SparkMessages,
        cogrouped: SparkMessages | None = None,
    ) -> SparkMessages:
        if cogrouped is None or self.shelf:
            inbox = (messages + cogrouped if cogrouped else messages).for_step(work)
            feed = inbox.delivered(partitions)
            return sent_through(partial(tasks.step, work), feed, work, self.shelf)
        task = partial(tasks.cogrouped, work, Outbox(new_salt()))
        rows = messages.for_step(work).shuffled(partitions)
        both = cogrouped.rows.groupBy("key").cogroup(rows.groupBy("key"))
        sent = both.applyInPandas(lambda one, other: task(one, other), COLUMNS)
        return SparkMessages.of_rows(sent)

    def map(self, work: Step, messages: SparkMessages) -> SparkMessages:
        read = messages.for_step(work)
        if read.flows:
            return sent_through(partial(tasks.each, work), numbered(read.rows), work)
        task = partial(tasks.each_in_file, work, read.files)
        return sent_through(task, jobs(self.spark, len(read.files)), work)

    @contextmanager
    def cached(self, messages: SparkMessages, partitions: int) -> Iterator[SparkMessages]:
        """Files are mapped anew at each step. Rows are cogrouped where they lie."""
        if self.shelf:
            yield messages
            return
        rows = messages.shuffled(partitions).sortWithinPartitions("key").persist()
        try:
            rows.count()  # only a filled cache tells the planner how it is partitioned
            yield SparkMessages.of_rows(rows)
        finally:
            rows.unpersist()

    def collect(self, messages: SparkMessages) -> Inbox:
        return self._collected([flow.rows for flow in messages.flows], messages.files)

    def _collected(self, frames: list[DataFrame], kept: Sequence[Kept] = ()) -> Inbox:
        # A new DataFrame, or Spark would reuse a shuffle of tickets to a shelf that is cleared.
        found = union(frames).selectExpr("*").collect() if frames else []
        rows = chain(map(itemgetter(*COLUMNS.names), found), *(file.rows() for file in kept))
        inbox = Inbox[Any](DRIVER, wire.from_rows(shelf.redeemed(rows)))
        self._clear_shelf()
        return inbox

    def save(self, messages: SparkMessages, name: str) -> tuple[SparkMessages, Inbox]:
        self.drop(name)
        folder = self.folder / name
        if self.shelf:
            return self._shelve(messages, name)
        rows, reports = _reports_aside(messages.rows)
        rows.write.partitionBy("tag").options(**PARQUET_OPTIONS).parquet(folder.url)
        saved = self._saved(name)
        if messages.from_scan:
            saved.scan_bytes = sum(file.size for file in folder.files())
        return saved, reports()

    def _shelve(self, messages: SparkMessages, name: str) -> tuple[SparkMessages, Inbox]:
        """Only the files that tasks report count, so a stray try of a task does no harm."""
        onto = Shelf(Path(str(self.folder / name)), saved=True)
        onto.folder.mkdir(parents=True, exist_ok=True)
        reports = self._collected([flow.onto(onto) for flow in messages.flows])
        kept = [Kept(str(path), str(tag), int(to)) for path, tag, to in reports.all(Kept)]
        kept += [file.linked(onto.folder) for file in messages.files]
        return self._saved(name, kept), reports

    def _clear_shelf(self) -> None:
        """Steps that are read again are run again, and so fill it again."""
        if self.shelf:
            self.drop(SHELF)

    def _saved(self, name: str, kept: Sequence[Kept] = ()) -> SparkMessages:
        if self.shelf:
            return SparkMessages(self.spark, files=tuple(kept), saved=name)
        return SparkMessages.of_rows(self.read(self.folder / name, COLUMNS), name)

    def read(self, folder: Location, schema: T.StructType) -> DataFrame:
        """A known schema saves a job."""
        return self.spark.read.schema(schema).parquet(literal(folder))

    def drop(self, name: str) -> None:
        (self.folder / name).delete()

    def checkpoint(self, key: str, saved: SparkMessages, facts: Any, force: bool = False) -> None:
        kept = saved.files if self.shelf else None
        recorded = {"saved": saved.saved, "kept": kept, "facts": to_plain(facts)}
        (self.folder / f"{key}.json").write(json.dumps(recorded))

    def restore(self, key: str, kind: type[Facts]) -> tuple[SparkMessages, Facts] | None:
        file = self.folder / f"{key}.json"
        if not file.exists():
            return None
        recorded = json.loads(file.read())
        name, kept = recorded["saved"], recorded.get("kept")
        is_alike = (kept is None) == (self.shelf is None)
        if not (is_alike and (self.folder / name).exists()):
            return None
        saved = self._saved(name, [Kept(*each) for each in kept or ()])
        return saved, from_plain(recorded["facts"], kind)

    def run(
        self,
        algorithm: Algorithm[Facts],
        messages: SparkMessages,
        name: str,
        size: float,
        kind: type[Facts],
    ) -> tuple[SparkMessages, Facts]:
        if earlier := self.restore(name, kind):
            log.info("resuming after %s, which an earlier run finished", name)
            return earlier
        if not self.takes_stages(size) and messages.scan_bytes <= SINGLE_TASK_SCAN_BYTES:
            is_mounted = isinstance(self.folder, LocalLocation)
            live = Path(str(self.folder / f"{name}.log")) if is_mounted else None
            task = partial(single_task.task, algorithm, self.task_cores, live)
            with single_task.following(live):
                saved, reports = self.save(sent_through(task, messages.gathered()), name)
            facts = single_task.facts_of(reports)
        else:
            result, typed = algorithm(self.within(self.folder / f"{name}-steps"), messages)
            assert isinstance(result, SparkMessages)
            saved, facts = self.save(result, name)[0], to_plain(typed)
        self.checkpoint(name, saved, facts)
        self.drop(f"{name}-steps")
        return saved, from_plain(facts, kind)

    def takes_stages(self, size: float) -> bool:
        return size > self.task_bytes

    def store(self, saved: SparkMessages, folder: Location, *kinds: type) -> None:
        """Files are moved, so a restarted run must not look for them where they were."""
        assert saved.saved
        (self.folder / f"{saved.saved}.json").delete()
        targets = {kind.__name__: folder / MESSAGE_FOLDERS[kind] for kind in kinds}
        if not self.shelf:
            for tag, place in targets.items():
                (self.folder / saved.saved / f"tag={tag}").move_to(place)
            return
        self._write_by_tasks(tasks.store, saved.only(*kinds).delivered(self.cores), targets)

    def _write_by_tasks(self, task: Any, feed: Feed, targets: dict[str, Location]) -> None:
        """A task may be tried twice, so it writes a draft. The one that it reports is kept."""
        drafts = self.folder / "drafts"
        written = feed.through(partial(task, Path(str(drafts))))
        for tag, draft in self._collected([written]).all(tasks.Written):
            for file in (drafts / Path(draft).name).children():
                file.move_to(targets[tag] / file.name)
        drafts.delete()

    def load(self, folder: Location, *kinds: type) -> SparkMessages:
        def of(kind: type) -> SparkMessages:
            place, tag = folder / MESSAGE_FOLDERS[kind], kind.__name__
            is_in_reach = self.shelf and shelf.can_be_in(place)
            if is_in_reach and (kept := shelf.stored(Path(str(place)), tag)):
                return SparkMessages(self.spark, files=kept)
            rows = self.read(place, COLUMNS).withColumn("tag", F.lit(tag))
            return SparkMessages.of_rows(rows).only(kind)

        return total([of(kind) for kind in kinds])

    def open(self, dataset: Dataset) -> SparkTable | DiskTable:
        in_jvm = cache(partial(tables.read, self.spark, dataset))
        if maps_files(self.spark) and disk_tables.is_on_disk(dataset):
            return DiskTable(ArrowTable(dataset, {n: n for n in dataset.schema.names}), in_jvm)
        return in_jvm()

    def scan(self, work: Scan, table: SparkTable | DiskTable) -> SparkMessages:
        if on_disk := disk_tables.for_tasks(table):
            pieces = disk_tables.shares(on_disk.pieces(), self.cores)
            task = partial(disk_tables.scan, work, on_disk, pieces)
            feed = jobs(self.spark, len(pieces))
        else:
            table = table.in_jvm()
            task = partial(tasks.scan, work, table.schema)
            feed = numbered(table.frame.select(*table.for_python()))
        return replace(sent_through(task, feed), from_scan=True)

    def to_frame(self, rows: Rows) -> DataFrame:
        task = partial(tasks.table, rows._replace(messages=None))
        return _inboxes(rows).through(task, spark_schema(rows.schema))

    def write(self, rows: Rows, folder: Location) -> None:
        if self.shelf and isinstance(folder, LocalLocation):
            task = partial(tasks.write, rows._replace(messages=None))
            self._write_by_tasks(task, _inboxes(rows), {"": folder})
            files.finish_table(folder.path, rows.schema)
        else:
            writer = self.to_frame(rows).write.option("parquet.enable.dictionary", "false")
            writer.parquet(folder.url)

    def attach(
        self, rows: Rows, table: SparkTable | DiskTable, columns: Sequence[str], folder: Location
    ) -> None:
        if self.shelf and isinstance(folder, LocalLocation) and disk_tables.for_tasks(table):
            return self.write(disk_tables.attached(self, rows, table, columns), folder)
        key, joined = rows.schema.names[0], self.to_frame(rows)
        if table.names != [key]:
            other = "_sslspark_key"
            carried = self.frame(table).withColumnRenamed(key, other)
            joined = joined.join(carried, column(key) == F.col(other), "left")
        joined.select(*map(quoted, columns)).write.options(**TABLE_OPTIONS).parquet(folder.url)

    def frame(self, table: SparkTable | DiskTable) -> DataFrame:
        return table.in_jvm().for_writing()

    def snapshot(self, frame: DataFrame, folder: Location) -> None:
        """Parquet has no type for a column of nothing but nulls."""
        voids = [field.name for field in frame.schema if isinstance(field.dataType, T.NullType)]
        if voids:
            frame = frame.withColumns({name: F.lit(None).cast("int") for name in voids})
        options = {"compression": "none", "parquet.enable.dictionary": "false"}
        frame.write.options(**options).parquet(folder.url)


def _inboxes(rows: Rows) -> Feed:
    return rows.messages.for_step(rows.work).delivered(rows.partitions)


def _reports_aside(rows: DataFrame) -> tuple[DataFrame, Callable[[], Inbox]]:
    """The rows that are no reports, and how to read the reports once those rows are written.

    Reports ride on the write as a metric, in text, so that reading them takes no second job.
    """
    seen, is_report = Observation(), F.col("to") == DRIVER
    line = F.concat_ws(",", "tag", "sender", "letter", F.base64("data"))
    lines = F.concat_ws(";", F.collect_list(F.when(is_report, line))).alias("lines")

    def reports() -> Inbox:
        fields = (line.split(",") for line in seen.get["lines"].split(";") if line)
        pieces = (
            (DRIVER, tag, int(sender), int(mark), 0, base64.b64decode(data))
            for tag, sender, mark, data in fields
        )
        return Inbox(DRIVER, wire.from_rows(pieces))

    return rows.observe(seen, lines).where(~is_report), reports
