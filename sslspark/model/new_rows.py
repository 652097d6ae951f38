"""Label new rows: the weighted mean of their nearest stored rows' scores and novelty.

For tags and values that mean only stands in for spreading: the other members read the row itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from sslspark.evidence.plan import PAGE_SCORES
from sslspark.graph import knn, points
from sslspark.graph.points import Ids, InputStats, Invalid, Repeated, Scanned
from sslspark.graph.search import Near, NewPoints, Search, find_neighbours
from sslspark.graph.shards import ShardMap, shard_rows
from sslspark.maths import weights
from sslspark.maths.arrays import NONE, Matrix, Vector, shares, spans
from sslspark.maths.decisions import KEPT, best_first
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, scatter, send, take, to_driver, to_owners
from sslspark.settings import GraphSettings
from sslspark.store.format import Calibration, Landmarks, Points, Scale, Top
from sslspark.tasks.classes import copies
from sslspark.tasks.estimates.evidence import FARTHEST, Evidence

SAME = 1e-3  # d² / σ² below which a new row is taken for a stored one, and gets its scores
STORED, LEAST_WEIGHT = 1e6, 1e-200  # the least weight of such a row, and of any other
REACH_OF_GAP, REACH_OF_SIGMA = 1.5, 1.2


@dataclass(frozen=True)
class Voters:
    """What the driver knows of the stored rows. `slack` is None after an exact search."""

    settings: GraphSettings
    starts: list[int]
    slack: list[float] | None
    waves: int
    classes: int
    pages: int
    top: int
    calibration: Calibration
    estimate: Callable[[Matrix, Matrix, Evidence, Vector], Top] | None = None  # as `of_new_rows`
    kept: int = KEPT  # of each stored row's scores


class NewIds(NamedTuple):
    """Those of a partition's NewPoints."""

    id: pa.Array


class Homes(NamedTuple):
    """How many new rows lie in each shard's region."""

    rows: Vector


class Known(NamedTuple):
    """A shard's vertices: their best classes, their novelty, their σ, and how far each reaches."""

    order: Matrix
    scores: Matrix
    novelty: Vector | None
    sigma: Vector
    reach: Vector
    is_reached: Vector | None


class Votes(NamedTuple):
    """Weighted scores for the receiver's rows, and the rows that some stored point reaches."""

    row: Vector
    label: Vector
    vote: Vector
    reached: Vector


class NoveltyVotes(NamedTuple):
    """For some of the receiver's rows: the sum of weights, and of weighted log odds of novelty."""

    row: Vector
    weight: Vector
    vote: Vector


def working_bytes(voters: Voters, stats: InputStats) -> int:
    """About how much memory the whole of `predict` takes in one process."""
    stored = voters.starts[-1] * (2 * stats.row_bytes + 30 * min(voters.classes, voters.kept))
    return stored + knn.working_bytes(stats, 4 * voters.settings.neighbors)


def predict(
    voters: Voters, stats: InputStats, partitions: int, runtime: Runtime, messages: Messages
) -> tuple[Messages, None]:
    """From a scan and a run's stored messages to Tops whose keys are ids, dealt by their hash."""
    k, shards = voters.settings.neighbors, len(voters.starts) - 1
    shard_map = ShardMap.read(runtime.collect(messages.only(Landmarks)))
    scanned = messages.only(Scanned, Invalid)
    lanes = _lanes(runtime, shard_map, shards, stats, shard_rows(runtime, stats, k), scanned)
    slacks = voters.slack or [np.inf, np.inf]
    search = Search(
        shard_map, np.array(voters.starts), k, slacks[0], slacks[1], voters.waves, lanes
    )

    new = runtime.map(partial(_deal, search), scanned)
    new, reports = runtime.save(runtime.step(_gather, search.partitions, new), "new")
    points.refuse_repeats(reports)
    by_shard = runtime.step(partial(_to_shards, voters), voters.pages, messages)
    stored = runtime.step(partial(_lend, search), shards, by_shard + messages.only(Points, Scale))
    stored, _ = runtime.save(stored, "lent")

    near = find_neighbours(runtime, search, stored.only(Points), new.only(NewPoints))
    votes = runtime.step(partial(_vote, voters), search.partitions, near + stored)
    tally = partial(_estimate if voters.estimate else _tally, voters, partitions)
    return runtime.step(tally, search.partitions, votes + new), None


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


def _to_shards(voters: Voters, inbox: Inbox[Top]) -> Sends[Top]:
    """A page's best classes, for the shards that hold its rows."""
    page = copies.as_given(inbox.one(Top).best(voters.kept), voters.calibration)
    return to_owners(voters.starts, page)


def _lend(search: Search, inbox: Inbox[Points | Top | Scale]) -> Sends[Points | Known]:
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
            partition, Known(top.order, top.scores, top.novelty, sigma, reach, top.is_reached)
        )


def _vote(voters: Voters, inbox: Inbox[Known | Near]) -> Sends[Votes | NoveltyVotes]:
    known = inbox.one(Known)
    count, width = known.order.shape
    cells = (known.scores.ravel(), known.order.ravel(), np.arange(count + 1) * width)
    scores = sparse.csr_array(cells, shape=(count, voters.classes))
    scores.check_format()  # the classes were stored, and SciPy's product checks no index
    for sender, near in inbox.by_sender(Near):
        rows, row = np.unique(near.row, return_inverse=True)
        weight = _weights(voters.settings.sigma, near, known.sigma[near.point])
        is_near = np.sqrt(near.d2) <= known.reach[near.point]
        if known.is_reached is not None:
            is_near &= known.is_reached[near.point]
            weight = np.maximum(weight * known.is_reached[near.point], LEAST_WEIGHT)
        W = sparse.csr_array((weight, (row, near.point)), shape=(len(rows), count))
        votes = (W @ scores).tocoo()
        reached = np.unique(near.row[is_near])
        yield send(sender, Votes(rows[votes.row], votes.col.astype(np.int16), votes.data, reached))
        if known.novelty is not None:
            yield send(sender, NoveltyVotes(rows, W.sum(axis=1), W @ known.novelty))


def _weights(sigma: float | None, near: Near, stored_sigma: Vector) -> Vector:
    if sigma:
        usual = weights.gaussian(near.d2, sigma)
    else:
        usual = weights.locally_scaled(near.d2, near.sigma, stored_sigma)
    closeness = near.d2 / np.maximum(near.sigma**2, np.finfo(float).tiny)
    return np.where(closeness < SAME, STORED / (closeness + 1e-12), usual)


def _tally(
    voters: Voters, partitions: int, inbox: Inbox[NewIds | Votes | NoveltyVotes]
) -> Sends[Top]:
    ids, votes = inbox.one(NewIds).id, inbox.joined(Votes)
    counted = np.isin(votes.row, votes.reached)
    cells = (votes.vote[counted], (votes.row[counted], votes.label[counted]))
    summed = sparse.csr_array(cells, shape=(len(ids), voters.classes))
    novelty = _novelty(inbox.joined(NoveltyVotes), len(ids)) if NoveltyVotes in inbox else None
    keep = max(voters.top or voters.classes, KEPT)
    for page in spans(len(ids), PAGE_SCORES // voters.classes):
        order, scores = best_first(shares(summed[page].toarray()), keep)
        top = Top(ids[page], order, scores, np.full(len(order), NONE, np.int16))
        top = top if novelty is None else top._replace(novelty=novelty[page])
        yield from keys.deal(top, ids[page], partitions)


def _estimate(
    voters: Voters, partitions: int, inbox: Inbox[NewIds | NewPoints | Votes | NoveltyVotes]
) -> Sends[Top]:
    assert voters.estimate
    ids, (X,), votes = inbox.one(NewIds).id, inbox.one(NewPoints), inbox.joined(Votes)
    summed = sparse.csr_array((votes.vote, (votes.row, votes.label)), (len(ids), voters.classes))
    weighed, is_reached = inbox.joined(NoveltyVotes), np.isin(np.arange(len(ids)), votes.reached)
    weight = np.bincount(weighed.row, weighed.weight, len(ids))
    remoteness = np.where(is_reached, _novelty(weighed, len(ids)), FARTHEST)
    for page in spans(len(ids), PAGE_SCORES // 8 // voters.classes):
        near = summed[page].toarray() / weight[page, None]
        evidence = Evidence({}, remoteness[page], is_reached[page])
        top = voters.estimate(X[page], near, evidence, weight[page] >= STORED)
        yield from keys.deal(top._replace(key=ids[page]), ids[page], partitions)


def _novelty(votes: NoveltyVotes, rows: int) -> Vector:
    weight = np.bincount(votes.row, votes.weight, rows)
    return np.bincount(votes.row, votes.vote, rows) / np.where(weight > 0, weight, 1)
