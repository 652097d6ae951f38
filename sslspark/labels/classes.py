"""From the distinct values in each source of labels to one list of classes."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from sslspark.errors import InputError, some
from sslspark.labels import mistakes
from sslspark.labels.spelling import DECIMAL, INTEGER, clean, means, number
from sslspark.settings import MAX_CLASSES, MAX_SCORES

TEXT, WHOLE, TRUTH = "text", "integers", "booleans"
SKIP, SKIPPED = "?", -2  # what a person writes to take a label back, and its place in `meaning`


class Values(NamedTuple):
    """A source's distinct values as text, with the rows that have each. A sheet has no `kind`."""

    name: str
    kind: str | None
    counts: dict[str, int]
    settled: bool = False  # an earlier run's labels, in which "" marks a skipped row
    is_column: bool = False  # the rows' own, and not a sheet or a file


class Classes(NamedTuple):
    """`meaning[i]` maps source i's text to a position in `names`, or to SKIPPED."""

    kind: str
    names: list[Any]
    meaning: list[dict[str, int]]
    declared: list[Any]  # from --classes, and then with those from --new-class
    unlabeled: Any  # as it was given, or as the data showed it
    unlabeled_matched: bool = True  # false if --unlabeled names a value that no source has


def resolve(
    sources: Sequence[Values],
    rows: int,
    unlabeled: Any,
    declared: Sequence[Any] | None,
    new_classes: Sequence[Any] = (),
    *,
    open_ended: bool = False,
) -> Classes:
    """The classes that the sources mean, or a refusal where that is in doubt.

    `open_ended` is for truth, guesses and new rows, where a class with one label is ordinary.
    """
    listed = list(dict.fromkeys(map(clean, [*(declared or ()), *new_classes])))
    settled = {text for source in sources if source.settled for text in source.counts}
    for source in sources:
        _refuse_many(source.counts.keys() - settled, rows, source.name)
    given_mark = _mark(unlabeled)
    marks = [given_mark] * len(sources)
    is_matched = not given_mark or any(
        means(clean(raw), given_mark) for source in sources for raw in source.counts
    )
    is_undecided = unlabeled is None and "-1" not in listed
    if is_undecided and any(_minus_one_is_blank(source, rows) for source in sources):
        unlabeled = -1
        marks = ["" if source.settled else "-1" for source in sources]
    for source, mark in zip(sources, marks, strict=True):
        if not source.settled and unlabeled != "none":
            counts = _counted(source, _written(source, mark))
            mistakes.refuse_placeholder(counts, settled | set(listed), rows, source.name)

    texts = [_labels(source, mark, listed) for source, mark in zip(sources, marks, strict=True)]
    kind = _kind(sources, texts, listed if declared is not None else [])
    if kind != TEXT and _kind([], [], listed) == TEXT and not all(map(_is_number, listed)):
        kind = TEXT  # the user has named a class that no number or boolean can be
    _refuse_mistakes(sources, texts, set(listed), kind, open_ended or declared is not None)
    parsed = [
        {raw: parse(text, kind, source.name) for raw, text in labels.items()}
        for source, labels in zip(sources, texts, strict=True)
    ]
    names = sorted({value for labels in parsed for value in labels.values()})
    allowed = [] if declared is None else [parse(name, kind, "--classes") for name in listed]
    if declared is not None and (strays := sorted(set(names) - set(allowed))):
        raise InputError(
            f"every label must be in --classes ({some(allowed)}), but {some(strays)} is not. "
            "Mend the label, or add it to the list."
        )
    _refuse_many(set(map(str, names)) - settled, rows, "the labels")
    _refuse_too_large(len(names), rows)

    position = {name: index for index, name in enumerate(names)}
    meaning = [
        dict.fromkeys(_skips(source, listed), SKIPPED)
        | {raw: position[value] for raw, value in labels.items()}
        for source, labels in zip(sources, parsed, strict=True)
    ]
    return Classes(kind, names, meaning, allowed, unlabeled, is_matched)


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
        "name another column with --label-col."
    )


def _mark(unlabeled: Any) -> str:
    return "" if unlabeled in (None, "none") else clean(unlabeled)


def _written(source: Values, mark: str) -> dict[str, str]:
    """The values that say something, cleaned. NaN is how a missing number is printed."""
    blanks = ("",) if source.settled else ("", "NaN", "nan")
    cleaned = ((raw, clean(raw)) for raw in source.counts)
    return {raw: text for raw, text in cleaned if text not in blanks and not means(text, mark)}


def _labels(source: Values, mark: str, listed: list[str]) -> dict[str, str]:
    """The values that are labels. A number is spelled as the user has listed it."""
    labels = _written(source, mark)
    if not source.settled and SKIP not in listed:
        labels = {raw: text for raw, text in labels.items() if text != SKIP}
    if source.kind == WHOLE:
        spelled = {number(name): name for name in listed if number(name) is not None}
        if any(map(DECIMAL.fullmatch, spelled.values())):
            labels = {raw: spelled.get(number(text), text) for raw, text in labels.items()}
    return labels


def _skips(source: Values, listed: list[str]) -> list[str]:
    if source.settled:
        return [""] if "" in source.counts else []
    if source.is_column or SKIP in listed:
        return []
    return [raw for raw in source.counts if clean(raw) == SKIP]


def _counted(source: Values, labels: dict[str, str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for raw, text in labels.items():
        counts[text] += source.counts[raw]
    return counts


def _minus_one_is_blank(source: Values, rows: int) -> bool:
    counts = _counted(source, _written(source, ""))
    minus_ones = sum(count for text, count in counts.items() if means(text, "-1"))
    if source.settled or not minus_ones or counts.total() < rows:
        return False
    if 2 * minus_ones <= counts.total():
        raise InputError(
            f"-1 must clearly be a class or a blank, but every row of {source.name} has a label "
            f"and {minus_ones:,} of {counts.total():,} are -1. Say --unlabeled -1, or "
            "--unlabeled none."
        )
    return True


def _kind(sources: Sequence[Values], texts: list[dict[str, str]], declared: list[str]) -> str:
    """That of the first typed source with labels. Sheets alone are text unless they all agree.

    Decimals are classes only where they are declared, and then they are names like any other.
    """
    if any(map(DECIMAL.fullmatch, declared)):
        return TEXT
    for source, labels in zip(sources, texts, strict=True):
        if source.kind and labels:
            return source.kind
    values = {text for labels in texts for text in labels.values()} | set(declared)
    if all(re.fullmatch(INTEGER, text) for text in values):
        return WHOLE
    return TRUTH if {text.casefold() for text in values} <= {"true", "false"} else TEXT


def _refuse_mistakes(
    sources: Sequence[Values],
    texts: list[dict[str, str]],
    listed: Set[str],
    kind: str,
    allow_slips: bool,
) -> None:
    tallies = [(s, _counted(s, labels)) for s, labels in zip(sources, texts, strict=True)]
    everywhere = sum((counts for _, counts in tallies), Counter[str]())
    known = set(listed).union(*(counts for source, counts in tallies if source.settled))
    typed = known.union(*(counts for source, counts in tallies if source.kind == TEXT))
    if kind == TEXT:
        mistakes.refuse_lookalikes(sorted(everywhere), typed)
    for source, counts in tallies:
        mistakes.refuse_spreadsheet_errors(counts, known, source.name)
        mistakes.refuse_dates(counts, known, source.name, is_sheet=source.kind is None)
        mistakes.refuse_measurements(counts, known, source.name)
        if kind == TEXT and not (allow_slips or source.is_column):
            mistakes.refuse_slips(counts, known, source.name, everywhere)
        known |= counts.keys()


def _is_number(text: str) -> bool:
    return number(text) is not None


def _refuse_many(new: Set[str], rows: int, source: str) -> None:
    classes = len(new)
    if classes > MAX_CLASSES or classes > max(50, rows / 2):
        count = f"over {MAX_CLASSES:,}" if classes > MAX_CLASSES else f"{classes:,}"
        raise InputError(
            f"there may be at most {MAX_CLASSES:,} classes, and far fewer than rows, but {source} "
            f"has {count} for {rows:,} rows. If that column is an id or a measurement, name "
            "another with --label-col."
        )


def _refuse_too_large(classes: int, rows: int) -> None:
    if classes > MAX_CLASSES or classes * rows > MAX_SCORES:
        raise InputError(
            f"there may be at most {MAX_CLASSES:,} classes, and rows times classes may be at most "
            f"{MAX_SCORES:,}, but there are {rows:,} rows and {classes:,} classes. "
            "Merge classes, or split the rows."
        )
