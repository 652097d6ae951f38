"""The rows of the test sample, with the run's answers for them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.annotations.classes import SKIPPED
from sslspark.evidence.folds import Tested
from sslspark.evidence.plan import SAMPLE_LABELS, Plan
from sslspark.maths import metrics
from sslspark.maths.arrays import Matrix, Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver, to_owners
from sslspark.store.format import Accuracy, Top

LEAST_ROWS = 20  # drawn at random, below which no accuracy is stated


class Judged(NamedTuple):
    """Rows' labels, as Tested has them, and then the fields of their Top."""

    label: Vector
    key: Vector
    order: Matrix
    scores: Matrix
    given: Vector
    novelty: Vector | None
    agreement: Vector | None
    is_reached: Vector | None

    @property
    def top(self) -> Top:
        return Top(*self[1:])

    def first(self) -> "Judged":
        """Where keys are places in a random sheet, whose top is a random sample too."""
        return take(self, np.argsort(self.key)[:SAMPLE_LABELS])


def judged(runtime: Runtime, plan: Plan, messages: Messages, most: int) -> Judged | None:
    """From Tested and each page's Top, of which so many scores are kept."""
    pages = runtime.step(partial(_to_pages, plan), plan.layout.shards, messages)
    found = runtime.step(partial(_judge, most), plan.pages, pages + messages.only(Top))
    if Judged not in (reports := runtime.collect(runtime.step(_first, 1, found))):
        return None
    rows = reports.one(Judged)
    # Blanks below the last answer were never reached, and say nothing.
    return take(rows, rows.key <= rows.key[rows.label != SKIPPED].max(initial=0))


def _to_pages(plan: Plan, inbox: Inbox[Tested]) -> Sends[Tested]:
    return to_owners(plan.page_starts, inbox.joined(Tested))


def _judge(most: int, inbox: Inbox[Tested | Top]) -> Sends[Judged]:
    if Tested in inbox:
        (vertex, label, sheet_order), top = inbox.joined(Tested), inbox.one(Top)
        top = take(top, vertex - top.key[0])
        top = top.best(most)._replace(key=sheet_order)
        yield send(0, Judged(label, *top).first())


def _first(inbox: Inbox[Judged]) -> Sends[Judged]:
    yield to_driver(inbox.joined(Judged).first())


def accuracy(label: Vector, is_right: Vector) -> Accuracy | None:
    """The share that agree with their labels. A row with no answer may be right after all."""
    count, blank, right = len(label), int(np.sum(label == SKIPPED)), int(is_right.sum())
    if count - blank < LEAST_ROWS:
        return None
    interval = [metrics.wilson(right, count)[0], metrics.wilson(right + blank, count)[1]]
    commonest = np.bincount(label[label >= 0], minlength=1).max() / count
    return Accuracy(right / count, interval, count, float(commonest), agreement=right / count)
