"""Work that is done again and again on a thread of its own, and can be stopped within a step."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from sslspark.runtime import machine
from sslspark.runtime.embedded import EmbeddedRuntime

log = logging.getLogger(__name__)


class Stopped(Exception):
    pass


class StoppableRuntime(EmbeddedRuntime):
    """It leaves a core to whoever is labelling."""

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
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._is_wanted = False

    @property
    def is_busy(self) -> bool:
        return self._thread is not None

    def request(self) -> None:
        with self._lock:
            self._is_wanted = True
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._run, name="sslspark-refit", daemon=True
                )
                self._thread.start()

    def wait(self) -> None:
        while thread := self._thread:
            thread.join()

    def stop(self) -> None:
        self._stop.set()
        self.wait()
        self._stop.clear()

    def _run(self) -> None:
        while self._takes_request():
            try:
                self._work(StoppableRuntime(self._memory, self._stop))
            except Stopped:
                pass
            except Exception as error:  # the labels are safe, and `save` will raise it
                log.warning("the answers still rest on the fit before, since %s", error)

    def _takes_request(self) -> bool:
        with self._lock:
            is_wanted, self._is_wanted = self._is_wanted and not self._stop.is_set(), False
            if not is_wanted:
                self._thread = None
            return is_wanted
