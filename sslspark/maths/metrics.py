"""Figures of merit from a table of counts, with 95% intervals."""

from typing import Any

import numpy as np

from sslspark.maths.arrays import Matrix, Vector

Z = 1.96
CLEAR_Z = 2.58  # noise passes for a result once in 200 times
USEFUL = 1 / 3  # of the way from chance to certainty
POOLING = 4  # mentions of a class at which its own F1 and that of all classes count the same


def wilson(hits: float, trials: float) -> list[float]:
    """Wilson's (1927) interval for a proportion."""
    if not trials:
        return [0.0, 1.0]
    centre = (hits + Z**2 / 2) / (trials + Z**2)
    half = Z * np.sqrt(hits * (trials - hits) / trials + Z**2 / 4) / (trials + Z**2)
    return [float(max(0, centre - half)), float(min(1, centre + half))]


def share(name: str, hits: float, trials: float, blanks: float = 0) -> dict[str, Any]:
    """Under this name, and with its interval, which reaches as high as if any blanks were hits."""
    low, high = wilson(hits, trials)[0], wilson(hits + blanks, trials)[1]
    return {name: float(hits / trials) if trials else None, f"{name}_interval": [low, high]}


def no_better_than_chance(accuracy: float, trials: float, classes: int) -> bool:
    """Is a balanced accuracy not clearly above chance, and yet clearly not far above it?"""
    chance = 1 / classes
    is_above = accuracy - chance > CLEAR_Z * np.sqrt(chance * (1 - chance) / trials)
    _, most = wilson(max(accuracy, chance) * trials, trials)
    return not is_above and most < chance + USEFUL * (1 - chance)


def tallies(truth: Vector, said: Vector, count: Vector, classes: int) -> Matrix:
    """By class: the rows that are right, that are truly of it, and that are said to be.

    `count[i]` rows of class `truth[i]` were predicted as `said[i]`, which is −1 for no prediction.
    """
    right, answered = truth == said, said >= 0
    return np.array(
        [
            np.bincount(truth[right], count[right], classes),
            np.bincount(truth, count, classes),
            np.bincount(said[answered], count[answered], classes),
        ]
    )


def macro_f1(tally: Matrix) -> float:
    """The mean F1 of the classes that occur, in truth or in predictions."""
    right, true, said = tally[:, tally[1] + tally[2] > 0]
    return float(np.mean(2 * right / (true + said)))


def macro_f1_interval(truth: Vector, said: Vector, count: Vector, classes: int) -> list[float]:
    """An interval for the macro F1 of all the rows, from a sample of them.

    With few rows a class, a sample's macro F1 is biased, and so is a resample's. So there are
    three estimates: plain, jackknifed, and with each class drawn toward the pooled F1. Half their
    range is added, as an error, to the jackknife's, or to a binomial one where that is larger.
    """
    tally, rows = tallies(truth, said, count, classes), count.sum()
    plain, without = macro_f1(tally), _without_one_row(tally, truth, said)
    mean = count @ without / rows
    jackknifed = plain + (rows - 1) * (plain - mean)
    jackknife_variance = (rows - 1) / rows * count @ (without - mean) ** 2

    right, true, claimed = tally[:, tally[1] + tally[2] > 0]
    mentions = true + claimed
    pooled = np.mean(
        (2 * right + POOLING * 2 * right.sum() / mentions.sum()) / (mentions + POOLING)
    )

    # F1 = 2J / (1 + J), where J is a proportion. With one more hit and miss, it is never certain.
    trials = mentions - right + 2
    J = (right + 1) / trials
    binomial_variance = np.mean(4 / (1 + J) ** 4 * J * (1 - J) / trials) / len(J)

    low, high = min(plain, jackknifed, pooled), max(plain, jackknifed, pooled)
    variance = max(jackknife_variance, binomial_variance) + ((high - low) / 2) ** 2
    half = Z * np.sqrt(variance) + 0.5 / rows
    return np.clip([(low + high) / 2 - half, (low + high) / 2 + half], 0, 1).tolist()


def _without_one_row(tally: Matrix, truth: Vector, said: Vector) -> Vector:
    """The macro F1 with one row of each (truth, said) pair left out."""
    right, mentions = tally[0], tally[1] + tally[2]

    def lost(c: Vector, hits: Vector | int) -> Matrix:
        """What class c takes from the sum of F1, and from the count of classes."""
        left = mentions[c] - 1 - hits
        f1_left = 2 * (right[c] - hits) / np.maximum(left, 1)
        return np.array([2 * right[c] / mentions[c] - f1_left, left == 0])

    loss, confused = lost(truth, truth == said), (truth != said) & (said >= 0)
    loss[:, confused] += lost(said[confused], 0)
    present = np.count_nonzero(mentions)
    return (macro_f1(tally) * present - loss[0]) / np.maximum(present - loss[1], 1)


def balanced_accuracy(label: Vector, right: Vector) -> tuple[float, float]:
    """The mean over classes of the share that is right, and the number of rows that it is worth."""
    count = np.bincount(label)
    weight = 1 / (count[label] * np.count_nonzero(count))
    return min(float(weight @ right), 1.0), float(1 / (weight @ weight))
