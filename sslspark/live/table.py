"""A session's rows as they stood at one moment. Reading them keeps no label waiting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from sslspark.annotations.answers import TEST
from sslspark.annotations.classes import SKIPPED
from sslspark.live.book import Book
from sslspark.live.held import HeldRun
from sslspark.maths.arrays import NONE, Vector
from sslspark.review import cards
from sslspark.review.sheet import MARK
from sslspark.store.format import ROLES

MARKS = pa.array([*ROLES, "skipped"])


def own_columns(book: Book) -> pa.Table:
    """The rows' own columns, in the book's order, with the id first."""
    own = book.run.runtime.to_arrow(cards.own_columns(book.run)).combine_chunks()
    return book.in_order(own, book.run.manifest.id_col)


@dataclass(frozen=True)
class LiveTable:
    held: HeldRun  # a snapshot
    own: pa.Table

    def take(self, rows: Vector) -> pa.Table:
        """Their own columns, any answer that each was given and in what role, and the decisions."""
        book, table = self.held.book, self.own.take(rows)
        label, role = book.label[rows], book.role[rows]
        mark = np.where((label == SKIPPED) & (role != TEST), len(ROLES), role)
        added = {
            cards.GIVEN: book.answers(rows),
            MARK: MARKS.take(pa.array(mark, mask=label == NONE)),
        }
        decided = self.decisions(rows)
        for name, values in (added | dict(zip(decided.column_names, decided, strict=True))).items():
            table = table.append_column(name, values)
        return table

    def decisions(self, rows: Vector) -> pa.Table:
        return pa.table(self.held.decisions(rows)).drop_columns("label")

    @cached_property
    def decided(self) -> pa.Table:
        """Every row's decisions."""
        return self.decisions(np.arange(len(self.own)))
