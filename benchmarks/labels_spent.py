"""Accuracy against labels spent: `python benchmarks/labels_spent.py BANKING77.parquet`.

The file has `features` and `truth`: Banking77 (PolyAI, CC BY 4.0), embedded by all-MiniLM-L6-v2.
Each curve starts from one label a class, and the published labels answer each batch.
"""

import sys
from pathlib import Path

import accuracy_sets as sets
import inputs
import numpy as np
from matplotlib.figure import Figure

import sslspark

DRAWS = 2
PLANS = {"Banking77": (sys.argv[1], 4, 77), "Fashion-MNIST": ("fashion", 8, 25)}


def curve(graph, truth, batches, size, seed=None):
    """By `suggest`, or with a seed by random picks."""
    known, accuracies = inputs.first_of_each(truth, 1), []
    for turn in range(batches + 1):
        result = sslspark.propagate(graph, sets.labels(truth, known))
        how = {} if seed is None else {"random": True, "seed": 100 * seed + turn}
        picked = sslspark.suggest(result, size, **how).rows["id"].to_numpy()
        accuracies.append(100 * np.mean((sets.answers(result)[0] == truth)[~known]))
        known[picked] = True
    return np.array(accuracies)


figure = Figure((9, 3.2), layout="constrained")
for axes, (title, (path, batches, size)) in zip(figure.subplots(1, 2), PLANS.items(), strict=True):
    ((_, X, truth),) = sets.load([path])
    with sslspark.knn_graph(X) as graph:
        chosen = curve(graph, truth, batches, size)
        random = np.array([curve(graph, truth, batches, size, seed) for seed in range(DRAWS)])
    spent, mean = truth.max() + 1 + size * np.arange(batches + 1), random.mean(axis=0)
    print(title, spent, "suggest", chosen.round(1), "random", mean.round(1), flush=True)
    axes.plot(spent, chosen, "o-", color="#2f5d8a", label="sslspark suggest")
    axes.plot(spent, mean, "o-", color="grey", label=f"random ({DRAWS} draws)")
    axes.fill_between(spent, random.min(0), random.max(0), color="grey", alpha=0.2, linewidth=0)
    axes.set(title=title, xlabel="labels", ylabel="accuracy, %", xticks=spent)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
figure.savefig(Path(__file__).parent.parent / "docs/labels_spent.png", dpi=110)
