"""A new row's tags or value, by the run's own blend.

The members that read features score the row itself. The mean of its nearest stored rows' scores
stands in for all the others.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from sslspark.evidence.spreading import FAR, NEAR
from sslspark.store.format import Top
from sslspark.tasks.base import NewRows
from sslspark.tasks.estimates.evidence import FARTHEST, Evidence

if TYPE_CHECKING:
    from sslspark.tasks.estimates.task import Estimates


class EstimatesPredictor:
    def __init__(self, task: "Estimates", learned: Any) -> None:
        self.task, self.learned = task, learned
        self.columns, self.kept = task.scores, task.kept

    def as_neighbours(self, stored: Top) -> Top:
        return stored.best(self.kept)

    def answers(self, rows: NewRows) -> Top:
        assert rows.novelty is not None
        own = rows.own(np.arange(len(rows.scores)))
        evidence = Evidence(own, np.where(rows.is_reached, rows.novelty, FARTHEST), rows.is_reached)
        by_neighbours = self.task.from_scores(rows.scores, evidence)
        if not own:
            return by_neighbours
        names = FAR, NEAR, *self.learned.weights
        stand_ins = dict.fromkeys(names, self.task.as_estimate(rows.scores))
        top = self.task.answers(self.learned, evidence._replace(estimates=stand_ins | own))
        top.order[rows.is_stored] = by_neighbours.order[rows.is_stored]
        top.scores[rows.is_stored] = by_neighbours.scores[rows.is_stored]
        return top
