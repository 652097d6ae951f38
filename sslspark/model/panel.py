"""Some rows' predictions, which a run keeps to see how far later labels change them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.labels import Labels
from sslspark.inputs.folders import StoredRun
from sslspark.maths import stability
from sslspark.maths.arrays import Vector
from sslspark.model.fitted import pack, unpack
from sslspark.runtime import keys
from sslspark.store.format import PANEL, Stability
from sslspark.store.location import Location

ROWS = 8_000  # about


class Panel(NamedTuple):
    """Rows with no given label: the hashes of their ids, and of their predictions."""

    key: Vector
    said: Vector

    @classmethod
    def of(cls, batch: pa.RecordBatch, rows: int) -> "Panel":
        """From a piece of an output that has so many rows in all."""
        key = keys.hashes(batch["id"])
        is_free = pc.not_equal(batch["status"], "labeled").to_numpy(zero_copy_only=False)
        is_in = is_free & (key / 2**63 < ROWS / rows)
        return cls(key[is_in], keys.hashes(batch["prediction"].filter(is_in).cast(pa.string())))


class Baseline(NamedTuple):
    labels: int
    drawn: int  # of those, at random
    panel: Panel


def follow(
    earlier: StoredRun | None, labels: Labels, panel: Panel, folder: Location
) -> Stability | None:
    """Store the baseline for the next run, and give the latest finding.

    The `earlier` run's baseline stands until the labels have grown enough to be judged.
    """
    kept = now = Baseline(sum(labels.counts), labels.outcome.random, panel)
    found = None
    if earlier and earlier.manifest.retired == labels.retired and (earlier.folder / PANEL).exists():
        then = unpack((earlier.folder / PANEL).read(), Baseline)
        _, before, after = np.intersect1d(then.panel.key, now.panel.key, return_indices=True)
        if stability.is_due(then.labels, now.labels) and len(before):
            changed, is_settled = stability.change(then.panel.said[before], panel.said[after])
            is_settled &= stability.were_spread(now.labels - then.labels, now.drawn - then.drawn)
            found = Stability(then.labels, now.labels, changed, is_settled)
        elif now.labels >= then.labels:
            kept, found = then, earlier.manifest.stability
    (folder / PANEL).write(pack(kept).tobytes())
    return found
