"""`suggest --find` beside logistic regression: `python benchmarks/finding.py NAME...`.

Each starts from four rows of a class, and asks about 20 at a time until it has asked about as many
as the class has. One answer in 20 is wrong. The regression takes 100 random rows as misses.
"""

import sys
import tempfile

import accuracy_sets as sets
import numpy as np
from sklearn.linear_model import LogisticRegression

import sslspark

ROWS, CLASSES, EXAMPLES, BATCH, NOISE = 6_000, 10, 4, 20, 0.05


def by_sslspark(graph, first, said, batches):
    """The rows asked about, and before each batch how many it said remained, and the range."""
    asked, remaining = [], []
    with tempfile.TemporaryDirectory() as folder:
        session = sslspark.Session(graph, f"{folder}/out", open=True, method="spreading")
        session.label(dict.fromkeys(first.tolist(), "hit"))
        for _ in range(batches):
            sheet = session.suggest(BATCH, find="hit")
            asked += (ids := sheet.rows["id"].to_pylist())
            remaining.append([sheet.remaining, *sheet.remaining_range])
            session.label({row: "hit" if said[row] else "miss" for row in ids})
        session.close(save=False)
    return asked, np.array(remaining).T


def by_regression(Z, first, said, batches, rng):
    asked = first.tolist()
    for _ in range(batches):
        model = LogisticRegression(C=10, class_weight="balanced")
        model.fit(Z[[*asked, *rng.choice(len(Z), 100)]], [*said[asked], *[False] * 100])
        score = model.decision_function(Z)
        score[asked] = -np.inf
        asked += np.argsort(-score)[:BATCH].tolist()
    return asked[EXAMPLES:]


print("| data | rows asked | found | by logistic regression | range holds | guess within 2x |")
for name, X, truth in sets.load(sys.argv[1:]):
    X, truth, rng, counts, checks = X[:ROWS], truth[:ROWS], np.random.default_rng(0), [], []
    graph, Z = sslspark.knn_graph(X), (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    for wanted in rng.choice(truth.max() + 1, CLASSES, replace=False):
        is_hit = truth == wanted
        first = rng.choice(np.flatnonzero(is_hit), EXAMPLES, replace=False)
        said, batches = is_hit ^ (rng.random(len(X)) < NOISE), -(-is_hit.sum() // BATCH)
        said[first] = True
        ours, (guess, least, most) = by_sslspark(graph, first, said, batches)
        theirs = by_regression(Z, first, said, batches, rng)
        counts.append([len(ours), is_hit[ours].sum(), is_hit[theirs].sum()])
        left = is_hit.sum() - EXAMPLES - np.r_[0, np.cumsum(is_hit[ours])][:-1:BATCH]
        is_near = np.abs(np.log2((guess + 1) / (left + 1))) <= 1
        checks += zip((least <= left) & (left <= most), is_near, strict=True)
    held, near = np.mean(checks, axis=0)
    print("", name, *np.sum(counts, axis=0), f"{held:.0%} | {near:.0%} |", sep=" | ", flush=True)
