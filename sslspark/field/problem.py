"""What the operator is asked to solve, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sslspark.field.sources import Sources
from sslspark.maths import solvers
from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.methods import ROW_SUMS, System
from sslspark.runtime.messages import Inbox, Message
from sslspark.settings import SolveSettings

LEAST_PATIENCE, LEAST_PATIENCE_WITHOUT_MOMENTUM = 16, 500


@dataclass(frozen=True)
class Method:
    """One of the papers' systems, as `METHODS` names it, and when its solve stops."""

    system: str
    alpha: float
    tolerance: float
    max_rounds: int
    rough: bool = False  # to be cut short at `max_rounds` is then no error

    @classmethod
    def of(cls, settings: SolveSettings) -> "Method":
        return cls(settings.system, settings.damping, settings.tolerance, settings.max_rounds)

    def spreading(self, alpha: float, rounds: int | None = None) -> "Method":
        """To the same tolerance, or roughly in so many rounds."""
        method = replace(self, system="spreading", alpha=alpha)
        return replace(method, max_rounds=rounds, rough=True) if rounds else method

    @property
    def momentum(self) -> bool:
        """Spreading is damped, which allows it. The others take conjugate gradients."""
        return self.system == "spreading"

    @property
    def patience(self) -> int:
        """Rounds in which the change must halve. Conjugate gradients may rest for long."""
        if self.momentum:
            return max(solvers.rounds_to_gain(self.alpha, 100), LEAST_PATIENCE)
        return max(self.max_rounds // 2, LEAST_PATIENCE_WITHOUT_MOMENTUM)


class Range(NamedTuple):
    """A block's first vertex, and its vertices' degrees in units of the graph's largest."""

    first: int
    degree: Vector


class Solution(NamedTuple):
    """A block's rows of G = D^-½ F."""

    first: int
    degree: Vector
    G: Matrix


@dataclass(frozen=True)
class Problem:
    """G = gain · P G + B, for so many columns.

    `system` gives a block's share of the equations, from its Sources. `finish` is the step that
    reads a block's solution, with any of the block's other messages that it names.
    """

    name: str
    method: Method
    columns: int
    system: Callable[[Range, Sources], System]
    finish: Callable[[Solution, Inbox], Iterable[Message]]
    of_shares: bool = False  # no source is negative, and those of a labelled row sum to 1
    start_rounds: int = 0  # if it begins from a Start: the most that it may take from there
    dtype: type = np.float32  # at the least: the operator may need float64

    @property
    def row_sum(self) -> tuple[float, float] | None:
        """The least and the most that a row of the solution can sum to, where that is known."""
        is_known = self.of_shares and not self.method.rough
        return ROW_SUMS.get(self.method.system) if is_known else None


@dataclass(frozen=True)
class Convergence:
    """The largest change in each round, and each column's mean over the graph."""

    changes: list[float]
    means: list[float]
    faint: int  # rows whose scores are too small to hold their digits
