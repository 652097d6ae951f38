"""The `pregel` engine: the papers' updates as written, on GraphFrames, within the JVM.

    spreading   F_i ← α Σ_j s_ij F_j + (1−α) Y_i,   s_ij = w_ij / √(d_i d_j)
    harmonic    F_i ← Σ_j w_ij F_j / d_i,           labelled rows clamped

Each class is a vertex column of doubles and a message is a struct of them, so that Spark generates
code for the whole sum. Pregel runs a few rounds at a time. Between those the state goes to Parquet,
which cuts the lineage with no checkpoint folder, and each round's change is read on the way.
"""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from sslspark.graph.adjacency import row_of_each
from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector, groups, owner
from sslspark.runtime.base import Batches, Messages, Rows, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take
from sslspark.solve import blocks, rounds
from sslspark.solve.blocks import NONE
from sslspark.solve.spread import Columns, Finish, Job, Spread
from sslspark.spark.jars import require_graphframes
from sslspark.spark.runtime import SparkMessages, SparkRuntime
from sslspark.spark.tables import SparkTable
from sslspark.store.format import Adjacency

log = logging.getLogger(__name__)

STRIDE = 2  # Pregel's plan multiplies with each round, and planning soon costs more than the work
FLOOR = solvers.floor(np.dtype(np.float64))
EDGES = pa.schema({"src": pa.int32(), "dst": pa.int32(), "weight": pa.float64()})
VERTICES = pa.schema({"id": pa.int32(), "degree": pa.float64(), "column": pa.int32()})


class Solved(NamedTuple):
    vertex: Vector
    G: Matrix
    degree: Vector


def solve(
    job: Job, columns: Columns, finish: Finish, runtime: Runtime, graph: Messages, name: str
) -> tuple[Messages, Spread]:
    """An `Engine`."""
    assert isinstance(runtime, SparkRuntime)
    assert isinstance(graph, SparkMessages)
    require_graphframes(runtime.spark)
    starts, width = np.array(job.layout.starts), len(columns.label)
    work = partial(_vertex_rows, starts, columns)
    vertices = runtime.to_frame(Rows(work, job.layout.shards, graph, VERTICES))
    edges = _coefficients(runtime, job, graph, vertices)
    state = vertices.withColumns({f"f{j}": _update(job, j, F.lit(0.0)) for j in range(width)})
    state, changes = _iterate(runtime, job, state, edges, width, name)

    schema = pa.schema([*VERTICES, *(pa.field(f"f{j}", pa.float64()) for j in range(width))])
    table = SparkTable(state, schema, job.layout.vertices)
    solved = runtime.scan(partial(_to_shards, job, width), table) + graph.only(blocks.Seeds)
    finished = runtime.step(partial(_finish, finish, starts), job.layout.shards, solved)
    finished, reports = runtime.save(finished, name)
    return finished, Spread.read(reports, changes)


def _iterate(
    runtime: SparkRuntime, job: Job, state: DataFrame, edges: DataFrame, width: int, name: str
) -> tuple[DataFrame, list[float]]:
    key, changes = f"{name}-pregel", []
    if earlier := runtime.restore(key, rounds.Progress):
        changes = earlier[1].changes
        state = runtime.read(runtime.folder / f"{name}-{len(changes)}", state.schema)
        log.info("resuming from round %d, which an earlier run saved", len(changes))

    while len(changes) < job.max_rounds and not rounds.settled(changes, job.tolerance):
        done, count = len(changes), min(STRIDE, job.max_rounds - len(changes))
        saved, seen = f"{name}-{done + count}", Observation()
        updated = _pregel(state, edges, job, width, count)
        try:
            largest = (F.max(F.col("changes")[turn]).alias(str(turn)) for turn in range(count))
            state = updated.observe(seen, *largest).select("id", "degree", "column", "scores.*")
            state.write.mode("overwrite").parquet((runtime.folder / saved).url)
        finally:
            updated.unpersist()
        state = runtime.read(runtime.folder / saved, state.schema)
        changes += [seen.get[str(turn)] for turn in range(count)]
        runtime.checkpoint(key, SparkMessages(state, saved), rounds.Progress(changes))
        runtime.drop(f"{name}-{done}")
        rounds.report(changes, done, job.tolerance)
    rounds.require_settled(changes, job.tolerance, job.max_rounds)
    return state, changes


def _edge_rows(starts: Vector, inbox: Inbox) -> Iterator[list]:
    W = inbox.one(Adjacency)
    yield [starts[inbox.partition] + row_of_each(W.indptr), W.indices, W.data]


def _vertex_rows(starts: Vector, columns: Columns, inbox: Inbox) -> Iterator[list]:
    """`column` is the one that a vertex's label feeds."""
    W, first = inbox.one(Adjacency), starts[inbox.partition]
    degree = np.bincount(row_of_each(W.indptr), W.data, len(W.indptr) - 1)
    targets, column = columns.targets(blocks.own_seeds(inbox, first)), np.full(len(degree), NONE)
    column[targets.rows] = targets.Y.argmax(axis=1)
    yield [first + np.arange(len(degree)), degree, pa.array(column, mask=column == NONE)]


def _coefficients(
    runtime: SparkRuntime, job: Job, graph: SparkMessages, vertices: DataFrame
) -> DataFrame:
    """Edges, each with `s`: what its source's scores are multiplied by. They serve every slice."""
    work = partial(_edge_rows, np.array(job.layout.starts))
    edges = runtime.to_frame(Rows(work, job.layout.shards, graph.only(Adjacency), EDGES))
    for end in "src", "dst":
        edges = edges.join(vertices.selectExpr(f"id {end}", f"degree {end}_degree"), end)
    scale = "dst_degree" if job.system == "harmonic" else "(sqrt(src_degree) * sqrt(dst_degree))"
    edges, folder = edges.selectExpr("src", "dst", f"weight / {scale} s"), runtime.folder / "edges"
    if not (folder / "_SUCCESS").exists():
        edges.write.mode("overwrite").parquet(folder.url)
    return runtime.read(folder, edges.schema)


def _update(job: Job, j: int, received: Column) -> Column:
    y = F.col("column").eqNullSafe(j).cast("double")
    fitted = y if job.system == "harmonic" else job.alpha * received + (1 - job.alpha) * y
    if job.system == "spreading":
        return fitted
    return F.when(F.col("column").isNotNull(), fitted).otherwise(received)


def _pregel(state: DataFrame, edges: DataFrame, job: Job, width: int, count: int) -> DataFrame:
    """`count` rounds. The result is cached, and the caller must free it."""
    from graphframes import GraphFrame
    from graphframes.lib import Pregel

    names = [f"f{j}" for j in range(width)]
    packed = state.select("id", "degree", "column", F.struct(*names).alias("start"))
    received = (F.coalesce(Pregel.msg()[name], F.lit(0.0)) for name in names)
    new = {
        name: _update(job, j, total)
        for j, (name, total) in enumerate(zip(names, received, strict=True))
    }
    moved = _sum([F.abs(new[name] - F.col("scores")[name]) for name in names])
    size = _sum(list(new.values()))
    change = moved / F.greatest(size, F.lit(FLOOR))
    if job.system == "harmonic":
        change = F.greatest(change, F.when(size > FLOOR, F.abs(1 - size) / rounds.SUM_TOLERANCE))

    program: Any = GraphFrame(packed, edges).pregel.setMaxIter(count).setCheckpointInterval(0)
    program.withVertexColumn(
        "scores", F.col("start"), F.struct(*(new[name].alias(name) for name in names))
    )
    program.withVertexColumn(
        "changes", F.array().cast("array<double>"), F.array_append("changes", change)
    )
    program.sendMsgToDst(
        F.struct(*((Pregel.edge("s") * Pregel.src("scores")[n]).alias(n) for n in names))
    )
    program.aggMsgs(F.struct(*(F.sum(Pregel.msg()[name]).alias(name) for name in names)))
    program.required_src_columns("scores")
    if hasattr(program, "required_edge_columns"):  # GraphFrames 0.12 drops the rest
        program.required_edge_columns("s")
    return program.run()


def _sum(terms: list[Column]) -> Column:
    """As a balanced tree, since Spark's planner recurses through a long chain."""
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]


def _to_shards(job: Job, width: int, batches: Batches) -> Iterator[Message]:
    """As the other engine has them: G = F / √d, with degrees in units of the largest."""
    for batch in batches:
        vertex, degree = batch["id"].to_numpy(), batch["degree"].to_numpy() / job.layout.most_degree
        degree = np.where(degree > 0, degree, 1.0)
        G = np.column_stack([batch[f"f{j}"].to_numpy() for j in range(width)])
        solved = Solved(
            vertex, G if job.system == "harmonic" else G / np.sqrt(degree)[:, None], degree
        )
        for shard, these in groups(owner(np.array(job.layout.starts), vertex)):
            yield send(shard, take(solved, these))


def _finish(finish: Finish, starts: Vector, inbox: Inbox) -> Iterator[Message]:
    solved, first = inbox.joined(Solved), int(starts[inbox.partition])
    _, G, degree = take(solved, np.argsort(solved.vertex))
    return finish(rounds.Solution(first, G, degree, blocks.own_seeds(inbox, first)))
