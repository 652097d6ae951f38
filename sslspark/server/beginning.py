"""What `label` opens its session on: a run, a graph, or a new graph of raw rows."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import pyarrow as pa

from sslspark.annotations.rows import Fingerprints, Identity, TargetRows
from sslspark.api.graphs import knn_graph
from sslspark.api.reviewing import working
from sslspark.api.runtimes import needs_spark
from sslspark.api.sources import as_run, graph_and_run
from sslspark.api.stored import destination
from sslspark.encoder.rows import like_stored
from sslspark.errors import InputError
from sslspark.inputs import objects
from sslspark.inputs.features import FeatureTable, open_features
from sslspark.inputs.folders import StoredGraph, StoredRun
from sslspark.maths.arrays import scramble
from sslspark.runtime import keys
from sslspark.runtime.base import Runtime
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.runtime.tables import Table
from sslspark.settings import (
    LABEL,
    EdgeSettings,
    FeatureSettings,
    GraphSettings,
    Options,
    flag,
    memory_bytes,
)
from sslspark.store.format import RunManifest
from sslspark.store.location import PathLike

log = logging.getLogger(__name__)

OF_LINKS = [each.name for each in fields(GraphSettings)]
OF_A_GRAPH = [
    *OF_LINKS,
    *(f.name for kind in (FeatureSettings, EdgeSettings) for f in fields(kind)),
]
FROM_ROWS = "To begin from rows, name an output too: sslspark label FEATURES OUT."


@contextmanager
def graph_or_run(
    source: Any,
    out: PathLike | None,
    given: Options,
    edges: Any,
    encoding: str | None,
    memory: int | str | None,
) -> Iterator[Any]:
    """Rows of which an earlier call has made the run `out` stand for that run."""
    runtime = EmbeddedRuntime(memory_bytes(memory))
    if needs_spark([source, out], None):  # which the session refuses
        yield source
    elif out is None or any(graph_and_run(runtime, source)):
        if out is None and not _may_be_a_run(runtime, source):
            raise InputError(f"only a run can be labelled alone, but this is none. {FROM_ROWS}")
        for name in [*given.only(*OF_A_GRAPH), *["edges"] * (edges is not None)]:
            option = flag(name.replace("_", "-"))
            raise InputError(f"{option} is for new rows, but {source} has its graph. {FROM_ROWS}")
        yield source
    else:
        with destination(runtime, out, RunManifest, True, source):  # to refuse it before any work
            run = as_run(runtime, out)
        if run:
            _require_same(run, source, given, encoding)
            log.info("going on with %s, and its graph", out)
            yield out
        else:
            options = given.only(*OF_A_GRAPH, "label_col", "unlabeled")
            with knn_graph(
                source, edges=edges, encoding=encoding, memory=memory, **options
            ) as graph:
                yield graph


def _may_be_a_run(runtime: EmbeddedRuntime, source: Any) -> bool:
    """A folder that is missing may have been killed in mid-publish, which the session mends."""
    is_missing = objects.is_path(source) and not runtime.locate(source).exists()
    return is_missing or as_run(runtime, source) is not None


def _require_same(run: StoredRun, rows: Any, given: Options, encoding: str | None) -> None:
    """The same options, and the same rows: by their features, and the columns that it kept."""
    stored, settings = run.graph.manifest, given.settings(FeatureSettings)
    with working(run.runtime, run.folder, "comparing the rows with the run's", encoding) as opener:
        found = open_features(opener, rows, settings, given.get("label_col", LABEL))
        kept = {name: own for name, own in stored.columns.items() if name in found.table.names}
        ours = run.graph.vertices.select(kept)
        is_same = (
            all(given[name] == getattr(run.graph.settings, name) for name in given.only(*OF_LINKS))
            and set(stored.feature_cols) <= set(found.feature_cols)
            and found.table.rows == stored.rows
            and all(_values(run, ours, name) == _values(run, found.table, name) for name in kept)
            and _has_same_features(opener.runtime, run.graph, found)
        )
    if not is_same:
        raise InputError(
            f"a run goes on with its own rows and graph, but {run.folder} was made from others. "
            "Choose another name, or go on with that run by giving it alone."
        )


def _has_same_features(runtime: Runtime, graph: StoredGraph, rows: FeatureTable) -> bool:
    def digest(identity: Identity) -> int:
        ids, prints = runtime.collect(identity.scan(runtime)).joined(Fingerprints)
        return int(scramble(keys.hashes(ids) ^ prints).sum())

    stored = TargetRows.of_graph(graph).identity
    return stored is None or digest(stored) == digest(Identity.of_input(like_stored(rows, graph)))


def _values(run: StoredRun, table: Table, name: str) -> pa.ChunkedArray | None:
    """None for a kind that may hold NaN, which does not equal itself."""
    if pa.types.is_nested(kind := table.type_of(name)) or pa.types.is_floating(kind):
        return None
    return run.runtime.to_arrow(table.only([name]))[0]
