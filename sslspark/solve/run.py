"""Label a stored graph's rows into a folder: solve, and write the output."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError, some
from sslspark.inputs.columns import find
from sslspark.inputs.folders import StoredGraph
from sslspark.labels import classes
from sslspark.labels.gather import Labels
from sslspark.labels.guesses import Guessed
from sslspark.labels.sources import class_array, class_text
from sslspark.maths.arrays import Vector
from sslspark.progress import Stopwatch
from sslspark.runtime.base import Messages, Rows, Runtime
from sslspark.runtime.messages import Inbox, take
from sslspark.settings import LABEL, REMEMBERED, LabelSettings, Options, SolveSettings
from sslspark.solve import output, placing, scores
from sslspark.solve.blocks import NONE, Start
from sslspark.solve.guesses import Guess
from sslspark.solve.output import Reading
from sslspark.solve.placing import Ledger, PageRows, Placing, RowCount
from sslspark.solve.plan import Plan
from sslspark.solve.restart import Earlier
from sslspark.solve.seeds import Labelled
from sslspark.solve.spread import Engine, Job, on_blocks
from sslspark.store import manifests
from sslspark.store.format import (
    FINDINGS_VERSION,
    GUESS_LEDGER,
    GUESSES,
    LABELS,
    LEDGER,
    Adjacency,
    Basis,
    Field,
    GraphLink,
    GuessSource,
    Packed,
    Points,
    RunManifest,
    Top,
)
from sslspark.store.location import Location

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """One propagation, as the user asked for it."""

    graph: StoredGraph
    labels: Labels
    label_source: str | None  # the graph's column that the labels began from
    options: Options
    engine: Engine | None = None  # if not the default
    probabilities: bool = False
    earlier: Earlier | None = None  # a run over the same graph, or the one that it grew from


@dataclass(frozen=True)
class Outcome:
    solved: scores.Solved
    expected: RowCount
    guesses: list[int]


def known_priors(priors: str | Mapping[Any, float], labels: Labels) -> str | Vector:
    """A rule's name, or the known shares in the order of the classes."""
    if isinstance(priors, str):
        return priors
    shares = {classes.parse(name, labels.kind, "--priors"): share for name, share in priors.items()}
    if not set(labels.classes) <= shares.keys() <= {*labels.classes, *labels.unused}:
        raise InputError(
            f"--priors must give a share for each class ({some(labels.classes)}), but it names "
            f"{some(list(shares))}. Make them agree."
        )
    return np.array([shares[name] for name in labels.classes])


def plan_for(graph: StoredGraph, labels: Labels, settings: SolveSettings) -> Plan:
    stored = graph.manifest
    return Plan(
        job=Job.of(stored.layout, len(labels.classes), settings),
        priors=known_priors(settings.priors, labels),
        blends=settings.method == "auto",
        open_world=settings.open,
        dimensions=stored.dimensions if stored.format_version > 1 else 0,  # its copies have none
        locally_scaled=graph.has_features and graph.settings.sigma is None,
        guess_sources=len(labels.guess_sources),
    )


def points_for(runtime: Runtime, graph: StoredGraph, plan: Plan) -> Messages | None:
    return runtime.load(graph.folder, Points) if plan.models_features else None


def label_graph(
    runtime: Runtime, task: Task, link: GraphLink, folder: Location, watch: Stopwatch
) -> None:
    graph, labels, settings = task.graph, task.labels, task.options.settings(SolveSettings)
    doing = f"spreading {sum(labels.counts):,} labels of {len(labels.classes):,} classes"
    with watch.stage("solve", doing):
        plan, inputs, earlier_basis = _begin(runtime, task, settings)
        job = plan.job
        solve = partial(scores.label, plan, task.engine or on_blocks, settings.top)
        work = partial(_solve, Placing.of(job, graph, labels), solve)
        size = inf if task.engine else scores.working_bytes(plan) + placing.working_bytes(graph)
        solved, outcome = runtime.run(work, inputs, "solve", size, Outcome)
        del inputs

    with watch.stage("write", "writing the output"):
        names = class_array(labels.classes, labels.type)
        reading = Reading(
            names,
            job.classes,
            outcome.solved.calibration,
            settings.top,
            task.probabilities,
            settings.open,
        )
        id_col, label_col = _write_rows(runtime, task, job, reading, solved, folder)
        counts = output.tally(runtime, folder, id_col, outcome.expected, names)
        _write_ledger(runtime, labels, solved, folder / LABELS)
        runtime.store(solved, folder, Top, Packed, *[Field] * job.restarts)
        if labels.guess_sources:
            _write_guesses(runtime, labels, solved, folder / GUESSES)

    chosen = task.options.settings(LabelSettings)
    found = {"unlabeled": labels.unlabeled, "classes": labels.declared or None}
    if task.engine:  # which is not remembered, though it settled the method
        found["method"] = settings.method
    used = graph.manifest.settings | asdict(chosen) | asdict(settings) | found
    manifest = RunManifest(
        runtime=runtime.NAME,
        settings=used | {"alpha": settings.damping, "tol": settings.tolerance},
        options={
            k: v for k, v in (task.options | found).items() if k in REMEMBERED and v is not None
        },
        numbered=graph.manifest.numbered,
        inputs=[*graph.manifest.inputs, *labels.readings],
        seconds=watch.seconds,
        id_col=id_col,
        label_col=label_col,
        classes=labels.classes,
        calibration=outcome.solved.calibration,
        graph=link,
        label_source=task.label_source,
        sources=labels.sources,
        label_counts=labels.counts,
        skipped=labels.skipped,
        unmatched_labels=labels.unmatched,
        classes_without_labels=labels.unused,
        standardised=graph.manifest.scaling is not None,
        recall=graph.manifest.recall,
        rounds=len(outcome.solved.changes),
        changes=outcome.solved.changes,
        class_weights=outcome.solved.class_weights,
        class_factors=outcome.solved.class_factors,
        cold_rounds=max(job.cold_rounds, len(outcome.solved.changes)) if job.restarts else 0,
        pages=job.pages,
        guesses=_guess_sources(labels, outcome),
        blend=outcome.solved.blend,
        held_out_accuracy=outcome.solved.held_out_accuracy,
        held_out=outcome.solved.held_out,
        basis=earlier_basis if outcome.solved.is_kept else _basis(task, outcome),
        **counts,
    )
    manifests.seal(manifest, folder)
    _warn(manifest)


def _begin(
    runtime: Runtime, task: Task, settings: SolveSettings
) -> tuple[Plan, Messages, Basis | None]:
    """The plan and its inputs, with what an earlier run can give: scores, and findings."""
    graph, labels, earlier = task.graph, task.labels, task.earlier
    plan = plan_for(graph, labels, settings)
    inputs = placing.inputs(runtime, graph, labels, points_for(runtime, graph, plan))
    if earlier is None:
        return plan, inputs, None
    if not task.engine and earlier.suits(plan.job, labels.classes):
        plan = replace(plan, job=replace(plan.job, cold_rounds=earlier.run.manifest.cold_rounds))
        inputs += earlier.start(runtime, plan.job, labels.classes)
    if basis := earlier.basis_for(plan, labels, settings):
        plan = replace(plan, has_findings=True)
        inputs += runtime.load(earlier.run.folder, Packed)
    return plan, inputs, basis


def _basis(task: Task, outcome: Outcome) -> Basis:
    return Basis(
        version=FINDINGS_VERSION,
        graph=task.graph.manifest.uid,
        vertices=task.graph.manifest.layout.vertices,
        labels=task.labels.digest,
        hides_all=outcome.solved.hides_all,
    )


def _solve(
    plan: Placing, solve: Any, runtime: Runtime, messages: Messages
) -> tuple[Messages, Outcome]:
    placed, expected, guesses = placing.place(runtime, plan, messages)
    top, solved = solve(
        runtime, messages.only(Adjacency, Points, Start, Packed) + placed.only(Labelled, Guess)
    )
    return top + placed.only(PageRows, Ledger, Guessed), Outcome(solved, expected, guesses)


def _write_rows(
    runtime: Runtime, task: Task, job: Job, reading: Reading, solved: Messages, folder: Location
) -> tuple[str, str]:
    """Gives what the output calls its id and label columns."""
    graph, stored = task.graph, task.graph.manifest.columns
    wanted = task.options.get("label_col", LABEL)
    label_col = find(list(stored), wanted) or wanted
    names = reading.output_names(list(dict.fromkeys([*stored, label_col])))
    carried = graph.vertices.select({names[own]: stored[own] for own in stored if own != label_col})

    id_col, label_col = names[graph.id_col], names[label_col]
    schema = pa.schema(
        [carried.schema.field(id_col), (label_col, reading.classes.type), *reading.fields]
    )
    work = partial(_page_rows, reading, graph.has_features)
    rows = Rows(work, job.pages, solved.only(Top, PageRows), schema)
    runtime.attach(rows, carried, [*names.values(), *schema.names[2:]], folder)
    return id_col, label_col


def _page_rows(reading: Reading, from_features: bool, inbox: Inbox) -> Iterator[list]:
    """A row with no vertex has invalid features, or in an edge list has a label and no edges."""
    top = inbox.one(Top)
    for page in [inbox.joined(PageRows)] if PageRows in inbox else []:
        for span in reading.spans(len(page.id)):
            ids, vertex, label = take(page, span)
            place = np.where(vertex == NONE, NONE, vertex - top.key[0])
            invalid = (vertex == NONE) & from_features
            yield [
                ids,
                reading.names(label),
                *output.decisions(reading, top, place, label, invalid),
            ]


def _write_ledger(runtime: Runtime, labels: Labels, solved: Messages, folder: Location) -> None:
    texts = pa.array([*map(class_text, labels.names), ""])
    schema = LEDGER.insert(0, pa.field("id", labels.id_format.type))
    runtime.write(
        Rows(partial(_ledger_rows, texts), labels.partitions, solved.only(Ledger), schema), folder
    )


def _ledger_rows(texts: pa.Array, inbox: Inbox) -> Iterator[list]:
    ids, label, source, fingerprint = inbox.one(Ledger)
    yield [
        ids,
        texts.take(np.where(label == classes.SKIPPED, len(texts) - 1, label)),
        source,
        fingerprint,
    ]


def _guess_sources(labels: Labels, outcome: Outcome) -> list[GuessSource]:
    counts = outcome.guesses, outcome.solved.overruled
    return list(map(GuessSource, labels.guess_sources, *counts, outcome.solved.beliefs))


def _write_guesses(runtime: Runtime, labels: Labels, solved: Messages, folder: Location) -> None:
    work = partial(_guess_rows, pa.array(map(class_text, labels.names)))
    schema = GUESS_LEDGER.insert(0, pa.field("id", labels.id_format.type))
    runtime.write(Rows(work, labels.partitions, solved.only(Guessed), schema), folder)


def _guess_rows(texts: pa.Array, inbox: Inbox) -> Iterator[list]:
    ids, label, weight, source = inbox.one(Guessed)
    yield [ids, texts.take(label), weight, source]


def _warn(run: RunManifest) -> None:
    if run.unmatched_labels:
        log.warning("%s labelled ids match no row of the graph", f"{run.unmatched_labels:,}")
    if run.classes_without_labels:
        log.warning(
            "classes with no label, which no row can get: %s", some(run.classes_without_labels)
        )
    if not run.calibration.calibrated:
        log.warning("too few labels to calibrate on: confidence is only the top score")
