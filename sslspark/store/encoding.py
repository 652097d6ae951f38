"""The part of a graph's manifest that says how a row became a vector.

    columns:  plan (category) | spent (number) | subject, body (text)
    vector:   [ free pro team |  value, gap    |   one embedding    ]

Each column has `width` places, in order, and the texts share the last ones.
"""

import io
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sslspark.maths.arrays import Matrix, Vector

AXES = "_encoder/axes-{}.npz"

NUMBER, DATE, BOOLEAN, CATEGORY = "number", "date", "boolean", "category"
TEXT, VECTOR, SPARSE = "text", "vector", "sparse"
MEASURES = (NUMBER, DATE)  # which have a centre and a spread
SINGLE_VALUES = (NUMBER, DATE, BOOLEAN, CATEGORY)
IDENTIFIER, CONSTANT, EMPTY, UNREADABLE = LEFT_OUT = "identifier", "constant", "empty", "unreadable"


class Column(Struct, frozen=True, omit_defaults=True):
    """What a sample showed of one column."""

    name: str
    kind: str
    width: int = 0
    centre: float = 0.0  # of a number or a date, which also fills a gap
    spread: float = 0.0  # that it is divided by, or 0 if it keeps its own units
    values: list[str] = []  # a category's, with one place for each
    pattern: str = ""  # that a date is written in
    size: int = 0  # of a vector, as it comes


class Axes(NamedTuple):
    """What a sparse column is projected on. It is stored in AXES, under the column's place."""

    columns: Vector  # ascending
    axes: Matrix  # a row for each of those

    def to_bytes(self) -> bytes:
        np.savez(stream := io.BytesIO(), columns=self.columns, axes=self.axes)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Axes":
        return cls(**np.load(io.BytesIO(content)))


class SentenceModel(Struct, frozen=True):
    name: str  # on Hugging Face, or a folder
    revision: str | None  # the commit there
    digest: str  # of its files


class Encoding(Struct, frozen=True):
    """It has no columns if the features are one vector, or numbers that needed no sample."""

    columns: list[Column] = []
    model: SentenceModel | None = None
    is_mixed: bool = False  # some column, used or not, holds neither numbers nor vectors
    sampled: int = 0  # rows

    def names(self, *kinds: str) -> list[str]:
        return [column.name for column in self.columns if column.kind in kinds]

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind not in LEFT_OUT]

    @property
    def text_cols(self) -> list[str]:
        return self.names(TEXT)

    @property
    def width(self) -> int:
        """The places of all the columns but the texts."""
        return sum(column.width for column in self.columns)

    @property
    def text_span(self) -> slice:
        """The embedding's places. It has unit length, or is zeros if the row's text is empty."""
        return slice(self.width, None)

    @property
    def is_table(self) -> bool:
        return bool(self.names(*SINGLE_VALUES))

    @property
    def is_numbers(self) -> bool:
        """Whether the features keep their own units, for the graph's `scaling` to judge."""
        return all(column.kind == NUMBER for column in self.used)
