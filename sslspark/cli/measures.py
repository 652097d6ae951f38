"""What `evaluate` and `certify` print."""

from collections.abc import Iterator
from math import ceil
from typing import Any

from sslspark.api.advice import Voice
from sslspark.settings import CLASSES, MAX_SHEET_ROWS
from sslspark.tasks.catalogue import TASKS
from sslspark.tasks.evaluator import passed_over


def evaluation(figures: dict[str, Any], out: str) -> Iterator[str]:
    caveat = (
        "These rows are plainly no random sample, so the figures hold for them alone. "
        f"To draw one: {Voice(out).draw()}"
    )
    caveats = [] if figures["looks_random"] else [caveat]
    return TASKS[figures["task"]].EVALUATOR.printed(figures, caveats)


def certificate(facts: dict[str, Any], out: str) -> Iterator[str]:
    asked, risk = (f"{100 * facts[name]:g}%" for name in ("accuracy", "risk"))
    what, sureness, those = TASKS[facts.get("task", CLASSES)].EVALUATOR.PROMISED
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
    yield from passed_over(facts)
    if needed := facts["needed"]:
        more = min(10 * ceil((needed - facts["sample"]) / 10), MAX_SHEET_ROWS)
        worst = f"it may take {facts['enough']:,}" if facts["enough"] else "perhaps no sample will"
        yield (
            f"About {needed:,} rows in all may do, though {worst}. To draw the rest: "
            f"{Voice(out).draw(more)}"
        )
    elif facts["threshold"] is None:
        yield (
            "No larger sample is likely to do. Label more rows, or ask for less. Mistakes in the "
            "sample's own labels count against the run, and `audit` gives test rows a second look."
        )
