"""Sessions that someone else has started."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pyspark
import pytest

from support import ROOT, clean_environment, clusters, command, predictions

pytestmark = pytest.mark.system
OWN_SESSION = """
import sys, sslspark
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
sslspark.run(spark.read.parquet(sys.argv[1]), out=sys.argv[2])
"""


def test_an_environment_that_is_not_activated(start, features, out):
    java = Path(shutil.which("java")).parent
    environment = clean_environment(PATH=f"/usr/bin:/bin:{java}")
    start("python", "-c", OWN_SESSION, features, out, env=environment).finish()
    assert predictions(out) == clusters()[1].tolist()


FROM_ANOTHER_THREAD = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pyspark import SparkContext
from pyspark.sql import SparkSession
from sslspark.settings import Options
from sslspark.spark import session

context = SparkContext("local[1]")
for own in None, SparkSession.builder.getOrCreate:
    own = own and own()
    found = ThreadPoolExecutor().submit(session.current, Options()).result()
    assert found.sparkContext is context and own in (None, found)
    assert found.conf.get("spark.sql.caseSensitive") == "false"
"""
WITH_SECRETS = """
from contextlib import suppress
import psutil
from sslspark.settings import Options
from sslspark.spark import session

secret = " hunter2 é=#:\\ \\u0041"
conf = {
    "spark.hadoop.fs.s3a.secret.key": secret,
    "spark.driver.extraJavaOptions": "-Dstore.password='hunter2 #1' -Dother=2",
    "spark.driver.memory": "700m",
    "spark.both": "ours",
}
spark = session.start(Options(master="local[1]", conf=conf))
spark.range(1).rdd.count()
commands = []
for child in psutil.Process().children(recursive=True):
    with suppress(psutil.NoSuchProcess):  # a worker may end at any time
        commands.append(" ".join(child.cmdline()))
assert "-Xmx700m" in str(commands) and "hunter2" not in str(commands), commands
java = spark._jvm.System
assert java.getProperty("spark.hadoop.fs.s3a.secret.key") == secret.strip()
assert spark._jsc.hadoopConfiguration().get("fs.s3a.secret.key") == secret
assert (java.getProperty("store.password"), java.getProperty("other")) == ("hunter2 #1", "2")
assert java.getProperty("arrow.enable_null_check_for_get") == "false"
assert (spark.conf.get("spark.both"), spark.conf.get("spark.default")) == ("ours", "kept")
"""


def test_a_call_from_another_thread_changes_no_setting(start):
    start("python", "-c", FROM_ANOTHER_THREAD, env=clean_environment()).finish()


def test_no_setting_is_an_argument_of_a_process(start, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.both theirs\nspark.default kept")
    environment = clean_environment(SPARK_CONF_DIR=str(tmp_path))
    start("python", "-c", WITH_SECRETS, env=environment).finish()


def test_under_spark_submit_the_json_stands_alone(start, features, tmp_path, out):
    command(None, "run", features, out)
    options = ["--master", "local[1]", "--conf", "spark.ui.enabled=false"]
    environment = clean_environment(
        SPARK_HOME=str(Path(pyspark.__file__).parent), PYSPARK_PYTHON=sys.executable
    )
    with (tmp_path / "log").open("w") as log:
        job = [*options, ROOT / "jobs/check.py", out, "--json"]
        facts = json.loads(start("spark-submit", *job, stderr=log, env=environment).finish())
    assert facts["passed"]
    assert facts["reason"] in (tmp_path / "log").read_text()


@pytest.fixture
def spark_for_anyone():
    """Spark's jars, wherever they are installed, in a folder that another user can read."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copytree(Path(pyspark.__file__).parent / "jars", Path(folder) / "jars")
        shutil.copytree(Path(pyspark.__file__).parent / "bin", Path(folder) / "bin")
        yield Path(folder)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a server as another user")
def test_a_connect_server_that_is_another_user(start, spark_for_anyone, free_port, features, out):
    port, home = free_port(), spark_for_anyone
    server = start(
        home / "bin/spark-submit",
        *("--master", "local[1]", "--conf", "spark.ui.enabled=false"),
        *("--conf", "spark.connect.grpc.binding.address=127.0.0.1"),
        *("--conf", f"spark.connect.grpc.binding.port={port}"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
        user="nobody",
        cwd=tempfile.gettempdir(),
        env=clean_environment(SPARK_HOME=str(home)),
    )
    server.until("Spark Connect server started")
    log = start("sslspark", "run", features, out, "--master", f"sc://127.0.0.1:{port}").finish(2)
    assert "the server cannot write there" in log
    assert list(out.parent.iterdir()) == [features]
