"""`add`: link new rows into a run, and solve again."""

from dataclasses import replace
from typing import Any

from sslspark.annotations import numbering
from sslspark.annotations.gather import gather_beside
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import Source
from sslspark.api import jobs
from sslspark.api.results import Result
from sslspark.api.runtimes import as_list, runtime_for
from sslspark.api.sources import GivenLabels, gather_labels, require_run
from sslspark.api.stored import destination, index_of
from sslspark.encoder.rows import like_stored
from sslspark.errors import InputError
from sslspark.graph import grow
from sslspark.inputs.columns import find, require
from sslspark.inputs.features import FeatureTable, open_features
from sslspark.inputs.folders import StoredGraph, StoredRun
from sslspark.inputs.indexes import RowIndex
from sslspark.inputs.opening import Opener
from sslspark.model import predict
from sslspark.model.model import Model
from sslspark.model.writing import publish
from sslspark.progress import Stopwatch
from sslspark.settings import FeatureSettings, LabelSettings, Options, SolveSettings
from sslspark.store.format import RunManifest
from sslspark.store.location import PathLike
from sslspark.store.reading import consistent


@consistent
def add(
    result: Result | PathLike,
    rows: Any,
    out: PathLike | None = None,
    *,
    labels: Any = None,
    guesses: Any = None,
    test: Any = None,
    probabilities: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
    **options: Any,
) -> Result:
    """Link new rows into a run's graph, take in their labels, and solve again from its scores.

    It searches only for the new rows. From a row that the run already has with the same features it
    takes only the label, so a retry is safe. `guesses` join the run's own. The run is replaced
    only if `out` names it.

    >>> with sslspark.add(result, new_df) as grown:
    ...     grown.manifest["rows"] == len(df) + len(new_df)
    True
    """
    given = Options.of(options, FeatureSettings, LabelSettings, SolveSettings)
    solving = given.settings(SolveSettings)
    watch = Stopwatch()
    runtime = runtime_for(
        result, rows, labels, guesses, test, out, spark=spark, memory=memory, engine=solving.engine
    )
    in_place = jobs.is_in_place(runtime, result, out)
    with destination(runtime, out, RunManifest, overwrite or in_place, rows) as to:
        run = require_run(runtime, result)
        to.begin()
        work = runtime.within(to.scratch)
        chosen = given.without("id_col", "label_col").over(run.options)
        opener = Opener(work, to.scratch / "input", encoding)
        with watch.stage("new_rows", "reading the new rows"):
            label_col = given.get("label_col") or predict.label_column(run)
            has_files = bool(as_list(labels) or as_list(guesses))
            new = _new_rows(opener, run, rows, given, label_col, has_files)
            if new.settings.id_col != given.get("id_col"):  # it names a column of those files
                chosen = Options(chosen | given.only("id_col"))
            own, chosen = _own_labels(opener, run, new, label_col, chosen)
            if "label_col" in given and not own:
                require(new.others, [label_col], "--label-col", new.dataset.name)

        folder = to.scratch / "graph"
        growth = grow.add_rows(work.within(to.scratch / "graph-steps"), run.graph, new, folder)
        graph = jobs.with_numbered_files(StoredGraph.open(work, folder), new)
        watch.seconds |= graph.manifest.seconds
        index = (before := index_of(result)) and before.followed_by(RowIndex.of(rows, new))
        with watch.stage("labels", "reading labels"):
            sources = GivenLabels(labels, guesses, test, keeps_guesses=True)
            found, column = gather_labels(
                opener, to, TargetRows.of_graph(graph, index), sources, chosen, run, own
            )
        engine = jobs.engine(runtime, solving)
        model = Model(work, graph, found, chosen, column, run, growth.moves, engine)
        publish(model, to, watch, probabilities)
        return Result(runtime, to.out, *to.owned, index=index)


def _new_rows(
    opener: Opener, run: StoredRun, rows: Any, given: Options, label_col: str, has_files: bool
) -> FeatureTable:
    if run.graph.manifest.own_edges:
        raise InputError(
            f"new rows have no edges, but the answers in {run.folder} rest on edges as well as "
            "features. Add the new rows to the input and their edges to the list, and run again "
            f"into another folder with --labels {run.folder}. Or `predict` them, by features alone."
        )
    usual_id = run.graph.id_col if has_files else None
    new = open_features(opener, rows, predict.new_columns(run, given), label_col, usual_id)
    new = like_stored(new, run.graph)
    return numbering.going_on(opener, run.graph, new) if new.numbered else new


def _own_labels(
    opener: Opener, run: StoredRun, new: FeatureTable, label_col: str, chosen: Options
) -> tuple[list[Source], Options]:
    """The new rows' column, checked before the search. It may show what means no label."""
    if (column := find(new.others, label_col)) is None:
        return [], chosen
    rows = TargetRows.of_input(new, opener.runtime.NAME)
    source = Source.in_column(rows, column)
    if "unlabeled" not in chosen:
        runtime = opener.runtime.within(opener.scratch / "own-labels")
        settings = chosen.settings(LabelSettings)
        if gather_beside(runtime, rows, source, run.manifest, run.scored, settings).unlabeled == -1:
            chosen = Options(chosen | {"unlabeled": -1})
    added = replace(source, name=f"{source.name} of {new.dataset.name}", is_column=False, once=True)
    return [added], chosen
