"""The accuracy of a run, and a correction of its confidence, from rows that were drawn at random.

Labels that were chosen are not like the other rows, so only random rows measure either.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from sslspark.annotations.classes import SKIPPED
from sslspark.evidence.folds import Tested
from sslspark.evidence.plan import SAMPLE_LABELS, Plan
from sslspark.maths import calibration, metrics
from sslspark.maths.arrays import NONE, Vector
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, take, to_driver, to_owners
from sslspark.store.format import Accuracy, Calibration, Top
from sslspark.tasks.classes.output import Answers

LEAST_ROWS = 20  # drawn at random, below which no accuracy is stated


class Judged(NamedTuple):
    """Random rows: each one's label, as Tested has it, its prediction, and the confidence in that.

    A row that could not be predicted without its own label has NONE and NaN.
    """

    label: Vector
    said: Vector
    confidence: Vector


class JudgedTests(NamedTuple):
    """The fields of Judged, with each row's place in its sheet, and whether it is `predicted`."""

    label: Vector
    said: Vector
    confidence: Vector
    sheet_order: Vector
    is_predicted: Vector

    def first(self) -> "JudgedTests":
        """The top of a random sheet is a random sample too."""
        return take(self, np.argsort(self.sheet_order)[:SAMPLE_LABELS])


def tested(runtime: Runtime, plan: Plan, found: Calibration, messages: Messages) -> Judged:
    """From Tested and each page's Top."""
    pages = runtime.step(partial(_to_pages, plan), plan.layout.shards, messages)
    work = partial(_judge, plan, found)
    judged = runtime.step(work, plan.pages, pages + messages.only(Top))
    none = JudgedTests._make(np.empty(0, kind) for kind in (int, int, float, np.uint64, bool))
    rows = stack([none, *runtime.collect(runtime.step(_first, 1, judged)).all(JudgedTests)])
    # Blanks below the last answer were never reached, and say nothing.
    last = rows.sheet_order[rows.label != SKIPPED].max(initial=0)
    return take(Judged(*rows[:3]), rows.is_predicted & (rows.sheet_order <= last))


def _to_pages(plan: Plan, inbox: Inbox[Tested]) -> Sends[Tested]:
    return to_owners(plan.page_starts, inbox.joined(Tested))


def _judge(plan: Plan, found: Calibration, inbox: Inbox[Tested | Top]) -> Sends[JudgedTests]:
    if Tested in inbox:
        (vertex, label, order), top = inbox.joined(Tested), inbox.one(Top)
        answers = Answers.of(take(top, vertex - top.key[0]), found, plan.columns)
        is_predicted = (answers.confidence > 0) & ~(plan.settings.open & answers.is_novel)
        rows = JudgedTests(label, answers.order[:, 0], answers.confidence, order, is_predicted)
        yield send(0, rows.first())


def _first(inbox: Inbox[JudgedTests]) -> Sends[JudgedTests]:
    yield to_driver(inbox.joined(JudgedTests).first())


def with_sample(found: Calibration, rows: Judged, classes: int) -> Calibration:
    """With the map that makes confidence agree with these rows."""
    label, said, confidence = take(rows, (rows.label != SKIPPED) & (rows.said != NONE))
    if len(label) < LEAST_LABELS:
        return found
    level = np.unique(np.round(4 * calibration.log_odds(confidence)), return_inverse=True)[1]
    count, agree = np.bincount(level), np.bincount(level, label == said)
    mean = np.bincount(level, confidence) / count
    slope, shift = calibration.fit_to_sample(mean, agree, count - agree, found.noise, 1 / classes)
    return structs.replace(found, calibrated=True, slope=slope, shift=shift, sample=len(label))


def accuracy(rows: Judged, noise: float = 0.0) -> Accuracy | None:
    """The share that agree with their labels. The interval allows for two things that lower it.

    A share `noise` of the labels may be wrong, and a row with no answer may be right after all.
    """
    count, blank = len(rows.label), int(np.sum(rows.label == SKIPPED))
    if count - blank < LEAST_ROWS:
        return None
    right = int(np.sum((rows.label == rows.said) & (rows.said != NONE)))
    most = min(metrics.wilson(right + blank, count)[1] / (1 - noise), 1.0)
    interval = [metrics.wilson(right, count)[0], most]
    commonest = np.bincount(rows.label[rows.label >= 0], minlength=1).max() / count
    return Accuracy(right / count, interval, count, float(commonest))
