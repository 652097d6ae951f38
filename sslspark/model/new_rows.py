"""Answers for new rows, from their nearest stored rows' scores and novelty, and any models."""

from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from sslspark.evidence.member import COLUMNS, TEXT
from sslspark.evidence.texts import CHARACTERS, NewTexts
from sslspark.graph import knn, points
from sslspark.graph.points import Ids, InputStats, Invalid, Repeated, Scanned
from sslspark.graph.search import Near, NewPoints, Search, find_neighbours
from sslspark.graph.shards import ShardMap, shard_rows
from sslspark.maths import weights
from sslspark.maths.arrays import Matrix, Vector, spans, unique
from sslspark.model.fitted import Models
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import (
    Inbox,
    Sends,
    rows_of,
    scatter,
    send,
    take,
    to_driver,
    to_owners,
)
from sslspark.settings import GraphSettings
from sslspark.store.format import Landmarks, Points, Scale, Top
from sslspark.tasks.base import NewRows, Predictor

SAME = 1e-3  # d² / σ² below which a new row is taken for a stored one, and gets its scores
STORED, LEAST_WEIGHT = 1e6, 1e-200  # the least weight of such a row, and of any other
REACH_OF_GAP, REACH_OF_SIGMA = 1.5, 1.2
SCORES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Voters:
    """What the driver knows of the stored rows. `slack` is None after an exact search."""

    settings: GraphSettings
    starts: list[int]
    slack: list[float] | None
    waves: int
    pages: int
    predictor: Predictor
    models: Models | None = None


class NewIds(NamedTuple):
    """Those of a partition's NewPoints."""

    id: pa.Array


class Seats(NamedTuple):
    """The partition that has each of these new rows."""

    id: pa.Array
    partition: Vector


class Homes(NamedTuple):
    """How many new rows lie in each shard's region."""

    rows: Vector


class StoredScores(NamedTuple):
    """A shard's vertices: their best classes, their novelty, their σ, and how far each reaches."""

    order: Matrix
    scores: Matrix
    novelty: Vector | None
    sigma: Vector
    reach: Vector
    is_reached: Vector | None


class NeighbourVotes(NamedTuple):
    """Weighted scores for the receiver's rows, and the rows that some stored point reaches."""

    row: Vector
    label: Vector
    vote: Vector
    reached: Vector


class Weights(NamedTuple):
    """For some of the receiver's rows: the sum of weights, and of weighted log odds of novelty."""

    row: Vector
    weight: Vector
    novelty: Vector | None


def working_bytes(voters: Voters, stats: InputStats) -> int:
    """About how much memory the whole of `predict` takes in one process."""
    scores = min(voters.predictor.columns, voters.predictor.kept)
    stored = voters.starts[-1] * (2 * stats.row_bytes + 30 * scores)
    texts = 2 * CHARACTERS * stats.rows if voters.models and voters.models.reads(TEXT) else 0
    return stored + texts + knn.working_bytes(stats, 4 * voters.settings.neighbors)


def predict(
    voters: Voters, stats: InputStats, partitions: int, runtime: Runtime, messages: Messages
) -> tuple[Messages, None]:
    """From a scan, any NewTexts and a run's stored messages to Tops, by the hash of their ids."""
    k, shards = voters.settings.neighbors, len(voters.starts) - 1
    shard_map = ShardMap.read(runtime, runtime.collect(messages.only(Landmarks)))
    predictor, models = voters.predictor, voters.models
    scanned = messages.only(Scanned, Invalid)
    lanes = _lanes(runtime, shard_map, shards, stats, shard_rows(runtime, stats, k), scanned)
    slacks = voters.slack or [np.inf, np.inf]
    search = Search(
        shard_map, np.array(voters.starts), k, slacks[0], slacks[1], voters.waves, lanes
    )

    new = runtime.map(partial(_deal, search), scanned)
    new, reports = runtime.save(runtime.step(_gather, search.partitions, new), "new")
    points.refuse_repeats(reports)
    by_shard = runtime.step(partial(_to_shards, voters.starts, predictor), voters.pages, messages)
    stored = runtime.step(partial(_lend, search), shards, by_shard + messages.only(Points, Scale))
    stored, _ = runtime.save(stored, "lent")

    near = find_neighbours(runtime, search, stored.only(Points), new.only(NewPoints))
    vote = partial(_vote, voters.settings.sigma, predictor.columns)
    votes = runtime.step(vote, search.partitions, near + stored)
    votes += new if models else new.only(NewIds)
    if models and models.reads(TEXT):
        seats = runtime.step(partial(_seats, partitions), search.partitions, new.only(NewIds))
        votes += runtime.step(_to_seats, partitions, seats + messages.only(NewTexts))
    answer = partial(_answer, predictor, models, partitions)
    return runtime.step(answer, search.partitions, votes), None


def _lanes(
    runtime: Runtime,
    shard_map: ShardMap,
    shards: int,
    stats: InputStats,
    most: int,
    scanned: Messages,
) -> int:
    """Enough that no partition gets over `most` new rows, even if they all lie in one region."""
    if shards == 1 or stats.valid <= most:
        return max(1, ceil(stats.valid / most))
    counts = runtime.map(partial(_count_homes, shard_map, shards), scanned)
    busiest = runtime.collect(runtime.step(_sum_homes, 1, counts)).one(Homes).rows.max()
    return max(1, ceil(busiest / most))


def _count_homes(shard_map: ShardMap, shards: int, inbox: Inbox[Scanned | Invalid]) -> Sends[Homes]:
    rows = points.checked(inbox, shard_map.landmarks.shape[1])
    if isinstance(rows, Scanned):
        yield send(0, Homes(np.bincount(shard_map.home(rows.X), minlength=shards)))


def _sum_homes(inbox: Inbox[Homes]) -> Sends[Homes]:
    yield to_driver(Homes(np.sum([each.rows for each in inbox.all(Homes)], axis=0)))


def _deal(search: Search, inbox: Inbox[Scanned | Invalid]) -> Sends[Scanned | Ids]:
    rows = points.checked(inbox, search.shard_map.landmarks.shape[1])
    yield from points.deal_ids(rows.id, search.partitions)
    if isinstance(rows, Scanned):
        lane = rows.key % search.lanes
        yield from scatter(lane * search.shards + search.shard_map.home(rows.X), rows)


def _gather(inbox: Inbox[Scanned | Ids]) -> Sends[NewPoints | NewIds | Repeated]:
    yield from points.repeated_id(inbox)
    if Scanned in inbox:
        rows = inbox.joined(Scanned)
        yield send(inbox.partition, NewPoints(rows.X))
        yield send(inbox.partition, NewIds(rows.id))


def _seats(partitions: int, inbox: Inbox[NewIds]) -> Sends[Seats]:
    ids = inbox.one(NewIds).id
    return keys.deal(Seats(ids, np.full(len(ids), inbox.partition)), ids, partitions)


def _to_seats(inbox: Inbox[Seats | NewTexts]) -> Sends[NewTexts]:
    """Each valid row's text, to the partition that has its features."""
    if Seats in inbox:
        seats, texts = inbox.joined(Seats), inbox.joined(NewTexts)
        yield from scatter(seats.partition, take(texts, keys.places(seats.id, texts.id)))


def _to_shards(starts: list[int], predictor: Predictor, inbox: Inbox[Top]) -> Sends[Top]:
    """A page's best classes, for the shards that hold its rows."""
    return to_owners(starts, predictor.as_neighbours(inbox.one(Top)))


def _lend(search: Search, inbox: Inbox[Points | Top | Scale]) -> Sends[Points | StoredScores]:
    """Copy a shard into every lane."""
    index, top = inbox.one(Points), inbox.joined(Top)
    top = take(top, np.argsort(top.key))
    sigma, gap = np.zeros(len(index.points)), 0.0
    if Scale in inbox and len((scale := inbox.joined(Scale)).row):
        sigma[scale.row], gap = scale.sigma, np.quantile(scale.closest, 0.99)
    reach = np.maximum(REACH_OF_GAP * gap, REACH_OF_SIGMA * sigma)
    for partition in range(inbox.partition, search.partitions, search.shards):
        yield send(partition, index)
        yield send(
            partition,
            StoredScores(top.order, top.scores, top.novelty, sigma, reach, top.is_reached),
        )


def _vote(
    sigma: float | None, columns: int, inbox: Inbox[StoredScores | Near]
) -> Sends[NeighbourVotes | Weights]:
    known = inbox.one(StoredScores)
    count, width = known.order.shape
    cells = (known.scores.ravel(), known.order.ravel(), np.arange(count + 1) * width)
    scores = sparse.csr_array(cells, shape=(count, columns))
    scores.check_format()  # the classes were stored, and SciPy's product checks no index
    for sender, near in inbox.by_sender(Near):
        rows, row = np.unique(near.row, return_inverse=True)
        weight = _weights(sigma, near, known.sigma[near.point])
        is_near = np.sqrt(near.d2) <= known.reach[near.point]
        if known.is_reached is not None:
            is_near &= known.is_reached[near.point]
            weight = np.maximum(weight * known.is_reached[near.point], LEAST_WEIGHT)
        W = sparse.csr_array((weight, (row, near.point)), shape=(len(rows), count))
        votes = (W @ scores).tocoo()
        reached = unique(near.row[is_near])
        yield send(
            sender, NeighbourVotes(rows[votes.row], votes.col.astype(np.int16), votes.data, reached)
        )
        novelty = None if known.novelty is None else W @ known.novelty
        yield send(sender, Weights(rows, W.sum(axis=1), novelty))


def _weights(sigma: float | None, near: Near, stored_sigma: Vector) -> Vector:
    if sigma:
        usual = weights.gaussian(near.d2, sigma)
    else:
        usual = weights.locally_scaled(near.d2, near.sigma, stored_sigma)
    closeness = near.d2 / np.maximum(near.sigma**2, np.finfo(float).tiny)
    return np.where(closeness < SAME, STORED / (closeness + 1e-12), usual)


def _answer(
    predictor: Predictor,
    models: Models | None,
    partitions: int,
    inbox: Inbox[NewIds | NewPoints | NewTexts | NeighbourVotes | Weights],
) -> Sends[Top]:
    ids, votes, weighed = inbox.one(NewIds).id, inbox.joined(NeighbourVotes), inbox.joined(Weights)
    summed = sparse.csr_array((votes.vote, (votes.row, votes.label)), (len(ids), predictor.columns))
    weight, novelty = np.bincount(weighed.row, weighed.weight, len(ids)), None
    is_reached, is_stored = np.isin(np.arange(len(ids)), votes.reached), weight >= STORED
    weight[weight == 0] = 1
    if weighed.novelty is not None:
        novelty = np.bincount(weighed.row, weighed.novelty, len(ids)) / weight
    forms: dict[str, Any] = {COLUMNS: inbox.one(NewPoints).X} if models else {}
    if NewTexts in inbox:
        texts = inbox.joined(NewTexts)
        forms[TEXT] = texts.text.take(keys.places(ids, texts.id))
    for page in spans(len(ids), SCORES_AT_ONCE // predictor.columns):
        rows = NewRows(
            scores=summed[page].toarray() / weight[page, None],
            novelty=None if novelty is None else novelty[page],
            is_reached=is_reached[page],
            is_stored=is_stored[page],
            own=partial(_own_scores, models, {name: Z[page] for name, Z in forms.items()}),
        )
        yield from keys.deal(predictor.answers(rows)._replace(key=ids[page]), ids[page], partitions)


def _own_scores(models: Models | None, forms: dict[str, Any], rows: Vector) -> dict[str, Matrix]:
    return models.scores({name: rows_of(Z, rows) for name, Z in forms.items()}) if models else {}
