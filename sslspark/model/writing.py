"""Fit a model, and publish it as a run: the table, the labels, the scores and the manifest."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from sslspark.annotations import ledger
from sslspark.annotations.guesses import Guessed
from sslspark.annotations.labels import Labels
from sslspark.annotations.spelling import class_text
from sslspark.encoder import leaks
from sslspark.errors import InputError, some
from sslspark.field.operator import Operator
from sslspark.inputs.columns import find, without_clashes
from sslspark.inputs.folders import StoredGraph
from sslspark.maths.arrays import NONE
from sslspark.model import panel, restart, trial
from sslspark.model.fitting import Fit
from sslspark.model.model import Decided, Model
from sslspark.model.placing import PageRows
from sslspark.model.tally import tally
from sslspark.progress import Stopwatch
from sslspark.runtime.base import Messages, Rows, Runtime
from sslspark.runtime.messages import Inbox, take
from sslspark.settings import CLASSES, LABEL, REMEMBERED, LabelSettings
from sslspark.store import manifests
from sslspark.store.format import (
    DECISIONS_OF,
    FITTED_VERSION,
    GUESS_LEDGER,
    GUESSES,
    INNER_GRAPH,
    LABELS,
    Basis,
    Field,
    GraphLink,
    Packed,
    RunManifest,
    Top,
)
from sslspark.store.location import Location
from sslspark.store.publish import Destination, Temporary
from sslspark.store.workspace import is_temporary
from sslspark.tasks.base import Output

log = logging.getLogger(__name__)


def publish(
    model: Model,
    to: Destination | Temporary,
    watch: Stopwatch,
    probabilities: bool = False,
    may_lack_labels: bool = False,
) -> None:
    """Put the run in place with its graph: moved, kept, copied or left where it is.

    If it `may_lack_labels` and they are too few to fit on, no row gets a prediction.
    """
    to.publish(keep=stage(model, to, watch, probabilities, may_lack_labels))


def stage(
    model: Model,
    to: Destination | Temporary,
    watch: Stopwatch,
    probabilities: bool = False,
    may_lack_labels: bool = False,
) -> list[str]:
    """All of `publish` but its last step. Gives the entries of the old run that are to stay."""
    graph, labels = model.graph, model.labels
    of_classes = f" of {len(labels.classes):,} {labels.task}" if labels.classes else ""
    doing = f"spreading {labels.total:,} labels{of_classes}"
    with watch.stage("solve", doing):
        model = trial.with_best_graph(model)
        answers = model.fit()
    if answers.fit.lack and not may_lack_labels:
        raise InputError(answers.fit.lack)
    with watch.stage("write", "writing the output"):
        written = _write(model, answers, probabilities, to.staged)

    is_new = graph.folder.parent == to.scratch
    stays = graph.folder == to.out / INNER_GRAPH
    link = GraphLink(INNER_GRAPH, graph.manifest.uid) if is_new else link_to(graph, to)
    manifest = _manifest(model, answers.fit, graph=link, seconds=watch.seconds, **written)
    manifests.seal(manifest, to.staged)
    _warn(manifest)
    if labels.notation.is_one_class:
        leaks.warn(model.runtime, graph.manifest, manifest, to.staged)
    if is_new:
        graph.folder.move_to(to.staged / INNER_GRAPH)
    elif link.path == INNER_GRAPH and not stays:
        model.runtime.copy(graph.folder, to.staged / INNER_GRAPH)
    return [INNER_GRAPH] if stays else []


def link_to(graph: StoredGraph, to: Destination | Temporary) -> GraphLink:
    """A published run holds a graph that could go from under it: a temporary one, or a run's."""
    is_fleeting = is_temporary(graph.folder) or graph.folder.name == INNER_GRAPH
    if is_fleeting and isinstance(to, Destination):
        return GraphLink(INNER_GRAPH, graph.manifest.uid)
    return graph.link_from(to.out)


def _write(model: Model, answers: Decided, probabilities: bool, folder: Location) -> dict[str, Any]:
    """Gives what the manifest says of the table."""
    runtime, labels, messages = model.runtime, model.labels, answers.messages
    output = model.output(answers.fit.figures.calibration, probabilities)
    id_col, label_col = _write_rows(model, output, messages, folder)
    counts, predictions = tally(
        runtime, folder, id_col, answers.rows, output.classes, DECISIONS_OF[labels.task]
    )
    ledger.write(runtime, labels, messages, folder / LABELS)
    if labels.guess_sources:
        _write_guesses(runtime, labels, messages, folder / GUESSES)
    if not answers.fit.lack:
        kinds = (Top, Packed, Field) if model.plan.keeps_field else (Top, Packed)
        runtime.store(messages, folder, *kinds)
    if predictions and not answers.fit.lack:
        earlier = None if model.moves else model.run  # new rows may need new labels
        counts["stability"] = panel.follow(earlier, labels, predictions, folder)
    return counts | {"id_col": id_col, "label_col": label_col}


def _manifest(model: Model, fit: Fit, **more: Any) -> RunManifest:
    graph, labels, settings = model.graph.manifest, model.labels, model.plan.settings
    found = {"unlabeled": labels.unlabeled, "classes": labels.declared or None}
    if labels.task != CLASSES:  # the default, which lists of tags may have overruled
        found["task"] = labels.task
    if model.engine is not Operator:  # which is not remembered, though it settled the method
        found["method"] = settings.method
    used = graph.settings | asdict(model.options.settings(LabelSettings)) | asdict(settings) | found
    chosen = (model.options | found).items()
    return RunManifest(
        runtime=model.runtime.NAME,
        settings=used | {"alpha": settings.damping, "tol": settings.tolerance},
        options={name: value for name, value in chosen if name in REMEMBERED and value is not None},
        numbered=graph.numbered,
        inputs=[*graph.inputs, *labels.readings],
        label_source=model.label_source,
        **ledger.facts(labels),
        standardised=graph.is_standardised,
        recall=graph.recall,
        own_edges=graph.own_edges,
        edge_share=model.edge_share if graph.own_edges else 1.0,
        rounds=len(fit.changes),
        changes=fit.changes,
        cold_rounds=_cold_rounds(model, fit),
        pages=0 if fit.lack else model.plan.pages,
        basis=_basis(model, fit),
        **structs.asdict(fit.figures),
        **more,
    )


def _cold_rounds(model: Model, fit: Fit) -> int:
    plan, run = model.plan, model.run
    if run and restart.start_rounds(run, plan, model.labels) and not fit.lack:
        return max(run.manifest.cold_rounds, len(fit.changes))
    return len(fit.changes) if plan.keeps_field else 0


def _basis(model: Model, fit: Fit) -> Basis | None:
    if fit.is_kept and model.run:
        return model.run.manifest.basis
    graph, digest = model.graph.manifest, model.labels.digest
    basis = Basis(FITTED_VERSION, graph.uid, graph.layout.vertices, digest, fit.hides_all)
    return None if fit.lack else basis


def _write_rows(
    model: Model, output: Output, answers: Messages, folder: Location
) -> tuple[str, str]:
    """Gives what the output calls its id and label columns."""
    graph, stored = model.graph, model.graph.manifest.columns
    wanted = model.options.get("label_col", LABEL)
    label_col = find(list(stored), wanted) or wanted
    names = without_clashes(dict.fromkeys([*stored, label_col]), [f.name for f in output.fields])
    carried = graph.vertices.select({names[own]: stored[own] for own in stored if own != label_col})

    id_col, label_col = names[graph.id_col], names[label_col]
    schema = pa.schema(
        [carried.schema.field(id_col), (label_col, output.fields[0].type), *output.fields]
    )
    work = partial(_page_rows, output, model.plan.page_rows, graph.has_features)
    rows = Rows(work, model.plan.pages, answers, schema)
    model.runtime.attach(rows, carried, [*names.values(), *schema.names[2:]], folder)
    return id_col, label_col


def _page_rows(
    output: Output, page_rows: int, from_features: bool, inbox: Inbox[Top | PageRows]
) -> Iterator[list]:
    """A row with no vertex has invalid features, or in an edge list has a label and no edges."""
    if PageRows not in inbox:
        return
    page, top = inbox.joined(PageRows), inbox.one(Top) if Top in inbox else None
    for span in output.spans(len(page.id)):
        ids, vertex, label = take(page, span)
        place = np.where((vertex == NONE) | (top is None), NONE, vertex % page_rows)
        invalid = (vertex == NONE) & from_features
        yield [ids, output.names(label), *output.decisions(top, place, label, invalid)]


def _write_guesses(runtime: Runtime, labels: Labels, messages: Messages, folder: Location) -> None:
    work = partial(_guess_rows, pa.array(map(class_text, labels.names)))
    schema = GUESS_LEDGER.insert(0, pa.field("id", labels.id_format.type))
    runtime.write(Rows(work, labels.partitions, messages, schema), folder)


def _guess_rows(texts: pa.Array, inbox: Inbox[Guessed]) -> Iterator[list]:
    ids, label, weight, source = inbox.one(Guessed)
    yield [ids, texts.take(label), weight, source]


def _warn(run: RunManifest) -> None:
    if run.unmatched_labels:
        log.warning("%s labelled ids match no row of the graph", f"{run.unmatched_labels:,}")
    if run.classes_without_labels and run.pages:  # until then, no row gets any
        log.warning(
            "%s with no label, which no row can get: %s", run.task, some(run.classes_without_labels)
        )
    if run.rounds and not run.calibration.calibrated:
        sureness = "confidence is" if "confidence" in run.decisions else "the intervals are"
        log.warning("too few labels to calibrate on: %s only a rough guide", sureness)
