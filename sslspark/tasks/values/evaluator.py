"""How good a run's values are."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from sslspark.prose import amount, ranged
from sslspark.tasks.estimates.evaluator import EstimatesEvaluator, Skill, rows_judged
from sslspark.tasks.evaluator import Headline
from sslspark.tasks.values.output import ValuesOutput

LOPSIDED = 3  # the root mean square error, in mean errors. Normal errors have 1.25


class ValuesEvaluator(EstimatesEvaluator):
    OUTPUT: ClassVar = ValuesOutput
    HEADLINES: ClassVar = {
        "r2": Headline("R²", is_share=False),
        "mae": Headline("Mean error", is_share=False),
        "coverage": Headline("Values within their range", is_share=True),
    }
    WHY_NO_PROMISE: ClassVar = (
        "a promise is that a share of the predictions is right, but a value is never exactly "
        "right. `low` and `high` bound each one, and `evaluate` says how often they hold."
    )
    LUCK: ClassVar = 1.0

    def printed(self, figures: dict[str, Any], caveats: list[str]) -> Iterator[str]:
        r2 = "-" if figures["r2"] is None else f"{figures['r2']:.3f}"
        yield f"R² {r2} on {rows_judged(figures)}"
        if figures["mae"] is not None:
            mae, low, high = map(amount, (figures["mae"], *figures["mae_interval"]))
            yield f"mean absolute error {mae} ({low} to {high}); ranges are 95% intervals"
            yield (
                f"`low` and `high` hold {ranged(figures, 'coverage')} of the true values, and are "
                f"{amount(figures['width'])} apart in the mean"
            )
        yield from caveats

    def in_words(self, figures: Mapping[str, float]) -> str:
        r2 = f" (R² {figures['r2']:.2f})" if "r2" in figures else ""
        return (
            f"a prediction is off by {amount(figures['mae'])} in the mean{r2}. The 90% intervals "
            f"are fitted to those, and are {amount(figures['width'])} wide in the mean."
        )

    def skill(self, figures: Mapping[str, float]) -> Skill:
        found = Skill("R²", figures.get("r2", 0), constant=0)
        if figures.get("rmse", 0) > LOPSIDED * figures.get("mae", 0):
            fix = "A few rows have most of the error, so look for a mistyped value among them"
            return found._replace(fix=fix)
        return found
