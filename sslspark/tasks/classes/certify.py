"""`certify`: the predictions of which an accuracy can be promised."""

from typing import Any

from sslspark.maths import promise
from sslspark.maths.calibration import before_sample
from sslspark.store.format import Calibration
from sslspark.tasks.classes.comparing import Comparison
from sslspark.tasks.evaluator import NO_PROMISE, larger_samples, not_random


def certificate(
    found: Comparison, calibration: Calibration, accuracy: float, risk: float
) -> dict[str, Any]:
    counts = promise.Counts(found.census.bins, *found.tried)
    predicted, size = int(counts.rows.sum()), int(found.cases.rows.sum())
    if predicted and not found.could_be_random:
        raise not_random(found.source)
    facts = {"accuracy": accuracy, "risk": risk, "sample": size, "blank": found.blanks}
    nothing = NO_PROMISE | facts
    if not predicted:
        return nothing
    before = before_sample(promise.EDGES, calibration.slope, calibration.shift)
    levels = promise.Levels.of(counts, before)
    if kept := promise.promise(levels, accuracy, risk):
        return nothing | kept._asdict() | {"share": kept.rows / predicted}
    free = found.census.said.sum()
    sizes = (sampled * free / predicted for sampled in promise.needed(levels, accuracy, risk))
    return nothing | larger_samples(sizes, size, free)
