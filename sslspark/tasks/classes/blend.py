"""The members' weighted sum, and a bias for each class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sslspark.evidence.rows import is_reached
from sslspark.evidence.spreading import FAR
from sslspark.maths import blend
from sslspark.maths.arrays import Matrix, Vector, shares
from sslspark.tasks.classes.guesses import GUESSES, NEAR_GUESSES

NEVER = -1e3  # the bias of a class that nothing speaks for


class Blend(NamedTuple):
    """Its scores are a softmax, and to raise them to `power` makes chances of them."""

    weights: dict[str, float]  # those above 0
    bias: Vector
    only_guessed: Vector  # flags the classes that have guesses and no label
    power: float = 1.0
    noise: float = blend.USUAL_NOISE  # the share of the labels that are wrong

    @property
    def uses(self) -> set[str]:
        """The members' scores that it reads."""
        return {FAR, *[GUESSES] * self.uses_guesses, *self.weights}

    @property
    def uses_guesses(self) -> bool:
        return bool(self.only_guessed.any() or self.weights.keys() & {GUESSES, NEAR_GUESSES})

    def reaches(self, lifts: Mapping[str, Matrix]) -> Vector:
        return is_reached(lifts[FAR]) | (self.uses_guesses and is_reached(lifts[GUESSES]))

    def log_scores(self, members: Mapping[str, Matrix]) -> Matrix:
        """From the log scores of these members. Any that are missing give way to the others."""
        names = [name for name in self.weights if name in members] or [FAR]
        weights = shares(np.array([self.weights.get(name, 1.0) for name in names]))
        L = blend.combine([members[name] for name in names], weights)
        if (only := self.only_guessed).any() and not only.all():
            # Labels cannot speak of such a class, so the guesses set its odds against the best.
            guessed = members[GUESSES]
            level = L[:, ~only].max(axis=1) - guessed[:, ~only].max(axis=1)
            L = np.where(only, guessed + level[:, None], L)
        return L + self.bias.astype(L.dtype)
