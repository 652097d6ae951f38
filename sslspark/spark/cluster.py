"""What a Spark session runs on, and what one of its tasks may take."""

import logging
import os
import re
import sys
from typing import Any, NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sslspark.errors import InputError

log = logging.getLogger(__name__)

TASK_MEMORY = "spark.sslspark.taskMemoryMb"
WORK_DIR = "spark.sslspark.workDir"
MAP_FILES = "spark.sslspark.mapFiles"
ELASTIC_CORES = 256  # where executors come as they are asked for, with no stated limit
NO_LIMIT = 2**31 - 1  # Spark's default for the most executors


class Capacity(NamedTuple):
    cores: int
    task_cores: int  # the most threads for work that runs within one task
    task_bytes: int


def setting(spark: SparkSession, key: str, default: str | None = None) -> str | None:
    """Databricks serverless refuses to read a setting that it does not know, default or no."""
    try:
        return spark.conf.get(key, default)
    except AnalysisException:
        return default


def maps_files(spark: SparkSession) -> bool:
    value = (setting(spark, MAP_FILES) or "true").lower()
    if value not in ("true", "false"):
        raise InputError(f"{MAP_FILES} must be true or false, but it is {value!r}.")
    return value == "true"


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def is_local(master: str | None) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", master or ""))


def is_one_machine(spark: SparkSession) -> bool:
    return is_local(setting(spark, "spark.master"))


def capacity(spark: SparkSession) -> Capacity:
    """From the settings where they tell, since saved rounds fit only the same number of blocks."""
    task_cores = _whole(spark, "spark.task.cpus") or 1
    cores = _whole(spark, "spark.default.parallelism")
    if not cores and not is_one_machine(spark):
        cores = _ordered_cores(spark) // task_cores
    if not cores:
        cores = 2 if is_connect(spark) else spark.sparkContext.defaultParallelism
    return Capacity(cores, max(task_cores, _executor_cores(spark, cores)), _task_bytes(spark))


def _task_bytes(spark: SparkSession) -> int:
    megabytes = setting(spark, TASK_MEMORY, "1024") or "0"
    if not megabytes.isdecimal():
        raise InputError(f"{TASK_MEMORY} must be a whole number, but it is {megabytes!r}.")
    return int(megabytes) << 20


def _executor_cores(spark: SparkSession, cores: int) -> int:
    """A single task has its executor to itself. Unless told, a standalone one takes a machine."""
    if is_one_machine(spark):
        return cores
    is_standalone = (setting(spark, "spark.master") or "").startswith(("spark://", "local-cluster"))
    return _whole(spark, "spark.executor.cores") or (cores if is_standalone else 1)


def _ordered_cores(spark: SparkSession) -> int:
    """Those that the job may have, however many executors are up just now. 0 if unknown."""
    each, most = _whole(spark, "spark.executor.cores") or 1, _whole(spark, "spark.cores.max")
    if (setting(spark, "spark.dynamicAllocation.enabled") or "").lower() != "true":
        return most or _whole(spark, "spark.executor.instances") * each
    executors = _whole(spark, "spark.dynamicAllocation.maxExecutors")
    limits = [most, executors * each if executors < NO_LIMIT else 0]
    return min(filter(None, limits), default=ELASTIC_CORES)


def _whole(spark: SparkSession, key: str) -> int:
    """0 if it is not set."""
    value = setting(spark, key) or ""
    return int(value) if value.isdecimal() else 0


def prepare(spark: SparkSession) -> None:
    """Mend or name what would otherwise fail deep inside a task."""
    if is_connect(spark):
        if spark.version < "4":
            raise InputError(
                f"over Spark Connect, sslspark needs Spark 4, but this is {spark.version}. "
                "Use a classic session."
            )
        return
    context: Any = spark.sparkContext
    if is_one_machine(spark) and "PYSPARK_PYTHON" not in os.environ:
        # Workers start the `python3` on the PATH, which is ours only if it has been activated.
        context.pythonExec = sys.executable
    if spark.version < "4":
        java = context._jvm.System.getProperty("java.specification.version")
        if float(java) >= 21:
            log.warning("Spark %s cannot use Arrow on Java %s: use Java 17", spark.version, java)
