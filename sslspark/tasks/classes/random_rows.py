"""The accuracy of a run, and a correction of its confidence, from rows that were drawn at random.

Labels that were chosen are not like the other rows, so only random rows measure either.
"""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from sslspark.annotations.classes import SKIPPED
from sslspark.evidence.plan import Plan
from sslspark.maths import calibration
from sslspark.maths.arrays import NONE, Vector, per_unit
from sslspark.maths.blend import MOST_NOISE, USUAL_NOISE
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.maths.decisions import KEPT
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import stack, take
from sslspark.store.format import Accuracy, Calibration
from sslspark.tasks import tests
from sslspark.tasks.classes.output import Answers

UNDERRATED = 2.5  # times as many labels may be slips as it seems: the run's doubt can hide them


class Judged(NamedTuple):
    """Rows: each one's label, as Tested has it, its prediction, and the confidence in that.

    A row that could not be predicted without its own label has NONE and NaN.
    """

    label: Vector
    said: Vector
    confidence: Vector
    rival: Vector  # the label's share of the chances of the classes that were not predicted

    @classmethod
    def of(cls, label: Vector, answers: Answers) -> "Judged":
        others = answers.chances[:, 1:]
        own = np.sum(others, axis=1, where=answers.order[:, 1:] == label[:, None])
        return cls(label, answers.order[:, 0], answers.confidence, own * per_unit(others.sum(1)))

    @classmethod
    def unpredicted(cls, label: Vector) -> "Judged":
        return cls(label, np.full(len(label), NONE), *np.full((2, len(label)), np.nan))

    @property
    def agrees(self) -> Vector:
        return (self.label == self.said) & (self.said != NONE)

    def noise(self, usual: float, classes: int) -> float:
        """The share of these labels that say nothing of their rows, if that is the `usual` one.

        A class that has no other label is one that the run lacks, and is no slip.
        """
        odd = take(self, ~self.agrees & (self.label >= 0) & (self.said != NONE))
        seen = calibration.slips(odd.confidence, odd.rival, usual, classes).sum()
        return float(seen * classes / (classes - 1) / max(len(self.label), 1))


class Drawn(NamedTuple):
    """The hidden labels that were drawn at random, beside the rows that they stand for."""

    rows: Judged
    typical: Vector  # evenly spaced quantiles of the predicted rows' confidence, if they are known


def measured(
    runtime: Runtime, plan: Plan, found: Calibration, drawn: Drawn, tested: Messages | None
) -> tuple[Calibration, Accuracy | None]:
    """With the map that makes confidence agree with the random rows, and the accuracy by them.

    A run that is sure and wrong looks just like a labeller who slipped. But a labeller slips on the
    hidden labels too, so no more slips are allowed for than `found.noise`, which those show.
    """
    rows, typical, classes = *drawn, max(plan.columns, 2)
    if tested is not None and (own := _tested(runtime, plan, found, tested)):
        # Test rows are judged by the run itself, and hidden labels by one that knows less.
        is_enough = tests.accuracy(own.label, own.agrees)
        rows, typical = (own, typical[:0]) if is_enough else (stack([own, rows]), typical)
    answered = take(rows, (rows.label != SKIPPED) & (rows.said != NONE))
    if len(answered.label) < LEAST_LABELS:
        return found, tests.accuracy(rows.label, rows.agrees)

    def line(noise: float) -> tuple[float, float]:
        return calibration.fit_to_rows(answered.confidence, answered.agrees, noise, 1 / classes)

    usual = max(found.noise, USUAL_NOISE)
    mended = rows._replace(confidence=calibration.after_sample(rows.confidence, *line(usual)))
    noise = min(mended.noise(usual, classes), found.noise)
    slope, shift = line(noise)
    found = structs.replace(
        found, calibrated=True, slope=slope, shift=shift, sample=len(answered.label)
    )
    if not (plain := tests.accuracy(rows.label, rows.agrees)):
        return found, None

    # With no label hidden the run is surer, and the hardest rows have since been labelled.
    gain = 0.0
    if len(typical):
        now, hidden = (
            calibration.after_sample(each, slope, shift) for each in (typical, answered.confidence)
        )
        gain = now.mean() - hidden.mean()
    slips = noise if noise > USUAL_NOISE else 0.0  # so much is suspected of a perfect labeller too
    estimate = max((plain.agreement - slips / classes) / (1 - slips), plain.agreement)
    # The interval begins as if no label had slipped, and ends as if all that might have had.
    most = np.clip(mended.noise(UNDERRATED * usual, classes), found.noise, MOST_NOISE)
    low, high = plain.interval[0], plain.interval[1] / (1 - most)
    estimate, low, high = np.clip(np.r_[estimate, low, high] + gain, 0, 1).tolist()
    return found, structs.replace(plain, estimate=estimate, interval=[low, high], slips=slips)


def _tested(runtime: Runtime, plan: Plan, found: Calibration, messages: Messages) -> Judged | None:
    """From Tested and each page's Top."""
    if (rows := tests.judged(runtime, plan, messages, KEPT)) is None:
        return None
    answers = Answers.of(rows.top, found, plan.columns)
    is_predicted = (answers.confidence > 0) & ~(plan.settings.open & answers.is_novel)
    return take(Judged.of(rows.label, answers), is_predicted)
