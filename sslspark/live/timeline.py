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
        for change in book.history:
            self.note(change.rows)

    def note(self, rows: Vector, is_undo: bool = False) -> None:
        """A change of these rows. A renaming has none."""
        self.revision += 1
        self.changed_at[rows] = self.revision
        self.steps = self.steps[:-1] if is_undo else [*self.steps, self.revision]

    def require_unchanged(self, seen: int | None, rows: Vector | None = None) -> None:
        """These rows, or by default anything."""
        latest = self.revision if rows is None else self.changed_at[rows].max()
        if seen is not None and latest > seen:
            raise Overtaken(
                "a change must rest on the latest labels, but these have changed since you saw "
                "them. Look at them again."
            )
