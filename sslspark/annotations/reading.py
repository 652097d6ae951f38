"""Read each source of labels once: its labels as messages, and its values for the driver."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations import classes, fingerprints
from sslspark.annotations.answers import NO_LABEL, UNANSWERED, Annotations, roles_of
from sslspark.annotations.fingerprints import Marked
from sslspark.annotations.rows import Fingerprints, TargetRows
from sslspark.annotations.sources import Source
from sslspark.errors import InputError
from sslspark.inputs.ids import IdFormat, digit_widths, shown
from sslspark.maths.arrays import Vector, scramble
from sslspark.runtime import keys
from sslspark.runtime.base import Batches, Messages, Runtime, total
from sslspark.runtime.messages import Inbox, Sends, send, take, to_driver
from sslspark.settings import MAX_CLASSES

log = logging.getLogger(__name__)

REJECTIONS = ("reject", "ignore")  # Prodigy's answers, by which a line's label is not the row's
NOT_TEXT = "\N{REPLACEMENT CHARACTER}"
BLANKS = 4  # kinds of them, beside the most labels that a source may have
MOST_VALUES = MAX_CLASSES + BLANKS


class Written(NamedTuple):
    """Labels as a source has them: label i is the text `values[code[i]]`."""

    rank: int
    id: pa.Array
    code: Vector
    values: pa.Array
    source: Vector | None
    role: Vector | None
    fingerprint: pa.Array | None
    is_past: bool = False


class Tally(NamedTuple):
    """`counts` is JSON, from each distinct label to its number of rows. So is `past`."""

    rank: int
    counts: str
    past: str
    rejected: int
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
    """For each source, its distinct values now and in the past, a digest, and one of its ids."""

    messages: Messages
    values: list[classes.ValueCounts]
    past: list[Counter[str]]
    digests: list[str]
    examples: list[str]
    id_format: IdFormat
    row_example: str


def scan(
    runtime: Runtime, rows: TargetRows, sources: Sequence[Source], most: list[int], *more: Messages
) -> Contents:
    """A source is read only until it has more than its `most` distinct labels, to be refused.

    The rows' ids are sent only if some source needs matching to them.
    """
    for source in sources:
        source.check_type()
    needs_ids = any(source.needs_matching for source in sources)
    scans = [runtime.scan(partial(_scan_ids, needs_ids), rows.ids), *more]
    for rank, source in enumerate(sources):
        if source.table:
            work = partial(_scan_labels, rank, source.is_test, most[rank] + BLANKS)
            scans.append(runtime.scan(work, source.table))
    messages, reports = runtime.save(total(scans), "label-scan")

    values, past, digests, examples = [], [], [], []
    for rank, source in enumerate(sources):
        tallies = [each for each in reports.all(Tally) if each.rank == rank]
        values.append(source.with_counts(total_counts(source, [each.counts for each in tallies])))
        past.append(total_counts(source, [each.past for each in tallies]))
        if rejected := sum(each.rejected for each in tallies):
            message = "a line whose `answer` is reject or ignore is no label: %s of those in %s"
            log.warning(message, f"{rejected:,}", source.name)
        digests.append(_as_text(sum(int(each.digest) for each in tallies)))
        examples.append(next((each.example for each in tallies if each.example), ""))
    ids = reports.joined(IdReport)
    width = int(ids.widths[0]) if len(set(ids.widths)) == 1 else 0
    id_format = IdFormat(rows.ids.type_of("id"), width or None)
    return Contents(messages, values, past, digests, examples, id_format, ids.example[0])


def _scan_ids(send_them: bool, batches: Batches) -> Sends[RowIds | IdReport]:
    widths, example = set(), ""
    for batch in batches:
        widths |= digit_widths(batch["id"])
        example = example or (shown(batch["id"]) if len(batch) else "")
        if send_them:
            yield send(0, RowIds(batch["id"]))
    yield to_driver(IdReport(np.array(sorted(widths), int), example))


def _scan_labels(
    rank: int, keeps_blanks: bool, most: int, batches: Batches
) -> Sends[Written | Tally]:
    counts, past = Counter[str](), Counter[str]()
    summed, rejected, example = 0, 0, ""
    for batch in batches:
        batch, dropped = with_plain_labels(batch)
        rejected += dropped
        if not keeps_blanks:
            batch = batch.filter(batch["label"].is_valid())
        if not len(batch) or len(counts) > most:
            continue
        has_label = batch["label"].is_valid().to_numpy(zero_copy_only=False)
        labels = _as_strings(batch["label"]).fill_null("") if keeps_blanks else batch["label"]
        code, values = counted(labels, counts, most)
        summed += _digest(batch["id"].filter(has_label), keys.hashes(values)[code[has_label]])
        example = example or shown(batch["id"])
        names = batch.schema.names
        source = batch["source"].to_numpy() if "source" in names else None
        role = roles_of(batch["role"]) if "role" in names else None
        prints = fingerprints.parse(batch["fingerprint"]) if "fingerprint" in names else None
        written = Written(rank, batch["id"], code, values, source, role, prints)
        yield send(0, written)
        if "earlier" in names and len(batch["earlier"].flatten()):
            yield send(0, _past(written, batch["earlier"], past))
    tally = json.dumps(counts), json.dumps(past), rejected, summed % 2**63, example
    yield to_driver(Tally(rank, *tally))


def _past(written: Written, earlier: pa.ListArray, counts: Counter[str]) -> Written:
    """The answers that a run remembers beside those that stand."""
    line, answers = earlier.value_parent_indices(), earlier.flatten()
    code, values = counted(answers.field("label"), counts, len(answers))
    prints = None if written.fingerprint is None else written.fingerprint.take(line)
    source = answers.field("source").to_numpy()
    return Written(written.rank, written.id.take(line), code, values, source, None, prints, True)


def with_plain_labels(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, int]:
    """The batch with lists as text and rejected labels as null, and how many were rejected."""
    labels, rejected = batch["label"], 0
    if pa.types.is_nested(labels.type):
        labels = _as_json(labels.cast(pa.list_(pa.string())))
    if "answer" in batch.schema.names:
        is_rejected = pc.is_in(batch["answer"], pa.array(REJECTIONS))
        rejected = pc.and_(is_rejected, labels.is_valid()).true_count
        labels = pc.if_else(is_rejected, None, labels)
    return batch.set_column(batch.schema.get_field_index("label"), "label", labels), rejected


def _as_json(lists: pa.ListArray) -> pa.Array:
    """A list of one is that one, as it is. A null entry is passed over."""
    if lists.values.null_count:
        is_entry = lists.values.is_valid().to_numpy(zero_copy_only=False)
        before = lists.offsets.to_numpy()
        offsets = np.r_[0, np.cumsum(is_entry)][before].astype(np.int32)
        is_blank = pc.or_(lists.is_null(), (np.diff(before) > 0) & (np.diff(offsets) == 0))
        lists = pa.ListArray.from_arrays(offsets, lists.values.drop_null(), mask=is_blank)
    escaped = pc.replace_substring_regex(lists.values, r'["\\]', r"\\\0")
    joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, escaped), '", "')
    length = pc.list_value_length(lists)
    several = pc.binary_join_element_wise('["', joined, '"]', "")
    few = pc.if_else(pc.equal(length, 0), "[]", pc.binary_join(lists, ""))
    return pc.if_else(pc.greater(length, 1), several, few)


def counted(
    labels: pa.Array, counts: Counter[str], most: int = MOST_VALUES
) -> tuple[Vector, pa.Array]:
    """Each label's place among the distinct ones, and those as text. They are added to `counts`."""
    text = pc.dictionary_encode(_as_strings(labels))
    code, values = text.indices.to_numpy(), text.dictionary
    first_values = values[: most + 1].to_pylist()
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


class Meaning(NamedTuple):
    """A source's texts' places in the list of classes, and its origins' in the run's.

    NO_LABEL in either leaves those labels out.
    """

    labels: dict[str, int]
    origins: Vector
    blank: int  # what any other text means: NO_LABEL, or in a test sample UNANSWERED
    role: int  # the least that its lines have
    is_past: bool  # it is remembered, and changes nothing


class Meanings(NamedTuple):
    by_rank: list[Meaning]
    id_format: IdFormat


def deal(
    meanings: Meanings, partitions: int, inbox: Inbox[Written | RowIds | Fingerprints]
) -> Sends[Annotations | Marked | Unparsed | RowIds | Fingerprints]:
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
            has_id = given.id.is_valid().to_numpy(zero_copy_only=False)
            is_lost = ~has_id & ~given.is_past & (given.label != UNANSWERED)
            yield send(0, Unparsed(written.rank, is_lost.sum()))
            given = take(given, has_id)
        yield from keys.deal(given, given.id, partitions)


def _interpreted(meanings: Meanings, written: Written) -> tuple[Annotations, pa.Array | None]:
    rank, size = written.rank, len(written.id)
    meaning = meanings.by_rank[rank]
    # A placeholder such as −1 says that a row was never asked about, unless a sheet marks it.
    placeholder = NO_LABEL if written.role is None else meaning.blank
    places = [
        meaning.labels.get(text, placeholder if text.strip() else meaning.blank)
        for text in written.values.to_pylist()
    ]
    label = np.array(places, np.int32)[written.code]
    source = meaning.origins[np.zeros(size, int) if written.source is None else written.source]
    role = np.full(size, meaning.role, np.int8)
    if written.role is not None:
        role = np.maximum(role, written.role)
    ranks = np.full(size, rank, np.int32)
    is_past = np.full(size, written.is_past or meaning.is_past)
    answers = Annotations(written.id, label, ranks, source.astype(np.int32), role, is_past)
    is_label = (label != NO_LABEL) & (source != NO_LABEL)
    answers = take(answers, is_label)
    prints = None if written.fingerprint is None else written.fingerprint.filter(is_label)
    return answers._replace(id=meanings.id_format.parse(answers.id)), prints


def deal_ids(partitions: int, batches: Batches) -> Sends[RowIds]:
    """Each row's id, to the partition that has its label."""
    for batch in batches:
        yield from keys.deal(RowIds(batch["id"]), batch["id"], partitions)
