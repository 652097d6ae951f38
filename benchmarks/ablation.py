"""What each rule of the read-out is worth: the score that is lost with it switched off.

    python benchmarks/ablation.py digits wine fashion letter.parquet adult.parquet cora/ ...

Each situation is run once. The read-out is then fitted again on that run's sample with one rule
patched out, and judged on the same unlabelled rows. The members keep their scores, so what a rule
does for the classes that they are trained on is not counted.
"""

import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import accuracy_sets as sets
import accuracy_situations as situations
import numpy as np
import pyarrow.parquet as pq

from sslspark.evidence import discriminant, logistic, metric, spreading
from sslspark.maths import blend, novelty, priors, sizes
from sslspark.maths.arrays import sigmoid, softmax
from sslspark.tasks.classes import readout
from sslspark.tasks.classes.rule import fit_rule
from sslspark.tasks.classes.task import Classes

JUDGED_ROWS = 3_000
SMALL, DRAWS = 5_000, 3  # a data set with fewer rows gets so many draws, and any other gets one
SITUATIONS = (
    situations.plain,
    situations.uneven,
    situations.at_random,
    situations.wrong_labels,
    situations.one_corner,
    situations.missing_classes,
    situations.rare_class,
    situations.more_like_these,
    situations.first_batch,
)


def usual_weights(members, label, prior, usual, fit=blend.fit):
    weights = usual / usual.sum()
    return fit([blend.combine(members, weights)], label, prior, usual)._replace(weights=weights)


def only_downward(L, bias, wanted, freedom, most=np.inf, toward=priors._toward):
    return toward(L, bias, wanted, freedom, most) if most == 0 else bias


# What to patch: rules that read the hidden labels' ranks, and then those that come after.
RANK_RULES = {
    "pooled sizes": (sizes, "LEAST_SCATTER", 100.0),
    "a catch-all's background": (priors, "background", lambda size, given: 0.0 * given),
    "missing classes": (novelty, "ALL_LABELLED", 1 - 1e-16),
    "leeway for corners": (novelty, "LEEWAY", -100.0),
    "lone labels": (novelty, "unseen_share", lambda given: 0.0),
}
RULES = RANK_RULES | {
    "fitted weights": (blend, "fit", usual_weights),
    "a fitted share of wrong labels": (blend, "MOST_NOISE", 2e-4),
    "no veto": (blend, "KNEE", 1e3),
    "the labels' shares": (priors, "randomness", lambda *_: 0.0),
    "the scores' shares": (priors, "from_scores", lambda L: np.ones(L.shape[1])),
    "matching mean chances": (priors, "_toward", only_downward),
    "against flooding": (priors, "without_flooding", lambda L, bias, *_: bias),
}
MEMBERS = spreading.NEAR, metric.FAR, metric.NEAR, discriminant.NAME, logistic.NAME


def captured(case, graph):
    """Run the case, and give its task with what that task's read-out was fitted on."""
    asked, fit = Classes.asked, Classes.readout

    def fewer(task, sample):
        return np.sort(np.random.default_rng(0).permutation(asked(task, sample))[:JUDGED_ROWS])

    with (
        patch.object(Classes, "asked", fewer),
        patch.object(Classes, "readout", autospec=True, side_effect=fit) as called,
        case.run(graph),
    ):
        task, first, sample, hidden, free = called.call_args.args
    object.__setattr__(sample, "lift", cache(sample.lift))
    return task, first, sample, hidden, free


def answers(off, task, first, sample, hidden, free):
    """The free rows' places among the classes, or −1, and their confidence, with one thing `off`."""
    hidden, free = (
        each._replace(scores={name: L for name, L in each.scores.items() if name != off})
        for each in (hidden, free)
    )
    usual = {name: weight for member in task.members for name, weight in member.usual.items()}
    with ExitStack() as patches:
        if off in RULES:
            patches.enter_context(patch.object(*RULES[off]))
        if off in RANK_RULES:
            first = replace(first, rule=fit_rule(task.assumed, task.given, sample))
        found = readout.weighed(first, usual, sample, hidden)
        found = readout.biased(found, task.assumed, sample, hidden, free)
        chances = softmax(found.blend.power * found.log_scores(free.scores))
    known = sigmoid(-found.novelty(free.scores, sample.degree[free.rows]))
    has_class = found.blend.reaches(free.scores) & ~(task.assumed.open_world & (known < 0.5))
    return np.where(has_class, chances.argmax(axis=1), -1), has_class * known * chances.max(axis=1)


def worth(case, graph, row_of):
    """For each rule and member, the score and the calibration error without it, less with it."""
    _, _, sample, _, free = fitted = captured(case, graph)
    given = case.truth if case.given is None else case.given
    classes, rows = np.r_[np.unique(given[case.known]), -1], row_of[sample.vertex[free.rows]]
    if case.score is situations.accuracy_when_sure:  # too few rows are, for a small change to show
        case = case._replace(score=situations.accuracy)
    found = {}
    for off in (None, *RULES, *MEMBERS):
        place, confidence = answers(off, *fitted)
        found[off] = np.array(case.measure(rows, classes[place], confidence))
    return {off: found[off] - found[None] for off in found if off}


changes = defaultdict(lambda: defaultdict(list))  # by rule, and then by data set and situation
for name, X, truth in sets.load(sys.argv[1:]):
    with sets.graph(X) as graph:
        vertices = pq.read_table(Path(graph.folder.url.removeprefix("file://"), "vertices"))
        row_of = np.zeros(len(truth), int)
        row_of[vertices["_vertex"].to_numpy()] = vertices["id"].to_numpy()
        for situation in SITUATIONS:
            if situation is situations.one_corner and isinstance(X, Path):
                continue
            for seed in range(DRAWS if len(truth) < SMALL else 1):
                case = situation(X, graph, truth, seed)
                if case.known.sum() < 2:  # the rare class is too small to label
                    continue
                for off, change in worth(case, graph, row_of).items():
                    changes[off][name, situation.__name__.replace("_", " ")].append(change)
    print(name, file=sys.stderr, flush=True)

print("| without | score | calibration error | the score falls most | the error rises most |")
print("|---|---|---|---|---|")
for off, cells in changes.items():
    score, error = np.array([np.mean(each, axis=0) for each in cells.values()]).T
    where = [", ".join(cell) for cell in cells]
    extremes = f"{score.min():+.0f} ({where[score.argmin()]}) | {error.max():+.0f} ({where[error.argmax()]})"
    print(f"| {off} | {score.mean():+.2f} | {error.mean():+.2f} | {extremes} |")
