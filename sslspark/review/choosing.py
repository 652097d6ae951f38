"""From an algorithm that chooses vertices to the rows that stand for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.maths.arrays import NONE, Vector, scramble
from sslspark.model import placing
from sslspark.model.model import Model
from sslspark.model.placing import PageRows, Placing
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take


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
    model: Model, chooser: Chooser, size: float, *inputs: Messages
) -> tuple[Chosen, dict[str, Vector]]:
    """`chooser` gets the `inputs` and the placed labels, and takes about `size` bytes."""
    messages, choice = model.compute(partial(_choose, chooser), size, Choice, *inputs)
    rows = _in_order(model.runtime, messages)
    return rows, {name: np.array(values)[rows.rank] for name, values in choice.columns.items()}


def sample(model: Model, n: int, seed: int) -> Chosen:
    """n of the valid rows that have no label and were not skipped, uniformly."""
    return _in_order(model.runtime, model.compute(partial(_sample, n, seed), 0, type(None))[0])


def _in_order(runtime: Runtime, messages: Messages) -> Chosen:
    rows = runtime.collect(messages).joined(Chosen)
    return rows.first(len(rows.rank))


def _choose(
    chooser: Chooser, how: Placing, runtime: Runtime, messages: Messages
) -> tuple[Messages, Choice]:
    placed, _ = placing.place(runtime, how, messages)
    choice = chooser(runtime, messages + placed)
    work = partial(_rows_at, np.array(choice.vertices, np.int32))
    return runtime.step(work, how.plan.pages, placed), choice


def _rows_at(vertices: Vector, inbox: Inbox[PageRows]) -> Sends[Chosen]:
    """Of a vertex's copies: a labelled one if there is one, and then the one with the least id."""
    rows = inbox.joined(PageRows)
    rows = take(rows, np.isin(rows.vertex, vertices))
    rows = take(rows, pc.sort_indices(rows.id).to_numpy())
    rows = take(rows, np.argsort(rows.label < 0, kind="stable"))
    rows = take(rows, np.unique(rows.vertex, return_index=True)[1])
    rank = pc.index_in(rows.vertex, pa.array(vertices)).to_numpy()
    yield send(0, Chosen(rows.id, rows.label, rank))


def _sample(
    n: int, seed: int, how: Placing, runtime: Runtime, messages: Messages
) -> tuple[Messages, None]:
    placed, _ = placing.place(runtime, how, messages)
    drawn = runtime.step(partial(_draw, n, seed), how.plan.pages, placed)
    return runtime.step(partial(_first, n), 1, drawn), None


def _draw(n: int, seed: int, inbox: Inbox[PageRows]) -> Sends[Chosen]:
    rows = inbox.joined(PageRows)
    rows = take(rows, (rows.vertex != NONE) & (rows.label == NONE))
    salt = scramble(np.array([seed % 2**63])).view(np.int64)
    yield send(0, Chosen(rows.id, rows.label, scramble(keys.hashes(rows.id) ^ salt)).first(n))


def _first(n: int, inbox: Inbox[Chosen]) -> Sends[Chosen]:
    yield send(0, inbox.joined(Chosen).first(n))
