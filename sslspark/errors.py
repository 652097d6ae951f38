"""The two failures that a caller can act on, and how a message shows a user's values."""

import logging
import re
from collections.abc import Sequence
from math import ceil

NOT_ON_WINDOWS = "sslspark needs Linux or macOS. On Windows, use it in WSL: run `wsl --install`."


# A message is written with the command line's flags, which Python's callers know as keywords.
FLAG = re.compile(
    r"""
    (?<!\w) (?: '[^']*' | "[^"]*" | `[^`]*` )      # a value or a command in quotes, which stays
    | (?<![^\s(])                                  # or, at the start of a word,
      (?: --(?P<name>[a-z][a-z-]*) | -(?P<letter>n) ) \b
      (?![./]\w)                                   # a flag, and not a file such as --a.csv,
      (?: [ ] (?P<value>                           # with what is plainly its value
        '[^']*' | "[^"]*" | -?\d[\w.]*\b | none\b | cosine\b | cp1252 | utf-[\w-]+
      ) )?
    """,
    re.VERBOSE,
)
SWITCHES = {"discard-labels", "exact", "open", "overwrite", "random", "skip-invalid"}
NO_KEYWORDS = {"conf", "config", "json", "master", "packages", "properties-file", "verbose"}


def _keyword(found: re.Match[str]) -> str:
    name, value = found["name"] or found["letter"], found["value"]
    if name is None or name in NO_KEYWORDS:
        return found[0]
    keyword = name.replace("-", "_")
    if name in SWITCHES:
        return f"{keyword}=True" + (f" {value}" if value else "")
    if value is None:
        return f"`{keyword}`"
    is_literal = value[0] in "'\"" or (value[-1].isdigit() and not value[0].isalpha())
    return f"{keyword}={value if is_literal else repr(value)}"


class _WithKeywords(Exception):
    """In Python, its message names keywords where the command line's names flags."""

    def __str__(self) -> str:
        return FLAG.sub(_keyword, super().__str__())


class KeywordsInLog(logging.Handler):
    """The package's first handler. It shows nothing, and rewords each line for those after it."""

    def emit(self, record: logging.LogRecord) -> None:
        typed = record.getMessage()
        if FLAG.sub(_keyword, typed) != typed:
            record.msg, record.args = _WithKeywords(typed), ()


def as_typed(said: BaseException | logging.LogRecord) -> str:
    """An error's message, or a line of the log, with the flags as they were written."""
    if isinstance(said, logging.LogRecord):
        return as_typed(said.msg) if isinstance(said.msg, _WithKeywords) else said.getMessage()
    return Exception.__str__(said) if isinstance(said, _WithKeywords) else str(said)


class InputError(_WithKeywords, ValueError):
    """The data or an option is wrong. The message gives the rule, the value and the fix.

    >>> try:
    ...     sslspark.knn_graph(df, neighbors=0)
    ... except sslspark.InputError as error:
    ...     print(error)
    `neighbors` must be a whole number from 1 to 200, but it is 0.
    """


class NotConverged(_WithKeywords, RuntimeError):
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
