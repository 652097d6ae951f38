"""The figures that say how good a run is, each with what it rests on."""

from collections.abc import Mapping
from typing import Any

from sslspark.maths import metrics
from sslspark.store.format import RunManifest
from sslspark.tasks.base import Figures

HIDDEN = "hidden labels, which may be unlike the other rows"

# What a page calls each of `evaluate`'s figures, and whether it is a share. Each task has a few.
SHOWN = {
    "micro_f1": ("F1 of the tags", True),
    "accuracy": ("Accuracy", True),
    "r2": ("R²", False),
    "mae": ("Mean error", False),
    "coverage": ("Values within their range", True),
}
FOR_TAGS = {"accuracy": ("Rows exactly right", True)}
SHARES_OF_ROWS = ("accuracy", "coverage")

Measure = dict[str, Any]


def of_run(run: RunManifest, measured: Mapping[str, Any] | None) -> list[Measure]:
    """From what `evaluate` has `measured`, or else from random rows, or else from hidden labels."""
    if measured:
        fault = "" if measured["looks_random"] else ", which are no random sample"
        return _measures(measured, f"{measured['rows']:,} true labels{fault}")
    hidden: Mapping[str, Any] = run.on_hidden or {}
    if run.held_out:
        hidden = {"accuracy": run.held_out_accuracy, "accuracy_interval": run.held_out.interval}
    return of_random_rows(run) or _measures(hidden, HIDDEN)


def of_random_rows(fit: RunManifest | Figures) -> list[Measure]:
    """None until there are enough."""
    if fit.on_random:
        return _measures(fit.on_random, f"{fit.on_random['rows']:,.0f} random rows")
    if found := fit.accuracy:
        figures = {"accuracy": found.estimate, "accuracy_interval": found.interval}
        return _measures(figures, f"{found.rows:,} random rows")
    return []


def _measures(figures: Mapping[str, Any], basis: str) -> list[Measure]:
    def interval(key: str) -> Any:
        if key in SHARES_OF_ROWS and f"{key}_interval" not in figures:
            return metrics.wilson(figures[key] * figures["rows"], figures["rows"])
        return figures.get(f"{key}_interval")

    return [
        {"name": name, "value": figures[key], "is_share": is_share}
        | {"interval": interval(key), "basis": basis}
        for key, (name, is_share) in (SHOWN | FOR_TAGS if "micro_f1" in figures else SHOWN).items()
        if figures.get(key) is not None
    ]
