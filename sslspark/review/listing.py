"""`labels`: a run's given labels, as a sheet to correct or to split a class with."""

from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.answers import TEST
from sslspark.annotations.labels import Labels
from sslspark.annotations.merge import Merged
from sslspark.annotations.reading import RowIds, deal_ids
from sslspark.annotations.sources import INFERRED, class_array
from sslspark.annotations.spelling import clean, plain
from sslspark.errors import InputError, some
from sslspark.inputs.folders import StoredRun
from sslspark.maths.arrays import Vector
from sslspark.review.sheet import Form, Sheet, make_sheet
from sslspark.runtime.messages import Inbox, Sends, stack, take, to_driver
from sslspark.settings import MAX_SHEET_ROWS


class Given(NamedTuple):
    id: pa.Array
    label: Vector  # places in the labels' names


def given(run: StoredRun, labels: Labels, only: list[Any]) -> Sheet:
    """The given labels, by label and then by id. `only` keeps those with one of these classes."""
    if only and not labels.notation.noun:
        raise InputError(f"--only names a class or a tag, but these are {labels.task}. Drop it.")
    chosen = set(_chosen(labels.classes, only))
    is_listed = [not only or bool(chosen & {*labels.notation.classes_in(n)}) for n in labels.names]
    if (count := sum(compress(labels.outcome.counts, is_listed))) > MAX_SHEET_ROWS:
        raise InputError(
            f"a sheet may have at most {MAX_SHEET_ROWS:,} rows, but there are {count:,} labels. "
            "Take a class at a time with --only, or read the run's table."
        )
    runtime, rows = run.runtime, run.scored.select({"id": run.manifest.id_col})
    messages = runtime.scan(partial(deal_ids, labels.partitions), rows) + labels.messages
    listed = runtime.step(partial(_listed, np.array(is_listed, bool)), labels.partitions, messages)
    none = Given(pa.array([], labels.id_format.type), np.empty(0, int))
    ids, places = stack([none, *runtime.collect(listed).all(Given)])
    label_type = labels.notation.type(INFERRED[labels.kind])  # 2, and not 2.0
    found = class_array(labels.names, label_type).take(places)
    keys = pa.table({"given": labels.notation.for_a_sheet(found), "id": ids})
    order = pc.sort_indices(keys, [("given", "ascending"), ("id", "ascending")])
    form = Form.of(run.graph, run)
    return make_sheet(run.graph, form, labels, ids.take(order), {"given": found.take(order)})


def _listed(is_listed: Vector, inbox: Inbox[RowIds | Merged]) -> Sends[Given]:
    """The table's own column would lack the labels that a session has not saved."""
    if Merged not in inbox or RowIds not in inbox:
        return
    merged, ids = inbox.joined(Merged), inbox.joined(RowIds).id
    merged = take(merged, (merged.label >= 0) & (merged.role != TEST))
    merged = take(merged, is_listed[merged.label])
    ids = ids.filter(pc.is_in(ids, merged.id))
    yield to_driver(Given(ids, merged.label[pc.index_in(ids, merged.id).to_numpy()]))


def _chosen(classes: list[Any], only: list[Any]) -> list[Any]:
    by_text = {plain(str(name)): name for name in classes}
    for name in only:
        if plain(clean(name)) not in by_text:
            raise InputError(
                f"--only must name a class ({some(classes)}), but {name!r} is none. "
                "Check its spelling."
            )
    return [by_text[plain(clean(name))] for name in only]
