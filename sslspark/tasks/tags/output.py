"""From each row's likeliest tags to the output's columns, and how those compare with the truth."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs
from scipy import sparse

from sslspark.maths import calibration, metrics, suspicion
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.maths.decisions import best_first, in_columns
from sslspark.settings import TAGS
from sslspark.store.format import DECISIONS_OF, PROBABILITIES, Calibration, Top
from sslspark.tasks.base import LABELED, UNREACHED, Said
from sslspark.tasks.estimates.output import EstimatesOutput, Sums

FORGOTTEN = 0.05  # of the true tags, that a labeller leaves out
ADDED = 0.02  # of the rows, that a labeller gives a false one
BY_ROW = 9  # the first of the Sums. The rest are by tag


def indicators(lists: pa.Array, tags: pa.Array) -> sparse.csr_array:
    """A row for each list, and a column for each of these tags. Any other is left out."""
    column = pc.index_in(lists.flatten().cast(tags.type), tags).fill_null(NONE).to_numpy()
    row = pc.list_parent_indices(lists).to_numpy()[column != NONE]
    at = row, column[column != NONE]
    return sparse.csr_array((np.ones(len(row)), at), (len(lists), len(tags)))


@dataclass(frozen=True)
class TagsOutput(EstimatesOutput):
    compared: ClassVar = "prediction", "confidence"

    @property
    def fields(self) -> list[pa.Field]:
        entry = pa.struct({"label": self.classes.type, "score": pa.float64()})
        types = self.labels.type, pa.float64(), pa.list_(entry), pa.string()
        more = [pa.field(PROBABILITIES, pa.list_(pa.float64()))] if self.probabilities else []
        return [*map(pa.field, DECISIONS_OF[TAGS], types), *more]

    @property
    def _nothing(self) -> Top:
        order, none = np.arange(len(self.classes))[None], np.full(1, NONE)
        return Top(none, order, np.zeros(order.shape), none, is_reached=np.zeros(1, bool))

    def _columns(self, top: Top, given: pa.Array, status: Vector) -> dict[str, pa.Array]:
        order, scores, is_given = top.order, top.scores, status == LABELED
        if is_given.any() and order.size:
            own = indicators(given.filter(is_given), self.classes).toarray()
            order[is_given], scores[is_given] = best_first(own, order.shape[1])
        is_blank, is_said = status >= UNREACHED, scores >= self.calibration.cutoff
        exact = np.where(is_said, scores, 1 - scores).prod(axis=1, dtype=float)
        confidence = calibration.after_sample(exact, self.calibration.slope, self.calibration.shift)

        said = np.sort(np.where(is_said, order, len(self.classes)), axis=1)
        is_shown = is_said | (np.arange(order.shape[1]) < (self.top or order.shape[1]))
        is_said, is_shown = is_said & ~is_blank[:, None], is_shown & ~is_blank[:, None]
        pairs = [self.classes.take(order[is_shown]), pa.array(scores[is_shown].astype(float))]
        predicted = _lists(self.classes.take(said[is_said]), is_said, is_blank)
        columns = {
            "prediction": pc.coalesce(given, predicted.cast(given.type)),
            "confidence": pa.array(np.where(is_given, 1.0, confidence), mask=is_blank),
            "scores": _lists(
                pa.StructArray.from_arrays(pairs, ["label", "score"]), is_shown, is_blank
            ),
        }
        if self.probabilities:
            dense = self._dense(top).astype(float)
            columns[PROBABILITIES] = _lists(dense.ravel(), dense >= 0, np.zeros(len(dense), bool))
        return columns

    def _dense(self, top: Top) -> Matrix:
        return in_columns(top.order, top.scores, len(self.classes))

    def revised(self, top: Top, shares: Vector, at_labels: Top, labels: pa.Array) -> Top:
        residuals = indicators(labels, self.classes).toarray() - self._dense(at_labels)
        chances = np.clip(self._dense(top) + shares @ residuals, 0, 1)
        order, scores = best_first(chances, top.order.shape[1])
        return top._replace(order=order, scores=scores)

    # Beside the truth

    def _counts(self, said: Said, truth: pa.Array) -> tuple[Matrix, Matrix]:
        """The tags that are right, true and said: by row, and by tag."""
        true, claimed = (indicators(each, self.classes) for each in (truth, said["prediction"]))
        right = true.multiply(claimed)
        by_row = right.sum(axis=1), _lengths(truth), _lengths(said["prediction"])
        return np.array(by_row), np.array([each.sum(axis=0) for each in (right, true, claimed)])

    def agrees(self, said: Said, truth: pa.Array) -> Vector:
        right, true, claimed = self._counts(said, truth)[0]
        has_answer = said["prediction"].is_valid().to_numpy(zero_copy_only=False)
        return has_answer & (right == true) & (right == claimed)

    def rank(self, said: Said) -> Vector:
        return said["confidence"].fill_null(0).to_numpy()

    def calibrated(self, said: Said, truth: pa.Array) -> Calibration:
        """Tags come together, so a whole list is right more often than if they did not."""
        slope, shift = calibration.fit_to_rows(
            self.rank(said), self.agrees(said, truth), 0.01, 0.01
        )
        return structs.replace(self.calibration, slope=slope, shift=shift)

    def sums(self, said: Said, truth: pa.Array) -> Sums:
        (right, true, claimed), by_tag = self._counts(said, truth)
        rows = len(truth), said["prediction"].null_count, self.agrees(said, truth).sum()
        mentions = true + claimed
        squares = right @ right, right @ mentions, mentions @ mentions
        return Sums(np.r_[rows, right.sum(), true.sum(), claimed.sum(), squares, by_tag.ravel()])

    def measures(self, sums: Sums) -> dict[str, Any]:
        """The tags of one row are not independent, so micro-F1's interval goes by rows."""
        rows, unreached, exact, right, true, claimed, rr, rm, mm = sums.totals[:BY_ROW].tolist()
        by_tag = sums.totals[BY_ROW:].reshape(3, -1)
        mentions = max(true + claimed, 1)
        f1 = 2 * right / mentions if true + claimed else 1.0
        half = metrics.Z * np.sqrt(max(4 * rr - 4 * f1 * rm + f1**2 * mm, 0) + 1) / mentions
        return {
            "rows": int(rows),
            "unreached": int(unreached),
            "micro_f1": f1,
            "micro_f1_interval": np.clip([f1 - half, f1 + half], 0, 1).tolist(),
            "macro_f1": metrics.macro_f1(by_tag) if by_tag.any() else f1,
            "constant_f1": _constant_f1(by_tag[1], rows),
            "precision": right / claimed if claimed else None,
            "recall": right / true if true else None,
            **metrics.share("accuracy", exact, rows),
            "tags": [
                {
                    "label": tag,
                    "rows": int(has),
                    **metrics.share("precision", hits, got),
                    **metrics.share("recall", hits, has),
                    "f1": 2 * hits / (has + got),
                }
                for tag, (hits, has, got) in zip(
                    self.classes.to_pylist(), by_tag.T.tolist(), strict=True
                )
                if has or got
            ],
        }

    def suspicion(self, hidden: Top, given: pa.Array) -> tuple[Vector, Vector]:
        """By Bayes's rule for each tag. The number is the tag most likely to be wrong."""
        has, chance = indicators(given, self.classes).toarray() > 0, self._dense(hidden)
        chance = chance.clip(hidden.scores[:, -1:] / 2 + 1e-4, 1 - 1e-4)
        added = ADDED / len(self.classes)
        wrong = np.where(has, (1 - chance) * added, chance * FORGOTTEN)
        wrong /= wrong + np.where(has, chance * (1 - FORGOTTEN), (1 - chance) * (1 - added))
        return suspicion.SUREST * (1 - np.prod(1 - wrong, axis=1)), wrong.argmax(axis=1)

    def corrected(self, given: pa.Array, rival: Vector) -> pa.Array:
        flipped = zip(given.to_pylist(), self.classes.take(rival.astype(int)), strict=True)
        return pa.array([sorted({*tags} ^ {tag.as_py()}) for tags, tag in flipped], given.type)


def _constant_f1(true: Vector, rows: float) -> float:
    """The best that one list for all rows would get."""
    right = np.cumsum(np.sort(true)[::-1])
    return float(np.max(2 * right / (rows * np.arange(1, len(true) + 1) + true.sum()), initial=0))


def _lengths(lists: pa.Array) -> Vector:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(float)


def _lists(entries: Any, is_in: Matrix, is_null: Vector) -> pa.Array:
    offsets = np.r_[0, np.cumsum(is_in.sum(axis=1))].astype(np.int32)
    return pa.ListArray.from_arrays(offsets, entries, mask=pa.array(is_null))
