"""What the jobs that publish a run have in common."""

import logging
from collections.abc import Callable
from typing import Any

from sslspark.annotations import numbering
from sslspark.api.stored import Stored
from sslspark.errors import InputError
from sslspark.field.operator import Operator
from sslspark.inputs import objects
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.paths import Files
from sslspark.progress import Stopwatch
from sslspark.runtime.base import Runtime
from sslspark.settings import Options, SolveSettings
from sslspark.store import manifests
from sslspark.store.format import GRAPH_FILE, RunManifest
from sslspark.store.location import Location, PathLike
from sslspark.store.publish import Destination, Temporary

log = logging.getLogger(__name__)


def engine(runtime: Any, settings: SolveSettings) -> type[Operator]:
    if settings.engine != "pregel":
        return Operator
    from sslspark.spark import jars, pregel

    jars.require_graphframes(runtime.spark)
    return pregel.Pregel


def identity(
    runtime: Runtime, to: Destination | Temporary, inputs: list, options: Options, *more: Any
) -> list | None:
    """All that the answer depends on, if that can be told. More rounds are the same job."""
    if isinstance(to, Temporary) or not all(map(objects.is_path, inputs)):
        return None
    files = [Files.at(runtime.locate(path)).stamp() for path in inputs]
    replaced = manifests.find(RunManifest, to.out)
    return [
        runtime.NAME,
        runtime.partition_bytes,
        files,
        options | {"max_rounds": None},
        replaced and replaced.uid,
        more,
    ]


def own_graph(
    runtime: Runtime,
    to: Destination | Temporary,
    watch: Stopwatch,
    link: Callable[[Runtime, Location], None],
) -> StoredGraph:
    """The graph that `link` builds in the work folder, unless an earlier try has finished it."""
    folder, steps = to.scratch / "graph", to.scratch / "graph-steps"
    if (folder / GRAPH_FILE).exists():
        log.info("resuming with the graph that an earlier run finished")
    else:
        folder.delete()
        link(runtime.within(steps), folder)
        steps.delete()
    graph = StoredGraph.open(runtime, folder)
    watch.seconds |= graph.manifest.seconds
    return graph


def is_in_place(runtime: Runtime, given: Any, out: PathLike | None) -> bool:
    """Whether `out` is the very run that was given, which then needs no `overwrite`."""
    folder = given.open_folder if isinstance(given, Stored) else None
    folder = runtime.locate(given) if objects.is_path(given) else folder
    if folder is None or out is None or folder != runtime.locate(out):
        return False
    was_cut_short = Destination(folder, RunManifest, True).work.exists()  # perhaps in mid-publish
    if not (manifests.find(RunManifest, folder) or was_cut_short):
        raise InputError(
            f"only a run can go on in place, but {folder} is not one. For a graph or an edge "
            "list, name the output too: sslspark propagate GRAPH OUT."
        )
    return True


def with_numbered_files(graph: StoredGraph, rows: FeatureTable) -> StoredGraph:
    """Record which numbers each of the rows' files got, so that `add` knows it again."""
    if files := numbering.files_of(rows):
        graph.manifest.numbered_files = sorted({*graph.manifest.numbered_files, *files})
        manifests.write(graph.manifest, graph.folder)
    return graph
