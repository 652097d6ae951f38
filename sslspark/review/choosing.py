"""From an algorithm that chooses vertices to the rows that stand for them, and rows at random."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.maths import sampling
from sslspark.maths.arrays import NONE, Vector
from sslspark.model import placing
from sslspark.model.model import Model
from sslspark.model.placing import PageRows, Placing, Skipped
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_owners


@dataclass(frozen=True)
class Choice:
    """Vertices in order, any columns of numbers that go with them, and how many are like them."""

    vertices: list[int]
    columns: dict[str, list[float]]
    remaining: tuple[float, ...] = ()


class Chosen(NamedTuple):
    """Rows, with their given labels. The lower its `rank`, the sooner a row comes."""

    id: pa.Array
    vertex: Vector
    label: Vector
    rank: Vector

    def first(self, most: int) -> Self:
        return take(self, np.argsort(self.rank, kind="stable")[:most])


class Sampled(Chosen):
    """Rows that were drawn at random."""


class Draw(NamedTuple):
    """So many of the valid rows that have no label, were not skipped and are no test rows."""

    rows: int
    seed: int = 0


class Selection(NamedTuple):
    rows: Chosen
    columns: dict[str, Vector]
    remaining: tuple[float, ...]
    drawn: pa.Array  # their ids


Chooser = Callable[[Runtime, Messages], Choice]
NO_DRAW = Draw(0)


def choose(
    model: Model, chooser: Chooser, size: float, *inputs: Messages, draw: Draw = NO_DRAW
) -> Selection:
    """`chooser` gets the `inputs` and the placed labels, and takes about `size` bytes.

    Rows are drawn first, so that every row has the same chance, and it sees those as skipped.
    """
    messages, choice = model.compute(partial(_choose, chooser, draw), size, Choice, *inputs)
    found = model.runtime.collect(messages)
    rows = found.joined(Chosen)
    rows = rows.first(len(rows.rank))
    columns = {name: np.array(values)[rows.rank] for name, values in choice.columns.items()}
    drawn = found.one(Sampled).id if Sampled in found else rows.id[:0]
    return Selection(rows, columns, choice.remaining, drawn)


def sample(model: Model, draw: Draw) -> pa.Array:
    """Their ids."""
    return choose(model, _nothing, 0, draw=draw).drawn


def _nothing(runtime: Runtime, messages: Messages) -> Choice:
    return Choice([], {})


def _choose(
    chooser: Chooser, draw: Draw, how: Placing, runtime: Runtime, messages: Messages
) -> tuple[Messages, Choice]:
    placed, _ = placing.place(runtime, how, messages)
    if draw.rows:
        drawn = runtime.step(partial(_draw, draw), how.plan.pages, placed)
        drawn = runtime.step(partial(_first, draw.rows, how.plan.layout.starts), 1, drawn)
        placed += runtime.save(drawn, "drawn")[0]
    choice = chooser(runtime, messages + placed)
    work = partial(_rows_at, np.array(choice.vertices, np.int32))
    return runtime.step(work, how.plan.pages, placed) + placed.only(Sampled), choice


def _rows_at(vertices: Vector, inbox: Inbox[PageRows]) -> Sends[Chosen]:
    """Of a vertex's copies: a labelled one if there is one, and then the one with the least id."""
    rows = inbox.joined(PageRows)
    rows = take(rows, np.isin(rows.vertex, vertices))
    rows = take(rows, pc.sort_indices(rows.id).to_numpy())
    rows = take(rows, np.argsort(rows.label < 0, kind="stable"))
    rows = take(rows, np.unique(rows.vertex, return_index=True)[1])
    rank = pc.index_in(rows.vertex, pa.array(vertices)).to_numpy()
    yield send(0, Chosen(rows.id, rows.vertex, rows.label, rank))


def _draw(draw: Draw, inbox: Inbox[PageRows]) -> Sends[Sampled]:
    rows = inbox.joined(PageRows)
    rows = take(rows, (rows.vertex != NONE) & (rows.label == NONE))
    rank = sampling.draw_order(keys.hashes(rows.id), draw.seed)
    yield send(0, Sampled(rows.id, rows.vertex, rows.label, rank).first(draw.rows))


def _first(count: int, starts: list[int], inbox: Inbox[Sampled]) -> Sends[Sampled | Skipped]:
    rows = inbox.joined(Sampled).first(count)
    yield send(0, rows)
    yield from to_owners(starts, Skipped(rows.vertex, rows.label))
