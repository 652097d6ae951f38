"""`Session`: a run that is held open, in which each label spreads as it is given."""

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sslspark.annotations import journal
from sslspark.annotations.answers import TEST
from sslspark.api.browsing import Browsing
from sslspark.api.graphs import Graph
from sslspark.api.results import Result
from sslspark.api.runtimes import needs_spark
from sslspark.api.sources import require_graph
from sslspark.api.stored import Stored, index_of
from sslspark.errors import InputError
from sslspark.inputs import objects, upgrade
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.opening import Opener
from sslspark.live.held import HeldRun
from sslspark.live.offers import Offers
from sslspark.live.saves import Saves
from sslspark.model.model import Model
from sslspark.model.writing import publish
from sslspark.progress import Stopwatch
from sslspark.review import export
from sslspark.review.sheet import Sheet
from sslspark.review.suggest import check_choice
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.settings import (
    MAX_SHEET_ROWS,
    SHEET_ROWS,
    LabelSettings,
    Options,
    SolveSettings,
    check_whole,
    memory_bytes,
)
from sslspark.store import manifests
from sslspark.store.format import PROBABILITIES, ROUGH, RunManifest
from sslspark.store.location import Location, PathLike
from sslspark.store.publish import Destination
from sslspark.store.workspace import is_temporary


class Session(Browsing):
    """Holds a run in memory, and its lock, until it is closed. Any thread may call it.

    `Session(out)` goes on with a run. `Session(graph, out)` begins one, which needs no labels, or
    goes on with `out` if that is a run over this graph. The keywords are those of `propagate`.

    >>> with sslspark.Session(graph, "session") as session:
    ...     session.label({0: 0, 1: 1, 2: 2})
    ...     session.to_pandas()["prediction"].nunique()
    3
    """

    def __init__(
        self,
        source: Result | Graph | PathLike,
        out: PathLike | None = None,
        *,
        memory: int | str | None = None,
        **options: Any,
    ) -> None:
        given, limit = Options.of(options, LabelSettings, SolveSettings), memory_bytes(memory)
        _require_local(source, out, given)
        self._runtime, self._index = EmbeddedRuntime(limit), index_of(source)
        folder = _folder(self._runtime, source, out)
        with ExitStack() as stack:
            self._to = stack.enter_context(Destination(folder, RunManifest, True, upgrade.manifest))
            self._opener = Opener(self._runtime, self._to.work / "session")
            run = self._begin(source, given)
            self._held: HeldRun | None = HeldRun(self._opener, run, limit)
            stack.callback(self._held.background.stop)
            self._offers, self._saves = Offers(self._held), Saves(self._held, self._to, limit)
            super().__init__(self._held)
            self._let_go = weakref.finalize(self, _close, stack.pop_all(), os.getpid())

    def _begin(self, source: Any, given: Options) -> StoredRun:
        """The run at the destination. It is published first, if it is new or its options are."""
        runtime, out = self._runtime, self._to.out
        graph, run = require_graph(runtime, source)
        if there := manifests.find(RunManifest, out):
            if there.graph.uid != graph.manifest.uid or (run and run.folder != out):
                raise InputError(
                    f"a session begins a new run or goes on with its own, but {out} is another. "
                    f"Choose another name, or go on with that one: Session({str(out)!r})."
                )
            run = StoredRun.open(runtime, out)
        if there and run and not given:
            return run
        self._to.begin()
        pending = journal.sources(self._opener, run) if run else []
        model = Model.open(self._opener, graph, run, given, pending)
        publish(model, self._to, Stopwatch(), may_lack_labels=True)
        return StoredRun.open(runtime, out)

    def suggest(
        self,
        n: int = SHEET_ROWS,
        *,
        random: bool = False,
        find: Any = None,
        seed: int | None = None,
    ) -> Sheet:
        """As `sslspark.suggest`, from the labels and the answers as they stand.

        It remembers which rows it drew at random, so their labels measure the run.

        >>> with sslspark.Session(graph, "session") as session:
        ...     len(session.suggest(n=1))
        1
        """
        n = check_whole("n", n, 1, MAX_SHEET_ROWS)
        check_choice(random, find, seed)
        with self._holding():
            if find is not None:
                return self._offers.likeliest(n, find)
            return (self._offers.at_random if random else self._offers.informative)(n, seed)

    def label(
        self,
        answers: Mapping[Any, Any],
        *,
        new_class: Sequence[Any] = (),
        test: bool = False,
        seen: int | None = None,
    ) -> None:
        """Give rows their labels, by id. They are on disk when it returns, and have spread.

        An answer is a class, a list of tags or a number, or the text that a sheet would have.
        `"?"` takes a label back, and keeps its row out of suggestions. If any answer is refused,
        none is taken. A class that looks like a slip from another is refused unless it is in
        `new_class`. With `test`, these are the true labels of a random sample, and do not spread.
        Given the `revision` that was `seen`, it refuses if one of the rows has changed since.

        >>> with sslspark.Session(graph, "session") as session:
        ...     session.label({3: 0, 4: "?"})
        """
        if not hasattr(answers, "items"):
            raise InputError(
                f"label takes each row's id with its class, as in {{17: 'refund'}}, but this is a "
                f"{type(answers).__name__}. For a filled-in sheet, give its column of labels "
                "with the ids as its index."
            )
        lines = [line for line in answers.items() if not _is_blank(line[1])]
        with self._holding() as held:
            if lines:
                ids, labels = zip(*lines, strict=True)
                rows, new = held.book.rows_of(ids), LabelSettings(new_class=new_class).new_class
                role = np.full(len(rows), TEST) if test else self._offers.roles(rows)
                self._timeline.require_unchanged(seen, rows)
                with self._changing(held, rows):
                    held.book.write(rows, labels, role, new)

    def undo(self, *, seen: int | None = None) -> list[Any]:
        """Take back the last call of `label` or `rename`, even if it has been saved.

        It gives the ids of the rows that were labelled. Given the `revision` that was `seen`, it
        refuses after a later one.

        >>> with sslspark.Session(graph, "session") as session:
        ...     session.label({5: 1})
        ...     session.undo()
        [5]
        """
        with self._holding() as held:
            self._timeline.require_unchanged(seen)
            if not self._saves.was_renamed_last:
                rows = held.book.last_change.rows
                with self._changing(held, rows, is_undo=True):
                    held.book.undo()
                return held.book.ids.take(rows).to_pylist()
            seen = self.revision
        with self._renaming(is_undo=True):
            self._timeline.require_unchanged(seen)
            self._saves.undo_renaming()
        return []

    def rename(self, names: Mapping[Any, Any], *, new_class: Sequence[Any] = ()) -> None:
        """Rename, merge or drop classes as `propagate` does. It saves the run.

        >>> with sslspark.Session(graph, "renamed") as session:
        ...     session.rename({2: 1})
        ...     session.classes
        [0, 1]
        """
        with self._renaming():
            self._saves.rename(Options(rename=names, new_class=new_class))

    @property
    def classes(self) -> list[Any]:
        """The classes or the tags that rows can get now.

        >>> with sslspark.Session(graph, "session") as session:
        ...     session.classes
        [0, 1, 2]
        """
        with self._holding() as held:
            return held.classes

    @property
    def task(self) -> str:
        """What a label is: one of the `classes`, a list of `tags`, or one of some `values`.

        >>> with sslspark.Session(graph, "session") as session:
        ...     session.task
        'classes'
        """
        return self._open.book.model.labels.task

    def to_arrow(self) -> pa.Table:
        """Every row's answer as it stands, with the columns of a run's table.

        It waits for the refit only if there has been no fit, or many labels have come since.

        >>> with sslspark.Session(graph, "session") as session:
        ...     len(session.to_arrow()) == len(df)
        True
        """
        with self._saves.lock:  # a save ends with a fit too
            self._open.background.wait_while(lambda: self._open.is_outdated)
        with self._holding() as held:
            run, columns = held.book.run, held.decisions(np.arange(len(held.book.ids)))
            columns[run.manifest.label_col] = columns.pop("label")
            carried = (
                name for name in run.scored.names if name not in (*columns, PROBABILITIES, ROUGH)
            )
            own = held.book.in_order(
                run.runtime.to_arrow(run.scored.only(carried)), run.manifest.id_col
            )
            columns |= dict(zip(own.column_names, own.columns, strict=True))
            return pa.table({name: columns[name] for name in run.scored.names if name in columns})

    def to_pandas(self) -> Any:
        """As `to_arrow`. Rows that came as a pandas frame have its index.

        >>> with sslspark.Session(graph, "session") as session:
        ...     unsure = session.to_pandas().query("confidence < 0.6")
        """
        rows, id_col = self.to_arrow(), self._open.book.run.manifest.id_col
        return self._index.frame(rows, id_col) if self._index else rows.to_pandas()

    def save(self) -> Result:
        """Solve in full, and publish the run as `propagate` would. The session stays open.

        Other threads may go on labelling meanwhile. Their labels wait for the next save.

        >>> with sslspark.Session(graph, "session") as session:
        ...     session.save().classes
        [0, 1, 2]
        """
        with self._saves.lock:
            if self._open.book.entries:
                self._saves.save()
            return Result(self._runtime, self._to.out, index=self._index)

    def export(self, path: PathLike) -> None:
        """Save, and write the table as one new file: Parquet, or CSV in which text stays text.

        >>> with sslspark.Session(graph, "session") as session:
        ...     session.export("table.csv")
        """
        export.check_path(file := Path(path))
        with self._saves.lock:
            result = self.save()
            rows = result.to_arrow()
        export.write(rows, result.facts.id_col, file)

    @property
    def folder(self) -> Location:
        """The run's."""
        return self._to.out

    def close(self, save: bool = True) -> None:
        """Let go of the run. Labels that are not saved stay with it, for the next command.

        >>> sslspark.Session(graph, "session").close()
        """
        with self._saves.lock:
            if not (held := self._held):
                return
            with held.lock:
                self._held = None
            try:
                if save and held.book.entries:
                    self._saves.save(goes_on=False)
            finally:
                self._let_go()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Ctrl-C does not wait for a solve."""
        self.close(save=kind is None or issubclass(kind, Exception))

    def __repr__(self) -> str:
        return f"<{'Session' if self._held else 'closed Session'} on {self._to.out}>"

    @property
    def _open(self) -> HeldRun:
        if self._held is None:
            raise InputError(
                "a session must be open while it is used, but this one is closed. Use it inside "
                "its `with` block, or open another."
            )
        return self._held

    @contextmanager
    def _holding(self) -> Iterator[HeldRun]:
        with self._open.lock:
            yield self._open

    @contextmanager
    def _renaming(self, is_undo: bool = False) -> Iterator[None]:
        """No label is taken meanwhile, since it might have a name that is about to go."""
        with self._saves.lock, self._open.without_refits(), self._holding() as held:
            yield
            self._offers = Offers(held)
            self._progress.forget_predictions()
            self._timeline.note(np.empty(0, int), is_undo)


def _close(stack: ExitStack, owner: int) -> None:
    """A forked child leaves its parent's lock alone."""
    if os.getpid() == owner:
        stack.close()


def _is_blank(answer: Any) -> bool:
    """As an empty cell of a sheet, which says nothing."""
    is_list = hasattr(answer, "__len__") and not isinstance(answer, str)
    return not is_list and pa.scalar(answer, from_pandas=True).as_py() in (None, "")


def _require_local(source: Any, out: PathLike | None, given: Options) -> None:
    paths = [source.folder.url if isinstance(source, Stored) else source, out]
    if needs_spark(paths, given.get("engine")):
        raise InputError(
            "a session holds its run on this machine, but this one needs Spark. Copy the run "
            "here, or label with sheets, which work anywhere: `suggest`, and then "
            "`propagate --labels`."
        )


def _folder(runtime: EmbeddedRuntime, source: Any, out: PathLike | None) -> Location:
    if out is not None:
        return runtime.locate(out)
    folder = source.folder if isinstance(source, Stored) else None
    folder = runtime.locate(source) if objects.is_path(source) else folder
    is_graph = folder and not manifests.find(RunManifest, folder) and folder.exists()
    if folder is None or is_graph or is_temporary(folder):
        raise InputError(
            "a session keeps its labels in the folder of a saved run, but this is none. "
            'Name a folder for it: Session(graph, "out").'
        )
    return folder
