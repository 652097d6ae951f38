"""The loop with a fallible labeller: `python benchmarks/labelling_loop.py NAME...`.

Each set is as accuracy_sets.py loads it, cut to its first rows. The published labels answer each
sheet, and a share of the answers is replaced by a class at random.
"""

import sys

import accuracy_sets as sets
import numpy as np
import pyarrow as pa

import sslspark

ROWS, NOISE = 6_000, 0.08
BATCHES = [100, 50, 50, 100, 100, 150, 200, 250]


def loop(X, truth):
    """After each sheet: the manifest, and the true accuracy, also on the rows never labelled."""
    rng = np.random.default_rng(0)
    said = np.where(rng.random(len(X)) < NOISE, rng.choice(truth, len(X)), truth)
    result, steps = sslspark.knn_graph(X), []
    for size in BATCHES:
        rows = sslspark.suggest(result, size).rows
        answers = pa.array(said[rows["id"].to_numpy()])
        result = sslspark.propagate(
            result, rows.drop_columns("label").append_column("label", answers)
        )
        steps.append((result.facts, result.to_arrow()))
    # The same rows at every step, or the hard ones would leave the count as they are labelled.
    is_free = steps[-1][1]["status"].to_numpy() != "labeled"
    for facts, rows in steps:
        right = rows["prediction"].fill_null(-1).to_numpy() == truth
        is_predicted = rows["status"].to_numpy() == "predicted"
        yield facts, 100 * right[is_predicted].mean(), 100 * right[is_free].mean()


print(
    "| data | labels | right | stated | hidden labels found | stops at | right then | gain after |"
)
for name, X, truth in sets.load(sys.argv[1:]):
    steps = list(loop(X[:ROWS], truth[:ROWS]))
    facts, right, last = steps[-1]
    said = facts.accuracy
    stated = "{:.0%} ({:.0%} to {:.0%})".format(said.estimate, *said.interval) if said else "-"
    stops = [step for step in steps if step[0].stability and step[0].stability.is_settled]
    stop = f"never | | {last - steps[-2][2]:.1f} in the last sheet"
    if stops:
        stop = f"{stops[0][0].labeled} | {stops[0][1]:.1f} | {last - stops[0][2]:.1f}"
    hidden = f"{facts.held_out_accuracy:.0%}"
    print(f"| {name} | {facts.labeled} | {right:.1f} | {stated} | {hidden} | {stop} |", flush=True)
