"""The given classes, and the overruled guesses, that are most likely to be wrong."""

from functools import partial

import numpy as np

from sslspark.evidence.rows import Means, Page, ScoredRows
from sslspark.maths import calibration, suspicion
from sslspark.maths.arrays import NONE, scramble
from sslspark.maths.decisions import KEPT
from sslspark.maths.suspicion import Verdicts
from sslspark.runtime.base import Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Sends, send, stack, take, to_driver
from sslspark.store.format import Top
from sslspark.tasks.base import Audit, Suspects, Task
from sslspark.tasks.classes import guesses
from sslspark.tasks.classes.guesses import Guess
from sslspark.tasks.classes.readout import Readout

SPARE = 2_000
FAIR_LABELS = 4_000  # that the share of wrong labels is inferred from


def suspects(task: Task, runtime: Runtime, audit: Audit, messages: Messages) -> Suspects:
    """The sample's labels are judged by the whole blend, and any others by its spreadings."""
    plan, readout, most = task.plan, audit.readout, audit.most
    offered = []
    if audit.layers:
        judge = partial(_judge_page, task, audit.layers.means, readout, most)
        offered.append(runtime.step(judge, plan.pages, audit.layers.messages))
    if task.guess_sources:
        pages = guesses.by_page(runtime, plan, messages) + messages.only(Top)
        work = partial(_judge_guesses, audit.calibration.power, most)
        offered.append(runtime.step(work, plan.pages, pages))
    found, others = [Suspects.none()], []
    if offered:
        reports = runtime.collect(runtime.step(partial(_gather, most), 1, total(offered)))
        found, others = found + reports.all(Suspects), reports.all(Verdicts)

    sampled = [readout.verdicts(readout.hidden)] if len(readout.hidden.vertex) else []
    if sampled or others:
        worst = _least_plausible(stack(sampled + others), most)
        chances = suspicion.suspicion(worst, _fair(*sampled) if sampled else worst, plan.columns)
        source = np.full(len(worst.label), NONE)
        found.append(Suspects(worst.vertex, worst.label, worst.rival, chances, source))
    return stack(found).worst(most)


def _fair(sampled: Verdicts) -> Verdicts:
    return take(sampled, np.argsort(scramble(sampled.vertex + 1))[:FAIR_LABELS])


def _least_plausible(verdicts: Verdicts, most: int) -> Verdicts:
    """The `most` least plausible and some to spare, since suspicion orders them otherwise."""
    order = np.lexsort((verdicts.vertex, verdicts.plausible))
    return take(verdicts, order[: most + SPARE])


def _judge_page(
    task: Task, means: Means, readout: Readout, most: int, inbox: Inbox[Page]
) -> Sends[Verdicts]:
    assert readout.hidden
    page = ScoredRows.of_page(task.plan, means, inbox)
    rows = np.flatnonzero((page.fold != NONE) & ~np.isin(page.vertex, readout.hidden.vertex))
    hidden = readout.judged(page, task.held_out(page, rows))
    if len(hidden.vertex):
        yield send(0, _least_plausible(readout.verdicts(hidden), most))


def _judge_guesses(power: float, most: int, inbox: Inbox[Guess | Top]) -> Sends[Suspects]:
    if Guess in inbox:
        guess, top = guesses.overruled(inbox)
        is_guess = top.order[:, :KEPT] == guess.label[:, None]
        chances = calibration.chances(top.scores[:, :KEPT], power)
        doubt = suspicion.SUREST * (1 - np.sum(chances * is_guess, axis=1))
        found = Suspects(guess.vertex, guess.label, top.order[:, 0], doubt, guess.source)
        yield send(0, take(found, top.given == NONE).worst(most))


def _gather(most: int, inbox: Inbox[Suspects | Verdicts]) -> Sends[Suspects | Verdicts]:
    if Suspects in inbox:
        yield to_driver(inbox.joined(Suspects).worst(most))
    if Verdicts in inbox:
        yield to_driver(_least_plausible(inbox.joined(Verdicts), most))
