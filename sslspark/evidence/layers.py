"""Solve for layers of scores, and send them where they are read.

Whole layers go to the pages. The sample of every layer goes to partition 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from sslspark.evidence.plan import Plan
from sslspark.evidence.rows import (
    Means,
    Page,
    PageScores,
    PageSources,
    PageVertices,
    Sample,
    SampledScores,
    SampledSources,
    SampledVertices,
    Watched,
    is_sampled,
)
from sslspark.field.operator import Operator
from sslspark.field.problem import Method, Problem, Range, Solution
from sslspark.field.sources import LABELS, Columns, Sources, slices
from sslspark.maths import solvers
from sslspark.maths.arrays import NONE, Matrix, Vector, groups
from sslspark.maths.methods import METHODS, System
from sslspark.runtime.base import Messages, total
from sslspark.runtime.messages import Inbox, Sends, send, take, to_owners


class Spread(NamedTuple):
    """The sources of one origin, spread without each of some folds in turn. NONE hides no label."""

    name: str
    method: Method
    folds: Sequence[int] = (NONE,)
    origin: int = LABELS
    start_rounds: int = 0  # as a Problem has them


@dataclass(frozen=True)
class Layers:
    """`changes` has each round's largest, for the spreads that are not rough."""

    messages: Messages
    means: Means
    changes: dict[str, list[float]]

    def __add__(self, other: "Layers") -> "Layers":
        means, changes = self.means | other.means, self.changes | other.changes
        return Layers(self.messages + other.messages, means, changes)


def solve(
    operator: Operator, plan: Plan, spreads: Sequence[Spread], given: Messages, first: bool = True
) -> Layers:
    """From the blocks' Sources and Watched. The `first` layers bring the rows' own facts along."""
    parts = [
        (spread, columns)
        for spread in spreads
        for columns in slices(plan.columns, spread.folds, plan.width, not spread.method.rough)
    ]
    problems = [_problem(plan, *part, first and not i) for i, part in enumerate(parts)]
    solved = operator.solve(problems, given)

    means: Means = {}
    changes: dict[str, list[float]] = {}
    for (spread, columns), (_, found) in zip(parts, solved, strict=True):
        for column, fold, mean in zip(*columns, found.means, strict=True):
            if column != NONE:
                means.setdefault((spread.name, int(fold)), np.zeros(plan.columns))[column] = mean
        if not spread.method.rough:
            both = zip_longest(changes.get(spread.name, []), found.changes, fillvalue=0)
            changes[spread.name] = list(map(max, both))
    return Layers(total([each.messages for each in solved]), means, changes)


def _problem(plan: Plan, spread: Spread, columns: Columns, introduces: bool) -> Problem:
    return Problem(
        name=f"{spread.name.replace(' ', '-')}-{1 + columns.fold[0]}-{columns.column[0]}",
        method=spread.method,
        columns=len(columns.column),
        system=partial(_system, spread, columns),
        finish=partial(_file, plan, spread.name, columns, introduces),
        of_shares=True,
        start_rounds=spread.start_rounds,
    )


def _system(spread: Spread, columns: Columns, block: Range, sources: Sources) -> System:
    targets = columns.targets(block.first, sources.of_origin(spread.origin))
    return METHODS[spread.method.system](block.degree, targets, spread.method.alpha)


def _file(
    plan: Plan,
    name: str,
    columns: Columns,
    introduces: bool,
    solution: Solution,
    inbox: Inbox[Sources | Watched],
) -> Sends[Page | Sample]:
    vertex = solution.first + np.arange(len(solution.G), dtype=np.int32)
    labels, in_sample = Sources.read(inbox).of_origin(LABELS), is_sampled(plan, vertex, inbox)
    sampled = np.flatnonzero(in_sample)
    if introduces:
        yield send(0, SampledVertices(vertex[sampled], solution.degree[sampled]))
        yield send(0, take(SampledSources(*labels), in_sample[labels.vertex - solution.first]))
        yield from to_owners(plan.page_starts, PageVertices(vertex, solution.degree))
        yield from to_owners(plan.page_starts, PageSources(*labels))

    size = solvers.row_sums(solution.G).astype(np.float64)
    size[size <= solvers.floor(solution.G.dtype)] = 0
    for fold in dict.fromkeys(columns.fold.tolist()):
        own = np.flatnonzero((columns.fold == fold) & (columns.column != NONE))
        G, head = solution.G[:, own[0] : own[-1] + 1], (name, fold, columns.column[own[0]])
        yield send(0, SampledScores(*head, *_rows(vertex, G, size, sampled)))
        if plan.audits:  # which reads a page's rows only where their own labels are hidden
            is_hidden = (labels.fold == fold) | (fold == NONE)
            paged = np.flatnonzero(np.bincount(labels.vertex[is_hidden] - solution.first))
        else:
            paged = np.arange(len(G) if fold == NONE else 0)
        for page, these in groups(vertex[paged] // plan.page_rows):
            yield send(page, PageScores(*head, *_rows(vertex, G, size, paged[these])))


def _rows(vertex: Vector, G: Matrix, size: Vector, rows: Vector) -> tuple[Vector, Matrix, Vector]:
    divisor = np.where(size[rows] > 0, size[rows], np.inf)
    shares = G[rows]
    shares /= divisor.astype(G.dtype)[:, None]
    return vertex[rows], shares.astype(np.float32, copy=False), size[rows]
