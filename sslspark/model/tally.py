"""Read an output back, to check it and to count it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.inputs.opening import open_written
from sslspark.maths.arrays import Vector
from sslspark.model.panel import Panel
from sslspark.model.placing import RowCount
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Sends, stack, to_driver
from sslspark.store.format import STATUSES
from sslspark.store.location import Location

TENTHS = 10
COUNTED = "status", "prediction", "confidence", "novelty"


class Tally(NamedTuple):
    """A piece of the output: its ids' digest, its rows by status and class, and their novelty.

    `confidences` counts the predicted rows in each tenth.
    """

    digest: int
    statuses: Vector
    classes: Vector
    novelty: float
    confidences: Vector


def tally(
    runtime: Runtime,
    folder: Location,
    id_col: str,
    expected: RowCount,
    classes: pa.Array,
    decisions: Sequence[str],
) -> tuple[dict[str, Any], Panel | None]:
    """The manifest's counts, and for classes the panel's predictions.

    Every input row is there exactly once if the count and the digest of the ids both agree.
    """
    wanted = {name: name for name in decisions if name in COUNTED}
    rows = open_written(runtime, folder).select({"id": id_col} | wanted)
    reports = runtime.collect(runtime.scan(partial(_count, classes, expected.rows), rows))
    pieces = reports.all(Tally)
    statuses = np.sum([each.statuses for each in pieces], axis=0)
    by_class = np.sum([each.classes for each in pieces], axis=0)
    written = RowCount(int(statuses.sum()), np.bitwise_xor.reduce([each.digest for each in pieces]))
    if written != expected:
        raise RuntimeError(
            f"the output must hold each of the {expected.rows:,} rows once, but it has "
            f"{written.rows:,} rows or other ids. Nothing was published."
        )
    counts = dict(zip(STATUSES, statuses.tolist(), strict=True))
    novel, rated = sum(each.novelty for each in pieces), counts["predicted"] + counts["other"]
    counts |= {
        "rows": written.rows,
        "shares": (by_class / max(counts["labeled"] + counts["predicted"], 1)).tolist(),
        "novel_share": float(novel / rated) if novel else None,
        "confidences": np.sum([each.confidences for each in pieces], axis=0).tolist(),
    }
    return counts, reports.joined(Panel) if Panel in reports else None


def _count(classes: pa.Array, rows: int, batches: Batches) -> Sends[Tally | Panel]:
    def counts(column: pa.Array, values: pa.Array) -> Vector:
        return np.bincount(
            pc.index_in(column, values).drop_null().to_numpy(), minlength=len(values)
        )

    digest, statuses, by_class = 0, np.zeros(len(STATUSES), int), np.zeros(len(classes), int)
    novelty, confidences = 0.0, np.zeros(TENTHS, int)
    panels = []
    for batch in batches:
        digest ^= keys.digest(batch["id"])
        statuses += counts(batch["status"], pa.array(STATUSES))
        said = batch["prediction"]
        by_class += counts(said.flatten() if pa.types.is_list(said.type) else said, classes)
        if "confidence" in batch.schema.names:
            confidence = batch["confidence"].filter(pc.equal(batch["status"], "predicted"))
            tenth = np.minimum(confidence.to_numpy() * TENTHS, TENTHS - 1).astype(int)
            confidences += np.bincount(tenth, minlength=TENTHS)
        if "novelty" in batch.schema.names:
            novelty += pc.sum(batch["novelty"], min_count=0).as_py()
            panels.append(Panel.of(batch, rows))
    yield to_driver(Tally(digest, statuses, by_class, novelty, confidences))
    if panels:
        yield to_driver(stack(panels))
