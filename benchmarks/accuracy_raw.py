"""Accuracy on tables, on text, and on features beside edges, each with its usual peers.

    python benchmarks/accuracy_raw.py tables adult.parquet ...     # `id`, `truth` and raw columns
    python benchmarks/accuracy_raw.py text banking77.parquet ...   # `text` and `truth`
    python benchmarks/accuracy_raw.py edges cora/ ...              # nodes.parquet, edges.parquet

Nodes have `id` from 0, `features` and `truth`. Edges have `src` and `dst`. Each figure is the mean
of DRAWS draws of labels, and is the share of the other rows that are right.
"""

import sys
from pathlib import Path

import accuracy_sets as sets
import inputs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import sslspark
from sslspark.encoder import text

DRAWS, FIRST_SEED = 3, 100
TABLE_LABELS, TEXT_LABELS, NODE_LABELS = 200, 2, 20  # the last two are for each class


def ours(graph, truth, classes=None):
    """Given the `classes`, the labels are their names."""

    def predict(known):
        labels = sets.labels(truth if classes is None else classes[truth], known)
        return answers(sslspark.propagate(graph, labels), len(truth), classes)

    return predict


def answers(result, rows, classes):
    found = result.to_pandas().set_index("id")["prediction"].reindex(range(rows))
    return found.fillna(-1).to_numpy() if classes is None else pd.Index(classes).get_indexer(found)


def fitted(model, X, truth):
    return lambda known: model.fit(X[known], truth[known]).predict(X)


def tables(path):
    """The peers get what an analyst would make: gaps filled, numbers standardised, one-hot."""
    rows = pd.read_parquet(path).drop(columns="id")
    truth = np.unique(rows.pop("truth"), return_inverse=True)[1]
    numbers, others = rows.select_dtypes("number"), rows.select_dtypes(exclude="number")
    numbers = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    X = np.hstack([numbers, pd.get_dummies(others, dummy_na=True)], dtype=float)
    draws = (np.random.default_rng(seed).permutation(len(X)) < TABLE_LABELS for seed in SEEDS)
    return (
        truth,
        draws,
        {
            "sslspark": ours(sslspark.knn_graph(rows, features_col="*"), truth),
            "logistic regression": fitted(LogisticRegression(max_iter=500), X, truth),
            "random forest": fitted(RandomForestClassifier(random_state=0), X, truth),
            "boosting": fitted(HistGradientBoostingClassifier(), X, truth),
        },
    )


def texts(path):
    rows = pd.read_parquet(path, columns=["text", "truth"])
    classes, truth = np.unique(rows.pop("truth"), return_inverse=True)
    graph = sslspark.knn_graph(rows, text_col="text")
    X = text.embed(graph.facts.encoding.model, rows["text"].tolist())
    grams = TfidfVectorizer(analyzer="char", ngram_range=(3, 4)).fit_transform(rows["text"])
    named = answers(sslspark.propagate(graph, classes=classes.tolist()), len(rows), classes)
    return (
        truth,
        (sets.draw(truth, TEXT_LABELS, seed) for seed in SEEDS),
        {
            "sslspark": ours(graph, truth, classes),
            "names, with no labels": lambda _: named,
            "embeddings alone": ours(sslspark.knn_graph(X), truth),
            "logistic regression on those": fitted(LogisticRegression(C=30), X, truth),
            "on TF-IDF": fitted(LogisticRegression(C=30), grams, truth),
        },
    )


def edges(path):
    """The peer is a simplified graph convolution (Wu et al. 2019) of two steps."""
    nodes, links = pq.read_table(path / "nodes.parquet"), pq.read_table(path / "edges.parquet")
    X, truth = inputs.matrix(nodes), np.unique(nodes["truth"], return_inverse=True)[1]
    src, dst = (links[end].to_numpy() for end in ("src", "dst"))
    W = sparse.csr_array((np.ones(len(src)), (src, dst)), (len(X), len(X)))
    W = W + W.T + sparse.eye_array(len(X))
    S = W / np.sqrt(W.sum(axis=1)) / np.sqrt(W.sum(axis=1))[:, None]
    convolved = normalize(S @ (S @ normalize(X)))
    shuffled = pa.table({"src": src, "dst": np.random.default_rng(0).permutation(dst)})
    return (
        truth,
        (sets.draw(truth, NODE_LABELS, seed) for seed in SEEDS),
        {
            "sslspark": ours(sslspark.knn_graph(X, edges=links), truth),
            "graph convolution": fitted(LogisticRegression(C=30, max_iter=300), convolved, truth),
            "edges alone": ours(sslspark.Graph.from_edges(links), truth),
            "features alone": ours(sslspark.knn_graph(X), truth),
            "with shuffled edges": ours(sslspark.knn_graph(X, edges=shuffled), truth),
        },
    )


SEEDS = range(FIRST_SEED, FIRST_SEED + DRAWS)
kind = {"tables": tables, "text": texts, "edges": edges}[sys.argv[1]]
for number, path in enumerate(map(Path, sys.argv[2:])):
    truth, draws, methods = kind(path)
    found = [[np.mean((each(k) == truth)[~k]) for each in methods.values()] for k in draws]
    if not number:
        print("| data |", " | ".join(methods), "|\n|" + "---|" * (1 + len(methods)))
    row = np.round(100 * np.mean(found, axis=0), 1)
    cells = (f"**{value}**" if value == row.max() else str(value) for value in row)
    print(f"| {path.stem} |", " | ".join(cells), "|", flush=True)
