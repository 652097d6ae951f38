"""What is read from a platform's settings, where the platform itself cannot be run here."""

from types import SimpleNamespace

import pytest
from pyspark.errors import AnalysisException

from sslspark.spark import jars
from sslspark.spark.cluster import ELASTIC_CORES, capacity
from sslspark.spark.hadoop import HadoopLocation
from sslspark.store.location import is_remote

DYNAMIC = {"spark.dynamicAllocation.enabled": "true", "spark.executor.cores": "4"}


@pytest.mark.parametrize(
    ("settings", "cores"),
    [
        (DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "10"}, 40),
        (DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "10", "spark.task.cpus": "2"}, 20),
        (DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "10", "spark.cores.max": "12"}, 12),
        (DYNAMIC | {"spark.dynamicAllocation.maxExecutors": "2147483647"}, ELASTIC_CORES),
        (DYNAMIC | {"spark.default.parallelism": "7"}, 7),
        ({"spark.executor.instances": "3", "spark.executor.cores": "4"}, 12),
    ],
)
def test_the_cores_do_not_depend_on_the_executors_that_are_up(settings, cores):
    for up in 2, 16:
        context = SimpleNamespace(defaultParallelism=up)
        spark = SimpleNamespace(conf={"spark.master": "yarn"} | settings, sparkContext=context)
        assert capacity(spark).cores == cores


@pytest.mark.parametrize(
    ("settings", "threads"),
    [
        ({"spark.master": "yarn", "spark.executor.cores": "4"}, 4),
        ({"spark.master": "yarn", "spark.task.cpus": "2", "spark.executor.cores": "2"}, 2),
        ({"spark.master": "yarn"}, 1),
        ({"spark.master": "spark://master:7077"}, 16),
    ],
)
def test_a_single_task_gets_its_executors_cores(settings, threads):
    spark = SimpleNamespace(conf=settings, sparkContext=SimpleNamespace(defaultParallelism=16))
    assert capacity(spark).task_cores == threads


def test_a_platform_that_refuses_to_read_settings_gets_the_defaults():
    def refuse(key, default):
        raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available.")

    context = SimpleNamespace(defaultParallelism=3)
    spark = SimpleNamespace(conf=SimpleNamespace(get=refuse), sparkContext=context)
    assert capacity(spark) == (3, 1, 2**30)


@pytest.mark.parametrize("has_namespace", [True, False])
def test_azure_renames_atomically_only_with_a_hierarchical_namespace(has_namespace):
    location = object.__new__(HadoopLocation)
    location.url, location._path = "abfss://data@account/out", None
    location._fs = SimpleNamespace(
        hasPathCapability=lambda _, name: has_namespace and name == "fs.capability.acls"
    )
    assert location.renames_atomically == has_namespace


@pytest.mark.parametrize("scala", ["2.12", "2.13"])
def test_the_jar_is_for_the_installed_scala(tmp_path, monkeypatch, scala):
    (tmp_path / "jars").mkdir()
    (tmp_path / f"jars/scala-library-{scala}.8.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    assert f":graphframes-spark3_{scala}:" in jars.graphframes_package("3.5.6")


def test_which_paths_are_urls():
    assert all(map(is_remote, ["hdfs:/x", "dbfs:/x", "s3a://b/x", "hdfs:///x"]))
    assert not any(map(is_remote, ["file:/x", "file:///x", "C:/x", "a:b.parquet", "/hdfs:/x"]))
