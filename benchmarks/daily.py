"""A month of daily additions beside one rebuild: `python benchmarks/daily.py fashion FILE.parquet ...`.

Each day brings 1% more rows, with no labels. Also shown is the share of the rows whose class a day
changes: on days that keep the run's fitted model, and on those that fit it afresh.
"""

import sys
from itertools import pairwise

import accuracy_sets as sets
import numpy as np

import sslspark

DAYS, LABELS = 30, 5

for name, X, truth in sets.load(sys.argv[1:]):
    shuffled = np.random.default_rng(0).permutation(len(X))
    X, truth = X[shuffled], truth[shuffled]
    ends = np.rint(len(X) / 1.01 ** np.arange(DAYS, -1, -1)).astype(int)
    labels = sets.labels(truth[: ends[0]], sets.draw(truth[: ends[0]], LABELS, 0))
    result, changed = sslspark.run(X[: ends[0]], labels=labels), {True: [], False: []}
    for first, end in pairwise(ends):
        grown = sslspark.add(result, X[first:end])
        after, is_kept = grown.scored["prediction"], grown.facts.basis == result.facts.basis
        changed[is_kept].append(np.mean(sets.answers(result)[0] != after[:first]))
        result = grown
    daily, rebuilt = (sets.answers(each)[0] for each in (result, sslspark.run(X, labels=labels)))
    print(f"{name}: {np.mean(daily == truth):.1%} by days, {np.mean(rebuilt == truth):.1%} rebuilt")
    for is_kept, shares in changed.items():
        print(
            f"  {len(shares)} days {'kept' if is_kept else 'afresh'}: {np.mean(shares):.1%} changed"
        )
