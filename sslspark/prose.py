"""Figures and tables, as a command prints them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sslspark.errors import printable

ROWS_SHOWN = 100  # of a table that may be long


def amount(value: float) -> str:
    """To three digits, or in whole numbers."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def between(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({low:.1%} to {high:.1%})"


def ranged(figures: Mapping[str, Any], name: str) -> str:
    """The share of this name, with its interval."""
    return "-" if figures[name] is None else between(figures[name], *figures[f"{name}_interval"])


def table(header: tuple[str, ...], rows: Iterable[tuple]) -> list[str]:
    cells = [header, *(tuple(printable(cell)[:60] for cell in row) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    ]


def long_table(header: tuple[str, ...], rows: list[tuple]) -> Iterator[str]:
    """Its first rows, after a blank line. Nothing, if it has none."""
    if rows:
        yield from ["", *table(header, rows[:ROWS_SHOWN])]
    if len(rows) > ROWS_SHOWN:
        yield f"  … {len(rows) - ROWS_SHOWN:,} more, in --json"
