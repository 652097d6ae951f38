"""Two solvers for G = gain · P G + B, each written as one round on one block of rows.

A round takes the block's state and what the other blocks sent after the round before: their
`shared` rows that this block's edges point to (the halo), and the total of all blocks' `sums`.
So a round needs a single exchange, and a lone block is simply one with an empty halo.

Both stop on the same rule: in every row, the change that the plain update would make is small
beside the row itself. Scores fall off geometrically with distance from a label, so a small
residual overall would say nothing about far rows.
"""

from typing import Any, NamedTuple

import numpy as np

from sslspark.maths.arrays import Matrix, Vector
from sslspark.maths.kernels import aligned
from sslspark.maths.methods import System
from sslspark.maths.product import Sparse, product, relax

EASING_ROUNDS, EASED = 13, 0.9


class State(NamedTuple):
    """The solution so far, and what its solver carries from one round to the next."""

    G: Matrix
    before: Any = None  # Chebyshev's
    omega: float = 2.0
    w: Any = None  # the rest are those of conjugate gradients
    r: Any = None
    p: Any = None
    s: Any = None
    rr: Any = None
    step: Any = None
    easing: int = 0  # rounds of that to go


class Transitions(NamedTuple):
    """A block's rows of P, over the columns [own vertices | halo], and its own degrees."""

    P: Sparse
    degree: Vector


class Round(NamedTuple):
    state: State
    shared: Matrix
    sums: Matrix
    change: float


def floor(dtype: np.dtype) -> float:
    """A row whose scores sum to less has lost digits to underflow, and counts as unreached."""
    return 1e-30 if dtype == np.float32 else 1e-280


def row_sums(G: Matrix) -> Vector:
    return G @ np.ones(G.shape[1], G.dtype)  # much faster than sum(axis=1) on narrow matrices


def change(R: Matrix, G: Matrix) -> float:
    """max_i ‖R_i‖₁ / ‖G_i‖₁, and 1 while labels are still arriving at new rows."""
    moved, size = row_sums(np.abs(R)), row_sums(np.abs(G))
    with np.errstate(invalid="ignore"):  # a NaN is passed on, and the caller stops
        return float(np.max(moved / np.maximum(np.maximum(size, moved), floor(G.dtype)), initial=0))


def shortfall(G: Matrix, least: float, most: float) -> float:
    """How far out of range a reached row sums. Behind a weak edge, `change` cannot show this."""
    total = row_sums(G)
    total = total[np.abs(total) > floor(G.dtype)]
    return float(np.abs(total - np.clip(total, least, most)).max(initial=0))


def first_round(system: System, size: int, dtype: Any) -> Round:
    return at_rest(State(system.first_guess(size, np.dtype(dtype))))


def at_rest(state: State) -> Round:
    """What a block shares if it takes no round."""
    return Round(state, state.G, np.zeros((2, state.G.shape[1])), 1.0)


def own_rows(rows: Transitions, system: System, size: int) -> tuple[Transitions, System]:
    """The equations of the first `size` rows. Any ghosts, which follow them, join the halo."""
    if len(rows.P.indptr) == size + 1:
        return rows, system
    own = slice(np.count_nonzero(system.rows < size))
    system = System(system.gain, system.rows[own], system.row_gain[own], system.B[own])
    return rows._replace(P=rows.P._replace(indptr=rows.P.indptr[: size + 1])), system


def with_momentum(
    rows: Transitions, system: System, state: State, ghosts: Matrix, halo: Matrix, count: int
) -> list[Round]:
    """One round, or two that need only one exchange (the matrix powers of Demmel et al. 2008).

    The *ghosts* are all the other blocks' rows that this one's edges point to. It has their
    equations too, and so can work out for itself what they would have sent after the first round.
    """
    if count < 1:
        return []
    size = len(state.G)
    if len(ghosts):
        state = state._replace(G=np.concatenate([state.G, ghosts]))
    first = (easing if state.easing else chebyshev)(rows, system, state, halo)
    G, before = first.state.G, first.state.before
    state = first.state._replace(G=G[:size])
    if count == 1:
        return [first._replace(state=state)]

    state = state._replace(before=None if before is None else before[:size])
    solver = easing if state.easing else chebyshev
    second = solver(*own_rows(rows, system, size), state, G[size:])
    if second.state.before is not None:  # the next round needs that of the ghosts too
        second = second._replace(state=second.state._replace(before=G))
    return [first, second]


def chebyshev(
    rows: Transitions, system: System, state: State, halo: Matrix, ease: float = 1
) -> Round:
    """The plain update with momentum, for a gain α < 1 (Golub and Varga 1961).

        G⁺ = ω (αPG + B) + (1−ω) G⁻        ω ← 1 / (1 − α²ω/4), from ω = 2

    P's eigenvalues lie in [−1, 1], which fixes the weights ω: no sums across blocks are needed.
    G⁺ is written over G⁻.
    """
    G, before = state.G, state.before
    omega = 1.0 if before is None else 1 / (1 - (ease * system.gain) ** 2 * float(state.omega) / 4)
    following = aligned(G.shape, G.dtype) if before is None else np.require(before, G.dtype, ["W"])
    moved = relax(rows.P, system, G, halo, omega, following, floor(G.dtype))
    state = State(following, G, 2.0 if before is None else omega)
    return at_rest(state)._replace(change=moved)


def easing(rows: Transitions, system: System, state: State, halo: Matrix) -> Round:
    """The first rounds from stored scores, which are wrong mostly in spots.

    Full momentum would send those out as waves. So rows with no scores first take their
    neighbours', and then the momentum is that for a lower gain.
    """
    result = chebyshev(rows, system, state, halo, EASED)
    is_first, left = state.easing == EASING_ROUNDS, int(state.easing) - 1
    if is_first:
        np.copyto(result.shared, state.G, where=row_sums(state.G)[:, None] != 0)
    following = State(result.shared) if is_first or not left else result.state
    return result._replace(state=following._replace(easing=left))


def rough(rows: Transitions, system: System, rounds: int) -> Matrix:
    """G after some rounds with momentum, on a whole graph."""
    state = first_round(system, len(rows.degree), rows.P.data.dtype).state
    for _ in range(rounds):
        state = chebyshev(rows, system, state, state.G[:0]).state
    return state.G


def rounds_to_gain(alpha: float, factor: float) -> int:
    """How many rounds with momentum divide the error by `factor`."""
    return int(np.ceil(np.log(factor) / np.arccosh(1 / alpha)))


def conjugate_gradients(
    rows: Transitions, system: System, state: State, halo: Matrix, sums: Matrix
) -> Round:
    """Conjugate gradients on A = I − gain · P, a column at a time, in float64.

    This is the single-reduction form of Chronopoulos and Gear (1989), with residual r, direction
    p, w = Ar and s = Ap. A block also updates r and s on its halo, so that the halo of w and the
    inner products travel in the same exchange.
    """
    G, size = state.G, len(rows.degree)
    if state.w is None:  # the halo is that of the first guess
        w = system.update(product(rows.P, G, halo)) - G
        return Round(State(G, w=w), w, sums, change(w, G))

    w = np.concatenate([state.w, halo])
    if state.r is None:  # what was shared is the first residual
        r, p, s = w, np.zeros_like(G), np.zeros_like(w)
        rr = step = np.zeros(G.shape[1])
    else:
        rr, rw = sums
        beta = _ratio(rr, state.rr)
        step = _ratio(rr, rw - beta * _ratio(rr, state.step))
        p = state.r[:size] + beta * state.p
        s = w + beta * state.s
        G, r = G + step * p, state.r - step * s

    own = r[:size]
    w = own - system.scale(product(rows.P, own, r[size:]))
    sums = np.array([system.inner(rows.degree, own, own), system.inner(rows.degree, own, w)])
    state = State(G, w=w, r=r, p=p, s=s, rr=rr, step=step)
    return Round(state, w, sums, change(own, G))


def _ratio(top: Vector, bottom: Vector) -> Vector:
    """A column that is already solved has 0 / 0, and must stay where it is."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
