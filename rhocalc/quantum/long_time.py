"""The state that the initial configuration reaches in the long run, or its time average if it never settles.

Both are the projection of the initial state on the null space of the Lindbladian A, along its range. Only
multiples of A are ever added to the state, so each closed class and dark state keeps its right weight.
"""

import numpy as np
from attrs import frozen
from scipy.sparse.linalg import gcrotmk

from rhocalc.errors import RhoError
from rhocalc.quantum.modular import has_undamped_oscillation
from rhocalc.quantum.operators import Array, Operators, Sparse
from rhocalc.quantum.propagation import MAX_ROUNDING, TOLERANCE, Propagator, one_thread
from rhocalc.quantum.relaxation import Relaxation
from rhocalc.quantum.support import Support

MAX_PROVED = 5000  # entries of a density matrix whose oscillation can be proved in spite of jumps
_VISIBLE = 1e-7  # populations from this size up must be accurate


@frozen(eq=False)
class LongTime:
    """The long-run state, or its time average if `oscillates`. That is None if it was not decided."""

    populations: Array
    purity: float
    coherence: float
    density: Sparse
    oscillates: bool | None


@one_thread()
def long_time(operators: Operators) -> LongTime:
    support = Support(operators)
    flow = Propagator(support)
    state = support.initial()
    oscillates: bool | None = False
    if flow.norm:
        state = _project(flow, state)
        if not Relaxation(support, flow, state).is_bounded():
            raise _unconverged(flow)
        oscillates = _oscillates(support, flow, state)
    return LongTime(
        support.populations(state),
        float(state @ state),
        support.coherence(state),
        support.density(state),
        oscillates,
    )


def _project(flow: Propagator, state: Array) -> Array:
    projected = _by_waiting(flow, state) if flow.factorable else _by_residuals(flow, state)
    if projected is None:
        raise _unconverged(flow)
    return projected


def _by_waiting(flow: Propagator, state: Array) -> Array | None:
    """Average over ever longer exponential waits, until more waiting changes nothing."""
    rounding = 0.0
    for wait in np.array([1e3, 1e7, 1e10, 1e13]) / flow.norm:
        resolve = flow.resolvent(wait)
        for _ in range(30):
            # Solving for the change, not the new state, makes the solver's rounding shrink with it.
            change = resolve(flow.matrix @ state * wait)
            trace = 1 + change[flow.diagonal].sum()
            state = (state + change) / trace
            rounding += abs(trace - 1)
            if abs(change).sum() < TOLERANCE / 10:
                if wait * flow.norm > 1e6:
                    return state if rounding < MAX_ROUNDING else None
                break
    return None


def _by_residuals(flow: Propagator, state: Array) -> Array | None:
    """Minimise ‖A state‖ over Krylov spaces, until a hundredfold smaller residual changes nothing."""
    for residual in (1e-12, 1e-14, 1e-15):
        wanted = residual * flow.norm * np.linalg.norm(state)
        change, failed = gcrotmk(flow.matrix, -(flow.matrix @ state), rtol=0, atol=wanted, maxiter=300, k=10)
        if failed:
            return None
        state = state + change
        if residual < 1e-12 and abs(change).sum() < TOLERANCE:
            return state if abs(state[flow.diagonal].sum() - 1) < _VISIBLE else None
    return None


def _oscillates(support: Support, flow: Propagator, average: Array) -> bool | None:
    """Follow the distance from the average until it vanishes, or stays the same over a long time."""
    if not flow.frequency and len(support) == len(support.diagonal):
        return False
    slowest = np.min(abs(support.operators.amplitude) ** 2, initial=flow.norm)
    state, distance, wait = support.initial(), np.inf, 10 / flow.norm
    try:
        while True:
            (state,) = flow.states(state, np.array([wait]), max_steps=300)
            previous, distance = distance, float(np.linalg.norm(state - average))
            if distance < _VISIBLE:
                return False
            if wait * slowest > 100 and abs(distance - previous) < TOLERANCE * distance:
                return _persists(support, state - average)
            wait *= 3
    except RhoError:
        return None


def _persists(support: Support, gap: Array) -> bool | None:
    """True if a distance that has stopped shrinking is proved to last. It may just decay very slowly."""
    can_jump = np.isin(support.operators.block, support.operators.block[support.operators.source])
    if np.linalg.norm(gap[can_jump[support.row] | can_jump[support.column]]) < _VISIBLE * np.linalg.norm(gap):
        return True
    return True if len(support) <= MAX_PROVED and has_undamped_oscillation(support) else None


def _unconverged(flow: Propagator) -> RhoError:
    return RhoError(
        "limit",
        f"the long-time state, of dimension {flow.dimension:,}, did not converge within a bound: the "
        "model relaxes too slowly beside its fastest rate, or is large and has several stationary "
        "states; evolve it to a finite time instead",
    )
