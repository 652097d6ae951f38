"""Progress on standard error: a live bar on a terminal, and plain lines anywhere else."""

import logging
import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sslspark.errors import as_typed, printable

if TYPE_CHECKING:
    from rich.progress import Progress

SILENCE_SECONDS = 60
SECRET_KEY = r"(?i)secret|password|token|credential|\.key\b|\.sas\b"


def redacted(text: str, conf: Mapping[str, str]) -> str:
    """Spark's errors may quote its settings."""
    for key, value in conf.items():
        if re.search(SECRET_KEY, key) and len(value) >= 4:
            text = text.replace(value, "***")
    return text


class _Lines(logging.Handler):
    """Details, such as each round, show only after a silence, so that a warning is seen."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self.start = self.last = time.monotonic()
        self.silence = 0 if verbose else SILENCE_SECONDS

    def emit(self, record: logging.LogRecord) -> None:
        now = time.monotonic()
        if record.levelno >= logging.INFO or now - self.last >= self.silence:
            print(f"[{now - self.start:6.1f}s] {_worded(record)}", file=sys.stderr)
            self.last = now


def _worded(record: logging.LogRecord) -> str:
    kind = "warning: " if record.levelno >= logging.WARNING else ""
    return kind + printable(as_typed(record))


class _Bars(logging.Handler):
    """A line for each stage. Later messages show beside the current one."""

    def __init__(self, progress: "Progress") -> None:
        super().__init__()
        self.progress = progress

    def emit(self, record: logging.LogRecord) -> None:
        text = _worded(record)
        if hasattr(record, "waits"):  # for the user, so nothing is left spinning
            self.finish()
            self.progress.stop()
            for task in self.progress.task_ids:
                self.progress.remove_task(task)
        if hasattr(record, "stage"):
            self.finish()
            self.progress.add_task(text, total=None, detail="")
            self.progress.start()
        elif (
            record.levelno >= logging.WARNING
            or text.startswith("resuming")
            or not self.progress.tasks
        ):
            self.progress.console.print(text, markup=False, highlight=False)
        else:
            share = getattr(record, "progress", None)
            fill = {} if share is None else {"total": 1.001, "completed": share}
            self.progress.update(self.progress.task_ids[-1], detail=text, **fill)

    def finish(self) -> None:
        if self.progress.tasks:
            self.progress.update(self.progress.task_ids[-1], total=1, completed=1, detail="")


def _bars() -> _Bars | None:
    """Rich loads only for a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    progress = Progress(
        SpinnerColumn(finished_text="✓"),
        TextColumn("{task.description}", markup=False),
        BarColumn(16),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        redirect_stdout=False,
    )
    return _Bars(progress) if console.is_interactive else None


@contextmanager
def showing_progress(verbose: bool) -> Iterator[None]:
    log = logging.getLogger("sslspark")
    bars = _bars() if sys.stderr.isatty() else None
    handler = bars or _Lines(verbose)
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
        if bars:
            bars.finish()
    finally:
        log.removeHandler(handler)
        if bars and bars.progress.tasks:
            bars.progress.stop()
