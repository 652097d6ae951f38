"""Publishing a held run: as it stands, with its classes renamed, or as it was before that."""

import threading

import pyarrow as pa

from sslspark.inputs import upgrade
from sslspark.inputs.folders import StoredRun
from sslspark.live.book import Book
from sslspark.live.held import HeldRun
from sslspark.model import writing
from sslspark.progress import Stopwatch
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.settings import Options
from sslspark.store import manifests
from sslspark.store.format import RunManifest
from sslspark.store.location import Location
from sslspark.store.publish import Destination


class Saves:
    """Callers hold `lock`, so that one replaces the folder at a time. It comes before the run's."""

    def __init__(self, held: HeldRun, to: Destination, memory: int | None) -> None:
        self.lock = threading.RLock()
        self._held, self._to, self._memory = held, to, memory
        self._before_renamings: list[tuple[Book, Location]] = []

    def save(self, goes_on: bool = True) -> None:
        """Labels that come meanwhile wait only while the folders change places.

        They are in the new folder's journal before it does, so a kill at any time loses none.
        """
        held, book, to = self._held, self._held.book, self._to
        with held.without_refits():
            with held.lock:
                entries, seeds = book.seal(), book.seeds()
            keep = self._stage(entries)
            with held.lock:
                book.carry_over(len(entries), to.staged)
                to.publish(keep)
                book.saved(len(entries), seeds)
                if not goes_on:
                    return
                held.saved(StoredRun.open(book.run.runtime, to.out))
            held.start_from_saved()

    def rename(self, given: Options) -> None:
        """The folder is kept as it was, for an undo. On most disks its files are only linked."""
        book, to = self._held.book, self._to
        keep = self._stage(book.entries, given)
        kept = to.work / "renamed" / str(len(self._before_renamings))
        kept.delete()
        to.out.copy_to(kept)
        for name in manifests.strangers(RunManifest, kept, upgrade.manifest):
            (kept / name).delete()
        to.publish(keep)
        self._before_renamings.append((book, kept))
        try:
            self._held.reopen(StoredRun.open(book.run.runtime, to.out))
        except BaseException:  # or the folder would have the new names, and the book the old
            self.undo_renaming()
            raise

    @property
    def was_renamed_last(self) -> bool:
        return bool(self._before_renamings) and not self._held.book.history

    def undo_renaming(self) -> None:
        """The earlier folder comes back whole, with its guesses, its options and its journal."""
        (book, kept), to = self._before_renamings[-1], self._to
        to.begin()
        kept.copy_to(to.staged)
        to.publish()
        self._before_renamings.pop()
        self._held.book = book
        self._held.start_from_saved()

    def _stage(self, entries: list[pa.Table], given: Options | None = None) -> list[str]:
        """On a runtime of its own, since other threads use the session's meanwhile."""
        self._to.begin()
        model = self._held.model(EmbeddedRuntime(self._memory), entries, given)
        return writing.stage(model, self._to, Stopwatch(), may_lack_labels=True)
