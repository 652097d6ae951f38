"""What `evaluate` and `certify` print."""

from collections.abc import Iterator
from math import ceil
from typing import Any

from sslspark.api import summaries
from sslspark.api.advice import Voice
from sslspark.settings import CLASSES, MAX_SHEET_ROWS, TAGS, VALUES

ROWS_SHOWN = 100  # of a table


def evaluation(figures: dict[str, Any], out: str) -> Iterator[str]:
    return {CLASSES: _classes, TAGS: _tags, VALUES: _values}[figures["task"]](figures, out)


def _classes(figures: dict[str, Any], out: str) -> Iterator[str]:
    yield (
        f"accuracy {_ranged(figures, 'accuracy')} on {figures['rows']:,} rows, "
        f"{figures['unreached']:,} of them unreached"
    )
    yield f"macro F1 {_ranged(figures, 'macro_f1')}; ranges are 95% intervals"
    yield from _blanks(figures)
    yield from _not_random(figures, out)
    levels = [
        (f">= {r['confidence']}", f"{r['rows']:,}", f"{r['share']:.1%}", _ranged(r, "accuracy"))
        for r in figures["thresholds"]
    ]
    yield from _table(("confidence", "rows", "share", "accuracy"), levels)
    classes = [
        (r["label"], f"{r['rows']:,}", _ranged(r, "precision"), _ranged(r, "recall"))
        for r in sorted(figures["classes"], key=lambda row: row["recall"] or 0)
    ]
    yield from _table(("class", "rows", "precision", "recall"), classes)
    confusions = [(r["truth"], r["prediction"], f"{r['rows']:,}") for r in figures["confusions"]]
    yield from _table(("truth", "taken for", "rows"), confusions)
    shares = [(r["label"], _between(r["share"], *r["interval"])) for r in figures["shares"]]
    yield from _table(("class", "share of all rows"), shares)


def _tags(figures: dict[str, Any], out: str) -> Iterator[str]:
    yield f"micro F1 {_ranged(figures, 'micro_f1')} on {_rows(figures)}"
    yield f"macro F1 {figures['macro_f1']:.1%}; ranges are 95% intervals"
    yield f"the whole list is right for {_ranged(figures, 'accuracy')}"
    yield from _not_random(figures, out)
    tags = [
        (r["label"], f"{r['rows']:,}", _ranged(r, "precision"), _ranged(r, "recall"))
        for r in sorted(figures["tags"], key=lambda row: row["f1"])
    ]
    yield from _table(("tag", "rows", "precision", "recall"), tags)


def _values(figures: dict[str, Any], out: str) -> Iterator[str]:
    r2 = "-" if figures["r2"] is None else f"{figures['r2']:.3f}"
    yield f"R² {r2} on {_rows(figures)}"
    if figures["mae"] is not None:
        mae, low, high = map(summaries.amount, (figures["mae"], *figures["mae_interval"]))
        yield f"mean absolute error {mae} ({low} to {high}); ranges are 95% intervals"
        yield (
            f"`low` and `high` hold {_ranged(figures, 'coverage')} of the true values, and are "
            f"{summaries.amount(figures['width'])} apart in the mean"
        )
    yield from _not_random(figures, out)


def _rows(figures: dict[str, Any]) -> str:
    blanks = f", leaving out {figures['blank']:,} that were passed over" * bool(figures["blank"])
    return f"{figures['rows']:,} rows, {figures['unreached']:,} of them unreached{blanks}"


def _not_random(figures: dict[str, Any], out: str) -> Iterator[str]:
    if not figures["looks_random"]:
        yield (
            "These rows are plainly no random sample, so the figures hold for them alone. "
            f"To draw one: {Voice(out).draw()}"
        )


def certificate(facts: dict[str, Any], out: str) -> Iterator[str]:
    asked, risk = (f"{100 * facts[name]:g}%" for name in ("accuracy", "risk"))
    what, sureness, those = "predictions", "confidence", "rows"
    if facts.get("task") == TAGS:
        what, sureness, those = "predicted tags", "score", "tags"
    if facts["threshold"] is not None:
        yield (
            f"Of the {facts['rows']:,} {what} with a {sureness} of {facts['threshold']} or "
            f"more, at least {asked} are right. They are {facts['share']:.0%} of all {what}."
        )
        yield (
            f"The risk that this is false is at most {risk}. It rests on a random sample, which "
            f"has {facts['sampled']:,} of those {those}, and {facts['wrong']:,} of them wrong."
        )
    else:
        yield f"{asked} cannot be promised of any {those}, from a sample of {facts['sample']:,}."
    yield from _blanks(facts)
    if needed := facts["needed"]:
        more = min(10 * ceil((needed - facts["sample"]) / 10), MAX_SHEET_ROWS)
        yield f"About {needed:,} rows in all may do. To draw the rest: {Voice(out).draw(more)}"
    elif facts["threshold"] is None:
        yield "No larger sample is likely to do. Label more rows, or ask for less."


def _blanks(facts: dict[str, Any]) -> Iterator[str]:
    if facts["blank"]:
        yield (
            f"Rows of the sample that were passed over count as wrong, and there are "
            f"{facts['blank']:,}. Give each your best answer."
        )


def _ranged(row: dict[str, Any], name: str) -> str:
    return "-" if row[name] is None else _between(row[name], *row[f"{name}_interval"])


def _between(share: float, low: float, high: float) -> str:
    return f"{share:.1%} ({low:.1%} to {high:.1%})"


def _table(header: tuple[str, ...], rows: list[tuple]) -> Iterator[str]:
    if rows:
        yield from ["", *summaries.table(header, rows[:ROWS_SHOWN])]
    if len(rows) > ROWS_SHOWN:
        yield f"  … {len(rows) - ROWS_SHOWN:,} more, in --json"
