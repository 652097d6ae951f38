"""Is one class name a slip of the hand away from another, or a class of its own?"""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from sslspark.annotations.spelling import FINAL_STOPS, number

SHORTEST_NAME = 6  # below this, one letter makes another word: time and timer, Iran and Iraq
SHORTEST_WORD = 4  # below this, a word is a code: type_a and type_b, lang_en and lang_es
SHORTEST_STEM = 3  # of a plural: cats is a slip for cat, but xs is no slip for x
LONG_NAME = 10  # below this, the first letter makes another word: normal and formal
LONGEST_NAME = 100  # nobody types more

WORD_BREAK = re.compile(r"(?<=\w)[\s_\-–./]+(?=\w)|(?<=[a-z])(?=[A-Z])")
NUMBER = re.compile(r"\d+")
ROMAN_NUMERAL = re.compile(r"[ivxl]+")
ACCENT = re.compile("[\u0300-\u036f]")
MARKUP = re.compile(  # that comes along when a name is pasted from a chat, a page or a terminal
    r"(?P<mark>\*{1,3}|_{1,3}|`|~~)(?P<marked>.+)(?P=mark)"
    r"|(?:<\w[^<>]*>)+(?P<tagged>[^<>]+)(?:</\w+>)+"
    r"|(?:\[[0-9;]+m)+(?P<coloured>.+?)(?:\[[0-9;]*m)*"
)


def near_pairs(suspects: Iterable[str], names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each suspect, with each other name that it may be a slip for."""
    by_key = defaultdict(set)
    for name in names:
        for key in _keys(name):
            by_key[key].add(name)
    for suspect in suspects:
        candidates = set().union(*(by_key.get(key, ()) for key in _keys(suspect))) - {suspect}
        yield from ((suspect, name) for name in sorted(candidates) if is_slip(suspect, name))


def is_slip(typed: str, meant: str) -> bool:
    """True if they differ only in case, accents and separators, or by one likely keystroke."""
    if NUMBER.findall(typed) != NUMBER.findall(meant):
        return False
    typed_words, meant_words = _words(typed), _words(meant)
    if "".join(typed_words) == "".join(meant_words):
        return True
    if len(typed_words) != len(meant_words):
        return False
    differing = [pair for pair in zip(typed_words, meant_words, strict=True) if pair[0] != pair[1]]
    letters = max(sum(map(len, typed_words)), sum(map(len, meant_words)))
    return len(differing) == 1 and _is_keystroke(differing[0], letters)


def _is_keystroke(words: tuple[str, str], letters: int) -> bool:
    """Two words of a name that has this many letters."""
    short, long = sorted(words, key=len)
    place = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
    ours, theirs = short[place:], long[place:]
    has_alphabet = theirs[0] != theirs[0].upper()  # one sign of Chinese is a whole word
    if not has_alphabet or all(map(ROMAN_NUMERAL.fullmatch, (short, long))):
        return False
    is_likely = letters >= (SHORTEST_NAME if place else LONG_NAME)
    if ours == theirs[1:]:  # a letter is dropped, or added
        is_plural, is_negation = theirs == "s", long == "a" + short
        is_doubled = place > 0 and long[place - 1] == long[place] and len(short) >= SHORTEST_WORD
        if is_plural:
            return len(short) >= SHORTEST_STEM
        return is_doubled or (is_likely and not is_negation and len(long) >= SHORTEST_STEM)
    if len(long) < SHORTEST_WORD:
        return False
    is_swapped = ours == theirs[1::-1] + theirs[2:]
    return is_swapped or (is_likely and ours[1:] == theirs[1:])


def likeness(name: str) -> Hashable:
    """The same for names that differ only in case, width, separators, markup or number format."""
    name = html.unescape(name).strip()
    if len(name) <= LONGEST_NAME and (found := MARKUP.fullmatch(name)):
        return likeness(found["marked"] or found["tagged"] or found["coloured"])
    if (value := number(name)) is not None:
        return value
    words = _split(unicodedata.normalize("NFKC", name))
    return "".join(words), *NUMBER.findall(" ".join(words))


def _words(name: str) -> list[str]:
    return _split(ACCENT.sub("", unicodedata.normalize("NFKD", name)))


def _split(name: str) -> list[str]:
    return [word.casefold() for word in WORD_BREAK.split(name.strip("\"'").rstrip(FINAL_STOPS))]


def _keys(name: str) -> set[str]:
    """Names that are one keystroke apart share one of these, so not every pair is compared."""
    text = "".join(_words(name))
    places = range(len(text)) if len(text) <= LONGEST_NAME else ()
    return {text, *(text[:place] + text[place + 1 :] for place in places)}
