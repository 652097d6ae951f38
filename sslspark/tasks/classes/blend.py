"""Weigh the members on held-out labels, and measure their blend there."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sslspark.evidence.rows import is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import blend, metrics
from sslspark.maths.arrays import Matrix, Vector, shares, sigmoid
from sslspark.store.format import Confusion, HeldOut
from sslspark.tasks.classes.guesses import GUESSES, NEAR_GUESSES

CONFUSIONS = 10
NEVER = -1e3  # the bias of a class that nothing speaks for


class Blend(NamedTuple):
    """The members that have a weight, a bias for each class, and the classes with only guesses."""

    weights: dict[str, float]
    bias: list[float]
    only_guessed: list[int]

    @property
    def uses(self) -> set[str]:
        """The members' scores that it reads."""
        return {FAR, *[GUESSES] * self.uses_guesses, *self.weights}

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


def held_out_figures(label: Vector, said: Vector, classes: int) -> HeldOut:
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
