"""Messages as the rows of a DataFrame, or as files: how tasks send them, and how they get them."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sslspark.runtime.base import Messages, Step
from sslspark.runtime.messages import DRIVER, sent_by
from sslspark.spark import tasks
from sslspark.spark.shelf import Kept, Shelf
from sslspark.spark.tables import spark_schema
from sslspark.spark.tasks import Outbox
from sslspark.store.format import MESSAGE_ROWS

COLUMNS = spark_schema(MESSAGE_ROWS)
FEW_FILES = 512  # a task looks through so many for its messages. More are listed, and shuffled


class Feed(NamedTuple):
    """What a stage's tasks are given: rows, which may call for partitions' shares of some files."""

    rows: DataFrame
    files: tuple[Kept, ...] | None = None
    partitions: int = 1

    def through(self, task: Any, schema: T.StructType = COLUMNS) -> DataFrame:
        if self.files is not None:
            task = partial(tasks.with_files, task, self.files, self.partitions)
        return self.rows.mapInArrow(task, schema)


@dataclass(frozen=True)
class Flow:
    """Messages that a `task` is yet to send, or with none that Spark is yet to read."""

    feed: Feed
    task: Any
    outbox: Outbox

    @cached_property
    def rows(self) -> DataFrame:
        if self.task:
            return self.feed.through(partial(self.task, self.outbox))
        rows = self.feed.rows
        return rows.where(F.col("tag").isin(sorted(self.tags))) if self.tags else rows

    @property
    def tags(self) -> frozenset[str] | None:
        return self.outbox.tags

    def only(self, tags: frozenset[str]) -> "Flow":
        return self._with(tags if self.tags is None else tags & self.tags)

    def together_with(self, other: "Flow") -> "Flow":
        """Of two shares of what the same tasks send, which then run once for both."""
        return self._with(self.tags and other.tags and self.tags | other.tags)

    def _with(self, tags: frozenset[str] | None) -> "Flow":
        return self if tags == self.tags else replace(self, outbox=self.outbox._replace(tags=tags))

    def onto(self, shelf: Shelf) -> DataFrame:
        """Its reports, with the rest put on this shelf."""
        if self.task:
            return replace(self, outbox=self.outbox._replace(shelf=shelf)).rows
        return numbered(self.rows).through(partial(tasks.shelve, shelf, self.outbox))


@dataclass
class SparkMessages(Messages):
    spark: SparkSession
    flows: tuple[Flow, ...] = ()
    files: tuple[Kept, ...] = ()
    saved: str | None = None  # the name that they are saved under
    from_scan: bool = False  # so each message is one row, however large
    scan_bytes: int = 0  # of those that are saved as rows

    @classmethod
    def of_rows(cls, rows: DataFrame, saved: str | None = None) -> "SparkMessages":
        return cls(rows.sparkSession, (Flow(Feed(rows), None, Outbox(new_salt())),), saved=saved)

    def only(self, *kinds: type) -> "SparkMessages":
        """Spark would run the steps of every flow, only to filter out what they send."""
        tags = frozenset(kind.__name__ for kind in kinds)
        flows = (flow.only(tags) for flow in self.flows)
        return replace(
            self,
            flows=tuple(flow for flow in flows if flow.tags),
            files=tuple(file for file in self.files if file.tag in tags),
            saved=None,
        )

    def __add__(self, other: "SparkMessages") -> "SparkMessages":
        by_salt: dict[int, Flow] = {}
        for flow in self.flows + other.flows:
            salt = flow.outbox.salt
            by_salt[salt] = flow.together_with(by_salt.get(salt, flow))
        return SparkMessages(
            self.spark,
            tuple(by_salt.values()),
            self.files + other.files,
            from_scan=self.from_scan or other.from_scan,
            scan_bytes=self.scan_bytes + other.scan_bytes,
        )

    @property
    def rows(self) -> DataFrame:
        """All of them, wherever they lie."""
        frames = [flow.rows for flow in self.flows]
        if self.files:
            listing = jobs(self.spark, ceil(len(self.files) / FEW_FILES))
            frames.append(listing.through(partial(tasks.listed, self.files, FEW_FILES)))
        return union(frames or [self._calls(0, 1)])

    def shuffled(self, partitions: int) -> DataFrame:
        """With each of our partitions in one of Spark's. A higher number wraps round."""
        return _shuffled(self.rows, partitions)

    def delivered(self, partitions: int) -> Feed:
        """Likewise, but tasks fetch what is in a few files. If that is all, there is no shuffle."""
        if len(self.files) > FEW_FILES or (self.flows and not self.files):
            return Feed(self.shuffled(partitions))
        if not self.flows:
            return Feed(self._calls(partitions, partitions), self.files, partitions)
        return Feed(_shuffled(self._with_calls(partitions), partitions), self.files, partitions)

    def gathered(self) -> Feed:
        """For one task, which also runs whatever sends them. It runs even if there are none."""
        return Feed(self._with_calls(1).coalesce(1), self.files)

    def _with_calls(self, partitions: int) -> DataFrame:
        return union([*(flow.rows for flow in self.flows), self._calls(partitions, 1)])

    def _calls(self, partitions: int, in_tasks: int) -> DataFrame:
        """A row for each partition, which tells a task to fetch that partition's messages."""
        row = "int(id) `to`", "'' tag", "0 sender", "0L letter", f"{tasks.CALL} piece", "X'' data"
        return self.spark.range(partitions, numPartitions=in_tasks).selectExpr(*row)


def new_salt() -> int:
    """For an Outbox."""
    return secrets.randbits(61)


def sent_through(
    task: Any, feed: Feed, work: Step | None = None, shelf: Shelf | None = None
) -> SparkMessages:
    """What a task sends, given this feed.

    Knowing the types that its `work` sends spares it whenever only other messages are read.
    """
    kinds = work and sent_by(work)
    tags = frozenset(kind.__name__ for kind in kinds) if kinds else None
    flow = Flow(feed, task, Outbox(new_salt(), shelf, tags))
    return SparkMessages(feed.rows.sparkSession, (flow,))


def jobs(spark: SparkSession, count: int) -> Feed:
    """So many tasks, each of which is given its number."""
    return Feed(spark.range(count, numPartitions=max(count, 1)))


def numbered(rows: DataFrame) -> Feed:
    """The rows where they lie, each with the number of the task that reads it."""
    return Feed(rows.withColumn(tasks.TASK, F.spark_partition_id()))


def union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.unionByName(other), frames)


def _shuffled(rows: DataFrame, partitions: int) -> DataFrame:
    key = f"array({','.join(map(str, partition_keys(partitions)))})[`to` % {partitions}] key"
    return rows.where(f"`to` != {DRIVER}").selectExpr("*", key).repartition(partitions, "key")


@cache
def partition_keys(partitions: int) -> list[int]:
    """For each partition, an integer that Spark's hash (Murmur3, seed 42) sends to it.

    The partitions' own numbers would not do: 0 to 7 fill only five of eight.
    """

    def rotated(x: Any, bits: int) -> Any:
        return x << np.uint32(bits) | x >> np.uint32(32 - bits)

    h = np.arange(64 * partitions, dtype=np.uint32) * np.uint32(0xCC9E2D51)
    h = rotated(rotated(h, 15) * np.uint32(0x1B873593) ^ np.uint32(42), 13)
    h = h * np.uint32(5) + np.uint32(0xE6546B64) ^ np.uint32(4)
    h = (h ^ h >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    h = (h ^ h >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    partition = (h ^ h >> np.uint32(16)).view(np.int32) % partitions
    return np.unique(partition, return_index=True)[1].tolist()
