"""Every vertex's tags or value as they stand: the last fit's, moved toward the labels given since.

A new label is some way from what the fit said of its row. Every other row moves by its share of
that: the part of all that spreads to it which comes from this label.
"""

from typing import cast

import numpy as np
import pyarrow as pa

from sslspark.field.nearby import Patch, WholeGraph
from sslspark.live.answers import FEW_LABELS, FEW_SHARE, LastFit, LiveAnswers
from sslspark.live.book import Book, Seeds
from sslspark.maths import methods
from sslspark.maths.arrays import NONE, Matrix, Vector, per_unit
from sslspark.model.model import Model
from sslspark.runtime.messages import Inbox, take
from sslspark.store.format import Field, Top
from sslspark.tasks.estimates.task import Estimates

MOST_FOLLOWED = 16  # new labels, each of which takes a column. Any more wait for the next fit


class LiveEstimates(LiveAnswers):
    def __init__(
        self, graph: WholeGraph, book: Book, model: Model, fit: LastFit, pages: Inbox[Top | Field]
    ) -> None:
        super().__init__(graph, model, fit, pages)
        self.task = cast(Estimates, model.task)
        self._support = self._spread(graph.whole, np.unique(Seeds.split(fit.seeds.pairs)[0]))
        self._reach: dict[int, Vector] = {}  # of each new pair, over the vertices

    def update(self, seeds: Seeds) -> None:
        new = np.setdiff1d(seeds.pairs, self.fit.seeds.pairs).tolist() if self.top else []
        reach = {pair: own for pair, own in self._reach.items() if pair in new}
        for pair in [pair for pair in new if pair not in reach][: MOST_FOLLOWED - len(reach)]:
            vertex = Seeds.split(np.array([pair]))[0]
            reach[pair] = self._spread(self.graph.around(vertex), vertex)
        self.seeds, self._reach = seeds, reach

    def _spread(self, patch: Patch, vertices: Vector) -> Vector:
        ones = np.ones((len(vertices), 1))
        targets = methods.Targets(np.searchsorted(patch.vertices, vertices), ones, ones)
        system = methods.spreading(patch.inner.degree, targets, self.alpha)
        G = np.zeros(len(self.graph.degree), np.float32)
        G[patch.vertices] = patch.solve(system)[:, 0]
        return np.maximum(G, 0)

    def predicts(self, book: Book) -> bool:
        return self.top is not None and len(self.labels) > 1

    def is_outdated(self, book: Book) -> bool:
        """Only a fit can forget a label, or learn a new tag."""
        then, now = self.fit.seeds.pairs, self.seeds.pairs
        is_behind = len(now) - len(then) > min(max(FEW_LABELS, FEW_SHARE * len(now)), MOST_FOLLOWED)
        has_other_tags = len(book.classes_in(self.labels)) != len(self.task.classes)
        return not self.top or is_behind or has_other_tags or not np.isin(then, now).all()

    def doubt(self, vertices: Vector) -> Vector:
        """As the fit had it."""
        return self.task.doubt(take(self.top, vertices)) if self.top else np.ones(len(vertices))

    def decisions(self, book: Book, rows: Vector, invalid: Vector) -> dict[str, pa.Array]:
        label = book.spreading(rows)
        given, settings = book.column(label), book.model.plan.settings
        tags, calibration = self.task.classes.to_pylist(), self.fit.figures.calibration
        output = self.task.OUTPUT.of(given, tags, calibration, vars(settings))

        (vertices, place), top = self._to_predict(book, rows), None
        if self.top and len(vertices):
            top = take(self.top, vertices)
            if self._reach:
                at, labels = Seeds.split(np.array(list(self._reach)))
                shares = self._shares(vertices)
                top = output.revised(top, shares, take(self.top, at), book.column(labels))
                top = top._replace(is_reached=top.reached | shares.any(axis=1))
        columns = output.decisions(
            top, place, np.where(label < 0, NONE, np.arange(len(rows))), invalid
        )
        return {"label": given} | dict(zip((f.name for f in output.fields), columns, strict=True))

    def _shares(self, vertices: Vector) -> Matrix:
        reach = np.column_stack([own[vertices] for own in self._reach.values()]).astype(float)
        return reach * per_unit(self._support[vertices] + reach.sum(axis=1))[:, None]
