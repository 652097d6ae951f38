"""The read-out for classes: each row's scores are softmax(Σ weightₘ Lₘ + bias).

Hidden labels give the weights, and the power that makes chances of the scores. The bias follows
from each class's share of the rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sslspark.evidence.rows import ScoredRows, is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import blend, novelty, priors, suspicion
from sslspark.maths.arrays import NONE, Matrix, Vector, log, shares
from sslspark.maths.calibration import LEAST_LABELS
from sslspark.runtime.messages import take
from sslspark.tasks.base import Figures, Scored
from sslspark.tasks.classes.blend import NEVER, Blend
from sslspark.tasks.classes.copies import Copies
from sslspark.tasks.classes.guesses import GUESSES
from sslspark.tasks.classes.random_rows import Drawn
from sslspark.tasks.classes.rule import Assumed, Rule

FRINGE = 0.05  # of the reached rows: those with least support, where a new kind would show


class Hidden(NamedTuple):
    """Hidden labels that another label reaches, with the blend's log scores for their rows."""

    vertex: Vector
    label: Vector
    log_scores: Matrix


@dataclass(frozen=True)
class Readout:
    """A change to these fields, at any depth, needs a new FITTED_VERSION."""

    given: Vector  # counts each class's labels
    rule: Rule
    floors: dict[str, float | None]  # each member's
    blend: Blend
    figures: Figures = field(default_factory=Figures)
    hidden: Hidden | None = None  # in the sample, by their vertices when this was fitted
    drawn: Drawn | None = None  # those of them that were drawn at random
    copies: Copies | None = None
    fringe_support: float = np.inf  # that the rows of the fringe are under

    def members(self, scores: Mapping[str, Matrix]) -> dict[str, Matrix]:
        """Each one's log scores. Spreading alone keeps them as the papers have them."""
        members = {n: self.rule.log_scores(n, scores[n], self.floors[n]) for n in scores}
        if len(self.floors) == 1:
            return members
        return {name: blend.tempered(L) for name, L in members.items()}

    def log_scores(self, scores: Mapping[str, Matrix]) -> Matrix:
        used = {name: scores[name] for name in scores if name in self.blend.uses}
        return self.blend.log_scores(self.members(used))

    def novelty(self, scores: Mapping[str, Matrix], degree: Vector) -> Vector:
        return self.rule.novelty(scores[self.rule.supporter], degree)

    def judged(self, rows: ScoredRows, hidden: Scored) -> Hidden:
        L = self.log_scores(hidden.scores).astype(np.float32)
        found = Hidden(rows.vertex[hidden.rows], rows.label[hidden.rows], L)
        return take(found, is_reached(hidden.scores[FAR]))

    def verdicts(self, hidden: Hidden) -> suspicion.Verdicts:
        """Among labelled rows, each class is as likely as its share of the labels."""
        L = self.blend.power * (hidden.log_scores - self.blend.bias) + log(1.0 * self.given)
        return suspicion.judge(hidden.vertex, hidden.label, L)

    def _support(self, sample: ScoredRows) -> Vector:
        """Of the unlabelled rows that a label reaches."""
        lift = sample.lift(FAR)
        return novelty.support(lift[sample.is_free & is_reached(lift)], self.rule.size.share)

    def with_fringe(self, sample: ScoredRows) -> "Readout":
        support = self._support(sample)
        fringe = float(np.quantile(support, FRINGE)) if len(support) else np.inf
        return replace(self, fringe_support=fringe)

    def holds_for(self, sample: ScoredRows) -> bool:
        """Whether the labels reach the rows as well as they did, within four standard errors."""
        if self.copies:  # whose vertices have moved
            return False
        support = self._support(sample)
        expected = FRINGE * len(support)
        return bool(np.sum(support < self.fringe_support) <= expected + 4 * np.sqrt(expected))


def weighed(
    readout: Readout, usual: Mapping[str, float], sample: ScoredRows, hidden: Scored
) -> Readout:
    """With the members' weights, and as yet no bias."""
    given, reached = readout.given, is_reached(hidden.scores[FAR])
    label, members = sample.label[hidden.rows][reached], readout.members(hidden.scores)
    centre = np.array([usual[name] for name in members])
    if len(label) >= LEAST_LABELS:
        found = blend.fit(
            [L[reached] for L in members.values()], label, shares(given + 0.5), centre
        )
    else:
        centre[0] *= given.any()
        found = blend.Weighing(shares(centre * [name in sample.layers for name in members]))
    weights = {name: w for name, w in zip(members, found.weights.tolist(), strict=True) if w}
    is_guessed = sample.means.get((GUESSES, NONE), 0 * given) > 0
    bias = np.where((given > 0) | is_guessed, 0, NEVER)
    return replace(readout, blend=Blend(weights, bias, is_guessed & (given == 0), *found[1:]))


def biased(
    readout: Readout, assumed: Assumed, sample: ScoredRows, hidden: Scored, free: Scored
) -> Readout:
    """With each class's bias, by the rule that `--priors` names."""
    chosen, given, judged = readout.blend, readout.given, readout.judged(sample, hidden)
    if assumed.rule == "auto":
        bias = _estimated(readout, judged, free)
    elif assumed.rule == "known":
        bias = _matched(readout, assumed, sample, free)
    else:
        weights = {"none": sample.means[FAR, NONE], "labels": shares(1.0 * given)}
        bias = log(weights.get(assumed.rule, np.ones(len(given))))
        if len(judged.label) >= LEAST_LABELS:  # such a bias is no prior, so the power must suit it
            L, even = judged.log_scores + bias, shares(np.ones(len(given)))
            chosen = chosen._replace(power=blend.fit([L], judged.label, even, np.ones(1)).power)
    return replace(readout, blend=chosen._replace(bias=chosen.bias + bias))


def _estimated(readout: Readout, hidden: Hidden, free: Scored) -> Vector:
    chosen, given = readout.blend, readout.given
    L = chosen.power * readout.log_scores(free.scores)[chosen.reaches(free.scores)]
    if len(L) < 2 or len(given) == 1 or not len(hidden.label):  # then nothing tells the shares
        return np.zeros(len(given))
    L, random = L.astype(np.float32), 0.0
    if len(hidden.label) >= LEAST_LABELS:
        random = priors.randomness(L, chosen.power * hidden.log_scores, hidden.label, given)
    bias = priors.estimated_bias(L, given, random)
    lowered = priors.without_flooding(L, bias, readout.rule.size, chosen.power)
    bias = random * bias + (1 - random) * lowered
    return (bias - bias.max()) / chosen.power


def _matched(readout: Readout, assumed: Assumed, sample: ScoredRows, free: Scored) -> Vector:
    """The biases that make the predicted shares, given labels and all, the known ones."""
    chosen, given = readout.blend, readout.given
    counted, prior = chosen.reaches(free.scores), np.log(assumed.priors) / chosen.power
    if assumed.open_world:
        counted &= readout.novelty(free.scores, sample.degree[free.rows]) <= 0
    if counted.sum() < 2:
        return prior
    rows = given.sum() + counted.mean() * (sample.plan.layout.vertices - given.sum())
    wanted = shares(np.maximum(assumed.priors * rows - given, 0) * (chosen.bias > NEVER))
    return prior + priors.matching_biases(readout.log_scores(free.scores)[counted] + prior, wanted)
