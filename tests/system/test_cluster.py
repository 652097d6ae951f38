"""spark-submit on a standalone cluster, with the environment shipped as the docs say."""

import os
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyspark
import pytest

import sslspark

from support import (
    BIN,
    ROOT,
    LocalGraph,
    clean_environment,
    cloud,
    command,
    load,
    predictions,
    save,
    table,
)

pytestmark = pytest.mark.system
X, TRUTH, KNOWN = cloud(21_000)
ON_EXECUTORS = (
    "numpy*",
    "scipy*",
    "pandas*",
    "pyarrow*",
    "msgspec",
    "llvmlite*",
    "threadpoolctl.py",
    "dateutil",
    "six.py",
)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("shipped") / "environment.tar"
    with tarfile.open(path, "w") as tar:
        tar.add(Path(sslspark.__file__).parent, "sslspark")
        for pattern in ON_EXECUTORS:
            for package in Path(np.__file__).parents[1].glob(pattern):
                tar.add(package, package.name)
    return path


@pytest.fixture
def submit(start, cluster, archive, tmp_path_factory):
    url, _, bare_python = cluster
    settings = {
        "spark.executorEnv.PYTHONPATH": "environment",
        "spark.pyspark.python": bare_python,
        "spark.pyspark.driver.python": BIN / "python",
        "spark.driver.host": "127.0.0.1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.shuffle.readHostLocalDisk": "false",  # or a dead executor's files are still read
    }
    options = ["--master", url, "--archives", f"{archive}#environment"]
    options += [part for pair in settings.items() for part in ("--conf", "{}={}".format(*pair))]
    environment = clean_environment(SPARK_HOME=str(Path(pyspark.__file__).parent))
    elsewhere = {"cwd": tmp_path_factory.mktemp("elsewhere"), "env": environment}
    return lambda job, *rest: start(
        "spark-submit", *options, ROOT / "jobs" / job, *rest, **elsewhere
    )


def executor_of(worker):
    """A worker may also have short-lived children, or be between two executors."""
    for _ in range(300):
        for child in psutil.Process(worker.pid).children():
            with suppress(psutil.Error):
                if "CoarseGrainedExecutorBackend" in " ".join(child.cmdline()):
                    return child
        time.sleep(0.1)
    pytest.fail("the worker has no executor")


def until_a_write_has_partly_committed(work, job):
    """Spark gives a task's folder this name when it commits, and removes it when all have."""
    while job.process.poll() is None:
        if any(name.startswith("task_") for _, names, _ in os.walk(work) for name in names):
            return
        time.sleep(0.005)
    pytest.fail("no write was seen")


def until_a_task_has_saved_its_state(work, job):
    """In a folder of the next stride, which stays until the one after that is saved."""

    def folders():
        found = (at for at, _, names in os.walk(work) if any(n.endswith("-State") for n in names))
        return {folder for folder in found if not folder.endswith("_shelf")}

    earlier = folders()
    while job.process.poll() is None:
        if folders() - earlier:
            return
        time.sleep(0.005)
    pytest.fail("no write was seen")


@pytest.mark.parametrize("mapped", [True, False])
def test_executors_die_in_the_search_and_during_a_write(submit, cluster, tmp_path, out, mapped):
    features = save(tmp_path / "in.parquet", table(X, TRUTH, KNOWN))
    solve = ["--alpha", 0.7, "--blocks", 6, "--priors", "none"]
    in_stages = ["--conf", "spark.sslspark.taskMemoryMb=0", "--verbose"]
    in_stages += ["--conf", f"spark.sslspark.mapFiles={mapped}"]
    until_a_write = (
        until_a_task_has_saved_its_state if mapped else until_a_write_has_partly_committed
    )
    job = submit("run.py", features, out, *solve, *in_stages)
    job.until("indexed")
    executor_of(cluster[1][0]).kill()
    second = executor_of(cluster[1][1])  # found now, since a write is soon over
    job.until("round 8:")
    with ThreadPoolExecutor(1) as reader:
        rest = reader.submit(job.finish)
        until_a_write(tmp_path / ".out.sslspark", job)
        second.kill()
        log = rest.result()
    assert log.count("Lost executor") >= 2
    if not mapped:  # or else the stride may be over before the executor is dead
        assert "FetchFailed" in log.split("round 8:")[1], "no shuffle was computed again"

    command(None, "run", features, tmp_path / "calm", *solve)
    assert load(out)["prediction"] == load(tmp_path / "calm")["prediction"]
    np.testing.assert_allclose(
        load(out)["confidence"], load(tmp_path / "calm")["confidence"], atol=1e-4
    )
    scores, _ = LocalGraph.of_points(X).label(TRUTH, KNOWN, alpha=0.7)
    assert np.mean(np.where(KNOWN, TRUTH, scores.argmax(axis=1)) == predictions(out)) > 0.995
