"""Deal points into shards: regions of the space that one task can hold and index.

Landmarks are the centres of cells cut from a sample. Each belongs to a shard, and a point goes
to the shard of its nearest landmark. A vertex is a point, which its copies and near-copies share.
Vertices are numbered shard by shard, and within a shard cell by cell.

Nothing here depends on the order or the partitioning of the input, or on the cluster.
"""

from collections.abc import Iterator
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.graph import points, scaling
from sslspark.graph.points import InputStats, Invalid, Scanned
from sslspark.maths import cells, clumps
from sslspark.maths.arrays import Matrix, Vector, distinct_rows, groups
from sslspark.maths.distances import nearest
from sslspark.maths.landmarks import Tree
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Message, send, take, to_driver
from sslspark.settings import GraphSettings
from sslspark.store.format import Landmarks, Scaling

SHARD_ROWS = 2**17
SHARD_PAIRS = 2**22
ONE_SHARD_ROWS = 4_096
LANDMARKS_PER_SHARD = 8
SAMPLE_PER_LANDMARK = 64
KEYS = 2.0**63


class ShardMap:
    """Which shard each region of the space belongs to."""

    def __init__(self, landmarks: Matrix, shard: Vector) -> None:
        self.landmarks, self.shard, self.tree = landmarks, shard, Tree(landmarks)

    @classmethod
    def read(cls, inbox: Inbox) -> "ShardMap":
        return cls(*inbox.joined(Landmarks))

    def of_shard(self, shard: int) -> Landmarks:
        return take(Landmarks(self.landmarks, self.shard), self.shard == shard)

    def home(self, X: Matrix) -> Vector:
        return self.shard[self.tree.nearest(X, 1).col]

    def distance(self, X: Matrix, shard: int) -> Vector:
        """The squared distance from each point to a shard's nearest landmark."""
        return nearest(X, self.of_shard(shard).landmarks, 1).at(0).d2

    def visits(self, X: Matrix, home: int, margin: Vector) -> Iterator[tuple[int, Vector]]:
        """Each other shard, with the points for which it is within `margin` of being nearest."""
        away = np.unique(self.shard[self.shard != home])
        if np.isinf(margin).all():
            yield from ((shard, np.arange(len(X))) for shard in away if len(X))
        elif len(away):
            near = self.tree.within(X, self.distance(X, home) + margin)
            for shard, these in groups(self.shard[near.col]):
                if shard != home:
                    yield shard, np.flatnonzero(np.bincount(near.row[these]))


class Sample(NamedTuple):
    X: Matrix


class Spreads(NamedTuple):
    """A Scaling, on its way to the driver."""

    centre: Vector
    spread: Vector


class Jump(NamedTuple):
    radius: float


class Survey(NamedTuple):
    """What a sample tells of all the rows."""

    shard_map: ShardMap
    scaling: Scaling | None
    jump: float  # the radius of clumps that are common enough to show in the sample, or 0


class Dealt(NamedTuple):
    """Rows on their way to their shard. Row i is at `X[point[i]]`, so copies cannot flood it."""

    id: pa.Array
    fingerprint: Vector
    point: Vector
    X: Matrix
    former: Vector | None = None  # as in Members

    @classmethod
    def of(cls, rows: Scanned) -> "Dealt":
        first, copy_of = distinct_rows(rows.X)
        return cls(rows.id, rows.fingerprint, first[copy_of], rows.X)


def shard_rows(runtime: Runtime, stats: InputStats, k: int) -> int:
    return min(SHARD_ROWS, SHARD_PAIRS // k, runtime.partition_bytes // stats.row_bytes)


def shard_count(runtime: Runtime, stats: InputStats, k: int) -> int:
    """An even number, so that no core idles on the commonest machines."""
    rows = shard_rows(runtime, stats, k)
    return 1 if stats.valid < min(ONE_SHARD_ROWS, rows) else 2 * ceil(stats.valid / rows / 2)


def survey(
    runtime: Runtime, scanned: Messages, stats: InputStats, settings: GraphSettings, shards: int
) -> Survey:
    """Draw a sample, and in the same pass refuse repeated ids."""
    work = partial(_deal_sample, stats.dimensions, shards, sample_share(runtime, stats, shards))
    return surveyed(runtime, runtime.map(work, scanned), stats, settings, shards)


def sample_share(runtime: Runtime, stats: InputStats, shards: int) -> float:
    return min(_wanted(shards), 2 * runtime.partition_bytes // stats.row_bytes) / stats.valid


def _wanted(shards: int) -> int:
    return max(ONE_SHARD_ROWS, shards * LANDMARKS_PER_SHARD * SAMPLE_PER_LANDMARK)


def surveyed(
    runtime: Runtime, sample: Messages, stats: InputStats, settings: GraphSettings, shards: int
) -> Survey:
    drawn = sample_share(runtime, stats, shards) * stats.valid / _wanted(shards)
    work = partial(_survey, settings, shards, max(2, round(SAMPLE_PER_LANDMARK * drawn)))
    reports = runtime.collect(runtime.step(work, shards, sample))
    points.refuse_repeats(reports)
    scalings = (Scaling(*(field.tolist() for field in each)) for each in reports.all(Spreads))
    return Survey(ShardMap.read(reports), next(scalings, None), reports.one(Jump).radius)


def _deal_sample(dimensions: int, shards: int, share: float, inbox: Inbox) -> Iterator[Message]:
    rows = points.checked(inbox, dimensions)
    yield from points.deal_ids(rows.id, shards)
    if isinstance(rows, Scanned):
        yield send(0, Sample(rows.X[rows.key <= share * KEYS]))


def _survey(
    settings: GraphSettings, shards: int, cell_size: int, inbox: Inbox
) -> Iterator[Message]:
    yield from points.repeated_id(inbox)
    if Sample in inbox:
        X = inbox.joined(Sample).X
        X = X[distinct_rows(X)[0]]
        if chosen := scaling.choose(X, settings):
            X = scaling.scaled(X, chosen, settings.metric == "cosine")
            yield to_driver(Spreads(np.array(chosen.centre), np.array(chosen.spread)))
        yield to_driver(Jump(clumps.sample_jump(X) if shards > 1 else 0.0))
        members = cells.cut(X, cell_size if shards > 1 else len(X), least=1)
        landmarks = cells.centres(X, members)
        shard = cells.bisect(landmarks, np.array([len(rows) for rows in members]), shards)
        yield to_driver(Landmarks(landmarks, shard))


def deal_points(survey: Survey, cosine: bool, shards: int, inbox: Inbox) -> Iterator[Message]:
    """Send each point to its shard, and each invalid row to any."""
    rows = points.checked(inbox, survey.shard_map.landmarks.shape[1])
    if isinstance(rows, Invalid):
        yield from keys.deal(rows, rows.id, shards)
        return
    rows = rows._replace(X=scaling.scaled(rows.X, survey.scaling, cosine))
    yield from deal(survey.shard_map, Dealt.of(rows))


def deal(shard_map: ShardMap, rows: Dealt) -> Iterator[Message]:
    for shard, these in groups(shard_map.home(rows.X)[rows.point]):
        own = take(rows._replace(X=None), these)  # type: ignore[arg-type]
        kept, point = np.unique(own.point, return_inverse=True)
        yield send(shard, own._replace(point=point, X=rows.X[kept]))
