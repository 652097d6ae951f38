"""From each row's value and interval to the output's columns, and how those compare with truth."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from msgspec import structs

from sslspark.maths import metrics, suspicion
from sslspark.maths.arrays import NONE, Matrix, Vector, log, logit, sigmoid
from sslspark.settings import VALUES
from sslspark.store.format import DECISIONS_OF, ROUGH, Calibration, Top
from sslspark.tasks.base import INVALID, LABELED, UNREACHED, Said
from sslspark.tasks.estimates.output import EstimatesOutput, Sums
from sslspark.tasks.values.intervals import COVERAGE, quantile
from sslspark.tasks.values.scale import WILD

MISTYPED = 0.02  # of the labels, before any is looked at
T_AT_THE_EDGE = 2.13  # of a 90% interval, for Student's t with four degrees of freedom
MOST_STRETCH = 100.0


@dataclass(frozen=True)
class ValuesOutput(EstimatesOutput):
    compared: ClassVar = "prediction", "low", "high"

    @property
    def fields(self) -> list[pa.Field]:
        names = [*DECISIONS_OF[VALUES], ROUGH] if self.probabilities else DECISIONS_OF[VALUES]
        return [pa.field(name, pa.string() if name == "status" else pa.float64()) for name in names]

    @property
    def _nothing(self) -> Top:
        none = np.full(1, NONE)
        return Top(none, np.arange(3)[None], np.zeros((1, 3)), none, is_reached=np.zeros(1, bool))

    def _columns(self, top: Top, given: pa.Array, status: Vector) -> dict[str, pa.Array]:
        value, found = top.scores[:, :1], self.calibration
        scores = value + found.stretch * (top.scores - value)
        scores = scores if found.floor is None else np.maximum(scores, found.floor)
        scores = np.where((status == LABELED)[:, None], _numbers(given)[:, None], scores)
        columns = (pa.array(column, mask=status >= UNREACHED) for column in scores.T)
        estimate = pa.array(scores[:, 0], mask=status == INVALID)
        return dict(zip(self.compared, columns, strict=True)) | {ROUGH: estimate}

    def revised(self, top: Top, shares: Vector, at_labels: Top, labels: pa.Array) -> Top:
        residuals = _numbers(labels) - at_labels.scores[:, 0]
        if self.calibration.calibrated:  # what may be a slip waits for the next fit to judge it
            residuals[np.abs(residuals) > WILD.ranges * self.calibration.spread] = 0
        return top._replace(scores=top.scores + (shares @ residuals)[:, None])

    # Beside the truth

    def _scores(self, said: Said) -> Matrix:
        return np.column_stack([_numbers(said[name]) for name in self.compared])

    def agrees(self, said: Said, truth: pa.Array) -> Vector:
        _, low, high = self._scores(said).T
        return (low <= _numbers(truth)) & (_numbers(truth) <= high)

    @cached_property
    def _middle(self) -> float:
        return float(np.median(_numbers(self.labels))) if len(self.labels) else 0.0

    def rank(self, said: Said) -> Vector:
        above = np.nan_to_num(_numbers(said["prediction"]) - self._middle)
        return sigmoid(above / self.calibration.spread)

    def _misses(self, scores: Matrix, truth: pa.Array) -> tuple[Vector, Vector]:
        """How far each is off, and how far its interval reaches on that side."""
        value, low, high = scores.T
        miss = _numbers(truth) - value
        reach = np.where(miss > 0, high - value, value - low)
        return np.abs(miss), np.maximum(reach, 1e-6 * self.calibration.spread)

    def calibrated(self, said: Said, truth: pa.Array) -> Calibration:
        needed = quantile(np.divide(*self._misses(self._scores(said), truth)), COVERAGE)
        stretch = np.clip(needed * (1 + 1e-9), 1 / MOST_STRETCH, MOST_STRETCH)
        return structs.replace(self.calibration, stretch=float(stretch))

    def sums(self, said: Said, truth: pa.Array) -> Sums:
        scores = self._scores(said)
        has_one = ~np.isnan(scores[:, 0])
        (value, low, high), y = scores[has_one].T, _numbers(truth)[has_one]
        miss, y = np.abs(y - value), y - self._middle
        rows = len(truth), len(y), self.agrees(said, truth).sum()
        return Sums(np.r_[rows, miss.sum(), miss @ miss, y.sum(), y @ y, np.sum(high - low)])

    def measures(self, sums: Sums) -> dict[str, Any]:
        """Errors are of the rows that have a prediction. Any other counts against the coverage."""
        rows, predicted, held, misses, squares, y, yy, widths = sums.totals.tolist()
        count = max(predicted, 1)
        mae, mse, variance = misses / count, squares / count, yy / count - (y / count) ** 2
        half = float(metrics.Z * np.sqrt(max(mse - mae**2, 0) / count))
        errors = {"mae": mae, "rmse": mse**0.5, "width": widths / count}
        return {
            "rows": int(rows),
            "unreached": int(rows - predicted),
            "r2": 1 - mse / variance if variance > 1e-12 * yy / count else None,
            **(errors if predicted else dict.fromkeys(errors)),
            "mae_interval": [max(mae - half, 0.0), mae + half],
            **metrics.share("coverage", held, rows),
        }

    def suspicion(self, hidden: Top, given: pa.Array) -> tuple[Vector, Vector]:
        """A right label's error is as Student's t, and a slip's as Cauchy's, over all the labels.

        The number is the value that the row gets with its label hidden.
        """
        miss, reach = self._misses(hidden.scores, given)
        error = reach / T_AT_THE_EDGE
        spread = np.maximum(self.calibration.spread, 3 * error)
        right = log(3 / 8 / error) - 5 * np.log(np.hypot(1, miss / error / 2))
        wrong = log(1 / np.pi / spread) - 2 * np.log(np.hypot(1, miss / spread))
        return suspicion.SUREST * sigmoid(logit(MISTYPED) + wrong - right), hidden.scores[:, 0]

    def corrected(self, given: pa.Array, rival: Vector) -> pa.Array:
        return pa.array(rival, pa.float64())


def _numbers(column: pa.Array) -> Vector:
    """NaN for null."""
    return column.to_numpy(zero_copy_only=False)
