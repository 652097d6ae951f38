"""The figures that say how good a run is, each with what it rests on."""

from collections.abc import Mapping
from typing import Any

from sslspark.maths import metrics
from sslspark.store.format import RunManifest
from sslspark.tasks.base import Figures
from sslspark.tasks.catalogue import TASKS

HIDDEN = "hidden labels, which may be unlike the other rows"
SHARES_OF_ROWS = ("accuracy", "coverage")

Measure = dict[str, Any]


def of_run(run: RunManifest, measured: Mapping[str, Any] | None) -> list[Measure]:
    """From what `evaluate` has `measured`, or else from random rows, or else from hidden labels."""
    if measured:
        fault = "" if measured["looks_random"] else ", which are no random sample"
        return _measures(run.task, measured, f"{measured['rows']:,} true labels{fault}")
    hidden: Mapping[str, Any] = run.on_hidden or {}
    if run.held_out:
        hidden = {"accuracy": run.held_out_accuracy, "accuracy_interval": run.held_out.interval}
    return of_random_rows(run.task, run) or _measures(run.task, hidden, HIDDEN)


def of_random_rows(task: str, fit: RunManifest | Figures) -> list[Measure]:
    """The figures on rows that were drawn at random. There are none until those are enough."""
    if fit.on_random:
        return _measures(task, fit.on_random, f"{fit.on_random['rows']:,.0f} random rows")
    if found := fit.accuracy:
        figures = {"accuracy": found.estimate, "accuracy_interval": found.interval}
        return _measures(task, figures, f"{found.rows:,} random rows")
    return []


def _measures(task: str, figures: Mapping[str, Any], basis: str) -> list[Measure]:
    def interval(key: str) -> Any:
        if key in SHARES_OF_ROWS and f"{key}_interval" not in figures:
            return metrics.wilson(figures[key] * figures["rows"], figures["rows"])
        return figures.get(f"{key}_interval")

    return [
        {"name": name, "value": figures[key], "is_share": is_share}
        | {"interval": interval(key), "basis": basis}
        for key, (name, is_share) in TASKS[task].EVALUATOR.HEADLINES.items()
        if figures.get(key) is not None
    ]
