"""The other ways to do the job, each as a process: `peers.py NAME INPUT OUTPUT`."""

import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from inputs import matrix, probed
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


def spreading(d2, near, label):
    """The same weights as sslspark, and SciPy's conjugate gradients."""
    from scipy.sparse.linalg import cg

    sigma = np.sqrt(d2[:, -1]) + 1e-12
    weights = np.maximum(np.exp(-4 * d2 / (sigma[:, None] * sigma[near])), 1e-8)
    W = sparse.csr_array((weights.ravel(), near.ravel(), np.arange(len(d2) + 1) * 10))
    W = (W + W.T) / 2
    scale = sparse.diags_array(W.sum(axis=1) ** -0.5)
    A = (sparse.eye_array(len(d2), dtype=np.float32) - 0.99 * scale @ W @ scale).tocsr()
    F = np.array([cg(A, np.float32(label == c), rtol=1e-4)[0] for c in range(label.max() + 1)]).T
    return (F / F.sum(axis=0)).argmax(axis=1)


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
        X, label = matrix(rows), rows["label"].fill_null(-1).to_numpy()
        if name in searches:
            d2, near = (found[:, 1:] for found in searches[name](X))
            np.save(f"{out}.npy", near[probed(len(X))])
            said = spreading(d2, near, label)
        else:
            said = globals()[name](X, label)
        pq.write_table(rows.drop(["features"]).append_column("prediction", pa.array(said)), out)
