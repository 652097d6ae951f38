"""A label and the next suggestion in a held session, beside the same through the batch functions.

    python benchmarks/session.py banking77.parquet shifted-15

A set is one that accuracy_sets.py loads, or `shifted-N` for N x 70,000 rows. The session starts
from one label a class and never pauses, so a refit is always running behind it.
"""

import sys
import tempfile
import time

import accuracy_sets as sets
import inputs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sslspark

LABELS = 300


def load(name):
    if not name.startswith("shifted-"):
        return next(sets.load([name]))
    rows = pq.read_table(inputs.shifted(int(name.removeprefix("shifted-"))))
    return name, inputs.matrix(rows), rows["truth"].to_numpy()


def accuracy(rows, truth, known):
    return 100 * np.mean((rows["prediction"].fill_null(-1).to_numpy() == truth)[~known])


def one_label(session, truth, known):
    start = time.perf_counter()
    (row,) = session.suggest(n=1).rows["id"].to_pylist()
    session.label({row: truth[row]})
    known[row] = True
    return time.perf_counter() - start


def one_label_in_a_batch(out, truth):
    start = time.perf_counter()
    ids = sslspark.suggest(out, n=1).rows["id"].to_numpy()
    sslspark.propagate(out, pa.table({"id": ids, "label": truth[ids]}), out=out)
    return time.perf_counter() - start


print(
    "| data | opening | a label: median | 95th percentile | by the batch functions | live | saved |"
)
print("|" + "---|" * 7)
for name, X, truth in map(load, sys.argv[1:]):
    with tempfile.TemporaryDirectory() as folder:
        known, out = inputs.first_of_each(truth, 1), f"{folder}/out"
        sslspark.run(X, out, labels=sets.labels(truth, known))
        start = time.perf_counter()
        with sslspark.Session(out) as session:
            opening = time.perf_counter() - start
            seconds = [one_label(session, truth, known) for _ in range(LABELS)]
            live = accuracy(session.to_arrow(), truth, known)
            saved = accuracy(session.save().to_arrow(), truth, known)
        median, slow = np.quantile(seconds, [0.5, 0.95])
        batch = one_label_in_a_batch(out, truth)
    print(
        f"| {name} | {opening:.2f} s | {median:.3f} s | {slow:.3f} s | {batch:.1f} s | {live:.1f}% | {saved:.1f}% |",
        flush=True,
    )
