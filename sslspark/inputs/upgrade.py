"""Folders in older formats, as if they were in today's. No other module asks for a format.

The upgrade is made on opening, in memory or in the command's own work folder, and never changes
the user's. A saved model or a pickle holds a run's folder, and so opens the same way.

    format 2, from 0.2.0    No sizes of files. Its ledger has no roles or earlier answers, which
                            any source of labels may lack.
    format 1, from 0.1.0    Also no list of files, options, sources, ledger, novelty or
                            fingerprints. A copy of a row is a vertex of its own, with no point.

What a run has learned only saves time, so that is not upgraded, but learned again.
"""

import fnmatch
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import structs

from sslspark.errors import InputError
from sslspark.inputs.columns import without_clashes
from sslspark.inputs.footers import MAGIC
from sslspark.inputs.opening import open_written, written
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Rows, Runtime
from sslspark.runtime.messages import Inbox, Sends, send
from sslspark.runtime.tables import Table
from sslspark.settings import Options, SolveSettings
from sslspark.store import manifests
from sslspark.store.format import (
    EDGES,
    FITTED_VERSION,
    LABELS,
    MESSAGE_FOLDERS,
    VERTICES,
    Adjacency,
    GraphManifest,
    LabelSource,
    Landmarks,
    Manifest,
    Points,
    RunManifest,
    Scale,
    ScoredManifest,
    Top,
)
from sslspark.store.location import File, Location
from sslspark.store.manifests import M

# What 0.1.0 wrote: its inner folders, and the files of a table from Spark.
OWN_FILES = (
    r"(edges|vertices|_points|_shards|_scores)/.*"
    r"|_SUCCESS|_(started|committed)_\d+|part-\d+-[0-9a-z-]{36,}[^/]*\.parquet"
)
DEFAULTS = {"alpha": 0.99, "fit": "all"}  # of 0.1.0
SLACK_UNIT = 2  # of 0.1.0's search, in today's
BYTES_PER_LABEL = 150


# Manifests


def manifest(stored: M, folder: Location) -> M:
    """With every field of today's. `format_version` stays, since the files do."""
    if isinstance(stored, RunManifest) and stored.basis:
        is_usable = stored.format_version > 2 and stored.basis.version == FITTED_VERSION
        stored = structs.replace(stored, basis=stored.basis if is_usable else None)
    if stored.format_version > 2 or stored.sizes:  # the latter has been here before
        return stored
    fields = _files(stored, folder)
    if stored.format_version == 1 and isinstance(stored, GraphManifest):
        fields |= _of_graph(stored, folder)
    if stored.format_version == 1 and isinstance(stored, RunManifest):
        fields |= _of_run(stored)
    return structs.replace(stored, **fields)


def _files(stored: Manifest, folder: Location) -> dict[str, Any]:
    found = manifests.files_under(folder)
    names = stored.files or _expected(stored, [n for n in found if re.fullmatch(OWN_FILES, n)])
    return {"files": names, "sizes": [_size(found.get(name)) for name in names]}


def _expected(stored: Manifest, found: list[str]) -> list[str]:
    """Those that are there, and a pattern for each of its tables that has no file at all."""
    tables = [""] if isinstance(stored, ScoredManifest) else [f"{VERTICES}/", f"{EDGES}/"]
    kinds: list[type] = [Top] if isinstance(stored, RunManifest) else []
    if isinstance(stored, GraphManifest):
        kinds = [Adjacency, Points, Landmarks, Scale] if stored.dimensions else [Adjacency]
    patterns = [f"{name}part-*" for name in (*tables, *(f"{MESSAGE_FOLDERS[k]}/" for k in kinds))]
    return found + [pattern for pattern in patterns if not fnmatch.filter(found, pattern)]


def _size(file: File | None) -> int:
    """Its own, or −1 if it is missing, or is Parquet that has lost its end."""
    if file is None:
        return -1
    is_parquet = file.location.name.endswith(".parquet")
    is_cut = is_parquet and file.location.read(max(0, file.size - len(MAGIC))) != MAGIC
    return -1 if is_cut else file.size


def _of_graph(stored: GraphManifest, folder: Location) -> dict[str, Any]:
    """It does not say whether its rows were numbered, but their ids show it."""
    was_numbered = stored.source == "features" and _ids_span(folder) == (0, stored.rows - 1)
    return {
        "numbered_files": [(0, stored.rows)] if was_numbered else [],
        "slack": stored.slack and [SLACK_UNIT * each for each in stored.slack],
    }


def _ids_span(graph: Location) -> tuple[int, int] | None:
    """The least id and the greatest, from the footers, if they are whole numbers."""
    ends = []
    for name, file in manifests.files_under(graph / VERTICES).items():
        if name.startswith("part-") and _size(file) > 0:
            with file.location.open() as stream:
                footer = pq.read_metadata(stream)
            ids = (footer.row_group(group).column(0) for group in range(footer.num_row_groups))
            ends += [end for own in ids for end in (own.statistics.min, own.statistics.max)]
    return (min(ends), max(ends)) if ends and isinstance(ends[0], int) else None


def _of_run(stored: RunManifest) -> dict[str, Any]:
    return {
        "options": _options(stored.settings),
        "sources": [LabelSource(f"column {stored.label_source!r}", True), LabelSource("--labels")],
        "class_factors": None if stored.class_weights else [1.0] * len(stored.classes),
    }


def _options(used: dict[str, Any]) -> dict[str, Any]:
    """It records what the options came to, so one that is not a default was given."""
    given = Options({name: value for name, value in used.items() if value != DEFAULTS.get(name)})
    given = given.without("mu", "tol")  # the first is in `alpha`
    if used["tol"] != given.settings(SolveSettings).tolerance:
        given["tol"] = used["tol"]
    return Options().over(given)


# Graphs


def messages(runtime: Runtime, folder: Location, stored: GraphManifest, *kinds: type) -> Messages:
    """A graph's, in which every vertex has a point."""
    loaded = runtime.load(folder, *kinds)
    if stored.format_version > 1 or Points not in kinds:
        return loaded
    work = partial(_with_copies, stored.layout.starts)
    points = runtime.step(work, stored.layout.shards, runtime.load(folder, Points, Adjacency))
    others = [kind for kind in kinds if kind is not Points]
    return points.only(Points) + loaded.only(*others) if others else points


def _with_copies(starts: list[int], inbox: Inbox[Points | Adjacency]) -> Sends[Points]:
    """The copies come last, each with one edge, to its original. No cell has them."""
    index, W = inbox.one(Points), inbox.one(Adjacency)
    originals = W.indices[W.indptr[len(index.points) : -1]] - starts[inbox.partition]
    points = np.concatenate([index.points, index.points[originals]])
    yield send(inbox.partition, index._replace(points=points))


def needs_new_index(stored: GraphManifest) -> bool:
    """Whether it can grow only if its points are dealt again, which merges the copies."""
    return stored.format_version == 1


# Runs


def table(runtime: Runtime, folder: Location, stored: ScoredManifest) -> Table:
    """The scored rows. Their novelty is null, and a column that had that name is the user's."""
    if stored.format_version > 1:
        return open_written(runtime, folder)
    rows, absent = written(folder), pa.field("_sslspark_novelty", pa.float64())
    names = {new: old for old, new in without_clashes(rows.schema.names, ["novelty"]).items()}
    with_nulls = runtime.open(replace(rows, schema=rows.schema.append(absent)))
    return with_nulls.select(names | {"novelty": absent.name})


def refuse_other_numbers(stored: RunManifest, folder: Location, rows: int) -> None:
    """Its labels are to go to so many numbered rows, and have no fingerprints to follow."""
    if stored.format_version == 1 and stored.rows != rows:
        raise InputError(
            f"a label must land on the row that it was meant for, but the rows are numbered, and "
            f"{folder} had {stored.rows:,} where there are now {rows:,}. Give the rows as they "
            "were, or give them ids."
        )


class InOutput(NamedTuple):
    id: pa.Array
    label: pa.Array


class InColumn(InOutput):
    """The labels of the graph's own column."""


def ledger(
    runtime: Runtime,
    folder: Location,
    stored: RunManifest,
    graph_rows: Callable[[], Table],
    scratch: Location,
) -> Table:
    """Made from the output. A label that differs from its graph's column counts as added."""
    if stored.format_version > 1:
        return open_written(runtime, folder / LABELS)
    partitions = ceil(stored.rows * BYTES_PER_LABEL / runtime.partition_bytes)
    labels = open_written(runtime, folder).select({"id": stored.id_col, "label": stored.label_col})
    scanned = runtime.scan(partial(_scan, InOutput, partitions), labels)
    with suppress(InputError):  # the graph may be gone
        if stored.label_source:
            names = {"id": stored.settings["id_col"], "label": stored.label_source}
            scanned += runtime.scan(
                partial(_scan, InColumn, partitions), graph_rows().select(names)
            )
    schema = pa.schema({"id": labels.type_of("id"), "label": pa.string(), "source": pa.int32()})
    (made := scratch / f"ledger-{stored.uid}").delete()
    runtime.write(Rows(_with_sources, partitions, scanned, schema), made)
    return open_written(runtime, made)


def _scan(kind: type[InOutput], partitions: int, batches: Batches) -> Sends[InOutput]:
    for batch in batches:
        ids, labels = batch.drop_null().columns
        text = pc.utf8_trim_whitespace(labels.cast(pa.string()))
        yield from keys.deal(kind(ids, text), ids, partitions)


def _with_sources(inbox: Inbox[InOutput | InColumn]) -> Iterator[list]:
    if InOutput in inbox:
        ids, labels = inbox.joined(InOutput)
        is_added = np.ones(len(ids), np.int32)
        if InColumn in inbox:
            column = inbox.joined(InColumn)
            own = column.label.take(pc.index_in(ids, column.id))
            is_added = pc.not_equal(labels, own).fill_null(True)
        yield [ids, labels, is_added]
