"""`certify`: the predictions of which an accuracy can be promised."""

from math import ceil
from typing import Any

from sslspark.errors import InputError
from sslspark.maths import promise
from sslspark.maths.calibration import before_sample
from sslspark.review.comparing import Comparison
from sslspark.store.format import Calibration, RunManifest

MOST_GROWTH = 0.05  # of the rows, that may have come since the test rows were drawn
ROUNDED_TO = 50  # rows, in the size of a sample that would do


def certificate(
    found: Comparison, calibration: Calibration, accuracy: float, risk: float
) -> dict[str, Any]:
    counts = promise.Counts(found.census.bins, *found.tried)
    predicted, size = int(counts.rows.sum()), int(found.cases.rows.sum())
    if predicted and not found.could_be_random:
        raise InputError(
            f"a promise needs a random sample, but {found.source} is plainly not one: its rows "
            "differ from the others in their confidence or their classes. Draw one by giving "
            "--random to `suggest`."
        )
    facts = {"accuracy": accuracy, "risk": risk, "sample": size, "blank": found.blanks}
    nothing = {"threshold": None, "rows": 0, "share": 0.0, "needed": None, **facts}
    if not predicted:
        return nothing
    before = before_sample(promise.EDGES, calibration.slope, calibration.shift)
    levels = promise.Levels.of(counts, before)
    if kept := promise.promise(levels, accuracy, risk):
        return nothing | kept._asdict() | {"share": kept.rows / predicted}
    sampled = promise.needed(levels, accuracy, risk)
    if sampled > predicted:
        return nothing
    rows = max(sampled * found.census.said.sum() / predicted, size + 1)
    return nothing | {"needed": ROUNDED_TO * ceil(rows / ROUNDED_TO)}


def require_current_tests(run: RunManifest) -> None:
    """Rows that were added later had no chance of being drawn."""
    then = min((each.rows for each in run.sources if each.is_test and each.rows), default=run.rows)
    if run.rows - then > MOST_GROWTH * run.rows:
        raise InputError(
            f"a promise needs a random sample of all the rows, but the run had {then:,} when its "
            f"test rows were given, and now has {run.rows:,}. Draw another by giving --random "
            "to `suggest`, and give it with --truth."
        )
