"""Folders in older formats, as if they were in today's. No other module asks for a format.

The upgrade is made on opening, and never changes the folder. A command that replaces a run writes
it in today's format.
"""

import re

from msgspec import structs

from sslspark.inputs.footers import MAGIC
from sslspark.store import manifests
from sslspark.store.format import FORMAT_VERSION, GraphManifest, Manifest
from sslspark.store.location import File, Location
from sslspark.store.manifests import M


def manifest(stored: M, folder: Location) -> M:
    if stored.format_version == FORMAT_VERSION:
        return stored
    listed = _with_files(stored, folder)
    if isinstance(listed, GraphManifest) and listed.format_version == 2:
        listed.format_version = FORMAT_VERSION
    return listed


def _with_files(stored: M, folder: Location) -> M:
    """Format 2 lists its files without their sizes, and format 1 lists none."""
    found = manifests.files_under(folder)
    names = stored.files if stored.format_version > 1 else [n for n in found if _is_own(stored, n)]
    return structs.replace(stored, files=names, sizes=[_size(found.get(name)) for name in names])


def _is_own(stored: Manifest, name: str) -> bool:
    return bool(re.fullmatch(stored.FORMAT_1_ENTRIES, name.split("/")[0]))


def _size(file: File | None) -> int:
    """Any other size than its own, for Parquet that has lost its end."""
    if file is None or not file.location.name.endswith(".parquet"):
        return file.size if file else 0
    is_whole = file.location.read(max(0, file.size - len(MAGIC))) == MAGIC
    return file.size if is_whole else file.size + 1
