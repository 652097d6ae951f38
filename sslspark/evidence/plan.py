"""What a fit is asked for, and how much checking of itself it can afford.

A *page* is a range of vertices small enough for one task to hold its scores in every column.
The *sample* is some vertices drawn at random, and the first labels of each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.field.blocks import Cut, slice_width
from sslspark.field.problem import Method
from sslspark.maths import solvers
from sslspark.maths.arrays import NONE, Vector, scramble
from sslspark.settings import SolveSettings
from sslspark.store.format import Layout

PAGE_SCORES, PAGE_ROWS = 2**23, 2**17

SAMPLE_ROWS = 2**15
SAMPLE_LABELS = 10_000
SAMPLE_SCORES = 2**22  # rows x columns, for each of the two above
SAMPLE_FEATURES = 2**25  # rows x features, likewise
LEAST_OF_A_CLASS = 5  # labels in the sample, if it has that many

FOLDS = 5
FEW_FOLDS = 3  # hides more labels in each solve
CHEAP_PRODUCTS = 1e8  # multiplications a round that the folds may always take
LEAST_COLUMNS = 32  # fewer are hardly cheaper, since following an edge costs as much as 20
ENOUGH_LABELS, PLENTY_OF_LABELS = 500, 2_000  # hidden
ROUGH = 1e-2  # the folds' tolerance


class Folds(NamedTuple):
    """The labels take turns among `total` folds, and the first `hidden` are hidden one by one."""

    total: int
    hidden: int
    drawn_first: bool = False  # the first fold is the labels that were drawn at random

    def of(self, turn: Vector, is_drawn: Vector) -> Vector:
        """The fold that hides each label, or NONE."""
        fold = turn % self.total
        if self.drawn_first:
            fold = np.where(is_drawn, 0, 1 + turn % (self.total - 1))
        return np.where((turn != NONE) & (fold < self.hidden), fold, NONE)


@dataclass(frozen=True)
class Plan:
    layout: Layout
    columns: int  # of the scores: one for each class, or as the task has them
    settings: SolveSettings
    dimensions: int = 0  # of the stored features, if there are any
    audits: bool = False  # every label is hidden in turn, and the pages get those scores
    has_edges: bool = False  # the user's own, beside those features
    edge_share: float = 0.0  # theirs, of the weights that the labels spread over
    is_table: bool = False  # they came as columns, each with a meaning of its own
    numbers: Sequence[int] = ()  # the places of a table's numbers, among its features
    has_text: bool = False
    columns_compete: bool = True  # as classes do, each read against its own mean; or share one unit

    @property
    def method(self) -> Method:
        return Method.of(self.settings)

    @property
    def blends(self) -> bool:
        return self.settings.method == "auto"

    # Slices and pages

    @property
    def width(self) -> int:
        return slice_width(self.layout, self.columns)

    def cut(self, columns: int) -> Cut:
        """For solving so many columns, a slice at a time."""
        return Cut(self.layout, self.method, min(columns, self.width + 1), self.settings.blocks)

    @property
    def page_rows(self) -> int:
        return min(PAGE_ROWS, PAGE_SCORES // self.columns)

    @property
    def pages(self) -> int:
        return ceil(self.layout.vertices / self.page_rows)

    @property
    def page_starts(self) -> Vector:
        return np.arange(self.pages + 1) * self.page_rows

    @property
    def keeps_field(self) -> bool:
        """Whether spreading's scores are stored, for a later solve to start from."""
        fits = self.layout.most_degree <= 1e60 * self.layout.least_weight  # G in float32
        return self.method.momentum and fits and self.columns <= self.width and self.columns_compete

    # The sample

    def _at_most(self, rows: int) -> int:
        features = SAMPLE_FEATURES // self.dimensions if self.blends and self.dimensions else rows
        return min(rows, SAMPLE_SCORES // self.columns, features)

    @property
    def sample_labels(self) -> int:
        """About the most that the sample has."""
        return self._at_most(SAMPLE_LABELS)

    @property
    def labels_of_a_class(self) -> int:
        return max(self.sample_labels // self.columns, LEAST_OF_A_CLASS)

    @property
    def class_stride(self) -> int:
        """With very many classes, the sample has the labels of every so manyth."""
        return ceil(self.labels_of_a_class * self.columns / self.sample_labels)

    @property
    def reads_features(self) -> bool:
        return self.blends and self.dimensions > 0 and self.class_stride == 1

    @property
    def sample_rows(self) -> int:
        """At most."""
        return min(self.layout.vertices, sum(map(self._at_most, (SAMPLE_ROWS, SAMPLE_LABELS))))

    def is_drawn(self, vertex: Vector) -> Vector:
        """Is the vertex in the uniform part of the sample?"""
        share = self._at_most(SAMPLE_ROWS) / self.layout.vertices
        return scramble(scramble(vertex)) <= share * 2.0**64  # the first hash orders the turns

    def is_early(self, label: Vector, turn: Vector) -> Vector:
        """Is the label one of the first of its class, which the sample has?"""
        return (label % self.class_stride == 0) & (turn - label < self.labels_of_a_class)

    # The folds

    @property
    def fold_columns(self) -> int:
        """At most: those of one fold, or what is cheap."""
        cheap = int(CHEAP_PRODUCTS / max(self.layout.edges, 1))
        return min(max(cheap, LEAST_COLUMNS, self.columns), FOLDS * self.columns)

    def folds(self, given: Vector, drawn: int = 0) -> Folds:
        """For these counts of labels, of which so many were `drawn` at random."""
        if self.audits:
            return Folds(FOLDS, FOLDS)
        if not (labels := int(given[given > 1].sum())):
            return Folds(FOLDS, 0)
        hidden = min(self.fold_columns // self.columns, ceil(PLENTY_OF_LABELS * FOLDS / labels))
        if labels / 2 <= FOLDS * drawn <= 1.5 * labels:
            # They measure the run, and would make it look worse if chosen labels were hidden too.
            return Folds(FOLDS, hidden, drawn_first=True)
        is_short = hidden <= FEW_FOLDS and labels * hidden / FOLDS < ENOUGH_LABELS
        return Folds(FEW_FOLDS if is_short else FOLDS, hidden)

    @property
    def fold_method(self) -> Method:
        """Ranks and a few weights need two digits: on a large graph, only in most rows."""
        rough = replace(self.method, tolerance=ROUGH, rough=True)
        if rough.momentum and self.columns * self.layout.edges > CHEAP_PRODUCTS:
            return replace(rough, max_rounds=solvers.rounds_to_gain(rough.alpha, 1 / ROUGH))
        return rough
