"""Read folders that a writer may be replacing: the old one or the new one, and with no lock.

A stored file never changes, and each publish brings another manifest. So if every manifest that a
command read is still there at its end, all that it read was of one version. If not, it starts
again, whether it had failed or not. It asks before it writes anything, by `confirm`.
"""

import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import wraps
from typing import ParamSpec, TypeVar

from sslspark.store.format import INNER_GRAPH, JOURNAL, WORK_FOLDER
from sslspark.store.location import Location
from sslspark.store.workspace import is_temporary

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

POLL_SECONDS = 0.05
PATIENCE_SECONDS = 30.0  # for a publish to end, since its writer may have been killed

_seen: ContextVar[dict[Location, bytes | None] | None] = ContextVar("seen", default=None)


class Replaced(Exception):
    """What was read may be a mixture of two versions."""


def consistent(command: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """For any function that reads a run or a graph which it does not hold."""

    @wraps(command)
    def repeated(*arguments: Arguments.args, **options: Arguments.kwargs) -> Answer:
        if _seen.get() is not None:  # the command that calls this one starts again for both
            return command(*arguments, **options)
        while True:
            token = _seen.set({})
            try:
                answer = command(*arguments, **options)
                confirm()
                return answer
            except Exception:
                seen = _seen.get()
                if not (seen and (_outwaited(seen) or _has_changed(seen))):
                    raise
            finally:
                _seen.reset(token)
            log.info("the folder was replaced while it was being read: reading the new one")

    return repeated


def manifest_bytes(file: Location) -> bytes | None:
    """None if there is no such file. The command's own folders are not watched."""
    content, seen = _content(file), _seen.get()
    if seen is not None and not (is_temporary(file) or _is_work(file)):
        seen.setdefault(file, content)
    return content


def recheck() -> None:
    """Start the command again now, if it would have to later."""
    if _has_changed(_seen.get() or {}):
        raise Replaced


def confirm() -> None:
    """The last `recheck`: from here on the command may write, and will not start again."""
    recheck()
    _seen.set(None)


def _is_work(file: Location) -> bool:
    return any(fnmatchcase(name, WORK_FOLDER.format("*")) for name in file.url.split("/"))


def _content(file: Location) -> bytes | None:
    try:
        return file.read() if file.exists() else None
    except FileNotFoundError:
        return None


def _has_changed(seen: dict[Location, bytes | None]) -> bool:
    return any(_content(file) != content for file, content in seen.items())


def _outwaited(seen: dict[Location, bytes | None]) -> bool:
    """Where a publish takes several steps, the manifest is missing until the last."""
    missing = (file.parent for file, content in seen.items() if content is None)
    outs = {folder.parent if folder.name == INNER_GRAPH else folder for folder in missing}
    return any(_outwait(out.parent / WORK_FOLDER.format(out.name) / JOURNAL) for out in outs)


def _outwait(journal: Location) -> bool:
    """Whether a publish was under way, and has now ended."""
    if not journal.exists():
        return False
    log.info("waiting for a publish to end")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while journal.exists():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True
