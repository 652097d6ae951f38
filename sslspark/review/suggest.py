"""`suggest`: the unlabelled rows that are most worth a person's time."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.annotations.answers import GIVEN, RANDOM, marks_of
from sslspark.annotations.labels import Labels
from sslspark.annotations.spelling import class_text
from sslspark.errors import InputError, some
from sslspark.field.blocks import Cut
from sslspark.inputs.folders import StoredRun
from sslspark.maths import finding, sampling
from sslspark.maths.arrays import Vector
from sslspark.maths.decisions import KEPT
from sslspark.model.model import Model
from sslspark.review import choosing, find, picks
from sslspark.review.choosing import Draw
from sslspark.review.sheet import MARK, Form, Sheet, make_sheet, rows_in_order
from sslspark.runtime import keys
from sslspark.settings import check_whole
from sslspark.store.format import Adjacency, Points, Top


def check_choice(random: bool, find: Any, seed: Any) -> None:
    if seed is not None:
        check_whole("seed", seed, -(2**63), 2**63)
    if random and find is not None:
        raise InputError("rows are chosen in one way, but --random and --find are both given.")


def informative(model: Model, n: int, seed: int | None) -> Sheet:
    """The rows most worth labelling. Once there are predictions, some are drawn at random."""
    runtime, plan, run = model.runtime, model.plan, _with_predictions(model)
    method = replace(plan.method.spreading(plan.method.alpha), tolerance=picks.TOLERANCE)
    cut = Cut(plan.layout, method, 1, plan.settings.blocks)
    focus, inputs, size = None, [model.stored(Adjacency)], cut.task_bytes
    places = np.zeros(n, bool)
    if run:
        exponent = picks.exponent_for(run.manifest.labeled, len(run.manifest.classes))
        focus = picks.Focus(run.manifest.pages, exponent, model.task.doubt)
        inputs.append(runtime.load(run.folder, Top))
        size += 6 * min(plan.columns, KEPT) * plan.layout.vertices
        places = sampling.is_drawn(model.labels.total + model.labels.outcome.skipped, n)
    draw = Draw(int(places.sum()), sampling.seed_among_picks(seed))
    work = partial(picks.pick, cut, focus, n - draw.rows)
    found = choosing.choose(model, work, size, *inputs, draw=draw)
    order, is_drawn = sampling.interleaved(places, len(found.rows.id), len(found.drawn))
    ids = pa.concat_arrays([found.rows.id, found.drawn]).take(order)
    return _sheet(model, ids, columns(_predictions(model, ids), is_drawn if run else None))


def at_random(model: Model, n: int, seed: int | None) -> Sheet:
    ids = choosing.sample(model, Draw(n, sampling.seed_of_a_sample(seed)))
    ids = ids.take(np.argsort(sampling.sheet_order(keys.hashes(ids))))
    return _sheet(model, ids, columns(pa.nulls(len(ids), pa.string()), np.ones(len(ids), bool)))


def likeliest(model: Model, n: int, name: Any) -> Sheet:
    """The rows that are likeliest to have this class or tag."""
    plan = model.plan
    cut = Cut(
        plan.layout, plan.method.spreading(finding.ALPHA, find.ROUNDS), 2, plan.settings.blocks
    )
    labels = model.labels
    wanted = labels_with(name, labels, list(compress(labels.names, labels.is_placed)))
    work = partial(find.search, cut, wanted, n, plan.dimensions > 0)
    size = cut.task_bytes + 4 * plan.dimensions * plan.layout.vertices
    stored = model.stored(Adjacency, Points) if plan.dimensions else model.stored(Adjacency)
    rows, _, remaining, _ = choosing.choose(model, work, size, stored)
    sheet = _sheet(model, rows.id, columns(_predictions(model, rows.id), None))
    sheet.remaining, sheet.remaining_range = finding.roughly(remaining)
    return sheet


def labels_with(name: Any, labels: Labels, among: list[Any]) -> Vector:
    """The places of those labels that have the class or the tag to find."""
    if not labels.notation.noun:
        raise InputError(
            f"--find looks for a class or a tag, but these are {labels.task}. Drop it."
        )
    classes = labels.notation.classes_among(among)
    texts = list(map(class_text, classes))
    wanted = class_text(name.item() if isinstance(name, np.generic) else name).strip()
    is_truth = any(isinstance(each, bool) for each in classes)
    wanted = wanted.lower() if is_truth else wanted
    if wanted not in texts:
        raise InputError(
            f"--find must name a class that has a label or a guess ({some(classes) or 'none has'})"
            f", but it is {name!r}. Label a few rows of it first, or give --guesses to `propagate`."
        )
    found = classes[texts.index(wanted)]
    return np.flatnonzero([found in labels.notation.classes_in(label) for label in among])


def columns(suggested: pa.Array, is_drawn: Vector | None) -> dict[str, pa.Array]:
    """What a sheet adds to its rows. A suggestion would sway the answer for one that measures."""
    if is_drawn is None:
        return {"suggested": suggested}
    return {
        "suggested": suggested.take(pa.array(np.arange(len(is_drawn)), mask=is_drawn)),
        MARK: marks_of(np.where(is_drawn, RANDOM, GIVEN)),
    }


def _with_predictions(model: Model) -> StoredRun | None:
    return model.run if model.run and model.run.manifest.pages else None


def _predictions(model: Model, ids: pa.Array) -> pa.Array:
    if not (run := _with_predictions(model)):
        return pa.nulls(len(ids), pa.string())
    predictions = run.scored.select({"id": run.manifest.id_col, "prediction": "prediction"})
    return rows_in_order(model.runtime, predictions, "id", ids)["prediction"]


def _sheet(model: Model, ids: pa.Array, added: dict[str, pa.Array]) -> Sheet:
    return make_sheet(model.graph, Form.of(model.graph, model.run), model.labels, ids, added)
