"""`suggest --find`: the rows that are likeliest to be of one class."""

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
from sslspark.review import picks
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
    rows: float


def search(cut: Cut, wanted: int, count: int, runtime: Runtime, messages: Messages) -> Choice:
    """From Adjacency, and the placed labels and guesses."""
    operator = Operator.of(runtime, cut, messages)
    sources = runtime.step(partial(_sources, wanted), cut.layout.shards, messages)
    problem = Problem("find", cut.method, len(COLUMNS.column), system, _reached)
    ((solved, _),) = operator.solve([problem], operator.deliver(sources, Sources, Barred))
    usual = runtime.collect(runtime.step(_median, 1, solved)).one(AmongHits).score.item()
    offers = runtime.step(partial(_offer, usual, count), operator.count, solved)
    found = runtime.collect(runtime.step(partial(_gather, count), 1, offers))
    return Choice(found.one(Candidates).vertex.tolist(), {}, float(found.one(Remaining).rows))


def sources_of(labelled: Labelled, guessed: Vector, wanted: int) -> Sources:
    """`guessed` has the vertices that are guessed to be of the class. A label overrules that."""
    vertex, label = np.unique(np.array(labelled), axis=1)
    guessed = np.setdiff1d(guessed, vertex)
    label = np.r_[label, np.full(len(guessed), NONE)]
    return Sources.of(np.r_[vertex, guessed], *finding.sources(label, wanted))


def system(block: Range, sources: Sources) -> methods.System:
    return methods.spreading(block.degree, COLUMNS.targets(block.first, sources), finding.ALPHA)


def among_hits(F: Matrix, degree: Vector, sources: Sources, first: int) -> Vector:
    """Of a block that begins at vertex `first`."""
    hits = take(sources, sources.column == finding.HIT)
    return finding.among_hits(F[hits.vertex - first], degree[hits.vertex - first], hits.value)


def _sources(wanted: int, inbox: Inbox[Labelled | Skipped | Guess]) -> Sends[Sources | Barred]:
    none = np.empty(0, int)
    labelled = stack([Labelled(none, none), *inbox.all(Labelled)])
    guessed = [none, *(each.vertex[each.label == wanted] for each in inbox.all(Guess))]
    yield send(inbox.partition, sources_of(labelled, np.concatenate(guessed), wanted))
    yield from (
        send(inbox.partition, Barred(each.vertex)) for each in (labelled, *inbox.all(Skipped))
    )


def _reached(solution: Solution, inbox: Inbox[Sources | Barred]) -> Sends[Reached | AmongHits]:
    first, degree, G = solution
    F = finding.in_labels(G, degree)
    scores = among_hits(F, degree, Sources.read(inbox), first)
    yield send(0, AmongHits(scores[:: len(scores) // HITS_SEEN + 1]))
    free = np.delete(np.arange(len(F)), picks.barred(inbox) - first)
    yield send(inbox.partition, Reached(first + free, F[free], degree[free]))


def _median(inbox: Inbox[AmongHits]) -> Sends[AmongHits]:
    yield to_driver(AmongHits(np.array([finding.usual(inbox.joined(AmongHits).score)])))


def _offer(usual: float, most: int, inbox: Inbox[Reached]) -> Sends[Candidates | Remaining]:
    vertex, F, degree = inbox.one(Reached)
    yield send(0, Candidates(vertex, finding.likeness(F)).best(most))
    yield send(0, Remaining(finding.chances(F, degree, usual).sum()))


def _gather(most: int, inbox: Inbox[Candidates | Remaining]) -> Sends[Candidates | Remaining]:
    yield to_driver(inbox.joined(Candidates).best(most))
    yield to_driver(Remaining(sum(each.rows for each in inbox.all(Remaining))))
