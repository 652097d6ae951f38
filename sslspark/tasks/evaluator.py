"""The interface by which a task's answers are measured, and by which a command says how good."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from math import ceil
from typing import Any, ClassVar, NamedTuple

from sslspark.errors import InputError
from sslspark.store.format import RunManifest, ScoredManifest
from sslspark.tasks.truth import Truth

ROUNDED_TO = 50  # rows, in the size of a sample that would do
SIZES = "needed", "enough"  # of a sample that is likely to do, and of one that is nearly sure to
NO_PROMISE: dict[str, Any] = {"threshold": None, "rows": 0, "share": 0.0} | dict.fromkeys(SIZES)


class Headline(NamedTuple):
    """What a page calls a figure."""

    name: str
    is_share: bool


class Promised(NamedTuple):
    """A promise's words for what it is about, for what must pass, and for what a sample counts."""

    what: str = "predictions"
    sureness: str = "confidence"
    those: str = "rows"


class Evaluator(ABC):
    HEADLINES: ClassVar[Mapping[str, Headline]]  # the figures that a page leads with
    PROMISED: ClassVar = Promised()
    WHY_NO_PROMISE: ClassVar[str | None] = None  # where `certify` has no meaning

    @abstractmethod
    def evaluate(self, truth: Truth) -> dict[str, Any]:
        """The figures of `evaluate`."""

    @abstractmethod
    def printed(self, figures: dict[str, Any], caveats: list[str]) -> Iterator[str]:
        """Those figures as lines, with any `caveats` before the tables."""

    def certify(self, truth: Truth, accuracy: float, risk: float) -> dict[str, Any]:
        raise InputError(self.WHY_NO_PROMISE)

    @abstractmethod
    def how_good(self, run: RunManifest) -> Iterator[str]:
        """Lines for a run's summary. A figure that is not from random rows says what it assumes."""

    @abstractmethod
    def faults(self, run: ScoredManifest) -> list[str]:
        """What makes a run unfit to use, and fails `check`."""


def larger_samples(sizes: Iterable[float], so_far: int, most: float) -> dict[str, int]:
    """Those of the SIZES that could be drawn."""
    return {
        name: ROUNDED_TO * ceil(max(rows, so_far + 1) / ROUNDED_TO)
        for name, rows in zip(SIZES, sizes, strict=True)
        if max(rows, so_far + 1) <= most
    }


def not_random(source: str) -> InputError:
    return InputError(
        f"a promise needs a random sample, but {source} is plainly not one: its rows differ from "
        "the others in their confidence or their classes. Draw one by giving --random to `suggest`."
    )


def passed_over(facts: dict[str, Any]) -> Iterator[str]:
    if facts["blank"]:
        yield (
            f"Rows of the sample that were passed over count as wrong, and there are "
            f"{facts['blank']:,}. Give each your best answer."
        )
