"""Refuse values that would become classes which nobody meant.

`counts` are one source's cleaned labels. `known` are the classes that are beyond doubt: those that
the user lists, those of an earlier run, and those of the sources before this one.
"""

import unicodedata
from collections import Counter
from collections.abc import Set

from sslspark.errors import InputError, some
from sslspark.labels.slips import near_pairs
from sslspark.labels.spelling import (
    DECIMAL,
    FINAL_STOPS,
    PLACEHOLDER,
    SPREADSHEET_DATE,
    SPREADSHEET_ERROR,
    number,
)

MOST_DECIMALS = 10  # half stars from 0.5 to 5 are still classes
MOST_UNREPEATED_DECIMALS = 4


def refuse_placeholder(counts: Counter[str], known: Set[str], rows: int, source: str) -> None:
    marks = Counter({text: counts[text] for text in counts.keys() - known if _is_mark(text)})
    if counts.total() >= rows and 2 * marks.total() > counts.total():
        ((mark, count),) = marks.most_common(1)
        value = mark.capitalize() if mark == "none" else mark  # `none` is the option's own word
        as_class = "list it in --classes" if mark == "?" else "say --unlabeled none"
        raise InputError(
            f"a placeholder must not become a class, but every row of {source} has a label and "
            f"{count:,} of {counts.total():,} are {mark!r}. If those rows are unlabelled, say "
            f"--unlabeled={value!r}. If it is a class, {as_class}."
        )


def _is_mark(text: str) -> bool:
    return bool(PLACEHOLDER.fullmatch(text))


def refuse_spreadsheet_errors(counts: Counter[str], known: Set[str], source: str) -> None:
    for text in sorted(filter(SPREADSHEET_ERROR.fullmatch, counts.keys() - known)):
        raise InputError(
            f"a label must be a class, but {source} has {text!r}, a spreadsheet's error. "
            f"Mend or clear those cells, or say --unlabeled {text!r}."
        )


def refuse_dates(counts: Counter[str], known: Set[str], source: str, is_sheet: bool) -> None:
    """A typed column whose classes are mostly dates has not been through a spreadsheet."""
    dates = set(filter(SPREADSHEET_DATE.fullmatch, counts))
    if dates - known and (is_sheet or 2 * len(dates) <= len(counts)):
        date = min(dates - known)
        raise InputError(
            f"a label must be as it was typed, but {source} has {date!r}: a spreadsheet makes such "
            "a date or time of a class like 10-19 or 3/4. Type it again in a cell formatted as "
            f"text, or say --new-class {date!r}."
        )


def refuse_measurements(counts: Counter[str], known: Set[str], source: str) -> None:
    decimals = sorted(filter(DECIMAL.fullmatch, counts.keys() - known))
    repeat = any(counts[text] > 1 for text in decimals)
    if len(decimals) > (MOST_DECIMALS if repeat else MOST_UNREPEATED_DECIMALS):
        raise InputError(
            f"labels must be classes, but {source} looks like a measurement: it has "
            f"{some(decimals, 4)}. Put the values into bands, name another column with "
            "--label-col, or list them in --classes."
        )


def refuse_lookalikes(names: list[str], known: Set[str]) -> None:
    """A typist changes case or ends with a stop, and a spreadsheet turns 01 or +1 into 1."""
    seen: dict[object, str] = {}
    for name in sorted(names, key=lambda name: name not in known):
        value = number(name)
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(FINAL_STOPS)
        other = seen.setdefault(folded if value is None else value, name)
        if other != name and name not in known:
            way = (
                "letter case, width or a final stop" if value is None else "how a number is written"
            )
            raise InputError(
                f"added labels must differ in more than {way}, but there are {other!r} and "
                f"{name!r}. Make them the same, or say --new-class {name!r}, or list both in "
                "--classes."
            )


def refuse_slips(
    counts: Counter[str], known: Set[str], source: str, everywhere: Counter[str]
) -> None:
    """`everywhere` counts the labels of all sources."""
    suspects = sorted(text for text in counts.keys() - known if everywhere[text] == 1)
    likelier = {name for name, count in everywhere.items() if count > 1 or name in known}
    for typed, meant in near_pairs(suspects, likelier if suspects else ()):
        raise InputError(
            f"a new class must not be a slip for another, but {source} has {typed!r} once, beside "
            f"the class {meant!r}. Mend it, or if it is meant, say --new-class {typed!r}."
        )
