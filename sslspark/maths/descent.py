"""The minimum of a smooth function within bounds, by projected L-BFGS (Kim, Sra and Dhillon 2010).

Every fit needs a few small minima. To import SciPy's optimisers takes several times as long as to
find them all, and no other core can help with that.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from sslspark.maths.arrays import Matrix, Vector

Cost: TypeAlias = Callable[[Vector], tuple[float, Vector]]  # with its gradient

SUFFICIENT = 1e-4  # of the fall that the gradient promises (Armijo's rule)
NEAR = 1e-3
HALVINGS = 30  # of a step, after which only rounding is left


def minimum(
    cost: Cost,
    start: Vector,
    low: Vector | float = -np.inf,
    high: Vector | float = np.inf,
    tolerance: float = 1e-9,
    steps: int = 300,
    memory: int = 12,
) -> Vector:
    """It stops once two steps in a row each gain less than `tolerance` of the cost, or of 1."""
    point = np.clip(start, low, high)
    (value, gradient), was_small = cost(point), False
    history: deque[tuple[Vector, Vector]] = deque(maxlen=memory)
    for _ in range(steps):
        # What is pressed against a bound, or all but, is put on it (Bertsekas 1982).
        near = min(NEAR, np.abs(np.clip(-gradient, low - point, high - point)).max())
        is_free = np.where(gradient > 0, point - low, high - point) > near
        moves = history if is_free.all() else ((s * is_free, y * is_free) for s, y in history)
        direction = _newton_step(gradient * is_free, moves) - near * np.sign(gradient) * ~is_free
        for length in 0.5 ** np.arange(HALVINGS):
            tried = np.clip(point + length * direction, low, high)
            lower, slope = cost(tried)
            if lower <= value + SUFFICIENT * min(gradient @ (tried - point), 0):
                break
        else:
            break
        history.append((tried - point, slope - gradient))
        is_small = value - lower <= tolerance * max(abs(value), 1)
        point, value, gradient = tried, lower, slope
        if is_small and was_small:
            break
        was_small = is_small
    return point


def _newton_step(gradient: Vector, moves: Iterable[tuple[Vector, Vector]]) -> Vector:
    """−H⁻¹ gradient, with H judged by moves s and the gradient's changes y (Nocedal 1980)."""
    curved = [(s, y, sy) for s, y in moves if (sy := s @ y) > 1e-12 * (y @ y)]
    if not curved:
        return -gradient / (np.linalg.norm(gradient) or 1)
    step, parts = -gradient, []
    for s, y, sy in reversed(curved):
        parts.append(s @ step / sy)
        step -= parts[-1] * y
    _, y, sy = curved[-1]
    step *= sy / (y @ y)
    for (s, y, sy), part in zip(curved, reversed(parts), strict=True):
        step += (part - y @ step / sy) * s
    return step


def non_negative_fit(A: Matrix, y: Vector) -> Vector:
    """The x ≥ 0 with the least ‖Ax − y‖."""
    unit = y @ y or 1.0
    gram, target = A.T @ A / unit, A.T @ y / unit

    def cost(x: Vector) -> tuple[float, Vector]:
        return x @ (gram @ x / 2 - target), gram @ x - target

    return minimum(cost, np.zeros(len(gram)), low=0, tolerance=1e-14)
