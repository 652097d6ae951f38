"""Which labels a run has: the rows' own or an earlier run's, and then those in files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from sslspark.annotations import classes, merge, misfits, outcomes, reading, repeats
from sslspark.annotations import guesses as guessing
from sslspark.annotations.answers import GIVEN, NO_LABEL, TEST, UNANSWERED
from sslspark.annotations.labels import Labels
from sslspark.annotations.notations import NOTATIONS, Notation, task_of
from sslspark.annotations.outcomes import Outcome
from sslspark.annotations.reading import Meaning, Meanings
from sslspark.annotations.rows import TargetRows
from sslspark.annotations.sources import INFERRED, Source, entry_type
from sslspark.annotations.spelling import class_text
from sslspark.maths.arrays import Vector
from sslspark.runtime.base import Runtime
from sslspark.runtime.tables import Table
from sslspark.settings import CLASSES, MAX_LABELS, LabelSettings
from sslspark.store.format import LabelSource, ScoredManifest

BYTES_PER_ID = 128  # while it is being matched


def id_partitions(runtime: Runtime, rows: int) -> int:
    return max(1, ceil(rows * BYTES_PER_ID / runtime.partition_bytes))


def gather(
    runtime: Runtime,
    rows: TargetRows,
    sources: Sequence[Source],
    settings: LabelSettings,
    replaced: Source | None = None,
    discard: bool = False,
    guesses: Sequence[Source] = (),
    open_world: bool = False,
) -> Labels:
    """Read these sources, and merge them into one label for each id.

    A later source corrects an earlier one.

    It refuses to lose labels that were added to the `replaced` run and, unless told to `discard`
    them, labels whose numbered rows are gone.
    """
    every = [*sources, *([replaced] if replaced else [])]
    task, scanned = _scan(runtime, rows, every, len(sources), settings.task)
    misfits.refuse_for_task(task, sources, scanned.values, guesses)
    guessed = guessing.scan(runtime, guesses) if guesses else None

    notation, by_name = NOTATIONS[task], rows.has_text and not guessed
    values = [*scanned.values[: len(sources)], *(guessed.values if guessed else [])]
    retired = {old: new for source in sources for old, new in source.retired.items()}
    new = [*settings.new_class, *(name for source in sources for name in source.new_classes)]
    settings = replace(settings, new_class=new)
    found = notation.resolve(values, rows.table.rows, settings, retired, open_world, by_name)
    label_type = notation.type(_class_type([*sources, *guesses], found, notation))
    guess_meanings = found.meaning[len(sources) :]
    found = found._replace(meaning=found.meaning[: len(sources)])
    if not open_world:
        misfits.refuse_strangers(sources, found, guess_meanings, notation)

    size = rows.table.rows + sum(source.table.rows for source in [*every, *guesses] if source.table)
    partitions = id_partitions(runtime, size)
    plan, recorded, texts = _plan(rows, sources, replaced, scanned, found, partitions)
    work = partial(merge.merge, plan)
    merged, outcome = runtime.run(work, scanned.messages, "labels", size * BYTES_PER_ID, Outcome)
    outcomes.check(outcome, sources, replaced, scanned, found.names, discard)
    misfits.warn_of_idle_inputs(sources, found, settings)

    if guessed:
        deal = partial(guessing.deal, guess_meanings, scanned.id_format, partitions)
        merged += runtime.map(deal, guessed.messages)
    is_guessed = {place for meaning in guess_meanings for place in meaning.values()}
    if by_name and found.kind == classes.TEXT:
        named = set(notation.alone(found.declared))
        is_guessed = {place for place, name in enumerate(found.names) if name in named}
    return Labels(
        messages=merged,
        partitions=partitions,
        names=found.names,
        texts=texts,
        type=label_type,
        sources=repeats.with_sheets(recorded, outcome.sheet_of_source),
        id_format=scanned.id_format,
        outcome=outcome,
        declared=found.declared,
        unlabeled=found.unlabeled,
        retired=found.renaming.retired,
        readings=[source.reading for source in [*sources, *guesses] if source.reading],
        guess_sources=guessed.sources if guessed else [],
        is_class=[count > 0 or place in is_guessed for place, count in enumerate(outcome.counts)],
        task=task,
    )


def gather_beside(
    runtime: Runtime,
    rows: TargetRows,
    source: Source,
    run: ScoredManifest,
    scored: Table,
    to_spread: LabelSettings | None = None,
) -> Labels:
    """Labels that are no part of a run, such as the truth, read as the run's own would be.

    Their `names` include all the run's classes. A placeholder or another spelling of a class is
    read for what it most likely is, unless they are `to_spread` with these settings. Of a source
    that `is_test`, a blank line is Merged too, as SKIPPED.
    """
    known = Source(
        "the run",
        None,
        entry_type(scored.type_of("prediction")),
        origins=[LabelSource("")],
        values=dict.fromkeys(map(class_text, NOTATIONS[run.task].alone(run.classes)), 0),
        retired=run.retired,
        task=run.task,
    )
    sources = [known, replace(source, is_aside=to_spread is None)]
    settings = to_spread or LabelSettings(unlabeled=run.settings.get("unlabeled"))
    return gather(runtime, rows, sources, settings, open_world=bool(run.settings.get("open")))


def _scan(
    runtime: Runtime, rows: TargetRows, every: list[Source], own: int, task: str | None
) -> tuple[str, reading.Contents]:
    """Read every source, and settle the task.

    Unless it is named, the task is an earlier run's, or what the first `own` sources show.
    """
    more = []
    if rows.identity and _follows_fingerprints(rows, every):
        more.append(rows.identity.scan(runtime))
    else:
        every = list(map(_by_id_alone, every))
    task = task or next((source.task for source in every[:own] if source.task), None)
    most = [_most_labels(source, task) for source in every]
    scanned = reading.scan(runtime, rows, every, most, *more)
    limits = zip(scanned.values[:own], most, strict=False)
    read_whole = [values for values, limit in limits if len(values.counts) <= limit]
    return task or task_of(read_whole), scanned


def _follows_fingerprints(rows: TargetRows, sources: Sequence[Source]) -> bool:
    return rows.identity is not None and any(source.has_fingerprints for source in sources)


def _most_labels(source: Source, task: str | None) -> int:
    """Distinct ones. Lists, and sheets that may hold them, can still turn out to be tags."""
    if task is None and (source.in_lists or source.type is None):
        return MAX_LABELS
    return max(NOTATIONS[each or CLASSES].most for each in (task, source.task))


def _by_id_alone(source: Source) -> Source:
    if source.table is None or not source.has_fingerprints:
        return source
    kept = [name for name in source.table.names if name != "fingerprint"]
    return replace(source, table=source.table.only(kept))


def _plan(
    rows: TargetRows,
    sources: Sequence[Source],
    replaced: Source | None,
    scanned: reading.Contents,
    found: classes.Vocabulary,
    partitions: int,
) -> tuple[merge.Plan, list[LabelSource], list[str]]:
    """How to merge, the run's list of sources, and the text of each label."""
    every = [*sources, *([replaced] if replaced else [])]
    recorded, origins = repeats.record(sources, scanned.digests, rows.table.rows)
    pairs = zip(sources, origins, strict=True)
    remembered = {int(place) for source, places in pairs if source.origins for place in places}
    seen = set()
    if replaced:
        origins.append(np.array([NO_LABEL if o.is_column else 0 for o in replaced.origins]))
        seen = {origin.digest for origin in replaced.origins}
    meanings, texts = _meanings(every, scanned, found, origins, rows.table.rows)
    plan = merge.Plan(
        meanings,
        classes=len(found.names),
        partitions=partitions,
        follows=_follows_fingerprints(rows, every),
        matches_rows=any(source.needs_matching for source in every),
        keeps_strays=rows.are_vertices,
        replaced=len(sources) if replaced else None,
        is_run=np.array([bool(source.origins) for source in every], bool),
        sheets=repeats.sheets_of(recorded, remembered),
        corrects=np.array([not o.is_column and o.digest not in seen for o in recorded], bool),
        shows_labels=np.array([origin.shows_labels for origin in recorded], bool),
    )
    return plan, recorded, texts


def _meanings(
    sources: Sequence[Source],
    scanned: reading.Contents,
    found: classes.Vocabulary,
    origins: list[Vector],
    rows: int,
) -> tuple[Meanings, list[str]]:
    """What each source's texts mean, and the text of each place.

    The places are the labels, and then those that only past answers have.

    The last of the `sources` may be a replaced run, which had no say in the classes.
    """
    places = {class_text(name): place for place, name in enumerate(found.names)}

    def place_of(text: str) -> int:
        name = found.renaming.label(text)
        return places.setdefault(name, len(places)) if name else classes.SKIPPED

    taken = [origin for source in sources[: len(found.meaning)] for origin in source.origins]
    meanings = []
    for rank, (source, values) in enumerate(zip(sources, scanned.values, strict=True)):
        if rank < len(found.meaning):
            labels = found.meaning[rank]
        else:
            labels = {text: place_of(text) for text in values.counts}
        # Where most of all the rows are blank, the file is a column, and those were never drawn.
        blanks = sum(count for text, count in values.counts.items() if text not in labels)
        past = sorted(scanned.past[rank].keys() - values.counts.keys())
        meaning = Meaning(
            labels=labels | {text: place_of(text) for text in past},
            origins=origins[rank],
            blank=UNANSWERED if source.is_test and 2 * blanks <= rows else NO_LABEL,
            role=TEST if source.is_test else GIVEN,
            is_past=repeats.is_taken_in(source, scanned.digests[rank], taken),
        )
        meanings.append(meaning)
    return Meanings(meanings, scanned.id_format), list(places)


def _class_type(
    sources: list[Source], found: classes.Vocabulary, notation: Notation
) -> pa.DataType:
    """The first source's own type, unless a sheet has added a class that does not fit it."""
    used = (source for source, meaning in zip(sources, found.meaning, strict=True) if meaning)
    typed = (source.type for source in used if source.kind == found.kind)
    label_type: pa.DataType = next(typed, INFERRED[found.kind])
    names = notation.classes_among(found.names)
    if not (names and pa.types.is_integer(label_type)):
        return label_type
    limit = 2 ** (label_type.bit_width - 1)
    return label_type if -limit <= names[0] <= names[-1] < limit else pa.int64()
