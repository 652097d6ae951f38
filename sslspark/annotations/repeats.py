"""Know a sheet that is given again: by its name, or by holding all of an earlier one's answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from sslspark.annotations.answers import NO_LABEL, Annotations
from sslspark.annotations.sources import Source
from sslspark.maths.arrays import Vector
from sslspark.runtime.messages import Inbox, Sends, to_driver
from sslspark.store.format import LabelSource


class Sheets(NamedTuple):
    """A sheet's versions are sources of their own. The place of the first stands for them all."""

    of_source: Vector
    may_copy: dict[int, Vector]  # for a source whose name is new, the sheets that it could be

    def with_copies(self, copies: dict[int, int]) -> "Sheets":
        of_source = self.of_source.copy()
        for source, sheet in copies.items():
            of_source[self.of_source == source] = sheet
        return Sheets(of_source, {})


class Overlap(NamedTuple):
    """By sheet: the labels that the run remembers, those that a source repeats, and that stand."""

    source: int
    counts: Vector


def record(
    sources: Sequence[Source], digests: list[str], rows: int
) -> tuple[list[LabelSource], list[Vector]]:
    """The run's list of sources, each once, and the places in it of each source's origins."""
    recorded: dict[LabelSource, int] = {}
    places = []
    for source, digest in zip(sources, digests, strict=False):
        own = source.origins or [_origin(source, digest, rows, list(recorded))]
        places.append(np.array([recorded.setdefault(origin, len(recorded)) for origin in own]))
    return list(recorded), places


def _origin(source: Source, digest: str, rows: int, recorded: list[LabelSource]) -> LabelSource:
    sheet = f"test sample {source.name}" if source.is_test else source.name
    if not source.has_name:
        sheet = f"{sheet} {len(recorded)}, {digest}"
    for each in recorded:
        if source.has_name and (each.name, each.is_test) == (source.name, source.is_test):
            sheet = each.sheet or sheet
    return LabelSource(
        source.name, source.is_column, digest, sheet, source.is_test, source.shows_labels, rows
    )


def sheets_of(recorded: list[LabelSource], remembered: set[int]) -> Sheets:
    """`remembered` are the sources that an earlier run has taken in."""
    first: dict[str, int] = {}
    of_source = [first.setdefault(each.sheet or each.name, i) for i, each in enumerate(recorded)]
    kinds = [(each.is_test, each.shows_labels) for each in recorded]
    may_copy = {
        place: np.array([kind == kinds[place] for kind in kinds])
        for place in first.values()
        if remembered and place not in remembered and not recorded[place].is_column
    }
    return Sheets(np.array(of_source, int), may_copy)


def is_taken_in(source: Source, digest: str, taken: list[LabelSource]) -> bool:
    """Is it the very sheet that a run has `taken` in, from before runs remembered answers?

    Or the labels of new rows, which are added again under whatever name?
    """
    if source.once:
        return any(each.digest == digest for each in taken)
    versions = [each for each in taken if source.has_name and each.name == source.name]
    is_same = bool(versions) and versions[-1].sheet is None and versions[-1].digest == digest
    return is_same and not (source.origins or source.is_test)


def overlaps(sheets: Sheets, answers: Annotations, row: Vector, is_new: Vector) -> Sends[Overlap]:
    def by_row(these: Vector) -> Vector:
        label = np.full(row.max(initial=0) + 1, NO_LABEL)
        label[row[these]] = answers.label[these]
        return label[row]

    for source in sheets.may_copy:
        is_remembered = ~is_new & (answers.label >= 0)
        is_repeated = is_remembered & (answers.label == by_row(answers.source == source))
        stands = is_repeated & (answers.label == by_row(~is_new & ~answers.is_past))
        sheet, size = sheets.of_source[answers.source], len(sheets.of_source)
        counts = [
            np.bincount(sheet[m], minlength=size) for m in (is_remembered, is_repeated, stands)
        ]
        yield to_driver(Overlap(source, np.array(counts)))


def copies(sheets: Sheets, reports: Inbox) -> dict[int, int]:
    """For each source with a new name, the sheet that it is a copy of, if any."""
    found = {}
    for source, is_alike in sheets.may_copy.items():
        own = [each.counts for each in reports.all(Overlap) if each.source == source]
        if own and (sheet := _original(*np.sum(own, axis=0) * is_alike)) is not None:
            found[source] = sheet
    return found


def _original(remembered: Vector, repeated: Vector, standing: Vector) -> int | None:
    """The largest sheet that a source holds whole, and of those the latest.

    One that has only overruled labels is no copy: it is how a person brings them back. Nor is one
    that is nearly a later sheet as large: that is a table being edited, and edited back.
    """
    size = remembered * ((repeated == remembered) & (standing > 0))
    sheet = int(np.flatnonzero(size == size.max())[-1])
    is_edited = (2 * repeated > remembered) & (remembered >= size[sheet])
    return sheet if size[sheet] and not is_edited[sheet + 1 :].any() else None


def with_sheets(recorded: list[LabelSource], sheet_of_source: list[int]) -> list[LabelSource]:
    """A source that turned out to be a copy is a version of that sheet from now on."""
    firsts = (recorded[sheet] for sheet in sheet_of_source)
    return [
        structs.replace(each, sheet=first.sheet or first.name) if each.sheet else each
        for each, first in zip(recorded, firsts, strict=True)
    ]
