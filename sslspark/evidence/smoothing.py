"""Features that are spread over the user's own edges, for members to read.

A row's features are noisy, and so are its edges. The weighted mean of the features around it has
less of either noise, and a linear model of that is about as good as a graph convolutional network
(Wu et al. 2019). This solves H = αSH + (1−α)Z for the features' principal components Z.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.evidence.member import SMOOTHED, Form
from sslspark.evidence.plan import Plan
from sslspark.field.blocks import Cut, slice_width
from sslspark.field.operator import Operator
from sslspark.field.problem import Problem, Range, Solution
from sslspark.field.sources import Sources
from sslspark.maths import linear, methods
from sslspark.maths.arrays import Matrix, Vector, groups, owner, per_unit, spans
from sslspark.maths.linear import Projection
from sslspark.maths.methods import System, Targets
from sslspark.runtime.base import Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Sends, send, to_driver, to_owners
from sslspark.store.format import Layout, Points

REACH = 0.85, 9  # α, and rounds enough for two digits


class Drawn(NamedTuple):
    X: Matrix


class Slice(NamedTuple):
    """Some vertices' components, from the `first` on."""

    vertex: Vector
    first: int
    Z: Matrix


def smoothed(runtime: Runtime, plan: Plan, graph: Messages) -> Messages:
    """From the shards' Adjacency and Points to their SMOOTHED Form."""
    layout, columns = plan.layout, min(plan.dimensions, linear.COMPONENTS)
    method = replace(plan.method.spreading(*REACH), tolerance=1e-2)
    cut = Cut(layout, method, min(columns, slice_width(layout, columns)))
    size = cut.task_bytes + layout.vertices * (
        4 * plan.dimensions + 18 * cut.columns + 12 * columns
    )
    work = partial(_smooth, plan, cut, columns)
    return runtime.run(work, graph, "smoothing", size, type(None))[0]


def _smooth(
    plan: Plan, cut: Cut, columns: int, runtime: Runtime, graph: Messages
) -> tuple[Messages, None]:
    shards, operator = plan.layout.shards, Operator.of(runtime, cut, graph)
    step = linear.step_for_axes(plan.layout.vertices, plan.dimensions)
    projection = axes(runtime, plan.layout, step, graph)
    solved = []
    for span in spans(columns, cut.columns):
        name, width = f"smoothed-{span.start}", span.stop - span.start
        work = partial(_sources, plan, projection, span, operator.starts)
        sources, _ = runtime.save(runtime.step(work, shards, graph), f"{name}-sources")
        system, finish = partial(_system, cut.method.alpha), partial(_file, plan, span.start)
        (found,) = operator.solve([Problem(name, cut.method, width, system, finish)], sources)
        solved.append(found.messages)
        runtime.drop(f"{name}-sources")
    return runtime.step(partial(_join, plan, columns), shards, total(solved)), None


def axes(runtime: Runtime, layout: Layout, step: int, points: Messages) -> Projection:
    """The principal axes of one vertex in every `step`."""
    drawn = runtime.step(partial(_draw, layout, step), layout.shards, points)
    return runtime.collect(runtime.step(_axes, 1, drawn)).one(Projection)


def _draw(layout: Layout, step: int, inbox: Inbox[Points]) -> Sends[Drawn]:
    X, first = inbox.one(Points).points, layout.starts[inbox.partition]
    yield send(0, Drawn(X[-first % step :: step]))


def _axes(inbox: Inbox[Drawn]) -> Sends[Projection]:
    yield to_driver(linear.principal_components(inbox.joined(Drawn).X))


def _sources(
    plan: Plan, projection: Projection, span: slice, starts: Vector, inbox: Inbox[Points]
) -> Sends[Sources]:
    """Each row has the same say, however long its features are."""
    Z = of_unit_length(projection(inbox.one(Points).points))[:, span]
    vertex = plan.layout.starts[inbox.partition] + np.arange(len(Z))
    return to_owners(starts, Sources.of(vertex)._replace(value=Z))


def _system(alpha: float, block: Range, sources: Sources) -> System:
    targets = Targets(sources.vertex - block.first, sources.value, sources.value)
    return methods.spreading(block.degree, targets, alpha)


def _file(plan: Plan, first: int, solution: Solution, inbox: Inbox[Range]) -> Sends[Slice]:
    vertex = solution.first + np.arange(len(solution.G))
    F = np.empty(solution.G.shape, np.float32)
    np.multiply(np.sqrt(solution.degree)[:, None], solution.G, out=F)
    for shard, these in groups(owner(np.array(plan.layout.starts), vertex)):
        yield send(shard, Slice(vertex[these], first, F[these]))


def _join(plan: Plan, columns: int, inbox: Inbox[Slice]) -> Sends[Form]:
    start, end = plan.layout.starts[inbox.partition : inbox.partition + 2]
    H = np.empty((end - start, columns), np.float32)
    for vertex, first, Z in inbox.all(Slice):
        H[vertex - start, first : first + Z.shape[1]] = Z
    yield send(inbox.partition, Form(SMOOTHED, of_unit_length(H)))


def of_unit_length(Z: Matrix) -> Matrix:
    return Z * per_unit(np.sqrt(np.einsum("ij,ij->i", Z, Z)))[:, None].astype(Z.dtype)
