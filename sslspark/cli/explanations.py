"""What `explain` says."""

from collections.abc import Iterator
from typing import Any

from sslspark.errors import printable

COLUMNS, CHARACTERS = 3, 100  # of a row's own, that are shown
WITHOUT_A_CLASS = {
    "unreached": "no label reaches it",
    "invalid": "its features cannot be used",
    "other": "it looks like no labelled class",
}


def lines(reasons: dict[str, Any]) -> Iterator[str]:
    yield printable(f"id {reasons['id']}: {_verdict(reasons)}")
    yield from _columns(reasons, indent=2)
    if sources := reasons["sources"]:
        yield ""
        share = sum(source["share"] for source in sources)
        yield f"these labelled rows gave {share:.1%} of its propagated score:"
    for source in sources:
        yield printable(f"{source['share']:8.1%}  id {source['id']}: {_label(source['label'])}")
        yield from _columns(source, indent=12)
    if others := reasons["other_members"]:
        each = ", ".join(f"{name} {share:.0%}" for name, share in others.items())
        yield ""
        yield f"other members have {sum(others.values()):.0%} of the blend's weight: {each}"


def _verdict(row: dict[str, Any]) -> str:
    if row["status"] in WITHOUT_A_CLASS:
        return WITHOUT_A_CLASS[row["status"]]
    if row["status"] == "labeled":
        return f"{_label(row['prediction'])}, as it was labelled"
    if "low" in row:
        return f"{row['prediction']:g}, and 90% sure to be from {row['low']:g} to {row['high']:g}"
    return f"{_label(row['prediction'])}, {row['confidence']:.1%} sure"


def _label(label: Any) -> Any:
    return "; ".join(map(str, label)) or "no tag" if isinstance(label, list) else label


def _columns(row: dict[str, Any], indent: int) -> Iterator[str]:
    for name, text in list(row["columns"].items())[:COLUMNS]:
        yield " " * indent + printable(f"{name}: {(text or '')[:CHARACTERS]}")
