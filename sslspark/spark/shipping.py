"""Have Spark bring one of the driver's files, or a large value, to every executor."""

import pickle
import shutil
import uuid
from collections.abc import Callable
from functools import cache, lru_cache, partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyspark.sql import SparkSession

from sslspark.spark.cluster import is_connect, is_one_machine
from sslspark.store.local import LocalLocation

CLOSURE_BYTES = 2**23  # a smaller value travels with each step


def ship(spark: SparkSession, file: Path) -> Callable[[], Path]:
    if is_one_machine(spark) and not is_connect(spark):
        return partial(Path, file)
    return partial(_on_executor, _added(spark, file, file.stat().st_mtime_ns))


def share(spark: SparkSession, value: Any) -> Any:
    """Spark keeps a file for the whole session, so equal values get the same one."""
    content = pickle.dumps(value)
    if len(content) < CLOSURE_BYTES:
        return value
    if not (file := Path(_folder().name) / sha256(content).hexdigest()).exists():
        LocalLocation(file).write(content)
    return _Shared(value, ship(spark, file))


class _Shared:
    """It stands for the value on the driver. A step's closure holds only how to find the file."""

    def __init__(self, value: Any, find: Callable[[], Path]) -> None:
        self._value, self._find = value, find

    def __getattr__(self, name: str) -> Any:
        return getattr(self._value, name)

    def __reduce__(self) -> tuple:
        return _found, (self._find,)


def _found(find: Callable[[], Path]) -> Any:
    return _unpickled(find())


@lru_cache(maxsize=1)
def _unpickled(file: Path) -> Any:
    """A worker runs many tasks, one after another."""
    return pickle.loads(file.read_bytes())


@cache
def _added(spark: SparkSession, file: Path, modified: int) -> str:
    """Spark knows a file by its name alone, and reads it whenever an executor starts."""
    copy = Path(_folder().name) / f"sslspark-{uuid.uuid4().hex}"
    shutil.copyfile(file, copy)
    if is_connect(spark):
        spark.addArtifacts(str(copy), file=True)
    else:
        spark.sparkContext.addFile(copy.as_uri())
    return copy.name


@cache
def _folder() -> TemporaryDirectory:
    """It is deleted at exit."""
    return TemporaryDirectory()


def _on_executor(name: str) -> Path:
    from pyspark import SparkFiles

    return Path(SparkFiles.get(name))
