"""A run's predictions beside true labels: the counts that `evaluate` and `certify` work from."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.merge import Merged
from sslspark.annotations.sources import class_array
from sslspark.maths import promise, sampling
from sslspark.maths.arrays import NONE, Matrix, Vector
from sslspark.runtime import keys
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import Inbox, Sends, scatter, send, summed, take, to_driver
from sslspark.store.format import STATUSES
from sslspark.tasks.truth import Truth, in_the_sample

THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
LEVELS = len(THRESHOLDS) + 1
OTHER = "(other)"

# Where a row has no class. As indices, they are the last two.
UNREACHED, INVALID = -1, -2
BLANK = -1  # as a truth


class Said(NamedTuple):
    """Rows with no given label: the class of each, and its bin of confidence if it is predicted."""

    id: pa.Array
    said: Vector
    bin: Vector


class Census(NamedTuple):
    """Of all the rows: the given labels by class, and the others by class and level, and by bin."""

    given: Vector
    said: Matrix
    bins: Vector


class Cases(NamedTuple):
    """`rows[i]` rows of class `truth[i]` were given class `said[i]`, at confidence `level[i]`."""

    truth: Vector
    said: Vector
    level: Vector
    rows: Vector


class Tried(NamedTuple):
    """By bin of confidence: the predictions in the sample, and those not shown to be right."""

    sampled: Vector
    wrong: Vector


class Comparison(NamedTuple):
    """The sample is the rows with no given label that the truth has a line for."""

    source: str  # its name
    names: list[Any]
    cases: Cases
    census: Census
    tried: Tried

    @property
    def blanks(self) -> int:
        return int(self.cases.rows[self.cases.truth == BLANK].sum())

    @property
    def could_be_random(self) -> bool:
        """Whether its confidences and predicted classes are like those of all the valid rows."""
        valid = take(self.cases, self.cases.said != INVALID)
        sample = np.bincount(valid.said % len(self.census.said), valid.rows, len(self.census.said))
        population = self.census.said.sum(axis=1)
        population[INVALID] = 0
        if not sample.any() or not sampling.is_mixed_alike(sample, population):
            return False
        sampled = self.tried.sampled
        return not sampled.any() or sampling.is_ordered_alike(sampled, self.census.bins)


def compare(truth: Truth) -> Comparison:
    """After `--open`, the true classes that the run lacks are one, which status `other` names."""
    runtime, scored, run, labels, source = truth
    names = labels.names
    merged = np.arange(len(names))
    if run.settings.get("open"):
        merged[[name not in run.classes for name in names]] = len(names)
        names = [*names, OTHER]
    columns = {"id": run.id_col} | {name: name for name in ("prediction", "confidence", "status")}
    work = partial(_scan, class_array(labels.names, labels.type), len(names), labels.partitions)
    said = runtime.scan(work, scored.select(columns))
    match = partial(_match, merged, truth.last_answered(), labels.partitions)
    matched = runtime.step(match, labels.partitions, said + labels.messages)
    reports = runtime.collect(runtime.step(_add_up, labels.partitions, matched))
    if Cases not in reports or (reports.joined(Cases).truth == BLANK).all():
        raise truth.no_sample()
    return Comparison(
        source.name, names, reports.joined(Cases), reports.one(Census), reports.one(Tried)
    )


def _level(bins: Vector) -> Vector:
    """How many THRESHOLDS each passes."""
    return np.searchsorted(promise.bins(np.array(THRESHOLDS)), bins, side="right")


def _scan(names: pa.Array, classes: int, partitions: int, batches: Batches) -> Sends[Said | Census]:
    given, by_level = np.zeros(classes, int), np.zeros((classes + 2) * LEVELS, int)
    by_bin = np.zeros(len(promise.EDGES), int)
    for batch in batches:
        status = pc.index_in(batch["status"], pa.array(STATUSES)).to_numpy()
        is_given, is_predicted, is_invalid, is_other = (
            status == STATUSES.index(name) for name in ("labeled", "predicted", "invalid", "other")
        )
        said = pc.index_in(batch["prediction"].cast(names.type), names).fill_null(UNREACHED)
        said = np.select([is_other, is_invalid], [len(names), INVALID], said.to_numpy())
        bins = promise.bins(batch["confidence"].fill_null(0).to_numpy())
        rows = take(Said(batch["id"], said, np.where(is_predicted, bins, NONE)), ~is_given)
        yield from keys.deal(rows, rows.id, partitions)

        given += np.bincount(said[is_given], minlength=classes)
        cell = rows.said % (classes + 2) * LEVELS + _level(rows.bin)
        by_level += np.bincount(cell, minlength=len(by_level))
        by_bin += np.bincount(bins[is_predicted], minlength=len(by_bin))
    yield send(0, Census(given, by_level.reshape(-1, LEVELS), by_bin))


def _match(
    merged: Vector, last: int | None, partitions: int, inbox: Inbox[Said | Merged | Census]
) -> Sends[Cases | Tried | Census]:
    if Census in inbox:
        yield send(0, summed(inbox.all(Census)))
    if Said not in inbox or Merged not in inbox:
        return
    rows, truth = inbox.joined(Said), in_the_sample(inbox.joined(Merged), last)
    place = pc.index_in(rows.id, truth.id).fill_null(NONE).to_numpy()
    rows, label = take(rows, place != NONE), truth.label[place[place != NONE]]
    label = np.where(label < 0, BLANK, merged[label.clip(0)])

    is_predicted, is_wrong = rows.bin != NONE, label != rows.said
    bins = rows.bin[is_predicted], rows.bin[is_predicted & is_wrong]
    yield send(0, Tried(*(np.bincount(each, minlength=len(promise.EDGES)) for each in bins)))
    cases = np.column_stack([label, rows.said, _level(rows.bin)])
    cases, sizes = np.unique(cases, axis=0, return_counts=True)
    yield from scatter(cases[:, 0] % partitions, Cases._make([*cases.T, sizes]))


def _add_up(inbox: Inbox[Cases | Tried | Census]) -> Sends[Cases | Tried | Census]:
    """So that the driver gets each case once, however many rows there are."""
    if Tried in inbox:
        yield to_driver(summed(inbox.all(Tried)))
    if Census in inbox:
        yield to_driver(summed(inbox.all(Census)))
    if Cases in inbox:
        found = inbox.joined(Cases)
        cases, case = np.unique(np.column_stack(found[:3]), axis=0, return_inverse=True)
        yield to_driver(Cases._make([*cases.T, np.bincount(case.ravel(), found.rows).astype(int)]))
