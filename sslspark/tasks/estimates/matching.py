"""A run's tags or values beside the true ones: what `evaluate` and `certify` work from."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.merge import Merged
from sslspark.evidence.plan import SAMPLE_LABELS
from sslspark.maths import promise, sampling
from sslspark.maths.arrays import NONE, Vector, rank_in_run
from sslspark.runtime import keys
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import Inbox, Sends, send, summed, take, to_driver
from sslspark.tasks.estimates.output import EstimatesOutput, Sums
from sslspark.tasks.truth import Truth, in_the_sample


class Free(NamedTuple):
    """Rows with no given label, and their output's columns."""

    id: pa.Array
    said: pa.StructArray


class Ranks(NamedTuple):
    """The predicted rows by bin of their `rank`: all of them, and those in the sample."""

    rows: Vector
    sampled: Vector


class TagCensus(NamedTuple):
    """By bin of chance: the predicted tags, and the most that a row has from there up."""

    tags: Vector
    most: Vector


class Lines(NamedTuple):
    """Of the sample: each one's place in a random sheet, true label and predicted tags' scores."""

    order: Vector
    label: Vector
    scores: pa.Array

    def first(self) -> "Lines":
        return take(self, np.argsort(self.order)[:SAMPLE_LABELS])


class Blanks(NamedTuple):
    rows: int


Counts = Sums | Ranks | TagCensus | Lines | Blanks


class Matched(NamedTuple):
    """The sample is the rows with no given label that the truth has a line for."""

    source: str  # its name
    output: EstimatesOutput
    counts: Inbox[Counts]

    @property
    def blanks(self) -> int:
        return int(self.counts.one(Blanks).rows)

    @property
    def could_be_random(self) -> bool:
        rows, sampled = self.counts.one(Ranks)
        return not sampled.any() or sampling.is_ordered_alike(sampled, rows)


def match(kind: type[EstimatesOutput], truth: Truth) -> Matched:
    runtime, scored, run, labels, source = truth
    tags = labels.notation.classes_among(labels.names)
    output = kind.of(labels.placed, tags, run.calibration, run.settings)
    rows = scored.select({"id": run.id_col} | {name: name for name in run.decisions})
    free = runtime.scan(partial(_scan, output, labels.partitions), rows)
    work = partial(_match, output, truth.last_answered())
    matched = runtime.step(work, labels.partitions, free + labels.messages)
    counts = runtime.collect(runtime.step(_gather, 1, matched))
    if Sums not in counts:
        raise truth.no_sample()
    return Matched(source.name, output, counts)


def _ranks(output: EstimatesOutput, said: pa.StructArray) -> Vector:
    said = said.filter(said.field("prediction").is_valid())
    return np.bincount(promise.bins(output.rank(_columns(said))), minlength=len(promise.EDGES))


def _columns(said: pa.StructArray) -> dict[str, pa.Array]:
    return {field.name: column for field, column in zip(said.type, said.flatten(), strict=True)}


def _scan(output: EstimatesOutput, partitions: int, batches: Batches) -> Sends[Free | Counts]:
    for batch in batches:
        batch = batch.filter(pc.not_equal(batch["status"], "labeled"))
        columns = {name: batch[name] for name in output.compared}
        if "scores" in batch.schema.names:
            columns["scores"], census = _predicted(batch["scores"], output.calibration.cutoff)
            yield send(0, census)
        said = pa.StructArray.from_arrays(list(columns.values()), list(columns))
        yield send(0, Ranks(ranks := _ranks(output, said), 0 * ranks))
        yield from keys.deal(Free(batch["id"], said), batch["id"], partitions)


def _predicted(scores: pa.ListArray, cutoff: float) -> tuple[pa.ListArray, TagCensus]:
    """The entries of the tags that are predicted, which come best first."""
    entries, row = scores.flatten(), pc.list_parent_indices(scores).to_numpy()
    chance = entries.field("score").to_numpy()
    is_said = chance.astype(np.float32) >= cutoff
    row, bins, most = row[is_said], promise.bins(chance[is_said]), np.zeros(len(promise.EDGES), int)
    np.maximum.at(most, bins, 1 + rank_in_run(row))
    offsets = np.r_[0, np.cumsum(np.bincount(row, minlength=len(scores)))].astype(np.int32)
    census = TagCensus(np.bincount(bins, minlength=len(most)), most)
    return pa.ListArray.from_arrays(offsets, entries.filter(is_said)), census


def _match(
    output: EstimatesOutput, last: int | None, inbox: Inbox[Free | Merged | Ranks | TagCensus]
) -> Sends[Counts]:
    yield from (send(0, counts) for counts in _added_up(inbox))
    if Free not in inbox or Merged not in inbox:
        return
    rows, truth = inbox.joined(Free), in_the_sample(inbox.joined(Merged), last)
    place = pc.index_in(rows.id, truth.id).fill_null(NONE).to_numpy()
    (ids, said), label = take(rows, place != NONE), truth.label[place[place != NONE]]
    yield send(0, Ranks(0 * (ranks := _ranks(output, said)), ranks))
    yield send(0, Blanks(np.sum(label < 0)))
    if (is_answered := label >= 0).any():
        answered = _columns(said.filter(is_answered))
        yield send(0, output.sums(answered, output.names(label[is_answered])))
    if (scores := _columns(said).get("scores")) is not None:
        yield send(0, Lines(sampling.sheet_order(keys.hashes(ids)), label, scores).first())


def _gather(inbox: Inbox[Counts]) -> Sends[Counts]:
    yield from map(to_driver, _added_up(inbox))
    if Lines in inbox:
        yield to_driver(inbox.joined(Lines).first())


def _added_up(inbox: Inbox[Any]) -> list[Any]:
    found = [summed(inbox.all(kind)) for kind in (Sums, Ranks, Blanks) if kind in inbox]
    if TagCensus in inbox:
        tags, most = zip(*inbox.all(TagCensus), strict=True)
        found.append(TagCensus(np.sum(tags, axis=0), np.max(most, axis=0)))
    return found
