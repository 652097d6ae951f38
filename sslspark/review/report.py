"""`report`: one page about a run, of the same size for a thousand rows or a billion.

Users' text reaches the page in two ways only: through the template, which escapes it, and as JSON,
which report.js sets as text.
"""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from plotly.offline import get_plotlyjs

from sslspark.inputs.folders import StoredRun
from sslspark.review import projection, survey
from sslspark.review.sheet import rows_in_order
from sslspark.review.sheet_files import as_text
from sslspark.review.survey import Contenders, Counts
from sslspark.runtime.base import Runtime
from sslspark.store.format import DECISIONS, RunManifest

TABLE_CLASSES = 300
COLUMNS, CHARACTERS = 4, 200  # of a row's own, that are shown
NEEDY_CLASSES, PAIRS = 10, 10
FEW_LABELS = 3
UNSURE = 0.7


class Row(NamedTuple):
    """A row as text. `cells` are its id and its own first columns."""

    cells: list[str]
    label: int  # a place in the classes, or −1
    status: str
    confidence: float | None
    novelty: float | None


class Class(NamedTuple):
    place: int
    name: str
    colour: str
    share: float
    labels: int
    accuracy: float | None
    errors: float  # to expect among the rows that it was given to
    typical: list[Row]
    doubtful: list[Row]


def page(runtime: Runtime, run: StoredRun, measured: dict[str, Any] | None) -> str:
    """`measured` is what `evaluate` found, if there is a truth."""
    stored = run.manifest
    largest = np.argsort(-np.array(stored.shares), kind="stable")[:TABLE_CLASSES]
    found, counts = survey.of_run(runtime, run, np.isin(np.arange(len(stored.classes)), largest))
    rows = _Rows(runtime, run, found.id.unique())
    classes = _classes(stored, measured, largest.tolist(), found, counts, rows)
    scripts = [get_plotlyjs(), files(__package__).joinpath("report.js").read_text("utf-8")]

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters |= {"number": "{:,.0f}".format, "percent": "{:.1%}".format}
    return pages.get_template("report.html").render(
        name=run.folder.name,
        run=stored,
        measured=measured,
        advice=list(_advice(stored, counts, bool(measured and measured["looks_random"]))),
        from_features=run.graph.has_features,
        classes=classes,
        needy=_needy(classes),
        pairs=_confused(stored, measured),
        columns=rows.columns,
        strange=rows.of(found.of(survey.STRANGE)),
        unreached=rows.of(found.of(survey.UNREACHED)),
        data=_chart_data(runtime, run, found.of(survey.GIVEN, survey.OTHERS), counts, rows),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
    )


class _Rows:
    """The few rows that the page shows, read once."""

    def __init__(self, runtime: Runtime, run: StoredRun, ids: pa.Array) -> None:
        self.ids = ids
        stored = run.manifest
        hidden = (stored.id_col, stored.label_col, *DECISIONS)
        self.columns = [stored.id_col, *[n for n in run.scored.names if n not in hidden][:COLUMNS]]
        wanted = [*self.columns, *(name for name in DECISIONS if name != "scores")]
        scored = run.scored.only(wanted)
        table = rows_in_order(runtime, scored, stored.id_col, ids)
        cells = zip(*(as_text(table[n], CHARACTERS).to_pylist() for n in self.columns), strict=True)
        label = pc.index_in(table["prediction"], survey.class_names(run)).fill_null(-1)
        novelty = table["novelty"]
        decided = (c.to_pylist() for c in (label, table["status"], table["confidence"], novelty))
        self.rows = [Row(list(own), *rest) for own, *rest in zip(cells, *decided, strict=True)]

    def of(self, chosen: Contenders) -> list[Row]:
        return [self.rows[place] for place in pc.index_in(chosen.id, self.ids).to_pylist()]


def _classes(
    run: RunManifest,
    measured: dict[str, Any] | None,
    places: list[int],
    found: Contenders,
    counts: Counts,
    rows: _Rows,
) -> list[Class]:
    accuracy = run.held_out.by_class if run.held_out else [None] * len(run.classes)
    if measured:
        recall = {each["label"]: each["recall"] for each in measured["classes"]}
        accuracy = [recall.get(name) for name in run.classes]
    typical, doubtful = (rows.of(found.of(kind)) for kind in (survey.TYPICAL, survey.DOUBTFUL))
    colours = projection.palette(len(run.classes))
    return [
        Class(
            place,
            str(run.classes[place]),
            colours[place],
            run.shares[place],
            run.label_counts[place],
            accuracy[place],
            float(counts.errors[place]),
            [row for row in typical if row.label == place],
            [row for row in doubtful if row.label == place],
        )
        for place in places
    ]


def _needy(classes: list[Class]) -> list[Class]:
    """Where one more label stands against the most expected errors."""
    ranked = sorted(classes, key=lambda each: -each.errors / (each.labels + 1))
    return [each for each in ranked if each.errors >= 1 or each.labels < FEW_LABELS][:NEEDY_CLASSES]


def _confused(run: RunManifest, measured: dict[str, Any] | None) -> list[tuple[Any, Any, int]]:
    if measured:
        return [
            (each["truth"], each["prediction"], each["rows"]) for each in measured["confusions"]
        ]
    pairs = run.held_out.confusions[:PAIRS] if run.held_out else []
    return [(run.classes[each.given], run.classes[each.taken_for], each.count) for each in pairs]


def _chart_data(
    runtime: Runtime, run: StoredRun, sample: Contenders, counts: Counts, rows: _Rows
) -> dict[str, Any]:
    X = survey.positions(runtime, run, sample.id)
    x, y = projection.flatten(X).astype(float).round(3).T.tolist()
    return {
        "points": [row._asdict() | {"x": x[i], "y": y[i]} for i, row in enumerate(rows.of(sample))],
        "columns": rows.columns,
        "classes": list(map(str, run.manifest.classes)),
        "colours": projection.palette(len(run.manifest.classes)),
        "novel": survey.NOVEL,
        "histogram": counts.histogram.tolist(),
    }


def _advice(run: RunManifest, counts: Counts, is_measured: bool) -> Iterator[str]:
    """What to do next, the most pressing first."""
    if run.held_out and run.held_out.no_better_than_chance:
        yield (
            "On hidden labels the run is no better than chance. The features may not tell these "
            "classes apart, or the labels may be on the wrong rows."
        )
    if run.invalid:
        yield f"{run.invalid:,} rows have features that cannot be used. Mend them and run again."
    if run.unreached:
        yield (
            f"No label reaches {run.unreached:,} rows. They may hold classes that you have not "
            "seen yet: `sslspark suggest` picks among them."
        )
    if unused := len(run.classes_without_labels):
        yield (
            f"{unused:,} of the listed classes have no label, so no row can get them. "
            "Find an example of each."
        )
    if scarce := sum(count < FEW_LABELS for count in run.label_counts):
        yield f"{scarce:,} of the classes have fewer than {FEW_LABELS} labels. Add some."
    if not (run.calibration.calibrated or run.accuracy):
        yield "There are too few labels to calibrate on. Do not read confidence as a chance yet."
    if unsure := counts.histogram[: round(UNSURE * survey.BINS)].sum():
        yield (
            f"{unsure:,} predictions have a confidence under {UNSURE}. Label a batch from "
            "`sslspark suggest`, and propagate again."
        )
    if run.held_out and run.held_out.confusions:
        yield "Look for mistakes in the given labels with `sslspark audit`."
    if not is_measured:
        yield (
            "Before you rely on the result, label a sample from `sslspark suggest --random`, and "
            "give it to this report as `--truth`. Only a random sample measures accuracy fairly."
        )
