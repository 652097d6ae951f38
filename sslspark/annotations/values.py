"""From the distinct cells of each source to real values, as people and spreadsheets write them."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from sslspark.annotations import placeholders
from sslspark.annotations.classes import SKIP, WHOLE, ValueCounts, Vocabulary, meanings
from sslspark.annotations.placeholders import Census
from sslspark.annotations.renaming import Renaming
from sslspark.annotations.spelling import CURRENCY, PLACEHOLDER, clean, means, number, plain
from sslspark.errors import InputError, some
from sslspark.inputs.cells import TRUE_NUMBER
from sslspark.settings import LabelSettings

LARGEST = 1e100  # so that squares and their sums stay finite
MISSING = re.compile(r"-9{2,}")  # as surveys and instruments write it
NEGATIVE = re.compile(r"[-−–](.*)|\((.*)\)|(.*)-")  # the last two as in accounts
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
BY_DECIMAL_MARK = {  # digits in groups of three, or as in India, and then any decimals
    mark: re.compile(
        rf"(?=[{mark}]?\d)"
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other} '’\u2009]\d\d\d?)*[{other} '’\u2009]\d{{3}})"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
LIKE_IN_SIZE = 20  # times larger than the other values, which a number may be and be of their kind


class Amount(NamedTuple):
    """What a cell says, by each decimal mark with which it is a number. 1,234 has two readings."""

    readings: dict[str, float]
    currency: str

    @classmethod
    def of(cls, text: str) -> "Amount":
        currency = "".join(CURRENCY.findall(text := text.translate(FULL_WIDTH))[:1])
        digits, sign = CURRENCY.sub("", text, count=1).strip().removeprefix("+"), 1
        if negative := NEGATIVE.fullmatch(digits):
            digits, sign = "".join(negative.groups("")).strip(), -1
        readings = {}
        for mark, pattern in BY_DECIMAL_MARK.items():
            if pattern.fullmatch(digits):
                bare = re.sub(rf"[^\d{mark}eE+-]", "", digits)
                readings[mark] = sign * float(bare.replace(mark, "."))
        return cls(readings, currency)

    @classmethod
    def of_cell(cls, raw: str, text: str) -> "Amount":
        """A true number is the same by either mark, and so says nothing of which is used."""
        if raw.endswith(TRUE_NUMBER) and (value := number(text)) is not None:
            return cls(dict.fromkeys(BY_DECIMAL_MARK, value), "")
        return cls.of(text)

    @property
    def is_clear(self) -> bool:
        return len(set(self.readings.values())) == 1


class ValueRenaming(Renaming):
    def label(self, text: str) -> str:
        return text if (value := number(text)) is None else str(value)


def resolve(
    sources: Sequence[ValueCounts], rows: int, settings: LabelSettings, *_: Any
) -> Vocabulary:
    """Values have no names to retire or to guess by."""
    for option in ("classes", "rename"):
        if getattr(settings, option):
            raise InputError(f"--{option} is for classes or tags, but these are values. Drop it.")
    parsed: list[dict[str, float]] = []
    skipped = []
    for source in sources:
        texts = _without_blanks(source, rows, settings.unlabeled)
        skipped.append([raw for raw, text in texts.items() if text in ("", SKIP)])
        texts = {raw: text for raw, text in texts.items() if text not in ("", SKIP)}
        parsed.append(_numbers(source, texts, [v for own in parsed for v in own.values()]))
    names = sorted({value for own in parsed for value in own.values()})
    meaning = meanings(sources, skipped, parsed, names)
    return Vocabulary(WHOLE, names, meaning, [], settings.unlabeled, True, ValueRenaming({}, {}))


def _without_blanks(source: ValueCounts, rows: int, unlabeled: Any) -> dict[str, str]:
    """NA can only be a blank. A code such as -999 may be a value."""
    if source.settled:
        return {raw: raw for raw in source.counts}
    texts = {raw: raw if source.is_typed else clean(raw) for raw in source.counts}
    texts = {r: t for r, t in texts.items() if t == SKIP or (t and not PLACEHOLDER.fullmatch(t))}
    if unlabeled is not None:
        mark = clean(unlabeled)
        return {raw: text for raw, text in texts.items() if not means(text, mark)}

    counts = Counter[str]()
    for raw, text in texts.items():
        counts[plain(text)] += source.counts[raw]
    del counts[SKIP]
    for mark in _codes(Census(counts, sum(source.counts.values()) + source.nulls, rows)):
        raise InputError(
            f"a placeholder must not be taken for a value, but of the labels in {source.name}, "
            f"{counts[mark]:,} of {counts.total():,} are {mark}. If those rows are unlabelled, say "
            f"--unlabeled {shlex.quote(mark)}. If it is their value, say --unlabeled none."
        )
    return texts


def _codes(census: Census) -> list[str]:
    """Repeated placeholders: the commonest value, or one such as -999 where no other is below 0."""
    counts, doubtful = census.counts, placeholders.doubtful(census, set(), False, False)
    found = [text for text, _ in counts.most_common(1) if text in doubtful]
    negative = [text for text in counts if text.startswith("-")]
    if len(negative) == 1 and MISSING.fullmatch(negative[0]):
        found += negative
    return [text for text in found if counts[text] > 1]


def _numbers(source: ValueCounts, texts: dict[str, str], others: list[float]) -> dict[str, float]:
    """`others` are the values of the sources before this one."""
    if source.is_typed or source.settled:
        found = {raw: number(text) for raw, text in texts.items()}
    else:
        amounts = {raw: Amount.of_cell(raw, text) for raw, text in texts.items()}
        if len(signs := sorted({each.currency for each in amounts.values()} - {""})) > 1:
            raise InputError(
                f"values must be in one unit, but {source.name} has {some(signs)}. Convert them."
            )
        mark = _decimal_mark(source.name, amounts, others)
        found = {
            raw: each.readings.get(mark, next(iter(each.readings.values()), None))
            for raw, each in amounts.items()
        }
    for raw in (raw for raw, value in found.items() if value is None or abs(value) > LARGEST):
        raise InputError(
            f"a value must be a number, with no unit or percent sign, but {source.name} has "
            f"{texts[raw][:60]!r}. Mend it, or name another column with --label-col."
        )
    return {raw: value + 0.0 for raw, value in found.items() if value is not None}  # no −0


def _decimal_mark(source: str, amounts: dict[str, Amount], others: list[float]) -> str:
    """That which the clear cells use. Failing that a point, if the numbers' sizes bear it out."""
    unclear = {raw: a for raw, a in amounts.items() if a.readings and not a.is_clear}
    marks = {mark for a in amounts.values() if len(a.readings) == 1 for mark in a.readings}
    if len(marks) == 1 or not unclear:
        return min(marks, default=".")

    clear = [value for a in amounts.values() if a.is_clear for value in a.readings.values()]
    grouped = median(max(map(abs, a.readings.values())) for a in unclear.values())
    are_grouped = LIKE_IN_SIZE * median(map(abs, [*clear, *others] or [0])) > grouped

    def is_as_in_english(raw: str, currency: str) -> bool:
        if "," in raw:
            return are_grouped or bool(currency)  # money has no thousandths
        return not are_grouped and currency in ("", "$", "£")

    for raw, amount in unclear.items():
        if marks or not is_as_in_english(raw, amount.currency):
            small, large = sorted(amount.readings.values(), key=abs)
            raise InputError(
                f"it must be clear which mark is the decimal one, but {source} has {raw!r}, which "
                f"may be {large:.0f} with a thousands separator, or a decimal. Write {large:.0f} "
                f"or {small:.4f}."
            )
    return "."
