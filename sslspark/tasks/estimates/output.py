"""From each row's Top to the output's columns, and from those and the truth to measures."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.maths.arrays import NONE, Vector, spans
from sslspark.runtime.messages import take
from sslspark.store.format import STATUSES, Calibration, Top
from sslspark.tasks.base import INVALID, LABELED, PREDICTED, SCORES_AT_ONCE, UNREACHED, Output, Said


class Sums(NamedTuple):
    """Sums over rows with a true label, which add up across partitions. Each task has its own."""

    totals: Vector


class EstimatesOutput(Output):
    """What tags and values have in common: a row's status, and measures that are sums over rows."""

    def spans(self, rows: int) -> Iterator[slice]:
        return spans(rows, max(1, SCORES_AT_ONCE // max(len(self.classes), 1)))

    def decisions(self, top: Top | None, place: Vector, label: Vector, invalid: Vector) -> list:
        top = take(top or self._nothing, np.maximum(place, 0))
        is_reached = (place != NONE) & top.reached
        status = np.select(
            [invalid, label >= 0, is_reached], [INVALID, LABELED, PREDICTED], UNREACHED
        )
        given = self.names(np.where(status == LABELED, label, NONE))
        columns = self._columns(top, given, status) | {"status": pa.array(STATUSES).take(status)}
        return [columns[field.name] for field in self.fields]

    def said(self, top: Top) -> Said:
        """The output's columns for these rows, as if none had a label."""
        rows = np.arange(len(top.key))
        columns = self.decisions(top, rows, np.full(len(rows), NONE), np.zeros(len(rows), bool))
        return {field.name: each for field, each in zip(self.fields, columns, strict=True)}

    @property
    @abstractmethod
    def _nothing(self) -> Top:
        """One row that no label reaches."""

    @abstractmethod
    def _columns(self, top: Top, given: pa.Array, status: Vector) -> dict[str, pa.Array]: ...

    @abstractmethod
    def revised(self, top: Top, shares: Vector, at_labels: Top, labels: pa.Array) -> Top:
        """Each row moves by its `shares` of how far these new labels are from their own rows."""

    # Beside the truth

    @abstractmethod
    def rank(self, said: Said) -> Vector:
        """From 0 to 1: something by which a sample that is not random would differ."""

    @abstractmethod
    def calibrated(self, said: Said, truth: pa.Array) -> Calibration:
        """A calibration fitted to these predictions and their truth. It changes no prediction."""

    @abstractmethod
    def sums(self, said: Said, truth: pa.Array) -> Sums:
        """What `measures` needs of these rows."""

    @abstractmethod
    def measures(self, sums: Sums) -> dict[str, Any]:
        """The figures of `evaluate`."""

    @abstractmethod
    def suspicion(self, hidden: Top, given: pa.Array) -> tuple[Vector, Vector]:
        """The chance that each hidden label is wrong, and a number that says what to put right."""
