"""`label`: from raw rows or a run to a page in the browser, until Ctrl-C."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sslspark.api.results import Result
from sslspark.api.session import Session
from sslspark.errors import InputError
from sslspark.server.beginning import OF_A_GRAPH, graph_or_run
from sslspark.server.serving import listener, serving, shown_in_browser
from sslspark.settings import (
    EdgeSettings,
    FeatureSettings,
    GraphSettings,
    LabelSettings,
    Options,
    SolveSettings,
    check_whole,
)
from sslspark.store.location import PathLike

log = logging.getLogger(__name__)


def label(
    source: Any,
    out: PathLike | None = None,
    *,
    port: int = 0,
    browser: bool = True,
    pictures: PathLike | None = None,
    edges: Any = None,
    encoding: str | None = None,
    memory: int | str | None = None,
    **options: Any,
) -> Result:
    """Label in a browser until Ctrl-C, and then save the run. It prints the page's address.

    `label(out)` goes on with a run. `label(rows, out)` begins one from a graph, or from any rows
    that `knn_graph` takes, and goes on with it if it is called again. `pictures` is the folder
    under which a column's paths lead to the rows' pictures.

    >>> result = sslspark.label(df, "out")  # doctest: +SKIP
    """
    kinds = FeatureSettings, GraphSettings, EdgeSettings, LabelSettings, SolveSettings
    given = Options.of(options, *kinds)
    folder = _pictures_folder(pictures)
    with ExitStack() as stack:
        socket = stack.enter_context(listener(check_whole("port", port, 0, 65_535)))
        source = stack.enter_context(graph_or_run(source, out, given, edges, encoding, memory))
        session = Session(source, out, memory=memory, **given.without(*OF_A_GRAPH))
        stack.callback(session.close, save=False)
        with serving(session, socket, folder) as address, _quietly(), ExitStack() as waiting:
            waiting.enter_context(suppress(KeyboardInterrupt))
            waiting.enter_context(_interruptible())
            print(address, flush=True)
            if browser:
                waiting.enter_context(shown_in_browser(address))
            while True:
                time.sleep(1)
        return session.save()


def _pictures_folder(pictures: PathLike | None) -> Path | None:
    folder = None if pictures is None else Path(pictures).expanduser()
    if folder and not folder.is_dir():
        raise InputError(f"--pictures must be a folder, but {folder} is none. Check the path.")
    return folder


@contextmanager
def _quietly() -> Iterator[None]:
    """The stages of each refit and save are of no use to one who is at the page."""
    log.info(
        "Labels are kept as you give them. Ctrl-C saves the run and stops.", extra={"waits": 1}
    )
    package = logging.getLogger("sslspark")
    level = package.level
    package.setLevel(logging.WARNING)
    try:
        yield
    finally:
        package.setLevel(level)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C and SIGTERM are how it ends, so they must not start the command line's deadline."""
    numbers = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(number, signal.default_int_handler) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
