"""A file's text, unpacked and decoded, a piece at a time."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.store.location import File

PIECE, START = 2**23, 2**18  # characters
LONGEST_LINE = 2**22  # 16,384 features at full precision take a tenth of this
ALWAYS_UNPACKED = 2**26  # bytes
MOST_HELD = 2**28  # bytes of a file that is read whole
MOST_PACKING = 200  # real tables shrink 3 to 20 times, and one repeated line 1,000 times

COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY&SY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
}
BY_A_MARK = "utf-8-sig", "utf-16", "utf-32"  # any other that is detected is a guess
NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive, as .npz and .pt files are. Unpack it, or use numpy.save",
    rb"\xfd7zXZ": "packed with xz. Unpack it",
    rb"(?s).{257}ustar": "a tar archive. Unpack it",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted workbook. Save it as .xlsx with no password",
    rb"PAR1": "Parquet, beside files that are not. Give a pattern such as 'folder/*.parquet'",
    rb"\x93NUMPY": "a packed NumPy array. Unpack it",
    rb"ORC[\0-\x08\n\x11]|Obj\x01": "ORC or Avro. Save it as Parquet, or pass it as a DataFrame",
    rb"\x89HDF": "HDF5, as .h5ad files are. Save its table as Parquet, or its array as .npy",
    rb"\x80[\x02-\x05]": "a pickle. Load it in Python, and pass what it holds",
    rb"SQLite format": "a SQLite database. Save its table as CSV or Parquet",
    rb"(?i)(%.*\n|\s)*@relation\s": "Weka's ARFF. Save it as CSV",
    rb"(?i)\s*<(\?xml|!doctype|html)": "XML or a web page. Save its table as CSV",
    rb"version https://git-lfs": "a pointer of Git LFS. Run `git lfs pull`",
}


def check_size(file: File, most: int | None = None) -> None:
    """Refuse a file that holds too much, before any of it is parsed."""
    size = file.size
    if _compression(file):
        unpackable = max(ALWAYS_UNPACKED, MOST_PACKING * file.size)
        size, enough = 0, min(unpackable, most or unpackable)
        with _unpacked(file) as stream:
            while size <= enough and (piece := stream.read(PIECE)):
                size += len(piece)
        if size > unpackable:
            raise InputError(
                f"a compressed file may unpack to {ALWAYS_UNPACKED:,} bytes, or {MOST_PACKING} "
                f"times its size, but {file.location} holds more. If that is meant, unpack it."
            )
    if most and size > most:
        raise InputError(
            f"such a file may hold at most {most:,} bytes of text, but {file.location} holds more. "
            "Save it as Parquet."
        )


@contextmanager
def opened(file: File, encoding: str | None) -> Iterator[TextIO]:
    """With every line end as a line feed. A byte-order mark overrules `encoding`."""
    with _unpacked(file) as stream:
        first = stream.read(START)
    for pattern, cause in NOT_TEXT.items():
        if re.match(pattern, first):
            raise InputError(f"{file.location} must be a table in text, but it is {cause}.")
    found = json.detect_encoding(first)
    if found in BY_A_MARK or not encoding:
        encoding = found.upper()
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"--encoding must name an encoding, such as cp1252 or utf-16, but it is {encoding!r}."
        ) from None
    try:
        with _unpacked(file) as stream:
            yield io.TextIOWrapper(stream, encoding)
    except UnicodeError:
        raise InputError(
            f"{file.location} must be text in {encoding}, but it is not. Name its encoding, as in "
            "--encoding cp1252, or in a spreadsheet save it as 'CSV UTF-8'."
        ) from None


def start(file: File, encoding: str | None) -> str:
    """A short first piece."""
    with opened(file, encoding) as text:
        return _piece(text, START, file)


def pieces(file: File, encoding: str | None, skipped_lines: int = 0) -> Iterator[str]:
    with opened(file, encoding) as text:
        for _ in range(skipped_lines):
            text.readline()
        while piece := _piece(text, PIECE, file):
            yield piece


def _piece(text: TextIO, size: int, file: File) -> str:
    """Whole lines. It does not end between two quotes, unless the second is far off."""
    parts = [text.read(size)]
    quotes, room = parts[0].count('"') if '"' in parts[0] else 0, LONGEST_LINE  # `in` is quicker
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise InputError(
                f"a line may have at most {LONGEST_LINE:,} characters, but {file.location} has a "
                "longer one. Check that it is a table."
            )
        parts.append(line)
        quotes, room = quotes + line.count('"'), room - len(line)
        if quotes % 2 == 0 or room < 0:
            break
    piece = "".join(parts)
    return piece if piece.endswith("\n") or not piece else piece + "\n"


def _compression(file: File) -> str | None:
    start = file.location.read(0, 10)
    return next((name for magic, name in COMPRESSIONS.items() if re.match(magic, start)), None)


@contextmanager
def _unpacked(file: File) -> Iterator[BinaryIO]:
    compression = _compression(file)
    with file.location.open() as stream:
        if not compression:
            yield stream
            return
        try:
            yield pa.CompressedInputStream(stream, compression)
        except OSError as error:
            raise InputError(
                f"a compressed file must be whole, but {file.location} is not ({error}). "
                "Fetch or save it again."
            ) from None
