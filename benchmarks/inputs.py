"""The benchmarks' inputs, made once and kept in benchmarks/data.

Fashion-MNIST is by Zalando Research (MIT licence), and comes from Debian's dataset-fashion-mnist.
"""

import gzip
import os
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.cluster.vq import vq

DATA = Path(os.environ.get("BENCHMARK_DATA", Path(__file__).resolve().parent / "data"))
FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def images() -> tuple[np.ndarray, np.ndarray]:
    def read(kind: str, offset: int) -> np.ndarray:
        packed = (FASHION / f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k"))
        return np.hstack(
            [np.frombuffer(gzip.open(file).read()[offset:], np.uint8) for file in packed]
        )

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8).astype(np.int64)


def first_of_each(truth: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(truth, kind="stable")
    rank = np.arange(len(truth)) - np.searchsorted(truth[order], truth[order])
    return np.isin(np.arange(len(truth)), order[rank < count])


def _write(path: Path, X: np.ndarray, truth: np.ndarray, known: np.ndarray, first: int = 0) -> None:
    features = pa.FixedSizeListArray.from_arrays(X.astype(np.float32).ravel(), X.shape[1])
    columns = {"id": first + np.arange(len(X)), "features": features, "truth": truth}
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = pa.table(columns | {"label": pa.array(truth, mask=~known)})
    pq.write_table(rows, path, row_group_size=8192)


def fashion() -> Path:
    """70,000 x 784, with ten labels a class."""
    if not (path := DATA / "fashion.parquet").exists():
        pictures, truth = images()
        _write(path, pictures.reshape(-1, 784), truth, first_of_each(truth, 10))
    return path


def shifted(copies: int, variant: str = "") -> Path:
    """70,000 x `copies` rows: the images moved by a few pixels, on 64 principal components.

    "skewed" squeezes every second row into one tight cluster. "classes" has 1,000 classes, the
    cells of as many random rows, with three labels each.
    """
    if (folder := DATA / f"shifted-{copies}{variant}").exists():
        return folder
    pictures, truth = images()
    sample = pictures[:10_000].reshape(-1, 784).astype(np.float32)
    axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:64].T
    moves = sorted(product(range(-7, 8), repeat=2), key=lambda move: np.hypot(*move))[:copies]
    draft = folder.with_suffix(".draft")
    for copy, move in enumerate(moves):
        X = np.roll(pictures, move, axis=(1, 2)).reshape(-1, 784) @ axes
        if variant == "skewed":
            X[::2] *= 1e-4
        if variant == "classes":
            truth = vq(X, sample[:1000] @ axes)[0].astype(np.int64)
        known = first_of_each(truth, 3 if variant == "classes" else 10) & (copy == 0)
        _write(draft / f"{copy:03}.parquet", X, truth, known, first=copy * len(X))
    return draft.rename(folder)


def wide(rows: int, dimensions: int) -> Path:
    """Rows of `shifted(15)` turned into more dimensions, with a little noise in all of them."""
    if (folder := DATA / f"wide-{rows}x{dimensions}").exists():
        return folder
    rng, draft = np.random.default_rng(0), folder.with_suffix(".draft")
    turn = np.linalg.qr(rng.standard_normal((dimensions, 64)))[0].T.astype(np.float32)
    for copy, file in enumerate(sorted(shifted(15).iterdir())):
        part = pq.read_table(file)[: max(0, rows - copy * 70_000)]
        if len(part):
            X = matrix(part) @ turn + 10 * rng.standard_normal((len(part), dimensions), np.float32)
            known = part["label"].is_valid().to_numpy()
            _write(draft / file.name, X, part["truth"].to_numpy(), known, first=copy * 70_000)
    return draft.rename(folder)


def embedded(name: str) -> Path:
    """A file in the folder EMBEDDINGS, with `truth` and all-MiniLM-L6-v2's unit `features`."""
    return Path(os.environ["EMBEDDINGS"]) / f"{name}.parquet"


def banking77() -> Path:
    """13,083 x 384, with five labels for each of 77 intents."""
    rows = pq.read_table(embedded("banking77"))
    truth = np.unique(rows["truth"], return_inverse=True)[1]
    _write(path := DATA / "banking77.parquet", matrix(rows), truth, first_of_each(truth, 5))
    return path


def texts(rows: int = 500_000) -> Path:
    """Banking77 and CLINC150, and then random mixtures of a row with three of its 20 nearest.

    Their 227 intents are dealt into ten classes, so that the search is most of any tool's work.
    Each intent has two labels.
    """
    if (path := DATA / f"texts-{rows}.parquet").exists():
        return path
    tables = [pq.read_table(embedded(name)) for name in ("banking77", "clinc150")]
    X = _unit(np.vstack([matrix(table) for table in tables]).astype(np.float32))
    names = np.concatenate([np.asarray(table["truth"]).astype(str) for table in tables])
    intent, near = np.unique(names, return_inverse=True)[1], nearest(X, X, 21)

    rng, base = np.random.default_rng(0), np.arange(rows) % len(X)
    mixed, weights = X[base], rng.dirichlet([2, 1, 1, 1], rows).astype(np.float32)
    weights[: len(X)] = [1, 0, 0, 0]
    mixed *= weights[:, :1]
    for weight in weights[:, 1:].T:
        mixed += weight[:, None] * X[near[base, rng.integers(1, 21, rows)]]
    _write(path, _unit(mixed), intent[base] % 10, first_of_each(intent[base], 2))
    return path


def _unit(X: np.ndarray) -> np.ndarray:
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def nearest(queries: np.ndarray, X: np.ndarray, k: int) -> np.ndarray:
    """Exactly. The peers import this file, and must not pay for scikit-learn."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(algorithm="brute").fit(X).kneighbors(queries, k, return_distance=False)


def first_rows(source: Path, count: int) -> Path:
    pq.write_table(pq.read_table(source)[:count], path := DATA / f"first-{count}.parquet")
    return path


def edge_list(hub: bool) -> tuple[Path, Path]:
    """Four million random edges among a million vertices. With `hub`, a quarter share one end."""
    src, dst = np.random.default_rng(0).integers(0, 1_000_000, (2, 4_000_000))
    if hub:
        src[:1_000_000], dst[:1_000_000] = 0, np.arange(1_000_000)
    edges, labels = DATA / f"edges-{hub}.parquet", DATA / "edge-labels.parquet"
    pq.write_table(pa.table({"src": src, "dst": dst}), edges)
    pq.write_table(pa.table({"id": np.arange(100), "label": np.arange(100) % 2}), labels)
    return edges, labels


def edges_beside(source: Path) -> Path:
    """Where a file of rows has its edges, if it has any."""
    return source.with_name(f"{source.stem}-edges.parquet")


def between_neighbours(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """New rows: each of these, moved half way to the nearest of 20,000 others."""
    others = np.delete(X, rows, axis=0)[:: max(1, len(X) // 20_000)]
    return (X[rows] + others[vq(X[rows], others)[0]]) / 2


def probed(rows: int) -> np.ndarray:
    """The rows on which recall is measured."""
    return np.random.default_rng(0).choice(rows, 1000, replace=False)


def matrix(table: pa.Table) -> np.ndarray:
    return table["features"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
