"""Lines of text cells, and what spreadsheets and NumPy do to the text in them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sslspark.errors import InputError

PADDING = " \t\n\r\x0b\x0c\x1a\xa0\u2007\u202f\u3000\u200b\u200e\u200f\u2060\ufeff"
NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"

# A spreadsheet would run the first kind as a formula, and round or retype the second. The third
# would be read back as a comment. Each is written behind an apostrophe, which reading removes.
FORMULA = r"\s*[=+\-@]|['\t\r\n]"
RETYPED = r"(?:[+-]?\d{12,}|0\d+|\d+(?:\.\d*)?[eE][+-]?\d+|\d*\.\d+|\d+(?:[-/:]\d+){1,2}|\d+%)$"
COMMENT = r"[#%]+(?:\s|$)"
GUARDED = rf"'({FORMULA}|{RETYPED}|{COMMENT})"
FENCED = r"(?s)'\[(.*)\]$"  # an id with padding of its own, which reading must not trim

ROUNDED = r"\d(?:[.,]\d+)?E\+\d+"
SCIENTIFIC = r"^-?\d(?:\.(?P<decimals>\d+))?e\+(?P<exponent>\d\d)$"  # as NumPy and R write numbers

Mask = NDArray[np.bool_]


class Cells(NamedTuple):
    """Line i has the cells `values[starts[i] : starts[i] + counts[i]]`."""

    values: pa.Array
    starts: NDArray[np.int32]
    counts: NDArray[np.int32]
    filled: NDArray[np.int32]  # the count, less the empty cells at the line's end

    @classmethod
    def of(cls, lines: pa.ListArray) -> "Cells":
        """Without padding around a cell, and with a blank line as one empty cell or none."""
        values = pc.utf8_trim(lines.values, PADDING)
        offsets = lines.offsets.to_numpy()
        has_text = pc.binary_length(values).to_numpy() > 0
        past_text = np.arange(1, len(values) + 1, dtype=np.int32) * has_text
        last_text = np.maximum.accumulate(np.concatenate([np.zeros(1, np.int32), past_text]))
        filled = np.maximum(last_text[offsets[1:]] - offsets[:-1], 0)
        return cls(values, offsets[:-1], np.diff(offsets), filled)

    @classmethod
    def of_lists(cls, lines: list[list[str]]) -> "Cells":
        return cls.of(pa.array(lines, pa.list_(pa.string())))

    def column(self, place: int) -> pa.Array:
        """Empty where a line is too short."""
        return self.columns([place])

    def columns(self, places: list[int]) -> pa.Array:
        """One after another, in one array."""
        wanted = np.array(places)[:, None]
        missing = (self.counts <= wanted).ravel()
        positions = pa.array((self.starts + wanted).ravel(), mask=missing)
        return self.values.take(positions).fill_null("")

    def where(self, keep: Mask) -> "Cells":
        return Cells(self.values, self.starts[keep], self.counts[keep], self.filled[keep])

    def line(self, index: int) -> list[str]:
        return self.values.slice(self.starts[index], self.filled[index]).to_pylist()


def mask(flags: pa.Array) -> Mask:
    return flags.to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Mask:
    """Where the text begins with the pattern."""
    return mask(pc.match_substring_regex(text, f"^(?:{pattern})"))


def guarded(text: pa.Array, pattern: str = FORMULA) -> pa.Array:
    return pc.replace_substring_regex(text, f"^({pattern})", r"'\1", max_replacements=1)


def unguarded(text: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^{GUARDED}", r"\1", max_replacements=1)


def with_decimal_points(text: pa.Array) -> pa.Array:
    """For a file whose delimiter leaves the comma free to mean 0,5."""
    return pc.replace_substring_regex(text, r"^([+-]?\d*),(\d+(?:[eE][+-]?\d+)?)$", r"\1.\2")


def plain_integers(text: pa.Array) -> pa.Array:
    """With 7 for 7.000000000000000000e+00, unless digits may have been lost."""
    if not pc.any(pc.match_substring(text, "e+")).as_py():
        return text
    parts = pc.extract_regex(text, SCIENTIFIC)
    decimals = pc.utf8_length(pc.struct_field(parts, "decimals")).fill_null(0).to_numpy()
    exponents = pc.struct_field(parts, "exponent").cast(pa.int32()).fill_null(0).to_numpy()
    values = pc.if_else(parts.is_valid(), text, "0.5").cast(pa.float64()).to_numpy()
    has_all_digits = (decimals >= exponents) | (decimals <= 1)  # R writes 100000 as 1e+05
    is_integer = has_all_digits & (values == np.rint(values)) & (np.abs(values) < 2**53)
    integers = pa.array(np.where(is_integer, values, 0).astype(np.int64))
    return pc.if_else(is_integer, integers.cast(pa.string()), text)


def as_ids(text: pa.Array, source: str) -> pa.Array:
    """Ids as they were before they were written down, or a refusal if that cannot be known."""
    text = plain_integers(text)
    if pc.any(pc.match_substring(text, "+")).as_py():
        for rounded in text.filter(matches(text, f"(?i:{ROUNDED})$"))[:1].to_pylist():
            raise InputError(
                f"{source} needs whole ids, but one has been rounded to {rounded}. In a "
                "spreadsheet, import the ids as text. In NumPy, save them with fmt='%d'."
            )
    if not pc.any(pc.starts_with(text, "'[")).as_py():
        return unguarded(text)
    inner = pc.replace_substring_regex(text, f"^{FENCED}", r"\1", max_replacements=1)
    return pc.if_else(matches(text, FENCED), inner, unguarded(text))


def written_ids(ids: pa.Array, pattern: str) -> pa.Array:
    """Guarded where they match the pattern, and fenced if padded, so `as_ids` gives them back."""
    is_padded = pc.or_(pc.not_equal(pc.utf8_trim(ids, PADDING), ids), pc.equal(ids, ""))
    fenced = pc.binary_join_element_wise("'[", ids, "]", "")
    return pc.if_else(is_padded, fenced, guarded(ids, f"{pattern}|'\\["))


def integers(text: pa.Array) -> pa.Array | None:
    """None unless each is written as an integer is: 007 and +7 are names."""
    try:
        values = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return values if values.cast(pa.string()).equals(text) else None


def whole_numbers(text: pa.Array) -> pa.Array | None:
    """The same, where a column with gaps may have made 7.0 of 7."""
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        text = pc.replace_substring_regex(plain_integers(text), r"\.0+$", "")
    return integers(text)
