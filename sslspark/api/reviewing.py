"""`suggest`, `audit`, `explain`, `evaluate` and `check`: what a person does with a run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from sslspark.api.graphs import Graph
from sslspark.api.results import Predictions, Result
from sslspark.api.runtimes import as_list, runtime_for
from sslspark.api.sources import graph_and_run, require_predictions, require_run
from sslspark.api.stored import index_of
from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.columns import names_in_a_file
from sslspark.inputs.folders import check_contents, whole
from sslspark.inputs.opening import Opener, open_written
from sslspark.labels import journal
from sslspark.labels.gather import gather_beside
from sslspark.labels.rows import TargetRows
from sslspark.labels.sources import open_source
from sslspark.model.model import Model
from sslspark.progress import Stopwatch
from sslspark.review import audit as auditing
from sslspark.review import evaluate as evaluating
from sslspark.review import explain as explaining
from sslspark.review import listing
from sslspark.review import suggest as suggesting
from sslspark.review.sheet import Form, Sheet
from sslspark.runtime.base import Runtime
from sslspark.settings import (
    EXPLAINED_ROWS,
    ID,
    LABEL,
    MAX_SHEET_ROWS,
    MAX_UNREACHED,
    SHEET_ROWS,
    LabelSettings,
    Options,
    SolveSettings,
    check_whole,
)
from sslspark.store import manifests
from sslspark.store.format import PredictionManifest, RunManifest, ScoredManifest
from sslspark.store.location import Location, PathLike
from sslspark.store.reading import consistent


@consistent
def suggest(
    source: Result | Graph | PathLike,
    n: int = SHEET_ROWS,
    *,
    random: bool = False,
    seed: int = 0,
    unlabeled: Any = None,
    blocks: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
) -> Sheet:
    """The n unlabelled rows whose labels would remove the most uncertainty.

    Early batches explore, and later ones turn to the borders between classes and to novel rows.
    A graph with no labels will do, for a first batch. With `random`, the rows are a uniform
    sample and have no `suggested` label, so that they make a fair test set. `unlabeled` is for a
    graph's label column: a result's is settled. With `out`, the sheet is also written there.

    Zhu, Lafferty and Ghahramani (2003); Ma, Garnett and Schneider (2013).

    >>> sslspark.suggest(result, n=5).rows.column_names
    ['id', 'suggested', 'label']
    """
    n = check_whole("n", n, 1, MAX_SHEET_ROWS)
    runtime = runtime_for(source, out, spark=spark, memory=memory)
    graph, run = graph_and_run(runtime, source)
    graph = graph or require_run(runtime, source).graph
    if out is not None:
        Form.of(graph, run).new_file(runtime, out, overwrite)
    with working(runtime, (run or graph).folder, "choosing rows") as opener:
        given = _options(blocks=blocks, unlabeled=None if run else unlabeled)
        model = Model.open(opener, graph, run, given, journal.sources(opener, run) if run else [])
        sheet = suggesting.at_random(model, n, seed) if random else suggesting.informative(model, n)
    if out is not None:
        sheet.write(out, overwrite)
    return sheet


@consistent
def audit(
    result: Result | PathLike,
    n: int = SHEET_ROWS,
    *,
    blocks: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
) -> Sheet:
    """The n given labels that are most likely to be wrong, worst first.

    Each label is hidden in turn, with its fold. `suspicion` is the chance that it is wrong, and
    `suggested` is the best other class. A class's only label, and a label that no other reaches,
    cannot be judged and is left out. Overruled guesses are listed too, each with its `source`.

    >>> sslspark.audit(result, n=3).rows.column_names
    ['id', 'given', 'suggested', 'suspicion', 'label']
    """
    n = check_whole("n", n, 1, MAX_SHEET_ROWS)
    runtime = runtime_for(result, out, spark=spark, memory=memory)
    run = require_predictions(runtime, result)
    if out is not None:
        Form.of(run.graph, run).new_file(runtime, out, overwrite)
    with working(runtime, run.folder, "hiding labels, a fold at a time") as opener:
        model = Model.open(opener, run.graph, run, _options(blocks=blocks))
        sheet = auditing.doubtful(model, run, n)
    if out is not None:
        sheet.write(out, overwrite)
    return sheet


@consistent
def labels(
    result: Result | PathLike,
    only: Any = None,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
) -> Sheet:
    """The given labels, as a sheet to correct. `only` is a class, or a list of classes.

    A line that is left blank keeps its label. To split a class, give its rows the new names.

    >>> sslspark.labels(result, only=2).rows.to_pydict()
    {'id': [2, 5], 'given': [2, 2], 'label': [None, None]}
    """
    runtime = runtime_for(result, out, spark=spark, memory=memory)
    run = require_run(runtime, result)
    with working(runtime, run.folder, "listing the labels") as opener:
        model = Model.open(opener, run.graph, run, Options(), journal.sources(opener, run))
        sheet = listing.given(run, model.labels, as_list(only))
    if out is not None:
        sheet.write(out, overwrite)
    return sheet


@consistent
def explain(
    result: Result | PathLike,
    id: Any,
    n: int = EXPLAINED_ROWS,
    *,
    blocks: int | None = None,
    spark: Any = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """The row's decisions, and as `sources` the n labelled rows that gave it most, largest first.

    A source's `share` is of the row's propagated score, and the shares of all labelled rows sum
    to 1. `other_members` has the part of the blend's weight that each other kind of evidence has.

    >>> sslspark.explain(result, 80)["sources"][0]["label"]
    2
    """
    n = check_whole("n", n, 1, MAX_SHEET_ROWS)
    runtime = runtime_for(result, spark=spark, memory=memory)
    run = require_predictions(runtime, result)
    with working(runtime, run.folder, "tracing the row's scores to their labels") as opener:
        model = Model.open(opener, run.graph, run, _options(blocks=blocks))
        return explaining.reasons(model, run, id, n)


@consistent
def evaluate(
    result: Result | Predictions | PathLike,
    truth: Any,
    *,
    truth_col: str | None = None,
    encoding: str | None = None,
    spark: Any = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """Accuracy, macro F1, and figures by class and by confidence, with 95% intervals.

    `truth` has ids and a column `truth`, or else the run's label column, as a filled-in sheet
    does. Rows with a given label are left out, and rows with no prediction count as wrong. Only
    a random sample gives a fair figure: `suggest(random=True)` draws one.

    >>> sslspark.evaluate(result, truth_df)["accuracy"]
    1.0
    """
    runtime = runtime_for(result, truth, spark=spark, memory=memory)
    folder, stored = _scored(runtime, result)
    scored = open_written(runtime, folder)
    in_order = stored.runtime == runtime.NAME == "embedded"
    rows = TargetRows(scored, stored.id_col, None, stored.numbered, in_order, index_of(result))
    if stored.numbered and isinstance(stored, RunManifest):
        with suppress(InputError):  # the graph may be gone
            linked = TargetRows.of_graph(require_run(runtime, result).graph)
            rows = rows._replace(identity=linked.identity, unlisted=linked.unlisted)
    wanted = {
        "--id-col": names_in_a_file(stored.id_col, ID, scored.names),
        "--truth-col": [truth_col] if truth_col else ["truth", stored.label_col, LABEL],
    }
    with working(runtime, folder, "comparing with the truth", encoding) as opener:
        source = replace(open_source(opener, truth, rows, wanted), is_test=True)
        found = gather_beside(opener.runtime, rows, source, stored, scored)
        return evaluating.figures(opener.runtime, scored, stored, found)


@consistent
def check(
    result: Result | Predictions | PathLike,
    *,
    max_unreached: float = MAX_UNREACHED,
    spark: Any = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """A gate for a pipeline: has all but a share `max_unreached` of the rows a prediction?

    It also fails if the held-out labels show that the run is no better than chance, and it raises
    InputError if a file of the run or of its graph is missing or damaged.

    >>> sslspark.check(result)["passed"]
    True
    """
    if not isinstance(max_unreached, int | float) or not 0 <= max_unreached <= 1:
        raise InputError(
            f"--max-unreached must be a share from 0 to 1, but it is {max_unreached!r}."
        )
    runtime = runtime_for(result, spark=spark, memory=memory)
    folder, run = _scored(runtime, result)
    check_contents(runtime, folder, run)
    share = (run.unreached + run.invalid) / run.rows
    reason = (
        f"{share:.2%} of {run.rows:,} rows have no prediction, and {max_unreached:.2%} are allowed"
    )
    passed = share <= max_unreached
    if isinstance(run, RunManifest) and run.held_out and run.held_out.no_better_than_chance:
        guessing = (
            f"held-out accuracy is {run.held_out_accuracy:.1%}, which is no better than chance "
            f"({run.held_out.chance:.1%})"
        )
        reason = guessing if passed else f"{reason}; {guessing}"
        passed = False
    return {
        "passed": passed,
        "reason": reason,
        "share": share,
        "max_unreached": max_unreached,
    }


def _options(**given: Any) -> Options:
    return Options.of(given, LabelSettings, SolveSettings)


def _scored(runtime: Runtime, result: Any) -> tuple[Location, ScoredManifest]:
    if isinstance(result, Predictions):
        return result.open_folder, result.facts
    if objects.is_path(result):
        folder = runtime.locate(result)
        if predictions := manifests.find(PredictionManifest, folder):
            return folder, whole(predictions, folder)
    run = require_run(runtime, result)
    return run.folder, run.manifest


@contextmanager
def working(
    runtime: Runtime, folder: Location, doing: str, encoding: str | None = None
) -> Iterator[Opener]:
    """On a cluster, the folder that holds a run is one that executors can reach."""
    with (
        runtime.workspace(near=folder.parent).briefly() as scratch,
        Stopwatch().stage("work", doing),
    ):
        yield Opener(runtime.within(scratch), scratch / "input", encoding)
