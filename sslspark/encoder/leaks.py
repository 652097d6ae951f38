"""Find a column that gives the label away, such as a copy of it under other names."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np

from sslspark.encoder import gaps
from sslspark.inputs.opening import open_written
from sslspark.maths.arrays import Vector
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Sends, to_driver
from sslspark.store.encoding import SINGLE_VALUES
from sslspark.store.format import DECISIONS, GraphManifest, RunManifest
from sslspark.store.location import Location

log = logging.getLogger(__name__)

SAMPLE_ROWS = 2_000
LEAST_TELLING = 10  # labels, past each value's first, that are not of the commonest class
SLIPS = 0.05  # of those, since a label may be mistyped
VALUES_A_CLASS = 2  # a column with more is a good feature, and no copy


class Labelled(NamedTuple):
    """Hashes of some labelled rows' values: the label's, and then each column's."""

    hashes: Vector


def warn(runtime: Runtime, graph: GraphManifest, run: RunManifest, folder: Location) -> None:
    """From the run's table, which has the labels of every source beside the columns."""
    labels, names = sum(run.label_counts), graph.encoding.names(*SINGLE_VALUES)
    if not (names and graph.encoding.is_mixed) or labels < LEAST_TELLING:
        return
    table = open_written(runtime, folder)
    carried = set(table.names) - set(DECISIONS)
    names = [name for name in names if name in carried]
    columns = {str(place): name for place, name in enumerate([run.id_col, run.label_col, *names])}
    drawn = runtime.scan(partial(_sample, SAMPLE_ROWS / labels), table.select(columns))
    label, *features = runtime.collect(drawn).joined(Labelled).hashes.T
    for name, values in zip(names, features, strict=True):
        if gives_away(values, label):
            log.warning(
                "%r alone tells the label of the labelled rows. If it is a copy of the label, or "
                "is known only afterwards, leave it out of --features-col",
                name,
            )


def _sample(share: float, batches: Batches) -> Sends[Labelled]:
    for batch in batches:
        labelled = batch.filter(batch["1"].is_valid())
        drawn = labelled.filter(keys.in_sample(keys.hashes(labelled["0"]), share))
        if len(drawn):
            hashes = [keys.hashes(gaps.written(values)) for values in drawn.columns[1:]]
            yield to_driver(Labelled(np.column_stack(hashes)))


def gives_away(values: Vector, labels: Vector) -> bool:
    """Whether each of its few values goes with one class, on more rows than luck would explain."""
    value, label = (np.unique(each, return_inverse=True)[1] for each in (values, labels))
    if value.max() >= VALUES_A_CLASS * (label.max() + 1):
        return False
    counts = np.zeros((value.max() + 1, label.max() + 1), int)
    np.add.at(counts, (value, label), 1)
    errors = len(label) - counts.max(axis=1).sum()
    telling = len(label) - counts.sum(axis=0).max() - (len(counts) - 1)
    return bool(telling >= LEAST_TELLING and errors <= SLIPS * telling)
