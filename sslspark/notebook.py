"""What a Jupyter notebook shows: text that stays text, and a line of progress."""

import html
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

TICK_SECONDS = 1.0  # so a quick stage shows nothing

# Jupyter would otherwise typeset what lies between two dollar signs.
NO_MATHS = 'class="tex2jax_ignore mathjax_ignore"'


def text(content: str) -> str:
    return f'<pre {NO_MATHS} style="white-space: pre-wrap">{html.escape(content)}</pre>'


def table(header: Iterable[str], rows: Iterable[Iterable[str | None]], caption: str) -> str:
    def line(tag: str, cells: Iterable[str | None]) -> str:
        each = (f'<{tag} style="text-align: left">{html.escape(c or "")}</{tag}>' for c in cells)
        return f"<tr>{''.join(each)}</tr>"

    head, body = line("th", header), "".join(line("td", row) for row in rows)
    parts = f"<thead>{head}</thead><tbody>{body}</tbody>"
    return f"<div {NO_MATHS}><table>{parts}</table><p>{html.escape(caption)}</p></div>"


@contextmanager
def ticking(doing: str) -> Iterator[None]:
    """In a notebook, show what is being done and for how long, until it is done."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield
        return
    from IPython.display import DisplayHandle

    handle, is_done, start = DisplayHandle(), threading.Event(), time.monotonic()

    def tick() -> None:
        show = handle.display
        while not is_done.wait(TICK_SECONDS):
            show({"text/plain": f"{doing}: {time.monotonic() - start:.0f} s"}, raw=True)
            show = handle.update
        if show == handle.update:
            show({"text/plain": ""}, raw=True)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        is_done.set()
        ticker.join()
