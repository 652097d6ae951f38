"""From an algorithm that chooses vertices to the rows that stand for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.inputs.folders import StoredGraph
from sslspark.labels.gather import Labels
from sslspark.maths.arrays import Vector, scramble
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take
from sslspark.solve import placing
from sslspark.solve.blocks import NONE
from sslspark.solve.placing import PageRows, Placing
from sslspark.solve.spread import Job
from sslspark.store.format import Adjacency, Packed, Points, Top


@dataclass(frozen=True)
class Choice:
    """Vertices in order, and any columns of numbers that go with them."""

    vertices: list[int]
    columns: dict[str, list[float]]


class Chosen(NamedTuple):
    """Rows, with their given labels. The lower its `rank`, the sooner a row comes."""

    id: pa.Array
    label: Vector
    rank: Vector

    def first(self, most: int) -> "Chosen":
        return take(self, np.argsort(self.rank, kind="stable")[:most])


Chooser = Callable[[Runtime, Messages], Choice]


def choose(
    runtime: Runtime,
    graph: StoredGraph,
    labels: Labels,
    job: Job,
    chooser: Chooser,
    size: float,
    more: Messages | None = None,
) -> tuple[Chosen, dict[str, Vector]]:
    """`chooser` gets Adjacency, Labelled, Skipped and any `more`, and takes about `size` bytes."""
    work = partial(_choose, Placing.of(job, graph, labels), chooser)
    rows, choice = _run(runtime, graph, labels, work, size, more)
    return rows, {name: np.array(values)[rows.rank] for name, values in choice.columns.items()}


def sample(
    runtime: Runtime, graph: StoredGraph, labels: Labels, job: Job, n: int, seed: int
) -> Chosen:
    """n of the valid rows that have no label and were not skipped, uniformly."""
    work = partial(_sample, Placing.of(job, graph, labels), n, seed)
    return _run(runtime, graph, labels, work, 0)[0]


def _run(
    runtime: Runtime,
    graph: StoredGraph,
    labels: Labels,
    work: Any,
    size: float,
    more: Messages | None = None,
) -> tuple[Chosen, Choice]:
    messages = placing.inputs(runtime, graph, labels, more)
    size += placing.working_bytes(graph)
    messages, choice = runtime.run(work, messages, "choose", size, Choice)
    rows = runtime.collect(messages).joined(Chosen)
    return rows.first(len(rows.rank)), choice


def _choose(
    plan: Placing, chooser: Chooser, runtime: Runtime, messages: Messages
) -> tuple[Messages, Choice]:
    placed, *_ = placing.place(runtime, plan, messages)
    choice = chooser(runtime, messages.only(Adjacency, Points, Top, Packed) + placed)
    work = partial(_rows_at, np.array(choice.vertices, np.int32))
    return runtime.step(work, plan.job.pages, placed.only(PageRows)), choice


def _rows_at(vertices: Vector, inbox: Inbox) -> Iterator[Message]:
    """Of a vertex's copies: a labelled one if there is one, and then the one with the least id."""
    rows = inbox.joined(PageRows)
    rows = take(rows, np.isin(rows.vertex, vertices))
    rows = take(rows, pc.sort_indices(rows.id).to_numpy())
    rows = take(rows, np.argsort(rows.label < 0, kind="stable"))
    rows = take(rows, np.unique(rows.vertex, return_index=True)[1])
    rank = pc.index_in(rows.vertex, pa.array(vertices)).to_numpy()
    yield send(0, Chosen(rows.id, rows.label, rank))


def _sample(
    plan: Placing, n: int, seed: int, runtime: Runtime, messages: Messages
) -> tuple[Messages, Choice]:
    placed, *_ = placing.place(runtime, plan, messages)
    drawn = runtime.step(partial(_draw, n, seed), plan.job.pages, placed.only(PageRows))
    return runtime.step(partial(_first, n), 1, drawn), Choice([], {})


def _draw(n: int, seed: int, inbox: Inbox) -> Iterator[Message]:
    rows = inbox.joined(PageRows)
    rows = take(rows, (rows.vertex != NONE) & (rows.label == NONE))
    salt = scramble(np.array([seed % 2**63])).view(np.int64)
    yield send(0, Chosen(rows.id, rows.label, scramble(keys.hashes(rows.id) ^ salt)).first(n))


def _first(n: int, inbox: Inbox) -> Iterator[Message]:
    yield send(0, inbox.joined(Chosen).first(n))
