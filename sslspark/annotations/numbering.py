"""Numbers for new rows that have no ids: on from the last, unless their file was added before.

A file is known by the fingerprints of its rows, in order, so its name and its time do not matter.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.rows import Fingerprints, Identity, TargetRows, scan_fingerprints
from sslspark.encoder.encoder import Encoder
from sslspark.errors import InputError
from sslspark.inputs.features import FeatureTable
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.opening import Opener
from sslspark.maths.arrays import Vector, owner, scramble
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Inbox, Sends, to_driver

Span = tuple[int, int]  # a file's first number, and its rows


class Digests(NamedTuple):
    digests: Vector  # one for each file


class Greatest(NamedTuple):
    id: Vector


def files_of(rows: FeatureTable) -> list[Span]:
    fragments = rows.dataset.fragments if rows.numbered else []
    return [(fragment.numbers.start, fragment.rows) for fragment in fragments]


def going_on(opener: Opener, graph: StoredGraph, rows: FeatureTable) -> FeatureTable:
    """The rows of a numbered table, with their numbers in the graph."""
    runtime = opener.runtime
    number = _next_number(runtime, graph)
    stored = graph.manifest.numbered_files
    known = {}
    if stored and (identity := TargetRows.of_graph(graph).identity):
        known = dict(zip(_identities(runtime, identity, stored), stored, strict=True))

    identities = _identities(runtime, Identity.of_input(rows), files_of(rows))
    fragments = []
    for fragment, content in zip(rows.dataset.fragments, identities, strict=True):
        first, count = known.pop(content, (number, fragment.rows))
        number = max(number, first + count)
        fragments.append(replace(fragment, numbers=range(first, first + count)))
    dataset = replace(rows.dataset, fragments=fragments)
    return rows._replace(table=opener.open(dataset), dataset=dataset)


def _next_number(runtime: Runtime, graph: StoredGraph) -> int:
    ids = graph.vertices.select({"id": "id"})
    if graph.manifest.numbered_files and ids.type_of("id") == pa.int64():
        return 1 + int(runtime.collect(runtime.scan(_greatest, ids)).joined(Greatest).id.max())
    raise InputError(
        f"new rows need ids, since the run's rows have their own, but there is no column "
        f"{graph.id_col!r}. Name the right one with --id-col."
    )


def _greatest(batches: Batches) -> Sends[Greatest]:
    if ends := [pc.max(batch["id"]).as_py() for batch in batches if len(batch)]:
        yield to_driver(Greatest(np.max(ends)))


def _identities(runtime: Runtime, identity: Identity, files: list[Span]) -> list[tuple[int, int]]:
    """Each file's digest, and its rows."""
    firsts, counts = np.array(files).T
    work = partial(_digests, identity.encoder, firsts, counts)
    reports = runtime.collect(runtime.scan(work, identity.table))
    digests = np.sum([each.digests for each in reports.all(Digests)], axis=0)
    return list(zip(digests.tolist(), counts.tolist(), strict=True))


def _digests(
    encoder: Encoder | None, firsts: Vector, counts: Vector, batches: Batches
) -> Sends[Digests]:
    digests = np.zeros(len(firsts), np.uint64)
    for message in scan_fingerprints(encoder, batches):
        ids, fingerprints = Inbox(0, [message]).one(Fingerprints)
        file = owner(firsts, ids.to_numpy())
        line = ids.to_numpy() - firsts[file]
        inside = (line >= 0) & (line < counts[file])
        hashes = scramble(scramble(line).view(np.int64) ^ fingerprints)
        np.add.at(digests, file[inside], hashes[inside])
    yield to_driver(Digests(digests))
