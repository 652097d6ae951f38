"""Counted work as the shards go from 8 to 1,024: `python benchmarks/partitions.py [MOST]`.

The first table counts, for each row, the landmarks that it is compared with, the other shards that
it visits, and the bytes that pass between shards once it is dealt. The second counts the halo of
WordNet's graph of word senses, which is by Princeton University and comes from Debian's
wordnet-base, beside that of a cut by hash.
"""

import os
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from sslspark.graph import adjacency, edge_list, knn, points, shards
from sslspark.graph.search import Queries
from sslspark.maths.arrays import owner, scramble
from sslspark.maths.landmarks import Tree
from sslspark.maths.tiles import Tour
from sslspark.runtime.embedded import EmbeddedRuntime
from sslspark.settings import GraphSettings
from sslspark.store.format import Adjacency

WORDNET = Path(os.environ.get("WORDNET", "/usr/share/wordnet"))
PARTS = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
SHARD_ROWS = 128


def landmark_work(X: np.ndarray, counts: list[int]) -> None:
    tally, runtime = Counter(), EmbeddedRuntime(cores=1)

    def tour_of(*arguments, real=Tour.of):
        tour = real(*arguments)
        tally.update(compared=int(np.diff(tour.cells) @ np.diff(tour.visit_starts)))
        return tour

    def step(*arguments, real=runtime.step):
        sent = real(*arguments)
        tally.update(sent=sum(each.size for each in sent.held if each.to != each.sender))
        tally.update(visits=sum(len(each.body.row) for each in sent.only(Queries).opened()))
        return sent

    runtime.step = step

    def counted(route):
        def routed(*arguments):
            with mock.patch.object(Tour, "of", tour_of):
                return route(*arguments)

        return routed

    Tree.within = counted(Tree.within)
    Tree.nearest = counted(Tree.nearest)
    knn.EXACT_ROWS = 0
    shards.SHARD_ROWS = shards.ONE_SHARD_ROWS = SHARD_ROWS
    shards.SAMPLE_PER_LANDMARK = SHARD_ROWS // shards.LANDMARKS_PER_SHARD
    print(
        "shards  landmarks  comparisons a row  with every landmark  shards visited  bytes  recall"
    )
    for count in counts:
        own = X[: count * SHARD_ROWS]
        features = pa.FixedSizeListArray.from_arrays(own.ravel(), own.shape[1]).cast(
            pa.list_(pa.float32())
        )
        batches = pa.table({"id": np.arange(len(own)), "0": features}).to_batches()
        scanned, reports = runtime.save(runtime.hold(points.scan_points(False, batches)), "scan")
        tally.clear()
        built, facts = knn.build(
            points.input_stats(reports, False), GraphSettings(), runtime, scanned
        )
        marks = len(shards.ShardMap.read(runtime, runtime.collect(built)).shard)
        # A row meets landmarks twice: to be dealt, and to plan its visits.
        each, visits, sent = (tally[name] / len(own) for name in ("compared", "visits", "sent"))
        print(
            f"{count:6} {marks:10,} {each:18,.0f} {2 * marks:20,} {visits:15.1f} {sent:6,.0f} {facts.recall:7.3f}",
            flush=True,
        )


def wordnet() -> pa.Table:
    """A line gives a sense, its words, and then its pointers to other senses."""
    edges = []
    for part, name in PARTS.items():
        for line in (WORDNET / f"data.{name}").read_text().splitlines():
            if not line.startswith(" "):
                fields = line.split()
                at = 4 + 2 * int(fields[3], 16)
                pointers = range(at + 1, at + 1 + 4 * int(fields[at]), 4)
                edges += [(part + fields[0], fields[p + 2] + fields[p + 1]) for p in pointers]
    return pa.table(list(zip(*edges, strict=True)), names=["src", "dst"])


def halo(W: sparse.coo_array, shard: np.ndarray) -> str:
    """The share of the edges that are cut, and the rows that are sent for each vertex."""
    away = shard[W.row] != shard[W.col]
    sent = len(np.unique(shard[W.col[away]].astype(np.int64) << 32 | W.row[away]))
    return f"{away.mean():10.0%} {sent / W.shape[0]:14.2f}"


def edge_cut(edges: pa.Table, counts: list[int]) -> None:
    runtime = EmbeddedRuntime(cores=1)
    print("shards  edges cut  halo a vertex  largest / mean | by hash: edges cut  halo a vertex")
    for count in counts:
        scanned = runtime.hold(edge_list.scan_edges(count, pa.string(), edges.to_batches()))
        built, facts = edge_list.build(count, runtime, scanned)
        vertices = np.arange(facts.layout.vertices)
        rows = [
            adjacency.as_matrix(W, len(vertices)) for W in runtime.collect(built).all(Adjacency)
        ]
        W, sizes = sparse.vstack(rows).tocoo(), [each.nnz + each.shape[0] for each in rows]
        own = halo(W, owner(np.array(facts.layout.starts), vertices))
        hashed = halo(W, (scramble(vertices) >> np.uint64(32)) % np.uint64(count))
        print(
            f"{count:6} {own} {max(sizes) * count / sum(sizes):15.2f} | {'':7} {hashed}", flush=True
        )


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1024
    counts = [count for count in (8, 32, 128, 512, 1024) if count <= most]
    landmark_work(inputs.matrix(pq.read_table(inputs.shifted(4))), counts)
    edge_cut(wordnet(), counts)
