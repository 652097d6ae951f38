"""The accuracy of a run, and a correction of its confidence, from rows that were drawn at random.

Labels that were chosen are not like the other rows, so only random rows measure either.
"""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from sslspark.annotations.classes import SKIPPED
from sslspark.evidence.plan import Plan
from sslspark.maths import calibration
from sslspark.maths.arrays import NONE, Vector
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.maths.decisions import KEPT
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import take
from sslspark.store.format import Accuracy, Calibration
from sslspark.tasks import tests
from sslspark.tasks.classes.output import Answers


class Judged(NamedTuple):
    """Random rows: each one's label, as Tested has it, its prediction, and the confidence in that.

    A row that could not be predicted without its own label has NONE and NaN.
    """

    label: Vector
    said: Vector
    confidence: Vector


def tested(runtime: Runtime, plan: Plan, found: Calibration, messages: Messages) -> Judged:
    """From Tested and each page's Top."""
    if (rows := tests.judged(runtime, plan, messages, KEPT)) is None:
        return Judged._make(np.empty(0, kind) for kind in (int, int, float))
    answers = Answers.of(rows.top, found, plan.columns)
    is_predicted = (answers.confidence > 0) & ~(plan.settings.open & answers.is_novel)
    return take(Judged(rows.label, answers.order[:, 0], answers.confidence), is_predicted)


def with_sample(found: Calibration, rows: Judged, classes: int) -> Calibration:
    """With the map that makes confidence agree with these rows."""
    label, said, confidence = take(rows, (rows.label != SKIPPED) & (rows.said != NONE))
    if len(label) < LEAST_LABELS:
        return found
    slope, shift = calibration.fit_to_rows(confidence, label == said, found.noise, 1 / classes)
    return structs.replace(found, calibrated=True, slope=slope, shift=shift, sample=len(label))


def accuracy(rows: Judged, noise: float = 0.0) -> Accuracy | None:
    return tests.accuracy(rows.label, (rows.label == rows.said) & (rows.said != NONE), noise)
