"""`labels`: a run's given labels, as a sheet to correct or to split a class with."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.gather import Labels
from sslspark.annotations.sources import class_array
from sslspark.annotations.spelling import clean, plain
from sslspark.errors import InputError, some
from sslspark.inputs.folders import StoredRun
from sslspark.review.sheet import Form, Sheet, make_sheet
from sslspark.settings import MAX_SHEET_ROWS


def given(run: StoredRun, labels: Labels, only: list[Any]) -> Sheet:
    """By class and then by id. With `only`, those of these classes."""
    chosen = _chosen(labels.classes, only) or labels.classes
    count = sum(n for name, n in zip(labels.classes, labels.counts, strict=True) if name in chosen)
    if count > MAX_SHEET_ROWS:
        raise InputError(
            f"a sheet may have at most {MAX_SHEET_ROWS:,} rows, but there are {count:,} labels. "
            "Take a class at a time with --only, or read the run's table."
        )
    table = run.scored.select({"id": run.manifest.id_col, "given": run.manifest.label_col})
    stored = class_array(chosen, labels.type)
    rows = run.runtime.to_arrow(table.where_in("given", stored))
    ids, found = rows.sort_by([("given", "ascending"), ("id", "ascending")]).columns
    names = pa.array(chosen).take(pc.index_in(found.combine_chunks(), stored))  # 2, and not 2.0
    form = Form.of(run.graph, run)
    return make_sheet(run.graph, form, labels, ids.combine_chunks(), {"given": names})


def _chosen(classes: list[Any], only: list[Any]) -> list[Any]:
    by_text = {plain(str(name)): name for name in classes}
    for name in only:
        if plain(clean(name)) not in by_text:
            raise InputError(
                f"--only must name a class ({some(classes)}), but {name!r} is none. "
                "Check its spelling."
            )
    return [by_text[plain(clean(name))] for name in only]
