"""Which columns of an edge list are its ends, and which is its weight."""

import logging
import re
from collections.abc import Sequence

from sslspark.errors import InputError, some
from sslspark.inputs.columns import folded, no_column, place_of, refuse_twins
from sslspark.settings import EdgeSettings

log = logging.getLogger(__name__)

NO_WEIGHT = "none"
USUAL_ENDS = [
    ("src", "dst"),
    ("source", "target"),
    ("source", "destination"),
    ("source", "dest"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "trg"),
    ("src", "target"),
    ("from", "to"),
    ("head", "tail"),
    ("u", "v"),
    ("i", "j"),
    ("row", "col"),
]
NUMBERED_END = re.compile(r"(node|vertex|id|nodeid|user|userid|v)([12ab])")
END_SUFFIX = re.compile(r"(node|vertex)?(id|idx|index)?$")
WEIGHT = re.compile(r"(edge)?weights?|w|wt|wgt")
MAYBE_WEIGHT = re.compile(
    r".*(weight|similarity|strength|affinity|score|distance|count)s?|weight.*"
    r"|val(ue)?|sim|dist|cost|rating|amount|freq(uency)?|sign|data"
)
NEVER_WEIGHT = re.compile(r"|id|type|kind|label|name|time(stamp|set)?|date|unnamed0|indexlevel0")
NEVER_END = ("label", "features")


def edge_columns(
    names: Sequence[str], settings: EdgeSettings, source_name: str
) -> tuple[str, str, str | None]:
    """The two ends, and the weight if there is one: as they are given, or by their usual names."""
    ends = named_ends(names, settings)
    weight = _weight(names, settings, ends or (), source_name)
    rest = [name for name in names if name != weight and folded(name)]
    if not ends and len(rest) == 2 and not (settings.src_col or settings.dst_col):
        ends = None if set(map(folded, rest)) & set(NEVER_END) else (rest[0], rest[1])
    if not ends:
        needed = f"{settings.src_col or 'src'!r} and {settings.dst_col or 'dst'!r}"
        raise InputError(
            f"{source_name} needs the columns {needed}, but its columns are {some(names, 40)}. "
            "Name the two ends with --src-col and --dst-col."
        )
    refuse_twins(names, source_name, among=filter(None, (*ends, weight)))
    if not weight and not settings.weight_col:
        _mind_others([name for name in names if name not in ends], source_name)
    return *ends, weight


def named_ends(names: Sequence[str], settings: EdgeSettings) -> tuple[str, str] | None:
    stems = [END_SUFFIX.sub("", folded(name), count=1) for name in names]

    def place(given: str | None, usual: str) -> int | None:
        if given:
            return place_of(names, given)
        exact = place_of(names, usual)
        return stems.index(usual) if exact is None and usual in stems else exact

    for src, dst in USUAL_ENDS:
        first, second = place(settings.src_col, src), place(settings.dst_col, dst)
        if first is not None and second is not None and first != second:
            return names[first], names[second]
    numbered = [name for name in names if NUMBERED_END.fullmatch(folded(name))]
    is_pair = len(numbered) == 2 and not (settings.src_col or settings.dst_col)
    return (numbered[0], numbered[1]) if is_pair else None


def _weight(
    names: Sequence[str], settings: EdgeSettings, ends: Sequence[str], source: str
) -> str | None:
    if (place := place_of(names, settings.weight_col or "weight")) is not None:
        return names[place]
    if settings.weight_col == NO_WEIGHT:
        return None
    if settings.weight_col:
        raise no_column(names, settings.weight_col, "--weight-col", source)
    usual = [name for name in names if name not in ends and WEIGHT.fullmatch(folded(name))]
    return usual[0] if len(usual) == 1 else None


def _mind_others(names: Sequence[str], source: str) -> None:
    """A score may be a weight, and a distance is its opposite. Only the user knows."""
    for name in names:
        if WEIGHT.fullmatch(folded(name)) or MAYBE_WEIGHT.fullmatch(folded(name)):
            raise InputError(
                f"it must be clear whether edges have weights, but {source} has a column {name!r}. "
                f"If a larger value means a closer tie, say --weight-col {name!r}. Otherwise say "
                f"--weight-col {NO_WEIGHT}."
            )
    if others := [name for name in names if not NEVER_WEIGHT.fullmatch(folded(name))]:
        log.warning("every weight is 1, unless --weight-col names one of %s", some(others))
