"""From each row's best classes to the output's columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.inputs.columns import without_clashes
from sslspark.maths import calibration
from sslspark.maths.arrays import NONE, Matrix, Vector, shares, sigmoid, spans
from sslspark.maths.decisions import KEPT
from sslspark.store.format import DECISIONS, STATUSES, Calibration, Top

SCORES_AT_ONCE = 2**19
PROBABILITIES = "probabilities"
LABELED, PREDICTED, UNREACHED, INVALID, OTHER = range(len(STATUSES))
NO_TOP = Top(np.zeros(1), np.zeros((1, 1), int), np.zeros((1, 1)), np.full(1, NONE))


class Output(NamedTuple):
    """How a Top becomes columns. The first `scored` of the `classes` are those that have scores."""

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
        return spans(rows, max(1, SCORES_AT_ONCE // max(widest, 1)))

    def names(self, label: Vector) -> pa.Array:
        return self.classes.take(pa.array(label, mask=label < 0))

    def decisions(self, top: Top | None, place: Vector, label: Vector, invalid: Vector) -> list:
        """The columns of `fields`. Row i has the scores `top[place[i]]`, or none at NONE.

        A row's own label is final, and so is one that was given to a copy of it.
        """
        top = top or NO_TOP
        has_scores = place != NONE
        order, scores = top.order[place], top.scores[place] * has_scores[:, None]
        is_alone = ~has_scores & ~invalid & (label >= 0)  # labelled, with no edges
        order[is_alone, 0], scores[is_alone, 0] = label[is_alone], 1

        given = np.where(label >= 0, label, np.where(has_scores, top.given[place], NONE))
        is_blank = invalid | ((scores[:, 0] == 0) & (given == NONE))
        is_rated = ~is_blank & ((given != NONE) | (top.novelty is not None))
        novelty = np.zeros(len(place))
        if top.novelty is not None:
            novelty = np.where(given == NONE, sigmoid(top.novelty[place].astype(float)), 0)
        is_other = self.open_world & ~is_blank & (novelty > 0.5)
        is_unnamed = is_blank | is_other

        calibrator = calibration.Calibrator(self.calibration.power, self.calibration.shift)
        chances = calibrator.chances(scores[:, :KEPT])
        status = np.select(
            [invalid, label >= 0, is_blank, is_other],
            [INVALID, LABELED, UNREACHED, OTHER],
            PREDICTED,
        )
        shown = min(self.top or self.scored, order.shape[1])
        columns = [
            self.names(np.where(is_unnamed, NONE, np.where(given != NONE, given, order[:, 0]))),
            pa.array(np.where(given != NONE, 1.0, chances[:, 0] * (1 - novelty)), mask=is_unnamed),
            _entries(self, order[:, :shown], scores[:, :shown], is_alone, is_blank),
            pa.array(STATUSES).take(status),
            pa.array(novelty, mask=~is_rated),
        ]
        if self.probabilities:
            dense = _probabilities(self, order[:, :KEPT], chances, np.where(invalid, NONE, given))
            offsets = np.arange(len(dense) + 1, dtype=np.int32) * self.scored
            columns.append(pa.ListArray.from_arrays(offsets, dense.ravel()))
        return columns


def _entries(
    output: Output, order: Matrix, scores: Matrix, is_alone: Vector, is_blank: Vector
) -> pa.Array:
    counts = np.select([is_blank, is_alone], [0, 1], order.shape[1])
    kept = np.arange(order.shape[1]) < counts[:, None]
    pairs = [output.classes.take(order[kept]), pa.array(scores[kept].astype(np.float64))]
    entries = pa.StructArray.from_arrays(pairs, ["label", "score"])
    offsets = np.r_[0, np.cumsum(counts)].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries, mask=pa.array(is_blank))


def _probabilities(output: Output, order: Matrix, chances: Matrix, given: Vector) -> Matrix:
    """Of each class, if the row is of a labelled one. Even, for an unreached row."""
    is_reached = chances[:, 0] > 0
    dense = np.repeat(1.0 * ~is_reached[:, None], output.scored, axis=1)
    dense[np.flatnonzero(is_reached)[:, None], order[is_reached]] = chances[is_reached]
    is_known = (given != NONE) & (given < output.scored)
    dense[is_known] = np.arange(output.scored) == given[is_known, None]
    return shares(dense)
