"""Every vertex's class as it stands. F = K Y is linear, so a new label adds to one column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.annotations.spelling import class_text
from sslspark.field.nearby import Patch, WholeGraph
from sslspark.field.sources import Columns, Sources
from sslspark.live.answers import FEW_LABELS, FEW_SHARE, LastFit, LiveAnswers
from sslspark.live.book import Book, Seeds
from sslspark.maths import methods
from sslspark.maths.arrays import NONE, Matrix, Vector, per_unit, spans
from sslspark.maths.decisions import KEPT, in_columns
from sslspark.model.model import Model
from sslspark.runtime.messages import Inbox, stack, take
from sslspark.store.format import Field, Top
from sslspark.tasks.classes import revising
from sslspark.tasks.classes.doubt import doubt
from sslspark.tasks.classes.output import ClassesOutput

SCORES_AT_ONCE = 2**16  # so that the passes over them stay in cache
ROUGHNESS = 0.1  # of a label's scores, that taking it back may leave behind


class Added(NamedTuple):
    """What a class's labels since the fit have added to its column of G, and to that one's mean."""

    pairs: Vector  # as in Seeds: those that came or went
    G: Vector
    mean: float


class LiveClasses(LiveAnswers):
    def __init__(
        self, graph: WholeGraph, book: Book, model: Model, fit: LastFit, pages: Inbox[Top | Field]
    ) -> None:
        super().__init__(graph, model, fit, pages)
        names = map(class_text, model.labels.classes if self.top else ())
        self._fitted = np.array([book.texts.index(name) for name in names], int)  # by column
        self._has_guesses = bool(model.labels.guess_sources) or model.rests_on_names
        self._added: dict[int, Added] = {}

        root = np.sqrt(graph.degree)
        self._share = (root / root.sum()).astype(np.float32)  # of each vertex in a column's mean
        if Field in pages:
            self._G = pages.joined(Field).G
        else:  # the run's own method is another, or its classes are too many to store
            self._G = np.maximum(self._spread(graph.whole, fit.seeds.pairs, 1.0, self._fitted), 0)
        self._means = self._share @ self._G

    def update(self, seeds: Seeds) -> None:
        """A class's column is solved again from all its changes, so an undo leaves no trace."""
        self.seeds = seeds
        changed = np.setxor1d(seeds.pairs, self.fit.seeds.pairs, assume_unique=True)
        label = Seeds.split(changed)[1]
        own = {int(each): changed[label == each] for each in np.unique(label)}
        self._added = {
            each: added
            for each, added in self._added.items()
            if np.array_equal(added.pairs, own.get(each, ()))
        }
        if stale := sorted(own.keys() - self._added.keys()):
            pairs = changed[np.isin(label, stale)]
            patch = self.graph.around(Seeds.split(pairs)[0], len(stale))
            sign = np.where(np.isin(pairs, seeds.pairs), 1.0, -1.0)
            for each, column in zip(stale, self._spread(patch, pairs, sign, stale).T, strict=True):
                G = np.zeros(len(self._share), np.float32)
                G[patch.vertices] = column
                self._added[each] = Added(own[each], G, float(self._share[patch.vertices] @ column))

    def _spread(
        self, patch: Patch, pairs: Vector, sign: Vector | float, labels: Sequence[int] | Vector
    ) -> Matrix:
        if not len(labels):
            return np.zeros((len(patch.vertices), 0), np.float32)
        vertex, label = Seeds.split(pairs)
        sources = Sources.of(np.searchsorted(patch.vertices, vertex), label, sign)
        targets = Columns(np.asarray(labels), np.full(len(labels), NONE)).targets(0, sources)
        return patch.solve(methods.spreading(patch.inner.degree, targets, self.alpha))

    def is_outdated(self, book: Book) -> bool:
        changed = sum(len(added.pairs) for added in self._added.values())
        return self.top is None or changed > max(FEW_LABELS, FEW_SHARE * len(self.seeds.pairs))

    @property
    def labels(self) -> Vector:
        """The classes that have labels now, or guesses."""
        return np.union1d(super().labels, self._fitted) if self._has_guesses else super().labels

    def predicts(self, book: Book) -> bool:
        is_open = book.model.plan.settings.open and self.top is not None
        return len(self.labels) >= (1 if is_open else 2)

    def doubt(self, vertices: Vector) -> Vector:
        return doubt(self._top_of(vertices, self.labels))

    def decisions(self, book: Book, rows: Vector, invalid: Vector) -> dict[str, pa.Array]:
        labels = np.array(sorted(self.labels, key=book.name_of), int)
        settings = book.model.plan.settings
        names, calibration = book.column(labels), self.fit.figures.calibration
        output = ClassesOutput(names, names, calibration, settings.top, open_world=settings.open)
        place_of = np.full(len(book.texts) + 1, NONE)
        place_of[labels] = np.arange(len(labels))

        (vertices, place), top = self._to_predict(book, rows), None
        if len(vertices):
            top = self._top_of(vertices, labels, max(settings.top or len(labels), KEPT))
            labelled, label = Seeds.split(self.seeds.pairs)
            is_shown = np.isin(labelled, vertices)
            top.given[np.searchsorted(vertices, labelled[is_shown])] = place_of[label[is_shown]]
        label = place_of[book.spreading(rows)]
        columns = zip(output.fields, output.decisions(top, place, label, invalid), strict=True)
        return {"label": output.names(label)} | {field.name: column for field, column in columns}

    def _top_of(self, vertices: Vector, labels: Vector, keep: int = KEPT) -> Top:
        """The vertices' best classes, as places in `labels`, as if none had a given one."""
        parts = spans(len(vertices), max(1, SCORES_AT_ONCE // len(labels)))
        return stack([self._revised(vertices[part], labels, keep) for part in parts])

    def _revised(self, vertices: Vector, labels: Vector, keep: int) -> Top:
        count, fitted = len(vertices), self._fitted
        place = np.full(max(labels.max(), fitted.max(initial=0)) + 1, NONE)
        place[fitted] = np.arange(len(fitted))
        place = place[labels]

        def by_label(columns: Matrix) -> Matrix:
            return np.c_[columns, np.zeros(len(columns), np.float32)][:, place]

        scores, novelty = np.zeros((count, len(labels)), np.float32), np.zeros(count, np.float32)
        if self.top:
            top = take(self.top, vertices)
            scores = by_label(in_columns(top.order, top.scores, len(fitted)))
            novelty[:] = -np.inf if top.novelty is None else top.novelty
        G, means = by_label(self._G[vertices]), by_label(self._means[None])[0]
        before = G * per_unit(means)
        for column, label in enumerate(labels.tolist()):
            if added := self._added.get(label):
                total = G[:, column] + added.G[vertices]
                G[:, column] = np.where(total > ROUGHNESS * G[:, column], total, 0)
                means[column] += added.mean
        now = G * per_unit(np.maximum(means, 0))
        if self._has_guesses:  # which count as one lift for each class, shared as the fit says
            before, now = before + len(labels) * scores, now + len(labels) * scores
        order, scores, novelty = revising.revised(scores, novelty, before, now, keep)
        return Top(vertices, order, scores, np.full(count, NONE, np.int16), novelty)
