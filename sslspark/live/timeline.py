"""When each row's answer last changed, so that of two at one session neither undoes the other."""

import numpy as np

from sslspark.errors import InputError
from sslspark.live.book import Book
from sslspark.maths.arrays import Vector


class Overtaken(InputError):
    """A change was asked for by one who had not seen the latest."""


class Timeline:
    """`revision` counts the changes. A row whose answer came from the saved run is at 0.

    `steps` has the revision of each change that can be undone, in order.
    """

    def __init__(self, book: Book) -> None:
        self.revision, self.changed_at = 0, np.zeros(len(book.ids), np.int32)
        self.steps: list[int] = []
        for number, change in enumerate(book.history, 1):
            self.note(change.rows, number)

    def note(self, rows: Vector, steps: int) -> None:
        """A change of these rows, after which so many steps can be undone."""
        self.revision += 1
        self.changed_at[rows] = self.revision
        self.steps = [*self.steps, self.revision][:steps]

    def require_unchanged(self, seen: int | None, rows: Vector | slice = slice(None)) -> None:
        if seen is not None and (self.changed_at[rows] > seen).any():
            raise Overtaken(
                "a change must rest on the latest labels, but these have changed since you saw "
                "them. Look at them again."
            )
