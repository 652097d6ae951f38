"""`audit`: the given labels, and the overruled guesses, that are most likely to be wrong."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.answers import GIVEN, TEST, marks_of
from sslspark.evidence.plan import FOLDS
from sslspark.field.operator import Operator
from sslspark.inputs.folders import StoredRun
from sslspark.model import fitting
from sslspark.model.fitted import Fitted
from sslspark.model.model import Model
from sslspark.review import choosing, second_look
from sslspark.review.choosing import Choice, Selection
from sslspark.review.sheet import MARK, Form, Sheet, make_sheet
from sslspark.runtime.base import Messages, Runtime
from sslspark.store.format import Adjacency, Calibration, Packed, Top
from sslspark.tasks.base import Audit, Suspects, Task

FEW_SAMPLED = 0.25  # of the labels: models of the features could judge no more, so none is fitted


def doubtful(model: Model, run: StoredRun, n: int) -> Sheet:
    """First any rows for a second look, which show no label, and then the suspects."""
    graph, labels = model.graph, model.labels
    rows, found, *_ = _choose(model, run, n)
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
    if labels.guess_sources:
        sources = pa.array(["label", *labels.guess_sources])
        added["source"] = sources.take(1 + found["source"].astype(int))
    added = {name: column.take(line) for name, column in added.items()}
    if (look.role == TEST).any():
        added[MARK] = marks_of(np.r_[look.role, np.full(len(listed), GIVEN)])
    ids = pa.concat_arrays([look.id, rows.id.take(listed)])
    sheet = make_sheet(graph, Form.of(graph, run), labels, ids, added)
    sheet.blind, sheet.waiting = len(look.id), look.waiting
    return sheet


def _choose(model: Model, run: StoredRun, n: int) -> Selection:
    plan, basis = replace(model.plan, audits=True), run.manifest.basis
    is_stored = bool(basis and basis.hides_all and basis.graph == model.graph.manifest.uid)
    if is_stored:
        task, inputs = model.task, model.runtime.load(run.folder, Packed)
    elif plan.sample_labels < FEW_SAMPLED * model.labels.total:
        task, inputs, plan = model.task, model.stored(Adjacency), replace(plan, dimensions=0)
    else:
        task, inputs = model.evidence()
    task = replace(task, plan=plan)
    if task.guess_sources:
        inputs += model.runtime.load(run.folder, Top)
    size = fitting.working_bytes(task) + plan.cut(FOLDS * plan.columns).task_bytes
    work = partial(suspects, task, run.manifest.calibration, n, is_stored=is_stored)
    return choosing.choose(model, work, 0 if is_stored else size, inputs)


def suspects(
    task: Task,
    calibration: Calibration,
    most: int,
    runtime: Runtime,
    messages: Messages,
    is_stored: bool = False,
) -> Choice:
    """By a fit that hides every label in turn: the run's own if that `is_stored`, or a new one."""
    if task.plan.columns == 1:  # a lone class has no rival
        found = Suspects.none()
    elif is_stored:
        readout = Fitted.read(task, runtime.collect(messages.only(Packed))).readout
        found = task.suspects(runtime, Audit(readout, None, calibration, most), messages)
    else:
        task, sources = task.seeded(runtime, messages)
        learned = fitting.learn(task, Operator, fitting.Earlier(), runtime, messages + sources)
        audit = Audit(learned.fitted.readout, learned.layers, calibration, most)
        found = task.suspects(runtime, audit, messages)
    columns = {name: column.tolist() for name, column in found._asdict().items()}
    return Choice(columns.pop("vertex"), columns)
