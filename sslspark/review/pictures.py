"""A row's picture: bytes in a column, or a path under a folder that the user has named."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

MOST_BYTES = 2**26
PATH = re.compile(r"\.(png|jpe?g|gif|webp|avif|bmp)$", re.IGNORECASE)
SIGNATURES = {  # SVG is not among them, since it may hold a script
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftypavi[fs]",
    "image/bmp": rb"BM....\0\0\0\0",
}


class Picture(NamedTuple):
    content: bytes
    media_type: str


def column_of(sample: pa.Table, has_folder: bool) -> str | None:
    """The first that has pictures in these rows."""

    def is_picture(value: Any) -> bool:
        value = _stored(value)
        return bool(has_folder and PATH.search(value) if isinstance(value, str) else read(value))

    return next(
        (n for n in sample.column_names if any(map(is_picture, sample[n].to_pylist()))), None
    )


def read(value: Any, folder: Path | None = None) -> Picture | None:
    """None unless a cell's value is a picture, or leads to one that is within the folder."""
    value = _stored(value)
    content = _file(folder, value) if folder and isinstance(value, str) else value
    if isinstance(content, bytes):
        for media_type, signature in SIGNATURES.items():
            if re.match(signature, content, re.DOTALL):
                return Picture(content, media_type)
    return None


def _stored(value: Any) -> Any:
    """Hugging Face keeps a picture as its bytes and its path."""
    return value.get("bytes") or value.get("path") if isinstance(value, dict) else value


def _file(folder: Path, name: str) -> bytes | None:
    try:
        path = (folder / name).resolve()  # which follows links, and `..`
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path.read_bytes() if path.stat().st_size <= MOST_BYTES else None
    except (OSError, RuntimeError, ValueError):
        pass
    return None
