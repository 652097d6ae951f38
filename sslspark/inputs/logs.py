"""Tables that keep dead files beside the live ones, so that only a log tells which is which."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sslspark.errors import InputError
from sslspark.store.location import File, Location

DELTA_LOG = "_delta_log"
TRANSACTION = re.compile(r"-tid-(\d+)-")  # in the name of a file that Databricks wrote


class Logged(NamedTuple):
    name: str
    folder: str  # of its log
    files: str  # a pattern for the log's files
    reader: str


TABLES = (
    Logged("a Delta table", DELTA_LOG, ".*", 'spark.read.format("delta").load'),
    Logged("a Hudi table", ".hoodie", ".*", 'spark.read.format("hudi").load'),
    Logged(
        "an Iceberg table",
        "metadata",
        r".*\.metadata\.json(\.gz)?",
        'spark.read.format("iceberg").load',
    ),
    Logged("a stream's sink", "_spark_metadata", ".*", "spark.read.parquet"),
)


def delta_log(location: Location, found: Sequence[File]) -> list[File]:
    """The log's files, if the location is a Delta table."""
    return [file for file in found if file.location.url.startswith(f"{location.url}/{DELTA_LOG}/")]


def refuse_tables_with_logs(
    asked: Location, matches: Sequence[Location], found: Sequence[File], data: Sequence[File]
) -> None:
    """Whether the path names such a table, a folder above one, or a part of one."""
    is_one_file = [file.location for file in data] == [asked]
    if is_one_file and not re.search(r"^part-|\.parquet$", asked.name):
        return  # such as a sheet that someone keeps in the table's folder
    for table, root in (*_tables_below(found), *_tables_above(matches)):
        if any(file.location.url.startswith(f"{root}/") for file in data):
            path = root.removeprefix("file://")
            lead = f"Give exactly {path}, or in" if table.folder == DELTA_LOG else "In"
            raise InputError(
                f"{table.name} must be read through its log, or its deleted rows come back, but "
                f"{asked} names the files of one. {lead} Python, "
                f'pass it as a DataFrame: sslspark.knn_graph({table.reader}("{path}"))'
            )


def _tables_below(found: Sequence[File]) -> Iterator[tuple[Logged, str]]:
    for table in TABLES:
        pattern = re.compile(f"(.*?)/{re.escape(table.folder)}/{table.files}")
        matched = (pattern.fullmatch(file.location.url) for file in found)
        yield from ((table, root) for root in {each[1] for each in matched if each})


def _tables_above(matches: Sequence[Location]) -> Iterator[tuple[Logged, str]]:
    for folder in _folders_above(matches):
        for table in TABLES:
            with suppress(OSError):  # a folder higher up may be closed to this user
                names = (child.name for child in (folder / table.folder).children())
                if any(re.fullmatch(table.files, name) for name in names):
                    yield table, folder.url


def _folders_above(locations: Sequence[Location]) -> Iterator[Location]:
    """Each once. They are told apart by URL, since on Hadoop each `parent` is a call to the JVM."""
    seen: set[str] = set()
    for location in locations:
        while (url := location.url.rpartition("/")[0]) not in seen and location.parent != location:
            seen.add(url)
            location = location.parent
            yield location


def committed(files: list[File]) -> list[File]:
    """Databricks writes plain Parquet in place, and then lists what each write added or removed."""
    folders = {file.location.parent for file in files if TRANSACTION.search(file.location.name)}
    dead = {url for folder in folders for url in _uncommitted(folder)}
    return [file for file in files if file.location.url not in dead]


def _uncommitted(folder: Location) -> Iterator[str]:
    names = {child.name for child in folder.children()}
    commits = [name for name in names if re.fullmatch(r"_committed_\d+", name)]
    lists = [json.loads((folder / name).read() or "{}") for name in commits]
    added = {name for one in lists for name in one.get("added", ())}
    removed = {name for one in lists for name in one.get("removed", ())}
    for name in names:
        write = TRANSACTION.search(name)
        is_tracked = write and {f"_started_{write[1]}", f"_committed_{write[1]}"} & names
        if name in removed or (is_tracked and name not in added):
            yield f"{folder.url}/{name}"
