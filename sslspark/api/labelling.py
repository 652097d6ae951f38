"""`run`, `propagate` and `predict`: the jobs that give rows their labels.

Given `out`, each publishes there. `run` and `propagate` go on from an earlier try at the same job.
"""

from collections.abc import Callable
from typing import Any

from sslspark.annotations.rows import TargetRows
from sslspark.api import jobs
from sslspark.api.graphs import open_own_edges, rows_and_edges
from sslspark.api.results import Predictions, Result
from sslspark.api.runtimes import as_list, is_graphframe, runtime_for
from sslspark.api.sources import (
    GivenLabels,
    gather_labels,
    graph_and_run,
    require_predictions,
    starts_afresh,
)
from sslspark.api.stored import destination, index_of
from sslspark.encoder.rows import like_stored, open_rows
from sslspark.errors import InputError
from sslspark.graph import build
from sslspark.inputs import objects
from sslspark.inputs.edges import open_edges
from sslspark.inputs.features import open_features
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.indexes import RowIndex
from sslspark.inputs.opening import Opener
from sslspark.model.model import Model
from sslspark.model.predict import label_column, label_rows, new_columns
from sslspark.model.writing import publish
from sslspark.progress import Stopwatch
from sslspark.runtime.base import Runtime
from sslspark.settings import (
    FEATURES,
    ID,
    LABEL,
    EdgeSettings,
    FeatureSettings,
    GraphSettings,
    LabelSettings,
    Options,
    SolveSettings,
)
from sslspark.store.format import PredictionManifest, RunManifest
from sslspark.store.location import Location, PathLike
from sslspark.store.reading import consistent


@consistent
def run(
    rows: Any,
    out: PathLike | None = None,
    *,
    edges: Any = None,
    labels: Any = None,
    guesses: Any = None,
    test: Any = None,
    probabilities: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
    discard_labels: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
    **options: Any,
) -> Result:
    """`knn_graph` and then `propagate`. The labels are checked first, so a mistake costs no search.

    >>> with sslspark.run(df, neighbors=5) as result:
    ...     result.manifest["unreached"]
    0
    """
    objects.check_call(rows, out)
    kinds = FeatureSettings, GraphSettings, EdgeSettings, LabelSettings, SolveSettings
    chosen = Options.of(options, *kinds)
    rows, edges = rows_and_edges(rows, edges)
    linking, solving = chosen.settings(GraphSettings), chosen.settings(SolveSettings)
    runtime = runtime_for(
        rows, edges, labels, guesses, test, out, spark=spark, memory=memory, engine=solving.engine
    )
    engine = jobs.engine(runtime, solving)
    given, watch = GivenLabels(labels, guesses, test, discard_labels), Stopwatch()
    with destination(runtime, out, RunManifest, overwrite, rows, edges) as to:
        inputs = [rows, *as_list(edges), *given.every]
        to.begin(jobs.identity(runtime, to, inputs, chosen, encoding, edges is None, given.roles))
        work = runtime.within(to.scratch)
        opener = Opener(work, to.scratch / "input", encoding)
        with watch.stage("labels", "reading labels"):
            usual_id = ID if as_list(labels) or as_list(guesses) else None
            table = open_rows(opener, rows, chosen, chosen.get("label_col", LABEL), usual_id)
            own = TargetRows.of_input(table, runtime.NAME, RowIndex.of(rows, table))
            found, column = gather_labels(opener, to, own, given, chosen)
        own_edges = open_own_edges(opener, edges, chosen)

        def link(within: Runtime, folder: Location) -> None:
            remembered = {name: chosen.get(name) for name in ("label_col", "unlabeled")}
            build.from_features(within, table, linking, remembered, folder, own_edges)
            jobs.with_numbered_files(StoredGraph.open(within, folder), table)

        graph = jobs.own_graph(work, to, watch, link)
        publish(Model(work, graph, found, chosen, column, engine=engine), to, watch, probabilities)
        return Result(runtime, to.out, *to.owned, index=own.pandas_index)


@consistent
def propagate(
    graph: Any,
    labels: Any = None,
    *,
    guesses: Any = None,
    test: Any = None,
    out: PathLike | None = None,
    id_col: str | None = None,
    probabilities: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
    discard_labels: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
    **options: Any,
) -> Result:
    """Give every row a label and a confidence. The keywords are those of `sslspark propagate`.

    `graph` is a Graph, a GraphFrame or any edge list. A Result goes on with its graph, its labels
    and its options. A path may stand for any of these. A GraphFrame whose vertices have a vector
    column called `features` is read as `run` reads rows with `edges`.

    `labels` is a file, a table, a run or an array, or a list of them. They add to the labels that
    the graph's rows have, and a later one corrects an earlier one. The solve runs now, until every
    row has settled, and raises NotConverged if that takes more than `max_rounds`.

    `guesses` are files or tables of labels that may be wrong, each with an optional `weight`. They
    replace any that the Result had, and with them no labels are needed.

    `test` is a random sample with true labels, which the run keeps and never spreads. `rename` maps
    classes to new names, or to None to take their labels back.

    >>> with sslspark.propagate(graph, labels_df, method="harmonic") as first:
    ...     sslspark.propagate(first, more_df).manifest["settings"]["method"]
    'harmonic'
    """
    given = Options.of(options, LabelSettings, SolveSettings, EdgeSettings)
    if id_col:
        given["id_col"] = id_col
    solving = given.settings(SolveSettings)
    sources, watch = GivenLabels(labels, guesses, test, discard_labels), Stopwatch()
    runtime = runtime_for(
        graph, labels, guesses, test, out, spark=spark, memory=memory, engine=solving.engine
    )
    engine = jobs.engine(runtime, solving)
    in_place = jobs.is_in_place(runtime, graph, out)
    with destination(runtime, out, RunManifest, overwrite or in_place, graph) as to:
        stored, earlier = graph_and_run(runtime, graph)
        if not stored and objects.is_path(graph) and not sources.every:
            raise InputError(
                f"an edge list needs --labels, and {graph} is neither a graph nor a run. "
                "Give a file of ids and labels."
            )
        uids = [each.manifest.uid for each in (stored, earlier) if each]
        inputs = sources.every if stored else [graph, *sources.every]
        to.begin(jobs.identity(runtime, to, inputs, given, encoding, uids, sources.roles))
        work = runtime.within(to.scratch)
        opener = Opener(work, to.scratch / "input", encoding)
        stored = stored or jobs.own_graph(work, to, watch, _linking(opener, graph, given))

        chosen = given.over(earlier.options if earlier else stored.manifest.settings)
        if earlier and starts_afresh(earlier, given.get("label_col")):
            earlier = None
        with watch.stage("labels", "reading labels"):
            rows = TargetRows.of_graph(stored, index_of(graph))
            found, column = gather_labels(opener, to, rows, sources, chosen, earlier)
        model = Model(work, stored, found, chosen, column, earlier, engine=engine)
        publish(model, to, watch, probabilities)
        return Result(runtime, to.out, *to.owned, index=index_of(graph))


@consistent
def predict(
    result: Result | PathLike,
    rows: Any,
    out: PathLike | None = None,
    *,
    probabilities: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
    **options: Any,
) -> Predictions:
    """Label new rows by the run's fitted models and their nearest stored rows' scores.

    A row that is much farther from the stored rows than they are from one another is `unreached`,
    and a row that has a label keeps it. The columns have the names that they had in the run,
    unless `id_col`, `features_col` or `text_col` gives others.

    New rows have no edges. So for a run that was made with `edges`, it first fits the labels again
    by features alone, and the answers and their confidence are those of that fit.

    >>> with sslspark.predict(result, new_df) as predictions:
    ...     predictions.scored.column_names[:3]
    ['id', 'prediction', 'confidence']
    """
    runtime = runtime_for(result, rows, out, spark=spark, memory=memory)
    stored = require_predictions(runtime, result)
    given = Options.of(options, FeatureSettings)
    columns = new_columns(stored, given)
    with destination(runtime, out, PredictionManifest, overwrite, rows) as to:
        to.begin(jobs.identity(runtime, to, [rows], given, encoding, stored.manifest.uid))
        work = runtime.within(to.scratch)
        opener = Opener(work, to.scratch / "input", encoding)
        table = open_features(opener, rows, columns, label_column(stored))
        table = like_stored(table, stored.graph)
        label_rows(opener, stored, table, probabilities, to.staged)
        to.publish()
        return Predictions(runtime, to.out, *to.owned, index=RowIndex.of(rows, table))


def _linking(opener: Opener, edges: Any, options: Options) -> Callable[[Runtime, Location], None]:
    def link(runtime: Runtime, folder: Location) -> None:
        pairs, vertices = (edges.edges, edges.vertices) if is_graphframe(edges) else (edges, None)
        settings = options.settings(EdgeSettings)
        if vertices is not None and _has_features(vertices):
            rows = open_rows(opener, vertices, Options(), options.get("label_col", LABEL))
            own = open_edges(opener, pairs, None, settings)
            return build.from_features(runtime, rows, GraphSettings(), {}, folder, own)
        table = open_edges(opener, pairs, vertices, settings)
        id_col = ID if table.vertices else options.get("id_col", ID)
        build.from_edges(runtime, table, id_col, folder)

    return link


def _has_features(vertices: Any) -> bool:
    kind = dict(vertices.dtypes).get(FEATURES, "")
    return kind in ("vector", *(f"array<{each}>" for each in ("float", "double", "int", "bigint")))
