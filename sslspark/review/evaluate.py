"""`evaluate`: how good the predictions are, against labels that the run has not seen."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.labels.gather import Labels
from sslspark.labels.merge import Merged
from sslspark.labels.sources import class_array
from sslspark.maths import metrics
from sslspark.maths.arrays import Vector, groups
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Inbox, Message, send, to_driver
from sslspark.runtime.tables import Table
from sslspark.store.format import ScoredManifest

THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
CONFUSIONS = 10
OTHER = "(other)"


class Said(NamedTuple):
    """Rows with no given label: the class of each or −1, and how many THRESHOLDS it passes."""

    id: pa.Array
    said: Vector
    level: Vector


class Outcomes(NamedTuple):
    """`rows[i]` rows of class `truth[i]` were given class `said[i]`, at confidence `level[i]`."""

    truth: Vector
    said: Vector
    level: Vector
    rows: Vector


def figures(runtime: Runtime, scored: Table, run: ScoredManifest, truth: Labels) -> dict[str, Any]:
    """After `--open`, the true classes that the run lacks are one, which status `other` names."""
    names = truth.names
    merged = np.arange(len(names))
    if run.settings.get("open"):
        merged[[name not in run.classes for name in names]] = len(names)
        names = [*names, OTHER]
    columns = {"id": run.id_col} | {name: name for name in ("prediction", "confidence", "status")}
    work = partial(_scan, class_array(truth.names, truth.type), truth.partitions)
    said = runtime.scan(work, scored.select(columns))
    compare = partial(_compare, merged, truth.partitions)
    outcomes = runtime.step(compare, truth.partitions, said + truth.messages)
    reports = runtime.collect(runtime.step(_add_up, truth.partitions, outcomes))
    if Outcomes not in reports:
        raise InputError(
            f"the truth must cover rows that had no given label, but none is in "
            f"{truth.sources[-1].name}. Check its ids and --truth-col."
        )
    return _figures(names, *reports.joined(Outcomes))


def _scan(names: pa.Array, partitions: int, batches: Batches) -> Iterator[Message]:
    for batch in batches:
        batch = batch.filter(pc.not_equal(batch["status"], "labeled"))
        said = pc.index_in(batch["prediction"].cast(names.type), names).fill_null(-1).to_numpy()
        said = np.where(pc.equal(batch["status"], "other"), len(names), said)
        level = np.searchsorted(THRESHOLDS, batch["confidence"].fill_null(0).to_numpy(), "right")
        yield from keys.deal(Said(batch["id"], said, level), batch["id"], partitions)


def _compare(merged: Vector, partitions: int, inbox: Inbox) -> Iterator[Message]:
    if Said in inbox and Merged in inbox:
        rows, truth = inbox.joined(Said), inbox.joined(Merged)
        true_class = np.where(truth.label < 0, -1, merged[truth.label])
        place = pc.index_in(rows.id, truth.id).fill_null(-1).to_numpy()
        label = np.r_[true_class, -1][place]  # −1 for a row that has no truth
        cases = np.column_stack([label, rows.said, rows.level])[label >= 0]
        cases, counts = np.unique(cases, axis=0, return_counts=True)
        for partition, these in groups(cases[:, 0] % partitions):
            yield send(partition, Outcomes._make([*cases[these].T, counts[these]]))


def _add_up(inbox: Inbox) -> Iterator[Message]:
    """So that the driver gets each case once, however many rows there are."""
    outcomes = inbox.joined(Outcomes)
    cases, case = np.unique(np.column_stack(outcomes[:3]), axis=0, return_inverse=True)
    rows = np.bincount(case.ravel(), outcomes.rows).astype(int)
    yield to_driver(Outcomes._make([*cases.T, rows]))


def _figures(
    names: list[Any], truth: Vector, said: Vector, level: Vector, count: Vector
) -> dict[str, Any]:
    rows = int(count.sum())
    right = count * (truth == said)
    tally = metrics.tallies(truth, said, count, len(names))
    return {
        "rows": rows,
        "unreached": int(count[said < 0].sum()),
        **_share("accuracy", right.sum(), rows),
        "macro_f1": metrics.macro_f1(tally),
        "macro_f1_interval": metrics.macro_f1_interval(truth, said, count, len(names)),
        "classes": [
            {
                "label": name,
                "rows": int(true),
                **_share("precision", hits, claimed),
                **_share("recall", hits, true),
            }
            for name, (hits, true, claimed) in zip(names, tally.T, strict=True)
            if true or claimed
        ],
        "confusions": _confusions(names, truth, said, count),
        "thresholds": [
            {
                "confidence": threshold,
                "rows": int(count[level > below].sum()),
                **_share("share", count[level > below].sum(), rows),
                **_share("accuracy", right[level > below].sum(), count[level > below].sum()),
            }
            for below, threshold in enumerate(THRESHOLDS)
        ],
    }


def _share(name: str, hits: float, trials: float) -> dict[str, Any]:
    return {
        name: float(hits / trials) if trials else None,
        f"{name}_interval": metrics.wilson(hits, trials),
    }


def _confusions(
    names: list[Any], truth: Vector, said: Vector, count: Vector
) -> list[dict[str, Any]]:
    wrong = (truth != said) & (said >= 0)
    pairs, pair = np.unique(truth[wrong] * len(names) + said[wrong], return_inverse=True)
    rows = np.bincount(pair, count[wrong])
    return [
        {
            "truth": names[pairs[i] // len(names)],
            "prediction": names[pairs[i] % len(names)],
            "rows": int(rows[i]),
        }
        for i in np.argsort(-rows, kind="stable")[:CONFUSIONS]
    ]
