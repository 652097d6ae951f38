"""What Spark would shuffle in a solve: `python benchmarks/traffic.py solve|blocks [ROWS]`.

The steps are planned as for stages, and run on the embedded runtime, where they can be counted.
`solve` counts the shuffles of a default fit. `blocks` counts an exchange in 8 to 1,024 blocks.
"""

import sys
from collections import Counter
from contextlib import suppress

import inputs

import sslspark
from sslspark.field.rounds import Halo
from sslspark.maths.solvers import State
from sslspark.runtime.embedded import EmbeddedRuntime

sent = Counter()
step = EmbeddedRuntime.step


def counted(runtime, work, partitions, messages, cogrouped=None):
    if cogrouped:
        halos, state = messages.only(Halo), messages.only(State)
        sent.update(exchanges=1, messages=len(halos.held), halo=halos.size, state=state.size)
        sent["blocks"], sent["edges"] = partitions, cogrouped.size
    else:
        sent.update(others=1, other=messages.for_step(work).size)
    return step(runtime, work, partitions, messages, cogrouped)


def solve(graph: sslspark.Graph) -> None:
    rows, rounds = graph.manifest["rows"], sslspark.propagate(graph).manifest["rounds"]
    print(
        f"{rounds} rounds in {sent['blocks']} blocks: {sent['exchanges']} exchanges, "
        f"and {sent['others']} other shuffles. Bytes a row in all: "
        + ", ".join(f"{name} {sent[name] / rows:,.0f}" for name in ("halo", "state", "other"))
    )


def blocks(graph: sslspark.Graph) -> None:
    rows, rounds = graph.manifest["rows"], 2
    for count in 8, 32, 128, 512, 1024:
        sent.clear()
        with suppress(sslspark.NotConverged):
            sslspark.propagate(graph, method="spreading", blocks=count, max_rounds=rounds)
        print(
            f"{count:5} blocks: {rounds // sent['exchanges']} rounds an exchange; each writes to "
            f"{sent['messages'] / sent['exchanges'] / count:.0f} others; bytes a row: halo "
            f"{sent['halo'] / sent['exchanges'] / rows:.0f}, edges {sent['edges'] / rows:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    count = {"solve": solve, "blocks": blocks}[sys.argv[1]]
    copies = round(int(sys.argv[2]) / 70_000) if sys.argv[2:] else 15
    with sslspark.knn_graph(inputs.shifted(copies)) as graph:
        EmbeddedRuntime.step, EmbeddedRuntime.takes_stages = counted, lambda *_: True
        count(graph)
