"""The ways in which labels really come. Each takes a data set and a seed, and gives a Case."""

from collections.abc import Callable
from typing import NamedTuple

import accuracy_sets as sets
import numpy as np

import sslspark

LABELS, RARE_LABELS, RANDOM_LABELS, COPIES, WRONG = 5, 10, 300, 15, 0.1


def accuracy(said, confidence, truth):
    return 100 * np.mean(said == truth)


def accuracy_when_sure(said, confidence, truth):
    return 100 * np.mean((said == truth)[confidence >= 0.9]) if confidence.max() >= 0.9 else np.nan


def f1(said, confidence, truth):
    return 200 * np.sum((said == 1) & (truth == 1)) / (np.sum(said == 1) + np.sum(truth == 1))


class Case(NamedTuple):
    truth: np.ndarray
    known: np.ndarray
    score: Callable = accuracy
    given: np.ndarray | None = None  # the labels, if they are not the truth
    X: np.ndarray | None = None  # if the rows are not the data set's own
    open: bool = False

    def run(self, graph):
        labels = sets.labels(self.truth if self.given is None else self.given, self.known)
        if self.X is None:
            return sslspark.propagate(graph, labels, open=self.open)
        return sslspark.run(self.X, labels=labels)

    def measure(self, rows, said, confidence):
        """The score and the calibration error. With --open the error is over rows with a class."""
        truth, counted = self.truth[rows], (said >= 0) | (not self.open)
        error = sets.calibration_error(confidence[counted], (said == truth)[counted])
        return self.score(said, confidence, truth), error


def plain(X, graph, truth, seed):
    return Case(truth, sets.draw(truth, LABELS, seed))


def uneven(X, graph, truth, seed):
    return Case(truth, sets.draw(truth, "uneven", seed))


def at_random(X, graph, truth, seed):
    chosen = np.random.default_rng(seed).permutation(len(truth))
    return Case(truth, chosen < min(RANDOM_LABELS, len(truth) // 4))


def wrong_labels(X, graph, truth, seed):
    """Ten labels a class, and a tenth of them name any class."""
    rng = np.random.default_rng([seed, 1])  # `draw`'s own numbers would choose just the wrong ones
    given = np.where(rng.random(len(truth)) < WRONG, rng.permutation(truth), truth)
    return Case(truth, sets.draw(truth, 2 * LABELS, seed), given=given)


def near_copies(X, graph, truth, seed):
    """Each labelled row of a quarter of the classes has near-copies."""
    known = sets.draw(truth, LABELS, seed)
    copied = X[np.repeat(np.flatnonzero(known & (truth % 4 == 0)), COPIES)]
    copied += 1e-3 * X.std(axis=0) * np.random.default_rng(seed).standard_normal(copied.shape)
    return Case(truth, known, X=np.r_[X, copied])


def raw_columns(X, graph, truth, seed):
    """The columns have units from 1 to 1,000."""
    units = 10 ** np.random.default_rng(seed).uniform(0, 3, X.shape[1])
    return Case(truth, sets.draw(truth, LABELS, seed), X=X * units.astype(X.dtype))


def one_corner(X, graph, truth, seed):
    """Each class's labels are among the eighth of it that is nearest to its first row."""
    distance = np.linalg.norm(X - X[np.unique(truth, return_index=True)[1][truth]], axis=1)
    is_near = np.zeros(len(X), bool)
    for each in np.unique(truth):
        own = np.flatnonzero(truth == each)
        is_near[own[np.argsort(distance[own])[: max(len(own) // 8, 2 * LABELS)]]] = True
    known = np.zeros(len(X), bool)
    known[is_near] = sets.draw(truth[is_near], LABELS, seed)
    return Case(truth, known)


def missing_classes(X, graph, truth, seed):
    """A quarter of the classes have labels, and at least two."""
    has_labels = (truth % 4 == 0) | (truth == 1) & (truth.max() < 4)
    return Case(truth, sets.draw(truth, LABELS, seed) & has_labels, accuracy_when_sure)


def rare_class(X, graph, truth, seed):
    """One class against the rest, with as many labels each.

    By seed it is the first, middle or last class, and then the others in a fixed random order.
    """
    first = [0, truth.max() // 2, truth.max()]
    others = np.random.default_rng(1).permutation(truth.max() + 1)
    classes = np.r_[first, others[~np.isin(others, first)]]
    is_it = 1 * (truth == classes[seed % len(classes)])
    return Case(is_it, sets.draw(is_it, RARE_LABELS, seed), f1)


def more_like_these(X, graph, truth, seed):
    """The same, with labels of that class alone, and --open."""
    case = rare_class(X, graph, truth, seed)
    return case._replace(known=case.known & (case.truth == 1), open=True)


def first_batch(X, graph, truth, seed):
    """The first rows that `suggest` picks: a third more than there are classes, and at least 20."""
    picked = sslspark.suggest(graph, max(20, (truth.max() + 1) * 4 // 3), seed=seed).rows["id"]
    return Case(truth, np.isin(np.arange(len(truth)), picked))
