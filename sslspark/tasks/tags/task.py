"""Any number of tags for each row: Y has a column for each tag, and a labelled row's 0s count."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from msgspec import structs
from scipy import sparse

from sslspark.evidence.member import Member
from sslspark.evidence.rows import ScoredRows
from sslspark.evidence.spreading import FAR
from sslspark.maths.arrays import NONE, Matrix, Vector, groups
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.maths.decisions import KEPT, best_first
from sslspark.runtime.messages import take
from sslspark.settings import TAGS
from sslspark.store.format import Accuracy, Calibration, Top
from sslspark.tasks import tests
from sslspark.tasks.base import Scored
from sslspark.tasks.estimates.evidence import Evidence
from sslspark.tasks.estimates.output import EstimatesOutput
from sslspark.tasks.estimates.task import Estimates, Readout
from sslspark.tasks.tags import chances
from sslspark.tasks.tags.chances import Chances
from sslspark.tasks.tags.evaluator import TagsEvaluator
from sslspark.tasks.tags.names import TagNames
from sslspark.tasks.tags.output import TagsOutput, indicators
from sslspark.tasks.tags.self_training import SelfTrained
from sslspark.tasks.tests import Judged

ASKED_SCORES = 2**18  # rows x tags, on which the cut-off is chosen


@dataclass(frozen=True, kw_only=True)
class Tags(Estimates[Chances]):
    NAME: ClassVar = TAGS
    READOUT: ClassVar = Readout[Chances]
    OUTPUT: ClassVar = TagsOutput
    EVALUATOR: ClassVar = TagsEvaluator()
    IS_ROBUST: ClassVar = False
    USUAL_NOISE: ClassVar = 0.05

    @staticmethod
    def columns(classes: int) -> int:
        return classes + 1

    @property
    def scores(self) -> int:
        return len(self.classes)

    @cached_property
    def Y(self) -> sparse.csr_array:
        return indicators(self.labels, self.classes)

    @property
    def of_features(self) -> list[Member]:
        named = [TagNames(1.5, self.names)] if self.names else []
        return [*super().of_features, SelfTrained(0.5), *named]

    def asked(self, sample: ScoredRows) -> Vector:
        free = np.flatnonzero(sample.is_free)
        return free[:: len(free) * self.plan.columns // ASKED_SCORES + 1]

    def learn(self, sample: ScoredRows, hidden: Scored, asked: Scored) -> tuple[Chances, Top]:
        """A hidden label has no part in the shares by which it is judged.

        One whose tags are on no other row could never be found, and would only teach that no
        member is of any use. So would a very few, and then the usual slopes stand.
        """
        labelled, Y = self.targets(sample, np.flatnonzero(sample.label != NONE))
        fold, means = sample.fold[labelled], chances.share_of(Y)
        share = np.empty((np.sum(fold != NONE), len(means)), np.float32)
        truth, has_witness = Y[fold != NONE], np.empty(len(share), bool)
        for each, these in groups(fold[fold != NONE]):
            seen = Y[fold != each]
            share[these] = chances.share_of(seen)
            has_witness[these] = truth[these] @ seen.any(axis=0) > 0

        evidence = Evidence.of(hidden.scores, self.unit, share)
        is_fair = evidence.is_reached & (has_witness | ~truth.any(axis=1))
        is_fair &= is_fair.sum() >= LEAST_LABELS
        estimates = {name: own[is_fair] for name, own in evidence.estimates.items()}
        found = chances.fit(estimates, share[is_fair], truth[is_fair], self.usual)
        top = self.from_scores(of_hidden := found.of(evidence.estimates, share), evidence)
        typical = of_hidden[evidence.is_reached]
        if len(asked.scores[FAR]):
            free = Evidence.of(asked.scores, self.unit, means)
            typical = np.r_[typical, found.of(free.estimates, means)[free.is_reached]]
        return found._replace(means=means, cutoff=chances.best_cutoff(typical)), top

    def answers(self, learned: Chances, evidence: Evidence) -> Top:
        scores = learned.of(evidence.estimates, learned.means)
        if evidence.copied:
            evidence.copied.mix_into(scores)
        return self.from_scores(scores, evidence)

    def from_scores(self, scores: Matrix, evidence: Evidence) -> Top:
        most = max(self.plan.settings.top or len(self.classes), self.kept)
        return evidence.top(*best_first(scores, most))

    def as_estimate(self, scores: Matrix) -> Matrix:
        return scores

    def calibration(self, readout: Readout[Chances]) -> Calibration:
        assert readout.learned
        return structs.replace(super().calibration(readout), cutoff=readout.learned.cutoff)

    def accuracy(self, output: EstimatesOutput, random: Judged) -> Accuracy | None:
        answered = take(random, random.label >= 0)
        is_right = output.agrees(output.said(answered.top), output.names(answered.label))
        return tests.accuracy(random.label, is_right)

    def doubt(self, top: Top) -> Vector:
        """The share of a row's tags that it is expected to get wrong."""
        chance = top.scores[:, :KEPT]
        doubt = 2 * np.minimum(chance, 1 - chance).sum(axis=1) / (1 + chance.sum(axis=1))
        return np.where(top.reached, doubt.clip(1e-6, 1), 1)
