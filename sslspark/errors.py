"""The two failures that a caller can act on, and how a message shows a user's values."""

from collections.abc import Sequence
from math import ceil

NOT_ON_WINDOWS = "sslspark needs Linux or macOS. On Windows, use it in WSL: run `wsl --install`."


class InputError(ValueError):
    """The data or an option is wrong. The message gives the rule, the value and the fix.

    >>> try:
    ...     sslspark.knn_graph(df, neighbors=0)
    ... except sslspark.InputError as error:
    ...     print(error)
    --neighbors must be a whole number from 1 to 200, but it is 0.
    """


class NotConverged(RuntimeError):
    """The solve used all its rounds while some row was still changing.

    >>> try:
    ...     sslspark.propagate(graph, max_rounds=2)
    ... except sslspark.NotConverged:
    ...     result = sslspark.propagate(graph, max_rounds=500)
    """


def some(values: Sequence[object], most: int = 12) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def printable(value: object) -> str:
    """A label must not drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def gigabytes(size: float) -> str:
    """Rounded up, as --memory takes it."""
    return f"{ceil(10 * size / 2**30) / 10:g}G"
