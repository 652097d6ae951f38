"""Weigh the members on held-out labels, calibrate their blend, and measure it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sslspark.maths import blend, calibration, metrics, priors
from sslspark.maths.arrays import Matrix, Vector, shares, sigmoid, softmax
from sslspark.maths.decisions import best_first
from sslspark.runtime.messages import take
from sslspark.solve import models
from sslspark.solve.blocks import NONE
from sslspark.solve.layers import FAR, GUESSES, NEAR_GUESSES, SOURCES, Layer, ScoredRows, is_reached
from sslspark.solve.models import Opinion
from sslspark.solve.plan import Folds, Plan
from sslspark.solve.rule import Rule, label_weights, rows_for_each, unlabelled, worth
from sslspark.store.format import Calibration, Confusion, HeldOut, Member

# Any other member must earn its place. Those of guesses are for a source that is always right.
USUAL_WEIGHTS = {FAR: 0.7, models.METRIC: 0.5, GUESSES: 1.0, NEAR_GUESSES: 0.05}
CONFUSIONS = 10
NEVER = -1e3  # the bias of a class that nothing speaks for


class Blend(NamedTuple):
    """The members that have a weight, a bias for each class, and the classes with only guesses."""

    weights: dict[str, float]
    bias: list[float]
    only_guessed: list[int]

    @property
    def sources(self) -> set[str]:
        """The layers that it reads."""
        return {FAR, *[GUESSES] * self.uses_guesses, *(self.weights.keys() & set(SOURCES))}

    @property
    def uses_guesses(self) -> bool:
        return bool(self.only_guessed or self.weights.keys() & {GUESSES, NEAR_GUESSES})

    def reaches(self, lifts: Mapping[str, Matrix]) -> Vector:
        return is_reached(lifts[FAR]) | (self.uses_guesses and is_reached(lifts[GUESSES]))

    def log_scores(self, members: Mapping[str, Matrix], strangeness: Vector) -> Matrix:
        """From the log scores of these members. Any that are missing give way to the others.

        The weights suit rows like the hidden labels. A row that is unlike them, by the log odds of
        its `strangeness`, goes back toward spreading, which holds up best far from any label.
        """
        names = [name for name in self.weights if name in members] or [FAR]
        weights = shares(np.array([self.weights.get(name, 1.0) for name in names]))
        L = blend.combine([members[name] for name in names], weights)
        if names != [FAR] and not self.uses_guesses:
            L = L + sigmoid(strangeness)[:, None] * (blend.tempered(members[FAR]) - L)
        if 0 < len(self.only_guessed) < len(self.bias):
            # Labels cannot speak of such a class, so the guesses set its odds against the best.
            only, guessed = np.isin(range(len(self.bias)), self.only_guessed), members[GUESSES]
            level = L[:, ~only].max(axis=1) - guessed[:, ~only].max(axis=1)
            L = np.where(only, guessed + level[:, None], L)
        return L + np.array(self.bias)


class Assessment(NamedTuple):
    """The blend that the held-out labels chose, and what they say of it."""

    blend: Blend
    members: list[Member]
    calibration: Calibration
    accuracy: float | None
    held_out: HeldOut | None


class Hidden(NamedTuple):
    """Hidden labels that another label reaches, with the blend's log scores for their rows."""

    vertex: Vector
    label: Vector
    log_scores: Matrix


class Unblended(NamedTuple):
    """The same, with each member's log scores."""

    vertex: Vector
    label: Vector
    members: dict[str, Matrix]
    strangeness: Vector

    @classmethod
    def of(cls, rule: Rule, rows: ScoredRows, fold: Vector, opinions: list[Opinion]) -> "Unblended":
        """Of the rows whose `fold` is not NONE."""
        lifts = {name: rows.held_out(name, fold) for name in rows.sources}
        members = graph_opinions(rule, lifts)
        for opinion in opinions:
            if opinion.fold != NONE:
                table = members.setdefault(str(opinion.name), np.empty(lifts[FAR].shape))
                table[fold[fold != NONE] == opinion.fold] = opinion.log_scores
        reached = is_reached(lifts[FAR])
        vertex, degree, label, _ = take(rows.roster, np.flatnonzero(fold != NONE)[reached])
        strangeness = rule.strangeness(lifts[rule.supporter][reached], degree)
        return cls(vertex, label, {name: L[reached] for name, L in members.items()}, strangeness)

    def blended(self, chosen: Blend) -> Hidden:
        L = chosen.log_scores(self.members, self.strangeness)
        return Hidden(self.vertex, self.label, L.astype(np.float32))


def graph_opinions(rule: Rule, lifts: Mapping[str, Matrix]) -> dict[str, Matrix]:
    return {source: rule.opinion(source, lift) for source, lift in lifts.items()}


def assess(
    plan: Plan,
    folds: Folds,
    given: Vector,
    rule: Rule,
    sample: ScoredRows,
    opinions: list[Opinion],
    belief: float,
) -> tuple[Assessment, Hidden]:
    """`belief` is that in the best source of guesses."""
    unblended = Unblended.of(rule, sample, folds.of(sample.roster.deal), opinions)
    label, members = unblended.label, unblended.members
    weight, is_enough = label_weights(rule.size, label), len(label) >= calibration.LEAST_LABELS

    usual = {name: USUAL_WEIGHTS.get(name, 0.0) for name in members}
    usual |= {name: belief * usual[name] for name in (GUESSES, NEAR_GUESSES) if name in usual}
    if is_enough and len(members) > 1:
        # Half way between counting each label once and each class by its size.
        counted = worth(np.sqrt(rows_for_each(rule.size, label)))
        centre = np.array([*usual.values()])
        weights = blend.fit_weights([*members.values()], label, counted, centre)
    else:
        usual[FAR] *= given.any()
        weights = shares(np.array([usual[name] * (name in SOURCES) for name in usual]))
    by_name = dict(zip(members, weights.tolist(), strict=True))
    is_guessed = sample.means.get(Layer(GUESSES), 0 * given) > 0
    chosen = Blend(
        weights={name: w for name, w in by_name.items() if w},
        bias=np.where((given > 0) | is_guessed, 0, NEVER).tolist(),
        only_guessed=np.flatnonzero(is_guessed & (given == 0)).tolist(),
    )
    if plan.knows_shares:
        chosen = _matched(plan, given, rule, chosen, sample, opinions)

    def accuracy(L: Matrix) -> float | None:
        is_telling = is_enough and len(np.unique(label)) > 1
        return metrics.balanced_accuracy(label, L.argmax(1) == label)[0] if is_telling else None

    listed = [Member(name, w, accuracy(members[name])) for name, w in by_name.items()]
    hidden = unblended.blended(chosen)
    if not is_enough:
        return Assessment(chosen, listed, Calibration(False, len(label), 1.0), None, None), hidden
    L = hidden.log_scores
    order, top = best_first(softmax(L))
    calibrator = calibration.fit(top, order[:, 0] == label, weight)
    held_out = None if accuracy(L) is None else _held_out(label, L.argmax(axis=1), len(given))
    calibrated = Calibration(True, len(label), *calibrator)
    return Assessment(chosen, listed, calibrated, accuracy(L), held_out), hidden


def _matched(
    plan: Plan,
    given: Vector,
    rule: Rule,
    chosen: Blend,
    sample: ScoredRows,
    opinions: list[Opinion],
) -> Blend:
    """With the biases that make the predicted shares, given labels and all, the known ones."""
    free = unlabelled(plan, sample)
    lifts = {name: sample.lift(name)[free] for name in sample.sources}
    members = graph_opinions(rule, lifts)
    members |= {str(each.name): each.log_scores for each in opinions if each.fold == NONE}
    counted = chosen.reaches(lifts)
    strangeness = rule.strangeness(lifts[FAR], sample.roster.degree[free])
    if plan.open_world:
        counted &= strangeness <= 0
    if counted.sum() < 2:
        return chosen
    rows = given.sum() + counted.mean() * (plan.job.layout.vertices - given.sum())
    wanted = shares(np.maximum(plan.priors * rows - given, 0) * (np.array(chosen.bias) > NEVER))
    bias = priors.matching_biases(chosen.log_scores(members, strangeness)[counted], wanted)
    return chosen._replace(bias=(chosen.bias + bias).tolist())


def _held_out(label: Vector, said: Vector, classes: int) -> HeldOut:
    accuracy, trials = metrics.balanced_accuracy(label, said == label)
    hits, hidden, _ = metrics.tallies(label, said, np.ones(len(label)), classes)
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
