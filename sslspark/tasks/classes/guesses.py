"""How far each source of guesses is believed, their sources, and which of them are overruled."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.evidence.folds import Seeds
from sslspark.evidence.plan import Plan
from sslspark.evidence.spreading import NEAR_REACH, Spreading
from sslspark.field.sources import Sources
from sslspark.maths.arrays import NONE, Vector, per_unit, shares
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver, to_owners
from sslspark.store.format import Top

GUESSES, NEAR_GUESSES = "guesses", "short guesses"
ORIGIN = 1  # of their Sources
UNCHECKED, PRIOR_LABELS = 0.5, 2  # the belief in a source before any label, and what that is worth
USELESS = 0.1  # a source that is believed less is left out
SCARCE = 0.1  # of a typical class's guesses: a class with fewer is not raised to its equal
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
    """Each source's guesses, and those of them that are not their rows' class."""

    guesses: Vector
    overruled: Vector


def believed(
    runtime: Runtime, plan: Plan, sources: int, given: Vector, messages: Messages
) -> tuple[Vector, Messages]:
    """From Guess and Seeds: each source's kappa against the labels, and the guesses as Sources."""
    shards = plan.layout.shards
    work = partial(_agreement, plan, sources, shares(1.0 * given))
    reports = runtime.collect(runtime.step(work, shards, messages)).all(Agreement)
    checked, right, expected = np.sum([each[:3] for each in reports], axis=0)
    kappa = (right - expected + UNCHECKED * PRIOR_LABELS) / (checked - expected + PRIOR_LABELS)
    belief = np.where(kappa >= USELESS, kappa, 0)
    factors = belief**2 / max(each.heaviest for each in reports)
    return belief, runtime.step(partial(_sources, factors), shards, messages)


def members(plan: Plan, belief: float) -> list[Spreading]:
    """All the sources' guesses at two reaches. `belief` is that in the best source."""
    far = plan.method.spreading(plan.method.alpha)
    near = plan.method.spreading(NEAR_ALPHA, rounds=NEAR_REACH[1])
    return [
        Spreading(GUESSES, belief, far, origin=ORIGIN),
        Spreading(NEAR_GUESSES, 0.05 * belief, near, origin=ORIGIN),
    ]


def trust(count: Vector, given: Vector) -> Vector:
    """How much each class's guesses say: little if they are few beside its labels, or others'."""
    return count * per_unit(count + given + SCARCE * count @ shares(count))


def _agreement(
    plan: Plan, sources: int, label_shares: Vector, inbox: Inbox[Guess | Seeds]
) -> Sends[Agreement]:
    if Guess not in inbox:
        return
    guess, (first, end) = inbox.joined(Guess), plan.layout.starts[inbox.partition :][:2]
    label = np.full(end - first, NONE)
    for seeds in inbox.all(Seeds):
        label[seeds.vertex - first] = seeds.label
    given = label[guess.vertex - first]
    checked = (given != NONE) * _share_of_vertex(guess)
    right, expected = checked * (guess.label == given), checked * label_shares[guess.label]
    sums = (np.bincount(guess.source, each, sources) for each in (checked, right, expected))
    yield to_driver(Agreement._make([*sums, guess.weight.max()]))


def _group(guess: Guess) -> Vector:
    """One for each vertex and source."""
    keys = guess.vertex.astype(np.int64) * (guess.source.max() + 1) + guess.source
    return np.unique(keys, return_inverse=True)[1]


def _share_of_vertex(guess: Guess) -> Vector:
    group = _group(guess)
    return guess.weight / np.bincount(group, guess.weight)[group]


def _sources(factors: Vector, inbox: Inbox[Guess]) -> Sends[Sources]:
    """A source has one say on a vertex, as heavy as its heaviest guess there."""
    guess = inbox.joined(Guess)
    group = _group(guess)
    heaviest = np.zeros(group.max() + 1)
    np.maximum.at(heaviest, group, guess.weight)
    weight = _share_of_vertex(guess) * heaviest[group] * factors[guess.source]
    sources = Sources.of(guess.vertex, guess.label, weight, origin=ORIGIN)
    yield send(inbox.partition, take(sources, weight > 0))


def by_page(runtime: Runtime, plan: Plan, messages: Messages) -> Messages:
    return runtime.step(partial(_to_pages, plan), plan.layout.shards, messages)


def _to_pages(plan: Plan, inbox: Inbox[Guess]) -> Sends[Guess]:
    return to_owners(plan.page_starts, inbox.joined(Guess))


def overruled(inbox: Inbox[Guess | Top]) -> tuple[Guess, Top]:
    """A page's guesses that are not their rows' class, and the Top of each."""
    guess, top = inbox.joined(Guess), inbox.one(Top)
    top = take(top, guess.vertex - top.key[0])
    is_overruled = np.where(top.given == NONE, top.order[:, 0], top.given) != guess.label
    is_overruled &= (top.given != NONE) | (top.scores[:, 0] > 0)
    return take(guess, is_overruled), take(top, is_overruled)


def count_overruled(runtime: Runtime, plan: Plan, sources: int, messages: Messages) -> Overruled:
    """From Guess and Top."""
    pages = by_page(runtime, plan, messages) + messages.only(Top)
    reports = runtime.collect(runtime.step(partial(_count, sources), plan.pages, pages))
    return Overruled(*np.sum(reports.all(Overruled), axis=0))


def _count(sources: int, inbox: Inbox[Guess | Top]) -> Sends[Overruled]:
    if Guess in inbox:
        both = inbox.joined(Guess), overruled(inbox)[0]
        yield to_driver(Overruled(*(np.bincount(each.source, None, sources) for each in both)))
