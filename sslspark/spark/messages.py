"""Messages as the rows of a DataFrame: how a task sends them, and how a shuffle delivers them."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sslspark.runtime.base import Messages, Step, total
from sslspark.runtime.messages import DRIVER, sent_by
from sslspark.spark.shelf import Shelf
from sslspark.spark.tables import spark_schema
from sslspark.spark.tasks import Outbox
from sslspark.store.format import MESSAGE_ROWS

COLUMNS = spark_schema(MESSAGE_ROWS)


@dataclass
class SparkMessages(Messages):
    rows: DataFrame
    saved: str | None = None  # the name that they are saved under
    from_scan: bool = False  # so each message is one row, however large
    scan_bytes: int = 0  # of those that are saved
    tags: frozenset[str] | None = None  # that they may have, where that is known
    parts: tuple["SparkMessages", ...] = ()  # of a sum
    sent: Callable[[Shelf | None], DataFrame] | None = None  # plans them anew, for another shelf

    def only(self, *kinds: type) -> "SparkMessages":
        """Spark would run the steps of every part of a sum, only to filter out what they send."""
        if self.parts:
            parts = [part.only(*kinds) for part in self.parts]
            return total([part for part in parts if part.tags] or parts[:1])
        tags = frozenset(kind.__name__ for kind in kinds)
        if self.tags is not None:
            tags &= self.tags
        if tags == self.tags:
            return self
        return replace(self, rows=_with_tags(tags, self.rows), saved=None, tags=tags)

    def onto(self, shelf: Shelf) -> DataFrame:
        """The rows, with every large message on this shelf."""
        parts = self.parts or (self,)
        frames = [_with_tags(part.tags, part.sent(shelf)) for part in parts if part.sent]
        if at_rest := [part for part in parts if not part.sent]:
            rows = total(at_rest).rows.select(*COLUMNS.names)
            frames.append(rows.mapInArrow(shelf.relinked, COLUMNS))
        return reduce(lambda one, other: one.unionByName(other), frames)

    def __add__(self, other: "SparkMessages") -> "SparkMessages":
        rows, size = self.rows.unionByName(other.rows), self.scan_bytes + other.scan_bytes
        parts = *(self.parts or [self]), *(other.parts or [other])
        return SparkMessages(rows, None, self.from_scan or other.from_scan, size, None, parts)


def new_salt() -> int:
    """For an Outbox."""
    return secrets.randbits(61)


def sent_through(
    task: Any, rows: DataFrame, work: Step | None = None, shelf: Shelf | None = None
) -> SparkMessages:
    """What a task sends, given these rows.

    Knowing the types that its `work` sends spares it whenever only other messages are read.
    """
    kinds, salt = work and sent_by(work), new_salt()
    tags = frozenset(kind.__name__ for kind in kinds) if kinds else None

    def sent(shelf: Shelf | None) -> DataFrame:
        return rows.mapInArrow(partial(task, Outbox(salt, shelf)), COLUMNS)

    return SparkMessages(sent(shelf), tags=tags, sent=sent)


def _with_tags(tags: frozenset[str] | None, rows: DataFrame) -> DataFrame:
    return rows if tags is None else rows.where(F.col("tag").isin(sorted(tags)))


def delivered(messages: SparkMessages, partitions: int) -> DataFrame:
    """The messages, with each of our partitions in one of Spark's. A higher number wraps round."""
    key = F.expr(f"array({','.join(map(str, partition_keys(partitions)))})[`to` % {partitions}]")
    rows = messages.rows.where(F.col("to") != DRIVER)
    return rows.withColumn("key", key).repartition(partitions, "key")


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
