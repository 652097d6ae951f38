"""From the sample to the rule that reads lift: class sizes, class weights, and novelty."""

from typing import NamedTuple

import numpy as np

from sslspark.evidence.rows import ScoredRows, is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import novelty, priors, sizes
from sslspark.maths.arrays import NONE, Matrix, Vector, groups, log, shares, sigmoid
from sslspark.tasks.classes.guesses import GUESSES, NEAR_GUESSES

FAINT_DEGREE = 1e-4  # of the median: the row is three times as far as its neighbours' k-th
SCARCE = 0.1  # of a typical class's guesses: a class with fewer is not raised to its equal
IN_PROPORTION = 3.3  # a class within this factor of the usual rows to a label
WEIGHING_SCORES = 2**20  # that the class weights are fitted on


class Assumed(NamedTuple):
    """What is known of the classes before any label is hidden."""

    priors: str | Vector = "auto"  # a rule's name, or known shares
    open_world: bool = False
    locally_scaled: bool = False  # the edges are, so a tiny degree marks an outlier

    @property
    def knows_shares(self) -> bool:
        return not isinstance(self.priors, str)

    @property
    def is_raw(self) -> bool:
        """The classes are not weighed, as in the papers."""
        return not self.knows_shares and self.priors == "none"


class Rule(NamedTuple):
    log_weights: Vector
    background: Vector
    size: Vector
    support: Vector  # with the next two, a novelty.Curve
    strange: Vector
    novel: Vector
    faint_degree: float
    supporter: str = FAR  # the source whose lift gives support
    guess_weights: Vector | None = None  # as `log_weights`, for the guesses

    def log_scores(self, lift: Matrix, floor: float = 0.0) -> Matrix:
        """With a `floor`, a row that little lift reaches has no opinion."""
        return log(lift + (self.background + floor).astype(lift.dtype)) + self.log_weights

    def of_member(self, name: str, scores: Matrix, floor: float | None) -> Matrix:
        """The log scores of a member that has this floor."""
        if floor is None:
            return scores
        if name in (GUESSES, NEAR_GUESSES):
            return log(scores + floor) + self.guess_weights
        return self.log_scores(scores, floor)

    def strangeness_and_novelty(self, lift: Matrix, degree: Vector) -> Matrix:
        """Both as log odds, from the supporter's lift."""
        curve = novelty.Curve(self.support, self.strange, self.novel)
        log_odds = curve.at(novelty.support(lift, self.size))
        return novelty.with_isolation(log_odds, degree, self.faint_degree)

    def strangeness(self, lift: Matrix, degree: Vector) -> Vector:
        return self.strangeness_and_novelty(lift, degree)[0]


def rows_for_each(size: Vector, label: Vector) -> Vector:
    """The share of the rows that each hidden label stands for."""
    return size[label] / np.bincount(label)[label]


def label_weights(size: Vector, label: Vector) -> Vector:
    """Equal, but for classes that have far more or fewer labels than their size would give them.

    A class that is hard to recognise looks too large, so a small difference would mislead.
    """
    if not len(label):
        return np.empty(0)
    ratio = np.log(rows_for_each(size, label))
    ratio -= ratio.mean()
    return worth(np.exp(ratio - ratio.clip(-np.log(IN_PROPORTION), np.log(IN_PROPORTION))))


def worth(weight: Vector) -> Vector:
    """Scaled to sum to Kish's effective sample size."""
    return weight * weight.sum() / (weight @ weight)


def fit_rule(assumed: Assumed, given: Vector, sample: ScoredRows) -> Rule:
    rule = _of_labels(assumed, given, sample)
    if (GUESSES, NONE) not in sample.means:
        return rule
    mass = sample.means[GUESSES, NONE]
    typical = mass @ shares(mass)
    rule = rule._replace(guess_weights=log(mass / (mass + SCARCE * typical)))
    if assumed.open_world or (given[mass > 0] > 0).all():
        return rule
    # Classes with no label have guesses, so rows far from every label need not be novel.
    size = shares(np.maximum(mass, SCARCE * typical))
    support, none = novelty.support(sample.lift(GUESSES), size), np.empty(0)
    curve = novelty.fit_curve(support, none, none, none, unseen=0, open_world=False)
    return rule._replace(supporter=GUESSES, size=size, **curve._asdict())


def _of_labels(assumed: Assumed, given: Vector, sample: ScoredRows) -> Rule:
    lift, fold, found = sample.lift(FAR), sample.fold, _class_sizes(given, sample)
    reached = is_reached(lift)
    curve = _novelty(assumed.open_world, given, found.share, sample, sample.is_free & reached)
    faint = FAINT_DEGREE * float(np.median(sample.degree)) if assumed.locally_scaled else 0.0
    rule = Rule(np.zeros(len(given)), np.zeros(len(given)), found.share, *curve, faint)

    if assumed.is_raw:
        return rule._replace(log_weights=log(sample.means[FAR, NONE]))
    drawn = np.flatnonzero(sample.is_drawn & reached)
    drawn = drawn[:: len(drawn) * len(given) // WEIGHING_SCORES + 1]
    if len(drawn) and len(given) > 1:
        weights = priors.class_weights(assumed.priors, shares(lift[drawn]), given)
        rule = rule._replace(log_weights=log(weights * (given > 0)))
    if assumed.knows_shares:
        known = sizes.Sizes(np.log(assumed.priors), np.zeros(len(given)))
        return rule._replace(background=priors.background(known, given))
    if assumed.priors != "auto" or len(given) == 1 or (fold == NONE).all() or not len(drawn):
        return rule

    rule = rule._replace(background=priors.background(found, given))
    is_known = sigmoid(-rule.strangeness(lift[drawn], sample.degree[drawn]))
    weight = is_known / len(drawn) * reached[sample.is_drawn].mean()
    # However small the classes look, every row that is not novel must fit in one.
    room = found._replace(log=found.log + max(0, np.log(weight.sum() / found.share.sum())))
    bias = priors.against_flooding(rule.log_scores(lift[drawn]), weight, room)
    return rule._replace(log_weights=rule.log_weights + bias)


def _class_sizes(given: Vector, sample: ScoredRows) -> sizes.Sizes:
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
    return sizes.class_sizes(rank, label, given)


def _novelty(
    open_world: bool, given: Vector, size: Vector, sample: ScoredRows, free: Vector
) -> novelty.Curve:
    hidden = np.flatnonzero(sample.fold != NONE)
    label, (own, rank) = sample.label[hidden], np.empty((2, len(hidden)))
    for each, these in groups(sample.fold[hidden]):
        support = novelty.support(sample.lift(FAR, each), size)
        own[these] = support[hidden[these]]
        rank[these] = sizes.ranks(support[free], own[these])
    weight = label_weights(size, label) * sizes.independence(given)[label]
    weight *= free.sum() / max(free.sum() + weight.sum(), 1)  # few rows make a rough ranking
    support = novelty.support(sample.lift(FAR), size)
    population, unseen = support[free] if free.any() else support, novelty.unseen_share(given)
    return novelty.fit_curve(population, own, rank, weight, unseen, open_world)
