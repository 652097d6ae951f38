"""What to do next with a run, as a command or a call that works as it is printed."""

import shlex
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from sslspark.errors import printable
from sslspark.settings import flag
from sslspark.store.format import Manifest, RunManifest
from sslspark.tasks.catalogue import TASKS

TEST_ROWS, USUAL_ACCURACY = 300, 0.95


class Voice(NamedTuple):
    """`folder` is the run as a command line names it. With none, it speaks Python."""

    folder: str | None = None

    def call(self, command: str, sheet: str | None = None, **options: Any) -> str:
        if self.folder is None:
            given = ({"out": sheet} if sheet else {}) | options
            keywords = (f"{name}={value!r}" for name, value in given.items())
            return f"sslspark.{command}({', '.join(['result', *keywords])})"
        words = ["sslspark", command, self.folder, *([sheet] if sheet else [])]
        for name, value in options.items():
            words += [flag(name), *([] if value is True else [str(value)])]
        return printable(shlex.join(words))

    def draw(self, rows: int = TEST_ROWS) -> str:
        return self.call("suggest", new_sheet("test"), random=True, n=rows)

    @property
    def rest(self) -> str:
        """Where the rows of a table that were left out are."""
        return "the manifest" if self.folder is None else "--json"


def new_sheet(stem: str) -> str:
    """A name that no file here has."""
    names = (f"{stem}{number}.csv" for number in count(1))
    return next(name for name in names if not Path(name).exists())


def next_steps(run: Manifest, voice: Voice) -> Iterator[str]:
    if not isinstance(run, RunManifest):
        return
    is_settled = run.stability and run.stability.is_settled
    has_slips = run.test_labels and run.accuracy and run.accuracy.slips  # which a promise counts
    if has_slips or run.set_aside or (run.held_out and run.held_out.no_better_than_chance):
        yield f"Next, to look for wrong labels: {voice.call('audit', new_sheet('fixes'))}"
    elif not is_settled:
        yield f"Next, to label more rows: {voice.call('suggest', new_sheet('batch'))}"
    if run.test_labels and TASKS[run.task].EVALUATOR.WHY_NO_PROMISE:
        yield f"Next, for more figures: {voice.call('evaluate')}"
    elif run.test_labels:
        yield f"Next, to promise an accuracy: {voice.call('certify', accuracy=USUAL_ACCURACY)}"
    elif run.predicted:
        yield f"Next, to measure it on a random sample: {voice.draw()}"
