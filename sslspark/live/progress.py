"""What the labels are doing: how many predictions the last one changed, and whether more help."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from sslspark.annotations.answers import RANDOM, TEST
from sslspark.annotations.classes import SKIPPED
from sslspark.annotations.spelling import class_text
from sslspark.live.held import HeldRun
from sslspark.maths import stability
from sslspark.maths.arrays import Vector
from sslspark.review import headlines, outputs
from sslspark.runtime import keys
from sslspark.store.format import Stability

PANEL_SCORES, PANEL_ROWS = 2**20, 20_000  # that take a few hundredths of a second to work out
MOVED, SETTLED = 0.1, 0.01  # of a value's interval, and of the values


def counts(held: HeldRun) -> dict[str, Any]:
    """Of the answers so far. `classes` has each class or tag that may be given, and its labels."""
    book = held.book
    answered = np.flatnonzero(book.label >= 0)
    is_test, tested = book.role[answered] == TEST, book.role == TEST
    used = book.classes_in(np.unique(book.label[answered]))
    names = list(
        dict.fromkeys(map(class_text, [*book.model.labels.declared, *held.classes, *used]))
    )
    row, place = outputs.members(book.answers(answered), names)
    labels = np.bincount(place[~is_test[row]], minlength=len(names)).tolist()
    return {
        "rows": len(book.ids),
        "labels": int(np.sum(~is_test)),
        "drawn": int(np.sum(book.role[answered] == RANDOM)),
        "tested": int(is_test.sum()),
        "skipped": int(np.sum((book.label == SKIPPED) & ~tested)),
        "classes": dict(sorted(zip(names, labels, strict=True))),
        "predicts": held.predicts,
    }


class Step:
    """One change of the labels, between two snapshots that rest on the same fit."""

    def __init__(self, before: HeldRun, after: HeldRun) -> None:
        self._before, self._after = before, after

    @cached_property
    def effect(self) -> dict[str, Any]:
        """How many other rows have another prediction. In a large run, a sample tells."""
        before, after = self._before, self._after
        panel, rows = _panel(after), len(after.book.ids)
        free = panel[(before.book.spreading(panel) < 0) & (after.book.spreading(panel) < 0)]
        changed = _differ(_said(before, free), _said(after, free)).sum() if len(free) else 0
        return {"rows": round(changed * rows / len(panel)), "is_exact": len(panel) == rows}


class Baseline(NamedTuple):
    labels: int
    drawn: int  # of those, at random
    rows: Vector
    said: pa.Table


class Progress:
    """Stability is judged as between two runs, whenever it is read and the labels have grown."""

    def __init__(self, saved: Stability | None) -> None:
        self.step: Step | None = None
        self._stability = saved
        self._baseline: Baseline | None = None

    def forget_predictions(self) -> None:
        """Those under other names cannot be compared with these."""
        self.step = self._baseline = None

    def read(self, held: HeldRun) -> dict[str, Any]:
        if held.predicts:
            self._follow(held)
        task, figures = held.book.model.labels.task, held.live.answers.fit.figures
        return {
            "changed": self.step.effect if self.step else None,
            "measures": headlines.of_random_rows(task, figures),
            "stability": structs.asdict(self._stability) if self._stability else None,
        }

    def _follow(self, held: HeldRun) -> None:
        book, then = held.book, self._baseline
        spreads = (book.label >= 0) & (book.role != TEST)
        labels, drawn = int(spreads.sum()), int(np.sum(book.role[spreads] == RANDOM))
        if then and labels >= then.labels:
            is_free = ~spreads[then.rows]
            if not (stability.is_due(then.labels, labels) and is_free.any()):
                return
            changed, is_settled = _change(
                then.said.filter(is_free), _said(held, then.rows[is_free])
            )
            is_settled &= stability.were_spread(labels - then.labels, drawn - then.drawn)
            self._stability = Stability(then.labels, labels, changed, is_settled)
        self._baseline = Baseline(labels, drawn, rows := _panel(held), _said(held, rows))


def _panel(held: HeldRun) -> Vector:
    rows = len(held.book.ids)
    size = min(rows, PANEL_ROWS, PANEL_SCORES // max(len(held.classes), 1))
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def _said(held: HeldRun, rows: Vector) -> pa.Table:
    decided = held.decisions(rows)
    return pa.table({n: decided[n] for n in ("prediction", "low", "high") if n in decided})


def _differ(before: pa.Table, after: pa.Table) -> Vector:
    if "low" not in after.column_names:
        return _codes(before) != _codes(after)
    moved = outputs.numbers(after, "prediction") - outputs.numbers(before, "prediction")
    return np.abs(moved) > MOVED * outputs.doubt(after)


def _change(before: pa.Table, after: pa.Table) -> stability.Change:
    if "low" not in after.column_names:
        return stability.change(_codes(before), _codes(after))
    share = float(_differ(before, after).mean())
    return stability.Change(share, share <= SETTLED)


def _codes(said: pa.Table) -> Vector:
    values = outputs.column(said, "prediction")
    if pa.types.is_list(values.type):
        values = pc.binary_join(values.cast(pa.list_(pa.string())), ";")
    return keys.hashes(values.cast(pa.string()).fill_null(""))
