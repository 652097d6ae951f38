"""What the hidden labels say of a read-out, once it is fitted."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from sslspark.evidence.plan import Folds
from sslspark.evidence.rows import ScoredRows, Votes, is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import metrics
from sslspark.maths.arrays import NONE, Matrix, Vector, scramble, sigmoid, softmax
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.runtime.messages import stack, take
from sslspark.store.format import Calibration, Confusion, HeldOut, Member
from sslspark.tasks.base import Figures, Scored
from sslspark.tasks.classes import copies
from sslspark.tasks.classes.random_rows import Judged
from sslspark.tasks.classes.readout import Readout

CONFUSIONS = 10
CLEAR = 0.9  # a row's first class has this chance, unless it lies on a border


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
    novelty = sigmoid(readout.novelty(hidden.scores, sample.degree[hidden.rows])[reached])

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
    found = Calibration(is_enough, len(label), chosen.power, chosen.noise, agreement)
    figures = Figures(
        calibration=structs.replace(found, border=_border(readout, free)),
        blend=members,
        held_out_accuracy=accuracy,
        held_out=None if accuracy is None else _held_out(label, L),
    )
    rows = np.repeat(np.arange(len(place)), votes.drawn)
    own = place[rows][place[rows] != NONE]
    confidence = chances[own].max(axis=1) * (1 - novelty[own])
    drawn = Judged(votes.label[rows][place[rows] != NONE], L[own].argmax(axis=1), confidence)
    drawn = take(drawn, ~(open_world & (novelty[own] > 0.5)))
    drawn = stack([drawn, _never_hidden(take(votes, rows), folds, readout.given)])
    judged = take(judged, _has_witness(sample, hidden.rows)[reached])
    return replace(readout, figures=figures, hidden=judged, drawn=drawn, copies=contested)


def _has_witness(sample: ScoredRows, rows: Vector | slice) -> Vector:
    """A class's labels may all be random, and so be hidden at once. That casts no doubt on them."""
    label, fold = sample.label[rows], sample.fold[rows]
    means = [sample.means[FAR, each] for each in (*range(fold.max(initial=NONE) + 1), NONE)]
    return np.array(means)[fold, label] > 0


def _border(readout: Readout, free: Scored) -> float:
    L = readout.log_scores(free.scores)[readout.blend.reaches(free.scores)]
    return np.sum(softmax(readout.blend.power * L).max(axis=1) < CLEAR).item() / max(len(L), 1)


def _never_hidden(drawn: Votes, folds: Folds, given: Vector) -> Judged:
    """Random rows that got a `?`, or are their class's only label: hidden, they would be missed.

    They count as often as the other labels are hidden.
    """
    share = 1 if folds.drawn_first else folds.hidden / folds.total
    is_counted = scramble(drawn.vertex) / 2.0**64 < share
    label = drawn.label[is_counted & ((drawn.label < 0) | (given[drawn.label.clip(0)] < 2))]
    return Judged(label, np.full(len(label), NONE), np.full(len(label), np.nan))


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
