"""Data sets with their true classes, draws of labels, and a run's answers, for accuracy benchmarks.

Digits, wine and breast cancer come with scikit-learn, and `fashion` and `wordnet` with Debian. Any
other set is named on the command line: a Parquet file with `truth` and either `features` or plain
columns, or a folder with `edges.parquet` and a `nodes.parquet` that has `id` and `truth`.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import inputs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import datasets

import sslspark
from sslspark.encoder import models, sentences

FASHION_ROWS, GLOSSES = 25_000, 10_000
WORDNET = Path(os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"))
NOUN_FILES = (  # from number 3 on
    "Tops act animal artifact attribute body cognition communication event feeling food group "
    "location motive object person phenomenon plant possession process quantity relation shape "
    "state substance time"
)


def load(names: list[str]) -> Iterator[tuple[str, np.ndarray | Path, np.ndarray]]:
    """Each one's name, features or the path of its edges, and classes from 0."""
    for name in (str(wordnet()) if each == "wordnet" else each for each in names):
        if name == "fashion":
            X, truth = (part[:FASHION_ROWS] for part in inputs.images())
        elif name.endswith(".parquet"):
            rows = pq.read_table(name)
            X = inputs.matrix(rows) if "features" in rows.column_names else encoded(rows)
            truth = rows["truth"].to_numpy()
        elif Path(name).is_dir():
            nodes = pq.read_table(Path(name, "nodes.parquet")).sort_by("id")
            X, truth = Path(name, "edges.parquet"), nodes["truth"].to_numpy()
        else:
            X, truth = getattr(datasets, f"load_{name}")(return_X_y=True)
        X = X if isinstance(X, Path) else X.reshape(len(X), -1).astype(np.float32)
        yield Path(name).stem, X, np.unique(truth, return_inverse=True)[1]


def wordnet() -> Path:
    """Glosses of random nouns, with their lexicographer files as classes, embedded once.

    WordNet 3.0 is Princeton University's (WordNet licence), and comes from Debian's wordnet-base.
    """
    if not (path := inputs.DATA / "wordnet.parquet").exists():
        synsets = [line for line in (WORDNET / "data.noun").open() if line[0].isdigit()]
        drawn = np.random.default_rng(0).choice(np.array(synsets, object), GLOSSES, replace=False)
        glosses = [line.partition("|")[2].strip() for line in drawn]
        truth = np.array(NOUN_FILES.split())[[int(line.split()[1]) - 3 for line in drawn]]
        X = sentences.load(models.fetch("all-MiniLM-L6-v2")).embed(glosses).X
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"text": glosses, "truth": truth, "features": list(X)}), path)
    return path


def encoded(table: pa.Table) -> np.ndarray:
    """As by hand: numbers standardised, with gaps at the mean, and the rest one-hot."""
    rows = table.to_pandas().drop(columns=["id", "truth"]).dropna(axis=1, how="all")
    numbers = rows.select_dtypes("number")
    rows[numbers.columns] = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    return pd.get_dummies(rows, dummy_na=True).to_numpy(float)


def graph(X: np.ndarray | Path) -> sslspark.Graph:
    return sslspark.Graph.from_edges(X) if isinstance(X, Path) else sslspark.knn_graph(X)


def draw(truth: np.ndarray, counts: int | str, seed: int) -> np.ndarray:
    """Flags `counts` random rows of each class, or for "uneven" from 2 to 30. At most half."""
    rng, sizes = np.random.default_rng(seed), np.bincount(truth)
    if counts == "uneven":
        counts = rng.permutation(np.geomspace(2, 30, len(sizes)).round().astype(int))
    order = np.lexsort((rng.random(len(truth)), truth))
    rank = np.arange(len(truth)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.isin(
        np.arange(len(truth)), order[rank < np.minimum(counts, sizes // 2)[truth[order]]]
    )


def labels(truth: np.ndarray, known: np.ndarray) -> pa.Table:
    return pa.table({"id": np.flatnonzero(known), "label": truth[known]})


def answers(result: sslspark.Result) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction and confidence: −1 and 0 where it has none."""
    with result:
        rows = result.to_arrow()
    return rows["prediction"].fill_null(-1).to_numpy(), rows["confidence"].fill_null(0).to_numpy()


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy in ten bins, in points."""
    gaps = np.bincount((9.999 * confidence).astype(int), confidence - right)
    return 100 * np.abs(gaps).sum() / max(len(right), 1)
