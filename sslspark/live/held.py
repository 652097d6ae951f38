"""A run in memory: its labels, its graph, and answers that follow the labels as they change."""

import threading
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.annotations import journal
from sslspark.errors import InputError
from sslspark.field.nearby import WholeGraph
from sslspark.inputs import datasets
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.opening import Opener
from sslspark.live.answers import LastFit, LiveAnswers
from sslspark.live.background import Background
from sslspark.live.book import Book, Seeds
from sslspark.live.chooser import Chooser
from sslspark.live.classes import LiveClasses
from sslspark.live.estimates import LiveEstimates
from sslspark.maths.arrays import NONE, Vector
from sslspark.maths.decisions import KEPT
from sslspark.model import fitting
from sslspark.model.model import Model
from sslspark.review.picks import exponent_for
from sslspark.runtime import embedded, machine
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox
from sslspark.settings import Options
from sslspark.store.format import VERTICES, Adjacency, Field, Top
from sslspark.store.local import LocalLocation
from sslspark.tasks.base import Figures

BYTES_PER_EDGE, BYTES_PER_ROW, UNPACKED = 8, 100, 3  # the last is for Parquet


class Live(NamedTuple):
    """All that rests on one fit."""

    answers: LiveAnswers
    chooser: Chooser

    def follow(self, seeds: Seeds) -> None:
        self.answers.update(seeds)
        self.chooser.update(seeds.taken)


class HeldRun:
    """Whoever changes the `book` holds `lock`, and then calls `spread`."""

    def __init__(self, opener: Opener, run: StoredRun, memory: int | None) -> None:
        self.lock, self._opener = threading.RLock(), opener
        model = self._open(opener.runtime, run, [])
        _require_room(model, memory)
        runtime, graph = model.runtime, model.graph
        graph.vertices = runtime.open(datasets.of_table(runtime.to_arrow(graph.vertices), VERTICES))
        ids = runtime.to_arrow(run.scored.only([run.manifest.id_col]))[0].combine_chunks()
        self.book = Book(model, run, ids, LocalLocation(str(opener.scratch)))
        self.graph = WholeGraph.of(model.plan.layout, runtime.collect(model.stored(Adjacency)))
        self.row_of = np.empty(model.plan.layout.vertices, np.int32)  # the first of its copies
        valid = np.flatnonzero(self.book.vertex != NONE)[::-1]
        self.row_of[self.book.vertex[valid]] = valid

        self.background = Background(self._refit, memory)
        self.live = self._as_saved()
        self.book.replay()
        if self.book.history:
            self.spread()

    def spread(self) -> None:
        """Nearby at once, and in full in the background."""
        self.live.follow(self.book.seeds())
        self.background.request()

    def without_refits(self) -> AbstractContextManager[None]:
        """While the run is replaced: a refit would read its files, and has no room beside a fit.

        It waits for the refit, so it comes before `lock`.
        """
        return self.background.paused(lambda: bool(self.book.entries))

    def saved(self, run: StoredRun) -> None:
        """Go on with this run, which has the book's labels up to its entries."""
        run.graph = self.book.model.graph
        self.book.run = run  # first, so that the next save works even if this is interrupted
        self.book.model = self._open(self._opener.runtime, run, [])

    def reopen(self, run: StoredRun) -> None:
        """Go on with this run, which has all the book's labels under other names."""
        run.graph = self.book.model.graph
        model = self._open(self._opener.runtime, run, [])
        self.book = Book(model, run, self.book.ids, self.book.drafts)
        self.start_from_saved()

    def start_from_saved(self) -> None:
        self._take_over(self._as_saved())

    def model(
        self, runtime: Runtime, entries: list[pa.Table], given: Options | None = None
    ) -> Model:
        """The model with these of the book's entries, as the next command would open it."""
        return self._open(runtime, self.book.run, entries, given)

    def snapshot(self) -> "HeldRun":
        """A copy with the labels and answers as they stand, which is read without the lock."""
        held = copy(self)
        held.book = self.book.snapshot()
        held.live = self.live._replace(answers=copy(self.live.answers))
        return held

    # Answers

    @property
    def labels(self) -> Vector:
        """The book's labels that rows can get, in the order of their classes."""
        return np.array(sorted(self.live.answers.labels, key=self.book.name_of), int)

    @property
    def classes(self) -> list[Any]:
        """The classes or the tags that rows can get."""
        return self.book.classes_in(self.live.answers.labels)

    @property
    def predicts(self) -> bool:
        return self.live.answers.predicts(self.book)

    @property
    def is_outdated(self) -> bool:
        with self.lock:
            return self.live.answers.is_outdated(self.book)

    def decisions(self, rows: Vector) -> dict[str, pa.Array]:
        """The output's label column, under the name `label`, and then the decisions."""
        invalid = (self.book.vertex[rows] == NONE) & self.book.model.graph.has_features
        return self.live.answers.decisions(self.book, rows, invalid)

    def pick(self, count: int, barred: Vector) -> Vector:
        """The rows most worth labelling, but for those of the `barred` vertices."""
        labels = len(self.live.answers.seeds.pairs)
        exponent = exponent_for(labels, len(self.classes)) if self.predicts else 0.0
        return self.row_of[self.live.chooser.pick(count, exponent, barred)]

    # Fits

    def _open(
        self,
        runtime: Runtime,
        run: StoredRun,
        entries: list[pa.Table],
        given: Options | None = None,
    ) -> Model:
        opener = replace(self._opener, runtime=runtime)
        unsaved = journal.sources(opener, run, entries)
        return Model.open(opener, run.graph, run, given or Options(), unsaved)

    def _as_saved(self) -> Live:
        model, stored = self.book.model, self.book.run.manifest
        kinds = (Top, Field) if stored.cold_rounds else (Top,)
        pages = model.runtime.load(self.book.run.folder, *kinds) if stored.pages else None
        figures = Figures(**{name: getattr(stored, name) for name in Figures.__struct_fields__})
        return self._live(model, self.book.saved_seeds, pages, figures)

    def _refit(self, runtime: Runtime) -> None:
        with self.lock:
            entries, seeds = list(self.book.entries), self.book.seeds()
        model = self.model(runtime, entries)
        messages, fit, _ = model.fit()
        pages = None if fit.lack else messages.only(Top, Field)
        live = self._live(model, seeds, pages, fit.figures)
        del messages, pages
        self._take_over(live)

    def _take_over(self, live: Live) -> None:
        with self.lock:
            seeds = self.book.seeds()
        live.follow(seeds)  # so most of the catching up keeps no label waiting
        with self.lock:
            live.follow(self.book.seeds())
            self.live = live

    def _live(self, model: Model, seeds: Seeds, pages: Messages | None, figures: Figures) -> Live:
        if pages:
            fit, inbox = LastFit(seeds, figures), model.runtime.collect(pages)
        else:  # every label is one that came since
            fit, inbox = LastFit(seeds._replace(pairs=seeds.pairs[:0]), figures), Inbox(0, [])
        kind = LiveClasses if model.task.COLUMNS_COMPETE else LiveEstimates
        answers = kind(self.graph, self.book, model, fit, inbox)
        answers.update(seeds)
        chooser = Chooser(self.graph, answers.alpha, seeds.taken, answers.doubt)
        if answers.top:
            chooser.remember_doubt(model.task.doubt(answers.top))
        return Live(answers, chooser)


def _require_room(model: Model, memory: int | None) -> None:
    """A session holds the graph, the rows' columns and two fits' scores, while it makes a third."""
    plan, stored = model.plan, model.graph.manifest
    files = zip(stored.files, stored.sizes, strict=True)
    columns = UNPACKED * sum(size for name, size in files if name.startswith(f"{VERTICES}/"))
    scores = 2 * plan.layout.vertices * (4 * plan.columns + 6 * min(plan.columns, KEPT))
    held = BYTES_PER_EDGE * plan.layout.edges + BYTES_PER_ROW * stored.rows + columns + scores
    needed = embedded.LIBRARY_BYTES + held + fitting.working_bytes(model.task)
    limit = memory or embedded.MACHINE_SHARE * machine.memory()
    if needed > limit:
        raise InputError(
            f"a session holds its whole run in memory, but this one needs about "
            f"{needed / 2**30:.1f}G and may use {limit / 2**30:.1f}G. Allow it more memory, or "
            "label with sheets, which work at any size: `suggest`, and then `propagate --labels`."
        )
