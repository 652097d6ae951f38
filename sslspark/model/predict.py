"""Label new rows into a folder, from a finished run.

A run's stored scores serve, unless they rest on the user's own edges. New rows have none, and would
get a confidence that only edges could earn. So the labels are then fitted again, by features alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from sslspark.annotations.gather import gather_beside, id_partitions
from sslspark.annotations.labels import Labels
from sslspark.annotations.merge import Merged
from sslspark.annotations.notations import NOTATIONS
from sslspark.annotations.reading import RowIds, deal_ids
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import Source, class_array, entry_type
from sslspark.encoder.rows import encoder_of
from sslspark.errors import InputError
from sslspark.evidence import texts
from sslspark.evidence.member import TEXT
from sslspark.graph.points import InputStats
from sslspark.graph.scanning import scan_features
from sslspark.inputs.columns import find, without_clashes
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.opening import Opener
from sslspark.maths.arrays import NONE, Vector
from sslspark.model import new_rows
from sslspark.model.fitted import Fitted, Models
from sslspark.model.model import Model, plan_of
from sslspark.model.placing import RowCount
from sslspark.model.tally import tally
from sslspark.progress import Stopwatch
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Rows, Runtime
from sslspark.runtime.messages import Inbox
from sslspark.settings import ID, LABEL, FeatureSettings, Options
from sslspark.store import manifests
from sslspark.store.format import (
    Calibration,
    Landmarks,
    Packed,
    Points,
    PredictionManifest,
    RunManifest,
    Scale,
    Top,
)
from sslspark.store.location import Location
from sslspark.tasks.base import Output, Predictor, Task
from sslspark.tasks.catalogue import TASKS


class RunScores(NamedTuple):
    """What new rows' answers come from: each page's Top, any models, and how to read those."""

    top: Messages
    models: Models | None
    predictor: Predictor
    calibration: Calibration


def new_columns(run: StoredRun, options: Options) -> FeatureSettings:
    """The columns to read from new rows: the run's, unless others are given."""
    graph = run.graph
    if not graph.has_features:
        raise InputError(
            f"new rows need a run that was made from features, but {run.folder} came from an "
            "edge list. Add the new rows' edges to the list, and propagate again."
        )
    text_cols = graph.manifest.encoding.text_cols
    before = {
        "id_col": None if graph.id_col == ID else graph.id_col,
        "features_col": [name for name in graph.manifest.feature_cols if name not in text_cols],
        "text_col": text_cols,
    }
    return Options(before | options).settings(FeatureSettings)


def label_rows(
    opener: Opener, run: StoredRun, rows: FeatureTable, probabilities: bool, folder: Location
) -> None:
    runtime, graph, stored, watch = opener.runtime, run.graph, run.manifest, Stopwatch()
    with watch.stage("read", "reading features"):
        labels = _own_labels(runtime, run, rows)
        scanned, (_, stats, _) = scan_features(runtime, rows, graph.settings.metric, graph)
    partitions = labels.partitions if labels else id_partitions(runtime, stats.rows)

    if graph.manifest.own_edges:
        with watch.stage("solve", "fitting by features alone, since new rows have no edges"):
            scores = _by_features_alone(opener, run)
    else:
        scores = _as_stored(opener, run)
    with watch.stage("neighbours", f"finding stored neighbours for {stats.valid:,} rows"):
        if scores.models and scores.models.reads(TEXT) and (encoder := encoder_of(rows)):
            dealt = runtime.scan(partial(texts.deal_new, encoder, partitions), rows.points)
            scanned += dealt.only(texts.NewTexts)  # or Spark would scan them for every step
        answers = _answers(runtime, run, scores, scanned, stats, partitions)

    with watch.stage("write", "writing the output"):
        notation = NOTATIONS[stored.task]
        distinct, places = _all_labels(notation.alone(stored.classes), labels)
        names = class_array(distinct, labels.type if labels else run.scored.type_of("prediction"))
        output = TASKS[stored.task].OUTPUT.of(
            names, stored.classes, scores.calibration, stored.settings, probabilities
        )
        answers = answers + labels.messages if labels else answers
        id_col = _write_rows(runtime, rows, output, places, answers, partitions, folder)

        classes = [*dict.fromkeys(each for name in distinct for each in notation.classes_in(name))]
        counted = class_array(classes, entry_type(names.type))
        expected = RowCount(stats.rows, stats.digest)
        counts, _ = tally(runtime, folder, id_col, expected, counted, stored.decisions)
    manifest = PredictionManifest(
        runtime=runtime.NAME,
        settings=stored.settings,
        numbered=rows.numbered,
        seconds=watch.seconds,
        id_col=id_col,
        label_col=stored.label_col,
        task=stored.task,
        classes=classes,
        calibration=scores.calibration,
        retired=stored.retired,
        run=run.folder.url,
        **counts,
    )
    manifests.seal(manifest, folder)


def _answers(
    runtime: Runtime,
    run: StoredRun,
    scores: RunScores,
    scanned: Messages,
    stats: InputStats,
    partitions: int,
) -> Messages:
    """A Top for each valid row, by the hash of its id."""
    graph = run.graph
    search = graph.manifest.layout.starts, graph.manifest.slack, graph.manifest.waves
    voters = new_rows.Voters(
        graph.settings, *search, run.manifest.pages, scores.predictor, scores.models
    )
    scanned += scores.top + graph.load(runtime, Points, Landmarks, Scale)
    work = partial(new_rows.predict, voters, stats, partitions)
    size = new_rows.working_bytes(voters, stats)
    return runtime.run(work, scanned, "predict", size, type(None))[0]


def _as_stored(opener: Opener, run: StoredRun) -> RunScores:
    runtime, stored, kind = opener.runtime, run.manifest, TASKS[run.manifest.task]
    plan = plan_of(
        run.graph, kind, len(stored.classes), Options().over(run.options), stored.edge_share
    )
    task = kind.reopened(plan, lambda: _model(opener, run).informed_task)
    packed = runtime.load(run.folder, Packed) if stored.basis and plan.reads_features else None
    return _run_scores(runtime, task, stored, runtime.load(run.folder, Top), packed)


def _by_features_alone(opener: Opener, run: StoredRun) -> RunScores:
    model = _model(opener, run).by_features_alone()
    messages, fit, _ = model.fit()
    if fit.lack:
        raise InputError(f"new rows have no edges, and by features alone, {fit.lack}")
    refitted = structs.replace(run.manifest, calibration=fit.figures.calibration)
    task = model.task.reopened(model.plan, lambda: model.informed_task)
    return _run_scores(model.runtime, task, refitted, messages.only(Top), messages.only(Packed))


def _model(opener: Opener, run: StoredRun) -> Model:
    runtime = opener.runtime.within(opener.scratch / "run")
    return Model.open(replace(opener, runtime=runtime), run.graph, run, Options())


def _run_scores(
    runtime: Runtime, task: Task, run: RunManifest, top: Messages, packed: Messages | None
) -> RunScores:
    """With nothing `packed`, as in a run that another version stored, the neighbours decide."""
    fitted = Fitted.read(task, runtime.collect(packed)) if packed else Fitted(None, None, {})
    models = fitted.models(task)
    predictor = task.predictor(run, fitted.readout if models else None)
    return RunScores(top, models, predictor, run.calibration)


def label_column(run: StoredRun) -> str:
    """What new rows call their labels."""
    return run.manifest.label_source or run.manifest.settings.get("label_col") or LABEL


def _own_labels(runtime: Runtime, run: StoredRun, new: FeatureTable) -> Labels | None:
    rows = TargetRows.of_input(new, runtime.NAME)
    if (column := find(new.others, label_column(run))) is None:
        return None
    return gather_beside(runtime, rows, Source.in_column(rows, column), run.manifest, run.scored)


def _all_labels(stored: list[Any], labels: Labels | None) -> tuple[list[Any], Vector]:
    """The run's and then any that only new rows have, and the place among them of each label."""
    names = labels.names if labels else []
    places = {name: place for place, name in enumerate(dict.fromkeys([*stored, *names]))}
    return list(places), np.array([places[name] for name in names], int)


def _write_rows(
    runtime: Runtime,
    rows: FeatureTable,
    output: Output,
    places: Vector,
    answers: Messages,
    partitions: int,
    folder: Location,
) -> str:
    """Gives what the output calls its id column."""
    renamed = without_clashes(rows.others, [field.name for field in output.fields])
    carried = rows.table.select({new: own for own, new in renamed.items()})
    id_col = renamed[rows.id_col]
    ids = runtime.scan(partial(deal_ids, partitions), carried.select({"id": id_col}))
    schema = pa.schema([carried.schema.field(id_col), *output.fields])
    decided = Rows(partial(_rows, output, places), partitions, answers + ids, schema)
    runtime.attach(decided, carried, [*carried.names, *schema.names[1:]], folder)
    return id_col


def _rows(output: Output, places: Vector, inbox: Inbox[RowIds | Top | Merged]) -> Iterator[list]:
    """A row that has no Top has invalid features."""
    if RowIds not in inbox:
        return
    ids = inbox.joined(RowIds).id
    top = inbox.joined(Top) if Top in inbox else None
    place = keys.places(ids, top.key) if top else np.full(len(ids), NONE)
    label = np.full(len(ids), NONE)
    if Merged in inbox:
        merged = inbox.joined(Merged)
        label[pc.index_in(merged.id, ids).to_numpy()] = places[merged.label]
    for span in output.spans(len(ids)):
        yield [
            ids[span],
            *output.decisions(top, place[span], label[span], place[span] == NONE),
        ]
