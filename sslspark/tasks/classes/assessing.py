"""What the hidden labels say of a read-out, once it is fitted."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from sslspark.evidence.plan import Folds, Plan
from sslspark.evidence.rows import ScoredRows, Votes, is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import metrics
from sslspark.maths.arrays import NONE, Matrix, Vector, log, scramble, sigmoid, softmax
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.maths.decisions import KEPT, best_first
from sslspark.runtime.messages import stack, take
from sslspark.settings import ALPHA
from sslspark.store.format import Calibration, Confusion, HeldOut, Member
from sslspark.tasks.base import Figures, Scored
from sslspark.tasks.classes import copies
from sslspark.tasks.classes.output import Answers
from sslspark.tasks.classes.random_rows import Drawn, Judged
from sslspark.tasks.classes.readout import Readout

CONFUSIONS = 10
CLEAR = 0.9  # a row's first class has this chance, unless it lies on a border
QUANTILES = 100
FADING, LINKS = 0.08, 12  # of log lift in a hop, at the usual α and with so many edges a row


def assessed(
    readout: Readout,
    folds: Folds,
    open_world: bool,
    sample: ScoredRows,
    hidden: Scored,
    free: Scored,
) -> Readout:
    """With its figures, and what it keeps of hidden labels, contested copies and random rows."""
    chosen, reached = readout.blend, is_reached(hidden.scores[FAR])
    vertex, label, L = judged = readout.judged(sample, hidden)
    chances = softmax(chosen.power * L.astype(float))
    answers = _answers(readout, sample, hidden, reached)
    rows, has_witness = Judged.of(label, answers), _has_witness(sample, hidden.rows)[reached]
    noise = take(rows, has_witness).noise(chosen.noise, max(L.shape[1], 2))

    votes = sample.votes or Votes(*np.empty((4, 0), int))
    place = np.searchsorted(vertex, votes.vertex)
    place[np.r_[vertex, NONE][place] != votes.vertex] = NONE
    contested = copies.fit(votes, place, chances)
    agreement = float(contested.agreement.mean()) if contested else 1 - chosen.noise

    members = [
        Member(name, chosen.weights.get(name, 0.0), _accuracy(label, own[reached]))
        for name, own in readout.members(hidden.scores).items()
    ]
    is_enough, accuracy = len(label) >= LEAST_LABELS, _accuracy(label, L)
    found = Calibration(is_enough, len(label), chosen.power, min(noise, chosen.noise), agreement)
    others = _answers(readout, sample, free, chosen.reaches(free.scores))
    border = np.sum(others.chances[:, 0] < CLEAR).item() / max(len(others.order), 1)
    separation = _separation(sample.plan, free.scores[FAR])
    figures = Figures(
        calibration=structs.replace(found, border=border, separation=separation),
        blend=members,
        held_out_accuracy=accuracy,
        held_out=None if accuracy is None else _held_out(label, L),
    )

    each_drawn = np.repeat(np.arange(len(place)), votes.drawn)
    drawn, own = take(votes, each_drawn), place[each_drawn]
    is_judged = np.r_[~(open_world & answers.is_novel), False][own]
    random = take(rows, own[is_judged])._replace(label=drawn.label[is_judged])
    random = stack([random, _never_hidden(drawn, folds, readout.given)])
    typical = _typical(others.confidence[~(open_world & others.is_novel)], votes)
    return replace(
        readout,
        figures=figures,
        hidden=take(judged, has_witness),
        drawn=Drawn(random, typical),
        copies=contested,
    )


def _answers(readout: Readout, sample: ScoredRows, some: Scored, reached: Vector) -> Answers:
    """Before any random row has corrected their confidence."""
    L = readout.blend.power * readout.log_scores(some.scores)[reached].astype(float)
    order, chances = best_first(softmax(L), KEPT)
    novelty = sigmoid(readout.novelty(some.scores, sample.degree[some.rows])[reached])
    return Answers(order, chances, novelty, chances[:, 0] * (1 - novelty))


def _typical(confidence: Vector, votes: Votes) -> Vector:
    """Where labels fall on copies, a vertex may stand for many rows, and vertices say nothing."""
    has_copies = votes.rows.sum() > len(np.unique(votes.vertex[votes.rows > 0]))
    if has_copies or not len(confidence):
        return np.empty(0)
    return np.quantile(confidence, (np.arange(QUANTILES) + 0.5) / QUANTILES)


def _has_witness(sample: ScoredRows, rows: Vector | slice) -> Vector:
    """A class's labels may all be random, and so be hidden at once. That casts no doubt on them."""
    label, fold = sample.label[rows], sample.fold[rows]
    means = [sample.means[FAR, each] for each in (*range(fold.max(initial=NONE) + 1), NONE)]
    return np.array(means)[fold, label] > 0


def _separation(plan: Plan, lift: Matrix) -> float:
    """The median log ratio of a row's two best lifts, over what rows with no structure would give.

    On those, a label fades with each hop, and the rows are about n^(1/d) hops across.
    """
    if lift.shape[1] < 2 or not len(lift := lift[is_reached(lift)]):
        return 0.0
    second, first = log(np.partition(lift, -2)[:, -2:].astype(float)).T
    vertices, edges = plan.layout.vertices, plan.layout.edges
    across = vertices ** (1 / plan.dimensions) if plan.dimensions else 1
    sooner = max((1 - plan.method.alpha) / (1 - ALPHA), 1) * max(LINKS * vertices / edges, 1) ** 2
    return float(np.median(first - second) / (FADING * across * sooner))


def _never_hidden(drawn: Votes, folds: Folds, given: Vector) -> Judged:
    """Random rows that got a `?`, or are their class's only label: hidden, they would be missed.

    They count as often as the other labels are hidden.
    """
    share = 1 if folds.drawn_first else folds.hidden / folds.total
    is_counted = scramble(drawn.vertex) / 2.0**64 < share
    label = drawn.label[is_counted & ((drawn.label < 0) | (given[drawn.label.clip(0)] < 2))]
    return Judged.unpredicted(label)


def _accuracy(label: Vector, L: Matrix) -> float | None:
    is_telling = len(label) >= LEAST_LABELS and len(np.unique(label)) > 1
    return metrics.balanced_accuracy(label, L.argmax(1) == label)[0] if is_telling else None


def _held_out(label: Vector, L: Matrix) -> HeldOut:
    said = L.argmax(axis=1)
    accuracy, trials = metrics.balanced_accuracy(label, said == label)
    hits, hidden, _ = metrics.tallies(label, said, np.ones(len(label)), L.shape[1])
    judged = int(np.count_nonzero(hidden))
    pairs, counts = np.unique(np.c_[label, said][said != label], axis=0, return_counts=True)
    commonest = np.c_[pairs, counts][np.argsort(-counts, kind="stable")[:CONFUSIONS]]
    return HeldOut(
        interval=metrics.wilson(accuracy * trials, trials),
        chance=1 / judged,
        no_better_than_chance=bool(metrics.no_better_than_chance(accuracy, trials, judged)),
        by_class=[float(h / n) if n else None for h, n in zip(hits, hidden, strict=True)],
        confusions=[Confusion(*row) for row in commonest.tolist()],
    )
