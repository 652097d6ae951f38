"""The tags or values that lie farthest from what their rows get when those labels are hidden."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sslspark.evidence.folds import Labelled, count_votes
from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import Means, Page, ScoredRows
from sslspark.maths.arrays import NONE
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, take, to_driver, to_owners
from sslspark.tasks.base import Audit, Suspects

if TYPE_CHECKING:
    from sslspark.tasks.estimates.task import Estimates, Readout


def suspects(task: "Estimates", runtime: Runtime, audit: Audit, messages: Messages) -> Suspects:
    """A page weighs its spreadings for itself, to judge the labels that the sample lacks."""
    plan, most, found = task.plan, audit.most, [_judged(task, audit.readout)]
    if audit.layers:
        labelled = runtime.step(partial(_to_pages, plan), plan.layout.shards, messages)
        judge = partial(_judge_page, task, audit.layers.means, audit.readout, most)
        offered = runtime.step(judge, plan.pages, audit.layers.messages + labelled)
        found += runtime.collect(runtime.step(partial(_gather, most), 1, offered)).all(Suspects)
    return stack(found).worst(most)


def _judged(task: "Estimates", readout: "Readout") -> Suspects:
    label, _, top = task.hidden(readout)
    output = task.output(task.calibration(readout))
    chance, rival = output.suspicion(top, output.names(label))
    return Suspects(top.key, label, rival, chance, np.full(len(label), NONE))


def _to_pages(plan: Plan, inbox: Inbox[Labelled]) -> Sends[Labelled]:
    return to_owners(plan.page_starts, inbox.joined(Labelled))


def _judge_page(
    task: "Estimates", means: Means, sampled: "Readout", most: int, inbox: Inbox[Page | Labelled]
) -> Sends[Suspects]:
    assert sampled.hidden
    page = ScoredRows.of_page(task.plan, means, inbox)
    rows = np.flatnonzero(page.fold != NONE)
    others = np.setdiff1d(page.vertex[rows], sampled.hidden.top.key)
    if len(others):
        labelled, hidden = inbox.joined(Labelled), task.held_out(page, rows)
        none_drawn = take(labelled, slice(0))
        page = replace(page, votes=count_votes(labelled, none_drawn, others))
        yield send(0, _judged(task, task.readout(sampled, page, hidden, hidden)).worst(most))


def _gather(most: int, inbox: Inbox[Suspects]) -> Sends[Suspects]:
    yield to_driver(inbox.joined(Suspects).worst(most))
