"""Deal points into shards: regions of the space that one task can hold and index.

Landmarks are the centres of cells cut from a sample. Each belongs to a shard, and a point goes
to the shard of its nearest landmark. A vertex is a point, which its copies and near-copies share.
Vertices are numbered shard by shard, and within a shard cell by cell.

Nothing here depends on the order or the partitioning of the input, or on the cluster.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sslspark.encoder import scaling
from sslspark.graph import points
from sslspark.graph.points import Ids, InputStats, Invalid, Repeated, Scanned
from sslspark.maths import cells, clumps
from sslspark.maths.arrays import NONE, Matrix, Vector, groups, unique
from sslspark.maths.copies import distinct_rows
from sslspark.maths.distances import nearest
from sslspark.maths.landmarks import Tree
from sslspark.runtime import keys
from sslspark.runtime.base import Messages, Runtime
from sslspark.runtime.messages import Inbox, Sends, scatter, send, take, to_driver
from sslspark.settings import GraphSettings
from sslspark.store.format import Landmarks, Scaling

SHARD_ROWS = 2**17
SHARD_PAIRS = 2**22
ONE_SHARD_ROWS = 4_096
LANDMARKS_PER_SHARD = 8
SAMPLE_PER_LANDMARK = 64
THIN_SAMPLE = 1 / 4  # of that, under which shards come out uneven
LANDMARK_BYTES = 2**28  # every task gets all the landmarks, so past this a shard has fewer,
FEWEST_LANDMARKS = 2  # but this many


class ShardMap:
    """Which shard each region of the space belongs to."""

    def __init__(self, landmarks: Matrix, shard: Vector) -> None:
        self.landmarks, self.shard, self.tree = landmarks, shard, Tree(landmarks)

    @classmethod
    def read(cls, runtime: Runtime, reports: Inbox[Landmarks]) -> "ShardMap":
        """For this runtime's steps."""
        return runtime.share(cls(*reports.joined(Landmarks)))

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
                    yield shard, unique(near.row[these])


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


class Draw(NamedTuple):
    """A share of the rows: for one task, or for one in each of a first survey's regions."""

    share: float
    regions: Survey | None = None
    cosine: bool = False

    def sent(self, X: Matrix) -> Sends[Sample]:
        if not self.regions:
            yield send(0, Sample(X))
        elif len(X):
            X = scaling.scaled(X, self.regions.scaling, self.cosine)
            yield from scatter(self.regions.shard_map.home(X), Sample(X))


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

    def sample(draw: Draw) -> Messages:
        return runtime.map(partial(_deal_sample, stats.dimensions, shards, draw), scanned)

    return surveyed(runtime, sample, stats, settings, shards)


def _wanted(shards: int) -> int:
    return max(ONE_SHARD_ROWS, shards * LANDMARKS_PER_SHARD * SAMPLE_PER_LANDMARK)


def surveyed(
    runtime: Runtime,
    sample: Callable[[Draw], Messages],
    stats: InputStats,
    settings: GraphSettings,
    shards: int,
) -> Survey:
    """If one task can hold only a thin sample, it finds regions, and each has a task of its own."""
    wanted, room = _wanted(shards), 2 * runtime.partition_bytes // stats.row_bytes
    draw, enough = Draw(min(wanted, room) / stats.valid), THIN_SAMPLE * wanted
    if room >= enough or shards < 4:
        cell_size = max(2, round(SAMPLE_PER_LANDMARK * min(1, room / wanted)))
        return _first_survey(runtime, sample(draw), shards, settings, shards, cell_size)

    regions = min(ceil(2 * enough / room), shards // 2)  # half full, since they come out uneven
    cell_size = max(2, min(SAMPLE_PER_LANDMARK, room // (regions * LANDMARKS_PER_SHARD)))
    first = _first_survey(runtime, sample(draw), shards, settings, regions, cell_size)
    each = LANDMARK_BYTES / stats.row_bytes / shards
    landmarks = shards * np.clip(each, FEWEST_LANDMARKS, LANDMARKS_PER_SHARD)
    cell_size = max(2, round(min(enough, stats.valid) / landmarks))
    drawn = sample(Draw(enough / stats.valid, first, settings.metric == "cosine"))
    work = partial(_survey_region, shards * np.arange(regions + 1) // regions, cell_size)
    reports = runtime.collect(runtime.step(work, regions, drawn))
    return first._replace(shard_map=ShardMap.read(runtime, reports))


def _first_survey(
    runtime: Runtime,
    sample: Messages,
    partitions: int,
    settings: GraphSettings,
    parts: int,
    cell_size: int,
) -> Survey:
    work = partial(_survey, settings, parts, cell_size)
    reports = runtime.collect(runtime.step(work, partitions, sample))
    points.refuse_repeats(reports)
    scalings = (Scaling(*(field.tolist() for field in each)) for each in reports.all(Spreads))
    return Survey(ShardMap.read(runtime, reports), next(scalings, None), reports.one(Jump).radius)


def _deal_sample(
    dimensions: int, shards: int, draw: Draw, inbox: Inbox[Scanned | Invalid]
) -> Sends[Ids | Sample]:
    rows = points.checked(inbox, dimensions)
    if not draw.regions:
        yield from points.deal_ids(rows.id, shards)
    if isinstance(rows, Scanned):
        yield from draw.sent(rows.X[keys.in_sample(rows.key, draw.share)])


def _survey(
    settings: GraphSettings, shards: int, cell_size: int, inbox: Inbox[Ids | Sample]
) -> Sends[Repeated | Spreads | Jump | Landmarks]:
    yield from points.repeated_id(inbox)
    if Sample in inbox:
        X = inbox.joined(Sample).X
        X = X[distinct_rows(X)[0]]
        if chosen := scaling.choose(X, settings):
            X = scaling.scaled(X, chosen, settings.metric == "cosine")
            yield to_driver(Spreads(np.array(chosen.centre), np.array(chosen.spread)))
        yield to_driver(Jump(clumps.sample_jump(X) if shards > 1 else 0.0))
        yield to_driver(_landmarks(X, cell_size if shards > 1 else len(X), 0, shards))


def _survey_region(firsts: Vector, cell_size: int, inbox: Inbox[Sample]) -> Sends[Landmarks]:
    """Region i has the shards from `firsts[i]` to `firsts[i + 1]`."""
    X, (first, end) = inbox.joined(Sample).X, firsts[inbox.partition : inbox.partition + 2].tolist()
    yield to_driver(_landmarks(X[distinct_rows(X)[0]], cell_size, first, end))


def _landmarks(X: Matrix, cell_size: int, first: int, end: int) -> Landmarks:
    members = cells.cut(X, cell_size, least=1)
    landmarks = cells.centres(X, members)
    sizes = np.array([len(rows) for rows in members])
    return Landmarks(landmarks, first + cells.bisect(landmarks, sizes, end - first))


def deal_points(
    survey: Survey, cosine: bool, shards: int, inbox: Inbox[Scanned | Invalid]
) -> Sends[Dealt | Invalid]:
    """Send each point to its shard, and each invalid row to any."""
    rows = points.checked(inbox, survey.shard_map.landmarks.shape[1])
    if isinstance(rows, Invalid):
        yield from keys.deal(rows, rows.id, shards)
        return
    rows = rows._replace(X=scaling.scaled(rows.X, survey.scaling, cosine))
    yield from deal(survey.shard_map, Dealt.of(rows))


def deal(shard_map: ShardMap, rows: Dealt) -> Sends[Dealt]:
    """The rows are sorted once and then sliced, since pieces are as many as batches × shards."""
    X, home = rows.X, shard_map.home(rows.X)[rows.point]
    order = np.argsort(home.astype(np.int64) * len(X) + rows.point)
    rows = take(rows._replace(X=None), order)  # type: ignore[arg-type]
    is_first = np.diff(rows.point, prepend=NONE) != 0
    number = np.cumsum(is_first)
    for shard, these in groups(home[order]):
        own = take(rows, span := slice(these[0], these[-1] + 1))
        kept = X.take(own.point[is_first[span]], axis=0)
        yield send(shard, own._replace(point=number[span] - number[span.start], X=kept))
