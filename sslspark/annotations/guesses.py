"""Guesses: labels from a model or a rule, which may be wrong, may disagree, and fix nothing."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations import classes
from sslspark.annotations.answers import NO_LABEL
from sslspark.annotations.reading import MOST_VALUES, counted, total_counts, with_plain_labels
from sslspark.annotations.sources import Source
from sslspark.errors import InputError
from sslspark.inputs.cells import PLAIN_NUMBER
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.ids import IdFormat, shown
from sslspark.inputs.opening import open_written
from sslspark.inputs.types import is_numeric
from sslspark.maths.arrays import Vector
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver
from sslspark.store.format import GUESSES, LabelSource


class WrittenGuesses(NamedTuple):
    """As a table has them: guess i is the text `values[code[i]]`."""

    table: int
    id: pa.Array
    code: Vector
    values: pa.Array
    weight: Vector
    source: Vector


class GuessTally(NamedTuple):
    """`counts` is JSON, from each distinct label to its number of rows."""

    table: int
    counts: str
    bad_weight: str


class Guessed(NamedTuple):
    """A label is a place in the list of class names, and a source one in `Guesses.sources`."""

    id: pa.Array
    label: Vector
    weight: Vector
    source: Vector


@dataclass(frozen=True)
class Guesses:
    messages: Messages
    sources: list[str]
    values: list[classes.ValueCounts]  # for each table


def of_run(run: StoredRun) -> list[Source]:
    """One table for all its sources, or none."""
    if not run.manifest.guesses:
        return []
    table = open_written(run.runtime, run.folder / GUESSES)
    origins = [LabelSource(source.name) for source in run.manifest.guesses]
    return [Source(str(run.folder), table, run.scored.type_of("prediction"), origins=origins)]


def scan(runtime: Runtime, tables: Sequence[Source]) -> Guesses:
    """WrittenGuesses, and the values that they take. Tables of one name are one source."""
    scans: list[Messages] = []
    names: list[str] = []
    for place, each in enumerate(tables):
        if each.table is None:
            raise _empty(each)
        each.check_type()
        own = [origin.name for origin in each.origins] or [each.name]
        names += [name for name in own if name not in names]
        sources = np.array([names.index(name) for name in own], np.int32)
        scans.append(runtime.scan(partial(_scan, place, sources), each.table))
    messages, reports = runtime.save(total(scans), "guess-scan")

    values = []
    for place, each in enumerate(tables):
        tallies = [tally for tally in reports.all(GuessTally) if tally.table == place]
        if bad := max((str(tally.bad_weight) for tally in tallies), default=""):
            raise InputError(
                f"a guess's weight must be a finite number, 0 or more, but {each.name} has {bad}. "
                "Mend it, or drop the column `weight`."
            )
        counts = total_counts(each, [tally.counts for tally in tallies])
        if not counts:
            raise _empty(each)
        values.append(each.with_counts(counts)._replace(is_column=True))
    return Guesses(messages, names, values)


def _empty(source: Source) -> InputError:
    return InputError(f"--guesses needs ids and labels, but {source.name} has no label.")


def _scan(table: int, sources: Vector, batches: Batches) -> Sends[WrittenGuesses | GuessTally]:
    counts, bad = Counter[str](), ""
    for batch in batches:
        names = batch.schema.names
        batch, _ = with_plain_labels(batch)
        batch = batch.filter(batch["label"].is_valid())
        if not len(batch) or len(counts) > MOST_VALUES:
            continue
        code, values = counted(batch["label"], counts)
        weight = _weights(batch["weight"]) if "weight" in names else np.ones(len(batch))
        if (is_bad := ~(np.isfinite(weight) & (weight >= 0))).any():
            bad = shown(batch["weight"].filter(is_bad))
        source = batch["source"].to_numpy() if "source" in names else np.zeros(len(batch), np.int32)
        yield send(0, WrittenGuesses(table, batch["id"], code, values, weight, sources[source]))
    yield to_driver(GuessTally(table, json.dumps(counts), bad))


def _weights(column: pa.Array) -> Vector:
    """1 where there is none, and NaN for what is no number."""
    if column.type == pa.string():
        column = pc.if_else(pc.equal(column, ""), None, column)
        column = pc.if_else(pc.match_substring_regex(column, f"^{PLAIN_NUMBER}"), column, "nan")
    if not (pa.types.is_string(column.type) or is_numeric(column.type)):
        return np.full(len(column), np.nan)
    return column.cast(pa.float64(), safe=False).fill_null(1).to_numpy()


def deal(
    meanings: list[dict[str, int]],
    id_format: IdFormat,
    partitions: int,
    inbox: Inbox[WrittenGuesses],
) -> Sends[Guessed]:
    """From WrittenGuesses to Guessed, by the hash of their ids."""
    table, ids, code, values, weight, source = inbox.one(WrittenGuesses)
    places = [meanings[table].get(text, NO_LABEL) for text in values.to_pylist()]
    guessed = Guessed(id_format.parse(ids), np.array(places, np.int16)[code], weight, source)
    has_id = guessed.id.is_valid().to_numpy(zero_copy_only=False)
    guessed = take(guessed, has_id & (guessed.label >= 0) & (weight > 0))
    return keys.deal(guessed, guessed.id, partitions)
