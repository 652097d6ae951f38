"""From each row's best classes to the output's columns, and a check of what was written."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.inputs.columns import without_clashes
from sslspark.inputs.opening import open_written
from sslspark.maths import calibration
from sslspark.maths.arrays import Matrix, Vector, shares, sigmoid, spans
from sslspark.maths.decisions import KEPT
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Message, to_driver
from sslspark.solve.blocks import NONE
from sslspark.solve.placing import RowCount
from sslspark.store.format import DECISIONS, STATUSES, Calibration, Top
from sslspark.store.location import Location

SCORES_AT_ONCE = 2**19
PROBABILITIES = "probabilities"
LABELED, PREDICTED, UNREACHED, INVALID, OTHER = range(len(STATUSES))


class Reading(NamedTuple):
    """How scores are read out. The first `scored` of the `classes` are those that have scores."""

    classes: pa.Array
    scored: int
    calibration: Calibration
    top: int
    probabilities: bool
    open_world: bool

    @property
    def fields(self) -> list[pa.Field]:
        entry = pa.struct({"label": self.classes.type, "score": pa.float64()})
        types = self.classes.type, pa.float64(), pa.list_(entry), pa.string(), pa.float64()
        more = [pa.field(PROBABILITIES, pa.list_(pa.float64()))] if self.probabilities else []
        return [*map(pa.field, DECISIONS, types), *more]

    def output_names(self, columns: list[str]) -> dict[str, str]:
        return without_clashes(columns, [field.name for field in self.fields])

    def spans(self, rows: int) -> Iterator[slice]:
        widest = (
            self.scored
            if self.probabilities
            else min(self.scored, max(self.top or self.scored, KEPT))
        )
        return spans(rows, max(1, SCORES_AT_ONCE // widest))

    def names(self, label: Vector) -> pa.Array:
        return self.classes.take(pa.array(label, mask=label < 0))


def decisions(reading: Reading, top: Top, place: Vector, label: Vector, invalid: Vector) -> list:
    """The columns of `reading.fields`. Row i has the scores `top[place[i]]`, or none at NONE.

    A row's own label is final, and so is one that was given to a copy of it.
    """
    has_scores = place != NONE
    order, scores = top.order[place], top.scores[place] * has_scores[:, None]
    is_alone = ~has_scores & ~invalid  # labelled, with no edges
    order[is_alone, 0], scores[is_alone, 0] = label[is_alone], 1

    given = np.where(label >= 0, label, np.where(has_scores, top.given[place], NONE))
    is_blank = invalid | ((scores[:, 0] == 0) & (given == NONE))
    is_rated = ~is_blank & ((given != NONE) | (top.novelty is not None))  # format 1 has no novelty
    novelty = np.zeros(len(place))
    if top.novelty is not None:
        novelty = np.where(given == NONE, sigmoid(top.novelty[place].astype(float)), 0)
    is_other = reading.open_world & ~is_blank & (novelty > 0.5)
    is_unnamed = is_blank | is_other

    calibrator = calibration.Calibrator(reading.calibration.power, reading.calibration.shift)
    chances = calibrator.chances(scores[:, :KEPT])
    status = np.select(
        [invalid, label >= 0, is_blank, is_other], [INVALID, LABELED, UNREACHED, OTHER], PREDICTED
    )
    shown = min(reading.top or reading.scored, order.shape[1])
    columns = [
        reading.names(np.where(is_unnamed, NONE, np.where(given != NONE, given, order[:, 0]))),
        pa.array(np.where(given != NONE, 1.0, chances[:, 0] * (1 - novelty)), mask=is_unnamed),
        _entries(reading, order[:, :shown], scores[:, :shown], is_alone, is_blank),
        pa.array(STATUSES).take(status),
        pa.array(novelty, mask=~is_rated),
    ]
    if reading.probabilities:
        dense = _probabilities(reading, order[:, :KEPT], chances, np.where(invalid, NONE, given))
        offsets = np.arange(len(dense) + 1, dtype=np.int32) * reading.scored
        columns.append(pa.ListArray.from_arrays(offsets, dense.ravel()))
    return columns


def _entries(
    reading: Reading, order: Matrix, scores: Matrix, is_alone: Vector, is_blank: Vector
) -> pa.Array:
    counts = np.select([is_blank, is_alone], [0, 1], order.shape[1])
    kept = np.arange(order.shape[1]) < counts[:, None]
    pairs = [reading.classes.take(order[kept]), pa.array(scores[kept].astype(np.float64))]
    entries = pa.StructArray.from_arrays(pairs, ["label", "score"])
    offsets = np.r_[0, np.cumsum(counts)].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries, mask=pa.array(is_blank))


def _probabilities(reading: Reading, order: Matrix, chances: Matrix, given: Vector) -> Matrix:
    """Of each class, if the row is of a labelled one. Even, for an unreached row."""
    is_reached = chances[:, 0] > 0
    dense = np.repeat(1.0 * ~is_reached[:, None], reading.scored, axis=1)
    dense[np.flatnonzero(is_reached)[:, None], order[is_reached]] = chances[is_reached]
    is_known = (given != NONE) & (given < reading.scored)
    dense[is_known] = np.arange(reading.scored) == given[is_known, None]
    return shares(dense)


class Tally(NamedTuple):
    """A piece of the output: its ids' digest, its rows by status and class, and their novelty."""

    digest: int
    statuses: Vector
    classes: Vector
    novelty: float


def tally(
    runtime: Runtime, folder: Location, id_col: str, expected: RowCount, classes: pa.Array
) -> dict[str, Any]:
    """Read the output back, and count it for the manifest.

    Every input row is there exactly once if the count and the digest of the ids both agree.
    """
    columns = {"id": id_col} | {name: name for name in ("status", "prediction", "novelty")}
    scanned = runtime.scan(partial(_count, classes), open_written(runtime, folder).select(columns))
    pieces = runtime.collect(scanned).all(Tally)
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
    return counts | {
        "rows": written.rows,
        "shares": shares(1.0 * by_class).tolist(),
        "novel_share": float(novel / rated) if novel else None,
    }


def _count(classes: pa.Array, batches: Batches) -> Iterator[Message]:
    def counts(column: pa.Array, values: pa.Array) -> Vector:
        return np.bincount(
            pc.index_in(column, values).drop_null().to_numpy(), minlength=len(values)
        )

    digest, statuses, by_class = 0, np.zeros(len(STATUSES), int), np.zeros(len(classes), int)
    novelty = 0.0
    for batch in batches:
        novelty += pc.sum(batch["novelty"], min_count=0).as_py()
        digest ^= keys.digest(batch["id"])
        statuses += counts(batch["status"], pa.array(STATUSES))
        by_class += counts(batch["prediction"], classes)
    yield to_driver(Tally(digest, statuses, by_class, novelty))
