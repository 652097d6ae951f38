"""BLAS has one number of threads for the whole process, and steps of several jobs may overlap.

If each put back the number that it found, the last to end would leave another's limit behind. So
one step at a time sets the number, and those beside it run with what they find.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_turn = threading.Lock()
_limiter: Any = None


@contextmanager
def limited(libraries: ThreadpoolController, threads: int) -> Iterator[None]:
    global _limiter
    if not (turn := _turn).acquire(blocking=False):
        yield
        return
    try:
        with libraries.limit(limits=threads) as _limiter:
            yield
    finally:
        _limiter = None
        turn.release()


def _after_fork() -> None:
    """The step that had the turn stays in the parent."""
    global _turn
    _turn = threading.Lock()
    if _limiter:
        _limiter.restore_original_limits()


os.register_at_fork(after_in_child=_after_fork)
