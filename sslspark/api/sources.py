"""From what a caller gives as labels to the sources of a run, and then to its labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sslspark.annotations import guesses, journal, ledger
from sslspark.annotations.gather import gather
from sslspark.annotations.labels import Labels
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import Source, open_source
from sslspark.api.graphs import Graph
from sslspark.api.results import Result
from sslspark.api.runtimes import as_list
from sslspark.errors import InputError
from sslspark.inputs import objects, upgrade
from sslspark.inputs.columns import find, names_in_a_file, require
from sslspark.inputs.folders import StoredGraph, StoredRun
from sslspark.inputs.opening import Opener
from sslspark.runtime.base import Runtime
from sslspark.settings import ID, LABEL, LabelSettings, Options, SolveSettings
from sslspark.store import manifests
from sslspark.store.format import (
    INNER_GRAPH,
    MESSAGE_FOLDERS,
    RUN_FILE,
    Adjacency,
    GraphManifest,
    PredictionManifest,
    RunManifest,
)
from sslspark.store.publish import Destination, Temporary
from sslspark.tasks.catalogue import TASKS

GUESS_COLUMNS = (LABEL, "guess", "prediction")


def as_run(runtime: Runtime, given: Any) -> StoredRun | None:
    if isinstance(given, Result):
        return given.opened(runtime)
    if objects.is_path(given) and manifests.is_marked(RunManifest, folder := runtime.locate(given)):
        return StoredRun.open(runtime, folder)
    return None


def require_run(runtime: Runtime, given: Any) -> StoredRun:
    if objects.is_path(given):
        return StoredRun.open(runtime, runtime.locate(given))
    if not isinstance(given, Result):
        raise InputError(
            f"a run must be a Result or its path, but this is a {type(given).__name__}. "
            "Give what `run` or `propagate` returned."
        )
    return given.opened(runtime)


def require_predictions(runtime: Runtime, given: Any) -> StoredRun:
    """A session may have saved a run before it had labels enough for any."""
    if not (run := require_run(runtime, given)).manifest.pages:
        raise InputError(
            f"a run needs two different labels before it can answer, but {run.folder} has no "
            "predictions yet. Label more rows, and save it or `propagate` it."
        )
    return run


def graph_and_run(runtime: Runtime, given: Any) -> tuple[StoredGraph | None, StoredRun | None]:
    """Neither, for an edge list. A graph inside a run stands for that run."""
    if run := as_run(runtime, given):
        return run.graph, run
    if not (isinstance(given, Graph) or objects.is_path(given)):
        return None, None
    folder = given.open_folder if isinstance(given, Graph) else runtime.locate(given)
    is_graph = manifests.is_marked(GraphManifest, folder)
    if not (is_graph or (folder / MESSAGE_FOLDERS[Adjacency]).exists()):
        return None, None
    is_inner = folder.name == INNER_GRAPH and (folder.parent / RUN_FILE).exists()
    graph = StoredGraph.open(runtime, folder)
    return graph, (StoredRun.open(runtime, folder.parent) if is_inner else None)


def require_graph(runtime: Runtime, given: Any) -> tuple[StoredGraph, StoredRun | None]:
    """From a graph, or from a run, which it gives too."""
    graph, run = graph_and_run(runtime, given)
    return graph or require_run(runtime, given).graph, run


class GivenLabels(NamedTuple):
    """What a caller gave beside the rows. `discard` lets labels be dropped."""

    labels: Any
    guesses: Any
    test: Any
    discard: bool = False
    keeps_guesses: bool = False  # an earlier run's, which new ones would otherwise replace

    @property
    def every(self) -> list[Any]:
        return [*as_list(self.labels), *as_list(self.guesses), *as_list(self.test)]

    @property
    def roles(self) -> tuple[bool, int, int]:
        """What tells apart two jobs that have the same files."""
        return self.discard, len(as_list(self.guesses)), len(as_list(self.test))


def starts_afresh(earlier: StoredRun, label_col: str | None) -> bool:
    """Naming another of its graph's columns than a run's own leaves the run's labels behind."""
    column = label_col and find(list(earlier.graph.manifest.columns), label_col)
    own = earlier.manifest.label_source, earlier.manifest.label_col
    return bool(column) and column not in own


def gather_labels(
    opener: Opener,
    to: Destination | Temporary,
    rows: TargetRows,
    given: GivenLabels,
    options: Options,
    earlier: StoredRun | None = None,
    more: Sequence[Source] = (),
) -> tuple[Labels, str | None]:
    """The `earlier` run's or else the rows' own, then any `more`, and then those `given`.

    Also gives the rows' column that they began from.
    """
    if earlier:
        column = earlier.manifest.label_source
        first = [ledger.of_run(earlier, opener.scratch, same_graph=True)]
        first += journal.sources(opener, earlier)
    else:
        column = find(rows.table.names, options.get("label_col", LABEL))
        first = [Source.in_column(rows, column)] if column else []
    files = (own for each in as_list(given.labels) for own in _open(opener, each, rows, options))
    sources = [*first, *more, *files, *_test_sources(opener, rows, given, options)]
    guessed = _guess_sources(opener, rows, given, options, earlier)
    if "id_col" in options and not rows.are_vertices:
        named = (source.id_col for source in [*sources, *guessed] if source.id_col)
        names = list(dict.fromkeys([*rows.table.names, *named]))
        require(names, [options["id_col"]], "--id-col", "the input or --labels")
    if "label_col" in options:
        named = (source.label_col for source in [*sources, *guessed] if source.label_col)
        names = list(dict.fromkeys([*rows.table.names, *named]))
        wanted = options["label_col"]
        require(names, [wanted, f"input_{wanted}"], "--label-col", "the input or --labels")

    if not given.discard:
        journal.refuse_dropping(to.out, sources)
    replaced = None if given.discard else ledger.of_replaced(opener.runtime, to, rows, earlier)
    settings = options.settings(LabelSettings)
    solving = options.settings(SolveSettings)
    labels = gather(
        opener.runtime, rows, sources, settings, replaced, given.discard, guessed, solving.open
    )
    if not (labels.classes or labels.total):
        places = " or ".join(source.name for source in labels.sources) or "a column called 'label'"
        raise InputError(
            f"some rows need a label, but there is none in {places}. Name the column with "
            "--label-col, or give a file with --labels or --guesses. For text, --classes is enough."
        )
    TASKS[labels.task].check(solving, labels)
    return labels, column


def _test_sources(
    opener: Opener, rows: TargetRows, given: GivenLabels, options: Options
) -> list[Source]:
    wanted = _wanted(rows, options)
    wanted["--label-col"].insert(0, "truth")
    return [
        replace(open_source(opener, each, rows, wanted), is_test=True)
        for each in as_list(given.test)
    ]


def _guess_sources(
    opener: Opener,
    rows: TargetRows,
    given: GivenLabels,
    options: Options,
    earlier: StoredRun | None,
) -> list[Source]:
    keeps_earlier = given.guesses is None or given.keeps_guesses
    wanted = _wanted(rows, options)
    wanted["--label-col"] += [name for name in GUESS_COLUMNS if name not in wanted["--label-col"]]
    sources = guesses.of_run(earlier) if earlier and keeps_earlier else []
    for number, each in enumerate(as_list(given.guesses), 1):
        source = open_source(opener, each, rows, wanted)
        if not objects.is_path(each):
            source = replace(source, name=f"guesses {number}")
        sources.append(source)
    return sources


def _wanted(rows: TargetRows, options: Options) -> dict[str, list[str]]:
    """What a file may call its ids and its labels, under the option that names each."""
    names = rows.table.names
    ids = [*options.only("id_col").values(), *names_in_a_file(rows.id_col, ID, names)]
    labels = names_in_a_file(options.get("label_col", LABEL), LABEL, names)
    return {"--id-col": ids, "--label-col": labels}


def _open(opener: Opener, given: Any, rows: TargetRows, options: Options) -> list[Source]:
    """A run gives its labels, unless another of its table's columns is asked for."""
    is_prediction = objects.is_path(given) and manifests.find(
        PredictionManifest, opener.runtime.locate(given)
    )
    run = None if is_prediction else as_run(opener.runtime, given)
    asked = run and "label_col" in options and find(run.scored.names, options["label_col"])
    if run is None or (asked and asked != run.manifest.label_col):
        return [open_source(opener, run.folder.url if run else given, rows, _wanted(rows, options))]
    if rows.numbered:
        upgrade.refuse_other_numbers(run.manifest, run.folder, rows.table.rows)
    saved = ledger.as_added(ledger.of_run(run, opener.scratch))
    return [saved, *journal.sources(opener, run, same_graph=False)]
