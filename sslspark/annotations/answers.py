"""Of all the answers that a row has been given, which one stands, and in what role.

A later answer corrects an earlier one, unless it only repeats what its sheet said before:

    a.csv  9,cat      b.csv  9,dog      a.csv again  9,cat       dog stands
                                        a.csv again  9,eel       eel stands

So a run remembers each sheet's last answer for a row, beside the one that stands.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.annotations.classes import SKIPPED
from sslspark.maths.arrays import Vector
from sslspark.store.format import ROLES

# Only a session's journal has the last: the row is to be as if its run had no answer for it.
MARKS = pa.array([*ROLES, "undone"])
GIVEN, RANDOM, TEST, UNDONE = range(len(MARKS))
NO_LABEL = -1
UNANSWERED = -3  # a line of a test sample that was left blank
NO_LINE = -1


class Annotations(NamedTuple):
    """A label is a place in the list of classes. Sources of higher `rank` come later."""

    id: pa.Array
    label: Vector
    rank: Vector
    source: Vector  # a place in the run's list of sources
    role: Vector
    is_past: Vector  # a run remembers it, but another stands


class Verdict(NamedTuple):
    """`standing` and `role` are by row, and the rest by answer. Answers are named by place."""

    standing: Vector  # NO_LINE for a row that is left with none
    role: Vector
    is_remembered: Vector  # beside the one that stands
    replaces: Vector  # the answer that stood until this one, or NO_LINE
    is_repeat: Vector
    is_left_out: Vector  # of a test sample, since its row has a label that spreads


def roles_of(marks: pa.Array) -> Vector:
    """From a ledger's or a sheet's words. Anything else, or nothing, marks a given label."""
    words = pc.utf8_lower(pc.utf8_trim_whitespace(marks.cast(pa.string())))
    return pc.index_in(words, MARKS).fill_null(GIVEN).to_numpy().astype(np.int8)


def marks_of(roles: Vector) -> pa.Array:
    """Roles as a sheet writes them. A given label has no mark."""
    return MARKS.take(pa.array(roles, mask=roles == GIVEN))


def weigh(answers: Annotations, row: Vector, sheet: Vector, is_new: Vector) -> Verdict:
    """Find the answer that stands for each row.

    The answers are in order of `row`, and then of time. Those not `is_new` are a run's own.
    """
    label, role, rows = answers.label, answers.role, row.max(initial=-1) + 1

    def last(is_chosen: Vector) -> Vector:
        found = np.full(rows, NO_LINE)
        np.maximum.at(found, row[is_chosen], np.flatnonzero(is_chosen))
        return found

    is_blank, is_new_test = label == UNANSWERED, is_new & (role == TEST)
    has_others = np.bincount(row)[row] > 1  # few have, so only those are sorted again
    said_before = _previous(has_others & ~is_blank, row, sheet)
    is_repeat = is_new & (said_before != NO_LINE) & (label[said_before] == label)
    counts = ~(answers.is_past | is_repeat | is_blank)

    # A test label takes no label's place, since it must change no prediction.
    other = last(counts & ~is_new_test)
    spreads = (other != NO_LINE) & (label[other] >= 0) & (role[other] != TEST)
    is_left_out = is_new_test & spreads[row]
    counts &= ~is_left_out
    standing = last(counts)
    standing = np.where(standing == NO_LINE, last(is_blank), standing)

    # A row that was drawn at random stays so, whoever corrects it. It stays a test row until it
    # is given a label to spread.
    drawn = np.zeros(rows, np.int8)
    np.maximum.at(drawn, row[~is_left_out], role[~is_left_out])
    is_promoted = (label[standing] >= 0) & (role[standing] != TEST)
    drawn[is_promoted & (drawn == TEST)] = RANDOM

    is_remembered = ~(is_blank | is_left_out) & (standing[row] != NO_LINE)
    is_remembered &= sheet != sheet[standing[row]]
    is_remembered[said_before[is_remembered & (said_before != NO_LINE)]] = False
    replaces = _previous(has_others & counts, row)
    return Verdict(standing, drawn, is_remembered, replaces, is_repeat, is_left_out)


def _previous(is_chosen: Vector, *keys: Vector) -> Vector:
    """For each chosen answer, the chosen one before it that has the same keys."""
    chosen = np.flatnonzero(is_chosen)
    chosen = chosen[np.lexsort([key[chosen] for key in reversed(keys)])]
    is_same = np.all([np.diff(key[chosen]) == 0 for key in keys], axis=0)
    previous = np.full(len(is_chosen), NO_LINE)
    previous[chosen[1:][is_same]] = chosen[:-1][is_same]
    return previous


def rivals(answers: Annotations, row: Vector, verdict: Verdict, classes: int) -> Vector:
    """By row, another sheet's class, where no second sheet bears out the label that stands."""
    label, own = answers.label, answers.label[verdict.standing]
    is_vote = verdict.is_remembered & (label >= 0) & (label < classes)
    rival = np.full(len(own), NO_LABEL)
    np.maximum.at(rival, row[is_vote], label[is_vote])
    rival[row[is_vote & (label == own[row])]] = NO_LABEL
    rival[np.isin(own, (SKIPPED, UNANSWERED))] = NO_LABEL
    return rival
