"""A new row's class, by the run's own blend.

The members that read features score the row itself. The mean of its nearest stored rows' scores
stands in for all the others.
"""

from dataclasses import dataclass

import numpy as np

from sslspark.maths.arrays import NONE, Matrix, log, shares, softmax
from sslspark.maths.decisions import KEPT, best_first
from sslspark.store.format import Calibration, Top
from sslspark.tasks.base import NewRows
from sslspark.tasks.classes import copies
from sslspark.tasks.classes.readout import Readout


@dataclass
class ClassesPredictor:
    columns: int
    top: int  # the run's setting
    calibration: Calibration
    readout: Readout | None = None
    kept: int = KEPT

    def as_neighbours(self, stored: Top) -> Top:
        return copies.as_given(stored.best(self.kept), self.calibration)

    def answers(self, rows: NewRows) -> Top:
        scores = shares(rows.scores) * rows.is_reached[:, None]
        if self.readout and len(new := np.flatnonzero(rows.is_reached & ~rows.is_stored)):
            scores[new] = _blended(self.readout, rows.own(new), scores[new])
        best = best_first(scores, max(self.top or self.columns, KEPT))
        none = np.full(len(scores), NONE, np.int16)
        return Top(none, *best, given=none, novelty=rows.novelty)


def _blended(readout: Readout, own: dict[str, Matrix], of_neighbours: Matrix) -> Matrix:
    blend = readout.blend
    stand_ins = dict.fromkeys(blend.uses, log(of_neighbours) - blend.bias)
    return softmax(blend.log_scores(stand_ins | readout.members(own)))
