"""How far each source of guesses is believed, their spread, and which of them are overruled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Vector, shares
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, stack, take, to_driver
from sslspark.solve import layers
from sslspark.solve.blocks import NONE, Seeds, own_seeds
from sslspark.solve.layers import GUESSES, NEAR_GUESSES, Layers, Request
from sslspark.solve.plan import Folds, Plan
from sslspark.solve.spread import to_pages
from sslspark.store.format import Adjacency, Top

UNCHECKED, PRIOR_LABELS = 0.5, 2  # the belief in a source before any label, and what that is worth
USELESS = 0.1  # a source that is believed less is left out
NEAR_ALPHA = 0.5  # so short a reach that a row keeps mostly its own guess


class Guess(NamedTuple):
    """Guesses on vertices. Copies repeat a vertex."""

    vertex: Vector
    label: Vector
    weight: Vector
    source: Vector


class Agreement(NamedTuple):
    """Of each source's guesses on labelled rows: all, those right, and those right by chance."""

    checked: Vector
    right: Vector
    expected: Vector
    heaviest: float  # of all the guesses


class Overruled(NamedTuple):
    by_source: Vector


def belief(runtime: Runtime, plan: Plan, given: Vector, shards: Messages) -> tuple[Vector, float]:
    """From Guess and Seeds: each source's kappa against the labels, and the heaviest weight."""
    work = partial(_agreement, plan, shares(1.0 * given))
    reports = runtime.collect(runtime.step(work, plan.job.layout.shards, shards)).all(Agreement)
    checked, right, expected = np.sum([each[:3] for each in reports], axis=0)
    kappa = (right - expected + UNCHECKED * PRIOR_LABELS) / (checked - expected + PRIOR_LABELS)
    return np.where(kappa >= USELESS, kappa, 0), max(each.heaviest for each in reports)


def _agreement(plan: Plan, label_shares: Vector, inbox: Inbox) -> Iterator[Message]:
    if Guess not in inbox:
        return
    guess, (first, end) = inbox.joined(Guess), plan.job.layout.starts[inbox.partition :][:2]
    given = own_seeds(inbox, first).of_each(end - first)[0][guess.vertex - first]
    checked = (given != NONE) * _share_of_vertex(guess)

    def by_source(values: Vector) -> Vector:
        return np.bincount(guess.source, values, plan.guess_sources)

    right, expected = checked * (guess.label == given), checked * label_shares[guess.label]
    sums = by_source(checked), by_source(right), by_source(expected)
    yield to_driver(Agreement(*sums, guess.weight.max()))


def _group(guess: Guess) -> Vector:
    """One for each vertex and source."""
    keys = guess.vertex.astype(np.int64) * (guess.source.max() + 1) + guess.source
    return np.unique(keys, return_inverse=True)[1]


def _share_of_vertex(guess: Guess) -> Vector:
    group = _group(guess)
    return guess.weight / np.bincount(group, guess.weight)[group]


def spread(
    runtime: Runtime, plan: Plan, believed: Vector, heaviest: float, graph: Messages
) -> Layers:
    """From Adjacency, Seeds and Guess to a layer of all the sources' guesses at each reach."""
    work = partial(_seeds, believed**2 / heaviest)
    seeds = runtime.step(work, plan.job.layout.shards, graph.only(Guess, Seeds))
    graph = graph.only(Adjacency) + runtime.save(seeds, "guess-seeds")[0]
    far = replace(plan.job, system="spreading", cold_rounds=0)
    near = replace(plan.near_job, system="spreading", alpha=NEAR_ALPHA)
    first, second = (
        layers.solve(runtime, Request(plan, job, name, Folds(1, 0), [NONE]), graph)
        for job, name in ((far, GUESSES), (near, NEAR_GUESSES))
    )
    return first + second


def _seeds(factors: Vector, inbox: Inbox) -> Iterator[Message]:
    """A source has one say on a vertex, as heavy as its heaviest guess there.

    The labels come along with no weight, since they decide which rows are sampled.
    """
    seeds = [each._replace(weight=np.zeros(len(each.vertex))) for each in inbox.all(Seeds)]
    if Guess in inbox:
        guess = inbox.joined(Guess)
        group = _group(guess)
        heaviest = np.zeros(group.max() + 1)
        np.maximum.at(heaviest, group, guess.weight)
        weight = _share_of_vertex(guess) * heaviest[group] * factors[guess.source]
        never = np.full(len(weight), NONE, np.int32)
        seeds.append(take(Seeds(guess.vertex, guess.label, never, weight), weight > 0))
    yield send(inbox.partition, stack(seeds))


def by_page(runtime: Runtime, plan: Plan, messages: Messages) -> Messages:
    return runtime.step(partial(_to_pages, plan), plan.job.layout.shards, messages.only(Guess))


def _to_pages(plan: Plan, inbox: Inbox) -> Iterator[Message]:
    return to_pages(plan.job, inbox.joined(Guess))


def overruled(inbox: Inbox) -> tuple[Guess, Top]:
    """A page's guesses that are not their rows' class, and the Top of each."""
    guess, top = inbox.joined(Guess), inbox.one(Top)
    top = take(top, guess.vertex - top.key[0])
    is_overruled = np.where(top.given == NONE, top.order[:, 0], top.given) != guess.label
    is_overruled &= (top.given != NONE) | (top.scores[:, 0] > 0)
    return take(guess, is_overruled), take(top, is_overruled)


def count_overruled(runtime: Runtime, plan: Plan, messages: Messages) -> Vector:
    """By source, from Guess and Top."""
    pages = by_page(runtime, plan, messages) + messages.only(Top)
    reports = runtime.collect(runtime.step(partial(_count, plan), plan.job.pages, pages))
    return sum(
        (each.by_source for each in reports.all(Overruled)), np.zeros(plan.guess_sources, int)
    )


def _count(plan: Plan, inbox: Inbox) -> Iterator[Message]:
    if Guess in inbox:
        yield to_driver(
            Overruled(np.bincount(overruled(inbox)[0].source, None, plan.guess_sources))
        )
