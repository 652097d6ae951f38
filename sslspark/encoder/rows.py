"""Open a user's rows together with their encoding: a new one, or a stored graph's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sslspark.encoder import fitting, gaps
from sslspark.encoder.encoder import Encoder, Misfit, refusal
from sslspark.errors import InputError, some
from sslspark.inputs import vectors
from sslspark.inputs.columns import find
from sslspark.inputs.features import FeatureTable, not_a_number, open_features
from sslspark.inputs.folders import StoredGraph
from sslspark.inputs.opening import Opener
from sslspark.runtime.base import Runtime
from sslspark.runtime.messages import Inbox
from sslspark.settings import FeatureSettings, Options
from sslspark.store import encoding as kinds
from sslspark.store.encoding import AXES, Axes, Column, Encoding
from sslspark.store.format import Landmarks
from sslspark.store.location import Location


def open_rows(
    opener: Opener, given: Any, options: Options, label_col: str, usual_id: str | None = None
) -> FeatureTable:
    rows = open_features(opener, given, options.settings(FeatureSettings), label_col, usual_id)
    if fitting.needs_sample(rows):
        rows = fitting.fit(opener.runtime, rows, keeps_units=options.get("scale") == "none")
    return _with_model_used(rows)


def like_stored(rows: FeatureTable, graph: StoredGraph) -> FeatureTable:
    """New rows, with their columns matched to the graph's: by name, or else in order."""
    stored = graph.manifest
    if not stored.encoding.columns:
        _check_plain(rows)
        matched = [find(rows.feature_cols, name) for name in stored.feature_cols]
        if len(matched) > 1 and set(matched) == set(rows.feature_cols):
            rows = rows._replace(feature_cols=[name for name in matched if name])
        return _with_model_used(rows)

    encoding, others = stored.encoding, [n for n in rows.feature_cols if n not in rows.text_cols]
    own = _matched(encoding.text_cols, rows.text_cols, "--text-col")
    own |= _matched([n for n in stored.feature_cols if n not in own], others, "--features-col")
    for column in encoding.used:
        kind = rows.table.type_of(own[column.name])
        if column.kind not in (kinds.VECTOR, kinds.SPARSE) and not gaps.is_single(kind):
            raise InputError(
                f"a column must keep its kind, but {own[column.name]!r} is of type {kind}, and the "
                f"run read it as {column.kind}. Convert it."
            )
    names = rows.table.names
    sources = [own.get(column.name) or find(names, column.name) for column in encoding.columns]
    axes = {
        place: Axes.from_bytes((graph.folder / AXES.format(place)).read())
        for place, column in enumerate(encoding.columns)
        if column.kind == kinds.SPARSE
    }
    return _with_model_used(rows.encoded_by(encoding, sources, axes))


def _matched(stored: list[str], own: Sequence[str], option: str) -> dict[str, str]:
    by_name = {name: match for name in stored if (match := find(own, name))}
    if len(by_name) < len(stored) and len(own) != len(stored):
        raise InputError(
            f"new rows need the columns that the run was made from, {some(stored)}, but {option} "
            f"gives {some(own) or 'none'}. Name one for each, in that order."
        )
    return by_name if len(by_name) == len(stored) else dict(zip(stored, own, strict=True))


def _check_plain(rows: FeatureTable) -> None:
    fields = list(rows.table.only(rows.feature_cols).schema)
    wrong = [field for field in fields if not vectors.is_number(field.type)]
    if wrong and not (len(fields) == 1 and vectors.is_vector(fields[0].type)):
        example = not_a_number(rows.dataset, wrong[0].name) if wrong[0].type == "string" else ""
        raise InputError(
            f"new rows need numbers or a vector, as the run's rows had, but {wrong[0].name!r} is "
            f"of type {wrong[0].type}.{example} Mend it, or change --features-col."
        )


def _with_model_used(rows: FeatureTable) -> FeatureTable:
    if rows.settings.model and not rows.encoding.model:
        raise InputError(
            f"--model embeds text, but none of {some(rows.feature_cols)} is read as text. Name "
            "the text with --text-col, or drop --model."
        )
    return rows


def with_gaps_filled(
    runtime: Runtime, rows: FeatureTable, graph: StoredGraph | None
) -> FeatureTable:
    """For plain numbers that turned out to have gaps. In new rows the graph's middle fills them."""
    if graph is None:
        return fitting.fit(runtime, rows, keeps_units=True)
    landmarks = runtime.collect(graph.load(runtime, Landmarks)).joined(Landmarks).landmarks
    middle = np.median(landmarks, axis=0)
    if scaling := graph.manifest.scaling:
        middle = np.array(scaling.centre)
    elif graph.settings.metric == "cosine":  # its points have lost their lengths
        middle = 0 * middle
    return _as_numbers(rows, np.resize(middle, len(rows.feature_cols)).tolist())


def allowing_gaps(rows: FeatureTable) -> FeatureTable:
    """For fingerprints, which are needed before it is known whether plain numbers have gaps."""
    return _as_numbers(rows, [0.0] * len(rows.feature_cols)) if rows.may_hide_gaps else rows


def _as_numbers(rows: FeatureTable, centres: list[float]) -> FeatureTable:
    named = zip(rows.feature_cols, centres, strict=True)
    columns = [Column(name, kinds.NUMBER, 1, centre) for name, centre in named]
    return rows.encoded_by(Encoding(columns), rows.feature_cols, {})


def encoder_of(rows: FeatureTable) -> Encoder | None:
    """None for features that are used as they are."""
    if not rows.encoding.columns:
        return None
    return Encoder(rows.encoding, rows.settings.skip_invalid, rows.axes)


def check_before_embedding(runtime: Runtime, encoder: Encoder, rows: FeatureTable) -> None:
    """In a pass of its own, so that a refusal does not come after hours."""
    if not encoder.skip_invalid and len(rows.encoding.used) > len(rows.encoding.text_cols):
        refuse_misfits(rows.encoding, runtime.collect(runtime.scan(encoder.misfits, rows.points)))


def refuse_misfits(encoding: Encoding, reports: Inbox) -> None:
    for misfit in reports.all(Misfit):
        raise refusal(encoding, misfit)


def store_axes(rows: FeatureTable, folder: Location) -> None:
    for place, axes in rows.axes.items():
        (folder / AXES.format(place)).write(axes.to_bytes())
