"""How labels are written: invisible characters, numbers, placeholders, and spreadsheets' marks."""

import json
import math
import re
import unicodedata
from typing import Any

INTEGER = r"(0|-?[1-9][0-9]{0,17})(\.0+)?"
DECIMAL = re.compile(r"[+-]?[0-9]*[.,][0-9]*[1-9][0-9]*([eE][+-]?[0-9]+)?")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
CURRENCY = re.compile(
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|kr\.?|zł|Kč"
)

# Joiners shape the letters of Persian and the parts of an emoji, and nothing beside ASCII.
INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
    "|(?<![^ -~])[\u200c\u200d]+|[\u200c\u200d]+(?![^ -~])"
)
FINAL_STOPS = ".,;"
FIXED_SPACE = re.compile("[\xa0\u2007\u202f]")

PLACEHOLDER = re.compile(
    r"[<(\[_]*(un(known|labell?ed|classified|assigned|defined|categori[sz]ed|set)|unk"
    r"|not?[ _-]?(label(l?ed)?|set|assigned)|to[ _-]?(do|label)|tb[acd]|pending|missing|blank|empty"
    r"|none|null|nil|n[/.]?a\.?|nan|\\n|-+|\?+|\.)[>)\]_]*",
    re.IGNORECASE,
)
QUOTED = re.compile("\"([^\"]*)\"|'([^']*)'")
LIST = re.compile(rf"\[\s*(?:(?:{QUOTED.pattern})[\s,]*)*\]|\[(?P<code>-?[0-9]+)\]")
SPREADSHEET_ERROR = re.compile(
    r"#(N/A|NV|N/D|N/B|NAME\?|NOM\?|¿NOMBRE\?|ERROR!|¡?(DIV/0|[A-Z]{3,10})!|#{2,})|Err:\d{3}"
)
_MONTH = r"(jan|feb|mar|mär|apr|ma[yi]|ju[nl]|aug|sept?|o[ck]t|nov|de[cz])\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d(\.\d+)?( ?[ap]m)?| ?[ap]m)"
SPREADSHEET_DATE = re.compile(
    rf"\d\d?(-|\. ?){_MONTH}(-\d{{2,4}})?|{_MONTH}[- ]\d\d"
    rf"|(\d\d?/\d\d?/(\d\d|\d{{4}})|\d\d?[.-]\d\d?[.-]\d{{4}}|\d{{4}}[/-]\d\d?[/-]\d\d?)"
    rf"([ T]({_TIME}|\d\d?:\d\d))?|{_TIME}",
    re.IGNORECASE,
)


def clean(value: Any) -> str:
    """The text that a person sees."""
    visible = FIXED_SPACE.sub(" ", INVISIBLE.sub("", str(value)))
    return unicodedata.normalize("NFC", visible).strip()


def class_text(name: Any) -> str:
    """As Arrow casts it to a string, and back. A tuple of tags is a JSON list of such strings."""
    if isinstance(name, tuple):
        return json.dumps(list(map(class_text, name)), ensure_ascii=False)
    return str(name).lower() if isinstance(name, bool) else str(name)


def number(text: str) -> float | None:
    return float(text) if NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def plain(text: str) -> str:
    """One spelling for a whole number or a boolean, which a spreadsheet may have rewritten."""
    if whole := re.fullmatch(INTEGER, text):
        return whole[1]
    return text.casefold() if text.casefold() in ("true", "false") else text


def entries(text: str) -> list[str]:
    """The distinct labels in a list as JSON or Python writes it. Any other text is one label."""
    if not (found := LIST.fullmatch(text)):
        return [text]
    quoted = [clean(double or single) for double, single in QUOTED.findall(text)]
    return [found["code"]] if found["code"] else list(dict.fromkeys(quoted))


def means(text: str, mark: str) -> bool:
    """Is this the mark, however a number or a placeholder is written?"""
    if number(mark) is not None:
        return number(text) == number(mark)
    return text == mark or bool(PLACEHOLDER.fullmatch(mark) and text.casefold() == mark.casefold())
