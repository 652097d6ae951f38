"""Spark's figures in docs/performance.md: `python benchmarks/on_spark.py NAME [ROWS]`.

Each is whole process against whole process, on shifted Fashion-MNIST images with 64 features. They
come in multiples of 70,000 rows.
"""

import inspect
import os
import sys
from pathlib import Path

import inputs
import numpy as np
import pyarrow.parquet as pq
from scipy.spatial.distance import cdist
from timing import Run, loop, peer, show, sslspark, submitted

SPREADING = ("--method", "spreading")
LOCAL = ("--master", "local[2]")
NO_MAPPED_FILES = ("--conf", "spark.sslspark.mapFiles=false")  # as on S3 or HDFS
TWO_EXECUTORS = (
    *("--master", "local-cluster[2,1,4096]"),
    *("--conf", "spark.executor.memory=4g"),
    *("--conf", "spark.ui.enabled=false"),
)
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


def _source(rows: int, variant: str = "") -> Path:
    return inputs.shifted(max(1, round(rows / 70_000)), variant)


def _in_stages(rows: int) -> tuple[str, ...]:
    """A task may take 128 MB for each million rows, which no whole solve or search fits."""
    return *LOCAL, "--conf", f"spark.sslspark.taskMemoryMb={round(128 * rows / 1_050_000)}"


def _graph(rows: int) -> Path:
    """Not a run's own, from whose scores a solve would start."""
    return sslspark("graph", _source(rows), "graph").out


def script(rows: int = 1_050_000) -> None:
    source = _source(rows)
    theirs = show("the script", peer("script", source))
    show("embedded", sslspark("run", source, "embedded"), theirs)


def one_task(rows: int = 1_050_000) -> None:
    show("in one task", sslspark("run", _source(rows), "spark", *LOCAL))


def stages(rows: int = 1_050_000) -> None:
    show("in stages", sslspark("run", _source(rows), "spark", *_in_stages(rows)))


def unmapped(rows: int = 1_050_000) -> None:
    options = *_in_stages(rows), *NO_MAPPED_FILES
    show("in stages, with no mapped files", sslspark("run", _source(rows), "spark", *options))


def cluster(rows: int = 10_500_000) -> None:
    ours = show("embedded", sslspark("run", _source(rows), "embedded"))
    show("on two executors", submitted(_source(rows), "cluster", *TWO_EXECUTORS), ours)


def commands(rows: int = 1_050_000) -> None:
    """Spark's start is taken to be all of a command's time before its first line of progress."""
    source, runs = _source(rows), []
    for options in (), _in_stages(rows):
        run = sslspark("run", source, "loop")
        runs.append(dict(loop(source, run, *options)))
    for name, staged in runs[1].items():
        ours = runs[0][name]
        after_start = staged.seconds - staged.start_seconds
        print(
            f"{name}: {ours.seconds:.1f} s embedded, {staged.seconds:.1f} s in stages, "
            f"{after_start:.1f} s after Spark's start: {after_start / ours.seconds:.1f}x. "
            f"CPU seconds: {ours.cpu_seconds:.1f}, and {staged.cpu_seconds:.1f} with the start"
        )


def _rounds(graph: Path, *options: object) -> Run:
    return sslspark("propagate", graph, "rounds", *SPREADING, "--verbose", *options)


def pregel(rows: int = 70_000) -> None:
    graph = _graph(rows)
    ours = _rounds(graph, "--max-rounds", 24, "--blocks", 2, *LOCAL).seconds_a_round(8)
    theirs = _rounds(graph, "--max-rounds", 10, "--engine", "pregel").seconds_a_round(4)
    print(f"a round: {ours:.2f} s in 2 blocks, {theirs:.2f} s on Pregel: {theirs / ours:.0f}x")


def join(rows: int = 1_050_000) -> None:
    graph = _graph(rows)
    theirs = peer("edge_join", graph).seconds_a_round(2)
    print(f"a round as a join of edges: {theirs:.2f} s")
    for name, options in ("in 4 blocks", ()), ("with no mapped files", NO_MAPPED_FILES):
        ours = _rounds(graph, "--max-rounds", 32, "--blocks", 4, *LOCAL, *options)
        print(f"{name}: {ours.seconds_a_round(8):.2f} s: {theirs / ours.seconds_a_round(8):.0f}x")


def lsh(rows: int = 5_000) -> None:
    """LSH is stopped at ten times our time."""
    source = inputs.first_rows(_source(70_000) / "000.parquet", rows)
    X = inputs.matrix(pq.read_table(source))
    true = np.argsort(cdist(X[:500], X))[:, 1:11] + np.arange(500)[:, None] * len(X)

    def describe(run: Run, edges: Path) -> str:
        if run.status is None:
            return run.describe()
        found = pq.read_table(edges).to_pandas()
        recall = np.isin(true, found.src * len(X) + found.dst).mean()
        return f"{run.seconds:.1f} s, recall {recall:.3f}"

    ours = sslspark("graph", source, "lsh-graph", *LOCAL)
    theirs = peer("lsh", source, 10 * ours.seconds)
    print(f"sslspark: {describe(ours, ours.out / 'edges')}")
    print(f"LSH: {describe(theirs, theirs.out)}: {theirs.seconds / ours.seconds:.1f}x")


def skew(rows: int = 280_000) -> None:
    for variant in "", "skewed":
        run = sslspark("graph", _source(rows, variant), "graph", *_in_stages(0))
        facts = run.manifest("_graph.json")
        sizes = np.diff(facts["layout"]["starts"])
        print(
            f"{variant or 'plain'} rows: {run.seconds:.0f} s, recall {facts['recall']:.3f}, "
            f"largest shard {sizes.max() / sizes.mean():.2f}x the mean, {run.peak_gb}"
        )
    for hub in False, True:
        edges, labels = inputs.edge_list(hub)
        options = ("--labels", labels, "--alpha", 0.5, "--blocks", 4, *_in_stages(0))
        run = sslspark("propagate", edges, "hub", *options)
        print(f"edge list {'with' if hub else 'without'} a hub: {run.seconds:.0f} s, {run.peak_gb}")


BENCHMARKS = script, one_task, stages, unmapped, cluster, commands, pregel, join, lsh, skew

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    known = {each.__name__: each for each in BENCHMARKS}
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in known:
        usual = (
            f"{name} {inspect.getfullargspec(each).defaults[0]}" for name, each in known.items()
        )
        sys.exit(f"name one, and its rows if not these: {', '.join(usual)}")
    known[sys.argv[1]](*map(int, sys.argv[2:]))
