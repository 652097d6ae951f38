"""Rows from files that are not Parquet: NumPy arrays, Arrow, JSON and delimited text."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.errors import InputError
from sslspark.inputs import text
from sslspark.inputs.json_rows import read_json
from sslspark.inputs.table_text import Names, read_table_text
from sslspark.inputs.workbook import is_workbook
from sslspark.store.local import LocalLocation
from sslspark.store.location import File

NUMPY, ARROW, JSON, TEXT = "a NumPy array", "Arrow", "JSON", "delimited text"
ARROW_FILE, ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
NUMBERS = "biuf"  # NumPy's kinds
BATCH_BYTES = 2**24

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
    arrays = [_array(file, kinds=NUMBERS + "US") for file in files]
    _refuse_unlike(arrays)
    return np.concatenate([np.load(io.BytesIO(file.location.read())) for file in files])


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


class Array(NamedTuple):
    """The header of a .npy file. Whatever follows the first axis is one row's features."""

    file: File
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    offset: int

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def mapped(self) -> np.ndarray:
        assert isinstance(self.file.location, LocalLocation)
        return np.load(self.file.location.path, mmap_mode="r")

    def batches(self) -> Batches:
        row_bytes = self.width * self.dtype.itemsize
        step = max(1, BATCH_BYTES // row_bytes)
        for start in range(0, self.shape[0], step):
            if self.is_fortran:
                yield _as_batch(self.mapped()[start : start + step])
            else:
                size = min(step, self.shape[0] - start) * row_bytes
                data = self.file.location.read(self.offset + start * row_bytes, size)
                yield _as_batch(np.frombuffer(data, self.dtype).reshape(-1, self.width))


def _read_arrays(files: Sequence[File]) -> pa.Table | Batches:
    arrays = [_array(file, NUMBERS) for file in files]
    _refuse_unlike(arrays)
    if all(
        isinstance(array.file.location, LocalLocation)
        and (array.dtype.isnative and array.dtype == arrays[0].dtype and not array.is_fortran)
        for array in arrays
    ):
        return pa.Table.from_batches([_as_batch(array.mapped()) for array in arrays])
    return chain.from_iterable(array.batches() for array in arrays)


def _refuse_unlike(arrays: list[Array]) -> None:
    for other in (array for array in arrays if array.width != arrays[0].width):
        raise InputError(
            f"every row needs the same number of values, but {arrays[0].file.location} has "
            f"{arrays[0].width:,} and {other.file.location} has {other.width:,}. Name one of them."
        )


def _array(file: File, kinds: str) -> Array:
    npy = np.lib.format
    try:
        with file.location.open() as stream:
            is_first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            array = Array(file, *read_header(stream), stream.tell())
    except ValueError as error:
        raise InputError(
            f"{file.location} must be a NumPy array, but it is damaged ({error}). Save it again."
        ) from None
    is_known = array.dtype.kind in kinds and array.dtype.char != "g"  # Arrow has no long double
    if not (is_known and array.shape and 0 not in array.shape):
        raise InputError(
            f"an array needs rows of plain values, but {file.location} has the shape "
            f"{array.shape} and the type {array.dtype}. Save features as "
            "numpy.stack(rows).astype('float32'), and names with astype(str)."
        )
    if array.offset + math.prod(array.shape) * array.dtype.itemsize > file.size:
        raise InputError(
            f"{file.location} must hold an array of the shape {array.shape}, but it is cut short. "
            "Fetch or save it again."
        )
    if array.is_fortran and not isinstance(file.location, LocalLocation):
        raise InputError(
            f"a remote array must be stored row by row, but {file.location} is in Fortran order. "
            "Save numpy.ascontiguousarray(it)."
        )
    return array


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
