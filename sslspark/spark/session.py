"""Start Spark: quietly, and sized to the machine unless a cluster is named."""

import io
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext, __version__
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

from sslspark.runtime import machine
from sslspark.settings import Options, memory_bytes
from sslspark.spark import shelf
from sslspark.spark.cluster import MAP_FILES, TASK_MEMORY, is_connect, is_local
from sslspark.spark.jars import graphframes_package
from sslspark.store.local import LocalLocation
from sslspark.store.location import is_remote

JAVA_HELP = (
    "Install Java 17 or 21: `apt install default-jdk-headless`, `brew install openjdk@21` or "
    "`conda install -c conda-forge openjdk=21`. Then put `java` on the PATH, or set JAVA_HOME."
)

EVERYWHERE = {
    "spark.app.name": "sslspark",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.caseSensitive": "true",  # Parquet is, so `a` and `A` may both be columns
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.columnarReaderBatchSize": "1024",
    "spark.sql.execution.arrow.maxBytesPerBatch": "4m",  # a batch stays in the processor's cache
    # A job is many small queries that are much alike: compile each once, and describe it briefly.
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.sql.codegen.useIdInClassName": "false",
    "spark.sql.ui.explainMode": "simple",
    # Floats hardly compress. The rest keeps a long solve's disk and driver memory flat.
    "spark.shuffle.compress": "false",
    "spark.cleaner.periodicGC.interval": "45s",
    "spark.sql.ui.retainedExecutions": "20",
    "spark.ui.retainedJobs": "100",
    "spark.ui.retainedStages": "100",
}
JAVA_OPTIONS = (
    "-XX:+UseParallelGC",
    "-XX:NewRatio=15",  # a small nursery is used again, where a large one must first be paged in
    "-XX:NewSize=384m",
    "-XX:MetaspaceSize=256m",  # or loading Spark's classes sets off full collections
    "-XX:FreqInlineSize=100",  # with full inlining, the compiler takes a fifth of a job's cycles
    "-XX:InlineSmallCode=700",
    "-XX:MaxInlineLevel=6",
    "-XX:+IgnoreUnrecognizedVMOptions",  # the next is only on Linux
    "-XX:+UseTransparentHugePages",
    "-Darrow.enable_unsafe_memory_access=true",  # no bounds check on each feature copied to Arrow
    "-Darrow.enable_null_check_for_get=false",
)
# On one machine whose tasks map their files, the JVM only plans stages and moves bytes. So it is
# spared the optimising compiler, planning each stage twice, and checksums against a lost executor.
ONLY_MOVING_BYTES = {
    "spark.driver.defaultJavaOptions": " ".join(
        [*JAVA_OPTIONS, "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m"]
    ),
    "spark.sql.adaptive.enabled": "false",
    "spark.shuffle.checksum.enabled": "false",
    "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
}
SUBMIT_ARGUMENTS = "PYSPARK_SUBMIT_ARGS"
DRIVER_OPTIONS = ("spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions")

_starting = threading.Lock()


@contextmanager
def session(options: Options) -> Iterator[SparkSession]:
    """A command's own."""
    spark = start(options)
    if options.get("json") and _is_submitted():
        sys.stderr = _SubmitsStderr(spark)
    try:
        yield spark
    finally:
        spark.stop()


def current(options: Options) -> SparkSession:
    """For a function that needs Spark and was given none: the caller's, or else a new one.

    The caller's may be another thread's, or a bare context. `start` would change its settings.
    """
    with _starting:
        with suppress(PySparkRuntimeError):
            return SparkSession.active()
        if SparkContext._active_spark_context:
            return SparkSession.builder.getOrCreate()
        return start(options)


def start(options: Options) -> SparkSession:
    conf, verbose = options.get("conf", {}), options.get("verbose", False)
    master = options.get("master") or conf.get("spark.master")
    if _is_submitted():
        spark = _join_submitted(conf)
    elif master and master.startswith("sc://"):
        spark = SparkSession.builder.remote(master).config(map=dict(conf)).getOrCreate()
    else:
        spark = _launch(_own_settings(options, master, conf), verbose)
    if not verbose and not is_connect(spark):
        spark.sparkContext.setLogLevel("ERROR")
    return spark


def _own_settings(options: Options, master: str | None, conf: dict[str, str]) -> dict[str, str]:
    _require_java()
    settings = dict(EVERYWHERE)
    if master is None or is_local(master):
        settings |= local_settings(memory_bytes(options.get("memory")))
        settings |= ONLY_MOVING_BYTES if _jvm_reads_no_rows(options) else {}
        os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings |= conf | ({"spark.master": master} if master else {})
    if options.get("engine") == "pregel":
        settings |= _with_graphframes(settings)
    return settings


def _jvm_reads_no_rows(options: Options) -> bool:
    paths = options.only("features", "graph", "out").values()
    on_disk = [not is_remote(path) and shelf.can_be_in(LocalLocation.at(path)) for path in paths]
    maps_files = options.get("conf", {}).get(MAP_FILES, "true").lower() == "true"
    return bool(paths) and all(on_disk) and maps_files and options.get("engine") != "pregel"


def local_settings(memory: int | None = None) -> dict[str, str]:
    """A quarter of the memory for the JVM, a third for a single task, and 2 GB for each core."""
    megabytes = (memory or machine.memory()) >> 20
    cores = max(1, min(machine.cores(), round(megabytes / 2048)))
    return {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{min(max(megabytes // 4, 1024), 31_000)}m",
        "spark.driver.defaultJavaOptions": " ".join(JAVA_OPTIONS),
        "spark.ui.enabled": "false",
        "spark.python.daemon.module": "sslspark.spark.worker",
        "spark.sql.shuffle.partitions": str(8 * cores),
        TASK_MEMORY: str(megabytes // 3),
    }


def _is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


class _SubmitsStderr(io.TextIOBase):
    """spark-submit merges Python's standard error into standard output, but not its own."""

    def __init__(self, spark: Any) -> None:
        self._stream = spark._jvm.System.err

    def write(self, text: str) -> int:
        self._stream.write(bytearray(text.encode(errors="replace")))
        return len(text)


def _join_submitted(conf: dict[str, str]) -> SparkSession:
    """Under spark-submit the JVM is running already, and its settings win."""
    SparkContext._ensure_initialized()
    settings = SparkConf()
    for key, value in (EVERYWHERE | conf).items():
        settings.setIfMissing(key, value)
    if is_local(settings.get("spark.master", "")):
        os.environ["PYSPARK_PYTHON"] = sys.executable
    return SparkSession.builder.config(conf=settings).getOrCreate()


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(f"{home}/bin/java" if home else "java"):
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise RuntimeError(f"Spark needs Java, but there is none {where}. {JAVA_HELP}")


def _with_graphframes(settings: dict[str, str]) -> dict[str, str]:
    packages = settings.get("spark.jars.packages", "")
    if "graphframes" in packages + settings.get("spark.jars", ""):
        return {}
    return {"spark.jars.packages": f"{packages},{graphframes_package(__version__)}".lstrip(",")}


def _launch(settings: dict[str, str], verbose: bool) -> SparkSession:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if verbose:
        return _create(settings)
    with tempfile.TemporaryFile("a+", errors="replace") as noise:
        try:
            with _output_to(noise.fileno()):
                return _create(settings)
        except Exception as error:
            noise.seek(0)
            raise RuntimeError(_why_not_started(f"{error}\n{noise.read()}")) from None


def _why_not_started(output: str) -> str:
    """The first few lines that name a cause, of all that the JVM printed."""
    causes = (line.strip() for line in re.findall("(?m)^.*(?:Error|Exception|Unable).*", output))
    hint = JAVA_HELP if re.search("ClassVersion|locate a Java", output) else ""
    return "\n".join(["Spark did not start.", *list(dict.fromkeys(causes))[:4], hint])


def _create(settings: dict[str, str]) -> SparkSession:
    """PySpark would give the JVM every setting as an argument, which other users can list."""
    with tempfile.TemporaryDirectory() as private:
        file = _properties_file(settings, Path(private))
        usual = os.environ.get(SUBMIT_ARGUMENTS, "pyspark-shell")
        os.environ[SUBMIT_ARGUMENTS] = f"--properties-file {shlex.quote(str(file))} {usual}"
        try:
            SparkContext._ensure_initialized()
        finally:
            os.environ[SUBMIT_ARGUMENTS] = usual
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def _properties_file(settings: dict[str, str], folder: Path) -> Path:
    """It replaces spark-defaults.conf, so it begins with that. Java's options get files too."""
    settings = dict(settings)
    for key in settings.keys() & DRIVER_OPTIONS:
        quoted = (json.dumps(each, ensure_ascii=False) for each in shlex.split(settings[key]))
        (folder / key).write_text("\n".join(quoted))
        settings[key] = f'"@{folder / key}"'
    conf = Path(os.environ.get("SPARK_CONF_DIR") or f"{_find_spark_home()}/conf")
    defaults = b"".join(map(Path.read_bytes, conf.glob("spark-defaults.conf")))
    lines = "".join(f"\n{_escaped(key)}={_escaped(value)}" for key, value in settings.items())
    (file := folder / "spark.properties").write_bytes(defaults + b"\n" + lines.encode())
    return file


def _escaped(text: str) -> str:
    return re.sub(r"[\\\s=:]", lambda found: f"\\u{ord(found[0]):04x}", text)


@contextmanager
def _output_to(descriptor: int) -> Iterator[None]:
    """The JVM, and its workers, keep the standard output and error that it starts with."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(descriptor, stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
