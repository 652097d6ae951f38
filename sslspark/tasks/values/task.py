"""A real value for each row, with an interval. A Top's scores are the value, `low` and `high`."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import structs
from scipy import sparse

from sslspark.evidence.member import Member
from sslspark.evidence.ridge import Ridge
from sslspark.evidence.rows import ScoredRows
from sslspark.evidence.spreading import NEAR, Spreading
from sslspark.maths.arrays import NONE, Matrix, Vector, shares
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.runtime.messages import take
from sslspark.settings import ALPHA, VALUES
from sslspark.store.format import Calibration, Top
from sslspark.tasks.base import Scored
from sslspark.tasks.estimates.evidence import REACH, Evidence
from sslspark.tasks.estimates.output import EstimatesOutput
from sslspark.tasks.estimates.task import Estimates, Readout
from sslspark.tasks.tests import Judged
from sslspark.tasks.values import blend, intervals, scale
from sslspark.tasks.values.blend import Blend
from sslspark.tasks.values.evaluator import ValuesEvaluator
from sslspark.tasks.values.intervals import Intervals, Signs
from sslspark.tasks.values.output import ValuesOutput
from sslspark.tasks.values.scale import Scale

REACH_ROUNDS = 33  # enough for two digits
LEAST_FOR_SIGN = 20  # labels, none of them negative, after which no answer is


class Learned(NamedTuple):
    means: Vector
    blend: Blend
    intervals: Intervals

    @property
    def weights(self) -> dict[str, float]:
        sums = shares(np.sum(list(self.blend.slopes.values()), axis=1) + 1e-9)
        return dict(zip(self.blend.slopes, sums.tolist(), strict=True))


@dataclass(frozen=True, kw_only=True)
class Values(Estimates[Learned]):
    NAME: ClassVar = VALUES
    READOUT: ClassVar = Readout[Learned]
    OUTPUT: ClassVar = ValuesOutput
    EVALUATOR: ClassVar = ValuesEvaluator()
    IS_ROBUST: ClassVar = True
    USUAL_NOISE: ClassVar = 1.0

    @staticmethod
    def columns(classes: int) -> int:
        return 3

    @property
    def scores(self) -> int:
        return 3

    @cached_property
    def is_set_aside(self) -> Vector:
        """The papers' own methods take every label as it is."""
        return scale.wild(self.labels.to_numpy(), self.counts) & self.plan.blends

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.labels.to_numpy(), self.counts * ~self.is_set_aside)

    @cached_property
    def Y(self) -> sparse.csr_array:
        return sparse.csr_array(self.scale.columns(self._units.clip(0, 1)))

    @property
    def _units(self) -> Vector:
        return self.scale.units(self.labels.to_numpy())

    @cached_property
    def _spread(self) -> float:
        """The labels' standard deviation, in units."""
        share = shares(1.0 * self.counts * ~self.is_set_aside)
        return float(np.sqrt(share @ (self._units - share @ self._units) ** 2))

    @property
    def members(self) -> list[Member]:
        method = self.plan.method
        if method.momentum:  # it is spreading, whose own K 1 says how far a row is from a label
            return super().members
        return [*super().members, Spreading(REACH, 0.0, method.spreading(ALPHA, REACH_ROUNDS))]

    @property
    def of_features(self) -> list[Member]:
        return [*super().of_features, Ridge(1.0)]

    def asked(self, sample: ScoredRows) -> Vector:
        return np.empty(0, int)

    def learn(self, sample: ScoredRows, hidden: Scored, asked: Scored) -> tuple[Learned, Top]:
        means = self.targets(sample, np.flatnonzero(sample.label != NONE))[1].mean(axis=0)
        evidence, Y = Evidence.of(hidden.scores, self.unit, means), sample.Y(np.r_[hidden.rows])
        is_fair = evidence.is_reached & Y.any(axis=1)
        estimates = {name: own[is_fair] for name, own in evidence.estimates.items()}
        Y, found = self.unit * Y[is_fair, :-1], Blend.alone()
        if NEAR in estimates and len(Y) >= LEAST_LABELS:
            found = blend.fit(self.scale, estimates, Y, self.usual)
        y, signs = self._blended(found, evidence)
        widths = intervals.fit(Y[:, 0] - y[is_fair], take(signs, is_fair), self._spread)
        learned = Learned(means, found, widths)
        return learned, self.answers(learned, evidence)

    def _blended(self, found: Blend, evidence: Evidence) -> tuple[Vector, Signs]:
        y, disagreement = found(self.scale, evidence.estimates)
        y = np.maximum(y, self.scale.units(np.array(self._least)))
        return y, Signs(evidence.remoteness, self.scale.slope(y), disagreement)

    @cached_property
    def _least(self) -> float:
        return 0.0 if self.counts.sum() >= LEAST_FOR_SIGN and self.scale.least >= 0 else -np.inf

    def answers(self, learned: Learned, evidence: Evidence) -> Top:
        y, signs = self._blended(learned.blend, evidence)
        reach = learned.intervals(signs)
        if copied := evidence.copied:
            copied.mix_into(y[:, None])
            reach[copied.rows] *= copied.error_left[:, None]
        scores = self.scale.values(np.c_[y, y - reach[:, 0], y + reach[:, 1]])
        return self.from_scores(np.maximum(scores, self._least), evidence)

    def from_scores(self, scores: Matrix, evidence: Evidence) -> Top:
        return evidence.top(np.tile(np.arange(3, dtype=np.int16), (len(scores), 1)), scores)

    def as_estimate(self, scores: Matrix) -> Matrix:
        return self.scale.columns(self.scale.units(scores[:, 0]))

    def calibration(self, readout: Readout[Learned]) -> Calibration:
        spread = self._spread * self.scale.span
        floor = self._least if np.isfinite(self._least) else None
        return structs.replace(super().calibration(readout), spread=spread, floor=floor)

    def by_hidden(self, output: EstimatesOutput, hidden: Judged) -> Calibration:
        """The intervals were fitted to each vertex's mean, which single rows may stray from."""
        found = super().by_hidden(output, hidden)
        return structs.replace(found, stretch=max(found.stretch, 1.0))

    def doubt(self, top: Top) -> Vector:
        """The interval's width, beside the labels' own spread."""
        width, spread = top.scores[:, 2] - top.scores[:, 1], self._spread * self.scale.span
        return np.where(top.reached, np.maximum(width / (width + 4 * spread), 1e-6), 1)
