"""From each row's best classes to the output's columns."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.maths import calibration
from sslspark.maths.arrays import NONE, Matrix, Vector, per_unit, sigmoid, spans
from sslspark.maths.decisions import KEPT
from sslspark.runtime.messages import take
from sslspark.store.format import DECISIONS, PROBABILITIES, STATUSES, Calibration, Top
from sslspark.tasks.base import (
    INVALID,
    LABELED,
    OTHER,
    PREDICTED,
    SCORES_AT_ONCE,
    UNREACHED,
    Output,
    Said,
)
from sslspark.tasks.classes import copies

NO_TOP = Top(np.zeros(1), np.zeros((1, 1), int), np.zeros((1, 1)), np.full(1, NONE))


class Answers(NamedTuple):
    """What a Top says of an unlabelled row at each of its vertices."""

    order: Matrix
    chances: Matrix  # of those classes, if the row is of a labelled one
    novelty: Vector
    confidence: Vector  # 0 if no label reaches it

    @classmethod
    def of(cls, top: Top, found: Calibration, classes: int) -> "Answers":
        top = copies.as_given(top.best(KEPT), found)
        chances = calibration.chances(top.scores, found.power, classes)
        novelty = np.zeros(len(top.key))
        if top.novelty is not None:
            novelty = sigmoid(top.novelty.astype(float))
        confidence = calibration.after_sample(
            chances[:, 0] * (1 - novelty), found.slope, found.shift
        )
        return cls(top.order, chances, novelty, confidence * (chances[:, 0] > 0))

    @property
    def is_novel(self) -> Vector:
        return self.novelty > 0.5

    def probabilities(self, classes: int) -> Matrix:
        """Each class's chance. What the confidence lacks of the first one's goes to all alike."""
        first, rows = self.chances[:, 0], np.arange(len(self.order))
        rest = np.maximum(1 - self.chances.sum(axis=1), 0) / max(classes - self.order.shape[1], 1)
        dense = np.repeat(rest[:, None], classes, axis=1)
        dense[rows[:, None], self.order] = self.chances
        raised = np.maximum(self.confidence - first, 0) * per_unit(1 - first)
        dense *= 1 - raised[:, None]
        dense[rows, self.order[:, 0]] += raised
        kept = np.minimum(self.confidence * per_unit(first), 1 - calibration.SURE)[:, None]
        return kept * dense + (1 - kept) / classes


class ClassesOutput(Output):
    compared: ClassVar = ("prediction",)

    @property
    def scored(self) -> int:
        return len(self.classes)

    @property
    def fields(self) -> list[pa.Field]:
        entry = pa.struct({"label": self.classes.type, "score": pa.float64()})
        types = self.classes.type, pa.float64(), pa.list_(entry), pa.string(), pa.float64()
        more = [pa.field(PROBABILITIES, pa.list_(pa.float64()))] if self.probabilities else []
        return [*map(pa.field, DECISIONS, types), *more]

    def agrees(self, said: Said, truth: pa.Array) -> Vector:
        """In an open world, no prediction is the right one for a class that has no scores."""
        prediction, scored = said["prediction"].cast(truth.type), self.classes.cast(truth.type)
        is_other = pc.and_(pc.invert(pc.is_in(truth, scored)), self.open_world)
        return pc.coalesce(pc.equal(prediction, truth), is_other).to_numpy(zero_copy_only=False)

    def corrected(self, given: pa.Array, rival: Vector) -> pa.Array:
        return self.names(rival.astype(int))

    def spans(self, rows: int) -> Iterator[slice]:
        keeps_all = self.probabilities or not self.top
        widest = self.scored if keeps_all else min(self.scored, max(self.top, KEPT))
        return spans(rows, max(1, SCORES_AT_ONCE // max(widest, 1)))

    def decisions(self, top: Top | None, place: Vector, label: Vector, invalid: Vector) -> list:
        has_scores, is_labelled = place != NONE, (label >= 0) & ~invalid
        top = take(top or NO_TOP, np.maximum(place, 0))  # its keys may be ids, which have no −1
        top.scores[~has_scores], top.given[~has_scores] = 0, NONE
        is_alone = ~has_scores & is_labelled  # with no edges
        top.order[is_alone, 0], top.scores[is_alone, 0] = label[is_alone], 1

        answers = Answers.of(top, self.calibration, self.scored)
        is_blank = invalid | ((answers.chances[:, 0] == 0) & ~is_labelled)
        is_rated = ~is_blank & (is_labelled | (top.given != NONE) | (top.novelty is not None))
        is_other = self.open_world & ~is_blank & ~is_labelled & answers.is_novel
        is_unnamed = is_blank | is_other
        status = np.select(
            [invalid, is_labelled, is_blank, is_other],
            [INVALID, LABELED, UNREACHED, OTHER],
            PREDICTED,
        )
        shown = min(self.top or self.scored, top.order.shape[1])
        columns = [
            self.names(np.select([is_unnamed, is_labelled], [NONE, label], answers.order[:, 0])),
            pa.array(np.where(is_labelled, 1.0, answers.confidence), mask=is_unnamed),
            _entries(self, top.order[:, :shown], top.scores[:, :shown], is_alone, is_blank),
            pa.array(STATUSES).take(status),
            pa.array(answers.novelty * ~is_labelled, mask=~is_rated),
        ]
        if self.probabilities:
            dense = answers.probabilities(self.scored)
            is_known = is_labelled & (label < self.scored)
            dense[is_known] = np.arange(self.scored) == label[is_known, None]
            offsets = np.arange(len(dense) + 1, dtype=np.int32) * self.scored
            columns.append(pa.ListArray.from_arrays(offsets, dense.ravel()))
        return columns


def _entries(
    output: Output, order: Matrix, scores: Matrix, is_alone: Vector, is_blank: Vector
) -> pa.Array:
    counts = np.select([is_blank, is_alone], [0, 1], order.shape[1])
    kept = np.arange(order.shape[1]) < counts[:, None]
    pairs = [output.labels.take(order[kept]), pa.array(scores[kept].astype(np.float64))]
    entries = pa.StructArray.from_arrays(pairs, ["label", "score"])
    offsets = np.r_[0, np.cumsum(counts)].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries, mask=pa.array(is_blank))
