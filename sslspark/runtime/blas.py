"""BLAS has one number of threads for the whole process, and steps of several jobs may overlap.

So the caller's number is noted when the first step begins, and put back when the last one ends.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import LibController as Library
from threadpoolctl import ThreadpoolController


def loaded() -> list[Library]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Limits:
    def __init__(self) -> None:
        self._callers: dict[str, tuple[Library, int]] = {}
        self._reset()
        os.register_at_fork(after_in_child=self._reset)  # the steps' threads stay in the parent

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._steps: set[object] = set()
        self._restore()

    def _restore(self) -> None:
        while self._callers:
            _, (library, threads) = self._callers.popitem()
            library.set_num_threads(threads)

    @contextmanager
    def limited(self, libraries: list[Library], threads: int) -> Iterator[None]:
        step = object()
        try:
            with self._lock:
                self._steps.add(step)
                for library in libraries:
                    self._callers.setdefault(library.filepath, (library, library.num_threads))
                    library.set_num_threads(threads)
            yield
        finally:
            with self._lock:
                self._steps.discard(step)
                if not self._steps:
                    self._restore()


limited = _Limits().limited
