"""What a Jupyter notebook shows: text that stays text, and a line of progress."""

import html
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sslspark.threads import repeating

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

    handle, start, is_shown = DisplayHandle(), time.monotonic(), False

    def tick() -> None:
        nonlocal is_shown
        show = handle.update if is_shown else handle.display
        show({"text/plain": f"{doing}: {time.monotonic() - start:.0f} s"}, raw=True)
        is_shown = True

    try:
        with repeating(tick, TICK_SECONDS):
            yield
    finally:
        if is_shown:
            handle.update({"text/plain": ""}, raw=True)
