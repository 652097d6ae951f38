"""What a round sends, as the blocks go from 8 to 1,024: `python benchmarks/traffic.py`.

The steps run on the embedded runtime, and the messages that Spark would shuffle are counted.
"""

from collections import Counter
from contextlib import suppress

import inputs

import sslspark
from sslspark.field.rounds import Halo
from sslspark.runtime.embedded import EmbeddedRuntime

sent = Counter()
step = EmbeddedRuntime.step


def counted(runtime, work, partitions, messages, cogrouped=None):
    if cogrouped:
        halos = messages.only(Halo)
        sent.update(rounds=1, messages=len(halos.held), halo=halos.size, all=messages.size)
    return step(runtime, work, partitions, messages, cogrouped)


EmbeddedRuntime.step = counted
with sslspark.knn_graph(inputs.shifted(4)) as graph:
    rows = graph.manifest["rows"]
    print(f"{rows:,} x 64, 10 classes. In a round:")
    for blocks in 8, 32, 128, 512, 1024:
        sent.clear()
        with suppress(sslspark.NotConverged):
            sslspark.propagate(graph, method="spreading", blocks=blocks, max_rounds=4)
        messages, halo, everything = (
            sent[name] / sent["rounds"] for name in ("messages", "halo", "all")
        )
        print(
            f"{blocks:5} blocks: each writes to {messages / blocks:.0f} others; bytes a row: "
            f"halo {halo / rows:.0f}, state {(everything - halo) / rows:.0f}",
            flush=True,
        )
