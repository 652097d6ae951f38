"""Read and write manifests, and tell a folder's own files from anyone else's."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import msgspec

from sslspark import __version__
from sslspark.errors import InputError, some
from sslspark.store.format import (
    FORMAT_VERSION,
    INNER_GRAPH,
    SESSION_LABELS,
    GraphManifest,
    Manifest,
)
from sslspark.store.location import File, Location
from sslspark.store.reading import manifest_bytes

M = TypeVar("M", bound=Manifest)
T = TypeVar("T")
Upgrade: TypeAlias = Callable[[Manifest, Location], Manifest]  # to what today's format would say

LITTER = r"(.*/)?(\.DS_Store|\..*\.crc)"  # what Finder and Hadoop leave in any folder
MARKER = r"(.*/)?_[^/]*"  # such as _SUCCESS, which nothing reads and some tools clear away
PART = r"(.*/)?part-[^/]*"  # what readers take for a table's rows


def read(kind: type[M], folder: Location) -> M:
    if (content := manifest_bytes(folder / kind.FILE)) is None:
        raise InputError(
            f"{folder} must be a folder from {kind.MADE_BY}, but it has no {kind.FILE}. "
            "Check the path, or run that command again if it was interrupted."
        )
    try:
        fields = json.loads(content)
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return msgspec.convert(fields, kind)
    except (msgspec.ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} must be a folder from {kind.MADE_BY}, but its {kind.FILE} is damaged "
            f"or describes something else ({error}). Check the path."
        ) from None
    raise InputError(
        f"this sslspark reads formats up to {FORMAT_VERSION}, but {folder} has format "
        f"{version}. Upgrade sslspark."
    )


def is_marked(kind: type[Manifest], folder: Location) -> bool:
    """Whether the folder has this kind's file, whatever that holds."""
    return manifest_bytes(folder / kind.FILE) is not None


def find(kind: type[M], folder: Location) -> M | None:
    """The folder's manifest, if it has one of this kind."""
    try:
        return read(kind, folder)
    except InputError:
        return None


def seal(manifest: Manifest, folder: Location) -> None:
    """Mark the folder as whole. An inner graph has a manifest, and a list of files, of its own."""
    own = {name: file for name, file in files_under(folder).items() if name != manifest.FILE}
    manifest.format_version, manifest.sslspark = FORMAT_VERSION, __version__
    manifest.files, manifest.sizes = list(own), [file.size for file in own.values()]
    write(manifest, folder)


def verify(manifest: Manifest, folder: Location) -> None:
    """Refuse a folder whose files are not those that were sealed. It takes one listing."""
    found = {name: file.size for name, file in files_under(folder).items()}
    listed = dict(zip(manifest.files, manifest.sizes, strict=False))
    needed = [name for name in listed if not re.fullmatch(MARKER, name)]
    if missing := [name for name in needed if name not in found]:
        raise damaged(folder, f"lacks {some(missing, 3)}")
    if cut := [name for name in needed if found[name] != listed[name]]:
        raise damaged(folder, f"has {some(cut, 3)} cut short or changed")
    if left := [name for name in found if name not in listed and re.fullmatch(PART, name)]:
        raise InputError(
            f"a folder must hold one version's files, but {folder} also has {some(left, 3)}, as "
            f"when it is copied over an older one. Move out the part files that {manifest.FILE} "
            "does not list, or copy it again into an empty folder."
        )


def damaged(folder: object, fault: str) -> InputError:
    return InputError(
        f"a folder that sslspark wrote must be whole, but {folder} {fault}. Copy it again into an "
        "empty folder, or make it again."
    )


def write(manifest: Manifest, folder: Location) -> None:
    (folder / manifest.FILE).write(json.dumps(to_plain(manifest), indent=2) + "\n")


def strangers(kind: type[Manifest], folder: Location, upgrade: Upgrade) -> list[str]:
    """The files under a folder that sslspark did not write, by their paths from it."""
    manifest, graph = find(kind, folder), folder / INNER_GRAPH
    own = {kind.FILE, *upgrade(manifest, folder).files} if manifest else set()
    inner = strangers(GraphManifest, graph, upgrade) if graph.exists() else []
    outer = [name for name in files_under(folder) if name not in own]
    return outer + [f"{INNER_GRAPH}/{name}" for name in inner]


def files_under(folder: Location) -> dict[str, File]:
    """By their paths from it, but for an inner graph's and a session's."""
    files = folder.files() if folder.is_folder() else []
    named = {file.location.url.removeprefix(f"{folder.url}/"): file for file in files}
    return {
        name: file
        for name, file in named.items()
        if not (re.fullmatch(LITTER, name) or name.split("/")[0] in (INNER_GRAPH, SESSION_LABELS))
    }


def to_plain(value: Any) -> Any:
    """Typed facts as what JSON can hold."""
    return msgspec.to_builtins(value, enc_hook=_plain, str_keys=True)


def from_plain(value: Any, kind: type[T]) -> T:
    return msgspec.convert(value, kind)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
