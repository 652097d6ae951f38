"""How good a run's classes are."""

from collections.abc import Iterator
from typing import Any, ClassVar

from sslspark.prose import between, long_table, ranged
from sslspark.store.format import Accuracy, RunManifest, ScoredManifest
from sslspark.tasks.classes import certify, gate, measures
from sslspark.tasks.classes.comparing import compare
from sslspark.tasks.evaluator import Evaluator, Headline, passed_over
from sslspark.tasks.truth import Truth


class ClassesEvaluator(Evaluator):
    HEADLINES: ClassVar = {"accuracy": Headline("Accuracy", is_share=True)}

    def evaluate(self, truth: Truth) -> dict[str, Any]:
        return measures.figures(compare(truth))

    def printed(self, figures: dict[str, Any], caveats: list[str]) -> Iterator[str]:
        yield (
            f"accuracy {ranged(figures, 'accuracy')} on {figures['rows']:,} rows, "
            f"{figures['unreached']:,} of them unreached"
        )
        yield f"macro F1 {ranged(figures, 'macro_f1')}; ranges are 95% intervals"
        yield from passed_over(figures)
        yield from caveats
        levels = [
            (f">= {r['confidence']}", f"{r['rows']:,}", f"{r['share']:.1%}", ranged(r, "accuracy"))
            for r in figures["thresholds"]
        ]
        yield from long_table(("confidence", "rows", "share", "accuracy"), levels)
        classes = [
            (r["label"], f"{r['rows']:,}", ranged(r, "precision"), ranged(r, "recall"))
            for r in sorted(figures["classes"], key=lambda row: row["recall"] or 0)
        ]
        yield from long_table(("class", "rows", "precision", "recall"), classes)
        confusions = [
            (r["truth"], r["prediction"], f"{r['rows']:,}") for r in figures["confusions"]
        ]
        yield from long_table(("truth", "taken for", "rows"), confusions)
        shares = [(r["label"], between(r["share"], *r["interval"])) for r in figures["shares"]]
        yield from long_table(("class", "share of all rows"), shares)

    def certify(self, truth: Truth, accuracy: float, risk: float) -> dict[str, Any]:
        return certify.certificate(compare(truth), truth.run.calibration, accuracy, risk)

    def how_good(self, run: RunManifest) -> Iterator[str]:
        sure = f"{run.confidences[-1] / run.predicted:.0%}" if run.confidences else None
        if measured := run.accuracy:
            low, high = measured.interval
            yield (
                f"About {measured.estimate:.0%} of the predictions are right "
                f"({low:.0%} to {high:.0%}), judged on {measured.rows:,} random rows."
            )
            yield _basis(measured, is_hidden=measured.rows > run.test_labels + run.test_blanks)
            evidence = "Confidence is fitted to those rows."
        else:
            yield "How many predictions are right is not known: too few rows were drawn at random."
            if run.held_out:
                yield (
                    f"Hidden in turn, {run.held_out_accuracy:.0%} of a class's labels are found "
                    "again. That is the accuracy only if labelled rows are like the others."
                )
            evidence = (
                "That is the chance of being right only if labelled rows are like the others."
            )
            if not run.calibration.calibrated:
                evidence = (
                    "With so few labels, that only ranks them: it is no chance of being right."
                )
        if sure:
            yield f"{sure} of the predictions have a confidence of 0.9 or more. {evidence}"

    def faults(self, run: ScoredManifest) -> list[str]:
        return gate.faults(run)


def _basis(measured: Accuracy, is_hidden: bool) -> str:
    """What was counted, and what the estimate adds to that."""
    allowances = {
        f"about {measured.slips:.0%} of the labels that look like slips": measured.slips > 0,
        "the labels that were hidden to judge them": is_hidden,
    }
    if allowed := " and for ".join(what for what, applies in allowances.items() if applies):
        return (
            f"The run agrees with {measured.agreement:.0%} of their labels. The estimate allows "
            f"for {allowed}."
        )
    return "That takes their labels to be right: any mistake in them counts against the run."
