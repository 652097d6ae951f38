"""`suggest --find`: the rows that are likeliest to be of one class."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.evidence.folds import Labelled
from sslspark.field.blocks import Cut
from sslspark.field.operator import Operator
from sslspark.field.problem import Problem, Range, Solution
from sslspark.field.sources import Columns, Sources
from sslspark.maths import finding, methods
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.model.placing import Skipped
from sslspark.review import features, picks
from sslspark.review.choosing import Choice
from sslspark.review.picks import Barred, Candidates
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, take, to_driver
from sslspark.tasks.classes.guesses import Guess

COLUMNS = Columns(np.array([finding.HIT, finding.MISS]), np.full(2, NONE))
ROUNDS = 16
HITS_SEEN = 1_000  # of a block's, for their median


class Reached(NamedTuple):
    """The vertices that may be offered, with their rows of F."""

    vertex: Vector
    F: Matrix
    degree: Vector


class AmongHits(NamedTuple):
    score: Vector


class Remaining(NamedTuple):
    counts: Vector


def search(
    cut: Cut, wanted: Vector, count: int, has_features: bool, runtime: Runtime, messages: Messages
) -> Choice:
    """From Adjacency, the placed labels and guesses, and any Points."""
    layout, operator = cut.layout, Operator.of(runtime, cut, messages)
    sources = runtime.step(partial(_sources, wanted), layout.shards, messages)
    problem = Problem("find", cut.method, len(COLUMNS.column), system, _reached)
    ((solved, _),) = operator.solve([problem], operator.deliver(sources, Sources, Barred))
    known = runtime.collect(runtime.step(_known, 1, solved))
    usual, most = known.one(AmongHits).score.item(), max(count, finding.SHORTLIST)
    offers = runtime.step(partial(_offer, usual, most), operator.count, solved)
    found = runtime.collect(runtime.step(partial(_gather, most), 1, offers))
    fetch = partial(features.fetch, runtime, layout.starts, messages) if has_features else None
    best = in_order(found.one(Candidates), known.one(Sources), layout.vertices, fetch)
    return Choice(best[:count].tolist(), {}, tuple(found.one(Remaining).counts.tolist()))


def in_order(
    best: Candidates, sources: Sources, vertices: int, fetch: Callable[[Vector], Matrix] | None
) -> Vector:
    """The `best` by spreading, in a better order if it can `fetch` vertices' features."""
    if fetch is None or not len(best.vertex):
        return best.vertex
    first, known = take(best, slice(finding.SHORTLIST)), _examples(sources)
    X = fetch(np.r_[first.vertex, known.vertex, finding.background(vertices)])
    score = finding.with_features(first.h, X, known.column, known.value)
    return np.r_[first.vertex[np.argsort(-score, kind="stable")], best.vertex[finding.SHORTLIST :]]


def _examples(sources: Sources) -> Sources:
    return take(sources, finding.examples(sources.vertex, sources.column))


def sources_of(labelled: Labelled, guessed: Vector, wanted: Vector) -> Sources:
    """Any `wanted` label is a hit. So is a `guessed` vertex, unless it has a label."""
    vertex, label = np.unique(np.array(labelled), axis=1)
    guessed = np.setdiff1d(guessed, vertex)
    label = np.r_[label, np.full(len(guessed), NONE)]
    label[np.isin(label, wanted)] = wanted[0]
    return Sources.of(np.r_[vertex, guessed], *finding.sources(label, wanted[0]))


def system(block: Range, sources: Sources) -> methods.System:
    return methods.spreading(block.degree, COLUMNS.targets(block.first, sources), finding.ALPHA)


def among_hits(F: Matrix, degree: Vector, sources: Sources, first: int) -> Vector:
    """Of a block that begins at vertex `first`."""
    hits = take(sources, sources.column == finding.HIT)
    return finding.among_hits(F[hits.vertex - first], degree[hits.vertex - first], hits.value)


def _sources(wanted: Vector, inbox: Inbox[Labelled | Skipped | Guess]) -> Sends[Sources | Barred]:
    none = np.empty(0, int)
    labelled = stack([Labelled(none, none), *inbox.all(Labelled)])
    guessed = [none, *(each.vertex[np.isin(each.label, wanted)] for each in inbox.all(Guess))]
    yield send(inbox.partition, sources_of(labelled, np.concatenate(guessed), wanted))
    yield from (
        send(inbox.partition, Barred(each.vertex)) for each in (labelled, *inbox.all(Skipped))
    )


def _reached(
    solution: Solution, inbox: Inbox[Sources | Barred]
) -> Sends[Reached | AmongHits | Sources]:
    first, degree, G = solution
    F = finding.in_labels(G, degree)
    scores = among_hits(F, degree, sources := Sources.read(inbox), first)
    yield send(0, _examples(sources))
    yield send(0, AmongHits(scores[:: len(scores) // HITS_SEEN + 1]))
    free = np.delete(np.arange(len(F)), picks.barred(inbox) - first)
    yield send(inbox.partition, Reached(first + free, F[free], degree[free]))


def _known(inbox: Inbox[AmongHits | Sources]) -> Sends[AmongHits | Sources]:
    yield to_driver(_examples(Sources.read(inbox)))
    yield to_driver(AmongHits(np.array([finding.usual(inbox.joined(AmongHits).score)])))


def _offer(usual: float, most: int, inbox: Inbox[Reached]) -> Sends[Candidates | Remaining]:
    vertex, F, degree = inbox.one(Reached)
    yield send(0, Candidates(vertex, finding.likeness(F)).best(most))
    yield send(0, Remaining(finding.counts(F, degree, usual)))


def _gather(most: int, inbox: Inbox[Candidates | Remaining]) -> Sends[Candidates | Remaining]:
    yield to_driver(inbox.joined(Candidates).best(most))
    yield to_driver(Remaining(np.sum([each.counts for each in inbox.all(Remaining)], axis=0)))
