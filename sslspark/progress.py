"""Stages, as the log reports them and the manifest records them."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sslspark import notebook

log = logging.getLogger(__name__)


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str, doing: str) -> Iterator[None]:
        log.info("%s", doing, extra={"stage": name})
        start = time.monotonic()
        with notebook.ticking(doing):
            yield
        self.seconds[name] = round(time.monotonic() - start, 2)
