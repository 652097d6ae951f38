"""`audit`: the given labels, and the overruled guesses, that are most likely to be wrong."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.inputs.folders import StoredRun
from sslspark.labels.gather import Labels
from sslspark.labels.sources import class_array
from sslspark.maths import suspicion
from sslspark.maths.arrays import Vector, scramble
from sslspark.maths.calibration import Calibrator
from sslspark.maths.decisions import KEPT
from sslspark.maths.suspicion import Verdicts
from sslspark.review import choosing
from sslspark.review.choosing import Choice
from sslspark.review.sheet import Form, Sheet, make_sheet
from sslspark.runtime.base import Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Message, send, stack, take, to_driver
from sslspark.settings import Options, SolveSettings
from sslspark.solve import guesses, run, scores
from sslspark.solve.blend import Blend, Unblended
from sslspark.solve.blocks import NONE
from sslspark.solve.findings import Findings
from sslspark.solve.guesses import Guess
from sslspark.solve.layers import Means, Roster, ScoredRows, Scores
from sslspark.solve.plan import FOLDS, Folds, Plan
from sslspark.solve.rule import Rule
from sslspark.solve.spread import on_blocks
from sslspark.solve.study import study
from sslspark.store.format import Packed, Top

SPARE = 2_000
FAIR_LABELS = 4_000  # that the share of wrong labels is inferred from


class FairVerdicts(Verdicts):
    pass


class Suspects(NamedTuple):
    """`source` is that of a guess, and NONE for a label."""

    vertex: Vector
    given: Vector
    rival: Vector
    suspicion: Vector
    source: Vector

    def worst(self, most: int) -> "Suspects":
        """One for a vertex."""
        order = np.lexsort((self.vertex, -self.suspicion))
        first = np.sort(np.unique(self.vertex[order], return_index=True)[1])
        return take(self, order[first[:most]])


def doubtful(
    runtime: Runtime, stored: StoredRun, labels: Labels, n: int, blocks: int | None
) -> Sheet:
    graph = stored.graph
    calibration = stored.manifest.calibration
    settings = Options(stored.options | {"blocks": blocks}).settings(SolveSettings)
    plan = run.plan_for(graph, labels, settings)
    basis = stored.basis
    is_judged = bool(basis and basis.hides_all and basis.graph == graph.manifest.uid)
    if is_judged:
        size = 0.0
        more: Messages | None = runtime.load(stored.folder, Packed)
    else:
        size = scores.working_bytes(plan) + plan.job.solve_bytes(FOLDS * plan.job.classes)
        more = run.points_for(runtime, graph, plan)
    if plan.guess_sources:
        more = total([runtime.load(stored.folder, Top), *([more] if more else [])])
    calibrator = Calibrator(calibration.power, calibration.shift)
    work = partial(suspects, plan, calibrator, n, is_judged=is_judged)
    rows, found = choosing.choose(runtime, graph, labels, plan.job, work, size, more)
    names = class_array(labels.classes, labels.type)
    added = {
        "given": names.take(found["given"].astype(int)),
        "suggested": names.take(found["rival"].astype(int)),
        "suspicion": pa.array(found["suspicion"].round(4), pa.float64()),
    }
    if plan.guess_sources:
        sources = pa.array(["label", *labels.guess_sources])
        added["source"] = sources.take(1 + found["source"].astype(int))
    return make_sheet(graph, Form.of(graph, stored), labels, rows.id, added)


def suspects(
    plan: Plan,
    calibrator: Calibrator,
    most: int,
    runtime: Runtime,
    messages: Messages,
    is_judged: bool = False,
) -> Choice:
    """From Packed findings if every label `is_judged` there, or else from what `study` needs.

    With guesses, also from the run's Top.
    """
    found = [Suspects(*np.empty((len(Suspects._fields), 0), int))]
    if plan.job.classes > 1:
        if is_judged:
            offered = runtime.step(partial(_judge_sample, most), 1, messages.only(Packed))
        else:
            offered = _judge_afresh(plan, most, runtime, messages)
        if plan.guess_sources:
            pages = guesses.by_page(runtime, plan, messages) + messages.only(Top)
            offered += runtime.step(partial(_guesses, calibrator, most), plan.job.pages, pages)
        gathered = runtime.step(partial(_gather, plan.job.classes, most), 1, offered)
        found += runtime.collect(gathered).all(Suspects)
    columns = {name: column.tolist() for name, column in stack(found)._asdict().items()}
    return Choice(columns.pop("vertex"), columns)


def _judge_afresh(plan: Plan, most: int, runtime: Runtime, messages: Messages) -> Messages:
    """The sample's labels are judged by the whole blend, and any others by its spreadings."""
    found = study(runtime, plan, on_blocks, messages, audits=True)
    rule, chosen, means = found.findings.rule, found.findings.assessment.blend, found.layers.means
    judge = partial(_judge_others, plan, found.folds, means, rule, chosen, most)
    others = runtime.step(judge, plan.job.pages, found.layers.messages.only(Roster, Scores))
    return runtime.step(partial(_judge_sample, most), 1, found.packed) + others


def _guesses(calibrator: Calibrator, most: int, inbox: Inbox) -> Iterator[Message]:
    if Guess in inbox:
        guess, top = guesses.overruled(inbox)
        is_guess = top.order[:, :KEPT] == guess.label[:, None]
        chances = calibrator.chances(top.scores[:, :KEPT])
        doubt = suspicion.SUREST * (1 - np.sum(chances * is_guess, axis=1))
        found = Suspects(guess.vertex, guess.label, top.order[:, 0], doubt, guess.source)
        yield send(0, take(found, top.given == NONE).worst(most))


def _judge_sample(most: int, inbox: Inbox) -> Iterator[Message]:
    if len((hidden := Findings.read(inbox).hidden).vertex):
        verdicts = suspicion.judge(*hidden)
        yield send(0, _candidates(verdicts, most))
        at_random = np.argsort(scramble(verdicts.vertex + 1))
        yield send(0, take(FairVerdicts(*verdicts), at_random[:FAIR_LABELS]))


def _judge_others(
    plan: Plan, folds: Folds, means: Means, rule: Rule, chosen: Blend, most: int, inbox: Inbox
) -> Iterator[Message]:
    page = ScoredRows.of_page(means, inbox)
    vertex, _, label, deal = page.roster
    fold = np.where(plan.is_sampled(vertex, label, deal), NONE, folds.of(deal))
    if len((hidden := Unblended.of(rule, page, fold, [])).vertex):
        yield send(0, _candidates(suspicion.judge(*hidden.blended(chosen)), most))


def _candidates(verdicts: Verdicts, most: int) -> Verdicts:
    """The least plausible, and some to spare: suspicion orders them a little differently."""
    order = np.lexsort((verdicts.vertex, verdicts.plausible[:, suspicion.USUAL_POWER]))
    return take(verdicts, order[: most + SPARE])


def _gather(classes: int, most: int, inbox: Inbox) -> Iterator[Message]:
    found = inbox.all(Suspects)
    if Verdicts in inbox:
        worst = _candidates(inbox.joined(Verdicts), most)
        fair = inbox.one(FairVerdicts) if FairVerdicts in inbox else worst
        chances = suspicion.suspicion(worst, fair, classes)
        source = np.full(len(worst.label), NONE)
        found.append(Suspects(worst.vertex, worst.label, worst.rival, chances, source))
    yield to_driver(stack(found).worst(most))
