"""The labelling loop with a labeller who errs: what a run says of itself, beside what is true.

    python benchmarks/accuracy_loop.py banking77.parquet

It takes every third class. The published labels answer each sheet, but 8% name any class instead.
"""

import sys

import accuracy_sets as sets
import numpy as np

import sslspark

BATCHES, WRONG, DRAWS = (100, 50, 50, 100, 150), 0.08, 3


def loop(graph, truth, seed):
    """After each batch: accuracy, mean confidence, the stated accuracy with its interval."""
    rng, result = np.random.default_rng(seed), graph
    for size in BATCHES:
        sheet = sslspark.suggest(result, size, seed=seed).rows
        answers = truth[sheet["id"].to_numpy()]
        answers = np.where(rng.random(size) < WRONG, rng.choice(truth, size), answers)
        result = sslspark.propagate(
            result, sheet.drop_columns("label").append_column("label", [answers])
        )
        rows = result.to_pandas().query("status == 'predicted'")
        right, stated = rows["prediction"] == truth[rows["id"]], result.facts.accuracy
        said = [stated.estimate, *stated.interval] if stated else [np.nan] * 3
        yield [
            right.mean(),
            rows["confidence"].mean(),
            abs(right.mean() - rows["confidence"].mean()),
            *said,
        ]


((_, X, truth),) = sets.load(sys.argv[1:])
X, truth = X[truth % 3 == 0], truth[truth % 3 == 0] // 3
with sets.graph(X) as graph:
    table = 100 * np.mean([list(loop(graph, truth, seed)) for seed in range(DRAWS)], axis=0)
print(
    "| labels | right | mean confidence | gap between them | stated accuracy |\n" + "|---" * 5 + "|"
)
for labels, (right, confidence, gap, *stated) in zip(np.cumsum(BATCHES), table, strict=True):
    said = "none" if np.isnan(stated[0]) else "{:.0f} ({:.0f} to {:.0f})".format(*stated)
    print(f"| {labels} | {right:.1f} | {confidence:.1f} | {gap:.1f} | {said} |")
