"""From a path as the user typed it to a location that a Spark session can reach."""

import os
import re
import tempfile
import uuid
from weakref import WeakKeyDictionary

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sslspark.errors import InputError
from sslspark.spark.cluster import WORK_DIR, is_connect, is_one_machine, setting
from sslspark.spark.hadoop import HadoopLocation
from sslspark.store.local import LocalLocation
from sslspark.store.location import Location, PathLike, is_remote
from sslspark.store.workspace import Workspace

_SHARED: WeakKeyDictionary[SparkSession, list[str]] = WeakKeyDictionary()  # folders that passed


def locate(spark: SparkSession, path: PathLike) -> Location:
    """A path with no scheme is on the cluster's default file system, as it is for Spark."""
    text = os.fspath(path)
    if is_remote(text):
        return _remote(spark, text)
    if not text.startswith("file:") and not is_connect(spark):
        default = spark._jsc.hadoopConfiguration().get("fs.defaultFS")
        if not default.startswith("file:"):
            return HadoopLocation(spark, text)
    return LocalLocation.at(text)


def _remote(spark: SparkSession, url: str) -> Location:
    if is_connect(spark):
        raise InputError(
            f"over Spark Connect a path must be a folder that client and server both mount, but "
            f"it is {url}. Use such a folder, or a classic session."
        )
    try:
        return HadoopLocation(spark, url)
    except Py4JJavaError as error:
        cause = error.java_exception.toString()
        if "ClassNotFound" not in cause and "UnsupportedFileSystem" not in cause:
            raise
        version = spark._jvm.org.apache.hadoop.util.VersionInfo.getVersion()  # type: ignore[union-attr]
        raise InputError(
            f"Spark needs a connector for each file system, but it has none for {url}. For S3, "
            f"write s3a:// and set spark.jars.packages=org.apache.hadoop:hadoop-aws:{version}"
        ) from None


def copy(spark: SparkSession, source: Location, target: Location) -> None:
    """Copy a folder, from one file system to another if need be."""
    if type(source) is not type(target):
        source, target = HadoopLocation(spark, source.url), HadoopLocation(spark, target.url)
    source.copy_to(target)


def check_shared(spark: SparkSession, folder: Location) -> None:
    """A Connect server may be another user, or see another disk at the same path."""
    checked = _SHARED.setdefault(spark, [])
    if not is_connect(spark) or any(f"{folder.url}/".startswith(url) for url in checked):
        return
    probe = folder / f"probe-{uuid.uuid4().hex}"
    (probe / "client").write("")
    try:
        spark.range(1, numPartitions=1).write.parquet((probe / "server").url)
        fault = "" if (probe / "server").children() else "the server sees another folder there"
        probe.delete()
    except PermissionError:
        fault = "this client cannot change what the server writes there"
    except PySparkException as error:
        probe.delete()
        if not re.search("Mkdirs failed|Permission denied", str(error)):
            raise
        fault = "the server cannot write there"
    if fault:
        raise InputError(
            f"over Spark Connect, client and server must both write {folder}, but {fault}. Run "
            f"them as one user, or keep the output and {WORK_DIR} in a folder that they share by "
            "group, as docs/operating.md shows."
        )
    checked.append(f"{folder.url}/")


def workspace(spark: SparkSession, near: Location | None) -> Workspace:
    one_machine = is_one_machine(spark)
    if root := setting(spark, WORK_DIR):
        folder = locate(spark, root)
    elif one_machine:
        folder = LocalLocation.at(tempfile.gettempdir())
    elif near:
        folder = near
    else:
        raise InputError(
            f"on a cluster, sslspark needs a folder that every executor can reach, but "
            f"{WORK_DIR} is not set. Set it: spark.conf.set({WORK_DIR!r}, 'hdfs:///tmp')."
        )
    return Workspace(folder, private=one_machine and not is_connect(spark))
