"""From batches of ids and features to messages of valid points, and statistics of the rest."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs import vectors
from sslspark.inputs.ids import shown
from sslspark.inputs.vectors import without_negative_zero
from sslspark.maths.arrays import Matrix, Vector, spans, unique
from sslspark.maths.copies import row_hashes
from sslspark.runtime import keys
from sslspark.runtime.base import Batches
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver
from sslspark.settings import MAX_DIMENSIONS, MAX_ROWS
from sslspark.store.format import FINGERPRINT

MESSAGE_BYTES = 2**23
LARGEST, SMALLEST = 1e150, 1e-150  # beyond these, squared distances leave float64

NULL_ID = "null id"
UNUSABLE = "unusable"  # as an encoder has found, so such rows are never refused
FAULTS = {
    "null": "every row needs features, but id {id} has none",
    "not finite": "features must be finite and below 1e150, but id {id} has a null, a NaN or "
    "a larger value",
    "zero": "--metric cosine needs a direction, but the features of id {id} are all zero",
}


class Scanned(NamedTuple):
    """Rows of one length, with finite features. Which length is right is decided later."""

    id: pa.Array
    key: Vector  # a hash of the id
    fingerprint: Vector  # a hash of the features, as they came
    X: Matrix


class Invalid(NamedTuple):
    id: pa.Array


class ScanReport(NamedTuple):
    """`kinds` is JSON: for each fault or length, the number of such rows and the id of one."""

    kinds: str
    largest: float
    itemsize: int
    digest: int


class Ids(NamedTuple):
    id: pa.Array


class Repeated(NamedTuple):
    id: str
    times: int


@dataclass(frozen=True)
class InputStats:
    """What a scan found. `digest` is that of all the ids."""

    rows: int
    valid: int
    dimensions: int
    itemsize: int
    digest: int

    @property
    def row_bytes(self) -> int:
        return self.dimensions * self.itemsize


def scan_points(cosine: bool, batches: Batches) -> Sends[Scanned | Invalid | ScanReport]:
    """A batch has `id`, the features, and from an encoder FINGERPRINT."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    digest, largest, itemsize = 0, 0.0, 4
    for batch in batches:
        ids = batch["id"]
        digest ^= keys.digest(ids)
        if ids.null_count:
            counts[NULL_ID] += ids.null_count
        for kind, body, size in _sorted_by_kind(batch, cosine):
            if len(body.id):
                counts[kind] += len(body.id)
                examples.setdefault(kind, shown(body.id))
                largest = max(largest, size)
                itemsize = body.X.itemsize if isinstance(body, Scanned) else itemsize
                yield send(0, body)
    kinds = json.dumps({kind: [count, examples.get(kind)] for kind, count in counts.items()})
    yield to_driver(ScanReport(kinds, largest, itemsize, digest))


def _sorted_by_kind(
    batch: pa.RecordBatch, cosine: bool
) -> Iterator[tuple[str, Scanned | Invalid, float]]:
    """Rows by their fault or their length, with the size of their largest feature."""
    prints = None
    if FINGERPRINT in batch.schema.names:
        if batch[FINGERPRINT].null_count:
            yield UNUSABLE, Invalid(batch["id"].filter(batch[FINGERPRINT].is_null())), 0
            batch = batch.filter(batch[FINGERPRINT].is_valid())
        batch, prints = batch.drop_columns(FINGERPRINT), batch[FINGERPRINT].to_numpy()
    ids, features = batch["id"], vectors.as_vectors(batch.columns[1:])
    lengths = vectors.lengths(features)
    yield "null", Invalid(ids.filter(lengths == 0)), 0
    for length in np.unique(lengths[lengths > 0]).tolist():
        alike = np.flatnonzero(lengths == length)
        if length > MAX_DIMENSIONS:
            yield str(length), Invalid(ids.take(alike)), 0
            continue
        for span in spans(len(alike), max(1, MESSAGE_BYTES // (8 * length))):
            own = ids.take(alike[span])
            chosen = features[span] if len(alike) == len(ids) else features.take(alike[span])
            X = without_negative_zero(vectors.dense(chosen, length))
            size = _sizes(X, cosine)
            finite, zero = size < LARGEST, cosine & (size == 0)
            own_prints = row_hashes(X).view(np.int64) if prints is None else prints[alike[span]]
            rows = Scanned(own, keys.hashes(own), own_prints, X)
            if not (good := finite & ~zero).all():
                yield "not finite", Invalid(own.filter(~finite)), 0
                yield "zero", Invalid(own.filter(zero)), 0
                rows, size = take(rows, good), size[good]
            if cosine:
                yield str(length), rows._replace(X=_unit(rows.X, size)), 1
            else:
                yield str(length), rows, size.max(initial=0)


def _sizes(X: Matrix, cosine: bool) -> Vector:
    """Of each row's largest feature. Where that decides nothing, of the largest of all."""
    if not cosine and (largest := float(np.maximum(X.max(), -X.min()))) < LARGEST:
        return np.full(len(X), largest)
    return np.maximum(X.max(axis=1), -X.min(axis=1)).astype(np.float64)


def _unit(X: Matrix, size: Vector) -> Matrix:
    scaled = X / size[:, None]
    unit = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    return without_negative_zero(unit.astype(X.dtype))


def have_gaps(reports: Inbox) -> bool:
    return any("not finite" in json.loads(task.kinds) for task in reports.all(ScanReport))


def input_stats(reports: Inbox, skip_invalid: bool, dimensions: int | None = None) -> InputStats:
    """Refuse what is wrong. The right length is the one given, or else the commonest."""
    tasks = reports.all(ScanReport)
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for task in tasks:
        for kind, (count, example) in json.loads(task.kinds).items():
            counts[kind] += count
            examples.setdefault(kind, example)
    if missing := counts.pop(NULL_ID, 0):
        raise InputError(
            f"every row needs an id, but the id is null in {missing:,} of them. "
            "Fill those in, or name another column with --id-col."
        )
    if not 0 < counts.total() <= MAX_ROWS:
        raise InputError(
            f"the input must have from 1 to {MAX_ROWS:,} rows, but it has {counts.total():,}. "
            "Check the path and any filter."
        )
    usual = _right_length(counts, examples, dimensions)
    faults = sorted(counts.keys() - {str(usual), UNUSABLE})
    if not (usual or faults):
        raise InputError(
            f"some row must have features, but all {counts.total():,} have an empty text or, under "
            "--skip-invalid, a gap. Check --text-col and --features-col."
        )
    if faults and not (skip_invalid and usual):
        _refuse_fault(faults[0], counts, examples, usual)
    if 0 < (largest := max(task.largest for task in tasks)) < SMALLEST:
        raise InputError(
            f"some feature must be above {SMALLEST:g} in size, but the largest is {largest:g}. "
            "Multiply them all by a constant."
        )
    digest = reduce(xor, (int(task.digest) for task in tasks))
    itemsize = max(int(task.itemsize) for task in tasks)
    return InputStats(counts.total(), counts[str(usual)], usual, itemsize, digest)


def _right_length(counts: Counter[str], examples: dict[str, str], stored: int | None) -> int:
    lengths = [int(kind) for kind in counts if kind.isdigit()]
    usual = max(lengths, key=lambda length: (counts[str(length)], length), default=0)
    if stored and usual and not counts[str(stored)]:
        raise InputError(
            f"new rows need the {stored:,} features that the stored rows have, but id "
            f"{examples[str(usual)]} has {usual:,}. Make them in the same way as the stored ones."
        )
    if not stored and usual > MAX_DIMENSIONS:
        raise InputError(
            f"a row may have at most {MAX_DIMENSIONS:,} features, but id {examples[str(usual)]} "
            f"has {usual:,}. Reduce them first, with PCA for example."
        )
    return stored or usual


def _refuse_fault(kind: str, counts: Counter[str], examples: dict[str, str], usual: int) -> None:
    rule = FAULTS.get(kind) or (
        f"every row needs the same number of features, but id {{id}} has {kind} and the "
        f"others {usual}"
    )
    others = f" (so do {counts[kind] - 1:,} more rows)" if counts[kind] > 1 else ""
    fix = "Mend such rows, or keep them unlabelled with --skip-invalid."
    raise InputError(
        f"{rule.format(id=examples[kind])}{others}. "
        f"{fix if usual else 'No row is valid: check --features-col.'}"
    )


def checked(inbox: Inbox[Scanned | Invalid], dimensions: int) -> Scanned | Invalid:
    """One scanned message, now that the right length is known."""
    if Invalid in inbox:
        return inbox.one(Invalid)
    rows = inbox.one(Scanned)
    return rows if rows.X.shape[1] == dimensions else Invalid(rows.id)


def deal_ids(ids: pa.Array, partitions: int) -> Sends[Ids]:
    """So that `repeated_id` meets both of any pair."""
    return keys.deal(Ids(ids), ids, partitions)


def repeated_id(inbox: Inbox[Ids]) -> Sends[Repeated]:
    """Report one id that this partition holds twice."""
    if Ids not in inbox:
        return
    ids = inbox.joined(Ids).id
    if len(unique(keys.hashes(ids))) < len(ids):  # which takes a fraction of the time to tell
        tally = pc.value_counts(ids)
        twice = tally.filter(pc.greater(tally.field("counts"), 1))
        if len(twice):
            yield to_driver(Repeated(shown(twice.field("values")), twice[0]["counts"].as_py()))


def refuse_repeats(reports: Inbox) -> None:
    for repeated in reports.all(Repeated):
        raise InputError(
            f"every row needs an id of its own, but id {repeated.id} occurs {repeated.times:,} "
            "times. Drop the repeats, or name another column with --id-col."
        )
