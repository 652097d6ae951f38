"""`audit`: the given labels, and the overruled guesses, that are most likely to be wrong."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.answers import GIVEN, TEST, marks_of
from sslspark.evidence.plan import FOLDS
from sslspark.evidence.rows import Means, Page, ScoredRows
from sslspark.field.operator import Operator
from sslspark.inputs.folders import StoredRun
from sslspark.maths import calibration, suspicion
from sslspark.maths.arrays import NONE, scramble
from sslspark.maths.decisions import KEPT
from sslspark.maths.suspicion import Verdicts
from sslspark.model import fitting, training
from sslspark.model.fitted import Fitted
from sslspark.model.model import Model
from sslspark.review import audit_estimates, choosing, second_look
from sslspark.review.choosing import Choice
from sslspark.review.sheet import MARK, Form, Sheet, make_sheet
from sslspark.review.suspects import Suspects
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, take, to_driver
from sslspark.store.format import Adjacency, Packed, Top
from sslspark.tasks.classes import guesses
from sslspark.tasks.classes.guesses import Guess
from sslspark.tasks.classes.readout import Readout
from sslspark.tasks.classes.task import Classes
from sslspark.tasks.estimates.task import Estimates

SPARE = 2_000
FEW_SAMPLED = 0.25  # of the labels: models of the features could judge no more, so none is fitted
FAIR_LABELS = 4_000  # that the share of wrong labels is inferred from


class FairVerdicts(Verdicts):
    pass


def doubtful(model: Model, run: StoredRun, n: int) -> Sheet:
    """First any rows for a second look, which show no label, and then the suspects."""
    runtime, graph, labels, plan = model.runtime, model.graph, model.labels, model.plan
    task, basis = replace(model.task, plan=replace(plan, audits=True)), run.manifest.basis
    is_judged = bool(basis and basis.hides_all and basis.graph == graph.manifest.uid)
    if is_judged:
        size, inputs = 0.0, [runtime.load(run.folder, Packed)]
    else:
        if plan.sample_labels < FEW_SAMPLED * labels.total:
            task = replace(task, plan=replace(task.plan, dimensions=0))
            inputs = [model.stored(Adjacency)]
        else:
            informed, evidence = model.evidence()
            task, inputs = replace(informed, plan=task.plan), [evidence]
        size = fitting.working_bytes(task) + plan.cut(FOLDS * plan.columns).task_bytes
    if task.guess_sources:
        inputs.append(runtime.load(run.folder, Top))
    if isinstance(task, Estimates):
        work = partial(audit_estimates.suspects, task, n, is_judged)
    else:
        work = partial(suspects, task, run.manifest.calibration.power, n, is_judged=is_judged)
    rows, found, *_ = choosing.choose(model, work, size, *inputs)

    look = second_look.choose(model, run, n, rows.id[: n // 2])
    is_listed = ~pc.is_in(rows.id, look.id).to_numpy(zero_copy_only=False)
    listed = np.flatnonzero(is_listed)[: n - len(look.id)]
    line = pa.concat_arrays([pa.nulls(len(look.id), pa.int64()), pa.array(listed)])
    output = model.output(run.manifest.calibration)
    given = output.names(found["given"].astype(int))
    added = {
        "given": given,
        "suggested": output.corrected(given, found["rival"]),
        "suspicion": pa.array(found["suspicion"].round(4), pa.float64()),
    }
    if task.guess_sources:
        sources = pa.array(["label", *labels.guess_sources])
        added["source"] = sources.take(1 + found["source"].astype(int))
    added = {name: column.take(line) for name, column in added.items()}
    if (look.role == TEST).any():
        added[MARK] = marks_of(np.r_[look.role, np.full(len(listed), GIVEN)])
    ids = pa.concat_arrays([look.id, rows.id.take(listed)])
    sheet = make_sheet(graph, Form.of(graph, run), labels, ids, added)
    sheet.blind, sheet.waiting = len(look.id), look.waiting
    return sheet


def suspects(
    task: Classes,
    power: float,
    most: int,
    runtime: Runtime,
    messages: Messages,
    is_judged: bool = False,
) -> Choice:
    """From a Packed Fitted if every label `is_judged` there, or else from what a fit needs.

    With guesses, also from the run's Top.
    """
    plan = task.plan
    found = [Suspects(*np.empty((len(Suspects._fields), 0), int))]
    if plan.columns > 1:
        if is_judged:
            offered = runtime.step(partial(_judge_sample, task, most), 1, messages)
        else:
            offered = _judge_afresh(task, most, runtime, messages)
        if task.guess_sources:
            pages = guesses.by_page(runtime, plan, messages) + messages.only(Top)
            offered += runtime.step(partial(_guesses, power, most), plan.pages, pages)
        gathered = runtime.step(partial(_gather, plan.columns, most), 1, offered)
        found += runtime.collect(gathered).all(Suspects)
    return stack(found).as_choice()


def _judge_afresh(task: Classes, most: int, runtime: Runtime, messages: Messages) -> Messages:
    """The sample's labels are judged by the whole blend, and any others by its spreadings."""
    task, sources = task.seeded(runtime, messages)
    found = fitting.learn(task, Operator, fitting.Earlier(), runtime, messages + sources)
    judge = partial(_judge_others, task, found.layers.means, found.fitted.readout, most)
    others = runtime.step(judge, task.plan.pages, found.layers.messages)
    return runtime.step(partial(_judge_sample, task, most), 1, found.packed) + others


def _guesses(power: float, most: int, inbox: Inbox[Guess | Top]) -> Sends[Suspects]:
    if Guess in inbox:
        guess, top = guesses.overruled(inbox)
        is_guess = top.order[:, :KEPT] == guess.label[:, None]
        chances = calibration.chances(top.scores[:, :KEPT], power)
        doubt = suspicion.SUREST * (1 - np.sum(chances * is_guess, axis=1))
        found = Suspects(guess.vertex, guess.label, top.order[:, 0], doubt, guess.source)
        yield send(0, take(found, top.given == NONE).worst(most))


def _judge_sample(task: Classes, most: int, inbox: Inbox[Packed]) -> Sends[Verdicts | FairVerdicts]:
    readout = Fitted.read(task, inbox).readout
    if len(readout.hidden.vertex):
        verdicts = readout.verdicts(readout.hidden)
        yield send(0, _candidates(verdicts, most))
        at_random = np.argsort(scramble(verdicts.vertex + 1))
        yield send(0, take(FairVerdicts(*verdicts), at_random[:FAIR_LABELS]))


def _judge_others(
    task: Classes, means: Means, readout: Readout, most: int, inbox: Inbox[Page]
) -> Sends[Verdicts]:
    assert readout.hidden
    page = ScoredRows.of_page(task.plan, means, inbox)
    rows = np.flatnonzero((page.fold != NONE) & ~np.isin(page.vertex, readout.hidden.vertex))
    if len((hidden := readout.judged(page, training.held_out(task, page, rows, []))).vertex):
        yield send(0, _candidates(readout.verdicts(hidden), most))


def _candidates(verdicts: Verdicts, most: int) -> Verdicts:
    """The least plausible, and some to spare: suspicion orders them a little differently."""
    order = np.lexsort((verdicts.vertex, verdicts.plausible))
    return take(verdicts, order[: most + SPARE])


def _gather(
    classes: int, most: int, inbox: Inbox[Suspects | Verdicts | FairVerdicts]
) -> Sends[Suspects]:
    found = inbox.all(Suspects)
    if Verdicts in inbox:
        worst = _candidates(inbox.joined(Verdicts), most)
        fair = inbox.one(FairVerdicts) if FairVerdicts in inbox else worst
        chances = suspicion.suspicion(worst, fair, classes)
        source = np.full(len(worst.label), NONE)
        found.append(Suspects(worst.vertex, worst.label, worst.rival, chances, source))
    yield to_driver(stack(found).worst(most))
