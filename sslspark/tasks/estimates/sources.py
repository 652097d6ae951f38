"""From labels on vertices to the field's sources.

Spreading estimates a row's Y as K Y / K 1. The field is given Y / unit, and a last column that
makes each labelled row sum to 1, as a class's does. So it solves, slices and stops just as it does
for classes, and a row's sum is K 1.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from sslspark.evidence.folds import ClassCounts, Drawn, Labelled, count_votes
from sslspark.evidence.rows import Votes, Watched
from sslspark.field.sources import Sources
from sslspark.maths.arrays import per_unit, scramble
from sslspark.runtime.messages import Inbox, Sends, send, stack, take, to_driver

if TYPE_CHECKING:
    from sslspark.tasks.estimates.task import Estimates


def of_shard(
    task: "Estimates", inbox: Inbox[Labelled | Drawn]
) -> Sends[Sources | Watched | Votes | ClassCounts]:
    """A vertex has the mean Y of its copies. One whose labels are all set aside has zeros."""
    none = Labelled(np.empty(0, np.int32), np.empty(0, np.int32))
    labelled, drawn = (stack([none, *inbox.all(kind)]) for kind in (Labelled, Drawn))
    vertex, row = np.unique(labelled.vertex, return_inverse=True)
    is_used = ~task.is_set_aside[labelled.label]
    used = np.bincount(row, is_used, len(vertex))
    mean = sparse.csr_array(
        (is_used * per_unit(used)[row], (row, labelled.label)), (len(vertex), len(task.labels))
    )
    Y = (mean @ task.Y / task.unit).tocoo()
    rest = np.maximum((used > 0) - np.bincount(Y.row, Y.data, len(vertex)), 0)

    turn = np.argsort(np.argsort(scramble(vertex))) + inbox.partition
    fold = task.folds.of(turn, np.zeros(len(vertex), bool))
    entries = Sources.of(vertex[Y.row], Y.col, Y.data, fold[Y.row])
    yield send(inbox.partition, stack([entries, Sources.of(vertex, Y.shape[1], rest, fold)]))
    yield to_driver(ClassCounts(np.array([np.count_nonzero(used)])))

    share = task.plan.sample_labels / max(task.counts.sum(), 1)
    watched = vertex[(scramble(vertex + 1) <= share * 2.0**64) | (used == 0)]
    if len(watched):
        yield send(inbox.partition, Watched(watched))
    yield send(0, count_votes(labelled, take(drawn, np.isin(drawn.vertex, watched)), watched))
