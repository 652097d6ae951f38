"""`certify` for tags: those of which a precision can be promised."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from sslspark.evidence.plan import SAMPLE_LABELS
from sslspark.maths import promise
from sslspark.settings import TAGS
from sslspark.tasks.estimates.matching import Lines, Matched, Ranks, TagCensus
from sslspark.tasks.evaluator import NO_PROMISE, larger_samples, not_random
from sslspark.tasks.tags.output import indicators


def certificate(found: Matched, accuracy: float, risk: float) -> dict[str, Any]:
    """The promise is about each predicted tag whose own chance passes, and `rows` counts those."""
    (tags, most), lines = found.counts.one(TagCensus), found.counts.one(Lines)
    if tags.any() and not found.could_be_random:
        raise not_random(found.source)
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
    sizes = (each / worth for each in singles)
    return nothing | larger_samples(sizes, size, min(predicted, SAMPLE_LABELS))
