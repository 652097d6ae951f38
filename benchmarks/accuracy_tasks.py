"""Tags and real values beside their usual peers, and what many tags cost.

    python benchmarks/accuracy_tasks.py tags topics nlupp.parquet ...  # `features`, `text`, `truth`
    python benchmarks/accuracy_tasks.py values diabetes friedman skewed diamonds.parquet ...
    python benchmarks/accuracy_tasks.py suggest nlupp.parquet diabetes diamonds.parquet ...
    python benchmarks/accuracy_tasks.py cost

The names with no suffix are scikit-learn's sets, or made up here. Each figure is the mean of DRAWS
random draws of labels, on the other rows.
"""

import sys
import time
from pathlib import Path

import inputs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import f1_score, r2_score
from sklearn.preprocessing import MultiLabelBinarizer, normalize

import sslspark

DRAWS, FIRST_SEED = 3, 100
TAG_LABELS, VALUE_LABELS = (100, 300), 200
ROWS, COLUMNS, COST_LABELS = 100_000, 500, 5_000
SHEETS, SUGGEST_ROWS = (40, 40, 70), 2_500


def draws(rows, count):
    seeds = range(FIRST_SEED, FIRST_SEED + DRAWS)
    return (np.random.default_rng(seed).permutation(rows) < count for seed in seeds)


def answers(graph, truth, known, task):
    labels = pa.table({"id": np.flatnonzero(known), "label": pa.array(truth).filter(known)})
    with sslspark.propagate(graph, labels, task=task) as result:
        return result.to_arrow().sort_by("id")


def show(*cells):
    print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|")


def tags(name):
    graphs = {}
    if name == "topics":  # counts of words, from a mixture of each row's topics
        X, Y = datasets.make_multilabel_classification(
            3_000, 200, n_classes=20, length=150, random_state=0
        )
        X, truth = normalize(np.sqrt(X)), [np.flatnonzero(row).tolist() for row in Y]
    else:
        rows = pq.read_table(name)
        X, truth = normalize(inputs.matrix(rows).astype(np.float32)), rows["truth"].to_pylist()
        graphs["text"] = sslspark.knn_graph(rows.select(["text"]), text_col="text")
    graphs["features"], marks = sslspark.knn_graph(X), MultiLabelBinarizer().fit(truth)
    T, centred = marks.transform(truth), X - X.mean(axis=0)

    def ours(graph, known):
        said = answers(graph, truth, known, "tags")["prediction"].to_pylist()
        return marks.transform(row or [] for row in said)

    def regressions(known):
        said, model = 0 * T, LogisticRegression(C=30, class_weight="balanced", solver="liblinear")
        for tag in np.flatnonzero(T[known].any(axis=0)):
            said[:, tag] = model.fit(centred[known], T[known, tag]).predict(centred)
        return said

    def score(method, count):
        each = (f1_score(T[~k], method(k)[~k], average="micro") for k in draws(len(X), count))
        return 100 * np.mean(list(each))

    for count in TAG_LABELS:
        own = {form: score(lambda k, g=graph: ours(g, k), count) for form, graph in graphs.items()}
        peer = score(regressions, count)
        show(Path(name).stem, count, own["features"], peer, own.get("text", ""))


def table_of_values(name):
    if name == "diabetes":
        X, y = datasets.load_diabetes(return_X_y=True)
    elif name == "friedman":
        X, y = datasets.make_friedman1(3_000, noise=1, random_state=0)
    elif name == "skewed":  # losses: negative, with a long tail
        X, noise = np.split(np.random.default_rng(0).standard_normal((3_000, 9)), [8], axis=1)
        y = -np.exp(0.7 * X[:, 0] + 0.5 * np.sin(2 * X[:, 1]) + 0.3 * X[:, 2] + 0.3 * noise[:, 0])
    else:
        rows = pd.read_parquet(name).drop(columns="id")
        return rows, rows.pop("truth").to_numpy(float)
    return pd.DataFrame(X).add_prefix("x"), y


def values(name):
    """The peers get what an analyst would make: gaps filled, numbers standardised, one-hot."""
    rows, y = table_of_values(name)
    graph, X = sslspark.knn_graph(rows, features_col="*"), pd.get_dummies(rows, dtype=float)
    numbers = rows.select_dtypes("number")
    X[numbers.columns] = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    peers = [
        RidgeCV(np.logspace(-2, 3, 11)),
        RandomForestRegressor(max_features=0.33, random_state=0),
        HistGradientBoostingRegressor(),
    ]
    found = []
    for known in draws(len(y), VALUE_LABELS):
        mistyped = y * np.where(np.arange(len(y)) == known.argmax(), 1_000, 1)
        clean, spoilt = (answers(graph, each, known, "values") for each in (y, mistyped))
        said = [each["prediction"].to_numpy() for each in (clean, spoilt)]
        said[1:1] = (peer.fit(X[known], y[known]).predict(X) for peer in peers)
        held = (clean["low"].to_numpy() <= y) & (y <= clean["high"].to_numpy())
        found.append([*(r2_score(y[~known], each[~known]) for each in said), held[~known].mean()])
    show(Path(name).stem, *100 * np.mean(found, axis=0))


def suggested(graph, truth, task, seed):
    """The answers after some sheets from `suggest`."""
    result = graph
    for size in SHEETS:
        rows = sslspark.suggest(result, size, seed=seed).rows
        said = pa.array(truth).take(rows["id"])
        labels = rows.drop_columns("label").append_column("label", said)
        result = sslspark.propagate(result, labels, task=task)
    return result.to_arrow().sort_by("id")


def suggest(name):
    """Its rows beside as many random ones, both judged on the rows that neither has labelled."""
    if name.endswith(".parquet") and "features" in pq.read_schema(name).names:
        rows, task = pq.read_table(name)[:SUGGEST_ROWS], "tags"
        graph = sslspark.knn_graph(normalize(inputs.matrix(rows).astype(np.float32)))
        truth = rows["truth"].to_pylist()
    else:
        (rows, truth), task = (part[:SUGGEST_ROWS] for part in table_of_values(name)), "values"
        graph = sslspark.knn_graph(rows, features_col="*")

    def score(found, free):
        said = found["prediction"].to_pylist()
        if task == "values":
            held = (found["low"].to_numpy() <= truth) & (truth <= found["high"].to_numpy())
            return [r2_score(truth[free], np.array(said)[free]), held[free].mean()]
        marks = MultiLabelBinarizer().fit(truth)
        T, P = marks.transform(truth), marks.transform(row or [] for row in said)
        return [f1_score(T[free], P[free], average="micro")]

    scores = []
    for seed, known in enumerate(draws(len(truth), sum(SHEETS))):
        chosen, random = suggested(graph, truth, task, seed), answers(graph, truth, known, task)
        free = ~known & (chosen["status"].to_numpy() != "labeled")
        scores.append(np.ravel([score(chosen, free), score(random, free)], "F"))
    show(Path(name).stem, *100 * np.mean(scores, axis=0))


def cost():
    """One graph of overlapping clusters. As tags, a row has its cluster's and two that follow."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(COLUMNS, size=ROWS)
    graph = sslspark.knn_graph(
        rng.normal(size=(COLUMNS, 64))[cluster] + 1.5 * rng.normal(size=(ROWS, 64))
    )
    known = np.arange(ROWS) < COST_LABELS
    for task, truth in (
        ("classes", cluster),
        ("tags", list((cluster[:, None] + [0, 1, 2]) % COLUMNS)),
    ):
        start = time.process_time()
        answers(graph, truth, known, task)
        show(task, time.process_time() - start)


if sys.argv[1] == "cost":
    cost()
for name in sys.argv[2:]:
    {"tags": tags, "values": values, "suggest": suggest}[sys.argv[1]](name)
