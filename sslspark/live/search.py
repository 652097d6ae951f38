"""The rows that match some words and filters, in the order asked for."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.answers import TEST
from sslspark.annotations.classes import SKIPPED
from sslspark.annotations.spelling import class_text
from sslspark.errors import InputError
from sslspark.inputs.cells import mask
from sslspark.live.table import LiveTable
from sslspark.maths.arrays import NONE, Vector
from sslspark.review import outputs
from sslspark.store.format import STATUSES

KINDS = (*STATUSES, "novel", "answered", "unanswered", "skipped", "test")
ORDERS = ("unsure", "sure", "novel", "recent")


@dataclass(frozen=True)
class Query:
    """As `Session.search` describes it."""

    text: str = ""
    label: Any = None
    status: str | None = None
    confidence: tuple[float, float] | None = None
    between: tuple[Any, Any] | None = None
    order: str | None = None

    def __post_init__(self) -> None:
        for name, choices in ("status", KINDS), ("order", ORDERS):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(
                    f"{name} must be one of {', '.join(choices)}, but it is {value!r}."
                )


def matches(table: LiveTable, query: Query, rows: Vector, changed_at: Vector) -> Vector:
    """Those of the `rows` that match. With no `order` they keep their own."""
    if query.between:
        torn, lead = outputs.between(table.decided, list(map(class_text, query.between)))
        torn = torn[np.argsort(lead, kind="stable")]
        rows = torn[np.isin(torn, rows)]
    for is_kept in _filters(table, query):
        rows = rows[is_kept[rows]]
    if query.order is None:
        return rows
    return rows[np.argsort(_keys(table, query.order, changed_at)[rows], kind="stable")]


def _filters(table: LiveTable, query: Query) -> list[Vector]:
    found = []
    if query.text.strip():
        found.append(_has_words(table, query.text))
    if query.status:
        found.append(_is_of_kind(table, query.status))
    if query.label is not None:
        found.append(_has_label(table, class_text(query.label)))
    if query.confidence:
        (low, high), sure = query.confidence, outputs.numbers(table.decided, "confidence")
        found.append(_is_of_kind(table, "predicted") & (low <= sure) & (sure <= high))
    return found


def _has_words(table: LiveTable, text: str) -> Vector:
    """Each in some column of text, in any letter case. A row's very id matches too."""
    own, book = table.own, table.held.book
    texts = [each.cast(pa.large_string()) for each in own.columns if _is_text(each.type)]
    found = np.ones(len(own), bool)
    for word in text.split():
        find = partial(pc.match_substring_regex, pattern=_pattern(word), ignore_case=True)
        hits = (find(each).fill_null(False) for each in texts)
        found &= np.any([mask(each) for each in hits], axis=0)
    named = book.find(book.model.labels.id_format.parse(pa.array([text.strip()])))
    found[named[named != NONE]] = True
    return found


def _pattern(word: str) -> str:
    """So that "pin" finds "pins" and not "topping". Scripts with no case may have no spaces."""
    is_cased = word[0].lower() != word[0].upper()
    return r"(^|\PL)" * is_cased + re.escape(word)


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_of_kind(table: LiveTable, kind: str) -> Vector:
    """A test row is of no other kind: to sift test rows by their predictions would bias them."""
    book = table.held.book
    is_test = (book.role == TEST) & (book.label != NONE)
    by_book = {
        "answered": book.label != NONE,
        "unanswered": book.label == NONE,
        "skipped": (book.label == SKIPPED) & ~is_test,
        "labeled": (book.label >= 0) & ~is_test,
        "test": is_test,
    }
    if kind in by_book:
        return by_book[kind]
    rows = table.decided
    return ~is_test & (
        outputs.is_novel(rows) if kind == "novel" else outputs.has_status(rows, kind)
    )


def _has_label(table: LiveTable, name: str) -> Vector:
    """As its own answer, or if it has none as its prediction, which a test row never shows."""
    book, found = table.held.book, np.zeros(len(table.own), bool)
    found[outputs.members(outputs.column(table.decided, "prediction"), [name])[0]] = True
    answered = np.flatnonzero(book.label >= 0)
    found[(book.label >= 0) | (book.role == TEST)] = False
    found[answered[outputs.members(book.answers(answered), [name])[0]]] = True
    return found


def _keys(table: LiveTable, order: str, changed_at: Vector) -> Vector:
    if order == "recent":
        return -changed_at
    if order == "novel":
        return -outputs.numbers(table.decided, "novelty")
    doubt = outputs.doubt(table.decided) * (1 if order == "sure" else -1)
    return np.where(_is_of_kind(table, "predicted"), doubt, np.inf)
