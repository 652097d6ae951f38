"""Large inputs of the other kinds, each of any number of rows, made once and kept.

All but the texts are made up from the first rows of `inputs.shifted`.
"""

from collections.abc import Callable
from functools import wraps
from math import ceil
from pathlib import Path

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

LABELS = 300  # the first rows, whose order is random


def _kept(make: Callable[[int], dict]) -> Callable[[int], Path]:
    """With ids, and with labels from the column `truth`."""

    @wraps(make)
    def path_of(rows: int) -> Path:
        if not (path := inputs.DATA / f"{make.__name__}-{rows}.parquet").exists():
            table, ids = pa.table(make(rows)), np.arange(rows)
            label = table["truth"].take(pa.array(ids, mask=ids >= LABELS))
            table = table.append_column("id", [ids]).append_column("label", label)
            pq.write_table(table, path, row_group_size=8192)
        return path

    return path_of


def _pictures(rows: int) -> tuple[pa.ChunkedArray, np.ndarray, np.ndarray]:
    """Their features, the same in units of each one's spread, and their classes."""
    table = pq.read_table(inputs.shifted(max(15, ceil(rows / 70_000))))[:rows]
    X = inputs.matrix(table)
    return table["features"], (X - X.mean(axis=0)) / X.std(axis=0), table["truth"].to_numpy()


@_kept
def short_texts(rows: int) -> dict:
    """The start of one of Banking77's messages, and the end of another with the same intent."""
    source = pq.read_table(inputs.embedded("banking77"), columns=["text", "truth"]).sort_by("truth")
    _, first, intent, size = np.unique(source["truth"], True, True, True)
    rng, words = np.random.default_rng(0), [each.split() for each in source["text"].to_pylist()]
    start = rng.integers(len(source), size=rows)
    end = first[intent[start]] + rng.integers(size[intent[start]])
    heads = pa.array(" ".join(each[: len(each) // 2]) for each in words).take(start)
    tails = pa.array(" ".join(each[len(each) // 2 :]) for each in words).take(end)
    text = pc.binary_join_element_wise(heads, tails, " ")
    return {"text": text, "truth": source["truth"].take(start)}


@_kept
def table(rows: int) -> dict:
    """50 columns: 30 numbers with gaps, 12 categories, 5 booleans and 3 dates."""
    _, Z, truth = _pictures(rows)
    rng, names = np.random.default_rng(0), pa.array(f"level {each}" for each in "abcdefghijklmn")
    columns = Z[:, rng.permutation(50)].T.astype(float)
    numbers = [np.exp(z / 2) if i % 3 else 100 * z for i, z in enumerate(columns[:30])]
    made = [pa.array(each, mask=rng.random(rows) < 0.02) for each in numbers]
    for edges, z in enumerate(columns[30:42], 2):
        made.append(names.take(np.digitize(z, np.linspace(-1.5, 1.5, edges))))
    made += [z > 0 for z in columns[42:47]]
    made += [np.datetime64("2020-01-01") + (400 * z).astype(int) for z in columns[47:]]
    return {f"x{i}": column for i, column in enumerate(made)} | {"truth": truth}


@_kept
def tags(rows: int) -> dict:
    """20 tags: a row's class, and each of ten components in which it is high."""
    features, Z, truth = _pictures(rows)
    row, tag = np.nonzero(np.c_[np.eye(10, dtype=bool)[truth], Z[:, :10] > 1])
    names = pa.array(f"tag {each}" for each in range(20)).take(tag)
    offsets = np.searchsorted(row, np.arange(rows + 1))
    return {"features": features, "truth": pa.ListArray.from_arrays(offsets, names)}


@_kept
def values(rows: int) -> dict:
    """A price for each class, and more for a row that is far out in the first two components."""
    features, Z, truth = _pictures(rows)
    return {"features": features, "truth": 10.0 * truth + 20 * np.hypot(Z[:, 0], Z[:, 1])}


@_kept
def linked(rows: int) -> dict:
    """Each row has three edges in `inputs.edges_beside`. Seven in ten stay within its class."""
    features, _, truth = _pictures(rows)
    rng, src, sizes = np.random.default_rng(0), np.arange(3 * rows) // 3, np.bincount(truth)
    place = (np.cumsum(sizes) - sizes)[truth[src]] + rng.integers(sizes[truth[src]])
    alike, anywhere = np.argsort(truth)[place], rng.integers(rows, size=len(src))
    dst = np.where(rng.random(len(src)) < 2 / 3, alike, anywhere)
    path = inputs.edges_beside(inputs.DATA / f"linked-{rows}.parquet")
    pq.write_table(pa.table({"src": src, "dst": dst}), path)
    return {"features": features, "truth": truth}
