"""Tell a class from a placeholder: a value such as -1 or Unknown that stands for no label."""

import re
import shlex
from collections import Counter
from collections.abc import Set
from math import sqrt
from typing import NamedTuple

from sslspark.annotations.spelling import PLACEHOLDER, number
from sslspark.errors import InputError

MINUS_ONE = "-1"
SENTINEL = re.compile(r"-9{1,5}|9{3,5}|-100|255|65535")  # of surveys, PyTorch and image masks


class Census(NamedTuple):
    """A source's labels by class, its lines with or without a label, and the rows they are for."""

    counts: Counter[str]
    lines: int
    rows: int

    def is_mostly(self, text: str) -> bool:
        return 2 * self.counts[text] > self.lines


def doubtful(census: Census, known: Set[str], has_classes: bool, open_world: bool) -> list[str]:
    """The values that are spelt as placeholders are, and are used as one would be.

    Such a value is a class if it is `known`. Otherwise it is in doubt if it is new to a run that
    `has_classes`, if it is commoner than the rows that have no label, or if it is clearly the
    commonest value of a source that has fewer blanks.
    """
    counts, labels = census.counts, census.counts.total()
    names = counts.keys() | known
    are_signs = {number(name) for name in names} == {-1, 1}

    def is_doubtful(text: str) -> bool:
        count = counts[text]
        if has_classes and open_world:  # where `none` or -1 may well name the other rows
            return census.is_mostly(text) and not are_signs
        if count > census.rows - labels:
            return True
        next_count = max((n for other, n in counts.items() if other != text), default=0)
        is_commonest = count - next_count > 2 * sqrt(count + next_count)
        return not are_signs and (has_classes or (is_commonest and count > census.lines - labels))

    spelt_so = (text for text, _ in counts.most_common() if _is_mark(text, names))
    return [text for text in spelt_so if text not in known and is_doubtful(text)]


def _is_mark(text: str, names: Set[str]) -> bool:
    """A code such as 255 is one only where it stands apart, beyond all the other classes."""
    if not SENTINEL.fullmatch(text):
        return text == MINUS_ONE or bool(PLACEHOLDER.fullmatch(text))
    others = (abs(number(name) or 0) for name in names if name != text)
    return max(others, default=0) < 0.9 * abs(int(text))


def is_surely_blank(census: Census) -> bool:
    """As in scikit-learn: every row has a value, and for most it is -1."""
    return census.counts.total() >= census.rows and census.is_mostly(MINUS_ONE)


def refuse(text: str, census: Census, source: str) -> None:
    value = text.capitalize() if text == "none" else text  # `none` is the option's own word
    raise InputError(
        f"a placeholder must not become a class, but of the labels in {source}, "
        f"{census.counts[text]:,} of {census.counts.total():,} are {text!r}. If those rows are "
        f"unlabelled, say {_option('unlabeled', value)}. If it is a class, say --unlabeled none, "
        f"or {_option('new-class', text)}."
    )


def _option(name: str, value: str) -> str:
    return f"--{name}{'=' if value.startswith('--') else ' '}{shlex.quote(value)}"
