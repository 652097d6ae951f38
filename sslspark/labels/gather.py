"""Which labels a run has: the rows' own or an earlier run's, and then those in files."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError, some
from sslspark.inputs.ids import IdFormat
from sslspark.labels import classes, merge, reading
from sslspark.labels import guesses as guessing
from sslspark.labels.reading import NO_LABEL, Meanings
from sslspark.labels.rows import TargetRows, scan_fingerprints
from sslspark.labels.sources import Source, class_text, kind_of
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.tables import Table
from sslspark.settings import LabelSettings
from sslspark.store.format import LabelSource, ScoredManifest

log = logging.getLogger(__name__)

INFERRED = {classes.TEXT: pa.string(), classes.WHOLE: pa.int64(), classes.TRUTH: pa.bool_()}
BYTES_PER_ID = 128  # while it is being matched
OTHER_CLASS = -3  # one that only the replaced run has


@dataclass(frozen=True)
class Labels:
    """Merged, in `partitions` by the hash of their ids. Each label is a place in `names`."""

    messages: Messages
    partitions: int
    names: list[Any]
    name_counts: list[int]  # of the labels that are on rows
    digest: int  # of those, with their ids
    type: pa.DataType
    sources: list[LabelSource]
    id_format: IdFormat
    unmatched: int  # labelled ids that are not among the rows
    skipped: int
    declared: list[Any]
    unlabeled: Any
    readings: list[str]
    guess_sources: list[str]  # with any, `messages` has Guessed too
    is_class: list[bool]  # for each name: some row has it, or is guessed to

    @property
    def classes(self) -> list[Any]:
        return list(compress(self.names, self.is_class))

    @property
    def counts(self) -> list[int]:
        return list(compress(self.name_counts, self.is_class))

    @property
    def unused(self) -> list[Any]:
        return [name for name in self.declared if name not in self.classes]

    @property
    def kind(self) -> str:
        return kind_of(self.type)


def id_partitions(runtime: Runtime, rows: int) -> int:
    return max(1, ceil(rows * BYTES_PER_ID / runtime.partition_bytes))


def gather(
    runtime: Runtime,
    rows: TargetRows,
    sources: Sequence[Source],
    settings: LabelSettings,
    replaced: Source | None = None,
    discard: bool = False,
    open_ended: bool = False,
    guesses: Sequence[Source] = (),
) -> Labels:
    """A later source corrects an earlier one.

    It refuses to lose labels that were added to the `replaced` run and, unless told to `discard`
    them, labels whose numbered rows are gone.
    """
    every = [*sources, *([replaced] if replaced else [])]
    follows = rows.identity is not None and any(source.has_fingerprints for source in every)
    every = every if follows else [_by_id_alone(source) for source in every]
    more = [runtime.scan(scan_fingerprints, rows.identity)] if follows else []
    scanned = reading.scan(runtime, rows, every, *more)

    guessed = guessing.scan(runtime, guesses) if guesses else None

    own = [*scanned.values[: len(sources)], *(guessed.values if guessed else [])]
    found = classes.resolve(
        own,
        rows.table.rows,
        settings.unlabeled,
        settings.classes,
        settings.new_class,
        open_ended=open_ended,
    )
    label_type = _label_type([*sources, *guesses], found)
    guess_meanings = found.meaning[len(sources) :]
    found = found._replace(meaning=found.meaning[: len(sources)])
    recorded, origins = _record(sources, scanned.digests)
    meanings = _unless_repeated(sources, scanned.digests, found.meaning)
    seen = set()
    if replaced:
        meanings.append(_same_classes(scanned.values[-1], found.names))
        origins.append(np.array([NO_LABEL if o.is_column else 0 for o in replaced.origins]))
        seen = {origin.digest for origin in replaced.origins}
    size = rows.table.rows + sum(source.table.rows for source in [*every, *guesses] if source.table)
    plan = merge.Plan(
        Meanings(meanings, origins, scanned.id_format),
        classes=len(found.names),
        partitions=id_partitions(runtime, size),
        follows=follows,
        matches_rows=any(source.needs_matching for source in every),
        keeps_strays=rows.are_vertices,
        replaced=len(sources) if replaced else None,
        corrects=np.array([not o.is_column and o.digest not in seen for o in recorded], bool),
    )
    work = partial(merge.merge, plan)
    merged, outcome = runtime.run(
        work, scanned.messages, "labels", size * BYTES_PER_ID, merge.Outcome
    )

    _refuse_conflicts(outcome, every, found.names)
    dropped = outcome.dropped + _check_followed(outcome, every, plan.replaced, discard)
    _refuse_unmatched(outcome, sources, scanned)
    if replaced and dropped:
        _refuse_dropping(replaced, dropped, outcome.dropped_example)
    _warn_of_idle_inputs(sources, found, settings)
    if guessed:
        deal = partial(guessing.deal, guess_meanings, scanned.id_format, plan.partitions)
        merged += runtime.map(deal, guessed.messages)
    is_guessed = {place for meaning in guess_meanings for place in meaning.values()}
    return Labels(
        messages=merged,
        partitions=plan.partitions,
        names=found.names,
        name_counts=outcome.counts,
        digest=outcome.digest,
        type=label_type,
        sources=recorded,
        id_format=scanned.id_format,
        unmatched=outcome.unmatched,
        skipped=outcome.skipped,
        declared=found.declared,
        unlabeled=found.unlabeled,
        readings=[source.reading for source in [*sources, *guesses] if source.reading],
        guess_sources=guessed.sources if guessed else [],
        is_class=[count > 0 or place in is_guessed for place, count in enumerate(outcome.counts)],
    )


def gather_beside(
    runtime: Runtime, rows: TargetRows, source: Source, run: ScoredManifest, scored: Table
) -> Labels:
    """Labels that are no part of a run, such as the truth, read as the run's own would be.

    Their `names` include all the run's classes.
    """
    counts = dict.fromkeys(map(class_text, run.classes), 0)
    known = Source(
        "the run", None, scored.type_of("prediction"), origins=[LabelSource("")], values=counts
    )
    unlabeled = "none" if "-1" in counts else run.settings.get("unlabeled")
    return gather(
        runtime, rows, [known, source], LabelSettings(unlabeled=unlabeled), open_ended=True
    )


def require_classes(labels: Labels, open_world: bool) -> None:
    if not labels.classes:
        places = " or ".join(source.name for source in labels.sources) or "a column called 'label'"
        raise InputError(
            f"some rows need a label, but there is none in {places}. Name the column with "
            "--label-col, or give a file with --labels or --guesses."
        )
    if len(labels.classes) < 2 and not open_world:
        raise InputError(
            f"there must be labels for at least two classes, but all are of one class, "
            f"{some(labels.classes)}. Label some rows of another class, "
            "or give --open to find more rows like these."
        )


def _by_id_alone(source: Source) -> Source:
    if source.table is None or not source.has_fingerprints:
        return source
    kept = [name for name in source.table.names if name != "fingerprint"]
    return replace(source, table=source.table.only(kept))


def _record(sources: Sequence[Source], digests: list[str]) -> tuple[list[LabelSource], list]:
    """The run's list of sources, each once, and the places in it of each source's origins."""
    recorded: list[LabelSource] = []
    places = []
    for source, digest in zip(sources, digests, strict=False):
        own = source.origins or [LabelSource(source.name, source.is_column, digest)]
        for origin in own:
            if origin not in recorded:
                recorded.append(origin)
        places.append(np.array([recorded.index(origin) for origin in own]))
    return recorded, places


def _unless_repeated(
    sources: Sequence[Source], digests: list[str], meanings: list[dict[str, int]]
) -> list[dict[str, int]]:
    """Given again, a source would undo the corrections that were made after it."""
    taken = [origin.digest for source in sources for origin in source.origins]
    kept = []
    for source, digest, meaning in zip(sources, digests, meanings, strict=False):
        is_superseded = bool(meaning) and not source.origins and digest in taken[:-1]
        if is_superseded and not source.once:
            log.warning(
                "%s was taken in before: it now replaces any later corrections", source.name
            )
        kept.append({} if is_superseded and source.once else meaning)
    return kept


def _same_classes(replaced: classes.Values, names: list[Any]) -> dict[str, int]:
    places = {"": classes.SKIPPED} | {class_text(name): i for i, name in enumerate(names)}
    return {text: places.get(text, OTHER_CLASS) for text in replaced.counts}


def _label_type(sources: list[Source], found: classes.Classes) -> pa.DataType:
    """The first source's own type, unless a sheet has added a class that does not fit it."""
    used = (source for source, meaning in zip(sources, found.meaning, strict=True) if meaning)
    typed = (source.type for source in used if source.kind == found.kind)
    label_type: pa.DataType = next(typed, INFERRED[found.kind])
    names = found.names
    if not (names and pa.types.is_integer(label_type)):
        return label_type
    limit = 2 ** (label_type.bit_width - 1)
    return label_type if -limit <= names[0] <= names[-1] < limit else pa.int64()


def _refuse_conflicts(outcome: merge.Outcome, sources: list[Source], names: list[Any]) -> None:
    for rank, id_, *labels in outcome.conflicts:
        if sources[rank].is_column:
            raise InputError(
                f"every row needs an id of its own, but id {id_} occurs twice or more. "
                "Drop the repeats, or name another column with --id-col."
            )
        first, second = ("?" if label == classes.SKIPPED else names[label] for label in labels)
        raise InputError(
            f"an id may have one label in a file, but in {sources[rank].name} id {id_} has both "
            f"{first!r} and {second!r}. Remove one."
        )


def _check_followed(
    outcome: merge.Outcome, sources: list[Source], replaced: int | None, discard: bool
) -> int:
    """Gives how many of the replaced run's labels are for rows that are gone."""
    gone = 0
    for rank in sorted({each.rank for each in outcome.followed}):
        name = sources[rank].name
        own = [each for each in outcome.followed if each.rank == rank]
        moved, lost = sum(each.moved for each in own), sum(each.lost for each in own)
        if rank == replaced:
            gone = lost
        elif lost and not discard:
            example = next(each.example for each in own if each.lost)
            raise InputError(
                f"a label must land on the row that it was meant for, but {lost:,} in {name}, as "
                f"for row {example}, are for features that no row has now. Give the rows as they "
                "were, or add --discard-labels to go on without those."
            )
        elif lost or moved:
            message = "the rows have changed since %s: %d labels followed theirs, and %d have none"
            log.warning(message, name, moved, lost)
    return gone


def _refuse_unmatched(
    outcome: merge.Outcome, sources: Sequence[Source], scanned: reading.Contents
) -> None:
    for rank, source in enumerate(sources):
        if outcome.sent[rank] and not outcome.matched[rank]:
            raise InputError(
                f"labels need the ids of the rows, but no id in {source.name} matches: it has "
                f"{scanned.examples[rank]}, and the rows have {scanned.row_example}. "
                "Check --id-col."
            )


def _refuse_dropping(replaced: Source, count: int, example: str) -> None:
    example = f", as for id {example}" if example else ""
    raise InputError(
        f"a fresh start must not lose labels, but this one would drop {count:,} that "
        f"{replaced.name} was given{example}. Keep them with --labels {replaced.name}, or let "
        "them go with --discard-labels."
    )


def _warn_of_idle_inputs(
    sources: Sequence[Source], found: classes.Classes, settings: LabelSettings
) -> None:
    for source, meaning in zip(sources, found.meaning, strict=True):
        if not meaning and not (source.is_column or source.origins):
            log.warning("there is no label in %s", source.name)
    goes_on = any(source.origins for source in sources)
    if settings.unlabeled not in (None, "none") and not (found.unlabeled_matched or goes_on):
        log.warning("--unlabeled %s matches no label", settings.unlabeled)
