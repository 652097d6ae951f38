"""From the distinct cells of each source to sets of tags. A label is a sorted tuple of them.

Each cell is cut into its tags, and those are held to the rules for classes.
"""

import json
import logging
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sslspark.annotations import classes
from sslspark.annotations.classes import SKIP, ValueCounts, Vocabulary
from sslspark.annotations.placeholders import MINUS_ONE
from sslspark.annotations.renaming import Renaming
from sslspark.annotations.spelling import LIST, PLACEHOLDER, class_text, clean, entries, means
from sslspark.errors import InputError
from sslspark.settings import TAGS, LabelSettings

log = logging.getLogger(__name__)

NO_TAG = "-"
DASHES = {NO_TAG, "–", "—", "−"}  # to which an editor may change it
IN_WORDS = {"no tag", "no tags"}  # as `explain` says it
SEPARATORS = ";", "；", "|", ","  # a source's own is the first of these that it has
# A tag that would be cut up, or taken for a mark or a list, unless it is written in a list itself.
NEEDS_A_LIST = (
    rf"(?i)[{''.join(SEPARATORS)}]|^\[|^([{''.join(sorted(DASHES))}{SKIP}]|{'|'.join(IN_WORDS)})$"
)

Cells = dict[str, list[str] | None]  # from a source's values to their tags, or None for a skip


class SetRenaming(Renaming):
    def label(self, text: str) -> str:
        tags = {self(tag, is_current=True) for tag in in_list(text, otherwise=[text])} - {""}
        return text and class_text(tuple(sorted(tags)))


def resolve(
    sources: Sequence[ValueCounts],
    rows: int,
    settings: LabelSettings,
    retired: Mapping[str, str] | None = None,
    open_world: bool = False,
    by_name: bool = False,
) -> Vocabulary:
    """The sets of tags that the sources mean.

    Where rows can get a tag `by_name`, it is enough that one is declared.
    """
    new = [tag for name in map(clean, settings.new_class) for tag in in_list(name, [name])]
    settled = (text for source in sources if source.settled for text in source.counts)
    known = {*new, *map(clean, settings.classes or ())}
    known |= {tag for text in settled for tag in in_list(text, otherwise=[])}
    cells = [_cells(source, known, settings.unlabeled) for source in sources]

    by_tag = [_by_tag(source, own) for source, own in zip(sources, cells, strict=True)]
    _refuse_run_together(by_tag, known)
    as_classes = replace(settings, task=TAGS, unlabeled="none", new_class=new)
    found = classes.resolve(by_tag, rows, as_classes, retired, open_world, by_name)

    def as_set(tags: list[str], places: dict[str, int]) -> tuple[Any, ...]:
        return tuple(found.names[at] for at in sorted({places[t] for t in tags if t in places}))

    sets = [
        {raw: as_set(tags, places) for raw, tags in own.items() if tags is not None}
        for own, places in zip(cells, found.meaning, strict=True)
    ]
    declared = [(tag,) for tag in found.declared if tag in found.names]
    names = sorted({*declared, *(label for labels in sets for label in labels.values())})
    return found._replace(
        names=names,
        meaning=classes.meanings(sources, cells, sets, names),
        unlabeled=settings.unlabeled,
        renaming=SetRenaming(*found.renaming),
    )


def in_list(text: str, otherwise: list[str]) -> list[str]:
    """The entries of a list as JSON, Python or NumPy writes it."""
    if not text.startswith("["):
        return otherwise
    with suppress(ValueError, RecursionError):
        return [clean(class_text(tag)) for tag in json.loads(text, strict=False) if tag is not None]
    return entries(text) if LIST.fullmatch(text) else otherwise


def written(tags: Sequence[Any]) -> str:
    """These tags as a sheet shows them, and as they are read back."""
    texts = list(map(class_text, tags))
    if any(re.search(NEEDS_A_LIST, text) for text in texts):
        return class_text(tuple(tags))
    return "; ".join(texts) or NO_TAG


def _cells(source: ValueCounts, known: Set[str], unlabeled: Any) -> Cells:
    """The tags in each of a source's values that is not blank."""
    texts = {raw: clean(raw) for raw in source.counts}
    if not source.settled:
        texts = {raw: text for raw, text in texts.items() if not _is_blank(text, unlabeled)}
    if source.is_column and not source.nulls and unlabeled is None:
        _warn_of_empty_lists(source)
    if source.is_typed:
        return {raw: in_list(text, [text]) if text else None for raw, text in texts.items()}

    loose = [text for text in texts.values() if text not in known and not in_list(text, [])]
    separator = next((mark for mark in SEPARATORS if any(mark in text for text in loose)), ";")
    cells: Cells = {raw: _cut(text, separator, known) for raw, text in texts.items()}
    return cells if source.settled or unlabeled == "none" else _meant(source, cells, known)


def _warn_of_empty_lists(source: ValueCounts) -> None:
    if 2 * (empty := source.counts.get("[]", 0)) > sum(source.counts.values()):
        message = "an empty list means no tag, as on %s rows of %s. If they are unlabelled, say %s"
        log.warning(message, f"{empty:,}", source.name, "--unlabeled '[]'")


def _is_blank(text: str, unlabeled: Any) -> bool:
    is_mark = unlabeled not in (None, "none") and means(text, clean(unlabeled))
    return is_mark or text in ("", "NaN", "nan")


def _cut(text: str, separator: str, known: Set[str]) -> list[str] | None:
    if text in known:
        return [text]
    if text.casefold() in IN_WORDS:
        return []
    parts = [part for part in map(str.strip, text.split(separator)) if part]
    if not parts or SKIP in parts:
        return None
    return in_list(text, otherwise=[part for part in parts if part not in DASHES])


def _meant(source: ValueCounts, cells: Cells, known: Set[str]) -> Cells:
    """`none` may mean no tag, or no answer. It is a tag only if it is ever beside another."""
    beside = {tag for tags in cells.values() if tags and len(tags) > 1 for tag in tags}
    for raw, tags in cells.items():
        mark = tags[0] if tags and tags[0] not in beside and tags[0] not in known else ""
        if mark == MINUS_ONE or PLACEHOLDER.fullmatch(mark):
            value = shlex.quote(mark.capitalize() if mark == "none" else mark)
            raise InputError(
                f"a placeholder must not become a tag, but {source.name} has {mark!r} on "
                f"{source.counts[raw]:,} of its lines. If those rows have no tag, write {NO_TAG}. "
                f"If they are unlabelled, say --unlabeled {value}. If it is a tag, say "
                f"--new-class {shlex.quote(mark)}."
            )
    return cells


def _by_tag(source: ValueCounts, cells: Cells) -> ValueCounts:
    counts = Counter[str]()
    for raw, tags in cells.items():
        counts.update(dict.fromkeys(tags or (), source.counts[raw]))
    return source._replace(counts=counts, is_column=True)


def _refuse_run_together(by_tag: Sequence[ValueCounts], known: Set[str]) -> None:
    """A new tag that is typed, and is only commoner tags with spaces between them."""
    counts = sum((Counter(source.counts) for source in by_tag), Counter[str]())
    for source in (each for each in by_tag if not (each.is_typed or each.is_aside)):
        for tag in sorted(source.counts.keys() - known):
            words = tag.split()
            if len(words) > 1 and all(w in known or counts[w] > counts[tag] for w in words):
                raise InputError(
                    f"tags need ; between them, but {source.name} has {tag!r}, each word of which "
                    f"is a tag. Write {'; '.join(words)!r}, or if it is one tag, say "
                    f"--new-class {shlex.quote(tag)}."
                )
