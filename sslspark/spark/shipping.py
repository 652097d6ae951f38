"""Have Spark bring one of the driver's files to every executor."""

import shutil
import uuid
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

from sslspark.spark.cluster import is_connect, is_one_machine


def ship(spark: SparkSession, file: Path) -> Callable[[], Path]:
    if is_one_machine(spark) and not is_connect(spark):
        return partial(Path, file)
    return partial(_on_executor, _added(spark, file, file.stat().st_mtime_ns))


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
