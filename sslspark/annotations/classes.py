"""From the distinct values in each source of labels to one list of classes.

The same rules hold for a column, a file, an array and an estimator's y.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from sslspark.annotations import mistakes, placeholders
from sslspark.annotations.placeholders import MINUS_ONE, Census
from sslspark.annotations.renaming import Renaming
from sslspark.annotations.spelling import DECIMAL, INTEGER, clean, entries, means, number, plain
from sslspark.errors import InputError, some
from sslspark.settings import CLASSES, MAX_CLASSES, MAX_SCORES, LabelSettings

log = logging.getLogger(__name__)

TEXT, WHOLE, TRUTH = "text", "integers", "booleans"
SKIP, SKIPPED = "?", -2  # what a person writes to take a label back, and its place in `meaning`

Texts = dict[str, str]  # from a source's values to the classes that they name, or "" for a skip


class ValueCounts(NamedTuple):
    """A source's distinct values as text, with the rows that have each. A sheet has no `kind`."""

    name: str
    kind: str | None
    counts: dict[str, int]
    nulls: int = 0
    settled: bool = False  # an earlier run's labels, in which "" marks a skipped row
    is_column: bool = False  # the rows' own, or guesses: there is no label for it to take back
    is_aside: bool = False  # it gives the run no class, so what is in doubt is read as it would be
    is_typed: bool = False  # numbers or lists, and not text as a person writes them


class Vocabulary(NamedTuple):
    """The distinct labels. `meaning[i]` maps source i's text to a place in `names`, or SKIPPED."""

    kind: str
    names: list[Any]
    meaning: list[dict[str, int]]
    declared: list[Any]  # from --classes, and then with those from --new-class
    unlabeled: Any  # as it was given, or as the data showed it
    unlabeled_matched: bool  # false if --unlabeled names a value that no source has
    renaming: Renaming


def resolve(
    sources: Sequence[ValueCounts],
    rows: int,
    settings: LabelSettings,
    retired: Mapping[str, str] | None = None,
    open_world: bool = False,
    by_name: bool = False,
) -> Vocabulary:
    """The classes that the sources mean, or a refusal where that is in doubt.

    Where rows can get a class `by_name`, it is enough that one is declared.
    """
    declared, new = (
        list(map(clean, names or ())) for names in (settings.classes, settings.new_class)
    )
    settled = {text for source in sources if source.settled for text in source.counts}
    for source in sources:
        if settings.task is None and not source.is_aside:
            mistakes.refuse_other_tasks(source.counts, {*declared, *new, *settled}, source.name)
        _refuse_many(source.counts.keys() - settled, rows, source.name)
    texts = [_written(source, {*declared, *new}, settled) for source in sources]

    written = {text for labels in texts for text in labels.values() if text}
    renaming = Renaming.of(settings.rename, retired or {}, written | set(declared), new)
    texts = [
        {raw: renaming(text, source.settled) for raw, text in labels.items()}
        for source, labels in zip(sources, texts, strict=True)
    ]
    declared = [renaming(name) for name in declared]
    listed = list(filter(None, dict.fromkeys([*declared, *new, *renaming.now.values()])))
    own = {renaming(text, is_current=True) for text in settled} - {""}  # the earlier run's classes

    mark = settings.unlabeled
    is_matched = mark in (None, "none") or any(means(text, clean(mark)) for text in written)
    texts, unlabeled = _without_placeholders(sources, texts, rows, mark, listed, own, open_world)
    texts = [_respelt(source, labels, own) for source, labels in zip(sources, texts, strict=True)]

    is_closed = settings.classes is not None
    kind = _kind(sources, texts, written, listed, settings)
    _refuse_mistakes(sources, texts, listed, own, kind, settings)
    parsed = [
        {raw: parse(text, kind, source.name) for raw, text in labels.items() if text}
        for source, labels in zip(sources, texts, strict=True)
    ]
    names = sorted({value for labels in parsed for value in labels.values()})
    allowed = [parse(name, kind, "--classes") for name in listed if is_closed]
    if is_closed and (strays := sorted(set(names) - set(allowed))):
        raise InputError(
            f"every label must be in --classes ({some(allowed)}), but {some(strays)} is not. "
            "Mend the label, or add it to the list."
        )
    _refuse_many(set(map(str, names)) - own, rows, "the labels")
    if by_name and kind == TEXT:
        names = sorted({*names, *allowed})
    _refuse_too_large(len(names), rows)

    meaning = meanings(sources, texts, parsed, names)
    return Vocabulary(kind, names, meaning, allowed, unlabeled, is_matched, renaming)


def meanings(
    sources: Sequence[ValueCounts],
    answers: Sequence[Iterable[str]],
    parsed: Sequence[Mapping[str, Any]],
    names: list[Any],
) -> list[dict[str, int]]:
    """By source, the place in `names` of each parsed text. Any other answer takes a label back."""
    position = {name: place for place, name in enumerate(names)}
    return [
        dict.fromkeys(() if source.is_column else texts, SKIPPED)
        | {text: position[label] for text, label in labels.items()}
        for source, texts, labels in zip(sources, answers, parsed, strict=True)
    ]


def parse(text: str, kind: str, source: str) -> Any:
    if kind == TEXT:
        return text
    if kind == TRUTH and text.casefold() in ("true", "false", "1", "0"):
        return text.casefold() in ("true", "1")
    if kind == WHOLE and (value := number(text)) is not None and value.is_integer():
        return int(text) if re.fullmatch(r"[+-]?[0-9]+", text) else int(value)
    raise InputError(
        f"labels must be text, or all integers, or all booleans. These are {kind}, but {source} "
        f"has {text!r}. Mend it, or make them all text with --new-class. If it is a measurement, "
        "say --task values."
    )


def _written(source: ValueCounts, listed: Set[str], settled: Set[str]) -> Texts:
    """The values that say something, cleaned. A number is spelled as the user has listed it."""
    texts = {raw: clean(raw) for raw in source.counts}
    if not source.settled:
        texts = {raw: _only(text, listed | settled, source.name) for raw, text in texts.items()}
        texts = {raw: text for raw, text in texts.items() if text not in ("", "NaN", "nan")}
    if source.kind == WHOLE and any(map(DECIMAL.fullmatch, listed)):
        spelled = {number(name): name for name in listed if _is_number(name)}
        texts = {raw: spelled.get(number(text), text) for raw, text in texts.items()}
    return texts


def _only(text: str, known: Set[str], source: str) -> str:
    """A list of one label is that label, and an empty one is a blank."""
    first, *others = [text] if text in known else entries(text) or [""]
    if others:
        raise InputError(
            f"a row may have one label, but {source} has {text}. Keep one of them, or if they are "
            "tags, say --task tags."
        )
    return first


def _without_placeholders(
    sources: Sequence[ValueCounts],
    texts: list[Texts],
    rows: int,
    unlabeled: Any,
    listed: list[str],
    own: Set[str],
    open_world: bool,
) -> tuple[list[Texts], Any]:
    """The texts without those that mean no label, and the value that does, if there is one.

    That value is the user's, or -1 where the data shows it.
    """
    known = set(map(plain, [*listed, *own]))

    def census(source: ValueCounts, labels: Texts) -> Census:
        counts = _counted(source, {raw: plain(text) for raw, text in labels.items()})
        return Census(counts, sum(source.counts.values()) + source.nulls, rows)

    fresh = [census(*pair) for pair in zip(sources, texts, strict=True) if not pair[0].settled]
    if (
        unlabeled is None
        and MINUS_ONE not in known
        and any(map(placeholders.is_surely_blank, fresh))
    ):
        unlabeled = -1

    kept = []
    for source, labels in zip(sources, texts, strict=True):
        if unlabeled not in (None, "none"):
            labels = {raw: t for raw, t in labels.items() if not (t and means(t, clean(unlabeled)))}
        if not source.settled and SKIP not in listed:
            if not source.is_column:
                _refuse_skipping_most(census(source, labels), source.name)
            labels = {raw: "" if text == SKIP else text for raw, text in labels.items()}
        if not source.settled and unlabeled != "none":
            counted = census(source, labels)
            for mark in placeholders.doubtful(counted, known, bool(own), open_world):
                if not source.is_aside:
                    placeholders.refuse(mark, counted, source.name)
                message = "%r is no class of the run, and is read as a blank: %s of the lines in %s"
                log.warning(message, mark, f"{counted.counts[mark]:,}", source.name)
                labels = {raw: text for raw, text in labels.items() if plain(text) != mark}
        kept.append(labels)
    return kept, unlabeled


def _refuse_skipping_most(census: Census, source: str) -> None:
    if 2 * census.counts[SKIP] > census.rows and len(census.counts) > 1:
        raise InputError(
            f"a ? takes a label back and keeps its row out of suggestions, but {source} has it for "
            f"{census.counts[SKIP]:,} of the {census.rows:,} rows. If those are only unlabelled, "
            "say --unlabeled='?'. If it is a class, list it in --classes."
        )


def _respelt(source: ValueCounts, labels: Texts, own: Set[str]) -> Texts:
    if not source.is_aside or all(map(_is_number, own)):
        return labels
    meant = mistakes.respelt(set(labels.values()) - {""}, own, source.name)
    return {raw: meant.get(text, text) for raw, text in labels.items()}


def _counted(source: ValueCounts, labels: Texts) -> Counter[str]:
    counts: Counter[str] = Counter()
    for raw, text in labels.items():
        if text:
            counts[text] += source.counts[raw]
    return counts


def _kind(
    sources: Sequence[ValueCounts],
    texts: list[Texts],
    written: Set[str],
    listed: list[str],
    settings: LabelSettings,
) -> str:
    """Whether the classes are text, integers or booleans: as the first typed source with labels.

    Decimals are classes only where the user says so, and then they are names like any other.
    """
    is_closed = settings.classes is not None
    meant = listed if is_closed else written if settings.task == CLASSES else ()
    if any(map(DECIMAL.fullmatch, meant)):
        return TEXT
    if _kind_of(listed) == TEXT and not all(map(_is_number, listed)):
        return TEXT  # the user has named a class that no number or boolean can be
    for source, labels in zip(sources, texts, strict=True):
        if source.kind and any(labels.values()):
            return source.kind
    in_sheets = [text for labels in texts for text in labels.values() if text]
    return _kind_of([*in_sheets, *listed] if is_closed else in_sheets)


def _kind_of(names: Sequence[str]) -> str:
    if all(re.fullmatch(INTEGER, name) for name in names):
        return WHOLE
    return TRUTH if {name.casefold() for name in names} <= {"true", "false"} else TEXT


def _refuse_mistakes(
    sources: Sequence[ValueCounts],
    texts: list[Texts],
    listed: list[str],
    own: Set[str],
    kind: str,
    settings: LabelSettings,
) -> None:
    """Where the classes are declared, a slip is refused for not being among them."""
    tallies = [(s, _counted(s, labels)) for s, labels in zip(sources, texts, strict=True)]
    everywhere = sum((counts for _, counts in tallies), Counter[str]())
    known, classes_before, is_closed = {*listed, *own}, False, settings.classes is not None
    is_told = settings.task == CLASSES  # so what looks like tags is meant
    if kind == TEXT:
        mistakes.refuse_lookalikes(everywhere, known, own)
    for source, counts in tallies:
        mistakes.refuse_spreadsheet_errors(counts, known, source.name)
        mistakes.refuse_dates(counts, known, source.name, is_sheet=source.kind is None)
        if settings.task is None:
            mistakes.refuse_measurements(counts, known, source.name)
        if kind == TEXT and classes_before and not source.settled:
            mistakes.refuse_codes(counts, known, source.name)
        if kind == TEXT and not (is_closed or source.is_aside):
            mistakes.refuse_slips(counts, known, source.name, everywhere)
            meant = known | {*filter(mistakes.BETWEEN_TAGS.search, counts if is_told else ())}
            mistakes.refuse_several(counts, meant, source.name, everywhere.keys() | known)
        known |= counts.keys()
        classes_before |= bool(counts)


def _is_number(text: str) -> bool:
    return number(text) is not None


def _refuse_many(new: Set[str], rows: int, source: str) -> None:
    classes = len(new)
    if classes > MAX_CLASSES or classes > max(50, rows / 2):
        count = f"over {MAX_CLASSES:,}" if classes > MAX_CLASSES else f"{classes:,}"
        raise InputError(
            f"there may be at most {MAX_CLASSES:,} classes, and far fewer than rows, but {source} "
            f"has {count} for {rows:,} rows. If that column is an id, name another with "
            "--label-col. If it is a measurement, say --task values, and for tags --task tags."
        )


def _refuse_too_large(classes: int, rows: int) -> None:
    if classes > MAX_CLASSES or classes * rows > MAX_SCORES:
        raise InputError(
            f"there may be at most {MAX_CLASSES:,} classes, and rows times classes may be at most "
            f"{MAX_SCORES:,}, but there are {rows:,} rows and {classes:,} classes. "
            "Merge classes, or split the rows."
        )
