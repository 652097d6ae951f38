"""Accuracy and calibration error under default settings, on data as it really comes.

    python benchmarks/accuracy_trust.py digits wine fashion letter.parquet ...

A cell is a score and then the calibration error, both in points, on the rows with no label.
"""

import sys

import accuracy_sets as sets
import accuracy_situations as situations
import numpy as np

DRAWS = {
    situations.plain: 1,
    situations.near_copies: 1,
    situations.raw_columns: 1,
    situations.one_corner: 1,
    situations.missing_classes: 1,
    situations.rare_class: 10,  # one class may score 10 and another 99
    situations.more_like_these: 3,
    situations.first_batch: 1,
}


def measured(case, graph):
    rows = np.flatnonzero(~case.known)
    return case.measure(rows, *(each[rows] for each in sets.answers(case.run(graph))))


print("| data |", " | ".join(each.__name__.replace("_", " ") for each in DRAWS), "|")
print("|" + "---|" * (1 + len(DRAWS)))
for name, X, truth in sets.load(sys.argv[1:]):
    cells = []
    with sets.graph(X) as graph:
        for situation, draws in DRAWS.items():
            found = [measured(situation(X, graph, truth, seed), graph) for seed in range(draws)]
            cells.append("{:.0f} / {:.0f}".format(*np.mean(found, axis=0)))
    print(f"| {name} |", " | ".join(cells), "|", flush=True)
