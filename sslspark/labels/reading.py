"""Read each source of labels once: its labels as messages, and its values for the driver."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.errors import InputError
from sslspark.inputs.ids import IdFormat, digit_widths, shown
from sslspark.labels import classes, fingerprints
from sslspark.labels.fingerprints import Given, Marked
from sslspark.labels.rows import Fingerprints, TargetRows
from sslspark.labels.sources import Source
from sslspark.maths.arrays import Vector, scramble
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Message, send, take, to_driver
from sslspark.settings import MAX_CLASSES

NO_LABEL = -1
NOT_TEXT = "\N{REPLACEMENT CHARACTER}"
MOST_VALUES = MAX_CLASSES + 4  # with blanks of several kinds; more are refused


class Written(NamedTuple):
    """Labels as a source has them: label i is the text `values[code[i]]`."""

    rank: int
    id: pa.Array
    code: Vector
    values: pa.Array
    source: Vector | None
    fingerprint: pa.Array | None


class Tally(NamedTuple):
    """`counts` is JSON, from each distinct label to its number of rows."""

    rank: int
    counts: str
    digest: int
    example: str


class RowIds(NamedTuple):
    id: pa.Array


class IdReport(NamedTuple):
    widths: Vector
    example: str


class Unparsed(NamedTuple):
    """Labels whose ids cannot be of the rows' type."""

    rank: int
    labels: int


@dataclass(frozen=True)
class Contents:
    """For each source, its distinct values, a digest of its labels, and one of its ids."""

    messages: Messages
    values: list[classes.Values]
    digests: list[str]
    examples: list[str]
    id_format: IdFormat
    row_example: str


def scan(
    runtime: Runtime, rows: TargetRows, sources: Sequence[Source], *more: Messages
) -> Contents:
    """The rows' ids are sent only if some source needs matching to them."""
    kinds = [source.kind for source in sources]
    needs_ids = any(source.needs_matching for source in sources)
    scans = [runtime.scan(partial(_scan_ids, needs_ids), rows.ids), *more]
    for rank, source in enumerate(sources):
        if source.table:
            scans.append(runtime.scan(partial(_scan_labels, rank), source.table))
    messages, reports = runtime.save(total(scans), "label-scan")

    values, digests, examples = [], [], []
    for rank, source in enumerate(sources):
        tallies = [each for each in reports.all(Tally) if each.rank == rank]
        counts = total_counts(source, [each.counts for each in tallies])
        counts.update(source.values)
        settled = bool(source.origins)
        values.append(classes.Values(source.name, kinds[rank], counts, settled, source.is_column))
        digests.append(_as_text(sum(int(each.digest) for each in tallies)))
        examples.append(next((each.example for each in tallies if each.example), ""))
    ids = reports.joined(IdReport)
    width = int(ids.widths[0]) if len(set(ids.widths)) == 1 else 0
    id_format = IdFormat(rows.ids.type_of("id"), width or None)
    return Contents(messages, values, digests, examples, id_format, ids.example[0])


def _scan_ids(send_them: bool, batches: Batches) -> Iterator[Message]:
    widths, example = set(), ""
    for batch in batches:
        widths |= digit_widths(batch["id"])
        example = example or (shown(batch["id"]) if len(batch) else "")
        if send_them:
            yield send(0, RowIds(batch["id"]))
    yield to_driver(IdReport(np.array(sorted(widths), int), example))


def _scan_labels(rank: int, batches: Batches) -> Iterator[Message]:
    counts: Counter[str] = Counter()
    summed, example = 0, ""
    for batch in batches:
        batch = batch.filter(batch["label"].is_valid())
        if not len(batch) or len(counts) > MOST_VALUES:
            continue
        code, values = counted(batch["label"], counts)
        summed += _digest(batch["id"], keys.hashes(values)[code])
        example = example or shown(batch["id"])
        names = batch.schema.names
        source = batch["source"].to_numpy() if "source" in names else None
        prints = fingerprints.parse(batch["fingerprint"]) if "fingerprint" in names else None
        yield send(0, Written(rank, batch["id"], code, values, source, prints))
    yield to_driver(Tally(rank, json.dumps(counts), summed % 2**63, example))


def counted(labels: pa.Array, counts: Counter[str]) -> tuple[Vector, pa.Array]:
    """Each label's place among the distinct ones, and those as text. They are added to `counts`."""
    text = pc.dictionary_encode(_as_strings(labels))
    code, values = text.indices.to_numpy(), text.dictionary
    first_values = values[: MOST_VALUES + 1].to_pylist()
    counts.update(dict(zip(first_values, np.bincount(code).tolist(), strict=False)))
    return code, values


def total_counts(source: Source, pieces: list[str]) -> Counter[str]:
    """From the JSON of what each piece of a source has `counted`."""
    counts = sum((Counter(json.loads(piece)) for piece in pieces), Counter[str]())
    if NOT_TEXT in counts:
        raise InputError(
            f"labels must be text in UTF-8, integers or booleans, but {source.name} has other "
            "bytes. Decode them, or name another column with --label-col."
        )
    return counts


def _as_strings(labels: pa.Array) -> pa.Array:
    try:
        return labels.cast(pa.string())
    except pa.ArrowInvalid:  # bytes that are no text, which the driver refuses
        return pa.repeat(NOT_TEXT, len(labels))


def _digest(ids: pa.Array, label_hashes: Vector) -> int:
    return int(scramble(keys.hashes(ids) ^ label_hashes).sum())


def _as_text(digest: int) -> str:
    return f"{digest % 2**63:016x}"


def digest_of(answers: pa.Table) -> str:
    """What `scan` gives for a sheet with these rows, in any order."""
    ids, labels = (answers[name].combine_chunks() for name in ("id", "label"))
    return _as_text(_digest(ids, keys.hashes(labels)))


class Meanings(NamedTuple):
    """For each source, its texts' places in the list of classes, and its origins' in the run's.

    NO_LABEL in either leaves those labels out.
    """

    labels: list[dict[str, int]]
    origins: list[Vector]
    id_format: IdFormat


def deal(meanings: Meanings, partitions: int, inbox: Inbox) -> Iterator[Message]:
    """One scanned message, by the hash of its ids, or of its fingerprints where it has them."""
    if RowIds in inbox:
        rows = inbox.one(RowIds)
        yield from keys.deal(rows, rows.id, partitions)
    elif Fingerprints in inbox:
        yield from fingerprints.deal(inbox.one(Fingerprints), partitions)
    else:
        written = inbox.one(Written)
        given, prints = _interpreted(meanings, written)
        if prints is not None:
            has_one = prints.is_valid().to_numpy(zero_copy_only=False)
            marked = Marked(*take(given, has_one), prints.drop_null().to_numpy())
            yield from fingerprints.deal(marked, partitions)
            given = take(given, ~has_one)
        if given.id.null_count:
            yield send(0, Unparsed(written.rank, given.id.null_count))
            given = take(given, given.id.is_valid().to_numpy(zero_copy_only=False))
        yield from keys.deal(given, given.id, partitions)


def _interpreted(meanings: Meanings, written: Written) -> tuple[Given, pa.Array | None]:
    meaning, origins = meanings.labels[written.rank], meanings.origins[written.rank]
    places = [meaning.get(text, NO_LABEL) for text in written.values.to_pylist()]
    label = np.array(places, np.int16)[written.code]
    source = np.full(len(label), origins[0]) if written.source is None else origins[written.source]
    is_label = (label != NO_LABEL) & (source != NO_LABEL)
    given = take(Given(written.id, label, np.full(len(label), written.rank), source), is_label)
    prints = None if written.fingerprint is None else written.fingerprint.filter(is_label)
    return given._replace(id=meanings.id_format.parse(given.id)), prints
