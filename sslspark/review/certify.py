"""`certify`: the predictions of which an accuracy can be promised."""

from math import ceil
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.evidence.plan import SAMPLE_LABELS
from sslspark.maths import promise
from sslspark.maths.calibration import before_sample
from sslspark.review.comparing import Comparison
from sslspark.review.matching import Lines, Matched, Ranks, TagCensus
from sslspark.settings import TAGS, VALUES
from sslspark.store.format import Calibration, RunManifest, ScoredManifest
from sslspark.tasks.tags.output import indicators

MOST_GROWTH = 0.05  # of the rows, that may have come since the test rows were drawn
ROUNDED_TO = 50  # rows, in the size of a sample that would do
NO_PROMISE: dict[str, Any] = {"threshold": None, "rows": 0, "share": 0.0, "needed": None}


def certificate(
    found: Comparison, calibration: Calibration, accuracy: float, risk: float
) -> dict[str, Any]:
    counts = promise.Counts(found.census.bins, *found.tried)
    predicted, size = int(counts.rows.sum()), int(found.cases.rows.sum())
    if predicted and not found.could_be_random:
        raise _not_random(found.source)
    facts = {"accuracy": accuracy, "risk": risk, "sample": size, "blank": found.blanks}
    nothing = NO_PROMISE | facts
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


def of_tags(found: Matched, accuracy: float, risk: float) -> dict[str, Any]:
    """The promise is about each predicted tag whose own chance passes, and `rows` counts those."""
    (tags, most), lines = found.counts.one(TagCensus), found.counts.one(Lines)
    if tags.any() and not found.could_be_random:
        raise _not_random(found.source)
    size, blanks = len(lines.label), int(np.sum(lines.label < 0))
    facts = {"task": TAGS, "accuracy": accuracy, "risk": risk, "sample": size, "blank": blanks}
    nothing = NO_PROMISE | facts
    if not tags.any():
        return nothing

    row, classes = pc.list_parent_indices(lines.scores).to_numpy(), found.output.classes
    tag, chance = lines.scores.flatten().flatten()
    column, bins = pc.index_in(tag.cast(classes.type), classes), promise.bins(chance.to_numpy())
    truth = indicators(found.output.names(lines.label), classes).toarray()
    is_wrong = truth[row, column.to_numpy()] == 0
    tried = (np.bincount(each, minlength=len(tags)) for each in (bins, bins[is_wrong]))
    levels = promise.Levels.of(promise.Counts(tags, *tried), promise.EDGES)

    firsts = promise.bins(levels.threshold)
    said, wrong = (
        np.array([np.bincount(row[these & (bins >= first)], minlength=size) for first in firsts])
        for these in (True, is_wrong)
    )
    widest = np.array([most[first:].max() for first in firsts])
    # A row is worth as many single predictions as it has tags, over the most that it could have.
    predicted = found.counts.one(Ranks).rows.sum()
    worth = tags.sum() / predicted / np.median(widest)
    if kept := promise.promise_by_rows(levels, said, wrong, widest, worth * size, accuracy, risk):
        return nothing | kept._asdict() | {"share": kept.rows / int(tags.sum())}
    sampled, missed = np.round([levels.sampled, levels.wrong] / np.median(widest)).astype(int)
    singles = promise.needed(levels._replace(sampled=sampled, wrong=missed), accuracy, risk)
    if (rows := max(singles / worth, size + 1)) > min(predicted, SAMPLE_LABELS):
        return nothing
    return nothing | {"needed": ROUNDED_TO * ceil(rows / ROUNDED_TO)}


def _not_random(source: str) -> InputError:
    return InputError(
        f"a promise needs a random sample, but {source} is plainly not one: its rows differ from "
        "the others in their confidence or their classes. Draw one by giving --random to `suggest`."
    )


def require_a_promise(run: ScoredManifest) -> None:
    if run.task == VALUES:
        raise InputError(
            "a promise is that a share of the predictions is right, but a value is never exactly "
            "right. `low` and `high` bound each one, and `evaluate` says how often they hold."
        )


def require_current_tests(run: RunManifest) -> None:
    """Rows that were added later had no chance of being drawn."""
    then = min((each.rows for each in run.sources if each.is_test and each.rows), default=run.rows)
    if run.rows - then > MOST_GROWTH * run.rows:
        raise InputError(
            f"a promise needs a random sample of all the rows, but the run had {then:,} when its "
            f"test rows were given, and now has {run.rows:,}. Draw another by giving --random "
            "to `suggest`, and give it with --truth."
        )
