"""`suggest`, for a run that is held in memory."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.annotations.answers import GIVEN, RANDOM, TEST
from sslspark.annotations.guesses import Guessed
from sslspark.annotations.spelling import class_text
from sslspark.live.finder import Finder
from sslspark.live.held import HeldRun
from sslspark.maths import finding, sampling
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.review import features, suggest
from sslspark.review.sheet import Form, Sheet, make_sheet
from sslspark.runtime import keys
from sslspark.runtime.base import Messages
from sslspark.store.format import Points


class Offers:
    """Chooses rows, and remembers those drawn at random, whose answers come with no sheet."""

    def __init__(self, held: HeldRun) -> None:
        self._held, self._book = held, held.book
        self._was_drawn = np.zeros(len(held.book.ids), bool)
        self._finder: Finder | None = None

    def roles(self, rows: Vector) -> Vector:
        """The role of a label for each of these rows: random if it was drawn so."""
        return np.where(self._was_drawn[rows], RANDOM, GIVEN)

    def informative(self, n: int, seed: int | None) -> Sheet:
        held, book = self._held, self._book
        answered = int(np.count_nonzero((book.label != NONE) & (book.role != TEST)))
        places = sampling.is_drawn(answered, n) & held.predicts
        drawn = self._draw(int(places.sum()), sampling.seed_among_picks(seed))
        picked = held.pick(n - len(drawn), np.r_[self._tested, book.vertex[drawn]])
        order, is_drawn = sampling.interleaved(places, len(picked), len(drawn))
        rows = np.r_[picked, drawn][order]
        return self._sheet(rows, self._predictions(rows), is_drawn if held.predicts else None)

    def at_random(self, n: int, seed: int | None) -> Sheet:
        rows = self._draw(n, sampling.seed_of_a_sample(seed))
        rows = rows[np.argsort(sampling.sheet_order(self._hashes[rows]))]
        return self._sheet(rows, pa.nulls(len(rows), pa.string()), np.ones(len(rows), bool))

    def likeliest(self, n: int, name: Any) -> Sheet:
        held, book, seeds = self._held, self._book, self._book.seeds()
        labels = held.labels
        wanted = labels[suggest.labels_with(name, book.model.labels, [*map(book.name_of, labels)])]
        if not (self._finder and np.array_equal(self._finder.wanted, wanted)):
            self._finder = Finder(held.graph, wanted, self._guessed(wanted[0]), seeds)
        fetch = self._features if book.model.plan.dimensions else None
        vertices, remaining = self._finder.search(seeds, n, self._tested, fetch)
        sheet = self._sheet(rows := held.row_of[vertices], self._predictions(rows), None)
        sheet.remaining, sheet.remaining_range = finding.roughly(remaining)
        return sheet

    @cached_property
    def _hashes(self) -> Vector:
        return keys.hashes(self._book.ids)

    @cached_property
    def _points(self) -> Messages:
        return self._book.model.stored(Points)

    def _features(self, vertices: Vector) -> Matrix:
        model = self._book.model
        return features.fetch(model.runtime, model.plan.layout.starts, self._points, vertices)

    @property
    def _tested(self) -> Vector:
        book = self._book
        return book.vertex[(book.role == TEST) & (book.vertex != NONE)]

    def _draw(self, count: int, seed: int) -> Vector:
        if not count:
            return np.empty(0, int)
        free = np.flatnonzero((self._book.label == NONE) & (self._book.vertex != NONE))
        order = sampling.draw_order(self._hashes[free], seed)
        first = np.argpartition(order, count)[:count] if count < len(free) else np.arange(len(free))
        rows = free[first[np.argsort(order[first])]]
        self._was_drawn[rows] = True
        return rows

    def _guessed(self, label: int) -> Vector:
        book, saved = self._book, self._book.model.labels
        is_wanted = np.array([class_text(name) == book.texts[label] for name in saved.names])
        guesses = book.model.runtime.collect(saved.messages.only(Guessed)).all(Guessed)
        ids = pa.concat_arrays([book.ids[:0], *(g.id.filter(is_wanted[g.label]) for g in guesses)])
        rows = book.find(ids)
        return np.setdiff1d(book.vertex[rows[rows != NONE]], [NONE])

    def _predictions(self, rows: Vector) -> pa.Array:
        return self._held.decisions(rows)["prediction"]

    def _sheet(self, rows: Vector, suggested: pa.Array, is_drawn: Vector | None) -> Sheet:
        book, graph = self._book, self._book.model.graph
        added = suggest.columns(suggested, is_drawn)
        return make_sheet(
            graph, Form.of(graph, book.run), book.as_labels(), book.ids.take(rows), added
        )
