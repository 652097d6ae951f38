"""The embedded runtime's figures in docs/performance.md: `python benchmarks/speed.py NAME...`.

Each is whole process against whole process, on the same file, in one run. The names in KINDS run
at a million rows and at a tenth of that, or as in `tags=200000` at so many and a tenth.

PEERS may name searches to try besides the script's: hnsw, ivf and pipnn. Each is stopped at ten
times the script's time. RELEASED may name the `sslspark` command of an earlier release.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import inputs
import kinds
import numpy as np
import pyarrow.parquet as pq
import timing
from timing import Run, peer, released, show, sslspark, watch

SEARCHES = [name for name in os.environ.get("PEERS", "").split() if name != "script"]
KINDS = {
    "short_texts": ("--text-col", "text"),
    "table": ("--features-col", "x*"),
    "tags": ("--task", "tags"),
    "values": ("--task", "values"),
    "linked": (),
}


def _recall(source: Path) -> Callable[[Run], float]:
    """Of a run's neighbours, on rows that set none of its parameters. Ids are row numbers."""
    X = inputs.matrix(pq.read_table(source, columns=["features"]))
    rows = inputs.probed(len(X))
    true = rows[:, None] * len(X) + inputs.nearest(X[rows], X, 11)[:, 1:]
    count = len(X)

    def recall(run: Run) -> float:
        if not run.out.is_dir():
            return np.isin(true, rows[:, None] * count + np.load(f"{run.out}.npy")).mean()
        edges = pq.read_table(run.out / "_graph/edges", filters=[("src", "in", rows)])
        return np.isin(true, edges["src"].to_numpy() * count + edges["dst"].to_numpy()).mean()

    return recall


@cache
def _script(source: Path) -> Run:
    return show("the script", peer("script", source))


@cache
def _default(source: Path) -> Run:
    return sslspark("run", source, source.stem)


def _speed(run: Run, script: Run) -> str:
    return f"{script.seconds / run.seconds:.1f} times as fast as the script"


def _beside_script(source: Path) -> None:
    """`--method spreading` does what the script does."""
    recall, script = _recall(source), _script(source)
    print(f"  recall {recall(script):.3f}")

    def compare(name: str, run: Run) -> None:
        show(name, run)
        if run.status == 0:
            print(f"  recall {recall(run):.3f}, {_speed(run, script)}")

    compare("default", _default(source))
    compare("--method spreading", sslspark("run", source, "spreading", "--method", "spreading"))
    for other in SEARCHES:
        compare(other, peer(other, source, 10 * script.seconds))
    if "RELEASED" in os.environ:
        compare("released", released(os.environ["RELEASED"], source))


def fashion() -> None:
    _beside_script(inputs.fashion())


def million() -> None:
    _beside_script(inputs.shifted(15))


def texts() -> None:
    _beside_script(inputs.texts())


def _loop(source: Path) -> None:
    script, run = _script(source), show("a new run", _default(source))
    for command, step in timing.loop(source, run):
        said = step.describe() if command in ("propagate", "add") else f"{step.seconds:.1f} s"
        print(
            f"{command}: {said}, {_speed(step, script)}, {step.seconds / run.seconds:.2f} of a run"
        )
    _default.cache_clear()  # since that run has changed


def loop() -> None:
    _loop(inputs.shifted(15))


def small_loop() -> None:
    _loop(inputs.banking77())


def scale() -> None:
    small = show("1.05 M", sslspark("run", inputs.shifted(15), "million", "--memory", "8G"))
    large = sslspark("run", inputs.shifted(150), "ten-million", "--memory", "8G")
    print(f"  recall {show('10.5 M', large, small).manifest()['recall']:.3f}, on its own probes")


def _of_a_kind(name: str, rows: int) -> None:
    """The script cannot read text: `text.py` has that peer."""
    smaller = None
    for count in rows // 10, rows:
        source = getattr(kinds, name)(count)
        edges = ("--edges", path) if (path := inputs.edges_beside(source)).exists() else ()
        run = smaller = show(
            f"{count:,}", sslspark("run", source, name, *KINDS[name], *edges), smaller
        )
        print(f"  recall {run.manifest()['recall']:.3f}, on its own probes")
    if name != "short_texts":
        print(f"  sslspark is {_speed(run, _script(source))}")


def libraries() -> None:
    ours = show("default", _default(inputs.fashion()))
    for other in "scikit_learn", "graphlearning":
        show(other, peer(other, inputs.fashion(), 30 * ours.seconds), ours)


def wide() -> None:
    source = inputs.wide(1_000_000, 768)
    show("1 M x 768", sslspark("run", source, "wide", "--memory", "4G"))


def classes() -> None:
    """COPIES makes the input smaller, for a slow RELEASED."""
    source = inputs.shifted(int(os.environ.get("COPIES", 15)), "classes")
    ours = show("1,000 classes", sslspark("run", source, "classes"))
    if "RELEASED" in os.environ:
        show("released", released(os.environ["RELEASED"], source), ours)


def _python(*arguments: object, times: int = 1) -> float:
    runs = (watch([sys.executable, *arguments], inputs.DATA, np.inf) for _ in range(times))
    return float(np.median([run.seconds for run in runs]))


def demo() -> None:
    print(f"demo: {_python('-m', 'sslspark', 'demo', times=5):.2f} s")
    print(f"import: {_python('-c', 'import sklearn.semi_supervised', times=5):.2f} s")


BENCHMARKS = (fashion, million, texts, loop, scale, small_loop, libraries, wide, classes, demo)

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    known = {each.__name__: each for each in BENCHMARKS}
    wanted = [argument.partition("=") for argument in sys.argv[1:]]
    if not wanted or {name for name, _, _ in wanted} - {*known, *KINDS}:
        sys.exit(f"name some of: {' '.join([*known, *KINDS])}")
    _python("-m", "sslspark", "demo")  # so that, like the script's, no timed run is the first
    for name, _, rows in wanted:
        print(f"== {name}")
        if name in KINDS:
            _of_a_kind(name, int(rows or 1_000_000))
        else:
            known[name]()
