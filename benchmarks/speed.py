"""The embedded runtime's figures in docs/performance.md: `python benchmarks/speed.py NAME...`.

Each is whole process against whole process, on the same file, in one run. A peer is stopped once
it has taken the multiple of our time that its benchmark names. RELEASED may name the `sslspark`
command of an earlier release, which then runs beside this one. PEERS may name fewer searches.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import inputs
import numpy as np
import pyarrow.parquet as pq
import timing
from timing import Run, peer, released, show, sslspark, watch

SEARCHES = os.environ.get("PEERS", "script hnsw ivf pipnn").split()
SPREADING = ("--method", "spreading")


def _recall(source: Path) -> Callable[[Run], float]:
    """Of a run's neighbours, on rows that set none of its parameters. Ids are row numbers."""
    import faiss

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
    ours = show("--method spreading", sslspark("run", source, f"{name}-spreading", *SPREADING))
    print(f"  recall {ours.manifest()['recall']:.3f}, and on other rows {recall(ours):.3f}")
    show("default", sslspark("run", source, name), ours)
    for other in peers:
        if (theirs := show(other, peer(other, source, 10 * ours.seconds), ours)).status == 0:
            print(f"  recall {recall(theirs):.3f}")
    _beside_released(source, ours)


def _beside_released(source: Path, ours: Run) -> None:
    if "RELEASED" in os.environ:
        show("released", released(os.environ["RELEASED"], source), ours)


def fashion() -> None:
    _beside(inputs.fashion(), "fashion", *SEARCHES)


def libraries() -> None:
    ours = show("default", sslspark("run", inputs.fashion(), "fashion"))
    for other in "scikit_learn", "graphlearning":
        show(other, peer(other, inputs.fashion(), 30 * ours.seconds), ours)


def million() -> None:
    _beside(inputs.shifted(15), "million", *SEARCHES)


def texts() -> None:
    _beside(inputs.texts(), "texts", *SEARCHES)


def wide() -> None:
    source = inputs.wide(1_000_000, 768)
    show("1 M x 768", sslspark("run", source, "wide", "--memory", "4G"))


def _python(*arguments: object, times: int = 1) -> float:
    runs = (watch([sys.executable, *arguments], inputs.DATA, np.inf) for _ in range(times))
    return float(np.median([run.seconds for run in runs]))


def demo() -> None:
    print(f"demo: {_python('-m', 'sslspark', 'demo', times=5):.2f} s")
    print(f"import: {_python('-c', 'import sklearn.semi_supervised', times=5):.2f} s")


def _loop(source: Path, name: str, beside: float) -> None:
    run = show("run", sslspark("run", source, name))
    for command, step in timing.loop(source, run):
        print(f"{command}: {step.seconds:.1f} s, {step.seconds / beside:.2f}x")


def loop() -> None:
    """Ratios are to the script's whole job."""
    _loop(inputs.shifted(15), "loop", show("script", peer("script", inputs.shifted(15))).seconds)


def small_loop() -> None:
    """Ratios are to an import."""
    imports = _python("-c", "import pandas, scipy, sklearn", times=5)
    print(f"importing pandas, SciPy and scikit-learn: {imports:.2f} s")
    _loop(inputs.banking77(), "small-loop", imports)


def scale() -> None:
    small = show("1.05 M", sslspark("run", inputs.shifted(15), "million", "--memory", "8G"))
    show("10.5 M", sslspark("run", inputs.shifted(150), "ten-million", "--memory", "8G"), small)


def classes() -> None:
    """COPIES makes the input smaller, for a slow RELEASED."""
    source = inputs.shifted(int(os.environ.get("COPIES", 15)), "classes")
    _beside_released(source, show("1,000 classes", sslspark("run", source, "classes")))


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
)

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    known = {each.__name__: each for each in BENCHMARKS}
    if not sys.argv[1:] or set(sys.argv[1:]) - known.keys():
        sys.exit(f"name some of: {' '.join(known)}")
    for name in sys.argv[1:]:
        print(f"== {name}")
        known[name]()
