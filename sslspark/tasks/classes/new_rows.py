"""A new row's class, by a vote of its nearest stored rows."""

from dataclasses import dataclass

import numpy as np

from sslspark.maths.arrays import NONE, shares
from sslspark.maths.decisions import KEPT, best_first
from sslspark.store.format import Calibration, Top
from sslspark.tasks.base import NewRows
from sslspark.tasks.classes import copies


@dataclass
class Vote:
    """The Predictor of classes."""

    columns: int
    top: int  # the run's setting
    calibration: Calibration
    kept: int = KEPT
    reads_features: bool = False

    def as_neighbours(self, stored: Top) -> Top:
        return copies.as_given(stored.best(self.kept), self.calibration)

    def answers(self, rows: NewRows) -> Top:
        scores = shares(rows.scores) * rows.is_reached[:, None]
        best = best_first(scores, max(self.top or self.columns, KEPT))
        none = np.full(len(scores), NONE, np.int16)
        return Top(none, *best, given=none, novelty=rows.novelty)
