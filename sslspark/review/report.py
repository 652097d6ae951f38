"""`report`: what one page says of a run, at the same size for a thousand rows or a billion."""

import base64
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.annotations.spelling import class_text
from sslspark.inputs.folders import StoredRun
from sslspark.review import headlines, pictures, projection, survey
from sslspark.review.cards import Card, Cards, id_texts, own_columns, text_columns
from sslspark.review.sheet import rows_in_order
from sslspark.review.survey import Contenders, Counts, Wanted
from sslspark.runtime.base import Runtime
from sslspark.store.format import RunManifest
from sslspark.tasks.classes.comparing import THRESHOLDS

TABLE_CLASSES = 300
COLUMNS, TEXTS, CHARACTERS, PICTURE_BYTES = 40, 3, 2_000, 2_048  # of a row, that the page holds
BARS = 20
LEAST_JUDGED = 5  # rows of a class, under which the share that is found says nothing

Measured = dict[str, Any] | None  # what `evaluate` found, if there is a truth


def contents(runtime: Runtime, run: StoredRun, measured: Measured) -> dict[str, Any]:
    """As page/report/main.js reads it. Lists of rows are ids, and `cards` has each row once."""
    stored = run.manifest
    largest = np.argsort(-np.array(stored.shares), kind="stable")[:TABLE_CLASSES].tolist()
    pairs = confused(stored, measured)
    names = [class_text(stored.classes[place]) for place in largest]
    found, counts = survey.of_run(runtime, run, Wanted(names, [each["pair"] for each in pairs]))
    mapped = found.of(survey.GIVEN, survey.OTHERS)
    places = projection.flatten(survey.positions(runtime, run, mapped))
    return {
        "name": run.folder.name,
        "task": stored.task,
        "rows": stored.rows,
        "labels": stored.labeled,
        "predicted": stored.predicted,
        "unreached": stored.unreached,
        "novel": int(counts.novel),
        "names": list(map(class_text, stored.classes)),
        "is_measured": bool(measured),
        "measures": headlines.of_run(stored, measured),
        "classes": _classes(stored, measured, largest, found, counts),
        "pairs": [
            each | {"ids": _examples(found, number, each["pair"], names)}
            for number, each in enumerate(pairs)
        ],
        "confidence": _confidence(stored, measured, counts),
        "map": {"ids": id_texts(mapped), "places": places.tolist()},
        **_cards(runtime, run, found.id.unique()),
    }


def confused(run: RunManifest, measured: Measured = None) -> list[dict[str, Any]]:
    """Pairs of classes, and how many true labels, or hidden ones, were taken for the other."""
    if measured:
        found = [(c["truth"], c["prediction"], c["rows"]) for c in measured.get("confusions", ())]
    else:
        hidden = run.held_out.confusions if run.held_out else []
        found = [(run.classes[c.given], run.classes[c.taken_for], c.count) for c in hidden]
    mistakes: dict[tuple[str, ...], int] = {}
    for truth, said, rows in found:
        pair = tuple(sorted(map(class_text, (truth, said))))
        mistakes[pair] = mistakes.get(pair, 0) + rows
    ranked = sorted(mistakes.items(), key=lambda each: -each[1])
    return [{"pair": list(pair), "mistakes": rows} for pair, rows in ranked]


def _examples(found: Contenders, number: int, pair: list[str], names: list[str]) -> list[str]:
    """No row lies between two classes if one has no label. The other's doubtful rows may be it."""
    doubtful = (found.of(survey.DOUBTFUL, group=names.index(n)) for n in pair if n in names)
    between = id_texts(found.of(survey.BETWEEN, group=number))
    return between or [id for ids in doubtful for id in id_texts(ids)]


def _cards(runtime: Runtime, run: StoredRun, ids: pa.Array) -> dict[str, Any]:
    id_col = run.manifest.id_col
    rows = rows_in_order(runtime, own_columns(run), id_col, ids).set_column(0, id_col, ids)
    decisions = [name for name in run.manifest.decisions if name != "scores"]
    decided = rows_in_order(runtime, run.scored.only([id_col, *decisions]), id_col, ids)
    for name in decisions:
        rows = rows.append_column(name, decided[name])
    every = Cards.for_rows(rows, text_columns(run))
    cards = every._replace(columns=every.columns[:COLUMNS], texts=min(every.texts, TEXTS))
    shown: list[Card] = cards.of(rows, CHARACTERS, _inline)
    left_out = len(every.columns) - len(cards.columns)
    return {"layout": cards._asdict() | {"left_out": left_out}, "cards": shown}


def _inline(_: str, cell: pa.Scalar) -> str | None:
    picture = pictures.read(cell.as_py())
    if picture is None or len(picture.content) > PICTURE_BYTES:
        return None
    return f"data:{picture.media_type};base64,{base64.b64encode(picture.content).decode()}"


def _classes(
    run: RunManifest, measured: Measured, places: list[int], found: Contenders, counts: Counts
) -> list[dict[str, Any]]:
    """`found` is the share of a class's `judged` rows that the run gets right."""
    hidden = zip(run.held_out.by_class, run.label_counts, strict=True) if run.held_out else ()
    recalls = dict(zip(run.classes, hidden, strict=False))
    if measured:
        listed = measured.get("classes") or measured.get("tags", ())
        recalls = {each["label"]: (each["recall"], each["rows"]) for each in listed}
    lines = []
    for group, place in enumerate(places):
        recall, judged = recalls.get(run.classes[place], (None, 0))
        lines.append(
            {
                "name": class_text(run.classes[place]),
                "share": run.shares[place],
                "labels": run.label_counts[place],
                "errors": round(counts.errors[group]),
                "found": recall if judged >= LEAST_JUDGED else None,
                "judged": judged,
                "typical": id_texts(found.of(survey.TYPICAL, group=group)),
                "doubtful": id_texts(found.of(survey.DOUBTFUL, group=group)),
            }
        )
    return lines


def _confidence(run: RunManifest, measured: Measured, counts: Counts) -> dict[str, Any] | None:
    """Each level has the run's predictions at that confidence or more, and any sample's."""
    if "confidence" not in run.decisions:
        return None
    sampled = {each["confidence"]: each for each in (measured or {}).get("thresholds", ())}
    return {
        "bars": counts.histogram.reshape(BARS, -1).sum(axis=1).tolist(),
        "levels": [
            {
                "confidence": level,
                "rows": int(counts.histogram[round(level * survey.BINS) :].sum()),
                "sample": sampled.get(level),
            }
            for level in THRESHOLDS
        ],
        "random_rows": run.calibration.sample,
        "hidden_labels": run.calibration.held_out if run.calibration.calibrated else 0,
    }
