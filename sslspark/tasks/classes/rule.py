"""What spreading's hidden labels say before any blend: each class's size, and what is novel."""

from typing import NamedTuple

import numpy as np

from sslspark.evidence.rows import ScoredRows, is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import novelty, priors, sizes
from sslspark.maths.arrays import NONE, Matrix, Vector, groups, log, shares
from sslspark.maths.sizes import Sizes
from sslspark.tasks.classes import guesses
from sslspark.tasks.classes.guesses import GUESSES, NEAR_GUESSES

FAINT_DEGREE = 1e-4  # of the median: the row is three times as far as its neighbours' k-th


class Assumed(NamedTuple):
    """What is known of the classes before any label is hidden."""

    priors: str | Vector = "auto"  # a rule's name, or known shares
    open_world: bool = False
    locally_scaled: bool = False  # the edges are, so a tiny degree marks an outlier

    @property
    def rule(self) -> str:
        """The name of the rule for class biases, or "known" for known shares."""
        return self.priors if isinstance(self.priors, str) else "known"


class Shrinking(NamedTuple):
    """For each class, lift becomes `trust` · lift + `rest`. A lift of 1 says nothing of a row."""

    trust: Vector
    rest: Vector

    def __call__(self, lift: Matrix, floor: float) -> Matrix:
        return lift * self.trust.astype(lift.dtype) + (self.rest + floor).astype(lift.dtype)


class Rule(NamedTuple):
    size: Sizes
    curve: novelty.Curve
    faint_degree: float
    of_labels: Shrinking
    of_guesses: Shrinking | None = None
    supporter: str = FAR  # the member whose lift gives support

    def log_scores(self, name: str, scores: Matrix, floor: float | None) -> Matrix:
        """Those of a member. With a `floor` they are lifts, and under it they say nothing."""
        if floor is None:
            return scores
        shrunk = self.of_guesses if name in (GUESSES, NEAR_GUESSES) else self.of_labels
        assert shrunk
        return log(shrunk(scores, floor))

    def novelty(self, lift: Matrix, degree: Vector) -> Vector:
        """As log odds, from the supporter's lift."""
        log_odds = self.curve.at(novelty.support(lift, self.size.share))
        return novelty.with_isolation(log_odds, degree, self.faint_degree)


def fit_rule(assumed: Assumed, given: Vector, sample: ScoredRows) -> Rule:
    size = _class_sizes(given, sample)
    curve = _novelty(assumed.open_world, given, size.share, sample)
    faint = FAINT_DEGREE * float(np.median(sample.degree)) if assumed.locally_scaled else 0.0
    background = np.zeros(len(given))
    if assumed.rule == "known":
        background = priors.background(Sizes(np.log(assumed.priors), background), given)
    elif assumed.rule == "auto" and len(given) > 1:
        background = priors.background(size, given)
    rule = Rule(size, curve, faint, Shrinking(1 / (1 + background), background / (1 + background)))
    return _with_guesses(rule, assumed, given, sample) if GUESSES in sample.layers else rule


def _with_guesses(rule: Rule, assumed: Assumed, given: Vector, sample: ScoredRows) -> Rule:
    """Guesses are no evidence against a labelled class that they seldom or never name."""
    vertices = sample.plan.layout.vertices
    count = sample.means[GUESSES, NONE] * vertices * np.sqrt(sample.degree).mean()
    trust = guesses.trust(count, given)
    rule = rule._replace(of_guesses=Shrinking(trust, (1 - trust) * (given > 0)))
    if given.max() > 1 if assumed.open_world else given[count > 0].all():
        return rule

    # Classes with no label have guesses, so rows far from every label need not be novel.
    size = Sizes(log(shares(count + given)), np.ones(len(given)))
    support, none = novelty.support(sample.lift(GUESSES), size.share), np.empty(0)
    # In an open world, all that tells where the classes end is the share of rows with a guess.
    guessed = np.full(2, min(count.sum() / guesses.UNCHECKED**2 / vertices, 1))
    curve = novelty.fit_curve(support, none, guessed, np.ones(2), 0, assumed.open_world)
    return rule._replace(size=size, curve=curve, supporter=GUESSES)


def _class_sizes(given: Vector, sample: ScoredRows) -> Sizes:
    fold, free = sample.fold, sample.is_free
    hidden = np.flatnonzero(fold != NONE)
    label, rank = sample.label[hidden], np.empty(len(hidden))
    for each, in_fold in groups(fold[hidden]):
        lift = sample.lift(FAR, each)
        population = np.ascontiguousarray(lift[free].T)
        for c, of_class in groups(label[in_fold]):
            these = in_fold[of_class]
            rank[these] = sizes.ranks(population[c], lift[hidden[these], c])
    # A label lifts its own row, so labelled rows are not ranked: half of a class's count as above.
    vertices = sample.plan.layout.vertices
    rank = (rank * (vertices - given.sum()) + given[label] / 2) / vertices
    return sizes.from_ranks(rank, label, len(given))


def _novelty(open_world: bool, given: Vector, size: Vector, sample: ScoredRows) -> novelty.Curve:
    lift, hidden = sample.lift(FAR), np.flatnonzero(sample.fold != NONE)
    free = sample.is_free & is_reached(lift)
    label, (own, rank) = sample.label[hidden], np.empty((2, len(hidden)))
    for each, these in groups(sample.fold[hidden]):
        support = novelty.support(sample.lift(FAR, each), size)
        own[these] = support[hidden[these]]
        rank[these] = sizes.ranks(support[free], own[these])
    population = novelty.support(lift[free] if free.any() else lift, size)
    unseen, curves = novelty.unseen_share(given), []
    # A label stands for its class's size, or if labels are random for as many rows as any other.
    # Sizes may be wrong, so a row is only as novel as both readings find it.
    for weight in _worth(size[label] / np.bincount(label)[label]), np.ones(len(label)):
        weight *= free.sum() / max(free.sum() + weight.sum(), 1)  # few rows make a rough ranking
        curves.append(novelty.fit_curve(population, own, rank, weight, unseen, open_world))
    return novelty.Curve(curves[0].support, np.minimum(*(each.log_odds for each in curves)))


def _worth(weight: Vector) -> Vector:
    """Scaled to sum to Kish's effective sample size."""
    return weight * weight.sum() / (weight @ weight or 1)
