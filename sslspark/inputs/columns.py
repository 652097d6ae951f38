"""Column names, which may hold any character."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from sslspark.errors import InputError, some

UNNAMED = "__index_level_{}__"  # as pandas calls an index with no name in Parquet
IS_UNNAMED = re.compile(UNNAMED.format(r"\d+") + r"|Unnamed: \d+|")
LIKE_AN_ID = re.compile(r"(.*[\W_])?(?i:u?u?id|key|barcode)|.*[a-z](Id|ID|Key)")


def find(names: Sequence[str], wanted: str) -> str | None:
    """The exact name, or else the only one that differs in letter case or outer spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def matching(names: Sequence[str], pattern: str) -> list[str]:
    """The names that a pattern such as `x*` matches: exactly, or else in any letter case."""
    exactly = [name for name in names if fnmatchcase(name, pattern)]
    if exactly or "*" not in pattern:
        return exactly
    return [name for name in names if fnmatchcase(name.casefold(), pattern.casefold())]


@lru_cache(maxsize=2**16)
def folded(name: str) -> str:
    """Without letter case, spaces and underscores: `Row ID`, `row_id` and `rowId` are one name."""
    return re.sub(r"[\s_:]+", "", name.casefold())


def place_of(names: Sequence[str], wanted: str) -> int | None:
    """Of the exact name, or else of the first that is spelled most nearly so."""
    for spelling in (str, str.casefold, folded):
        spelled = list(map(spelling, names))
        if spelling(wanted) in spelled:
            return spelled.index(spelling(wanted))
    return None


def same_column(names: Sequence[str], other: str) -> str | None:
    """The one that another file calls so. Files spell an index with no name in several ways."""
    if IS_UNNAMED.fullmatch(other):
        return next(filter(IS_UNNAMED.fullmatch, names), None)
    place = place_of(names, other)
    return None if place is None else names[place]


def require(names: Sequence[str], wanted: Sequence[str], option: str, source: str) -> str:
    """The first of the wanted names that exists."""
    for name in wanted:
        if (found := find(names, name)) is not None:
            return found
    raise no_column(names, wanted[0], option, source)


def no_column(names: Sequence[str], wanted: str, option: str, source: str) -> InputError:
    return InputError(
        f"{source} needs a column {wanted!r}, but its columns are {some(names, 40)}. "
        f"Name the right one with {option}."
    )


def names_in_a_file(name: str, usual: str, columns: Sequence[str]) -> list[str]:
    """What a file of labels may call a column: as here, as in an output, or by the usual name.

    The usual name will not do if it means another column of the rows.
    """
    is_taken = find(columns, usual) not in (None, find(columns, name))
    own = [name, f"input_{name}"]
    return own if is_taken else [*own, usual]


def refuse_twins(names: Sequence[str], source: str, among: Iterable[str] | None = None) -> None:
    """No name, or none `among` those that are used, may stand twice."""
    counts = Counter(names)
    for name in names if among is None else among:
        if counts[name] > 1:
            raise InputError(
                f"each column needs a name of its own, but {source} has two called {name!r}. "
                "Rename one."
            )


def without_clashes(names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """A new name for each: `input_NAME` where it is reserved, in any letter case."""
    names = list(names)
    reserved = {name.casefold() for name in reserved}
    taken = reserved | {name.casefold() for name in names}
    renamed = {}
    for name in names:
        renamed[name] = name
        while name.casefold() in reserved and renamed[name].casefold() in taken:
            renamed[name] = f"input_{renamed[name]}"
        taken.add(renamed[name].casefold())
    return renamed
