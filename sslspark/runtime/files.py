"""The embedded runtime's Parquet files: tables that it writes, and stored messages."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.runtime import wire
from sslspark.runtime.messages import Message
from sslspark.store.format import MESSAGE_ROWS
from sslspark.store.manifests import damaged

ADDRESS = ["to", "sender", "letter"]
PIECES_AT_ONCE = wire.BATCH_BYTES // wire.PIECE
ROWS_AT_ONCE = 2**13


def part_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*.parquet"))


def write_part(
    folder: Path, number: int, schema: pa.Schema, batches: Iterable[pa.RecordBatch], **options: Any
) -> None:
    """Named as Spark names its own, so that files sort in the order of their numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"part-{number:07}-{uuid.uuid4()}.parquet"
    texts = [field.name for field in schema if pa.types.is_string(field.type)]
    usual = {"use_dictionary": texts, "write_page_checksum": True}
    with pq.ParquetWriter(path, schema, **usual | options) as writer:
        for batch in batches:
            writer.write_batch(batch)


def finish_table(folder: Path, schema: pa.Schema) -> None:
    """A table with no rows still has its schema."""
    if not part_files(folder):
        write_part(folder, 0, schema, [])
    (folder / "_SUCCESS").touch()


def write_messages(folder: Path, number: int, messages: Iterable[Message]) -> None:
    """Pieces are opaque, so nothing is gained by compressing them or by statistics."""
    batches = wire.to_rows(messages, first_mark=number << 32)
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    write_part(folder, number, MESSAGE_ROWS, batches, **plain)


def separable(folder: Path) -> list[list[Path]]:
    """Groups of files that hold whole messages. Spark may have been told to cut its files."""
    files = part_files(folder)
    addresses = [address for path in files for address in set(_addresses(path))]
    return [[path] for path in files] if len(set(addresses)) == len(addresses) else [files]


def _addresses(path: Path) -> Iterator[tuple]:
    with _checked(path) as file:
        return zip(*file.read(ADDRESS).to_pydict().values(), strict=True)


def read_messages(files: list[Path], tag: str | None = None) -> Iterator[Message]:
    """Each as soon as its last piece is read. Spark keeps the `tag` in a folder's name."""
    expected = Counter(address for path in files for address in _addresses(path))
    pieces: dict[tuple, dict[int, Any]] = defaultdict(dict)
    for path in files:
        for to, own_tag, sender, mark, piece, data in message_rows(path, tag):
            address = to, sender, mark
            pieces[address][piece] = data
            if len(pieces[address]) == expected[address]:
                yield wire.assembled(to, own_tag, sender, pieces.pop(address))


def message_rows(path: Path, tag: str | None = None) -> Iterator[tuple]:
    with _checked(path) as file:
        batches = file.iter_batches(PIECES_AT_ONCE)
        yield from wire.rows_of(_tagged(batch, tag) if tag else batch for batch in batches)


def receivers(path: Path) -> set[int]:
    """The partitions that a file's messages are for."""
    with _checked(path) as file:
        return set(file.read(["to"])["to"].unique().to_pylist())


def read_through(path: Path) -> None:
    """Hold every page of a file against its checksum."""
    with _checked(path) as file:
        rows = PIECES_AT_ONCE if "piece" in file.schema_arrow.names else ROWS_AT_ONCE
        for _ in file.iter_batches(rows):
            pass


@contextmanager
def _checked(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
            yield file
    except (OSError, ValueError, KeyError, NotImplementedError) as error:
        if getattr(error, "errno", None):  # the system's fault, and not the file's
            raise
        raise damaged(path.parent, f"has {path.name!r} damaged ({error})") from None


def _tagged(batch: pa.RecordBatch, tag: str) -> pa.RecordBatch:
    untagged = batch.select([*ADDRESS, "piece", "data"])
    return untagged.append_column("tag", pa.repeat(tag, len(batch)))
