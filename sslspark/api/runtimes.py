"""Where a job runs: in this process, unless something that it was given lives on Spark."""

from collections.abc import Iterable, Iterator
from typing import Any

from sslspark.inputs import objects
from sslspark.runtime.base import Runtime
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.settings import Options, memory_bytes
from sslspark.store import manifests
from sslspark.store.format import RunManifest
from sslspark.store.local import LocalLocation
from sslspark.store.location import is_remote


def runtime_for(
    *inputs: Any, spark: Any = None, memory: int | str | None = None, engine: str | None = None
) -> Runtime:
    """A Graph or a Result passes on the runtime that made it."""
    limit = memory_bytes(memory)
    given = list(_flattened(inputs))
    inherited = [each.runtime for each in given if objects.is_from("sslspark", each, "Stored")]
    frames = [each.edges if is_graphframe(each) else each for each in given]
    sessions = [frame.sparkSession for frame in frames if objects.is_spark_frame(frame)]
    sessions += [runtime.spark for runtime in inherited if runtime.NAME == "spark"]
    spark = spark or next(iter(sessions), None)
    if spark is None and not needs_spark(given, engine):
        return inherited[0] if inherited and not limit else EmbeddedRuntime(limit)

    from sslspark.spark import session
    from sslspark.spark.runtime import SparkRuntime

    return SparkRuntime(spark or session.current(Options(memory=memory, engine=engine)))


def needs_spark(inputs: Iterable[Any], engine: str | None) -> bool:
    """True for GraphFrames, for a remote path, and for a run whose graph is at one."""
    paths = [each for each in _flattened(inputs) if objects.is_path(each)]
    if engine == "pregel" or any(map(is_remote, paths)):
        return True
    runs = (manifests.find(RunManifest, LocalLocation.at(path)) for path in paths)
    return any(run and is_remote(run.graph.path) for run in runs)


def is_graphframe(value: Any) -> bool:
    return objects.is_from("graphframes", value, "GraphFrame")


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _flattened(inputs: Iterable[Any]) -> Iterator[Any]:
    return (each for value in inputs for each in as_list(value))
