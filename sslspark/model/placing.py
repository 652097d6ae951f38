"""Put labels, which are on ids, onto the vertices of a graph."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.answers import GIVEN, RANDOM, TEST
from sslspark.annotations.classes import SKIPPED
from sslspark.annotations.guesses import Guessed
from sslspark.annotations.labels import Labels
from sslspark.annotations.ledger import Ledger
from sslspark.annotations.merge import Merged
from sslspark.annotations.rows import INVALID
from sslspark.errors import InputError
from sslspark.evidence.folds import Drawn, Labelled, Tested
from sslspark.evidence.plan import Plan
from sslspark.inputs.folders import StoredGraph
from sslspark.maths import sampling
from sslspark.maths.arrays import NONE, Vector
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, scatter, send, stack, take, to_driver, to_owners
from sslspark.store.format import FINGERPRINT, VERTEX, Adjacency, Points
from sslspark.tasks.classes.guesses import Guess

BYTES_PER_ROW = 150


class Vertices(NamedTuple):
    """Rows of `vertices/`. An invalid row's vertex is NONE."""

    id: pa.Array
    vertex: Vector
    fingerprint: pa.Array


class PageRows(NamedTuple):
    """The output's rows, at the page of their vertex. A label is a class, NONE or SKIPPED.

    A test row is SKIPPED: it has no label that spreads, and is not to be suggested.
    """

    id: pa.Array
    vertex: Vector
    label: Vector


class Skipped(Labelled):
    """The vertices of rows that a person has passed over, and of test rows."""


ByShard = Labelled | Drawn | Tested | Skipped | Guess


class GuessCounts(NamedTuple):
    by_source: Vector


class RowCount(NamedTuple):
    rows: int
    digest: int


@dataclass(frozen=True)
class Placing:
    """`classes` takes a Merged label to its place among those that are placed, or to NONE."""

    plan: Plan
    partitions: int
    id_type: pa.DataType
    classes: Vector
    keeps_strays: bool  # in an edge list, a labelled id with no edges is a row too
    guess_sources: list[str]

    @classmethod
    def of(cls, plan: Plan, graph: StoredGraph, labels: Labels) -> "Placing":
        is_class = np.array(labels.is_placed, bool)
        classes = np.where(is_class, np.cumsum(is_class) - 1, NONE)
        return cls(
            plan,
            labels.partitions,
            labels.id_format.type,
            classes,
            not graph.has_features,
            labels.guess_sources,
        )


def scan_vertices(runtime: Runtime, graph: StoredGraph, partitions: int) -> Messages:
    """Vertices, by the hash of their ids."""
    columns = {"id": "id", VERTEX: VERTEX}
    if graph.manifest.numbered:
        columns[FINGERPRINT] = FINGERPRINT
    return runtime.scan(partial(_scan, partitions), graph.vertices.select(columns)).only(Vertices)


def _scan(partitions: int, batches: Batches) -> Sends[Vertices]:
    for batch in batches:
        has_prints = FINGERPRINT in batch.schema.names
        prints = (
            batch[FINGERPRINT].fill_null(INVALID)
            if has_prints
            else pa.nulls(len(batch), pa.int64())
        )
        rows = Vertices(batch["id"], batch[VERTEX].fill_null(NONE).to_numpy(), prints)
        yield from keys.deal(rows, rows.id, partitions)


def place(runtime: Runtime, placing: Placing, messages: Messages) -> tuple[Messages, RowCount]:
    """Labels and guesses ByShard, PageRows by page, and the Ledger and Guessed.

    Also counts the output's rows.
    """
    placed = runtime.step(partial(_place, placing), placing.partitions, messages)
    placed, reports = runtime.save(placed, "placed")
    rows, digests = reports.joined(RowCount)
    guesses = np.sum([each.by_source for each in reports.all(GuessCounts)], axis=0).tolist()
    for name, count in zip(placing.guess_sources, guesses, strict=True):
        if not count:
            raise InputError(
                f"guesses need the ids of the rows, but no guess in {name} is on a valid row, "
                "with a weight above 0. Check its ids, and --id-col."
            )
    return placed, RowCount(int(np.sum(rows)), int(np.bitwise_xor.reduce(digests)))


def _place(
    placing: Placing, inbox: Inbox[Vertices | Merged | Guessed]
) -> Sends[Ledger | PageRows | ByShard | Guessed | RowCount | GuessCounts]:
    ids = pa.array([], placing.id_type)
    no_numbers = np.empty(0, np.int32)
    rows = stack([Vertices(ids, no_numbers, pa.array([], pa.int64())), *inbox.all(Vertices)])
    merged = inbox.joined(Merged) if Merged in inbox else Merged.none(ids)
    said = np.r_[placing.classes, SKIPPED, NONE][merged.label].astype(np.int32)  # SKIPPED is −2
    classes = np.where(merged.role == TEST, SKIPPED, said)

    entry = pc.index_in(rows.id, merged.id).fill_null(NONE).to_numpy()
    row = np.full(len(classes), NONE)
    row[entry[entry != NONE]] = np.flatnonzero(entry != NONE)
    prints = rows.fingerprint.take(pa.array(row, mask=row == NONE))
    yield send(inbox.partition, Ledger(*merged, prints))

    output = PageRows(rows.id, rows.vertex, np.r_[classes, NONE][entry].astype(np.int32))
    if placing.keeps_strays:
        strays = PageRows(merged.id, np.full(len(row), NONE, np.int32), classes.astype(np.int32))
        output = stack([output, take(strays, (row == NONE) & (classes >= 0))])
    yield to_driver(RowCount(len(output.id), keys.digest(output.id)))
    yield from _to_pages(placing.plan, output)

    on_graph, starts = output.vertex != NONE, placing.plan.layout.starts
    yield from to_owners(starts, take(Labelled(*output[1:]), on_graph & (output.label >= 0)))
    yield from to_owners(starts, take(Skipped(*output[1:]), on_graph & (output.label == SKIPPED)))
    vertex = np.r_[rows.vertex, NONE][row]
    role = np.where(vertex == NONE, GIVEN, merged.role)
    yield from to_owners(starts, take(Drawn(vertex, said), role == RANDOM))
    tested = Tested(vertex, said, sampling.sheet_order(keys.hashes(merged.id)))
    yield from to_owners(starts, take(tested, role == TEST))
    yield from _place_guesses(placing, rows, inbox)


def _place_guesses(
    placing: Placing, rows: Vertices, inbox: Inbox
) -> Sends[Guessed | Guess | GuessCounts]:
    """A guess that a source repeats counts once, at its heaviest."""
    counts = np.zeros(len(placing.guess_sources), int)
    if Guessed in inbox:
        guessed = inbox.joined(Guessed)
        row = pc.index_in(guessed.id, rows.id).fill_null(NONE).to_numpy()
        order = np.lexsort((-guessed.weight, guessed.label, guessed.source, row))
        is_repeat = (
            np.diff(np.c_[row, guessed.source, guessed.label][order], axis=0, prepend=-2) == 0
        )
        vertex = np.r_[rows.vertex, NONE][row]
        kept = order[~is_repeat.all(axis=1) & (vertex[order] != NONE)]
        guessed, vertex = take(guessed, kept), vertex[kept]
        counts = np.bincount(guessed.source, minlength=len(counts))
        yield send(inbox.partition, guessed)
        guess = Guess(vertex, placing.classes[guessed.label], guessed.weight, guessed.source)
        yield from to_owners(placing.plan.layout.starts, guess)
    yield to_driver(GuessCounts(counts))


def _to_pages(plan: Plan, rows: PageRows) -> Sends[PageRows]:
    """Rows with no vertex are spread over all the pages."""
    page = rows.vertex // plan.page_rows
    loose = rows.vertex == NONE
    page[loose] = keys.hashes(rows.id.filter(loose)) % plan.pages
    return scatter(page, rows)


def with_copies_merged(runtime: Runtime, plan: Plan, messages: Messages) -> Messages:
    """Placed labels and guesses, with those of a copy on the vertex of its original.

    With the user's own edges each row is a vertex. By features alone equal rows are one again, so
    that a fit sees how often their labels disagree. It reads the neighbour graph, and the Points.
    """
    work = partial(_merge_copies, plan.layout.starts)
    return runtime.save(runtime.step(work, plan.layout.shards, messages), "copies-merged")[0]


def _merge_copies(
    starts: list[int], inbox: Inbox[Adjacency | Points | Labelled | Drawn | Tested | Guess]
) -> Sends[Labelled | Drawn | Tested | Guess]:
    """A shard's copies come after its cells, and each has one edge, to its original."""
    first, W, distinct = starts[inbox.partition], inbox.one(Adjacency), inbox.one(Points).starts[-1]
    original = np.r_[first + np.arange(distinct), W.indices[W.indptr[distinct:-1]]].astype(np.int32)
    kinds: tuple[Any, ...] = Labelled, Drawn, Tested, Guess
    for rows in (each for kind in kinds for each in inbox.all(kind)):
        yield send(inbox.partition, rows._replace(vertex=original[rows.vertex - first]))
