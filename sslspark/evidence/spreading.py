"""The first member: sources spread over the stored graph, as in the papers."""

from collections.abc import Sequence

from sslspark.evidence.layers import Spread
from sslspark.evidence.member import FAINT_LIFT, Member, TrainingSet, View
from sslspark.evidence.plan import Plan
from sslspark.field.problem import Method
from sslspark.field.sources import LABELS
from sslspark.maths.arrays import NONE, Matrix

FAR, NEAR = "spreading", "short spreading"
NEAR_REACH = 0.8, 8  # α, and rounds enough for two digits


class Spreading(Member[None]):
    """The folds may take a rougher method. Sources that are no labels need no folds."""

    reads = None

    def __init__(
        self,
        name: str,
        usual: float,
        method: Method,
        fold_method: Method | None = None,
        origin: int = LABELS,
    ) -> None:
        self.usual, self.floor = {name: usual}, FAINT_LIFT if method.rough else 0.0
        self.whole, self.fold_method = Spread(name, method, origin=origin), fold_method

    @classmethod
    def far(cls, plan: Plan, usual: float) -> "Spreading":
        """By the method that the user chose."""
        return cls(FAR, usual, plan.method, plan.fold_method)

    @classmethod
    def near(cls, plan: Plan, usual: float = 0.0) -> "Spreading":
        """Once labels are many, the usual α reaches too far."""
        return cls(NEAR, usual, plan.method.spreading(*NEAR_REACH))

    def spreads(self, folds: Sequence[int]) -> list[Spread]:
        if not folds or self.whole.origin != LABELS:
            return [self.whole]
        if self.fold_method:
            return [self.whole, self.whole._replace(method=self.fold_method, folds=folds)]
        return [self.whole._replace(folds=(NONE, *folds))]

    def fit(self, training: TrainingSet) -> None:
        """The solve has done that."""

    def scores(self, state: None, rows: View) -> dict[str, Matrix]:
        return {name: rows.lifts[name] for name in self.usual}
