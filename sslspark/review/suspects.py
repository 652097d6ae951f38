"""What an audit finds, whatever the task."""

from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Vector
from sslspark.review.choosing import Choice
from sslspark.runtime.messages import take


class Suspects(NamedTuple):
    """`source` is that of a guess, and NONE for a label."""

    vertex: Vector
    given: Vector
    rival: Vector
    suspicion: Vector
    source: Vector

    def worst(self, most: int) -> "Suspects":
        """One for a vertex."""
        order = np.lexsort((self.vertex, -self.suspicion))
        first = np.sort(np.unique(self.vertex[order], return_index=True)[1])
        return take(self, order[first[:most]])

    def as_choice(self) -> Choice:
        columns = {name: column.tolist() for name, column in self._asdict().items()}
        return Choice(columns.pop("vertex"), columns)
