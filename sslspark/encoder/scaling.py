"""Put numbers that came in different units on one scale, for features that are only numbers.

It is read off the sample that the graph draws for its shards, so it costs no pass over the rows.
"""

from collections.abc import Iterator

import numpy as np

from sslspark.inputs.vectors import without_negative_zero
from sslspark.maths.arrays import Matrix, Vector, scramble, spans
from sslspark.settings import GraphSettings
from sslspark.store.format import Scaling

SAMPLE_ROWS = 2_048  # a spread is then known to a few percent
COLUMNS_AT_ONCE = 256  # each is copied several times, in float64
OUTLIER_DEPARTURES = 10  # about seven standard deviations of a normal column, which is never cut
OUTLIER_SHARE = 0.02  # at either end. More such values than this are part of the column
ROUNDING_STEPS = 8  # a column that varies by only so many steps of its floats is constant
QUARTILE_OF_GAPS = 0.45  # of the gaps between two draws from a standard normal
DROWNED = 5  # a column this much narrower than the mean has 4% of an even say in a distance
FEW_COLUMNS, FEW_SHARE = 8, 0.2  # pixels have idle borders, but more columns than this at work
IN_ORDER = 0.95  # the rank correlation of spread and position that marks principal components
FARTHEST = 1e15  # in spreads, so that a squared distance stays within float32


def choose(sample: Matrix, settings: GraphSettings) -> Scaling | None:
    """From distinct rows, in an order that depends only on their content."""
    if settings.scale == "none" or (settings.scale == "auto" and settings.sigma):
        return None
    shuffled = np.argsort(scramble(np.arange(len(sample))))[:SAMPLE_ROWS]
    columns = np.ascontiguousarray(sample[shuffled].T)
    found = zip(*map(centres_and_spreads, _few_at_once(columns)), strict=True)
    centre, spread = map(np.concatenate, found)
    varies = spread > ROUNDING_STEPS * np.finfo(sample.dtype).eps * np.abs(centre)
    if settings.scale == "auto" and not _units_differ(columns[varies], spread[varies]):
        return None
    if settings.metric == "cosine":  # moving the origin would change every angle
        centre, spread, varies = 0 * centre, np.hypot(centre, spread), varies | (centre != 0)
    spread = np.where(varies, spread, np.maximum(np.abs(centre), 1))
    return Scaling(centre.tolist(), spread.tolist())


def scaled(X: Matrix, scaling: Scaling | None, cosine: bool) -> Matrix:
    if scaling is None:
        return X
    with np.errstate(over="ignore"):
        moved = np.clip((X - np.array(scaling.centre)) / scaling.spread, -FARTHEST, FARTHEST)
    if cosine:
        moved /= np.linalg.norm(moved, axis=1, keepdims=True)
    return without_negative_zero(moved.astype(X.dtype))


def _few_at_once(columns: Matrix) -> Iterator[Matrix]:
    return (columns[span] for span in spans(len(columns), COLUMNS_AT_ONCE))


def centres_and_spreads(columns: Matrix) -> tuple[Vector, Vector]:
    """Each column's median, and its standard deviation with outliers pulled in.

    Rows that sit at the median are not counted, so a one-hot or mostly empty column is measured
    by the size of its entries, and a rare category is not blown up.
    """
    ordered, count = np.sort(columns), columns.shape[1]
    centre, tail = ordered[:, count // 2].astype(np.float64), int(OUTLIER_SHARE * count)
    departures = ordered - centre[:, None]
    reach = OUTLIER_DEPARTURES * _quantile_of_nonzero(np.abs(departures), 0.5)
    low, high = np.minimum(-reach, departures[:, tail]), np.maximum(reach, departures[:, ~tail])
    pulled_in = np.clip(departures, low[:, None], high[:, None])
    at_centre = np.count_nonzero(departures == 0, axis=1)
    return centre, pulled_in.std(axis=1) * np.sqrt(count / (count - at_centre + 1))


def _quantile_of_nonzero(sizes: Matrix, share: float) -> Vector:
    """For each row; 0 if it has only zeros."""
    nonzero = np.count_nonzero(sizes, axis=1)
    place = sizes.shape[1] - np.maximum(1, np.ceil((1 - share) * nonzero).astype(int))
    return np.sort(sizes)[np.arange(len(sizes)), place]


def _units_differ(columns: Matrix, spread: Vector) -> bool:
    """Whether a few wide columns drown a quarter or more of the rest."""
    count = len(spread)
    if count < 2:
        return False
    variance = (spread / spread.max()) ** 2
    at_work = variance.sum() ** 2 / (variance**2).sum()
    if at_work > max(FEW_COLUMNS, FEW_SHARE * count):
        return False

    # A column that is wide only because it parts two clusters has ordinary small gaps.
    gaps = (np.abs(np.diff(some.astype(np.float64))) for some in _few_at_once(columns))
    small_gap = np.concatenate([_quantile_of_nonzero(each, 0.25) for each in gaps])
    width = np.minimum(spread, small_gap / QUARTILE_OF_GAPS)
    ratio = np.hypot.reduce(width) / np.sqrt(count) / np.quantile(spread, 0.25, method="lower")
    ranks = np.argsort(np.argsort(spread))
    are_components = abs(np.corrcoef(ranks, np.arange(count))[0, 1]) > IN_ORDER
    return bool(ratio > (max(DROWNED, np.sqrt(count)) if are_components else DROWNED))
