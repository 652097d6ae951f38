"""A test that takes `where` runs on both runtimes. Those on Spark share one session.

With SSLSPARK_TEST_CONNECT=1 it is a Connect session.
"""

import os
import random
import shutil
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pyspark
import pytest
from pyspark.sql import SparkSession

from sslspark.spark.cluster import TASK_MEMORY
from sslspark.spark.jars import graphframes_package

from support import BIN, clean_environment, clusters, save, table

HAS_JAVA = shutil.which(
    f"{os.environ['JAVA_HOME']}/bin/java" if "JAVA_HOME" in os.environ else "java"
)
OVER_CONNECT = bool(os.environ.get("SSLSPARK_TEST_CONNECT"))
JAVA_OPTIONS = (
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"  # Spark's generated code fills 48 MB
    " -XX:+UseParallelGC -XX:+DisableExplicitGC"  # GraphFrames asks for a collection every round
)
SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": JAVA_OPTIONS,
    "spark.python.daemon.module": "sslspark.spark.worker",
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.session.timeZone": "America/St_Johns",  # nothing may depend on it
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker("spark")


def pytest_runtest_setup(item):
    if item.get_closest_marker("spark") and not HAS_JAVA:
        pytest.skip("there is no Java, so nothing was tested on Spark")
    if OVER_CONNECT and item.get_closest_marker("classic"):
        pytest.skip("needs a classic session")


@pytest.fixture(autouse=True)
def seeded_samples(monkeypatch):
    """Samples with no seed differ from one another, but are the same each time a test runs."""
    seeds = SimpleNamespace(randbits=random.Random(0).getrandbits)
    monkeypatch.setattr("sslspark.maths.sampling.secrets", seeds)


@pytest.fixture(scope="session")
def free_port():
    def pick():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return pick


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    yield from _servers(tmp_path_factory)


@pytest.fixture(scope="session")
def serve_always(tmp_path_factory):
    yield from _servers(tmp_path_factory)


def _servers(tmp_path_factory):
    """Gives a function that starts a server and waits for its port. Stops them all afterwards."""
    started = []

    def start(arguments, port, **environment):
        folder = tmp_path_factory.mktemp("server")
        environment = clean_environment(PYSPARK_PYTHON=sys.executable) | environment
        with (folder / "log").open("w") as log:
            options = {"cwd": folder, "env": environment, "stdout": log, "stderr": log}
            started.append(server := subprocess.Popen(list(map(str, arguments)), **options))
        for _ in range(600):
            assert server.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return server
            time.sleep(0.2)
        raise TimeoutError((folder / "log").read_text())

    yield start
    for server in reversed(started):
        server.terminate()
        server.wait(60)


@pytest.fixture(scope="session")
def spark(serve_always, free_port, tmp_path_factory):
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = SETTINGS | {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse"))}
    if OVER_CONNECT:
        port = free_port()
        settings |= {
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": port,
        }
        server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
        options = [part for pair in settings.items() for part in ("--conf", "{}={}".format(*pair))]
        serve_always([BIN / "spark-submit", *server, *options, "spark-internal"], port)
        session = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
    else:
        settings["spark.jars.packages"] = graphframes_package(pyspark.__version__)
        session = SparkSession.builder.config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("ERROR")
    yield session
    session.stop()


@pytest.fixture(
    scope="session", params=["embedded", pytest.param("on-spark", marks=pytest.mark.spark)]
)
def where(request):
    """What to pass as `spark`: None, and then a session."""
    return None if request.param == "embedded" else request.getfixturevalue("spark")


@pytest.fixture
def in_stages(where, monkeypatch):
    """As for large data: every step is a Spark stage, or every message is spilled to disk."""
    monkeypatch.setattr("sslspark.runtime.embedded.MESSAGES_SHARE", 0)
    if where:
        where.conf.set(TASK_MEMORY, "0")
    yield
    if where:
        where.conf.unset(TASK_MEMORY)


@pytest.fixture
def features(tmp_path):
    return save(tmp_path / "in.parquet", table(*clusters()))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
