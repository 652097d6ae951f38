"""Tell from a sample of rows what kind each column is, and measure it."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from sslspark.encoder import categories, dates, dense, gaps, models, numbers, sparse
from sslspark.encoder.encoder import misfits_in, refusal
from sslspark.errors import InputError, some
from sslspark.inputs import datasets, vectors
from sslspark.inputs.columns import LIKE_AN_ID
from sslspark.inputs.features import FeatureTable, not_a_number
from sslspark.inputs.types import is_whole
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Runtime
from sslspark.runtime.messages import Sends, to_driver
from sslspark.settings import FEATURES, MAX_DIMENSIONS, MODEL
from sslspark.store import encoding as kinds
from sslspark.store.encoding import Column, Encoding

SAMPLE_ROWS, SAMPLE_BYTES = 20_000, 2**26
UNIQUE = 0.95  # of an identifier's values. The rest may be repeats by mistake
WORDS_IN_TEXT = 3  # in the mean. "New York" is a category
WORD_BREAK = r" |[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{3}"  # these scripts have no spaces
WIDEST_FROM_SCIPY = 1_024  # that is made dense. Spark's sparse vectors are, up to MAX_DIMENSIONS


class Sampled(NamedTuple):
    rows: pa.StructArray


def needs_sample(rows: FeatureTable) -> bool:
    """One vector is used as it is, and so are numbers, unless a pattern took a doubtful one."""
    types = {field.name: field.type for field in rows.table.only(rows.feature_cols).schema}
    if rows.text_cols:
        return True
    if not all(map(vectors.is_number, types.values())):
        first, *others = types
        if types == {FEATURES: pa.string()}:  # most likely vectors, written in some other way
            raise InputError(
                f"the column {FEATURES!r} must hold vectors, but it is {FEATURES}: string."
                f"{not_a_number(rows.dataset, FEATURES)} Write them as [0.1, 0.2], or if they are "
                "text name the column with --text-col."
            )
        return bool(others) or not vectors.is_vector(types[first]) or _is_wide(rows, first)
    filled = {name for each in rows.dataset.fragments for name in each.schema.names}
    return any(
        name not in filled or (is_whole(types[name]) and LIKE_AN_ID.fullmatch(name))
        for name in rows.matched
    )


def _is_wide(rows: FeatureTable, name: str) -> bool:
    """Whether a column holds sparse vectors that are not to be made dense, by its first rows."""
    if not (pa.types.is_struct(kind := rows.table.type_of(name)) and vectors.is_vector(kind)):
        return False
    first = next(datasets.batches_of(rows.dataset))
    values = getattr(first[name], "storage", first[name]) if name in first.schema.names else None
    widest = WIDEST_FROM_SCIPY if rows.is_from_scipy else MAX_DIMENSIONS
    return values is not None and vectors.usual_length(values) > widest


def fit(runtime: Runtime, rows: FeatureTable, keeps_units: bool) -> FeatureTable:
    """The same rows with an encoding, and with only the features that it uses."""
    unknown = [name for name in rows.feature_cols if name not in rows.text_cols]
    sample = _draw(runtime, rows, unknown) if unknown else pa.record_batch({})
    columns, axes = [], {}
    for place, name in enumerate(unknown):
        values = sample[str(place)]
        if _is_wide(rows, name):
            column, axes[place] = sparse.fit(name, values)
        else:
            column = _column(name, values, name in rows.matched, rows.table.rows)
        columns.append(column)
    columns += [_text(name, rows.table.type_of(name)) for name in rows.text_cols]

    types = map(rows.table.type_of, rows.feature_cols)
    are_plain = all(vectors.is_number(kind) or vectors.is_vector(kind) for kind in types)
    is_mixed = bool(rows.text_cols) or not are_plain
    for place, column in enumerate(columns):
        if column.kind == kinds.BOOLEAN and not is_mixed:  # among numbers, it is one too
            columns[place] = numbers.fit(column.name, sample[str(place)])
    encoding = Encoding(columns, is_mixed=is_mixed, sampled=len(sample))
    is_one_sparse_column = len(encoding.used) == len(axes) == 1
    if keeps_units or encoding.is_numbers or is_one_sparse_column:
        encoding = structs.replace(encoding, columns=list(map(_in_own_units, encoding.columns)))
    _check(encoding, sample)
    if encoding.text_cols:
        model = models.fetch(rows.settings.model or MODEL).model
        encoding = structs.replace(encoding, model=model)
    return rows.encoded_by(encoding, [column.name for column in columns], axes)


def _draw(runtime: Runtime, rows: FeatureTable, names: list[str]) -> pa.RecordBatch:
    """Rows are drawn and ordered by the hashes of their ids, so their own order does not matter."""
    first = next(datasets.batches_of(rows.dataset))
    size = sum(first[name].nbytes for name in set(names).intersection(first.schema.names))
    # A power of two, so that the sample seldom depends on which rows come first.
    row_bytes = 2 ** (size // max(1, len(first))).bit_length()
    share = min(SAMPLE_ROWS, SAMPLE_BYTES // row_bytes + 100) / rows.table.rows
    table = rows.table.select({"id": rows.id_col} | {str(i): n for i, n in enumerate(names)})
    reports = runtime.collect(runtime.scan(partial(_sample, share), table))
    if Sampled not in reports:  # of distinct ids, a hundred or more are expected
        raise InputError(
            f"every row needs an id of its own, but {rows.id_col!r} has only a few different "
            f"values in {rows.table.rows:,} rows. Name another column with --id-col."
        )
    drawn = reports.joined(Sampled).rows
    return pa.RecordBatch.from_struct_array(drawn.take(np.argsort(keys.hashes(drawn.field("id")))))


def _sample(share: float, batches: Batches) -> Sends[Sampled]:
    for batch in batches:
        if len(drawn := batch.filter(keys.in_sample(keys.hashes(batch["id"]), share))):
            yield to_driver(Sampled(drawn.to_struct_array()))


def _column(name: str, values: pa.Array, may_leave_out: bool, rows: int) -> Column:
    """A column that was asked for by name is used, or else refused."""
    kind = values.type
    if vectors.is_vector(kind) and vectors.usual_length(values):
        return dense.fit(name, values)
    if values.null_count < len(values) and not gaps.is_single(kind):
        return _left_out(name, kinds.UNREADABLE, may_leave_out, f"is of type {kind}")
    known = gaps.written(values).drop_null() if values.null_count < len(values) else []
    if not len(known):
        return _left_out(name, kinds.EMPTY, may_leave_out, "is empty")
    distinct = len(pc.unique(known))
    if may_leave_out and distinct == 1 and len(known) == len(values) > 1:
        return Column(name, kinds.CONSTANT)

    is_unique = distinct >= UNIQUE * len(known) and distinct > 1
    if kind == pa.bool_():
        return categories.fit(name, values)
    if dates.is_date(kind) or (kind == pa.string() and dates.are_written(known)):
        return dates.fit(name, values)
    if vectors.is_number(kind) or numbers.are_written(known):
        is_id = is_unique and (is_whole(kind) or kind == pa.string()) and LIKE_AN_ID.fullmatch(name)
        if may_leave_out and (is_id or _counts_rows(values, rows)):
            return Column(name, kinds.IDENTIFIER)
        return numbers.fit(name, values)
    words = 1 + pc.mean(pc.count_substring_regex(known, WORD_BREAK)).as_py()
    if words >= WORDS_IN_TEXT and distinct > min(categories.MOST, len(known) / 2):
        return Column(name, kinds.TEXT)
    if is_unique and (may_leave_out or distinct > categories.MOST):
        return _left_out(name, kinds.IDENTIFIER, may_leave_out, "has another value in each row")
    return categories.fit(name, values)


def _counts_rows(values: pa.Array, rows: int) -> bool:
    """Whether they are row numbers, from 0 or from 1."""
    if not pa.types.is_integer(values.type) or len(values.unique()) < len(values):
        return False
    return pc.min(values).as_py() >= 0 and pc.max(values).as_py() <= rows


def _left_out(name: str, why: str, is_allowed: bool, fault: str) -> Column:
    if not is_allowed:
        raise InputError(
            f"a feature must be a number, a category, a date, a text or a vector, but {name!r} "
            f"{fault}. Leave it out of --features-col, or if it is text name it with --text-col."
        )
    return Column(name, why)


def _text(name: str, kind: pa.DataType) -> Column:
    if not gaps.is_single(kind):
        raise InputError(
            f"--text-col must name columns of text, but {name!r} is of type {kind}. If it holds "
            "vectors, name it with --features-col."
        )
    return Column(name, kinds.TEXT)


def _in_own_units(column: Column) -> Column:
    """Not scaled, and with no flag for a gap."""
    width = 1 if column.kind in kinds.MEASURES else column.width
    return structs.replace(column, spread=0.0, width=width)


def _check(encoding: Encoding, sample: pa.RecordBatch) -> None:
    """A stray among numbers or dates is refused even under --skip-invalid: it may be no stray."""
    if not encoding.used:
        reasons = [f"{column.name}: {column.kind}" for column in encoding.columns]
        raise InputError(
            f"rows need some feature, but every column is left out: {some(reasons)}. Name the "
            "features with --features-col, or a text with --text-col."
        )
    if encoding.width > MAX_DIMENSIONS:
        raise InputError(
            f"a row may have at most {MAX_DIMENSIONS:,} features, but these columns come to "
            f"{encoding.width:,}. Name fewer with --features-col."
        )
    for place, column in enumerate(encoding.columns):
        if column.kind in kinds.MEASURES and sample[str(place)].type == pa.string():
            for misfit in misfits_in(place, column, sample["id"], sample[str(place)]):
                raise refusal(encoding, misfit)
