"""`suggest`: the unlabelled rows that are most worth a person's time."""

from dataclasses import replace
from functools import partial

import pyarrow as pa

from sslspark.field.blocks import Cut
from sslspark.maths.decisions import KEPT
from sslspark.model.model import Model
from sslspark.review import choosing, picks
from sslspark.review.sheet import Form, Sheet, make_sheet, rows_in_order
from sslspark.store.format import Adjacency, Top


def informative(model: Model, n: int) -> Sheet:
    runtime, plan, graph = model.runtime, model.plan, model.graph
    run = model.run if model.run and model.run.manifest.pages else None
    method = replace(plan.method.spreading(plan.method.alpha), tolerance=picks.TOLERANCE)
    cut = Cut(plan.layout, method, 1, plan.settings.blocks)
    focus, inputs, size = None, [model.stored(Adjacency)], cut.task_bytes
    if run:
        focus = picks.Focus(run.manifest.pages, picks.exponent_for(run.manifest.label_counts))
        inputs.append(runtime.load(run.folder, Top))
        size += 6 * min(len(run.manifest.classes), KEPT) * plan.layout.vertices
    rows, _ = choosing.choose(model, partial(picks.pick, cut, focus, n), size, *inputs)
    suggested = pa.nulls(len(rows.id), pa.string())
    if run:
        predictions = run.scored.select({"id": run.manifest.id_col, "prediction": "prediction"})
        suggested = rows_in_order(runtime, predictions, "id", rows.id)["prediction"]
    form = Form.of(graph, model.run)
    return make_sheet(graph, form, model.labels, rows.id, {"suggested": suggested})


def at_random(model: Model, n: int, seed: int) -> Sheet:
    """With nothing `suggested`, so that it cannot sway a test set."""
    ids, form = choosing.sample(model, n, seed).id, Form.of(model.graph, model.run)
    blank = {"suggested": pa.nulls(len(ids), pa.string())}
    return make_sheet(model.graph, form, model.labels, ids, blank)
