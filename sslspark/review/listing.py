"""`labels`: a run's given labels, as a sheet to correct or to split a class with."""

from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.gather import INFERRED, Labels
from sslspark.annotations.sources import class_array, entry_type
from sslspark.annotations.spelling import clean, plain
from sslspark.errors import InputError, some
from sslspark.inputs.folders import StoredRun
from sslspark.review.sheet import Form, Sheet, make_sheet
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import Sends, to_driver
from sslspark.settings import MAX_SHEET_ROWS, VALUES


class Given(NamedTuple):
    id: pa.Array
    label: pa.Array


def given(run: StoredRun, labels: Labels, only: list[Any]) -> Sheet:
    """By label and then by id. With `only`, those that have one of these classes or tags."""
    if only and labels.task == VALUES:
        raise InputError("--only names a class or a tag, but these are values. Drop it.")
    chosen = set(_chosen(labels.classes, only))
    is_listed = [not only or bool(chosen & {*labels.notation.classes_in(n)}) for n in labels.names]
    if (count := sum(compress(labels.outcome.counts, is_listed))) > MAX_SHEET_ROWS:
        raise InputError(
            f"a sheet may have at most {MAX_SHEET_ROWS:,} rows, but there are {count:,} labels. "
            "Take a class at a time with --only, or read the run's table."
        )
    table = run.scored.select({"id": run.manifest.id_col, "given": run.manifest.label_col})
    wanted = class_array(sorted(chosen), entry_type(labels.type)) if only else None
    ids, found = run.runtime.collect(run.runtime.scan(partial(_scan, wanted), table)).joined(Given)
    found = found.cast(labels.notation.type(INFERRED[labels.kind]))  # 2, and not 2.0
    keys = pa.table({"given": labels.notation.for_a_sheet(found), "id": ids})
    order = pc.sort_indices(keys, [("given", "ascending"), ("id", "ascending")])
    form = Form.of(run.graph, run)
    return make_sheet(run.graph, form, labels, ids.take(order), {"given": found.take(order)})


def _scan(wanted: pa.Array | None, batches: Batches) -> Sends[Given]:
    for batch in batches:
        label, rows = batch["given"], pc.indices_nonzero(batch["given"].is_valid())
        if wanted is not None and pa.types.is_list(label.type):
            rows = pc.list_parent_indices(label).filter(pc.is_in(label.flatten(), wanted)).unique()
        elif wanted is not None:
            rows = pc.indices_nonzero(pc.is_in(label, wanted))
        yield to_driver(Given(batch["id"].take(rows), label.take(rows)))


def _chosen(classes: list[Any], only: list[Any]) -> list[Any]:
    by_text = {plain(str(name)): name for name in classes}
    for name in only:
        if plain(clean(name)) not in by_text:
            raise InputError(
                f"--only must name a class ({some(classes)}), but {name!r} is none. "
                "Check its spelling."
            )
    return [by_text[plain(clean(name))] for name in only]
