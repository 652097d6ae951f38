"""Find clumps of near-copies among distinct points, so that each can count as one point.

Two tests give a radius within which points are copies:

    jump    many points have neighbours within the radius, and then none for 30 times as far
    grain   the radius is far under the usual distance to the tenth neighbour

A group within such a radius is a clump if it is compact and has room around it, which no part of a
dense region has, and if it lies among the other points, which a cluster of its own does not.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sslspark.maths.arrays import Matrix, Vector, spans, unique
from sslspark.maths.distances import Pairs, best, separation, squared_distances
from sslspark.maths.index import Index

PROBES, REFERENCES = 128, 1_024  # each probe is measured against its cell and the references
REFERENCES_AT_ONCE = 256  # each is copied twice, and may be 128 KB
USUAL = 10  # the neighbour whose distance is the data's own unit
RESOLUTION = 1e-6  # of the distances across the data. Less is not told from 0

JUMP = 30
VOLUME, WIDTH = 1e-8, 1e-5  # of the data's: a clump is under one of them, as a town on a map is not
CLUMPED_SHARE, STRAY_SHARE = 0.05, 0.1  # of the probes: at least below a jump, and at most in it
LEAST_CLUMPS = 32  # fewer tight groups than this are the data's clusters

GRAIN = 1 / 6  # of the usual distance, at most
CHANCE = 1e-6  # that one of a point's neighbours lies within the grain by accident
LOOSE_ROWS, FINE = 4, 1 / 8  # fewer rows do no harm, so they must lie within this part of it

SKETCH, SKETCH_ERROR = 24, 1.5  # a distance in so many random directions is rarely off by more
NEARBY = 16  # the neighbours that a group looks at
EXTENT = 1.5  # of a clump about its first point, in radii
APART = 3  # how much farther than its neighbour's own neighbours a cluster lies


class Clumped(NamedTuple):
    """An index with one point for each clump."""

    points: Index
    place: Vector  # where each of the points before merging is now
    radius: Vector  # for each point, how far off more of its copies may lie, or 0 if none will


def merge(
    index: Index, rows: Vector, k: int, jump: float = 0, new: Vector | None = None
) -> Clumped:
    """Each point already stands for so many `rows`, and a cell needs k points.

    `jump` is a radius known from a wider sample. With `new`, only clumps that have one of those
    points are sought.
    """
    count = len(rows)
    merged = Clumped(index, np.arange(count), np.zeros(count))
    suspects = np.ones(count, bool) if new is None else new
    profile = _profile(index)
    if jump := max(jump, _jump_radius(index, profile)):
        merged = _merged(merged, rows, suspects, k, jump, 2)
        profile = _profile(merged.points)
    if grain := min(_grain(profile), GRAIN * _size(merged.points)):
        asked = unique(merged.place[suspects])
        close = _sketch(merged.points).first_within(asked, SKETCH_ERROR * grain)
        suspects = np.isin(merged.place, np.r_[close.row, close.col])
        for radius, least in (FINE * grain, 2), (grain, LOOSE_ROWS):
            finer = _merged(merged, rows, suspects, k, radius, least)
            merged = merged if _loses_the_data(merged, finer) else finer
    if new is not None or _is_common(count - len(merged.radius), count):
        lone = merged.place if new is None else merged.place[new]
        merged.radius[lone] = np.maximum(merged.radius[lone], max(jump, FINE * grain))
    return merged


def sample_jump(X: Matrix) -> float:
    """The radius of a sample's clumps, if they are so common that a jump shows them. Or else 0."""
    index, _ = Index.build(X, USUAL)
    radius, each = _jump_radius(index, _profile(index)), np.ones(len(X), bool)
    whole = Clumped(index, np.arange(len(X)), np.zeros(len(X)))
    left = len(_merged(whole, each, each, USUAL, radius, 2).radius) if radius else len(X)
    return radius if _is_common(len(X) - left, len(X)) else 0.0


def _loses_the_data(before: Clumped, after: Clumped) -> bool:
    """Whether the groups are a handful, or one of them is most of the points."""
    points, left = len(before.radius), len(after.radius)
    if left == points:
        return False
    sizes = np.bincount(after.place[np.unique(before.place, return_index=True)[1]])
    return left < min(LEAST_CLUMPS, points / 2) or sizes.max() > points / 2


def _is_common(copies: int, points: int) -> bool:
    """Then even a lone point may be half of a pair that a border has parted."""
    return copies >= 0.01 * points


# The radii


def _evenly(count: int, most: int) -> Vector:
    return np.unique(np.linspace(0, count - 1, most).astype(int))


def _profile(index: Index) -> Matrix:
    """Each probe's distances to other points, ascending, and then infinity."""
    X = index.points
    probes, references = _evenly(len(X), PROBES), _evenly(len(X), REFERENCES)
    d2 = np.full((len(probes), np.diff(index.starts).max() + len(references)), np.inf)
    for span in spans(len(references), REFERENCES_AT_ONCE):
        d2[:, span] = squared_distances(X[probes], X[references[span]])
    floor = RESOLUTION**2 * np.median(d2[:, : len(references)].mean(axis=1))
    cell, own = index.cell_of(probes), index.cellmates(probes)
    d2[:, : len(references)][cell[:, None] == index.cell_of(references)] = np.inf
    d2[own.row, len(references) + own.col - index.starts[cell[own.row]]] = own.d2
    return np.sqrt(np.maximum(np.sort(d2), max(floor, np.finfo(float).tiny)))


def _size(index: Index) -> float:
    """The length of the shorter rows. Copies differ by little beside it."""
    X = index.points[_evenly(len(index.points), PROBES)]
    return float(np.quantile(np.linalg.norm(X.astype(np.float64), axis=1), STRAY_SHARE))


def _jump_radius(index: Index, profile: Matrix) -> float:
    """The largest radius that many probes have a neighbour within, and then none for a long way."""
    X = index.points[_evenly(len(index.points), REFERENCES)]
    if len(X) <= LEAST_CLUMPS:
        return 0.0
    width = np.median(np.where(np.isfinite(profile), profile, 0).max(axis=1))
    most = min(_size(index) / JUMP, width / JUMP, width * max(WIDTH, VOLUME ** (1 / X.shape[1])))
    least = np.quantile(profile[:, 0], CLUMPED_SHARE)
    octaves = np.log2(most / least or 1)
    for radius in least * 2 ** np.arange(0, octaves, 0.5)[::-1]:
        in_jump = ((profile > radius) & (profile < JUMP * radius)).any(axis=1)
        if in_jump.mean() <= STRAY_SHARE:
            inner = np.quantile(np.where(profile <= radius, profile, 0).max(axis=1), 0.99)
            radius = 2 * min(radius, inner)
            first = (squared_distances(X, X) <= radius**2).argmax(axis=1)
            if len(np.unique(first)) >= LEAST_CLUMPS:
                return float(radius)
    return 0.0


def _grain(profile: Matrix) -> float:
    """The fewer dimensions the data fills, the likelier distinct points are to lie close.

    Doubling the number of neighbours multiplies their distance by 2^(1 / dimensions).
    """
    usual = min(USUAL, int(np.isfinite(profile).sum(axis=1).min()) // 2)
    if not usual:
        return 0.0
    near, farther = profile[:, usual - 1], profile[:, 2 * usual - 1]
    # The upper quartile lets most rows be in clumps. If all are in groups, those are the data.
    in_small_groups = 2 * profile[:, min(usual, LOOSE_ROWS - 1) - 1]
    distance = min(np.quantile(near, 0.75), np.quantile(in_small_groups, 0.9))
    dimensions = 1 / max(np.median(np.log2(farther / near)[near > GRAIN * distance]), 1e-3)
    return float(distance * min(GRAIN, CHANCE ** (1 / dimensions)))


# The clumps within a radius


def _merged(
    before: Clumped, rows: Vector, suspects: Vector, k: int, radius: float, least: int
) -> Clumped:
    """`rows` and `suspects` are for the points before any merging."""
    index, weight = before.points, np.zeros(len(before.radius))
    np.maximum.at(weight, before.place, rows.astype(float))  # closer copies count once
    leader = _leaders(index, weight, unique(before.place[suspects]), radius, least)
    is_leader = leader == np.arange(len(leader))
    if is_leader.all():
        return before
    index, kept = index.only(np.flatnonzero(is_leader), k)
    place = np.empty(len(leader), np.int64)
    place[kept] = np.arange(len(kept))
    radii = before.radius[kept]
    radii[place[leader[~is_leader]]] = radius
    return Clumped(index, place[leader][before.place], radii)


def _leaders(index: Index, weight: Vector, suspects: Vector, radius: float, least: int) -> Vector:
    """For each point, the first of its clump. A clump has `least` rows or more."""
    X, each = index.points, np.arange(len(weight))
    inside = index.first_within(suspects, radius)
    if not len(inside.row):
        return each
    head = _components(inside, len(X))

    # Join the groups that cells have cut, and weigh what lies close around each.
    heads = np.flatnonzero(head == each)
    is_common = _is_common(len(X) - len(heads), len(X))
    near = _nearby(index, heads if is_common else unique(head[inside.row]), radius, head == each)
    leader = _components(near.where(near.d2 <= radius**2), len(X))[head]
    around = near.where((near.d2 <= (2 * radius) ** 2) & (leader[near.row] != leader[near.col]))
    crowd = np.bincount(around.row, np.bincount(head, weight, len(X))[around.col], len(X))

    size, followers = np.bincount(leader, weight, len(X)), np.flatnonzero(leader != each)
    is_clump = size >= least
    is_clump[leader[crowd > size[leader] / 2]] = False
    strays = separation(X, X, followers, leader[followers]) > (EXTENT * radius) ** 2
    is_clump[leader[followers[strays]]] = False
    leader = np.where(is_clump[leader], leader, each)
    return np.where(np.isin(leader, _clusters(index, leader)), each, leader)


def _clusters(index: Index, leader: Vector) -> Vector:
    """The leaders of groups that are large enough to be islands, and lie apart from all else."""
    sizes = np.bincount(leader)
    leaders = np.flatnonzero(sizes)
    if len(leaders) <= NEARBY or sizes.max() <= USUAL:
        return leaders[:0]
    index, leaders = Index.build(index.points, NEARBY + 1, leaders)
    closest = best([_nearby(index, np.flatnonzero(sizes[leaders] > USUAL), 0)], 1)
    theirs = best([_nearby(index, unique(closest.col), 0)], USUAL)
    usual = theirs.bounds(len(leaders), USUAL)[closest.col]
    return leaders[closest.row[closest.d2 > APART**2 * usual]]


def _sketch(index: Index) -> Index:
    """The same cells, in few enough dimensions to rule most points out cheaply."""
    X = index.points
    if X.shape[1] <= SKETCH:
        return index
    directions = np.random.RandomState(0).standard_normal((X.shape[1], SKETCH)) / SKETCH**0.5
    return index._replace(points=X @ directions.astype(X.dtype))


def _nearby(index: Index, askers: Vector, radius: float, among: Vector | None = None) -> Pairs:
    """Some points' nearest others, from their own cells and those just beside."""
    found = index.close_to(index.points[askers], radius, NEARBY + 1, among)
    pairs = found._replace(row=askers[found.row])
    return pairs.where(pairs.row != pairs.col)


def _components(pairs: Pairs, count: int) -> Vector:
    """For each point, the first of those that these pairs connect it with."""
    links = sparse.coo_array((np.ones(len(pairs.row)), (pairs.row, pairs.col)), (count, count))
    component = sparse.csgraph.connected_components(links, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]
