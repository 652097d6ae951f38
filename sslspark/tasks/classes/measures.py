"""`evaluate`: how good the predictions are, against labels that the run has not seen.

A line of the sample that was passed over may hide a mistake, so it counts as one. An interval
reaches as high as if it had been right.
"""

from typing import Any

import numpy as np

from sslspark.maths import metrics, sampling
from sslspark.maths.arrays import Vector
from sslspark.runtime.messages import take
from sslspark.settings import CLASSES
from sslspark.tasks.classes.comparing import (
    BLANK,
    INVALID,
    THRESHOLDS,
    UNREACHED,
    Cases,
    Comparison,
)

CONFUSIONS = 10
LEVEL_CHANCES = np.convolve([0, *THRESHOLDS, 1], [0.5, 0.5], "valid")  # the middle of each


def figures(found: Comparison) -> dict[str, Any]:
    names, cases = found.names, found.cases
    cases = cases._replace(said=cases.said.clip(UNREACHED))
    rows, is_blank = int(cases.rows.sum()), cases.truth == BLANK
    answered, unsure = take(cases, ~is_blank), take(cases, is_blank & (cases.said != UNREACHED))

    plain = metrics.tallies(answered.truth, answered.said, answered.rows, len(names))
    blanks = np.bincount(unsure.said, unsure.rows, len(names))
    tally = plain + np.outer([0, 1, 1], blanks)
    low, high = metrics.macro_f1_interval(answered.truth, answered.said, answered.rows, len(names))
    lost = max(metrics.macro_f1(plain) - metrics.macro_f1(tally), 0)
    return {
        "task": CLASSES,
        "rows": rows,
        "unreached": int(cases.rows[cases.said == UNREACHED].sum()),
        "blank": found.blanks,
        "looks_random": found.could_be_random,
        **_accuracy(cases),
        "macro_f1": metrics.macro_f1(tally),
        "macro_f1_interval": [max(low - lost, 0.0), high],
        "classes": [
            {
                "label": name,
                "rows": int(true - blank),
                **metrics.share("precision", hits, claimed, blank),
                **metrics.share("recall", hits, true, blank),
            }
            for name, (hits, true, claimed), blank in zip(names, tally.T, blanks, strict=True)
            if true or claimed
        ],
        "confusions": _confusions(names, answered),
        "thresholds": [
            {
                "confidence": threshold,
                "rows": int(cases.rows[cases.level > below].sum()),
                **metrics.share("share", cases.rows[cases.level > below].sum(), rows),
                **_accuracy(take(cases, cases.level > below)),
            }
            for below, threshold in enumerate(THRESHOLDS)
        ],
        "shares": _class_shares(found) if found.could_be_random else [],
    }


def _accuracy(cases: Cases) -> dict[str, Any]:
    has_class = cases.said != UNREACHED
    right = cases.rows[has_class & (cases.truth == cases.said)].sum()
    blanks = cases.rows[has_class & (cases.truth == BLANK)].sum()
    return metrics.share("accuracy", right, cases.rows.sum(), blanks)


def _confusions(names: list[Any], cases: Cases) -> list[dict[str, Any]]:
    truth, said, _, count = take(cases, (cases.truth != cases.said) & (cases.said != UNREACHED))
    pairs, pair = np.unique(truth * len(names) + said, return_inverse=True)
    rows = np.bincount(pair, count)
    return [
        {
            "truth": names[pairs[i] // len(names)],
            "prediction": names[pairs[i] % len(names)],
            "rows": int(rows[i]),
        }
        for i in np.argsort(-rows, kind="stable")[:CONFUSIONS]
    ]


def _class_shares(found: Comparison) -> list[dict[str, Any]]:
    """Each class's share of all the valid rows, largest first.

    A blank is taken as predicted, but the interval allows for it to be of any class.
    """
    classes, census = len(found.names), found.census
    truth, said, level, count = take(found.cases, found.cases.said != INVALID)
    is_blank, chance = truth == BLANK, LEVEL_CHANCES[level]
    truth = np.where(is_blank, said, truth)

    def by_class(label: Vector, values: Vector) -> Vector:
        return np.bincount(label[label >= 0], (count * values)[label >= 0], classes)

    size, free = count.sum(), census.said.sum() - census.said[INVALID].sum()
    sums = sampling.Sums(
        y=by_class(truth, np.ones(len(truth))),
        f=by_class(said, chance),
        ff=by_class(said, chance**2),
        yf=by_class(said, chance * (truth == said)),
    )
    mean_chance = census.said[:classes] @ LEVEL_CHANCES / free
    share, half = sampling.class_shares(sums, size, mean_chance, free)
    own_blanks = by_class(said, is_blank) / size
    low, high = share - half - own_blanks, share + half + count[is_blank].sum() / size - own_blanks

    every = census.given + free * np.clip([share, low, high], 0, 1)
    share, low, high = (every / (free + census.given.sum())).tolist()
    return [
        {"label": found.names[c], "share": share[c], "interval": [low[c], high[c]]}
        for c in np.argsort(np.negative(share), kind="stable")
        if sums.y[c] or mean_chance[c] or census.given[c]
    ]
