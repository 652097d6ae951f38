"""The loop with a fallible labeller: `python benchmarks/labelling_loop.py NAME...`.

Each set is as accuracy_sets.py loads it, cut to its first rows. The published labels answer each
sheet, and a share of the answers is replaced by a class at random.
"""

import sys

import accuracy_sets as sets
import numpy as np
import pyarrow as pa

import sslspark

ROWS, NOISES = 6_000, (0.08, 0.0)
BATCHES = [100, 100, 200, 250, 350]


def loop(graph, truth, noise):
    """After each sheet: the manifest, and the true accuracy, also on the rows never labelled."""
    rng = np.random.default_rng(0)
    said = np.where(rng.random(len(truth)) < noise, rng.choice(truth, len(truth)), truth)
    result, steps = graph, []
    for seed, size in enumerate(BATCHES):
        rows = sslspark.suggest(result, size, seed=seed).rows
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


def cells(steps):
    facts, right, last = steps[-1]
    said = facts.accuracy
    yield f"{right:.1f}"
    yield "{:.0%} ({:.0%} to {:.0%})".format(said.estimate, *said.interval)
    yield from (f"{each:.0%}" for each in (said.agreement, said.slips))
    if stops := [step for step in steps if step[0].stability and step[0].stability.is_settled]:
        yield f"{stops[0][0].labeled} labels | {last - stops[0][2]:.1f} after that"
    else:
        yield f"never | {last - steps[-2][2]:.1f} in the last sheet"


print("| data | wrong answers | right | stated | agreement | slips | stops at | gain |")
for name, X, truth in sets.load(sys.argv[1:]):
    graph = sslspark.knn_graph(X[:ROWS])
    for noise in NOISES:
        found = cells(list(loop(graph, truth[:ROWS], noise)))
        print(f"| {name} | {noise:.0%} |", " | ".join(found), "|", flush=True)
