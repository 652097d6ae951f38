"""What Spark shuffles: `python benchmarks/traffic.py run|solve|blocks [ROWS]`.

`run` asks Spark for the shuffles of a default run in stages, with its work folder on a disk. The
others plan their steps as for stages on S3 or HDFS, and count them on the embedded runtime: `solve`
the shuffles of a default fit, and `blocks` an exchange in 8 to 1,024 blocks.
"""

import sys
from collections import Counter

import inputs

import sslspark
from sslspark.field.blocks import Block, Border, Cut, cut
from sslspark.field.problem import Method
from sslspark.field.rounds import Halo
from sslspark.maths.solvers import State
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.settings import Options, SolveSettings
from sslspark.spark.cluster import TASK_MEMORY
from sslspark.spark.session import session
from sslspark.store.format import Adjacency

sent = Counter()
step = EmbeddedRuntime.step


def counted(runtime, work, partitions, messages, cogrouped=None):
    if cogrouped:
        halos, state = messages.only(Halo), messages.only(State)
        sent.update(exchanges=1, halo=halos.size, state=state.size)
        sent["blocks"] = partitions
    else:
        sent.update(others=1, other=messages.for_step(work).size)
    return step(runtime, work, partitions, messages, cogrouped)


def run(copies: int) -> None:
    conf = {TASK_MEMORY: str(128 * copies // 15)}
    with session(Options(master="local[2]", conf=conf)) as spark:
        sslspark.run(inputs.shifted(copies), spark=spark).close()
        print(f"{spark.sparkContext._jsc.sc().newShuffleId()} shuffles, from features to output")


def solve(graph: sslspark.Graph) -> None:
    rows, rounds = graph.manifest["rows"], sslspark.propagate(graph).manifest["rounds"]
    print(
        f"{rounds} rounds in {sent['blocks']} blocks: {sent['exchanges']} exchanges, "
        f"and {sent['others']} other shuffles. Bytes a row in all: "
        + ", ".join(f"{name} {sent[name] / rows:,.0f}" for name in ("halo", "state", "other"))
    )


def blocks(graph: sslspark.Graph) -> None:
    runtime, layout, columns = graph.runtime, graph.facts.layout, 10
    edges = runtime.load(graph.folder, Adjacency)
    for count in 8, 32, 128, 512, 1024:
        how = Cut(layout, Method.of(SolveSettings()), columns, count)
        messages, division = cut(runtime, how, edges)
        borders = runtime.collect(messages.only(Border)).all(Border)
        halo = 4 * columns * sum(len(each.ghosts) + len(each.rows) for each in borders)
        print(
            f"{count:5} blocks: rounds an exchange {division.reach}; each writes to "
            f"{len(borders) / count:.0f} others; bytes a row: halo {halo / layout.vertices:.0f}, "
            f"edges {messages.only(Block).size / layout.vertices:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    copies = round(int(sys.argv[2]) / 70_000) if sys.argv[2:] else 15
    if sys.argv[1] == "run":
        sys.exit(run(copies))
    count = {"solve": solve, "blocks": blocks}[sys.argv[1]]
    with sslspark.knn_graph(inputs.shifted(copies)) as graph:
        EmbeddedRuntime.step, EmbeddedRuntime.takes_stages = counted, lambda *_: True
        count(graph)
