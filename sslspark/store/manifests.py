"""Read and write manifests, and tell a folder's own files from anyone else's."""

import json
import re
from typing import Any, TypeVar

import msgspec

from sslspark.errors import InputError
from sslspark.store.format import FORMAT_VERSION, INNER_GRAPH, GraphManifest, Manifest
from sslspark.store.location import Location

M = TypeVar("M", bound=Manifest)
T = TypeVar("T")

LITTER = r"(.*/)?(\.DS_Store|\..*\.crc)"  # what Finder and Hadoop leave in any folder


def read(kind: type[M], folder: Location) -> M:
    if not (folder / kind.FILE).exists():
        raise InputError(
            f"{folder} must be a folder from {kind.MADE_BY}, but it has no {kind.FILE}. "
            "Check the path, or run that command again if it was interrupted."
        )
    try:
        fields = json.loads((folder / kind.FILE).read())
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return msgspec.convert(fields, kind)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} must be a folder from {kind.MADE_BY}, but its {kind.FILE} describes "
            f"something else ({error}). Check the path."
        ) from None
    raise InputError(
        f"this sslspark reads formats up to {FORMAT_VERSION}, but {folder} has format "
        f"{version}. Upgrade sslspark."
    )


def find(kind: type[M], folder: Location) -> M | None:
    """The folder's manifest, if it has one of this kind."""
    try:
        return read(kind, folder)
    except InputError:
        return None


def seal(manifest: Manifest, folder: Location) -> None:
    """Mark the folder as whole. An inner graph has a manifest, and a list of files, of its own."""
    own = (name for name in _names(folder) if not name.startswith(f"{INNER_GRAPH}/"))
    manifest.files = [name for name in own if name != manifest.FILE]
    write(manifest, folder)


def write(manifest: Manifest, folder: Location) -> None:
    (folder / manifest.FILE).write(json.dumps(to_plain(manifest), indent=2) + "\n")


def strangers(kind: type[Manifest], folder: Location) -> list[str]:
    """The files under a folder that sslspark did not write, by their paths from it."""
    names = _names(folder)
    manifest = find(kind, folder)
    if manifest is None:
        return names
    if manifest.format_version == 1:
        own = {name for name in names if re.fullmatch(kind.FORMAT_1_ENTRIES, name.split("/")[0])}
    else:
        own = set(manifest.files)
    inner = [f"{INNER_GRAPH}/{name}" for name in strangers(GraphManifest, folder / INNER_GRAPH)]
    outer = [name for name in names if not name.startswith(f"{INNER_GRAPH}/")]
    return [name for name in outer if name not in own and name != kind.FILE] + inner


def _names(folder: Location) -> list[str]:
    files = folder.files() if folder.is_folder() else []
    names = (file.location.url.removeprefix(f"{folder.url}/") for file in files)
    return [name for name in names if not re.fullmatch(LITTER, name)]


def to_plain(value: Any) -> Any:
    """Typed facts as what JSON can hold."""
    return msgspec.to_builtins(value, enc_hook=_plain, str_keys=True)


def from_plain(value: Any, kind: type[T]) -> T:
    return msgspec.convert(value, kind)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
