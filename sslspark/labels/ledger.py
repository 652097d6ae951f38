"""A run's own record of its labels: written with it, and read back as a source for the next."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs.folders import StoredRun
from sslspark.inputs.opening import open_written
from sslspark.labels.answers import TEST
from sslspark.labels.classes import SKIPPED
from sslspark.labels.gather import Labels, id_partitions
from sslspark.labels.rows import TargetRows
from sslspark.labels.sources import Source
from sslspark.maths.arrays import Vector
from sslspark.runtime import base, keys
from sslspark.runtime.messages import Inbox, Message
from sslspark.runtime.tables import Table
from sslspark.store import manifests
from sslspark.store.format import ANSWER, LABELS, LEDGER, ROLES, LabelSource, RunManifest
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
    """Over the `same_graph` the ids have not moved, so no fingerprints are needed."""
    origins = run.manifest.sources or [LabelSource("no labels", is_column=True)]
    if run.manifest.format_version == 1:
        table, origins = _of_format_1(run, scratch / f"ledger-{run.manifest.uid}")
    else:
        table = open_written(run.runtime, run.folder / LABELS)
        if same_graph or not run.manifest.numbered:
            table = table.only(name for name in table.names if name != "fingerprint")
    label_type, label_col = run.scored.type_of("prediction"), run.manifest.label_col
    retired = run.manifest.retired
    return Source(str(run.folder), table, label_type, label_col, origins=origins, retired=retired)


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
    if stored.format_version > 1 and all(source.is_column for source in stored.sources):
        return None
    same_graph = rows.graph_uid == stored.graph.uid
    return of_run(StoredRun(runtime, to.out, stored), to.scratch, same_graph)


def as_added(source: Source) -> Source:
    """Given by --labels, even those that began in a column are no longer the rows' own."""
    added = LabelSource(source.name)
    return replace(source, origins=[added if each.is_column else each for each in source.origins])


class InOutput(NamedTuple):
    id: pa.Array
    label: pa.Array


class InColumn(InOutput):
    """The labels of the graph's own column."""


def _of_format_1(run: StoredRun, folder: Location) -> tuple[Table, list[LabelSource]]:
    """It records no sources, so a label that differs from its graph's column counts as added."""
    runtime, stored = run.runtime, run.manifest
    partitions = id_partitions(runtime, stored.rows)
    labels = run.scored.select({"id": stored.id_col, "label": stored.label_col})
    messages = runtime.scan(partial(_scan, InOutput, partitions), labels)
    with suppress(InputError):  # the graph may be gone
        if stored.label_source:
            column = Source.in_column(TargetRows.of_graph(run.graph), stored.label_source)
            messages += runtime.scan(partial(_scan, InColumn, partitions), column.table)
    schema = pa.schema({"id": labels.type_of("id"), "label": pa.string(), "source": pa.int32()})
    folder.delete()
    runtime.write(base.Rows(_attribute, partitions, messages, schema), folder)
    origins = [LabelSource(f"column {stored.label_source!r}", True), LabelSource("--labels")]
    return open_written(runtime, folder), origins


def _scan(kind: type[InOutput], partitions: int, batches: base.Batches) -> Iterator[Message]:
    for batch in batches:
        ids, labels = batch.drop_null().columns
        text = pc.utf8_trim_whitespace(labels.cast(pa.string()))
        yield from keys.deal(kind(ids, text), ids, partitions)


def _attribute(inbox: Inbox) -> Iterator[list]:
    if InOutput in inbox:
        ids, labels = inbox.joined(InOutput)
        is_added = np.ones(len(ids), np.int32)
        if InColumn in inbox:
            column = inbox.joined(InColumn)
            own = column.label.take(pc.index_in(ids, column.id))
            is_added = pc.not_equal(labels, own).fill_null(True)
        yield [ids, labels, is_added]
