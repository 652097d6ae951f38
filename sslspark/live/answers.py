"""Every vertex's answer as it stands: the last fit's, revised for the labels given since."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.field.nearby import WholeGraph
from sslspark.live.book import Book, Seeds
from sslspark.maths.arrays import NONE, Vector
from sslspark.model.model import Model
from sslspark.runtime.messages import Inbox
from sslspark.store.format import Field, Top
from sslspark.tasks.base import Figures

FEW_LABELS, FEW_SHARE = 5, 0.02  # that may come after a fit, and cost under a point of accuracy


class LastFit(NamedTuple):
    """The labels that it knew, and what it said of itself. With no fit yet, there are none."""

    seeds: Seeds
    figures: Figures


class LiveAnswers(ABC):
    """`classes.py` spreads each new label in its own column. `estimates.py` serves other tasks."""

    def __init__(
        self, graph: WholeGraph, model: Model, fit: LastFit, pages: Inbox[Top | Field]
    ) -> None:
        self.graph, self.alpha = graph, model.plan.method.alpha
        self.fit, self.seeds = fit, fit.seeds
        self.top = pages.joined(Top) if Top in pages else None

    @abstractmethod
    def update(self, seeds: Seeds) -> None:
        """Follow these labels. Nothing changes in place, so a shallow copy is a snapshot."""

    @property
    def labels(self) -> Vector:
        """The book's labels that some vertex can get."""
        return np.unique(Seeds.split(self.seeds.pairs)[1])

    @abstractmethod
    def predicts(self, book: Book) -> bool:
        """Whether the labels are enough for any prediction."""

    @abstractmethod
    def is_outdated(self, book: Book) -> bool:
        """Whether there has been no fit, or too much has changed since."""

    @abstractmethod
    def doubt(self, vertices: Vector) -> Vector:
        """How unsure each one's answer is, as `suggest` weighs it."""

    @abstractmethod
    def decisions(self, book: Book, rows: Vector, invalid: Vector) -> dict[str, pa.Array]:
        """The output's label column, under the name `label`, and then the decisions."""

    def _to_predict(self, book: Book, rows: Vector) -> tuple[Vector, Vector]:
        """The distinct vertices that have an answer, and each row's place among them, or NONE."""
        vertex, place = book.vertex[rows], np.full(len(rows), NONE)
        has_answer = (vertex != NONE) & self.predicts(book)
        vertices, place[has_answer] = np.unique(vertex[has_answer], return_inverse=True)
        return vertices, place
