"""From values to Y's two columns and back: the value itself, and a warp of it that is less skewed.

The warp is Johnson's (1949) arcsinh((y − centre) / width). It is a line near the centre and a
logarithm far from it, on either side, so it suits prices, zeros and losses alike. Members estimate
both columns, and hidden labels decide between them.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector

QUANTILES = 2_000  # of the labels, that stand for them all
WIDTHS = 0.1, 0.2, 0.4, 0.8, 1.6, 10.0  # of the span of the middle 80%. The last is nearly a line
BEYOND = 0.1  # of the warped labels' range: how far outside it an estimate may lie
MOST_WILD = 5  # labels. More of a size vouch for one another


class Slips(NamedTuple):
    """Among `least` labels, one in so many is taken for a slip, if it lies so far from the rest."""

    ranges: float  # times the range of all the others
    least: int
    one_in: int


WILD, WILDER = Slips(8, least=8, one_in=60), Slips(100, least=5, one_in=10)


class Scale(NamedTuple):
    """In *units*, the labels run from 0 to 1. So do `centre` and `width`."""

    least: float
    span: float
    centre: float = 0.5
    width: float = WIDTHS[-1]

    @classmethod
    def of(cls, values: Vector, counts: Vector) -> "Scale":
        """The warp under which the labels are most nearly normal. The values ascend."""
        values, counts = values[counts > 0], counts[counts > 0]
        if len(values) < 2:
            return cls(float(values.sum()), 1.0)
        scale, some = cls(values[0], values[-1] - values[0]), min(counts.sum(), QUANTILES)
        places = np.searchsorted(np.cumsum(counts), np.linspace(1, counts.sum(), some).round())
        y = scale.units(values[places])
        middle = np.ptp(np.quantile(y, [0.1, 0.9])) or y.std()

        def cost(tried: Scale) -> float:
            return np.log(tried._warp(y).std()) + np.log(tried.slope(y)).mean()

        centres = np.quantile(y, [0, 0.5, 1])
        return min((cls(*scale[:2], c, w * middle) for c in centres for w in WIDTHS), key=cost)

    def units(self, values: Vector) -> Vector:
        return (values - self.least) / self.span

    def values(self, units: Matrix) -> Matrix:
        return self.least + self.span * units

    def columns(self, y: Vector) -> Matrix:
        """Y, from units."""
        low, high = self._warp(np.array([0.0, 1.0]))
        return np.c_[y, (self._warp(y) - low) / (high - low)]

    def unwarped(self, warped: Vector, error: float) -> Vector:
        """In units: the mean, if the second column is estimated with this normal error."""
        low, high = self._warp(np.array([0.0, 1.0]))
        z = low + (high - low) * warped.astype(float).clip(-BEYOND, 1 + BEYOND)
        return self.centre + self.width * np.sinh(z) * np.exp(((high - low) * error) ** 2 / 2)

    def slope(self, y: Vector) -> Vector:
        """Of the value against its warp. Errors grow with it, where the warp suits."""
        return np.hypot(self.width, y - self.centre)

    def _warp(self, y: Vector) -> Vector:
        return np.arcsinh((y - self.centre) / self.width)


def wild(values: Vector, counts: Vector) -> Vector:
    """Flags the few labels that lie far beyond all the others. The values ascend."""
    return _far_out(values, counts, WILD) | _far_out(values, counts, WILDER)


def _far_out(values: Vector, counts: Vector, slips: Slips) -> Vector:
    found, total = np.zeros(len(values), bool), counts.sum()
    if total < slips.least:
        return found
    middle = values[np.searchsorted(np.cumsum(counts), total / 2)]
    order = np.flatnonzero(counts)[np.argsort(-np.abs(values[counts > 0] - middle), kind="stable")]
    allowed = min(ceil(total / slips.one_in), MOST_WILD)
    most = np.searchsorted(np.cumsum(counts[order]), allowed + 1)
    for count in range(1, most + 1):
        span = np.ptp(values[order[count:]])
        found[order[:count]] |= 0 < slips.ranges * span < abs(values[order[count - 1]] - middle)
    return found
