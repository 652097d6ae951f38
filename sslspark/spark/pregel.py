"""The `pregel` engine: the papers' plain update, on GraphFrames, within the JVM.

    G_i ← gain_i Σ_j w_ij G_j / d_i + B_i

Each column is a vertex column of doubles and a message is a struct of them, so that Spark generates
code for the whole sum. Pregel runs a few rounds at a time. Between those the state goes to Parquet,
which cuts the lineage with no checkpoint folder, and each round's change is read on the way.
"""

import logging
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Observation
from pyspark.sql import functions as F

from sslspark.field import stopping
from sslspark.field.blocks import Cut, Division
from sslspark.field.operator import Operator, Solved, solve_alone
from sslspark.field.problem import Convergence, Problem, Range
from sslspark.field.rounds import Stopped
from sslspark.field.sources import Sources
from sslspark.graph.adjacency import row_of_each
from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.solvers import State
from sslspark.runtime.base import Batches, Messages, Rows, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, to_owners
from sslspark.spark.jars import require_graphframes
from sslspark.spark.messages import SparkMessages
from sslspark.spark.runtime import SparkRuntime
from sslspark.spark.tables import SparkTable
from sslspark.store.format import Adjacency

log = logging.getLogger(__name__)

STRIDE = 2  # Pregel's plan multiplies with each round, and planning soon costs more than the work
FLOOR = solvers.floor(np.dtype(np.float64))
EDGES = pa.schema({"src": pa.int32(), "dst": pa.int32(), "p": pa.float64()})


class VertexScores(NamedTuple):
    vertex: Vector
    G: Matrix


@dataclass(frozen=True)
class Pregel(Operator):
    """It solves the exact problems. Rough ones, such as the folds', go by blocks."""

    edges: Any = None  # a DataFrame of EDGES: `p` is what a source's scores are multiplied by

    @classmethod
    def of(cls, runtime: Runtime, cut: Cut, edges: Messages) -> Self:
        assert isinstance(runtime, SparkRuntime)
        require_graphframes(runtime.spark)
        folder, layout = runtime.folder / "edges", cut.layout
        rows = runtime.to_frame(
            Rows(partial(_edge_rows, layout.starts), layout.shards, edges, EDGES)
        )
        if not (folder / "_SUCCESS").exists():
            rows.write.mode("overwrite").parquet(folder.url)
        return replace(super().of(runtime, cut, edges), edges=runtime.read(folder, rows.schema))

    def _may_share(self, problem: Problem) -> bool:
        return problem.method.rough and super()._may_share(problem)

    def _solve(self, problem: Problem, given: Messages) -> Solved:
        if problem.method.rough:
            return super()._solve(problem, given)
        work = partial(
            solve_alone, self._iterate, replace(problem, dtype=np.float64), self.division
        )
        return Solved(*self.runtime.run(work, self.blocks + given, problem.name, inf, Convergence))

    def _iterate(
        self,
        runtime: Runtime,
        problems: Sequence[Problem],
        division: Division,
        messages: Messages,
        name: str,
    ) -> Generator[Stopped, None, None]:
        """As `rounds.iterate`, for one problem."""
        assert isinstance(runtime, SparkRuntime)
        (problem,), blocks = problems, division.count
        method, columns = problem.method, range(problem.columns)
        numbers = ["gain", *(f"{letter}{j}" for letter in "bg" for j in columns)]
        schema = pa.schema([("id", pa.int32()), *((name, pa.float64()) for name in numbers)])
        state = runtime.to_frame(Rows(partial(_vertex_rows, problem), blocks, messages, schema))
        changes: list[float] = []
        if earlier := runtime.restore(name, list[float]):
            changes = earlier[1]
            state = runtime.read(runtime.folder / f"{name}-{len(changes)}", state.schema)
            log.info("resuming from round %d, which an earlier run saved", len(changes))

        while len(changes) < method.max_rounds and not stopping.settled(changes, method.tolerance):
            done, count = len(changes), min(STRIDE, method.max_rounds - len(changes))
            saved, seen = f"{name}-{done + count}", Observation()
            updated = _pregel(state, self.edges, problem, count)
            try:
                largest = (F.max(F.col("changes")[turn]).alias(str(turn)) for turn in range(count))
                fixed = ["id", "gain", *(f"b{j}" for j in columns)]
                state = updated.observe(seen, *largest).select(*fixed, "scores.*")
                state.write.mode("overwrite").parquet((runtime.folder / saved).url)
            finally:
                updated.unpersist()
            state = runtime.read(runtime.folder / saved, state.schema)
            changes += [seen.get[str(turn)] for turn in range(count)]
            runtime.checkpoint(name, SparkMessages.of_rows(state, saved), changes)
            runtime.drop(f"{name}-{done}")
            stopping.log_rounds(changes, done, method.tolerance)

        scores = SparkTable(state, schema, self.cut.layout.vertices).only(
            ["id", *(f"g{j}" for j in columns)]
        )
        by_block = runtime.scan(partial(_to_blocks, self.starts), scores)
        yield Stopped(0, runtime.step(_as_state, blocks, by_block), changes)


def _edge_rows(starts: list[int], inbox: Inbox[Adjacency]) -> Iterator[list]:
    W = inbox.one(Adjacency)
    row = row_of_each(W.indptr)
    yield [W.indices, starts[inbox.partition] + row, W.data / np.bincount(row, W.data)[row]]


def _vertex_rows(problem: Problem, inbox: Inbox[Range | Sources]) -> Iterator[list]:
    """B is also the first guess."""
    first, degree = block = inbox.one(Range)
    system = problem.system(block, Sources.read(inbox))
    gain, B = np.full(len(degree), system.gain), system.first_guess(len(degree), np.dtype(float))
    gain[system.rows] = system.row_gain[:, 0]  # no label is hidden, so the columns share it
    yield [first + np.arange(len(degree)), gain, *B.T, *B.T]


def _pregel(state: DataFrame, edges: DataFrame, problem: Problem, count: int) -> DataFrame:
    """`count` rounds. The result is cached, and the caller must free it."""
    from graphframes import GraphFrame
    from graphframes.lib import Pregel as Program

    names = [f"g{j}" for j in range(problem.columns)]
    packed = state.withColumn("start", F.struct(*names)).drop(*names)
    new = {
        name: F.col("gain") * F.coalesce(Program.msg()[name], F.lit(0.0)) + F.col(f"b{j}")
        for j, name in enumerate(names)
    }
    moved = _sum([F.abs(new[name] - F.col("scores")[name]) for name in names])
    size = _sum([F.abs(each) for each in new.values()])
    change = moved / F.greatest(size, F.lit(FLOOR))
    if problem.row_sum:
        shortfall = F.when(size > FLOOR, problem.row_sum[0] - size)
        change = F.greatest(change, shortfall / stopping.SUM_TOLERANCE)

    program: Any = GraphFrame(packed, edges).pregel.setMaxIter(count).setCheckpointInterval(0)
    program.withVertexColumn(
        "scores", F.col("start"), F.struct(*(new[name].alias(name) for name in names))
    )
    program.withVertexColumn(
        "changes", F.array().cast("array<double>"), F.array_append("changes", change)
    )
    program.sendMsgToDst(
        F.struct(*((Program.edge("p") * Program.src("scores")[n]).alias(n) for n in names))
    )
    program.aggMsgs(F.struct(*(F.sum(Program.msg()[name]).alias(name) for name in names)))
    program.required_src_columns("scores")
    if hasattr(program, "required_edge_columns"):  # GraphFrames 0.12 drops the rest
        program.required_edge_columns("p")
    return program.run()


def _sum(terms: list[Column]) -> Column:
    """As a balanced tree, since Spark's planner recurses through a long chain."""
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]


def _to_blocks(starts: Vector, batches: Batches) -> Sends[VertexScores]:
    for batch in batches:
        vertex, *columns = (column.to_numpy() for column in batch.columns)
        yield from to_owners(starts, VertexScores(vertex, np.column_stack(columns)))


def _as_state(inbox: Inbox[VertexScores]) -> Sends[State]:
    vertex, G = inbox.joined(VertexScores)
    yield send(inbox.partition, State(G[np.argsort(vertex)]))
