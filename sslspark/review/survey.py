"""What a report shows of a run's rows: counts, and a few rows of each kind."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.sources import class_array
from sslspark.inputs.folders import StoredRun
from sslspark.maths.arrays import Matrix, Vector, rank_in_run
from sslspark.review import features
from sslspark.review.sheet import rows_in_order
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Inbox, Sends, send, stack, take, to_driver
from sslspark.store.format import VERTEX, Points

BINS = 20
NOVEL = 0.5  # the novelty above which a row looks like no labelled class
MAP_SCORES = 5

# Kinds of row, and how many of each are kept: the last two for each class.
GIVEN, OTHERS, STRANGE, UNREACHED, TYPICAL, DOUBTFUL = range(6)
MOST = np.array([300, 2_200, 15, 15, 3, 3])


class Contenders(NamedTuple):
    """Of each kind of row and each class, those with the least `key` are shown."""

    id: pa.Array
    kind: Vector
    label: Vector  # 0 for a kind that is not kept by class
    key: Vector

    def best(self) -> "Contenders":
        group = self.label * len(MOST) + self.kind
        order = np.lexsort((self.key, group))
        return take(self, order[rank_in_run(group[order]) < MOST[self.kind[order]]])

    def of(self, *kinds: int) -> "Contenders":
        return take(self, np.isin(self.kind, kinds))


class Counts(NamedTuple):
    """Of the predicted rows: a histogram of confidence, and the errors to expect in each class."""

    histogram: Vector
    errors: Vector


def of_run(runtime: Runtime, run: StoredRun, shown: Vector) -> tuple[Contenders, Counts]:
    """`shown` marks the classes whose typical and doubtful rows are wanted."""
    wanted = "prediction", "confidence", "status", "novelty"
    rows = run.scored.select({"id": run.manifest.id_col} | {name: name for name in wanted})
    scanned = runtime.scan(partial(_scan, class_names(run), shown), rows)
    reports = runtime.collect(runtime.step(_gather, 1, scanned))
    return reports.one(Contenders), reports.one(Counts)


def class_names(run: StoredRun) -> pa.Array:
    return class_array(run.manifest.classes, run.scored.type_of("prediction"))


def _scan(names: pa.Array, shown: Vector, batches: Batches) -> Sends[Contenders | Counts]:
    best, histogram, errors = [], np.zeros(BINS, int), np.zeros(len(names))
    for batch in batches:
        ids, status = batch["id"], batch["status"]
        label = pc.index_in(batch["prediction"], names).fill_null(0).to_numpy()
        confidence = batch["confidence"].fill_null(0).to_numpy()
        novelty = batch["novelty"].fill_null(0).to_numpy()
        given, predicted, unreached, invalid = (
            pc.equal(status, name).to_numpy(zero_copy_only=False)
            for name in ("labeled", "predicted", "unreached", "invalid")
        )
        histogram += np.histogram(np.minimum(confidence[predicted], 1), BINS, (0, 1))[0]
        errors += np.bincount(label[predicted], 1 - confidence[predicted], len(names))

        chance = keys.hashes(ids) / 2**63
        no_class = np.zeros(len(ids), int)
        kinds = {
            GIVEN: (given, no_class, chance),
            OTHERS: (~given & ~invalid, no_class, chance),
            STRANGE: (~given & (novelty > NOVEL), no_class, -novelty),
            UNREACHED: (unreached, no_class, chance),
            TYPICAL: (predicted & shown[label], label, -confidence),
            DOUBTFUL: (predicted & shown[label], label, confidence),
        }
        for kind, (own, group, key) in kinds.items():
            best.append(take(Contenders(ids, np.full(len(ids), kind), group, key), own))
        best = [stack(best).best()]
    yield from (send(0, each) for each in best)
    yield send(0, Counts(histogram, errors))


def _gather(inbox: Inbox[Contenders | Counts]) -> Sends[Contenders | Counts]:
    yield to_driver(inbox.joined(Contenders).best())
    histograms, errors = zip(*inbox.all(Counts), strict=True)
    yield to_driver(Counts(np.sum(histograms, axis=0), np.sum(errors, axis=0)))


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
    scored = run.scored.select({"id": run.manifest.id_col, "scores": "scores"})
    scores = rows_in_order(runtime, scored, "id", ids)["scores"].combine_chunks()
    best = pc.list_slice(scores, 0, MAP_SCORES)
    label, score = best.flatten().flatten()
    X = np.zeros((len(ids), len(run.manifest.classes)), np.float32)
    row = pc.list_parent_indices(best).to_numpy()
    column = pc.index_in(label, class_names(run)).to_numpy()
    X[row, column] = np.sqrt(score.to_numpy())
    return X
