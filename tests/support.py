"""Small inputs, independent answers, and ways to run the product."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from sslspark.api.runtimes import runtime_for
from sslspark.cli.main import checked, execute
from sslspark.cli.options import parse
from sslspark.errors import InputError, as_typed
from sslspark.evidence.folds import Labelled
from sslspark.evidence.plan import Plan
from sslspark.field.operator import Operator
from sslspark.graph import adjacency, edge_list, knn, points
from sslspark.inputs.opening import Opener
from sslspark.model import fitting
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.runtime.messages import to_owners
from sslspark.settings import GraphSettings, SolveSettings
from sslspark.store.format import Adjacency, Points, Top
from sslspark.store.local import LocalLocation
from sslspark.tasks.classes.rule import Assumed
from sslspark.tasks.classes.task import Classes

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
QUICK_JAVA = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}  # these jobs are too short for more
SYSTEMS = {
    "spreading": {},
    "labeled_fit": {"fit": "labeled"},
    "harmonic": {"method": "harmonic"},
}


def clusters(rows=90, seed=0):
    """Three far-apart clusters, their classes, and two labels for each."""
    truth = np.arange(rows) % 3
    X = np.random.default_rng(seed).standard_normal((rows, 6)) + 15 * np.eye(6)[truth]
    return X, truth, np.arange(rows) < 6


def cloud(rows=140, seed=0):
    """One cloud cut into three classes, so that scores are far from 0 and 1."""
    X = np.random.default_rng(seed).standard_normal((rows, 3))
    return X, np.argmax(X, axis=1), np.arange(rows) % 6 == 0


def lists(X):
    return pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1]).cast(
        pa.list_(pa.from_numpy_dtype(X.dtype))
    )


def table(X, truth, known, /, **changes):
    columns = {"id": np.arange(len(X)), "features": lists(X), "label": pa.array(truth, mask=~known)}
    return pa.table(
        {name: value for name, value in (columns | changes).items() if value is not None}
    )


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(rows), path)
    return path


def load(folder, by="id"):
    return pq.read_table(folder).sort_by(by)


def predictions(folder, by="id"):
    return load(folder, by)["prediction"].to_pylist()


def scores_of(rows, classes):
    return np.array(
        [
            [{s["label"]: s["score"] for s in row}.get(c, 0) for c in classes]
            for row in rows["scores"].to_pylist()
        ]
    )


def command(where, *arguments):
    """A command within this process: embedded, or in the tests' own Spark session."""
    return execute(checked(parse(list(map(str, arguments)))), where)


def refusal(where, *arguments):
    with pytest.raises(InputError) as caught:
        command(where, *arguments)
    return as_typed(caught.value)


def opener(where, folder):
    """Its `runtime` works in the folder."""
    scratch = LocalLocation(folder / "scratch")
    return Opener(runtime_for(spark=where).within(scratch), scratch / "input")


def clean_environment(**changes):
    """Without what the tests' own session has set."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK_", "SPARK_"))}
    return kept | {"SPARK_LOCAL_IP": "127.0.0.1"} | changes


def process(*arguments, **options):
    """The installed command, as a user runs it."""
    options = {"env": clean_environment(), "timeout": 600} | options
    return subprocess.run(
        [BIN / "sslspark", *map(str, arguments)], capture_output=True, text=True, **options
    )


# Independent answers


def dense_affinity(X, k, sigma=None):
    distance = cdist(X, X)
    np.fill_diagonal(distance, np.inf)
    kth = np.sort(distance, axis=1)[:, k - 1]
    width = np.outer(kth, kth) / 4 if sigma is None else sigma**2
    W = np.exp(-(distance**2) / width) * (distance <= kth[:, None])
    return (W + W.T) / 2


def dense_scores(W, truth, known, system, alpha):
    """The papers' F, by a dense solve."""
    degree, identity = W.sum(axis=1), np.eye(len(W))
    S, Y = W / np.sqrt(np.outer(degree, degree)), np.eye(truth.max() + 1)[truth] * known[:, None]
    if system == "spreading":
        return np.linalg.solve(identity - alpha * S, (1 - alpha) * Y)
    if system == "labeled_fit":
        mu = 1 / alpha - 1
        return np.linalg.solve(identity - S + mu * np.diag(known), mu * Y)
    return np.linalg.solve(np.where(known[:, None], identity, identity - W / degree[:, None]), Y)


def normalised(F):
    return F / F.sum(axis=1, keepdims=True)


# The steps alone, in memory


def scanned(features, ids=None, batch=1000, cosine=False, skip_invalid=False, dimensions=None):
    features = lists(features) if isinstance(features, np.ndarray) else features
    ids = np.arange(len(features)) if ids is None else ids
    batches, runtime = pa.table({"id": ids, "0": features}).to_batches(batch), EmbeddedRuntime()
    messages, reports = runtime.save(runtime.hold(points.scan_points(cosine, batches)), "scan")
    return messages, points.input_stats(reports, skip_invalid, dimensions)


class LocalGraph:
    """A graph over ids 0 to n − 1. Id i is at `vertex[i]`, and `ids[v]` stands for vertex v."""

    def __init__(self, messages, facts):
        self.runtime, self.messages, self.facts = EmbeddedRuntime(cores=2), messages, facts
        self.layout = facts.layout
        shards = self.runtime.collect(messages).by_sender(adjacency.Members)
        ids = np.concatenate([members.id.to_numpy() for _, members in shards])
        vertex = np.concatenate([self.layout.starts[by] + members.point for by, members in shards])
        self.vertex, self.ids = (
            vertex[np.argsort(ids)],
            ids[np.unique(vertex, return_index=True)[1]],
        )

    @classmethod
    def of_points(cls, X, ids=None, batch=1000, **settings):
        settings = GraphSettings(**settings)
        messages, stats = scanned(X, ids, batch, settings.metric == "cosine")
        return cls(*knn.build(stats, settings, EmbeddedRuntime(cores=2), messages))

    @classmethod
    def of_edges(cls, src, dst, weight, shards=3):
        edges, runtime = (
            pa.table({"src": src, "dst": dst, "weight": weight}),
            EmbeddedRuntime(cores=2),
        )
        messages = runtime.hold(edge_list.scan_edges(shards, pa.int64(), edges.to_batches()))
        return cls(*edge_list.build(shards, runtime, messages))

    @classmethod
    def of_matrix(cls, W):
        src, dst = np.nonzero(W)
        return cls.of_edges(src, dst, W[src, dst])

    @property
    def W(self):
        shards = self.runtime.collect(self.messages).all(Adjacency)
        W = sparse.vstack([adjacency.as_matrix(rows, len(self.ids)) for rows in shards]).tocsr()
        return W[self.vertex][:, self.vertex]

    def with_labels(self, truth, known):
        labelled = Labelled(self.vertex[known], truth[known])
        return self.messages + self.runtime.hold(to_owners(self.layout.starts, labelled))

    def task(self, truth, priors="none", method="spreading", audits=False, **settings):
        points = self.runtime.collect(self.messages).all(Points)
        dimensions = points[0].points.shape[1] if points else 0
        settings = SolveSettings(method=method, top=0, **settings)
        plan = Plan(self.layout, truth.max() + 1, settings, dimensions, audits)
        return Classes(plan=plan, assumed=Assumed(priors, settings.open, bool(points)))

    def label(self, truth, known, priors="none", **settings):
        """Each row's normalised scores, and how the fit went."""
        task, labelled = self.task(truth, priors, **settings), self.with_labels(truth, known)
        self.top, fit = fitting.fit(task, Operator, fitting.Earlier(), self.runtime, labelled)
        return dense_top(self.runtime.collect(self.top).joined(Top))[self.vertex], fit


def dense_top(top):
    dense = np.zeros(top.scores.shape)
    np.put_along_axis(dense, top.order.astype(int), top.scores, axis=1)
    return dense
