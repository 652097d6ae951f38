"""Rows from files that are not Parquet: NumPy arrays, Arrow, JSON and delimited text."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs import text
from sslspark.inputs.json_rows import read_json
from sslspark.inputs.table_text import Names, read_table_text
from sslspark.inputs.workbook import is_workbook
from sslspark.maths.arrays import spans
from sslspark.store.local import LocalLocation
from sslspark.store.location import File

NUMPY, ARROW, JSON, TEXT = "a NumPy array", "Arrow", "JSON", "delimited text"
ARROW_FILE, ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
NUMBERS = "biuf"  # NumPy's kinds
BATCH_BYTES = 2**24
SAVE_PLAIN = "Save features as numpy.stack(rows).astype('float32'), and names with astype(str)."

Batches = Iterator[pa.RecordBatch]


def read_rows(
    files: Sequence[File], encoding: str | None, names: Names | None = None
) -> pa.Table | Batches:
    """A table if the rows can be mapped into memory as they lie. Batches may differ in schema."""
    found = format_of(files, encoding)
    files = [file for file in files if file.size]
    if found == TEXT:
        return read_table_text(files, names or Names(), encoding)
    if found == NUMPY:
        return _read_arrays(files)
    read = partial(read_json, encoding=encoding) if found == JSON else _arrow_batches
    return chain.from_iterable(map(read, files))


def format_of(files: Sequence[File], encoding: str | None) -> str:
    """By what they hold, and not by their names."""
    formats = {_format(file, encoding): file for file in files if file.size}
    if not formats:
        raise InputError(f"a file needs rows, but {files[0].location} is empty. Check the path.")
    if len(formats) > 1:
        found = " and ".join(f"{file.location} is {name}" for name, file in formats.items())
        raise InputError(
            f"the files at one path must have one format, but {found}. Give a pattern such as "
            "'folder/*.csv'."
        )
    return next(iter(formats))


def read_array(files: Sequence[File]) -> np.ndarray:
    """Of ids, labels or edges, which may be text."""
    return np.concatenate(_arrays(files, kinds=NUMBERS + "US"))


def _format(file: File, encoding: str | None) -> str:
    start = file.location.read(0, 8)
    if start.startswith(b"\x93NUMPY"):
        return NUMPY
    if start.startswith((ARROW_FILE, ARROW_STREAM)):
        return ARROW
    if is_workbook(file):
        return TEXT
    with text.opened(file, encoding) as stream:
        first = stream.read(2**12)
    return JSON if re.match(r'((```|//).*)?\s*(\[?\s*\{\s*"|\[\s*\[)', first) else TEXT


def _read_arrays(files: Sequence[File]) -> pa.Table | Batches:
    """Whatever follows an array's first axis is one row's features."""
    arrays = _arrays(files, NUMBERS)
    if all(X.flags.c_contiguous and X.dtype == arrays[0].dtype.newbyteorder("=") for X in arrays):
        return pa.Table.from_batches(map(_as_batch, arrays))
    most = max(1, BATCH_BYTES // arrays[0][:1].nbytes)
    return (_as_batch(X[rows]) for X in arrays for rows in spans(len(X), most))


def _arrays(files: Sequence[File], kinds: str) -> list[np.ndarray]:
    arrays = list(map(_mapped, files))
    for file, array in zip(files, arrays, strict=True):
        is_known = array.dtype.kind in kinds and array.dtype.char != "g"  # Arrow has no long double
        if not (is_known and array.ndim and array.size):
            raise InputError(
                f"an array needs rows of plain values, but {file.location} has the shape "
                f"{array.shape} and the type {array.dtype}. {SAVE_PLAIN}"
            )
        if (width := array[:1].size) != arrays[0][:1].size:
            raise InputError(
                f"every row needs the same number of values, but {files[0].location} has "
                f"{arrays[0][:1].size:,} and {file.location} has {width:,}. Name one of them."
            )
    return arrays


def _mapped(file: File) -> np.ndarray:
    """A remote file is copied to a local one, which lasts as long as its mapping."""
    try:
        if isinstance(file.location, LocalLocation):
            return np.load(file.location.path, mmap_mode="r")
        with file.location.open() as stream, tempfile.NamedTemporaryFile() as copy:
            shutil.copyfileobj(stream, copy, BATCH_BYTES)
            copy.flush()
            return np.load(copy.name, mmap_mode="r")
    except ValueError as error:
        raise InputError(
            f"{file.location} must be a whole array of plain values, but it is cut short or holds "
            f"Python objects ({error}). {SAVE_PLAIN}"
        ) from None


def _as_batch(rows: np.ndarray) -> pa.RecordBatch:
    values = np.ascontiguousarray(rows, rows.dtype.newbyteorder("=")).reshape(-1)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(values), len(values) // len(rows))
    return pa.record_batch({"features": vectors})


def _arrow_batches(file: File) -> Batches:
    is_stream = file.location.read(0, 4) == ARROW_STREAM
    try:
        with file.location.open() as stream:
            if is_stream:
                yield from pa.ipc.open_stream(stream)
            else:
                reader = pa.ipc.open_file(stream)
                yield from map(reader.get_batch, range(reader.num_record_batches))
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(
            f"{file.location} must be a whole Arrow file, but it is not ({error}). "
            "Fetch or save it again."
        ) from None
