"""What a report shows of a run's rows: counts, and a few rows of each kind."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.spelling import class_text
from sslspark.inputs.folders import StoredRun
from sslspark.maths.arrays import Matrix, Vector, rank_in_run
from sslspark.review import features, outputs
from sslspark.review.projection import MAP_ROWS
from sslspark.review.sheet import rows_in_order
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, summed, take, to_driver
from sslspark.store.format import VERTEX, Points

BINS = 100
MAP_GIVEN, MAP_SCORES = 300, 5

# Kinds of row, and how many of each are kept: the last three for each class, or pair of classes.
GIVEN, OTHERS, STRANGE, UNREACHED, UNSURE, TYPICAL, DOUBTFUL, BETWEEN = range(8)
MOST = np.array([MAP_GIVEN, MAP_ROWS - MAP_GIVEN, 50, 50, 100, 3, 3, 5])


class Contenders(NamedTuple):
    """Of each kind of row and each group, those with the least `key` are shown."""

    id: pa.Array
    kind: Vector
    group: Vector  # a class or a pair, or 0 for a kind that has no groups
    key: Vector

    def best(self) -> "Contenders":
        cell = self.group * len(MOST) + self.kind
        order = np.lexsort((self.key, cell))
        return take(self, order[rank_in_run(cell[order]) < MOST[self.kind[order]]])

    def of(self, *kinds: int, group: int = 0) -> pa.Array:
        return self.id.filter(np.isin(self.kind, kinds) & (self.group == group))


class Counts(NamedTuple):
    """What is counted over the rows that have no given label."""

    histogram: Vector  # of the predictions' confidence
    errors: Vector  # to expect in each class
    novel: int


class Wanted(NamedTuple):
    """The classes or tags, and the pairs of classes, whose rows are to be shown."""

    names: list[str]
    pairs: list[list[str]]


def of_run(runtime: Runtime, run: StoredRun, wanted: Wanted) -> tuple[Contenders, Counts]:
    read = [name for name in run.manifest.decisions if name != "scores" or wanted.pairs]
    rows = run.scored.select({"id": run.manifest.id_col} | {name: name for name in read})
    reports = runtime.collect(runtime.step(_gather, 1, runtime.scan(partial(_scan, wanted), rows)))
    return reports.one(Contenders), reports.one(Counts)


def _scan(wanted: Wanted, batches: Batches) -> Sends[Contenders | Counts]:
    best: list[Contenders] = []
    counts = Counts(np.zeros(BINS, int), np.zeros(len(wanted.names)), 0)
    for batch in batches:
        found, own = _of_batch(wanted, batch)
        best, counts = [stack([*best, *found]).best()], summed([counts, own])
    yield from (send(0, each) for each in best)
    yield send(0, counts)


def _of_batch(wanted: Wanted, batch: pa.RecordBatch) -> tuple[list[Contenders], Counts]:
    def contenders(kind: int, rows: Vector, key: Vector, group: Vector | int = 0) -> Contenders:
        return Contenders(batch["id"].take(rows), 0 * rows + kind, 0 * rows + group, key)

    doubt, chance = outputs.doubt(batch), keys.hashes(batch["id"]) / 2**63
    is_predicted, is_novel = outputs.has_status(batch, "predicted"), outputs.is_novel(batch)
    kinds = {
        GIVEN: (outputs.has_status(batch, "labeled"), chance),
        OTHERS: (~outputs.has_status(batch, "labeled", "invalid"), chance),
        STRANGE: (is_novel, -outputs.numbers(batch, "novelty")),
        UNREACHED: (outputs.has_status(batch, "unreached"), chance),
        UNSURE: (is_predicted, -doubt),
    }
    found = [contenders(kind, np.flatnonzero(own), key[own]) for kind, (own, key) in kinds.items()]

    row, place = outputs.members(batch["prediction"], wanted.names)
    row, place = row[is_predicted[row]], place[is_predicted[row]]
    found.append(contenders(TYPICAL, row, doubt[row], place))
    found.append(contenders(DOUBTFUL, row, -doubt[row], place))
    for number, pair in enumerate(wanted.pairs):
        found.append(contenders(BETWEEN, *outputs.between(batch, pair), number))

    bins = np.searchsorted(np.arange(1, BINS) / BINS, outputs.numbers(batch, "confidence"), "right")
    histogram = np.bincount(bins[is_predicted], minlength=BINS)
    errors = np.bincount(place, doubt[row], len(wanted.names))
    return found, Counts(histogram, errors, int(is_novel.sum()))


def _gather(inbox: Inbox[Contenders | Counts]) -> Sends[Contenders | Counts]:
    yield to_driver(inbox.joined(Contenders).best())
    yield to_driver(summed(inbox.all(Counts)))


def positions(runtime: Runtime, run: StoredRun, ids: pa.Array) -> Matrix:
    """Some valid rows' features or, for an edge list, their scores."""
    graph = run.graph
    if not graph.has_features:
        return _scores(runtime, run, ids)
    vertices = graph.vertices.select({"id": "id", VERTEX: VERTEX})
    vertex = rows_in_order(runtime, vertices, "id", ids)[VERTEX].to_numpy()
    return features.fetch(
        runtime, graph.manifest.layout.starts, graph.load(runtime, Points), vertex
    )


def _scores(runtime: Runtime, run: StoredRun, ids: pa.Array) -> Matrix:
    id_col = run.manifest.id_col
    rows = rows_in_order(runtime, run.scored.only([id_col, *run.manifest.decisions]), id_col, ids)
    if "scores" not in run.manifest.decisions:
        return np.c_[outputs.numbers(rows, "prediction"), outputs.doubt(rows)]
    best = pc.list_slice(outputs.column(rows, "scores"), 0, MAP_SCORES)
    label, score = best.flatten().flatten()
    entry, place = outputs.members(label, list(map(class_text, run.manifest.classes)))
    X = np.zeros((len(ids), len(run.manifest.classes)), np.float32)
    X[pc.list_parent_indices(best).to_numpy()[entry], place] = np.sqrt(score.to_numpy()[entry])
    return X
