"""How sure a row can be of the label that its copies were given.

Equal features need not mean equal classes: on a few discrete columns they often do not. So each
vertex has its own mix of classes, drawn from a Dirichlet distribution about what the run says with
that vertex's labels hidden. With n_c labels of class c among n, another copy is of that class
with chance

    (n_c + κ · base_c) / (n + κ)

The more often labelled copies disagree, the higher κ is found to be.
"""

from typing import NamedTuple

import numpy as np

from sslspark.evidence.rows import Votes
from sslspark.maths import calibration, novelty
from sslspark.maths.arrays import NONE, Matrix, Vector, logit, per_unit, shares, softmax
from sslspark.runtime.messages import take
from sslspark.store.format import Calibration, Top

CONCENTRATIONS = np.geomspace(0.01, 100, 25)
TRUSTS = np.linspace(0, 0.9, 7)  # of the base is the run's chances, and the rest the labels' shares


class Copies(NamedTuple):
    """Labelled vertices in order, the likeliest class of another row at each, and its chance."""

    vertex: Vector
    label: Vector
    agreement: Vector

    def known_to(self, top: Top) -> Top:
        place = np.searchsorted(self.vertex, top.key).clip(max=len(self.vertex) - 1)
        is_known = self.vertex[place] == top.key
        given = np.where(is_known, self.label[place], top.given).astype(np.int16)
        agreement = np.where(is_known, self.agreement[place], np.nan).astype(np.float32)
        return top._replace(given=given, agreement=agreement)


def fit(labels: Votes, place: Vector, held_out: Matrix) -> Copies | None:
    """Estimate κ, and each labelled vertex's mix of classes. None unless copies disagree.

    `held_out[place]` has a vertex's chances with its labels hidden, unless `place` is NONE.
    """
    labels, place = take(labels, labels.rows > 0), place[labels.rows > 0]
    vertex, first, row = np.unique(labels.vertex, return_index=True, return_inverse=True)
    if len(vertex) == len(row):
        return None
    from scipy.special import gammaln

    votes = np.zeros((len(vertex), held_out.shape[1]))
    votes[row, labels.label] = labels.rows
    share, count = shares(votes.sum(axis=0)), votes.sum(axis=1)
    chances = np.vstack([held_out, share])[place[first]]
    column, kappa = labels.label, CONCENTRATIONS[:, None, None]
    seen = kappa * (share[column] + TRUSTS[:, None] * (chances[row, column] - share[column]))
    fit = (gammaln(seen + votes[row, column]) - gammaln(seen)).sum(axis=2)
    fit += (gammaln(kappa) - gammaln(kappa + count)).sum(axis=2)
    posterior = softmax(fit.ravel()).reshape(fit.shape)
    concentration = np.exp(posterior.sum(axis=1) @ np.log(CONCENTRATIONS))
    base = share + posterior.sum(axis=0) @ TRUSTS * (chances - share)
    mix = shares(votes + concentration * base)
    return Copies(vertex, mix.argmax(axis=1), mix.max(axis=1))


def as_given(top: Top, found: Calibration) -> Top:
    """As unlabelled rows have it: a labelled vertex gets the scores of a copy of its label."""
    rows = np.flatnonzero(top.given != NONE)
    given, order = top.given[rows], top.order[rows]
    agreement = np.full(len(rows), np.nan) if top.agreement is None else top.agreement[rows]
    agreement = np.where(np.isnan(agreement), found.copies, agreement)

    order[:, -1] = np.where((order == given[:, None]).any(axis=1), order[:, -1], given)
    is_given = order == given[:, None]
    others = (calibration.chances(top.scores[rows], found.power) + 1e-9) * ~is_given
    others *= ((1 - agreement) * per_unit(others.sum(axis=1)))[:, None]
    chances = np.where(is_given, agreement[:, None], np.minimum(others, agreement[:, None]))
    place = np.lexsort((-chances, ~is_given))

    top = top._replace(order=top.order.copy(), scores=top.scores.copy())
    top.order[rows] = np.take_along_axis(order, place, axis=1)
    top.scores[rows] = shares(np.take_along_axis(chances, place, axis=1) ** (1 / found.power))
    if top.novelty is None:
        return top
    most = np.where(top.given == NONE, np.inf, logit(novelty.LEAST)).astype(np.float32)
    return top._replace(novelty=np.minimum(top.novelty, most))
