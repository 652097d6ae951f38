"""Every vertex's tags or value as they stand: the last fit's, moved toward the labels given since.

A new label is some way from what the fit said of its row. Every other row moves by its share of
that: the part of all that spreads to it which comes from this label.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sslspark.field.nearby import Patch, WholeGraph
from sslspark.live.answers import FEW_LABELS, FEW_SHARE, LastFit
from sslspark.live.book import Book, Seeds
from sslspark.maths import methods
from sslspark.maths.arrays import NONE, Matrix, Vector, per_unit
from sslspark.runtime.messages import Inbox, take
from sslspark.store.format import Top
from sslspark.tasks.estimates.task import Estimates

MOST_FOLLOWED = 16  # new labels, each of which takes a column. Any more wait for the next fit


@dataclass
class LiveEstimates:
    graph: WholeGraph
    alpha: float
    fit: LastFit
    task: Estimates  # that fit's
    top: Top | None = field(init=False)
    seeds: Seeds = field(init=False)
    _reach: dict[int, Vector] = field(default_factory=dict)  # of each new pair, over the vertices

    def __post_init__(self) -> None:
        fit = self.fit
        self.top, self.seeds = fit.pages.joined(Top) if Top in fit.pages else None, fit.seeds
        self.fit, labelled = fit._replace(pages=Inbox(0, [])), Seeds.split(fit.seeds.pairs)[0]
        self._support = self._spread(self.graph.whole, np.unique(labelled))

    def update(self, seeds: Seeds) -> None:
        """It changes nothing in place, so a shallow copy keeps the answers as they were."""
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

    @property
    def labels(self) -> Vector:
        """The book's, that some row has."""
        return np.unique(Seeds.split(self.seeds.pairs)[1])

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
        label, vertex = book.spreading(rows), book.vertex[rows]
        given, settings = book.column(label), book.model.plan.settings
        tags, calibration = self.task.classes.to_pylist(), self.fit.figures.calibration
        output = self.task.OUTPUT.of(given, tags, calibration, vars(settings))

        top, place = None, np.full(len(rows), NONE)
        if self.top and self.predicts(book) and (vertex != NONE).any():
            vertices, place[vertex != NONE] = np.unique(vertex[vertex != NONE], return_inverse=True)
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
