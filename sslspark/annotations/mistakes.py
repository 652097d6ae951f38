"""Refuse values that would become classes which nobody meant.

`counts` are one source's cleaned labels. `known` are the classes that are beyond doubt: those that
the user lists, those of an earlier run, and those of the sources before this one.
"""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Set

from sslspark.annotations.slips import likeness, near_pairs
from sslspark.annotations.spelling import (
    CURRENCY,
    DECIMAL,
    INTEGER,
    SPREADSHEET_DATE,
    SPREADSHEET_ERROR,
    number,
)
from sslspark.errors import InputError, some

log = logging.getLogger(__name__)

MOST_DECIMALS = 10  # half stars from 0.5 to 5 are still classes
MOST_UNREPEATED_DECIMALS = 4
MOST_GRADES = 10  # more classes of one letter are an alphabet, in which a and A are two
FEW_CODES, SOME_CODES = 10, 30  # fewer whole numbers are classes, unless most are seen just once
SPARSEST_CODES = 3  # numbers in their range for each that is seen
BETWEEN_TAGS = re.compile(r"\s*[;|]\s*")
BETWEEN_CHOICES = re.compile(r"""\s*[#;,|/+&:"'\[\]{}]+\s*""")


def refuse_other_tasks(counts: Mapping[str, int], known: Set[str], source: str) -> None:
    """Labels that are plainly sets of tags, or whole numbers that measure something."""
    sets = {text: BETWEEN_TAGS.split(text.strip()) for text in counts.keys() - known}
    seen = Counter(tag for tags in sets.values() for tag in {*tags} if tag)
    for text in sorted(text for text, tags in sets.items() if len({*tags} - {""}) > 1):
        if any(seen[tag] > 1 for tag in sets[text]):
            raise InputError(
                f"a row may have one label, but {source} looks like tags: it has {text!r}. If a "
                "row can have several, say --task tags. If that is one class, say --task classes."
            )
    whole = Counter[int]()
    for text, count in counts.items():
        if found := re.fullmatch(INTEGER, _without_currency(text)):
            whole[int(found[1])] += count
    whole.pop(-1, None)  # which may mean no label
    if not known and 2 * len(whole) > len(counts) and _are_measured(whole):
        raise InputError(
            f"labels must be classes, but {source} looks like a measurement: it has {len(whole):,} "
            f"different numbers, from {min(whole)} to {max(whole)}. To predict a number, say "
            "--task values. If they are the codes of classes, say --task classes."
        )


def _without_currency(text: str) -> str:
    return CURRENCY.sub("", text, count=1).strip()


def _are_measured(counts: Mapping[int, int]) -> bool:
    """Codes count from 0 or 1, though a sample may lack some. A measurement has rare values."""
    if len(counts) < FEW_CODES:
        return False
    least, singles = min(counts), sum(count == 1 for count in counts.values())
    step = (max(counts) - least) / (len(counts) - 1)
    if step <= SPARSEST_CODES and 0 <= least <= 1 + 4 * (step - 1) + (singles > 0):
        return False
    has_tails = len(counts) >= SOME_CODES and step <= SPARSEST_CODES and singles >= len(counts) / 10
    return has_tails or 2 * singles > sum(counts.values())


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
    decimals = sorted(t for t in counts.keys() - known if DECIMAL.fullmatch(_without_currency(t)))
    repeat = any(counts[text] > 1 for text in decimals)
    if len(decimals) > (MOST_DECIMALS if repeat else MOST_UNREPEATED_DECIMALS):
        raise InputError(
            f"labels must be classes, but {source} looks like a measurement: it has "
            f"{some(decimals, 4)}. To predict a number, say --task values. If they are "
            "classes, say --task classes."
        )


def refuse_codes(counts: Counter[str], known: Set[str], source: str) -> None:
    """Beside classes that all have names, a source of nothing but numbers has their codes."""
    are_named = bool(known) and all(number(name) is None for name in known)
    if are_named and counts and all(number(text) is not None for text in counts):
        raise InputError(
            f"labels must be the classes' names ({some(sorted(known), 4)}), but {source} has only "
            f"numbers: {some(sorted(counts), 4)}. Write the names, or if they are classes of their "
            f"own, say --new-class {min(counts)}."
        )


def refuse_lookalikes(everywhere: Counter[str], known: Set[str], own: Set[str]) -> None:
    """A typist changes case or a separator, and a spreadsheet turns 01 or +1 into 1.

    The spelling that is taken as meant is the run's `own`, or else the commonest.
    """
    is_alphabet = sum(len(name) == 1 and name.isalpha() for name in everywhere) > MOST_GRADES
    names = (name for name in everywhere if len(name) > 1 or not is_alphabet)
    seen: dict[object, str] = {}
    for name in sorted(names, key=lambda name: (name not in own, -everywhere[name])):
        other = seen.setdefault(likeness(name), name)
        if other != name and name not in known:
            way = "letter case, width, separators, markup or a final stop"
            raise InputError(
                f"classes must differ in more than "
                f"{way if number(name) is None else 'how a number is written'}, but there are "
                f"{other!r} and {name!r}. Make them the same, or if both are meant, say "
                f"--new-class {name!r}, or list them in --classes."
            )


def refuse_slips(
    counts: Counter[str], known: Set[str], source: str, everywhere: Counter[str]
) -> None:
    """`everywhere` counts the labels of all sources."""
    suspects = sorted(text for text in counts.keys() - known if everywhere[text] == 1)
    suspects = [text for text in suspects if len(text) > 1]  # one letter is no slip for another
    likelier = {name for name, count in everywhere.items() if count > 1 or name in known}
    for typed, meant in near_pairs(suspects, likelier if suspects else ()):
        raise InputError(
            f"a new class must not be a slip for another, but {source} has {typed!r} once, beside "
            f"the class {meant!r}. Mend it, or if it is meant, say --new-class {typed!r}."
        )


def refuse_several(counts: Counter[str], known: Set[str], source: str, classes: Set[str]) -> None:
    """Labelling tools write two choices as cat#dog, or as JSON with a list in it."""
    for text in sorted(counts.keys() - known):
        parts = [part for part in BETWEEN_CHOICES.split(text) if part]
        named = [part for part in parts if part in classes]
        is_json = text.startswith(('{"', "{'"))
        if len(set(named)) > 1 and (named == parts or is_json):
            raise InputError(
                f"a name must be that of one label, but {source} has {text!r}, which names "
                f"{some(named)}. Keep one. If they are tags, put ; between them, and say --task "
                f"tags. If it is a name itself, say --new-class {text!r}."
            )


def respelt(labels: Set[str], classes: Set[str], source: str) -> dict[str, str]:
    """For labels that add no class to a run: those that are its `classes`, spelt another way."""
    if not (strangers := sorted(labels - classes)):
        return {}
    spellings = Counter(map(likeness, classes))
    meant = {likeness(name): name for name in classes if spellings[likeness(name)] == 1}
    found = {text: meant[likeness(text)] for text in strangers if likeness(text) in meant}
    for text, name in list(found.items())[:1]:
        log.warning("%s spells classes its own way: %r is read as %r", source, text, name)
    for text, name in near_pairs([text for text in strangers if text not in found], classes):
        log.warning(
            "%s has %r, which is no class of the run. Is it a slip for %r?", source, text, name
        )
    return found
