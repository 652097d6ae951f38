"""A run's own record of its labels: written with it, and read back as a source for the next."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.annotations.answers import TEST
from sslspark.annotations.classes import SKIPPED
from sslspark.annotations.labels import Labels
from sslspark.annotations.notations import task_of_run
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import Source, entry_type
from sslspark.inputs.folders import StoredRun
from sslspark.maths.arrays import Vector
from sslspark.runtime import base
from sslspark.runtime.messages import Inbox
from sslspark.store import manifests
from sslspark.store.format import ANSWER, LEDGER, ROLES, LabelSource, RunManifest
from sslspark.store.location import Location
from sslspark.store.publish import Destination, Temporary


class Ledger(NamedTuple):
    """Merged, with the fingerprint of each row."""

    id: pa.Array
    label: Vector
    source: Vector
    role: Vector
    earlier: pa.Array
    fingerprint: pa.Array


def write(runtime: base.Runtime, labels: Labels, placed: base.Messages, folder: Location) -> None:
    """`placed` has a Ledger for each of the labels' partitions."""
    work = partial(_rows, pa.array([*labels.texts, ""]))
    schema = LEDGER.insert(0, pa.field("id", labels.id_format.type))
    runtime.write(base.Rows(work, labels.partitions, placed, schema), folder)


def _rows(texts: pa.Array, inbox: Inbox[Ledger]) -> Iterator[list]:
    def as_text(label: Vector) -> pa.Array:
        return texts.take(np.where(label == SKIPPED, len(texts) - 1, label))

    ids, label, source, role, earlier, fingerprint = inbox.one(Ledger)
    past_label, past_source = earlier.flatten().flatten()
    past = pa.StructArray.from_arrays([as_text(past_label.to_numpy()), past_source], fields=ANSWER)
    earlier = pa.ListArray.from_arrays(earlier.offsets, past)
    yield [ids, as_text(label), source, fingerprint, pa.array(ROLES).take(role), earlier]


def facts(labels: Labels) -> dict[str, Any]:
    """What a run's manifest says of its labels."""
    outcome, names = labels.outcome, labels.names
    return {
        "task": labels.task,
        "classes": labels.classes,
        "sources": labels.sources,
        "retired": labels.retired,
        "label_counts": labels.counts,
        "classes_without_labels": labels.unused,
        "unmatched_labels": outcome.unmatched,
        "skipped": outcome.skipped,
        "random_labels": outcome.random,
        "random_skipped": outcome.random_skipped,
        "test_labels": outcome.tested,
        "test_blanks": outcome.unanswered,
        "changed_labels": outcome.changed,
        "changed_examples": [
            f"id {id_} from {names[first]!r} to {names[second]!r}"
            for _, id_, first, second in outcome.changes
        ],
    }


def of_run(run: StoredRun, scratch: Location, same_graph: bool = False) -> Source:
    """A run's labels, as a source. Over the `same_graph` they need no fingerprints."""
    origins = run.manifest.sources or [LabelSource("no labels", is_column=True)]
    table = run.ledger(scratch)
    if same_graph or not run.manifest.numbered:
        table = table.only(name for name in table.names if name != "fingerprint")
    stored, label_type = run.manifest, entry_type(run.scored.type_of("prediction"))
    source = Source(str(run.folder), table, label_type, stored.label_col, origins=origins)
    return replace(source, retired=stored.retired, task=task_of_run(stored))


def test_sample(run: StoredRun, scratch: Location) -> Source | None:
    """The run's test rows alone, as the truth to measure it by."""
    if not run.manifest.test_labels:
        return None
    every = of_run(run, scratch, same_graph=True)
    table = every.table and every.table.only(("id", "label", "source", "role"))
    return replace(every, table=table and table.where_in("role", pa.array([ROLES[TEST]])))


def of_replaced(
    runtime: base.Runtime,
    to: Destination | Temporary,
    rows: TargetRows,
    going_on: StoredRun | None = None,
) -> Source | None:
    """The run at a destination, if it may have labels that a new run over these rows would not."""
    stored = manifests.find(RunManifest, to.out)
    if stored is None or (going_on and going_on.manifest.uid == stored.uid):
        return None
    run = StoredRun(runtime, to.out, stored)
    if all(source.is_column for source in run.manifest.sources):
        return None
    return of_run(run, to.scratch, same_graph=rows.graph_uid == stored.graph.uid)


def as_added(source: Source) -> Source:
    """Given by --labels, even those that began in a column are no longer the rows' own."""
    added = LabelSource(source.name)
    return replace(source, origins=[added if each.is_column else each for each in source.origins])
