"""The read-out for classes: a rule for lifts, the members' blend, and its calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sslspark.evidence.rows import ScoredRows, is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import blend, calibration, metrics, novelty, priors
from sslspark.maths.arrays import NONE, Matrix, Vector, shares, softmax
from sslspark.maths.decisions import best_first
from sslspark.runtime.messages import take
from sslspark.store.format import Calibration, Member
from sslspark.tasks.base import Figures, Scored
from sslspark.tasks.classes.blend import NEVER, Blend, held_out_figures
from sslspark.tasks.classes.guesses import GUESSES
from sslspark.tasks.classes.rule import Assumed, Rule, label_weights, rows_for_each, worth

FRINGE = 0.05  # of the reached rows: those with least support, where a new kind would show
MOST_FRINGE = 0.055  # three standard errors above that, on a full sample


class Hidden(NamedTuple):
    """Hidden labels that another label reaches, with the blend's log scores for their rows."""

    vertex: Vector
    label: Vector
    log_scores: Matrix


@dataclass(frozen=True)
class Readout:
    """A change to these fields, at any depth, needs a new FINDINGS_VERSION."""

    rule: Rule
    floors: dict[str, float | None]  # each member's
    blend: Blend
    figures: Figures = field(default_factory=Figures)
    hidden: Hidden | None = None  # in the sample, by their vertices when this was fitted
    fringe_support: float = np.inf  # that the rows of the fringe are under

    def members(self, scores: Mapping[str, Matrix]) -> dict[str, Matrix]:
        """Each one's log scores."""
        return {n: self.rule.of_member(n, scores[n], self.floors[n]) for n in scores}

    def log_scores(self, scores: Mapping[str, Matrix], degree: Vector) -> tuple[Matrix, Matrix]:
        """The blend's, and each row's strangeness and novelty."""
        unlike = self.rule.strangeness_and_novelty(scores[self.rule.supporter], degree)
        return self.blend.log_scores(self.members(scores), unlike[0]), unlike

    def judged(self, rows: ScoredRows, hidden: Scored) -> Hidden:
        L, _ = self.log_scores(hidden.scores, rows.degree[hidden.rows])
        found = Hidden(rows.vertex[hidden.rows], rows.label[hidden.rows], L.astype(np.float32))
        return take(found, is_reached(hidden.scores[FAR]))

    def holds_for(self, sample: ScoredRows) -> bool:
        """Whether the labels reach the rows as well as they did."""
        support = _support(self.rule, sample)
        return bool(np.sum(support < self.fringe_support) <= MOST_FRINGE * len(support))


def fit(
    first: Readout,
    assumed: Assumed,
    given: Vector,
    usual: dict[str, float],
    sample: ScoredRows,
    hidden: Scored,
    asked: Scored,
) -> Readout:
    """`given` counts each class's labels, and `usual` has each member's usual weight."""
    reached = is_reached(hidden.scores[FAR])
    label = sample.label[hidden.rows][reached]
    members = {name: L[reached] for name, L in first.members(hidden.scores).items()}
    weights = _weights(first, given, usual, label, members)
    is_guessed = sample.means.get((GUESSES, NONE), 0 * given) > 0
    chosen = Blend(
        weights={name: w for name, w in weights.items() if w},
        bias=np.where((given > 0) | is_guessed, 0, NEVER).tolist(),
        only_guessed=np.flatnonzero(is_guessed & (given == 0)).tolist(),
    )
    readout = replace(first, blend=chosen)
    if assumed.knows_shares:
        readout = _matched(readout, assumed, given, sample, asked)

    judged, support = readout.judged(sample, hidden), _support(first.rule, sample)
    listed = [Member(name, w, _accuracy(label, members[name])) for name, w in weights.items()]
    return replace(
        readout,
        figures=_figures(first.rule, judged, listed),
        hidden=judged,
        fringe_support=float(np.quantile(support, FRINGE)) if len(support) else np.inf,
    )


def _weights(
    first: Readout,
    given: Vector,
    usual: dict[str, float],
    label: Vector,
    members: dict[str, Matrix],
) -> dict[str, float]:
    centre = np.array([usual[name] for name in members])
    if len(label) >= calibration.LEAST_LABELS and len(members) > 1:
        # Half way between counting each label once and each class by its size.
        counted = worth(np.sqrt(rows_for_each(first.rule.size, label)))
        weights = blend.fit_weights([*members.values()], label, counted, centre)
    else:
        centre[0] *= given.any()
        weights = shares(centre * [name == FAR or GUESSES in name for name in members])
    return dict(zip(members, weights.tolist(), strict=True))


def _matched(
    readout: Readout, assumed: Assumed, given: Vector, sample: ScoredRows, free: Scored
) -> Readout:
    """With the biases that make the predicted shares, given labels and all, the known ones."""
    chosen = readout.blend
    L, (strangeness, _) = readout.log_scores(free.scores, sample.degree[free.rows])
    counted = chosen.reaches(free.scores)
    if assumed.open_world:
        counted &= strangeness <= 0
    if counted.sum() < 2:
        return readout
    rows = given.sum() + counted.mean() * (sample.plan.layout.vertices - given.sum())
    wanted = shares(np.maximum(assumed.priors * rows - given, 0) * (np.array(chosen.bias) > NEVER))
    bias = chosen.bias + priors.matching_biases(L[counted], wanted)
    return replace(readout, blend=chosen._replace(bias=bias.tolist()))


def _accuracy(label: Vector, L: Matrix) -> float | None:
    is_telling = len(label) >= calibration.LEAST_LABELS and len(np.unique(label)) > 1
    return metrics.balanced_accuracy(label, L.argmax(1) == label)[0] if is_telling else None


def _figures(rule: Rule, hidden: Hidden, members: list[Member]) -> Figures:
    _, label, L = hidden
    if len(label) < calibration.LEAST_LABELS:
        return Figures(calibration=Calibration(False, len(label), 1.0), blend=members)
    order, top = best_first(softmax(L))
    calibrator = calibration.fit(top, order[:, 0] == label, label_weights(rule.size, label))
    accuracy = _accuracy(label, L)
    return Figures(
        calibration=Calibration(True, len(label), *calibrator),
        blend=members,
        held_out_accuracy=accuracy,
        held_out=None if accuracy is None else held_out_figures(label, L.argmax(1), L.shape[1]),
    )


def _support(rule: Rule, sample: ScoredRows) -> Vector:
    lift = sample.lift(FAR)
    return novelty.support(lift[sample.is_free & is_reached(lift)], rule.size)
