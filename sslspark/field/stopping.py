"""When a solve stops, from the largest change that any row made in each round."""

import logging
from math import ceil

import numpy as np

from sslspark.errors import NotConverged
from sslspark.field.problem import Method

log = logging.getLogger(__name__)

STRIDE = 8  # rounds in one Spark action, after which the state is saved
STALLED = 0.5  # of the least change so far, which some rounds failed to get under
ARRIVED = 0.1  # a larger change may only mean that labels are still on their way
SUM_TOLERANCE = 100  # how far out of its range, in units of the tolerance, a row may sum


def stride(changes: list[float], tolerance: float) -> int:
    """Shorter where the change, falling as it has been, will soon meet the tolerance."""
    if len(changes) <= STRIDE or not 0 < changes[-1] < changes[-1 - STRIDE]:
        return STRIDE
    rate = np.log(changes[-1 - STRIDE] / changes[-1]) / STRIDE
    return min(STRIDE, 1 + ceil(np.log(changes[-1] / tolerance) / rate))


def stalled_rounds(changes: list[float], patience: int) -> int:
    """For how many rounds the last `patience` have brought the change no lower than before."""
    arrived = np.flatnonzero(np.array(changes) >= ARRIVED).max(initial=-1) + 1
    least = np.minimum.accumulate(changes[arrived:])
    earlier, later = least[:-patience], least[patience:]
    stalled = later > STALLED * earlier
    return len(stalled) - int(np.flatnonzero(~stalled).max(initial=-1)) - 1


def settled(changes: list[float], tolerance: float) -> bool:
    if not np.isfinite(changes).all():
        raise NotConverged(
            f"scores must stay finite, but by round {len(changes):,} some are not. The edges' "
            "weights differ by too many orders of magnitude: drop the faintest, or raise --sigma."
        )
    return bool(changes) and changes[-1] <= tolerance


def failure(changes: list[float], method: Method) -> NotConverged:
    """For a solve that has stopped without settling."""
    tolerance, patience = method.tolerance, method.patience
    advice = "Raise --max-rounds, or --tol."
    if stalls := stalled_rounds(changes, patience):
        advice = (
            f"It has not halved in {stalls + patience:,} rounds, so more are unlikely to help. "
            f"Raise --tol to {3 * min(changes):.0e}, or use spreading with a lower --alpha."
        )
    return NotConverged(
        f"the solve must bring every row's change under {tolerance:g}, but after "
        f"{len(changes):,} rounds the largest is {changes[-1]:.2g}. {advice}"
    )


def log_rounds(changes: list[float], done: int, tolerance: float) -> None:
    """A line for each round after the first `done`. The change falls about geometrically."""
    for number, change in enumerate(changes[done:], done + 1):
        progress = np.log(max(change, tolerance)) / np.log(tolerance)
        log.debug("round %d: change %.2g", number, change, extra={"progress": float(progress)})
