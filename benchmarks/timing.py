"""Run a whole process, and watch its time and memory."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from inputs import DATA, between_neighbours, first_rows, matrix
from pyarrow import csv

HERE = Path(__file__).resolve().parent


@dataclass
class Run:
    out: Path
    seconds: float = 0.0
    start_seconds: float = 0.0  # until its first line of progress
    status: int | None = None  # None if it was stopped at its time limit
    log: str = ""
    peak_gb: dict[str, float] = field(default_factory=dict)
    cpu: dict[int, float] = field(default_factory=dict)  # each process's seconds, when last seen

    @property
    def cpu_seconds(self) -> float:
        return sum(self.cpu.values())

    def manifest(self, name: str = "_run.json") -> dict:
        return json.loads((self.out / name).read_text())

    def quality(self) -> str:
        """On the rows that have a truth and no label, by the measure that suits the task."""
        table = pq.read_table(self.out, columns=["label", "truth", "prediction"])
        rows = table.to_pandas().query("label.isna() and truth.notna()")
        if pa.types.is_list(table["truth"].type):
            true, said = (_pairs(rows[name]) for name in ("truth", "prediction"))
            return f"micro-F1 {2 * len(true.merge(said)) / (len(true) + len(said)):.1%}"
        if pa.types.is_floating(table["truth"].type):
            missed = rows.truth - rows.prediction.fillna(rows.truth.mean())
            return f"R² {1 - (missed**2).mean() / rows.truth.var():.1%}"
        return f"accuracy {(rows.truth == rows.prediction).mean():.1%}"

    def round_ends(self) -> dict[int, float]:
        lines = re.findall(r"\[ *([\d.]+)s\] round (\d+):", self.log)
        return {int(number): float(at) for at, number in lines}

    def seconds_a_round(self, after: int) -> float:
        ends = self.round_ends()
        return (ends[max(ends)] - ends[after]) / (max(ends) - after)

    def describe(self) -> str:
        if self.status is None:
            return f"stopped unfinished after {self.seconds:.0f} s"
        return f"{self.seconds:.1f} s, {self.quality()}"


def _pairs(tags: pd.Series) -> pd.DataFrame:
    """Each row with each of its tags."""
    return tags.explode().dropna().reset_index(name="tag")


def show(name: str, run: Run, beside: Run | None = None) -> Run:
    ratio = f": {run.seconds / beside.seconds:.2f}x" if beside else ""
    stages = f" {run.manifest()['seconds']}" if (run.out / "_run.json").exists() else ""
    used = f"{run.cpu_seconds:.0f} CPU s, {run.peak_gb['all']} GB"
    print(f"{name}: {run.describe()}{ratio}, {used}{stages}")
    return run


def sslspark(command: str, source: Path, name: str, *options: object, limit: float = np.inf) -> Run:
    out = _fresh(name)
    return watch([sys.executable, "-m", "sslspark", command, source, out, *options], out, limit)


def submitted(source: Path, name: str, *options: str) -> Run:
    """`run`, under spark-submit with these options."""
    out, submit = _fresh(name), Path(sys.executable).with_name("spark-submit")
    os.environ["PYSPARK_PYTHON"] = sys.executable
    return watch([submit, *options, HERE.parent / "jobs/run.py", source, out], out, np.inf)


def loop(source: Path, run: Run, *options: str) -> Iterator[tuple[str, Run]]:
    """Go on with a run: a batch of suggestions, their true labels, an audit, and 1% more rows."""
    sheet, labels, new, doubts = (
        DATA / name for name in ("next.csv", "next.parquet", "new.parquet", "doubts.csv")
    )

    def step(command: str, *arguments: object) -> tuple[str, Run]:
        line = [sys.executable, "-m", "sslspark", command, run.out, *arguments, *options]
        return command, watch(line, run.out, np.inf)

    sheet.unlink(missing_ok=True)
    yield step("suggest", sheet, "-n", 50)
    rows = pq.read_table(source)
    answers = rows.select(["id", "truth"]).take(csv.read_csv(sheet)["id"])
    pq.write_table(answers.rename_columns(["id", "label"]), labels)
    some = np.random.default_rng(0).choice(len(rows), len(rows) // 100, replace=False)
    X = between_neighbours(matrix(rows), some)
    features = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    pq.write_table(pa.table({"id": -1 - np.arange(len(X)), "features": features}), new)
    del rows

    yield step("propagate", "--labels", labels)
    yield step("audit", doubts, "--overwrite")
    if not options:
        yield step("explain", 1000)
    yield step("add", new)


def released(command: str, source: Path) -> Run:
    """An earlier release's `run`, after one job, so that any cache of its own is warm."""
    subprocess.run([command, "demo"], capture_output=True, check=True)
    out = _fresh("released")
    return watch([command, "run", source, out], out, np.inf)


def peer(name: str, source: Path, limit: float = np.inf) -> Run:
    """pynndescent compiles on its first run and keeps the result, so the second is timed."""
    if name == "script":
        some = first_rows(source, 20_000)
        watch([sys.executable, HERE / "peers.py", name, some, _fresh(name)], DATA, np.inf)
    out = _fresh(name)
    return watch([sys.executable, HERE / "peers.py", name, source, out], out, limit)


def _fresh(name: str) -> Path:
    out = DATA / "out" / name
    for path in out, out.with_name(f".{name}.sslspark"):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


def watch(arguments: list, out: Path, limit: float) -> Run:
    run, start, ticks = Run(out), time.monotonic(), count()
    with tempfile.TemporaryFile("a+") as log:
        process = psutil.Popen(list(map(str, arguments)), stdout=log, stderr=log)
        while run.status is None and time.monotonic() - start < limit:
            with suppress(psutil.Error):
                _note_usage(run, process, with_children=next(ticks) % 10 == 0)
            with suppress(psutil.TimeoutExpired):
                run.status = process.wait(0.05)
            if not run.start_seconds and re.search(
                rb"\[ *[\d.]+s\]", os.pread(log.fileno(), 2**20, 0)
            ):
                run.start_seconds = time.monotonic() - start
        run.seconds = time.monotonic() - start
        for each in (*process.children(recursive=True), process) if run.status is None else ():
            with suppress(psutil.Error):
                each.kill()
        log.seek(0)
        run.log = log.read()
    if run.status and "NotConverged" not in run.log:  # which a benchmark of a few rounds expects
        raise RuntimeError(run.log[-3000:])
    return run


def _note_usage(run: Run, driver: psutil.Process, with_children: bool) -> None:
    now = {"driver": driver.memory_info().rss}
    now["all"] = now["driver"]
    run.cpu[driver.pid] = sum(driver.cpu_times()[:2])
    for child in driver.children(recursive=True) if with_children else ():
        run.cpu[child.pid] = sum(child.cpu_times()[:2])
        kind, size = "worker", child.memory_info().rss
        if "python" not in child.name():
            if child.name() != "java":  # a JVM's brief fork, which reports the JVM's own size
                continue
            kind = "driver JVM" if child.ppid() == driver.pid else "executor JVM"
        now[kind], now["all"] = max(now.get(kind, 0), size), now["all"] + size
    for kind, size in now.items():
        run.peak_gb[kind] = max(run.peak_gb.get(kind, 0), round(size / 1e9, 2))
