"""Spread the labels, and learn from hidden ones how the scores are to be read.

The folds and any guesses are spread too, and `learning` makes the findings from a bounded sample.
An earlier run's findings spare all that, if they still hold.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from sslspark.errors import InputError
from sslspark.maths import calibration
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Messages, Runtime
from sslspark.solve import findings, guesses, layers
from sslspark.solve.blocks import NONE, Seeds, Start
from sslspark.solve.findings import Findings
from sslspark.solve.guesses import Guess
from sslspark.solve.layers import FAR, NEAR, Layers, Request
from sslspark.solve.learning import Learning
from sslspark.solve.plan import FOLDS, Folds, Plan
from sslspark.solve.seeds import deal_seeds
from sslspark.solve.spread import Engine
from sslspark.store.format import Adjacency, Packed, Points

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    folds: Folds
    layers: Layers
    findings: Findings
    packed: Messages  # the same
    beliefs: list[float]  # in each source of guesses
    is_kept: bool = False  # the findings are an earlier run's
    hides_all: bool = False  # the labels that can be, and has them in its sample


def study(
    runtime: Runtime, plan: Plan, engine: Engine, messages: Messages, audits: bool = False
) -> Study:
    """From Adjacency, Labelled, and any Points, Guess and Packed. An audit hides every label."""
    graph, given = deal_seeds(runtime, plan.job, messages)
    _require_labels(plan, given)
    folds = Folds(FOLDS, FOLDS) if audits else plan.folds(given)
    far = Request(plan, plan.job, FAR, folds, [NONE], audits)
    solved = layers.solve(runtime, far, graph + messages.only(Start), engine)
    graph += messages.only(Points, Guess, Packed)
    kept = _kept(runtime, far, solved, graph) if plan.has_findings else None
    return kept or _learned(runtime, far, given, solved, graph)


def _kept(runtime: Runtime, far: Request, solved: Layers, messages: Messages) -> Study | None:
    packed = messages.only(Packed)
    found = Findings.read(runtime.collect(packed))
    if not findings.still_hold(runtime, far.plan, found, solved):
        return None
    if NEAR in found.assessment.blend.sources:
        near = replace(far, job=far.plan.near_job, source=NEAR)
        solved += layers.solve(runtime, near, messages.only(Adjacency, Seeds))
    return Study(far.folds, solved, found, packed, beliefs=[], is_kept=True)


def _learned(
    runtime: Runtime, far: Request, given: Vector, solved: Layers, messages: Messages
) -> Study:
    plan, folds, graph = far.plan, far.folds, messages.only(Adjacency, Seeds)
    hidden = range(folds.solved)
    is_enough = given[given > 1].sum() * folds.solved / folds.dealt >= calibration.LEAST_LABELS
    blends = bool(plan.blends and is_enough and np.count_nonzero(given) > 1)
    if hidden:
        log.info("checking on held-out labels")
        job = plan.fold_job(plan.job.cold_rounds or len(solved.changes))
        solved += layers.solve(runtime, replace(far, job=job, hidden=hidden), graph)
    if blends:
        near = replace(far, job=plan.near_job, source=NEAR, hidden=[NONE, *hidden])
        solved += layers.solve(runtime, near, graph)

    beliefs = np.zeros(plan.guess_sources)
    if plan.guess_sources:
        beliefs, heaviest = guesses.belief(runtime, plan, given, messages.only(Guess, Seeds))
        if beliefs.any():
            log.info("spreading the guesses")
            guessed = guesses.spread(runtime, plan, beliefs, heaviest, messages)
            solved = solved + guessed if given.any() else guessed + solved

    fits, belief = blends and plan.models_features, beliefs.max(initial=0)
    learning = Learning(plan, folds, given, solved.means, fits, belief)
    packed = learning.run(runtime, solved.messages + messages.only(Points, Seeds))
    found = Findings.read(runtime.collect(packed))
    hides_all = folds.solved == folds.dealt and plan.samples_all(given)
    return Study(folds, solved, found, packed, beliefs.tolist(), hides_all=hides_all)


def _require_labels(plan: Plan, given: Vector) -> None:
    if plan.open_world and given.max() < 2:
        raise InputError(
            "--open finds where a class ends from how its labels rank one another, but no class "
            "has labels on two valid rows that differ. Label more rows: ten of a class do well."
        )
    if not (plan.open_world or plan.guess_sources) and np.count_nonzero(given) < 2:
        raise InputError(
            "labels of at least two classes must be on valid rows that differ, but "
            f"{np.count_nonzero(given)} classes have one there. Label more rows."
        )
