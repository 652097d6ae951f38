"""What a propagation is asked for, and how much checking of itself it can afford."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.maths import metric
from sslspark.maths.arrays import Vector, scramble
from sslspark.solve.blocks import NONE
from sslspark.solve.seeds import GATHERED
from sslspark.solve.spread import Job

SAMPLE_ROWS = 2**15
SAMPLE_LABELS = 10_000
SAMPLE_SCORES = 2**22  # rows x classes, for each of the two above
SAMPLE_FEATURES = 2**25  # rows x features, likewise
LEAST_OF_A_CLASS = 5  # labels in the sample, if it has that many

FOLDS = 5
FEW_FOLDS = 3  # hides more labels in each solve
CHEAP_PRODUCTS = 1e8  # multiplications a round that the folds may always take
LEAST_COLUMNS = 32  # fewer are hardly cheaper, since following an edge costs as much as 20
ENOUGH_LABELS, PLENTY_OF_LABELS = 500, 2_000  # hidden
QUICK_ROUNDS = 0.4  # of the main solve's, for the folds of a large graph
LOOSER = 100  # than the main solve: ranks and a few weights need few digits


class Folds(NamedTuple):
    """The labels are dealt into `dealt` folds, and the first `solved` are hidden in turn."""

    dealt: int
    solved: int

    def of(self, deal: Vector) -> Vector:
        """The fold in which each label is hidden, or NONE."""
        fold = deal % self.dealt
        return np.where((deal != NONE) & (fold < self.solved), fold, NONE)


@dataclass(frozen=True)
class Plan:
    job: Job
    priors: str | Vector = "auto"  # a rule's name, or known shares
    blends: bool = False
    open_world: bool = False
    dimensions: int = 0  # of the stored features, if there are any
    locally_scaled: bool = False  # then a tiny degree marks an outlier
    guess_sources: int = 0
    has_findings: bool = False  # an earlier run's, from these labels and nearly these rows

    def _at_most(self, rows: int) -> int:
        features = SAMPLE_FEATURES // self.dimensions if self.blends and self.dimensions else rows
        return min(rows, SAMPLE_SCORES // self.job.classes, features)

    @property
    def knows_shares(self) -> bool:
        return not isinstance(self.priors, str)

    @property
    def is_raw(self) -> bool:
        """The classes are not weighed, as in the papers."""
        return not self.knows_shares and self.priors == "none"

    @property
    def can_keep_findings(self) -> bool:
        """Known shares and raw scores are promises about the very rows that are solved."""
        return not (self.knows_shares or self.is_raw or self.guess_sources)

    @property
    def labels_of_a_class(self) -> int:
        return max(self._at_most(SAMPLE_LABELS) // self.job.classes, LEAST_OF_A_CLASS)

    @property
    def class_stride(self) -> int:
        """With very many classes, the sample has the labels of every so manyth."""
        return ceil(self.labels_of_a_class * self.job.classes / self._at_most(SAMPLE_LABELS))

    @property
    def models_features(self) -> bool:
        return self.blends and self.dimensions > 0 and self.class_stride == 1

    @property
    def sample_rows(self) -> int:
        """At most."""
        return min(self.job.layout.vertices, sum(map(self._at_most, (SAMPLE_ROWS, SAMPLE_LABELS))))

    def is_drawn(self, vertex: Vector) -> Vector:
        """Is the vertex in the uniform part of the sample?"""
        share = self._at_most(SAMPLE_ROWS) / self.job.layout.vertices
        return scramble(scramble(vertex)) <= share * 2.0**64  # the first hash orders the deal

    def is_sampled(self, vertex: Vector, label: Vector, deal: Vector) -> Vector:
        """The sample is the drawn vertices, and the labels that were dealt first in each class."""
        is_early = (label % self.class_stride == 0) & (deal - label < self.labels_of_a_class)
        return self.is_drawn(vertex) | ((label != NONE) & is_early)

    def samples_all(self, given: Vector) -> bool:
        """For these counts of labels."""
        most = min(self.labels_of_a_class, GATHERED // self.job.layout.shards)
        return bool(self.class_stride == 1 and given.max() <= most)

    @property
    def _is_cheap(self) -> bool:
        return self.job.classes * self.job.layout.edges <= CHEAP_PRODUCTS

    @property
    def fold_columns(self) -> int:
        """At most: those of one fold, or what is cheap."""
        cheap = int(CHEAP_PRODUCTS / max(self.job.layout.edges, 1))
        return min(max(cheap, LEAST_COLUMNS, self.job.classes), FOLDS * self.job.classes)

    def folds(self, given: Vector) -> Folds:
        """For these counts of labels."""
        if not (labels := int(given[given > 1].sum())):
            return Folds(FOLDS, 0)
        solved = min(self.fold_columns // self.job.classes, ceil(PLENTY_OF_LABELS * FOLDS / labels))
        is_short = solved <= FEW_FOLDS and labels * solved / FOLDS < ENOUGH_LABELS
        return Folds(FEW_FOLDS if is_short else FOLDS, solved)

    def fold_job(self, rounds: int) -> Job:
        """Beside a main solve that took so many rounds."""
        rounds = rounds if self._is_cheap else ceil(QUICK_ROUNDS * rounds)
        tolerance = min(LOOSER * self.job.tolerance, 1e-2)
        return replace(self.job, tolerance=tolerance, max_rounds=rounds, blocks=None, rough=True)

    @property
    def near_job(self) -> Job:
        """Spreading with a short reach."""
        alpha, rounds = metric.NEAR
        return replace(self.job, alpha=alpha, max_rounds=rounds, blocks=None, rough=True)
