"""`audit` of tags and values: the labels that lie farthest from their rows' hidden answers."""

from dataclasses import replace
from functools import partial

import numpy as np

from sslspark.evidence.folds import Labelled, count_votes
from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import Means, Page, ScoredRows
from sslspark.field.operator import Operator
from sslspark.maths.arrays import NONE
from sslspark.model import fitting, training
from sslspark.model.fitted import Fitted
from sslspark.review.choosing import Choice
from sslspark.review.suspects import Suspects
from sslspark.runtime.base import Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver, to_owners
from sslspark.store.format import Packed
from sslspark.tasks.estimates import task as estimates
from sslspark.tasks.estimates.task import Estimates


def suspects(
    task: Estimates, most: int, is_judged: bool, runtime: Runtime, messages: Messages
) -> Choice:
    """From a Packed Fitted if every label `is_judged` there, or else from what a fit needs.

    A page weighs its spreadings for itself, to judge the labels that the sample lacks.
    """
    packed, others = messages.only(Packed), []
    if not is_judged:
        task, sources = task.seeded(runtime, messages)
        found = fitting.learn(task, Operator, fitting.Earlier(), runtime, messages + sources)
        labelled = runtime.step(partial(_to_pages, task.plan), task.plan.layout.shards, messages)
        judge = partial(_judge_others, task, found.layers.means, found.fitted.readout, most)
        packed = found.packed
        others = [runtime.step(judge, task.plan.pages, found.layers.messages + labelled)]
    offered = total([runtime.step(partial(_judge_sample, task, most), 1, packed), *others])
    worst = runtime.step(partial(_gather, most), 1, offered)
    return runtime.collect(worst).one(Suspects).as_choice()


def _judged(task: Estimates, readout: estimates.Readout) -> Suspects:
    label, _, top = task.hidden(readout)
    output = task.output(task.calibration(readout))
    chance, rival = output.suspicion(top, output.names(label))
    return Suspects(top.key, label, rival, chance, np.full(len(label), NONE))


def _judge_sample(task: Estimates, most: int, inbox: Inbox[Packed]) -> Sends[Suspects]:
    yield send(0, _judged(task, Fitted.read(task, inbox).readout).worst(most))


def _to_pages(plan: Plan, inbox: Inbox[Labelled]) -> Sends[Labelled]:
    return to_owners(plan.page_starts, inbox.joined(Labelled))


def _judge_others(
    task: Estimates,
    means: Means,
    sampled: estimates.Readout,
    most: int,
    inbox: Inbox[Page | Labelled],
) -> Sends[Suspects]:
    assert sampled.hidden
    page = ScoredRows.of_page(task.plan, means, inbox)
    rows = np.flatnonzero(page.fold != NONE)
    if len(others := np.setdiff1d(page.vertex[rows], sampled.hidden.top.key)):
        labelled, hidden = inbox.joined(Labelled), training.held_out(task, page, rows, [])
        page = replace(page, votes=count_votes(labelled, take(labelled, slice(0)), others))
        yield send(0, _judged(task, task.readout(sampled, page, hidden, hidden)).worst(most))


def _gather(most: int, inbox: Inbox[Suspects]) -> Sends[Suspects]:
    yield to_driver(inbox.joined(Suspects).worst(most))
