"""`--rename OLD=NEW`: rename a class, merge it into another, or with no NEW take its labels back.

A run remembers the names that it has retired, so that an old sheet does not bring one back.
"""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from sslspark.annotations.slips import likeness
from sslspark.annotations.spelling import clean, plain
from sslspark.errors import InputError, some


class Renaming(NamedTuple):
    """From old names to new ones. A class that is dropped has the name ""."""

    now: dict[str, str]  # all at once, so that two classes can swap
    before: dict[str, str]  # by earlier commands

    @classmethod
    def of(
        cls,
        given: Mapping[str, str] | Sequence[str],
        retired: Mapping[str, str],
        names: Set[str],
        revived: Sequence[str],
    ) -> "Renaming":
        """`names` are all that the sources have. Those that are `revived` are classes again."""
        names = {plain(name) for name in names} | retired.keys()
        if isinstance(given, Mapping):
            pairs = [(clean(old), clean(new)) for old, new in given.items()]
        else:
            pairs = [_split(text, names) for text in given]
        now: dict[str, str] = {}
        for old, new in pairs:
            if plain(old) not in names:
                raise InputError(
                    f"--rename must name a class ({some(sorted(names - retired.keys()))}), but "
                    f"{old!r} is none. Check its spelling."
                )
            if new == "?":
                raise InputError(
                    "no class can be named '?', which takes a label back. Choose another."
                )
            if now.setdefault(plain(old), new) != new:
                raise InputError(
                    f"a class may get one new name, but --rename gives {old!r} both "
                    f"{now[plain(old)]!r} and {new!r}. To split it, see `sslspark labels --only`."
                )
        _refuse_lookalikes(set(now.values()) - names - {"", *revived}, names - {*now, *retired})
        in_use = set(map(plain, [*revived, *now.values()]))
        return cls(now, {old: new for old, new in retired.items() if old not in in_use})

    def __call__(self, name: str, is_current: bool = False) -> str:
        """A run's own labels are current: earlier renamings have been through them."""
        name = name if is_current else self.before.get(plain(name), name)
        return self.now.get(plain(name), name)

    def label(self, text: str) -> str:
        """One that a run has stored, as it is written now."""
        return self(text, is_current=True)

    @property
    def retired(self) -> dict[str, str]:
        in_use = set(map(plain, self.now.values()))
        return {old: self(old) for old in [*self.before, *self.now] if old not in in_use}


def _refuse_lookalikes(new_names: Set[str], staying: Set[str]) -> None:
    """One who types Billing beside billing means to merge."""
    by_likeness = {likeness(name): name for name in staying} if new_names else {}
    for name in sorted(new_names):
        if (other := by_likeness.get(likeness(name))) and other != plain(name):
            raise InputError(
                f"a class's new name must be another class's, or clearly differ, but {name!r} is "
                f"nearly {other!r}. Spell it so, or if it is meant, say --new-class {name!r}."
            )


def _split(text: str, names: Set[str]) -> tuple[str, str]:
    """At the = that follows a class, since a class such as <=50K has one of its own."""
    places = [place for place, sign in enumerate(text) if sign == "="]
    if not places:
        raise InputError(
            f"--rename must be OLD=NEW, or OLD= to drop a class, but it is {text!r}. Add the =."
        )
    pairs = [(clean(text[:place]), clean(text[place + 1 :])) for place in places]
    return next((pair for pair in pairs if plain(pair[0]) in names), pairs[0])
