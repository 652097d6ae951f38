"""How good a run's tags or values are."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

from sslspark.store.format import RunManifest, ScoredManifest
from sslspark.tasks.estimates.matching import match
from sslspark.tasks.estimates.output import EstimatesOutput, Sums
from sslspark.tasks.evaluator import Evaluator
from sslspark.tasks.truth import Truth

LEAST_GAIN = 0.05  # of the way from one answer for all rows to no mistakes


class Skill(NamedTuple):
    """A figure that is 1 with no mistakes, and what to do if it is no better than a `constant`."""

    name: str
    score: float
    constant: float  # that of the best single answer for all rows
    fix: str = "Check the features and the labels' ids"


class EstimatesEvaluator(Evaluator):
    OUTPUT: ClassVar[type[EstimatesOutput]]
    LUCK: ClassVar[float]  # over the root of the rows: what noise may gain beside LEAST_GAIN

    @abstractmethod
    def in_words(self, figures: Mapping[str, float]) -> str:
        """The rest of a sentence that begins "On so many rows,"."""

    @abstractmethod
    def skill(self, figures: Mapping[str, float]) -> Skill: ...

    def evaluate(self, truth: Truth) -> dict[str, Any]:
        """Lines that were passed over are left out."""
        found, task = match(self.OUTPUT, truth), truth.run.task
        about = {"task": task, "blank": found.blanks, "looks_random": found.could_be_random}
        return about | found.output.measures(found.counts.one(Sums))

    def how_good(self, run: RunManifest) -> Iterator[str]:
        if not (found := run.on_random or run.on_hidden):
            yield "How good the predictions are is not known: there are too few labels."
            return
        rows = "random rows" if run.on_random else "labels, hidden in turn"
        yield f"On {found['rows']:,.0f} {rows}, {self.in_words(found)}"
        if not run.on_random:
            yield "That holds for the other rows only if labelled rows are like them."

    def faults(self, run: ScoredManifest) -> list[str]:
        if not (isinstance(run, RunManifest) and run.predicted):
            return []
        if not (found := run.on_random or run.on_hidden):
            return ["nothing shows that the run is better than chance. Label more rows"]
        name, score, constant, fix = self.skill(found)
        if score >= constant + (LEAST_GAIN + self.LUCK / found["rows"] ** 0.5) * (1 - constant):
            return []
        rows = f"{found['rows']:,.0f} {'random rows' if run.on_random else 'hidden labels'}"
        return [
            f"{name} is {score:.2f} on {rows}, which is hardly better than one answer for all rows "
            f"({constant:.2f}). {fix}"
        ]


def rows_judged(figures: dict[str, Any]) -> str:
    line = f"{figures['rows']:,} rows, {figures['unreached']:,} of them unreached"
    blanks = figures["blank"]
    return f"{line}, leaving out {blanks:,} that were passed over" if blanks else line
