"""`suggest`, `audit`, `labels` and `explain`: what a person does with a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sslspark.annotations import journal
from sslspark.api.graphs import Graph
from sslspark.api.results import Result
from sslspark.api.runtimes import as_list, runtime_for
from sslspark.api.sources import require_graph, require_predictions, require_run
from sslspark.inputs.folders import StoredGraph, StoredRun
from sslspark.inputs.opening import Opener
from sslspark.model.model import Model
from sslspark.progress import Stopwatch
from sslspark.review import audit as auditing
from sslspark.review import explain as explaining
from sslspark.review import listing
from sslspark.review import suggest as suggesting
from sslspark.review.sheet import Form, Sheet
from sslspark.runtime.base import Runtime
from sslspark.settings import (
    EXPLAINED_ROWS,
    MAX_SHEET_ROWS,
    SHEET_ROWS,
    LabelSettings,
    Options,
    SolveSettings,
    check_whole,
)
from sslspark.store.location import Location, PathLike
from sslspark.store.reading import consistent


@consistent
def suggest(
    source: Result | Graph | PathLike,
    n: int = SHEET_ROWS,
    *,
    random: bool = False,
    find: Any = None,
    seed: int | None = None,
    unlabeled: Any = None,
    task: str | None = None,
    blocks: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    spark: Any = None,
    memory: int | str | None = None,
) -> Sheet:
    """The n unlabelled rows whose labels would remove the most uncertainty.

    Early batches explore, and later ones turn to the borders between classes and to novel rows.
    A graph with no labels will do, for a first batch. After that, one row in five is drawn at
    random, to measure the run: its `row_role` says so, and it has no `suggested` label.

    With `random`, all the rows are, so that they make a fair test set: new ones at each call,
    unless it has a `seed`. With `find`, they are the likeliest to be of that class, and the sheet's
    `remaining` is about how many there are. `unlabeled` and `task` are for a graph's label column:
    a result's are settled. With `out`, the sheet is also written there.

    Zhu, Lafferty and Ghahramani (2003); Ma, Garnett and Schneider (2013).

    >>> sslspark.suggest(result, n=5).rows.column_names
    ['id', 'suggested', 'row_role', 'label']
    """
    n = check_whole("n", n, 1, MAX_SHEET_ROWS)
    suggesting.check_choice(random, find, seed)
    runtime = runtime_for(source, out, spark=spark, memory=memory)
    graph, run = require_graph(runtime, source)
    given = _options(blocks=blocks, **({} if run else {"unlabeled": unlabeled, "task": task}))

    def choose(opener: Opener) -> Sheet:
        model = Model.open(opener, graph, run, given, journal.sources(opener, run) if run else [])
        if find is not None:
            return suggesting.likeliest(model, n, find)
        return (suggesting.at_random if random else suggesting.informative)(model, n, seed)

    return _sheet(runtime, graph, run, "choosing rows", choose, out, overwrite)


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

    Before them come any rows for a second look, which show no label: those on which two labellers
    disagree, and test rows on which the run does, among as many that agree.

    >>> sslspark.audit(result, n=3).rows.column_names
    ['id', 'given', 'suggested', 'suspicion', 'label']
    """
    n = check_whole("n", n, 1, MAX_SHEET_ROWS)
    runtime = runtime_for(result, out, spark=spark, memory=memory)
    run = require_predictions(runtime, result)

    def judge(opener: Opener) -> Sheet:
        model = Model.open(opener, run.graph, run, _options(blocks=blocks))
        return auditing.doubtful(model, run, n)

    return _sheet(runtime, run.graph, run, "hiding labels, a fold at a time", judge, out, overwrite)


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

    def listed(opener: Opener) -> Sheet:
        model = Model.open(opener, run.graph, run, Options(), journal.sources(opener, run))
        return listing.given(run, model.labels, as_list(only))

    return _sheet(runtime, run.graph, run, "listing the labels", listed, out, overwrite)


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


def _sheet(
    runtime: Runtime,
    graph: StoredGraph,
    run: StoredRun | None,
    doing: str,
    make: Callable[[Opener], Sheet],
    out: PathLike | None,
    overwrite: bool,
) -> Sheet:
    """Make a sheet. Any path to write it to is checked first, so a mistake there costs no work."""
    if out is not None:
        Form.of(graph, run).new_file(runtime, out, overwrite)
    with working(runtime, (run or graph).folder, doing) as opener:
        sheet = make(opener)
    if out is not None:
        sheet.write(out, overwrite)
    return sheet


def _options(**given: Any) -> Options:
    return Options.of(given, LabelSettings, SolveSettings)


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
