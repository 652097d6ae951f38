"""The half of a `Session` that only reads: its rows, its progress, and what lies near a row."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.live import nearness, progress, search
from sslspark.live.held import HeldRun, Live
from sslspark.live.progress import Progress, Step
from sslspark.live.table import LiveTable, own_columns
from sslspark.live.timeline import Timeline
from sslspark.maths.arrays import NONE, Vector
from sslspark.review import cards, projection
from sslspark.review.sheet import Sheet
from sslspark.settings import EXPLAINED_ROWS, MAX_SHEET_ROWS, check_whole

NEAREST = 200  # rows, that `like` and `find` give


class Browsing(ABC):
    """Each method works on a snapshot, so that a slow one keeps no label waiting."""

    def __init__(self, held: HeldRun) -> None:
        self._timeline = Timeline(held.book)
        self._progress = Progress(held.book.run.manifest.stability)
        self._latest: tuple[int, Live, LiveTable] | None = None
        self._map: pa.Table | None = None

    @abstractmethod
    def _holding(self) -> AbstractContextManager[HeldRun]: ...

    @abstractmethod
    def suggest(self, n: int, *, find: Any = None) -> Sheet: ...

    @property
    def revision(self) -> int:
        """It grows with each change of the labels. `label` and `undo` take it as `seen`."""
        return self._timeline.revision

    @property
    def text_cols(self) -> list[str]:
        """The columns that the graph read as text."""
        return cards.text_columns(self._table.held.book.run)

    @property
    def is_calibrated(self) -> bool:
        """Until there are labels enough, a confidence only ranks the predictions."""
        return self._table.held.live.answers.fit.figures.calibration.calibrated

    def rows(self, ids: Sequence[Any] | pa.Array) -> pa.Table:
        """These rows' own columns, their `given` answers and `row_role`, and their decisions.

        >>> with sslspark.Session(graph, "browsed") as session:
        ...     session.rows([0, 80])["status"].to_pylist()
        ['labeled', 'predicted']
        """
        table = self._table
        return table.take(table.held.book.rows_of(ids))

    def search(
        self,
        text: str = "",
        *,
        label: Any = None,
        status: str | None = None,
        confidence: tuple[float, float] | None = None,
        between: tuple[Any, Any] | None = None,
        like: Any = None,
        find: Any = None,
        among: Sequence[Any] | pa.Array | None = None,
        order: str | None = None,
    ) -> pa.Array:
        """The ids of the rows that have every word of the `text`, and pass every filter.

        `label` is a class or a tag, given or predicted. `status` is one of the output's, or novel,
        answered, unanswered, skipped or test. `confidence` is a range. The rows `between` two
        classes have those as their likeliest, and come closest first.

        It searches all the rows, or the 200 most `like` the row of an id, or the 200 that `suggest`
        would `find` of a class, or `among` some ids. `order` is unsure, sure, novel or recent.

        >>> with sslspark.Session(graph, "browsed") as session:
        ...     len(session.search(label=2, status="predicted"))
        28
        """
        query = search.Query(text, label, status, confidence, between, order)
        if find is not None:
            among = self.suggest(NEAREST, find=find).rows[0].combine_chunks()
        table = self._table
        book = table.held.book
        if like is not None:
            rows = nearness.similar(table.held, book.rows_of([like])[0], NEAREST)
        else:
            rows = np.arange(len(book.ids)) if among is None else book.rows_of(among)
        return book.ids.take(search.matches(table, query, rows, self._timeline.changed_at))

    def reasons(self, id: Any, n: int = EXPLAINED_ROWS) -> pa.Table:
        """The `id` and `share` of the n other labelled rows that reach this one most.

        >>> with sslspark.Session(graph, "browsed") as session:
        ...     sorted(session.reasons(80, n=2)["id"].to_pylist())
        [2, 5]
        """
        n, held = check_whole("n", n, 1, MAX_SHEET_ROWS), self._table.held
        rows, shares = nearness.reasons(held, held.book.rows_of([id])[0], n)
        return pa.table({"id": held.book.ids.take(rows), "share": shares})

    def map(self) -> pa.Table:
        """The `id`, `x` and `y` of up to 2,500 rows at random, with like rows near one another.

        >>> with sslspark.Session(graph, "browsed") as session:
        ...     len(session.map()) == len(df)
        True
        """
        if self._map is None:
            with self._holding() as held:  # so that no save moves the graph's files meanwhile
                ids, vertex = held.book.ids, held.book.vertex
                rows = np.random.default_rng(0).permutation(np.flatnonzero(vertex != NONE))
                rows = rows[: projection.MAP_ROWS]
                X = nearness.positions(held, vertex[rows])
            x, y = projection.flatten(X).T
            self._map = pa.table({"id": ids.take(rows), "x": x, "y": y})
        return self._map

    def counts(self) -> dict[str, Any]:
        """How many rows and answers of each kind there are, and each class's labels.

        `last_step` is the revision that `undo` would take back, or None.

        >>> with sslspark.Session(graph, "browsed") as session:
        ...     session.counts()["classes"]
        {'0': 2, '1': 2, '2': 2}
        """
        with self._holding():
            held, last_step = self._table.held, max(self._timeline.steps, default=None)
        return progress.counts(held) | {"last_step": last_step}

    def progress(self) -> dict[str, Any]:
        """The rows that the last step `changed`, the `measures` on random rows, and `stability`.

        >>> with sslspark.Session(graph, "browsed") as session:
        ...     session.label({80: 2})
        ...     session.progress()["changed"]
        ...     session.undo()
        {'rows': 0, 'is_exact': True}
        [80]
        """
        return self._progress.read(self._table.held)

    @property
    def _table(self) -> LiveTable:
        """The same one until a label or a fit comes, since it keeps every row's decisions."""
        with self._holding() as held:
            revision, live, table = self._latest or (None, None, None)
            if table is None or revision != self.revision or live is not held.live:
                table = LiveTable(held.snapshot(), table.own if table else own_columns(held.book))
                self._latest = self.revision, held.live, table
            return table

    @contextmanager
    def _changing(self, held: HeldRun, rows: Vector, is_undo: bool = False) -> Iterator[None]:
        """Around a change of these rows' answers, which then spreads."""
        before = held.snapshot()
        yield
        self._timeline.note(rows, is_undo)
        held.spread()
        self._progress.step = Step(before, held.snapshot())
