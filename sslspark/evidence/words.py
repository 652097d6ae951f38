"""The words themselves, which an embedding blurs: a product's name, a code, a term of the trade.

A text is the TF-IDF of its runs of 3 and 4 characters, so it needs no dictionary and no language.
Runs are hashed to a fixed number of columns, so any task can do that alone. A row's score is its
cosine to each class's centre (Rocchio's rule). A few labels have few of a class's words, so one
set of centres comes from all the sample's rows, by their groups. Another comes from the labels
alone, for words that the embedding, and so the groups, know nothing of.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sslspark.evidence.member import TEXT, Member, TrainingSet, View
from sslspark.maths.arrays import Matrix, Vector, per_unit, scramble, spans
from sslspark.maths.linear import Affine

OF_GROUPS, OF_LABELS = "words", "labelled words"
RUNS = 3, 4  # their lengths, in bytes of UTF-8
HASHES, MOST_WEIGHTS = 2**15, 2**22  # the last in one set of centres
SHARPNESS = 20.0  # log odds for a unit of cosine
ROWS_AT_ONCE = 4_096
RIDGE, MOST_LABELS = 0.1, 2_000  # the cost of a regression is cubic in them


class Centres(NamedTuple):
    rarity: Vector  # the inverse document frequency of each hash
    of_groups: Matrix  # a column of length 1 for each of Y's
    of_labels: Matrix


class Words(Member[Centres]):
    STATE: ClassVar = Centres
    reads = TEXT

    def __init__(self, usual: float) -> None:
        self.usual = {OF_GROUPS: usual, OF_LABELS: 0.0}

    def fit(self, training: TrainingSet) -> Centres:
        groups = training.Y.shape[1]
        counts = _counts(training.Z, min(HASHES, MOST_WEIGHTS // groups))
        rarity = _rarity(counts)
        X, is_in = _tf_idf(counts, rarity), training.group[:, None] == np.arange(groups)
        return Centres(rarity, _centres(X, is_in), _centres(X[training.labelled], training.Y))

    def scores(self, state: Centres, rows: View) -> dict[str, Matrix]:
        X = _tf_idf(_counts(rows.Z, len(state.rarity)), state.rarity)
        X *= SHARPNESS
        return {OF_GROUPS: X @ state.of_groups, OF_LABELS: X @ state.of_labels}


class WordWeights(NamedTuple):
    rarity: Vector
    line: Affine


class WordRidge(Member[WordWeights]):
    """Ridge regression of Y itself on the words, where a row's columns do not compete."""

    STATE: ClassVar = WordWeights
    reads = TEXT

    def __init__(self, usual: float) -> None:
        self.usual = {OF_LABELS: usual}

    def fit(self, training: TrainingSet) -> WordWeights:
        some = np.argsort(scramble(training.labelled))[:MOST_LABELS]
        counts = _counts(training.Z, min(HASHES, MOST_WEIGHTS // training.Y.shape[1]))
        rarity, Y = _rarity(counts), training.Y[some]
        X, means = _tf_idf(counts[training.labelled[some]], rarity), Y.mean(axis=0)
        dual = np.linalg.solve((X @ X.T).toarray() + RIDGE * np.eye(len(Y)), Y - means)
        return WordWeights(rarity, Affine(X.T @ dual.astype(np.float32), means))

    def scores(self, state: WordWeights, rows: View) -> dict[str, Matrix]:
        X = _tf_idf(_counts(rows.Z, len(state.rarity)), state.rarity)
        return {OF_LABELS: X @ state.line.A + state.line.b}


def _rarity(counts: sparse.csr_array) -> Vector:
    texts = np.bincount(counts.indices, minlength=counts.shape[1])
    return (1 + np.log((1 + counts.shape[0]) / (1 + texts))).astype(np.float32)


def _centres(X: sparse.csr_array, Y: Matrix) -> Matrix:
    sums = (sparse.csr_array(Y.T, dtype=np.float32) @ X).toarray().T
    return np.ascontiguousarray(sums * per_unit(np.linalg.norm(sums, axis=0)), np.float32)


def _counts(texts: pa.Array, hashes: int) -> sparse.csr_array:
    some = (_counts_at_once(texts[rows], hashes) for rows in spans(len(texts), ROWS_AT_ONCE))
    return sparse.vstack(list(some), "csr")


def _counts_at_once(texts: pa.Array, hashes: int) -> sparse.csr_array:
    """A space at either end marks where the first word starts and the last one stops."""
    padded = pc.binary_join_element_wise(" ", pc.utf8_lower(texts), " ", "")
    lengths = pc.binary_length(padded).to_numpy()
    content = np.frombuffer(padded.buffers()[2], np.uint8, lengths.sum()).astype(np.uint64)
    row = np.repeat(np.arange(len(texts), dtype=np.int32), lengths)
    run, rows, columns = content, [], []
    for more in range(1, max(RUNS)):
        run = run[:-1] << np.uint64(8) | content[more:]
        if 1 + more in RUNS:
            is_whole = row[:-more] == row[more:]
            rows.append(row[more:][is_whole])
            columns.append((scramble(run[is_whole]) >> np.uint64(33)).astype(np.int32) % hashes)
    at = np.concatenate(rows), np.concatenate(columns)
    return sparse.csr_array((np.ones(len(at[0]), np.float32), at), (len(texts), hashes))


def _tf_idf(counts: sparse.csr_array, rarity: Vector) -> sparse.csr_array:
    """Each row of length 1. A repeat adds only the logarithm."""
    X = counts.copy()
    X.data = (1 + np.log(X.data)) * rarity[X.indices]
    X.data *= np.repeat(per_unit(np.sqrt(X.power(2).sum(axis=1))), np.diff(X.indptr))
    return X
