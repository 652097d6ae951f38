"""Work that is done again and again on a thread of its own, and can be stopped within a step."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sslspark.runtime import machine
from sslspark.runtime.embedded import EmbeddedRuntime

log = logging.getLogger(__name__)

NICENESS = 5  # so that on few cores the next row is chosen and painted first


class Stopped(Exception):
    pass


class StoppableRuntime(EmbeddedRuntime):
    """A runtime that stops when told to, and leaves a core to whoever is labelling."""

    def __init__(self, memory: int | None, stop: threading.Event) -> None:
        super().__init__(memory, max(1, machine.cores() - 1))
        self._stop = stop

    def hold(self, messages: Any) -> Any:
        if self._stop.is_set():
            raise Stopped
        return super().hold(messages)


class Background:
    """Requests that come while `work` runs are answered by one more run."""

    def __init__(self, work: Callable[[EmbeddedRuntime], None], memory: int | None) -> None:
        self._work, self._memory = work, memory
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._is_wanted = self.is_busy = False
        self._thread: threading.Thread | None = None

    def request(self) -> None:
        with self._changed:
            self._is_wanted = True
            if not (self.is_busy or self._stop.is_set()):
                self.is_busy = True
                self._thread = threading.Thread(target=self._run, name="refit", daemon=True)
                self._thread.start()

    def wait_while(self, condition: Callable[[], bool]) -> None:
        """Wait until the condition fails or no work is left. It is asked again after each run."""
        while self.is_busy and condition():
            with self._changed:
                if self.is_busy:
                    self._changed.wait()

    def stop(self) -> None:
        self._stop.set()
        if threading.current_thread() is not self._thread:  # on which the collector may call this
            self.wait_while(lambda: True)

    @contextmanager
    def paused(self, is_wanted: Callable[[], bool]) -> Iterator[None]:
        """Afterwards it runs again, if that `is_wanted` then."""
        try:
            self.stop()
            yield
        finally:
            self._stop.clear()
            if is_wanted():
                self.request()

    def _run(self) -> None:
        if sys.platform == "linux":  # where a priority is a thread's own, and not its process's
            os.nice(NICENESS)
        while self._takes_request():
            try:
                self._work(StoppableRuntime(self._memory, self._stop))
            except Stopped:
                pass
            except Exception as error:  # the labels are safe, and `save` will raise it
                log.warning("the answers still rest on the fit before, since %s", error)

    def _takes_request(self) -> bool:
        with self._changed:
            self.is_busy, self._is_wanted = self._is_wanted and not self._stop.is_set(), False
            self._changed.notify_all()
            return self.is_busy
