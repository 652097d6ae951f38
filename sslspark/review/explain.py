"""`explain`: the labelled rows that gave one row its scores."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs.folders import StoredRun
from sslspark.labels.gather import Labels
from sslspark.maths.arrays import Vector
from sslspark.maths.influence import influence, source_at
from sslspark.maths.methods import System
from sslspark.review import choosing
from sslspark.review.choosing import Choice
from sslspark.review.sheet import rows_in_order
from sslspark.review.sheet_files import as_text
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take, to_driver
from sslspark.settings import Options, SolveSettings
from sslspark.solve import rounds
from sslspark.solve.blocks import Seeds, cut
from sslspark.solve.layers import FAR
from sslspark.solve.seeds import deal_seeds
from sslspark.solve.spread import Job
from sslspark.store.format import VERTEX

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


def reasons(
    runtime: Runtime, run: StoredRun, labels: Labels, written: Any, n: int, blocks: int | None
) -> dict[str, Any]:
    stored, graph = run.manifest, run.graph
    if stored.class_factors is None:
        raise InputError(
            f"explain needs what a run's classes were weighed by, but {run.folder} is in format 1. "
            f"Run `sslspark propagate {run.folder}` first."
        )
    ids = labels.id_format.parse(pa.array([str(written) if isinstance(written, int) else written]))
    row = _row(runtime, run, ids, written)
    vertices = graph.vertices.select({"id": "id", VERTEX: VERTEX})
    vertex = runtime.to_arrow(vertices.where_in("id", ids))[VERTEX]

    sources: list[dict[str, Any]] = []
    if row["status"] not in ("unreached", "invalid") and len(vertex):
        settings = Options(run.options | {"blocks": blocks}).settings(SolveSettings)
        job = Job.of(graph.manifest.layout, len(labels.classes), settings)
        work = partial(_shares, job, np.array(stored.class_factors), vertex[0].as_py(), n)
        size = job.task_bytes(job.solve_bytes(1))
        found, columns = choosing.choose(runtime, graph, labels, job, work, size)
        shown = zip(
            found.id.to_pylist(), found.label, columns["share"], _cells(run, found.id), strict=True
        )
        sources = [
            {
                "id": _plain(id_),
                "label": labels.classes[label],
                "share": float(share),
                "columns": own,
            }
            for id_, label, share, own in shown
        ]
    weight = sum(member.weight for member in stored.blend)
    others = {m.name: m.weight / weight for m in stored.blend if m.name != FAR and m.weight}
    return row | {"sources": sources, "other_members": others}


def _row(runtime: Runtime, run: StoredRun, ids: pa.Array, written: Any) -> dict[str, Any]:
    wanted = {name: name for name in run.decisions if name != "scores"}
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
    hidden = (run.manifest.label_col, *run.decisions)
    own = run.scored.only(name for name in run.scored.names if name not in hidden)
    id_col = run.manifest.id_col
    rows = rows_in_order(run.runtime, own, id_col, ids).drop_columns(id_col)
    texts = {name: as_text(rows[name], CHARACTERS).to_pylist() for name in rows.column_names}
    return [{name: values[row] for name, values in texts.items()} for row in range(len(ids))]


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if value is None or isinstance(value, str | int | float):
        return value
    return value.hex() if isinstance(value, bytes) else str(value)


def _shares(
    job: Job, factors: Vector, vertex: int, most: int, runtime: Runtime, messages: Messages
) -> Choice:
    graph, _ = deal_seeds(runtime, job, messages)
    system = partial(_system, job, vertex)
    problem = rounds.Problem(system, job.momentum, job.tolerance, job.max_rounds, job.patience)
    blocks = cut(runtime, replace(job, double=True).cut(1), graph)
    found, changes = rounds.solve(
        runtime, problem, blocks, partial(_influences, job, factors, most)
    )
    rounds.require_settled(changes, job.tolerance, job.patience)
    reports = runtime.collect(runtime.step(partial(_gather, most), 1, found))
    vertices, share = reports.one(Influences)
    share = share / (reports.one(Total).influence or np.inf)
    is_shown = share > LEAST_SHARE
    return Choice(vertices[is_shown].tolist(), {"share": share[is_shown].tolist()})


def _system(job: Job, vertex: int, first: int, degree: Vector, seeds: Seeds) -> System:
    source = np.flatnonzero(first + np.arange(len(degree)) == vertex)
    return source_at(job.system, job.alpha, seeds.vertex, source)


def _influences(
    job: Job, factors: Vector, most: int, solution: rounds.Solution
) -> Iterator[Message]:
    rows, label = solution.seeds.vertex, solution.seeds.label
    own = factors[label] * influence(job.system, solution.G[rows, 0], solution.degree[rows])
    yield send(0, Influences(solution.first + rows, own).largest(most))
    yield send(0, Total(own.sum()))


def _gather(most: int, inbox: Inbox) -> Iterator[Message]:
    yield to_driver(inbox.joined(Influences).largest(most))
    yield to_driver(Total(sum(each.influence for each in inbox.all(Total))))
