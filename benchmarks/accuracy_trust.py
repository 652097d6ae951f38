"""Accuracy and calibration error under default settings, on data as it really comes.

    python benchmarks/accuracy_trust.py digits wine fashion letter.parquet ...

A cell is a score and then the calibration error, both in points, on the rows with no label. The
error is the mean gap between confidence and accuracy, in ten bins of confidence.
"""

import sys

import accuracy_sets as sets
import numpy as np

import sslspark

LABELS, RARE_LABELS, RARE_CLASSES, COPIES = 5, 10, 3, 15


def calibration_error(confidence, right):
    return (
        100
        * np.abs(np.bincount((9.999 * confidence).astype(int), confidence - right)).sum()
        / len(right)
    )


def accuracy(result, truth, counted):
    said, confidence = (each[: len(counted)][counted] for each in sets.answers(result))
    right = said == truth[: len(counted)][counted]
    return 100 * right.mean(), calibration_error(confidence, right)


def plain(X, graph, truth):
    known = sets.draw(truth, LABELS, 0)
    return accuracy(sslspark.propagate(graph, sets.labels(truth, known)), truth, ~known)


def near_copies(X, graph, truth):
    """The same labels, and each labelled row of a quarter of the classes has near-copies."""
    known = sets.draw(truth, LABELS, 0)
    copied = X[np.repeat(np.flatnonzero(known & (truth % 4 == 0)), COPIES)]
    copied += 1e-3 * X.std(axis=0) * np.random.default_rng(0).standard_normal(copied.shape)
    return accuracy(sslspark.run(np.r_[X, copied], labels=sets.labels(truth, known)), truth, ~known)


def raw_columns(X, graph, truth):
    """The same labels, and the columns have units from 1 to 1,000."""
    known = sets.draw(truth, LABELS, 0)
    units = 10 ** np.random.default_rng(0).uniform(0, 3, X.shape[1])
    return accuracy(
        sslspark.run(X * units.astype(X.dtype), labels=sets.labels(truth, known)), truth, ~known
    )


def one_corner(X, graph, truth):
    """Each class's labels are among the eighth of it that is nearest to its first row."""
    distance = np.linalg.norm(X - X[np.unique(truth, return_index=True)[1][truth]], axis=1)
    is_near = np.zeros(len(X), bool)
    for each in np.unique(truth):
        own = np.flatnonzero(truth == each)
        is_near[own[np.argsort(distance[own])[: max(len(own) // 8, 2 * LABELS)]]] = True
    known = np.zeros(len(X), bool)
    known[is_near] = sets.draw(truth[is_near], LABELS, 0)
    return accuracy(sslspark.propagate(graph, sets.labels(truth, known)), truth, ~known)


def missing_classes(X, graph, truth):
    """A quarter of the classes have labels, and at least two. Scores the rows at 0.9 or more."""
    known = sets.draw(truth, LABELS, 0) & ((truth % 4 == 0) | (truth == 1) & (truth.max() < 4))
    said, confidence = (
        each[~known] for each in sets.answers(sslspark.propagate(graph, sets.labels(truth, known)))
    )
    right = said == truth[~known]
    sure = right[confidence >= 0.9]
    return 100 * sure.mean() if len(sure) else np.nan, calibration_error(confidence, right)


def one_class(graph, truth, open_world):
    found = []
    for seed, chosen in enumerate(np.linspace(0, truth.max(), RARE_CLASSES).astype(int)):
        is_it = 1 * (truth == chosen)
        known = sets.draw(is_it, RARE_LABELS, seed) & (is_it | (not open_world)).astype(bool)
        result = sslspark.propagate(graph, sets.labels(is_it, known), open=open_world)
        (said, confidence), is_it = (each[~known] for each in sets.answers(result)), is_it[~known]
        f1 = 200 * np.sum((said == 1) & is_it) / (np.sum(said == 1) + is_it.sum())
        found.append((f1, calibration_error(confidence[said >= 0], (said == is_it)[said >= 0])))
    return np.mean(found, axis=0)


def rare_class(X, graph, truth):
    """One class against the rest, with as many labels each. Scores its F1."""
    return one_class(graph, truth, open_world=False)


def more_like_these(X, graph, truth):
    """Labels of one class alone, and --open. Scores its F1."""
    return one_class(graph, truth, open_world=True)


def first_batch(X, graph, truth):
    """The labels are the first rows that `suggest` picks: a third more than classes, and 20 at least."""
    picked = sslspark.suggest(graph, max(20, (truth.max() + 1) * 4 // 3)).rows["id"].to_numpy()
    known = np.isin(np.arange(len(truth)), picked)
    return accuracy(sslspark.propagate(graph, sets.labels(truth, known)), truth, ~known)


SITUATIONS = (
    plain,
    near_copies,
    raw_columns,
    one_corner,
    missing_classes,
    rare_class,
    more_like_these,
    first_batch,
)
print("| data |", " | ".join(each.__name__.replace("_", " ") for each in SITUATIONS), "|")
print("|" + "---|" * (1 + len(SITUATIONS)))
for name, X, truth in sets.load(sys.argv[1:]):
    with sslspark.knn_graph(X) as graph:
        cells = ("{:.0f} / {:.0f}".format(*each(X, graph, truth)) for each in SITUATIONS)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
