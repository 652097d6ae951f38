"""The other ways to do the job, each as a process: `peers.py NAME INPUT OUTPUT`."""

import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from inputs import edges_beside, matrix, probed
from scipy import sparse


def scikit_learn(X, label):
    from sklearn.semi_supervised import LabelSpreading

    return LabelSpreading(kernel="knn", n_neighbors=10).fit(X, label).transduction_


def graphlearning(X, label):
    """Poisson learning, the method that it recommends for few labels."""
    import graphlearning as gl

    known = np.flatnonzero(label >= 0)
    return gl.ssl.poisson(gl.weightmatrix.knn(X, 10)).fit_predict(known, label[known])


def nn_descent(X):
    from pynndescent import NNDescent

    are_unit = np.allclose(np.linalg.norm(X[:100], axis=1), 1, atol=1e-3)
    options = {"metric": "dot", "tree_init": "leaders"} if are_unit else {}
    near, distances = NNDescent(X, n_neighbors=11, **options).neighbor_graph
    return 2 * distances if are_unit else distances**2, near


def hnsw(X):
    import faiss

    index = faiss.IndexHNSWFlat(X.shape[1], 16)
    index.hnsw.efSearch = 32
    index.add(X)
    return index.search(X, 11)


def ivf(X):
    """With as few lists opened as give 256 rows a recall of 0.96."""
    import faiss

    index = faiss.index_factory(X.shape[1], f"IVF{round(2 * len(X) ** 0.5)},Flat")
    index.cp.max_points_per_centroid, index.cp.niter = 40, 6
    index.train(X)
    index.add(X)
    probes = X[:: len(X) // 256]
    kth = faiss.knn(probes, X, 11)[0][:, -1:]
    while np.mean(index.search(probes, 11)[0][:, 1:] <= 1.0001 * kth) < 0.96:
        index.nprobe += 1
    return index.search(X, 11)


def pipnn(X):
    from pipnn import self_knn_graph

    near, distances = self_knn_graph(X, 10, beam_L=24)
    return distances**2, near.astype(np.int64)


def encoded(rows):
    """A table's numbers and dates standardised, with gaps at the mean, and categories one-hot."""
    import pandas as pd

    frame = rows.drop(["id", "truth", "label"]).to_pandas(date_as_object=False)
    numbers = frame.select_dtypes(["number", "datetime"]).apply(pd.to_numeric).astype(np.float32)
    others = pd.get_dummies(frame.drop(columns=numbers.columns))
    numbers = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    return np.ascontiguousarray(np.hstack([numbers, others]), np.float32)


def affinities(d2, near, edges):
    """The same weights as sslspark, and any edges of the user's own beside them."""
    sigma = np.sqrt(d2[:, -1]) + 1e-12
    weights = np.maximum(np.exp(-4 * d2 / (sigma[:, None] * sigma[near])), 1e-8)
    W = sparse.csr_array((weights.ravel(), near.ravel(), np.arange(len(d2) + 1) * 10))
    if edges.exists():
        src, dst = (column.to_numpy() for column in pq.read_table(edges).columns)
        W += sparse.csr_array((np.full(len(src), weights.mean()), (src, dst)), W.shape)
    return (W + W.T) / 2


def spreading(W, label):
    """By SciPy's conjugate gradients. Values and tags are the labels' weighted means."""
    from scipy.sparse.linalg import cg

    scale = sparse.diags_array(W.sum(axis=1) ** -0.5)
    A = (sparse.eye_array(W.shape[0], dtype=np.float32) - 0.99 * scale @ W @ scale).tocsr()

    def spread(columns):
        return np.array([cg(A, np.float32(y), rtol=1e-4)[0] for y in columns]).T

    if pa.types.is_integer(label.type):
        label = label.fill_null(-1).to_numpy()
        F = spread(label == c for c in range(label.max() + 1))
        return (F / F.sum(axis=0)).argmax(axis=1)
    mass = np.maximum(spread([label.is_valid().to_numpy()]), 1e-30)
    if pa.types.is_floating(label.type):
        return (spread([label.fill_null(0).to_numpy()]) / mass)[:, 0]
    rows, given = pc.list_parent_indices(label).to_numpy(), pc.list_flatten(label)
    names, tag = np.unique(given, return_inverse=True)
    F = spread(np.bincount(rows, tag == each, len(label)) for each in range(len(names)))
    row, said = np.nonzero(F / mass > 1 / 3)
    offsets = np.searchsorted(row, np.arange(len(F) + 1))
    return pa.ListArray.from_arrays(offsets, pa.array(names).take(said))


def local_spark():
    """Sized to the machine, as the sslspark command sizes its own."""
    from pyspark.sql import SparkSession

    from sslspark.spark.session import local_settings

    return SparkSession.builder.config(map=local_settings()).getOrCreate()


def lsh(source, out):
    """Spark ML's only all-pairs search: a join within a radius, and then the ten nearest.

    The radius takes in 97% of a sample's true neighbours.
    """
    from pyspark.ml.feature import BucketedRandomProjectionLSH
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import Window
    from pyspark.sql import functions as F
    from scipy.spatial.distance import cdist

    X = matrix(pq.read_table(source))
    radius = float(np.quantile(np.sort(cdist(X[:200], X))[:, 1:11], 0.97))
    with local_spark() as spark:
        rows = (
            spark.read.parquet(source)
            .select("id", array_to_vector("features").alias("v"))
            .repartition(4)
        )
        hashing = {"bucketLength": radius / 5, "numHashTables": 3, "seed": 0}
        model = BucketedRandomProjectionLSH(inputCol="v", outputCol="h", **hashing).fit(rows)
        pairs = model.approxSimilarityJoin(rows, rows, radius, "d")
        pairs = pairs.selectExpr("datasetA.id src", "datasetB.id dst", "d").where("src != dst")
        rank = F.row_number().over(Window.partitionBy("src").orderBy("d"))
        pairs.withColumn("rank", rank).where("rank <= 10").write.parquet(out)


def edge_join(graph, out):
    """Rounds as a join with one row for each edge. Prints the time at the end of each."""
    from pyspark.sql import functions as F

    with local_spark() as spark:
        edges = (
            spark.read.parquet(f"{graph}/edges")
            .repartition("src")
            .sortWithinPartitions("src")
            .cache()
        )
        edges.count()
        names = [f"f{c}" for c in range(10)]
        state = spark.read.parquet(f"{graph}/vertices").select(
            "id", *(F.rand(0).alias(n) for n in names)
        )
        for number in range(5):
            sent = edges.join(state, edges.src == state.id).groupBy(F.col("dst").alias("id"))
            state = sent.agg(*(F.sum(F.col("weight") * F.col(n)).alias(n) for n in names))
            state.write.parquet(f"{out}/{number}")
            state = spark.read.parquet(f"{out}/{number}")
            print(f"[{time.monotonic():.1f}s] round {number + 1}:", file=sys.stderr)


if __name__ == "__main__":
    name, source, out = sys.argv[1:]
    searches = {"script": nn_descent, "hnsw": hnsw, "ivf": ivf, "pipnn": pipnn}
    if name in ("lsh", "edge_join"):
        globals()[name](source, out)
    else:
        rows = pq.read_table(source)
        X = matrix(rows) if "features" in rows.column_names else encoded(rows)
        if name in searches:
            d2, near = (found[:, 1:] for found in searches[name](X))
            np.save(f"{out}.npy", near[probed(len(X))])
            said = spreading(affinities(d2, near, edges_beside(Path(source))), rows["label"])
        else:
            said = globals()[name](X, rows["label"].fill_null(-1).to_numpy())
        kept = rows.select([name for name in rows.column_names if name != "features"])
        pq.write_table(kept.append_column("prediction", pa.array(said)), out)
