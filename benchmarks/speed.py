"""The figures in docs/performance.md: `python benchmarks/speed.py NAME...`.

Each is whole process against whole process, on the same file, in one run. A peer is stopped once
it has taken the multiple of our time that its benchmark names. RELEASED may name the `sslspark`
command of an earlier release, which then runs beside this one.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import faiss
import inputs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from scipy.spatial.distance import cdist
from timing import Run, peer, released, sslspark, watch

SEARCHES = ("script", "ivf", "pipnn")
SPREADING = ("--method", "spreading")
LOCAL_SPARK = ("--master", "local[2]")
IN_STAGES = ("--conf", "spark.sslspark.taskMemoryMb=0")
# An executor in a process of its own, so that the driver's memory can be told from it.
ON_A_CLUSTER = (
    *("--master", "local-cluster[1,2,8192]"),
    *("--conf", "spark.driver.memory=1g"),
    *("--conf", "spark.executor.memory=4g"),
    *("--conf", "spark.executor.extraJavaOptions=-XX:+UseParallelGC"),
    *("--conf", "spark.ui.enabled=false"),
    *IN_STAGES,
)
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"


def _show(name: str, run: Run, beside: Run | None = None) -> Run:
    ratio = f": {run.seconds / beside.seconds:.2f}x" if beside else ""
    stages = f" {run.manifest()['seconds']}" if (run.out / "_run.json").exists() else ""
    print(f"{name}: {run.describe()}{ratio}, {run.peak_gb['all']} GB{stages}")
    return run


def _recall(source: Path) -> Callable[[Run], float]:
    """Of a run's neighbours, on rows that set none of its parameters. Ids are row numbers."""
    X = inputs.matrix(pq.read_table(source, columns=["features"]))
    rows = inputs.probed(len(X))
    true = rows[:, None] * len(X) + faiss.knn(X[rows], X, 11)[1][:, 1:]
    count = len(X)

    def recall(run: Run) -> float:
        if not run.out.is_dir():
            return np.isin(true, rows[:, None] * count + np.load(f"{run.out}.npy")).mean()
        edges = pq.read_table(run.out / "_graph/edges", filters=[("src", "in", rows)])
        return np.isin(true, edges["src"].to_numpy() * count + edges["dst"].to_numpy()).mean()

    return recall


def _beside(source: Path, name: str, *peers: str) -> None:
    """Ratios are to `--method spreading`, which does what the peers do."""
    recall = _recall(source)
    ours = _show("--method spreading", sslspark("run", source, f"{name}-spreading", *SPREADING))
    print(f"  recall {ours.manifest()['recall']:.3f}, and on other rows {recall(ours):.3f}")
    _show("default", sslspark("run", source, name), ours)
    for other in peers:
        if (theirs := _show(other, peer(other, source, 10 * ours.seconds), ours)).status == 0:
            print(f"  recall {recall(theirs):.3f}")
    _show("on Spark", sslspark("run", source, "spark", *SPREADING, *LOCAL_SPARK), ours)
    _beside_released(source, ours)


def _beside_released(source: Path, ours: Run) -> None:
    if "RELEASED" in os.environ:
        _show("released", released(os.environ["RELEASED"], source), ours)


def _graph(source: Path) -> Path:
    """Not a run's own, from whose scores a solve would start."""
    return sslspark("graph", source, "graph").out


def fashion() -> None:
    _beside(inputs.fashion(), "fashion", *SEARCHES)


def libraries() -> None:
    ours = _show("default", sslspark("run", inputs.fashion(), "fashion"))
    for other in "scikit_learn", "graphlearning":
        _show(other, peer(other, inputs.fashion(), 30 * ours.seconds), ours)


def million() -> None:
    _beside(inputs.shifted(15), "million", *SEARCHES)


def texts() -> None:
    _beside(inputs.texts(), "texts", *SEARCHES)


def wide() -> None:
    source = inputs.wide(1_000_000, 768)
    _show("1 M x 768", sslspark("run", source, "wide", "--memory", "4G"))


def _python(*arguments: object, times: int = 1) -> float:
    runs = (watch([sys.executable, *arguments], inputs.DATA, np.inf) for _ in range(times))
    return float(np.median([run.seconds for run in runs]))


def demo() -> None:
    print(f"demo: {_python('-m', 'sslspark', 'demo', times=5):.2f} s")
    print(f"import: {_python('-c', 'import sklearn.semi_supervised', times=5):.2f} s")


def _loop(source: Path, name: str, beside: float) -> None:
    """A new run, a batch of suggestions, their true labels, the other steps, and 1% more rows."""
    run = _show("run", sslspark("run", source, name))
    sheet, labels, new, doubts = (
        inputs.DATA / name for name in ("next.csv", "next.parquet", "new.parquet", "doubts.csv")
    )

    def step(*arguments: object) -> float:
        seconds = _python("-m", "sslspark", *arguments)
        print(f"{arguments[0]}: {seconds:.1f} s, {seconds / beside:.2f}x")
        return seconds

    sheet.unlink(missing_ok=True)
    step("suggest", run.out, sheet, "-n", 50)
    rows = pq.read_table(source)
    answers = rows.select(["id", "truth"]).take(csv.read_csv(sheet)["id"])
    pq.write_table(answers.rename_columns(["id", "label"]), labels)
    some = np.random.default_rng(0).choice(len(rows), len(rows) // 100, replace=False)
    X = inputs.between_neighbours(inputs.matrix(rows), some)
    features = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    pq.write_table(pa.table({"id": -1 - np.arange(len(X)), "features": features}), new)
    del rows

    step("propagate", run.out, "--labels", labels)
    print(f"  accuracy {run.accuracy():.1%}, {run.manifest()['seconds']}")
    step("audit", run.out, doubts, "--overwrite")
    step("explain", run.out, 1000)
    print(
        f"  {step('add', run.out, new) / run.seconds:.2f} of a new run, {run.manifest()['seconds']}"
    )


def loop() -> None:
    """Ratios are to the script's whole job."""
    _loop(inputs.shifted(15), "loop", _show("script", peer("script", inputs.shifted(15))).seconds)


def small_loop() -> None:
    """Ratios are to an import."""
    imports = _python("-c", "import pandas, scipy, sklearn", times=5)
    print(f"importing pandas, SciPy and scikit-learn: {imports:.2f} s")
    _loop(inputs.banking77(), "small-loop", imports)


def exchanges() -> None:
    graph = _graph(inputs.fashion())
    run = sslspark("propagate", graph, "blocks", *SPREADING, "--blocks", 2, *LOCAL_SPARK)
    print(f"{run.manifest()['rounds']} exchanges between two blocks: {run.describe()}")


def pregel() -> None:
    graph, options = _graph(inputs.fashion()), (*SPREADING, "--verbose")
    ours = sslspark("propagate", graph, "blocks", *options, "--blocks", 2, *LOCAL_SPARK)
    limit = 11 * ours.seconds
    theirs = sslspark("propagate", graph, "pregel", *options, "--engine", "pregel", limit=limit)
    for name, run in ("blocks", ours), ("pregel", theirs):
        rounds = f"{max(run.round_ends())} rounds of {run.seconds_a_round(24):.2f} s"
        print(f"{name}: {run.describe()}, {rounds}: {run.seconds / ours.seconds:.1f}x")


def _round(graph: Path, blocks: int, *where: str) -> Run:
    options = (*SPREADING, "--verbose", "--blocks", blocks, "--max-rounds", 16)
    return sslspark("propagate", graph, "rounds", *options, *where)


def join() -> None:
    graph = _graph(inputs.shifted(15))
    ours = _round(graph, 8, *LOCAL_SPARK).seconds_a_round(8)
    theirs = peer("edge_join", graph).seconds_a_round(2)
    print(
        f"a round: {ours:.2f} s in 8 blocks, {theirs:.2f} s as a join of edges: {theirs / ours:.1f}x"
    )


def lsh() -> None:
    source = inputs.first_rows(inputs.shifted(15) / "000.parquet", 20_000)
    X = inputs.matrix(pq.read_table(source))
    true = np.argsort(cdist(X[:500], X))[:, 1:11] + np.arange(500)[:, None] * len(X)

    def describe(run: Run, edges: Path) -> str:
        if run.status is None:
            return run.describe()
        found = pq.read_table(edges).to_pandas()
        recall = np.isin(true, found.src * len(X) + found.dst).mean()
        return f"{run.seconds:.1f} s, recall {recall:.3f}"

    ours = sslspark("graph", source, "lsh-graph", *LOCAL_SPARK)
    theirs = peer("lsh", source, 60 * ours.seconds)
    print(f"sslspark: {describe(ours, ours.out / 'edges')}")
    print(f"LSH: {describe(theirs, theirs.out)}: {theirs.seconds / ours.seconds:.1f}x")


def _staged_graph(copies: int, variant: str, *where: str) -> Run:
    run = sslspark("graph", inputs.shifted(copies, variant), f"graph-{copies}{variant}", *where)
    facts = run.manifest("_graph.json")
    sizes = np.diff(facts["layout"]["starts"])
    print(
        f"graph of {facts['rows']:,} {variant} rows: {run.seconds:.0f} s, recall {facts['recall']:.3f}"
    )
    print(
        f"  {facts['seconds']}, largest shard {sizes.max() / sizes.mean():.2f}x the mean, {run.peak_gb}"
    )
    return run


def cluster() -> None:
    for copies, blocks in (15, 8), (150, 80):
        graph = _staged_graph(copies, "", *ON_A_CLUSTER).out
        rounds = _round(graph, blocks, *ON_A_CLUSTER)
        print(f"  a round in {blocks} blocks: {rounds.seconds_a_round(8):.2f} s, {rounds.peak_gb}")


def scale() -> None:
    small = _show("1.05 M", sslspark("run", inputs.shifted(15), "million", "--memory", "8G"))
    _show("10.5 M", sslspark("run", inputs.shifted(150), "ten-million", "--memory", "8G"), small)


def classes() -> None:
    """COPIES makes the input smaller, for a slow RELEASED."""
    source = inputs.shifted(int(os.environ.get("COPIES", 15)), "classes")
    _beside_released(source, _show("1,000 classes", sslspark("run", source, "classes")))


def skew() -> None:
    for variant in "", "skewed":
        _staged_graph(4, variant, *IN_STAGES)
    for hub in False, True:
        edges, labels = inputs.edge_list(hub)
        options = ("--labels", labels, "--alpha", 0.5, "--blocks", 4, *IN_STAGES)
        run = sslspark("propagate", edges, "hub", *options)
        print(f"edge list {'with' if hub else 'without'} a hub: {run.seconds:.0f} s, {run.peak_gb}")


BENCHMARKS = (
    demo,
    fashion,
    libraries,
    million,
    texts,
    wide,
    loop,
    small_loop,
    scale,
    classes,
    exchanges,
    pregel,
    join,
    lsh,
    cluster,
    skew,
)

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    known = {each.__name__: each for each in BENCHMARKS}
    if not sys.argv[1:] or set(sys.argv[1:]) - known.keys():
        sys.exit(f"name some of: {' '.join(known)}")
    for name in sys.argv[1:]:
        print(f"== {name}")
        known[name]()
