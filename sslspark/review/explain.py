"""`explain`: the labelled rows that gave one row its scores."""

from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.evidence.spreading import FAR
from sslspark.field.operator import Operator
from sslspark.field.problem import Method, Problem, Range, Solution
from sslspark.field.sources import LABELS, Sources
from sslspark.inputs.folders import StoredRun
from sslspark.maths.arrays import Vector
from sslspark.maths.influence import influence, source_at
from sslspark.maths.methods import System
from sslspark.model.model import Model
from sslspark.review import choosing
from sslspark.review.choosing import Choice
from sslspark.review.sheet import rows_in_order
from sslspark.review.sheet_files import as_text
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver
from sslspark.store.format import VERTEX, Adjacency
from sslspark.tasks.base import Task

LEAST_SHARE = 1e-9
CHARACTERS = 1_000  # of a column's value


class Influences(NamedTuple):
    """What some labelled vertices give the row."""

    vertex: Vector
    influence: Vector

    def largest(self, most: int) -> "Influences":
        return take(self, np.lexsort((self.vertex, -self.influence))[:most])


class Total(NamedTuple):
    influence: float


def reasons(model: Model, run: StoredRun, written: Any, n: int) -> dict[str, Any]:
    runtime, labels, stored, graph = model.runtime, model.labels, run.manifest, model.graph
    ids = labels.id_format.parse(pa.array([str(written) if isinstance(written, int) else written]))
    row = _row(runtime, run, ids, written)
    vertices = graph.vertices.select({"id": "id", VERTEX: VERTEX})
    vertex = runtime.to_arrow(vertices.where_in("id", ids))[VERTEX]

    sources: list[dict[str, Any]] = []
    if row["status"] not in ("unreached", "invalid") and len(vertex):
        factors = stored.class_factors or model.fit().fit.figures.class_factors
        work = partial(_shares, model.task, np.array(factors), vertex[0].as_py(), n)
        size = model.plan.cut(1).task_bytes
        found, columns, *_ = choosing.choose(model, work, size, model.stored(Adjacency))
        shown = zip(
            found.id.to_pylist(), found.label, columns["share"], _cells(run, found.id), strict=True
        )
        placed = list(compress(labels.names, labels.is_placed))
        sources = [
            {
                "id": _plain(id_),
                "label": _plain(placed[label]),
                "share": float(share),
                "columns": own,
            }
            for id_, label, share, own in shown
        ]
    weight = sum(member.weight for member in stored.blend)
    others = {m.name: m.weight / weight for m in stored.blend if m.name != FAR and m.weight}
    return row | {"sources": sources, "other_members": others}


def _row(runtime: Runtime, run: StoredRun, ids: pa.Array, written: Any) -> dict[str, Any]:
    wanted = {name: name for name in run.manifest.decisions if name != "scores"}
    rows = run.scored.select({"id": run.manifest.id_col} | wanted)
    found = runtime.to_arrow(rows.where_in("id", ids.drop_null())).to_pylist()
    if not found:
        raise InputError(
            f"ID must be that of one of the run's rows, but none has {written!r}. "
            f"Look in the column {run.manifest.id_col!r}."
        )
    decided = {name: _plain(value) for name, value in found[0].items()}
    return decided | {"columns": _cells(run, ids)[0]}


def _cells(run: StoredRun, ids: pa.Array) -> list[dict[str, str]]:
    """Each row's own columns, as text."""
    hidden = (run.manifest.label_col, *run.manifest.decisions)
    own = run.scored.only(name for name in run.scored.names if name not in hidden)
    id_col = run.manifest.id_col
    rows = rows_in_order(run.runtime, own, id_col, ids).drop_columns(id_col)
    texts = {name: as_text(rows[name], CHARACTERS).to_pylist() for name in rows.column_names}
    return [{name: values[row] for name, values in texts.items()} for row in range(len(ids))]


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.hex() if isinstance(value, bytes) else str(value)


def _shares(
    task: Task, factors: Vector, vertex: int, most: int, runtime: Runtime, messages: Messages
) -> Choice:
    method, operator = task.plan.method, Operator.of(runtime, task.plan.cut(1), messages)
    sources = operator.deliver(task.seeded(runtime, messages)[1], Sources)
    system, finish = partial(_system, method, vertex), partial(_influences, method, factors, most)
    problem = Problem("influence", method, 1, system, finish)
    ((found, _),) = operator.solve([problem], sources)
    reports = runtime.collect(runtime.step(partial(_gather, most), 1, found))
    vertices, share = reports.one(Influences)
    share = share / (reports.one(Total).influence or np.inf)
    is_shown = share > LEAST_SHARE
    return Choice(vertices[is_shown].tolist(), {"share": share[is_shown].tolist()})


def _system(method: Method, vertex: int, block: Range, sources: Sources) -> System:
    source = np.flatnonzero(block.first + np.arange(len(block.degree)) == vertex)
    labelled = sources.of_origin(LABELS).vertex - block.first
    return source_at(method.system, method.alpha, labelled, source)


def _influences(
    method: Method, factors: Vector, most: int, solution: Solution, inbox: Inbox[Sources]
) -> Sends[Influences | Total]:
    labels = Sources.read(inbox).of_origin(LABELS)
    rows = labels.vertex - solution.first
    own = influence(method.system, np.maximum(solution.G[rows, 0], 0), solution.degree[rows])
    own *= factors[labels.column] * labels.value
    vertex, entry = np.unique(labels.vertex, return_inverse=True)
    yield send(0, Influences(vertex, np.bincount(entry, own, len(vertex))).largest(most))
    yield send(0, Total(own.sum()))


def _gather(most: int, inbox: Inbox[Influences | Total]) -> Sends[Influences | Total]:
    yield to_driver(inbox.joined(Influences).largest(most))
    yield to_driver(Total(sum(each.influence for each in inbox.all(Total))))
