"""The whole propagation: a study of the labels, and then each vertex's best classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.maths import linear
from sslspark.maths.arrays import Matrix, Vector, softmax, spans
from sslspark.maths.decisions import KEPT, best_first
from sslspark.maths.priors import per_unit_mass
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send
from sslspark.solve import guesses, models
from sslspark.solve.blend import Blend, graph_opinions
from sslspark.solve.guesses import Guess
from sslspark.solve.layers import FAR, Layer, Means, Roster, ScoredRows, Scores
from sslspark.solve.models import Models
from sslspark.solve.plan import FOLDS, Plan
from sslspark.solve.rule import Rule
from sslspark.solve.spread import Engine, Job
from sslspark.solve.study import study
from sslspark.store.format import Calibration, Field, HeldOut, Member, Points, Top

SCORES_AT_ONCE = 2**16  # so that the passes over them stay in cache


@dataclass(frozen=True)
class Solved:
    changes: list[float]
    class_weights: list[float] | None
    class_factors: list[float]
    calibration: Calibration
    blend: list[Member]
    held_out_accuracy: float | None
    held_out: HeldOut | None
    beliefs: list[float]
    overruled: list[int]
    is_kept: bool
    hides_all: bool


class Modelled(NamedTuple):
    """One member's log scores for consecutive vertices."""

    name: str
    first: int
    log_scores: Matrix


def working_bytes(plan: Plan) -> float:
    """About how much memory the whole of `label` takes in one process."""
    job, members = plan.job, 2 + len(models.NAMES) if plan.blends else 1
    members += 2 * bool(plan.guess_sources)
    scores = job.layout.vertices * (4 * members * job.classes + 6 * min(job.classes, KEPT) + 40)
    sample = plan.sample_rows * (8 * plan.fold_columns + 60 * job.classes)
    if plan.models_features:
        scores += 4 * plan.dimensions * job.layout.vertices
        sample += 4 * plan.sample_rows * (2 * plan.dimensions + 2 * FOLDS * linear.COMPONENTS)
    return job.task_bytes(scores + sample + job.solve_bytes(plan.fold_columns))


def label(
    plan: Plan, engine: Engine, top: int, runtime: Runtime, messages: Messages
) -> tuple[Messages, Solved]:
    """From Adjacency, Labelled and any Points to a Top for each page, and Packed findings."""
    job, found = plan.job, study(runtime, plan, engine, messages)
    rule, assessment, fitted = found.findings.rule, found.findings.assessment, found.findings.models
    chosen = assessment.blend
    pages = found.layers.messages.only(Roster, Scores)
    if fitted:
        work = partial(_apply, job, rule, fitted, chosen)
        pages += runtime.step(work, job.layout.shards, messages.only(Points))
    keep = max(top or job.classes, KEPT)
    decide = partial(_decide, found.layers.means, rule, chosen, keep, job.restarts)
    weights = None if plan.is_raw else np.exp(rule.log_weights + chosen.bias).tolist()
    factors = np.exp(rule.log_weights) * per_unit_mass(found.layers.means[Layer(FAR)])
    tops, overruled = runtime.step(decide, job.pages, pages), []
    if plan.guess_sources:
        tops, _ = runtime.save(tops, "tops")
        overruled = guesses.count_overruled(runtime, plan, tops + messages.only(Guess)).tolist()
    return tops + found.packed, Solved(
        changes=found.layers.changes,
        class_weights=weights,
        class_factors=factors.tolist(),
        calibration=assessment.calibration,
        blend=assessment.members,
        held_out_accuracy=assessment.accuracy,
        held_out=assessment.held_out,
        beliefs=found.beliefs,
        overruled=overruled,
        is_kept=found.is_kept,
        hides_all=found.hides_all,
    )


def _apply(job: Job, rule: Rule, fitted: Models, chosen: Blend, inbox: Inbox) -> Iterator[Message]:
    points, first = inbox.one(Points).points, job.layout.starts[inbox.partition]
    end = first + len(points)
    for page in range(first // job.page_rows, (end - 1) // job.page_rows + 1):
        low, high = max(first, page * job.page_rows), min(end, (page + 1) * job.page_rows)
        found = fitted.log_scores(rule, fitted.projection(points[low - first : high - first]))
        for name in sorted(found.keys() & chosen.weights):
            yield send(page, Modelled(name, low, found[name]))


def _decide(
    means: Means, rule: Rule, chosen: Blend, keep: int, restarts: bool, inbox: Inbox
) -> Iterator[Message]:
    page = ScoredRows.of_page(means, inbox)
    vertex, degree, given, _ = page.roster
    lifts = {name: page.lift(name) for name in chosen.sources}
    modelled = _by_member(inbox.all(Modelled))
    parts = []
    for rows in spans(len(vertex), SCORES_AT_ONCE // len(rule.size)):
        own = {name: lift[rows] for name, lift in lifts.items()}
        members = graph_opinions(rule, own) | {name: L[rows] for name, L in modelled.items()}
        strangeness, novelty = rule.strangeness_and_novelty(own[rule.supporter], degree[rows])
        scores = softmax(chosen.log_scores(members, strangeness)) * chosen.reaches(own)[:, None]
        parts.append((*best_first(scores, keep), novelty))
    order, scores, novelty = map(np.concatenate, zip(*parts, strict=True))
    top = Top(vertex, order, scores, given.astype(np.int16), novelty.astype(np.float32))
    yield send(inbox.partition, top)
    if restarts:
        G = lifts[FAR] * means[Layer(FAR)]
        yield send(inbox.partition, Field(vertex, G.astype(np.float32)))


def _by_member(parts: list[Modelled]) -> dict[str, Vector]:
    parts = sorted(parts, key=lambda part: part.first)
    return {
        name: np.concatenate([part.log_scores for part in parts if part.name == name])
        for name in {str(part.name) for part in parts}
    }
