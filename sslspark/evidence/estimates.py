"""Members that estimate each row's Y itself, whatever its columns stand for."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeAlias

import numpy as np

from sslspark.evidence.member import FAINT_LIFT, Member, State, View
from sslspark.maths.arrays import Matrix, Vector, per_unit

Link: TypeAlias = Callable[[Matrix, Vector], Matrix]  # from estimates and Y's means to scores


def log_lift(estimates: Matrix, means: Vector) -> Matrix:
    """For columns of 0 and 1: about log p(x | column) / p(x), and never so low as to veto one."""
    return np.log(estimates.clip(0, 1) * per_unit(means) + FAINT_LIFT).astype(np.float32)


class Estimator(Member[State]):
    """Its state has the `means` of the Y that it was fitted to. The task chooses the `link`."""

    NAME: ClassVar[str]

    def __init__(self, usual: float, link: Link) -> None:
        self.usual, self.link = {self.NAME: usual}, link

    @abstractmethod
    def estimates(self, state: State, Z: Matrix) -> Matrix: ...

    def scores(self, state: State, rows: View) -> dict[str, Matrix]:
        return {self.NAME: self.link(self.estimates(state, rows.Z), state.means)}  # type: ignore[attr-defined]
