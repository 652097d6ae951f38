"""Lines of text cells, and what spreadsheets and NumPy do to the text in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sslspark.errors import InputError, some
from sslspark.inputs.types import EXACT_IN_FLOAT

PADDING = " \t\n\r\x0b\x0c\x1a\xa0\u2007\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
PLAIN_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
NOT_A_MEASURE = r"[+-]?(0\d|\d{16,}$)"  # a code such as 007, or too long for a float
# What is typed in place of a value.
MISSING = pa.array(["", "?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "\\N"])

# A spreadsheet would run the first kind as a formula, and round or retype the second. The third
# would be read back as a comment. Each is written behind an apostrophe, which reading removes.
FORMULA = r"\s*[=+\-@]|['\t\r\n]"
RETYPED = r"(?:[+-]?\d{12,}|0\d+|\d+(?:\.\d*)?[eE][+-]?\d+|\d*\.\d+|\d+(?:[-/:]\d+){1,2}|\d+%)$"
COMMENT = r"[#%]+(?:\s|$)"
GUARDED = rf"'({FORMULA}|{RETYPED}|{COMMENT})"
FENCED = r"(?s)'\[(.*)\]$"  # an id with padding of its own, which reading must not trim

ROUNDED = r"\d(?:[.,]\d+)?E\+\d+"
SCIENTIFIC = r"^-?\d(?:\.(?P<decimals>\d+))?e\+(?P<exponent>\d\d)$"  # as NumPy and R write numbers

# As text, the number 1.234 may be read as 1234. So a true one gets a mark, which trimming removes.
LIKE_THOUSANDS, TRUE_NUMBER = r"^-?[1-9]\d{0,2}\.\d{3}$", "\N{WORD JOINER}"
DECIMAL_COMMA = r"\pN[,，]|[,，]\pN|[.．]\pN+\PN\pN"  # or points that can only part thousands

Line = list[str]
Mask = NDArray[np.bool_]


class Cells(NamedTuple):
    """Lines of text, as a column for each name in their header. A missing cell is empty."""

    written: list[pa.Array]  # with their outer spaces, and last whatever a line has past the names
    counts: NDArray[np.int32]  # of the cells that each line was written with

    @classmethod
    def of_columns(cls, columns: Sequence[pa.Array]) -> "Cells":
        rows = len(columns[0])
        return cls([*columns, pa.repeat("", rows)], np.full(rows, len(columns), np.int32))

    @classmethod
    def of_lines(cls, lines: Sequence[Line], width: int) -> "Cells":
        lists = pa.array(lines, pa.list_(pa.string()))
        text = pc.list_slice(lists, 0, width, return_fixed_size_list=True).flatten().fill_null("")
        rest = pc.binary_join(pc.list_slice(lists, width), " ")
        columns = [text[place::width] for place in range(width)]
        return cls([*columns, rest], lists.value_lengths().to_numpy())

    def column(self, place: int) -> pa.Array:
        return trimmed(self.written[place])

    def labels(self, place: int) -> pa.Array:
        """As `column`, but a true number keeps its mark."""
        written = self.written[place]
        return pc.if_else(_are_marked(written), written, trimmed(written))

    def where(self, keep: Mask) -> "Cells":
        if keep.all():
            return self
        return Cells([column.filter(keep) for column in self.written], self.counts[keep])

    def refuse(self, wrong: Mask, source: str, rule: str, fix: str = "Mend it") -> None:
        if wrong.any():
            line = (column[np.argmax(wrong)].as_py().strip()[:40] for column in self.written)
            shown = some([cell for cell in line if cell])
            raise InputError(f"{source} needs {rule}, but a line has {shown}. {fix}.")


def trimmed(text: pa.Array) -> pa.Array:
    return pc.utf8_trim(text, PADDING)


def is_empty(text: pa.Array) -> Mask:
    return pc.binary_length(text).to_numpy() == 0


def or_null(text: pa.Array) -> pa.Array:
    return pc.if_else(is_empty(text), None, text)


def mask(flags: pa.Array) -> Mask:
    return flags.to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Mask:
    """Where the text begins with the pattern."""
    return mask(pc.match_substring_regex(text, f"^(?:{pattern})"))


def matching(text: pa.Array, pattern: str) -> pa.Array:
    """The text where it `matches`, and null elsewhere."""
    return pc.if_else(pc.match_substring_regex(text, f"^(?:{pattern})"), text, None)


def may_hold(text: pa.Array, mark: bytes) -> bool:
    """One search of all its bytes, which is many times quicker than a search of each value."""
    return mark in bytes(text.buffers()[2] or b"")


def without_missing(text: pa.Array) -> pa.Array:
    is_missing = pc.is_in(text, MISSING)
    return pc.if_else(is_missing, None, text) if pc.any(is_missing).as_py() else text


def guarded(text: pa.Array, pattern: str = FORMULA) -> pa.Array:
    return pc.replace_substring_regex(text, f"^({pattern})", r"'\1", max_replacements=1)


def unguarded(text: pa.Array) -> pa.Array:
    if not may_hold(text, b"'"):
        return text
    return pc.replace_substring_regex(text, f"^{GUARDED}", r"\1", max_replacements=1)


def with_decimal_points(text: pa.Array) -> pa.Array:
    """For a file whose delimiter leaves the comma free to mean 0,5."""
    return pc.replace_substring_regex(text, r"^([+-]?\d*),(\d+(?:[eE][+-]?\d+)?)$", r"\1.\2")


def marked(text: pa.Array, is_number: Mask | bool = True) -> pa.Array:
    """With TRUE_NUMBER after each true number that looks like thousands."""
    with_mark = pc.replace_substring_regex(text, LIKE_THOUSANDS, rf"\0{TRUE_NUMBER}")
    return pc.if_else(is_number, with_mark, text)


def _are_marked(text: pa.Array) -> pa.Array:
    return pc.match_substring_regex(text, LIKE_THOUSANDS.replace("$", f"{TRUE_NUMBER}$"))


def unmarked(text: pa.Array) -> pa.Array:
    """For a column that users get back: 1.2340 in place of the mark, where other cells mislead.

    Those are a decimal comma, or whole numbers, among which 1234 would be at home. Words show that
    the column holds names, which must stay as they are.
    """
    if not may_hold(text, TRUE_NUMBER.encode()):
        return text
    others = without_missing(trimmed(text)).drop_null()
    misleads = pc.match_substring_regex(others, DECIMAL_COMMA).true_count or (
        matches(others, PLAIN_NUMBER).all() and matches(others, r"-?\d+(\.0)?$").any()
    )
    plain = pc.replace_substring(text, TRUE_NUMBER, "0" if misleads else "")
    return pc.if_else(_are_marked(text), plain, text)


def plain_integers(text: pa.Array) -> pa.Array:
    """With 7 for 7.000000000000000000e+00, unless digits may have been lost."""
    if not may_hold(text, b"+"):
        return text
    parts = pc.extract_regex(text, SCIENTIFIC)
    decimals = pc.utf8_length(pc.struct_field(parts, "decimals")).fill_null(0).to_numpy()
    exponents = pc.struct_field(parts, "exponent").cast(pa.int32()).fill_null(0).to_numpy()
    values = pc.if_else(parts.is_valid(), text, "0.5").cast(pa.float64()).to_numpy()
    has_all_digits = (decimals >= exponents) | (decimals <= 1)  # R writes 100000 as 1e+05
    is_integer = has_all_digits & (values == np.rint(values)) & (np.abs(values) < EXACT_IN_FLOAT)
    integers = pa.array(np.where(is_integer, values, 0).astype(np.int64))
    return pc.if_else(is_integer, integers.cast(pa.string()), text)


def as_ids(text: pa.Array, source: str) -> pa.Array:
    """Ids as they were before they were written down, or a refusal if that cannot be known."""
    text = plain_integers(text)
    if may_hold(text, b"+"):
        for rounded in text.filter(matches(text, f"(?i:{ROUNDED})$"))[:1].to_pylist():
            raise InputError(
                f"{source} needs whole ids, but one has been rounded to {rounded}. In a "
                "spreadsheet, import the ids as text. In NumPy, save them with fmt='%d'."
            )
    if not may_hold(text, b"'"):
        return text
    inner = pc.replace_substring_regex(text, f"^{FENCED}", r"\1", max_replacements=1)
    return pc.if_else(matches(text, FENCED), inner, unguarded(text))


def written_ids(ids: pa.Array, pattern: str) -> pa.Array:
    """Guarded where they match the pattern, and fenced if padded, so `as_ids` gives them back."""
    is_padded = pc.or_(pc.not_equal(trimmed(ids), ids), pc.equal(ids, ""))
    fenced = pc.binary_join_element_wise("'[", ids, "]", "")
    return pc.if_else(is_padded, fenced, guarded(ids, f"{pattern}|'\\["))


def cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """None if some value is not of that kind."""
    try:
        text[:8].cast(kind)  # Arrow goes on past a failure, and slowly
        return text.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def integers(text: pa.Array) -> pa.Array | None:
    """None unless each is written as an integer is: 007 and +7 are names."""
    if (values := cast(text, pa.int64())) is None:
        return None
    doubtful = text.filter(pc.less(text, "1"))  # those that begin with a sign or a zero
    return values if doubtful.cast(pa.int64()).cast(pa.string()).equals(doubtful) else None


def without_point(text: pa.Array) -> pa.Array:
    """With 7 for the 7.0 that a column with gaps makes of it."""
    return pc.replace_substring_regex(plain_integers(text), r"^(-?\d+)\.0+$", r"\1")


def whole_numbers(text: pa.Array) -> pa.Array | None:
    values = integers(text)
    return integers(without_point(text)) if values is None else values
