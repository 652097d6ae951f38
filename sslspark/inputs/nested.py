"""Columns that an export has wrapped: members of a struct, and vectors as text or in a struct."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs import cells, datasets, vectors
from sslspark.inputs.columns import find
from sslspark.inputs.opening import Opener
from sslspark.runtime.arrow_tables import converted
from sslspark.runtime.tables import Dataset

LIKE_A_VECTOR = r"\s*\[[\s\d.,eE+-]+\]\s*$"

Step = Callable[[pa.RecordBatch], pa.Array]


def unwrapped(
    opener: Opener, dataset: Dataset, names: Sequence[str], features: Sequence[str]
) -> Dataset:
    """With a plain column for each name that needs one. The rows are then copied."""
    steps: dict[str, Step] = {}
    columns, no_rows = dataset.schema.names, pa.record_batch({})
    numeric = {field.name for field in dataset.schema if vectors.is_number(field.type)}
    for wanted in (name for name in [*names, *features] if name not in numeric):
        own = find(columns, wanted)
        roots = [own] if own else [name for name in columns if wanted.startswith(f"{name}.")]
        for root in map(dataset.schema.field, roots):
            step = partial(_member, root, "" if own else wanted[len(root.name) + 1 :])
            if (empty := step(no_rows)) is None:
                continue
            if wanted in features and _is_wrapped(dataset, step, empty):
                steps[own or wanted] = partial(_vectors, step, wanted)
            elif not own:
                steps[wanted] = step
    if not steps:
        return dataset
    return opener.dataset(map(partial(_with, steps), datasets.batches_of(dataset)), dataset.name)


def _with(steps: dict[str, Step], batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    fields = {field.name: field for field in batch.schema}
    for name, step in steps.items():
        columns[name] = step(batch)
        fields[name] = pa.field(name, columns[name].type)
    return pa.record_batch([*columns.values()], pa.schema(fields.values(), batch.schema.metadata))


def _member(root: pa.Field, path: str, batch: pa.RecordBatch) -> pa.Array | None:
    is_blank = root.name not in batch.schema.names or batch[root.name].null_count == len(batch)
    values = pa.nulls(len(batch), root.type) if is_blank else converted(batch[root.name], root.type)
    return _reached(values, path)


def _reached(values: pa.Array, path: str) -> pa.Array | None:
    """What a dotted path names, through structs and lists of them. None if there is no such."""
    if not path:
        return values
    if pa.types.is_list(values.type):
        elements = _reached(values.flatten(), path)
        return None if elements is None else vectors.with_elements(values, elements)
    for place, field in enumerate(values.type if pa.types.is_struct(values.type) else ()):
        if f"{path}.".startswith(f"{field.name}."):
            return _reached(values.flatten()[place], path[len(field.name) + 1 :])
    return None


def _sole_member(values: pa.Array) -> pa.Array:
    """BigQuery exports a list as {"list": [{"element": 0.1}, …]}."""
    if pa.types.is_list(values.type):
        return vectors.with_elements(values, _sole_member(values.flatten()))
    is_wrapper = pa.types.is_struct(values.type) and values.type.num_fields == 1
    return _sole_member(values.flatten()[0]) if is_wrapper else values


def _is_wrapped(dataset: Dataset, step: Step, empty: pa.Array) -> bool:
    if empty.type != pa.string():
        return not vectors.is_vector(empty.type) and vectors.is_vector(_sole_member(empty).type)
    first = cells.or_null(step(next(datasets.batches_of(dataset))).fill_null("")).drop_null()[:1]
    return bool(cells.matches(first, LIKE_A_VECTOR).any())


def _vectors(step: Step, name: str, batch: pa.RecordBatch) -> pa.Array:
    values = step(batch)
    if values.type != pa.string():
        return _sole_member(values)
    text = cells.or_null(cells.trimmed(values.fill_null("")))
    if (lists := vectors.of_text(text)) is not None:
        return lists
    wrong = next((each for each in text if vectors.of_text(pa.array([each])) is None), text[0])
    raise InputError(
        f"a vector in text must list all its numbers, as [0.1, 0.2] does, but {name!r} holds "
        f"{' '.join(str(wrong).split())[:60]!r}. If NumPy has cut it short with '...', save the "
        "table as Parquet."
    )
