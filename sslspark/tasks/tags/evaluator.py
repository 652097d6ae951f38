"""How good a run's tags are."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from sslspark.prose import long_table, ranged
from sslspark.tasks.estimates.evaluator import EstimatesEvaluator, Skill, rows_judged
from sslspark.tasks.estimates.matching import match
from sslspark.tasks.evaluator import Headline, Promised
from sslspark.tasks.tags.certify import certificate
from sslspark.tasks.tags.output import TagsOutput
from sslspark.tasks.truth import Truth


class TagsEvaluator(EstimatesEvaluator):
    OUTPUT: ClassVar = TagsOutput
    HEADLINES: ClassVar = {
        "micro_f1": Headline("F1 of the tags", is_share=True),
        "accuracy": Headline("Rows exactly right", is_share=True),
    }
    PROMISED: ClassVar = Promised("predicted tags", "score", "tags")
    LUCK: ClassVar = 0.4

    def printed(self, figures: dict[str, Any], caveats: list[str]) -> Iterator[str]:
        yield f"micro F1 {ranged(figures, 'micro_f1')} on {rows_judged(figures)}"
        yield f"macro F1 {figures['macro_f1']:.1%}; ranges are 95% intervals"
        yield f"the whole list is right for {ranged(figures, 'accuracy')}"
        yield from caveats
        tags = [
            (r["label"], f"{r['rows']:,}", ranged(r, "precision"), ranged(r, "recall"))
            for r in sorted(figures["tags"], key=lambda row: row["f1"])
        ]
        yield from long_table(("tag", "rows", "precision", "recall"), tags)

    def certify(self, truth: Truth, accuracy: float, risk: float) -> dict[str, Any]:
        return certificate(match(self.OUTPUT, truth), accuracy, risk)

    def in_words(self, figures: Mapping[str, float]) -> str:
        return (
            f"{figures.get('precision', 0):.0%} of the predicted tags are right, and "
            f"{figures.get('recall', 0):.0%} of the true ones are found (micro-F1 "
            f"{figures['micro_f1']:.2f}). The whole list is right for {figures['accuracy']:.0%}."
        )

    def skill(self, figures: Mapping[str, float]) -> Skill:
        return Skill("micro-F1", figures["micro_f1"], figures.get("constant_f1", 0))
