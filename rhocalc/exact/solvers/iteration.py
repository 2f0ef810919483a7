"""The stationary distribution of an irreducible chain by Gauss-Seidel, with a proved bound on each entry.

Let x be the iterate, f = x * exits its flow through each state, and |xQ| <= δ f. Fix one state. The
generator without it has an inverse of one sign, so any y that is 0 there, with -yQ >= c f elsewhere, bounds
the error of x by y δ / c. A rough solution of a second system is such a y.
"""

from collections.abc import Iterator

import numpy as np

from rhocalc.exact.chain import NEGLIGIBLE, ROUNDOFF, SLICE, Chain, Estimate, Progress, Vector
from rhocalc.exact.solvers.aggregation import Blocks
from rhocalc.native.kernel import Native, inline
from rhocalc.native.struct import Floats, Ints, Longs, Struct, struct

_STRIDE = 5  # sweeps between the iterates that are kept for extrapolation
_KEPT = 8
_CHUNK = 1 << 14
_PATIENCE = 40  # iteration gives up if the residual has not halved in this many rounds


@struct
class _Flows(Struct):
    moves = False
    states: int
    sweeps: int
    starts: Longs
    targets: Ints
    rates: Floats
    exits: Floats
    supply: Floats
    values: Floats
    pending: Floats  # the flow that has reached each state since it was last swept
    lost: Floats  # what rounding took from `pending`


def _sweep(s: _Flows) -> int:
    for _ in range(s.sweeps):
        for state in range(s.states):
            value = s.values[state] = (s.pending[state] + s.supply[state]) * (1.0 / s.exits[state])
            s.pending[state] = 0.0
            for edge in range(s.starts[state], s.starts[state + 1]):
                s.pending[s.targets[edge]] += value * s.rates[edge]
    return 0


@inline
def _add_exactly(s: _Flows, state: int, flow: float) -> None:
    old = s.pending[state]
    new = s.pending[state] = old + flow
    taken = new - old
    s.lost[state] += (old - (new - taken)) + (flow - taken)


def _balance(s: _Flows) -> int:
    for state in range(s.states):
        for edge in range(s.starts[state], s.starts[state + 1]):
            flow = s.values[state] * s.rates[edge]
            _add_exactly(s, s.targets[edge], flow)
            _add_exactly(s, state, -flow)
    return 0


_SWEEP = Native(_sweep, "Gauss-Seidel sweeps")
_BALANCE = Native(_balance, "the balance of flows")


def _net_inflow(chain: Chain, values: Vector) -> Vector:
    """Compute values @ Q with compensated sums, so that only the products are rounded."""
    net, lost = np.zeros(chain.states), np.zeros(chain.states)
    _BALANCE(_Flows(**chain.arrays(), values=values, pending=net, lost=lost))
    net += lost
    return net


class _Iteration:
    """Runs Gauss-Seidel sweeps on one chain, up to a given number of them."""

    def __init__(self, chain: Chain, sweeps: float, progress: Progress) -> None:
        self.chain = chain
        self.left = sweeps
        self.progress = progress
        self.fraction = 0.0
        self.blocks: Blocks | None = None
        if 100 * chain.rates.min() < chain.exits.max() and (blocks := Blocks(chain)).useful:
            self.blocks = blocks
        self.shape: _Flows | None = None  # the iteration for the distribution itself

    def _advance(self, s: _Flows, sweeps: int) -> None:
        self.left -= sweeps
        s.sweeps = sweeps if sweeps * self.chain.transitions < SLICE else 1
        for _ in range(sweeps // s.sweeps):
            _SWEEP(s)
            self.progress("iterating", self.fraction)

    def solutions(self, supply: Vector, flow: Vector | None) -> Iterator[tuple[Vector, float]]:
        """Yield improving solutions of -xQ = supply, each with its residual.

        The residual is relative to `flow`, or to the solution's own flow if that is None.
        """
        chain, n = self.chain, self.chain.states
        s = _Flows(
            **chain.arrays(), exits=chain.exits, supply=supply, values=np.zeros(n), pending=np.zeros(n)
        )
        if flow is None:
            s.pending += 1 / n
            self.shape = s
        best, stalled = np.inf, 0
        while self.left > 0 and stalled < _PATIENCE:
            kept = np.empty((_KEPT + 1, n))
            kept[0] = s.pending
            self._advance(s, 1)
            s.pending += kept[0]
            s.pending /= 2  # averaging two sweeps damps a periodic iteration
            kept[0] = s.pending
            for row in kept[1:]:
                self._advance(s, _STRIDE)
                row[:] = s.pending
            _extrapolate(kept, _flow(chain, s.values) if flow is None else flow, s.pending)
            if flow is None:
                np.copyto(s.pending, kept[-1], where=s.pending < kept[-1] / 16)
            del kept, row
            self._advance(s, 2)
            if self.blocks and self.shape:
                multiples = self.blocks.correction(self.shape.values, _net_inflow(chain, s.values) + supply)
                s.pending += (
                    np.maximum(multiples, 1e-6 - 1) if flow is None else multiples
                ) * self.shape.pending
                self._advance(s, _STRIDE)
            scale = _flow(chain, s.values) if flow is None else flow
            with np.errstate(over="ignore"):
                errors = np.abs(_net_inflow(chain, s.values) + supply) / scale
            residual, change = float(errors.max()), float(errors.mean())
            del errors, scale
            yield s.values, residual
            # While unlikely states are still draining, the residual does not show convergence.
            draining = flow is None and residual > 1e-3
            best, stalled = (change, 0) if change < best / 2 or draining else (best, stalled + 1)


def _flow(chain: Chain, values: Vector) -> Vector:
    return np.abs(values) * chain.exits + NEGLIGIBLE


def _extrapolate(iterates: Vector, scale: Vector, result: Vector) -> None:
    """Reduced rank extrapolation: the affine combination of iterates that changes least."""
    gram = np.zeros((_KEPT, _KEPT))
    with np.errstate(all="ignore"):
        for first in range(0, len(scale), _CHUNK):
            steps = np.diff(iterates[:, first : first + _CHUNK], axis=0)
            steps /= scale[first : first + _CHUNK]
            gram += steps @ steps.T
    norms = np.sqrt(gram.diagonal())
    if not (np.isfinite(gram).all() and norms.min() > 0):
        return
    mix = np.linalg.solve(gram / np.outer(norms, norms) + 1e-13 * np.eye(_KEPT), 1 / norms) / norms
    mix /= mix.sum()
    for first in range(0, len(scale), _CHUNK):
        part = iterates[1:, first : first + _CHUNK]
        result[first : first + _CHUNK] = part[-1] + np.einsum("k,kn", mix, part - part[-1])


def _amplification(iteration: _Iteration, values: Vector) -> tuple[Vector, Vector] | None:
    """The flow f and the bound y / c of the module's docstring, or None if no such y was found."""
    chain = iteration.chain
    flow = _flow(chain, values)
    fixed = int(flow.argmax())
    supply = flow.copy()
    supply[fixed] -= flow.sum()
    for solution, residual in iteration.solutions(supply, flow):
        if residual < 0.3:
            bound = solution - solution[fixed] / values[fixed] * values
            bound[fixed] = 0.0
            margins = (-_net_inflow(chain, bound) - 4 * ROUNDOFF * _flow(chain, bound)) / flow
            margins[fixed] = 1.0
            if (margin := margins.min()) > 0.1:
                return flow, bound / margin
    return None


def stationary(chain: Chain, tolerance: float, sweeps: float, progress: Progress) -> Estimate | None:
    """A multiple of the stationary distribution, or None if the tolerance is not proved in the budget."""
    iteration = _Iteration(chain, sweeps, progress)
    proof = None
    for values, residual in iteration.solutions(np.zeros(chain.states), None):
        iteration.fraction = min(1.0, max(0.0, -np.log10(residual + ROUNDOFF) / 14))
        if residual > tolerance / 100:
            continue
        if (proof := proof or _amplification(iteration, values)) is None:
            return None
        flow, bound = proof
        slack = np.abs(_net_inflow(chain, values)) + 4 * ROUNDOFF * _flow(chain, values)
        error = float((slack / flow).max() * (bound / (values + NEGLIGIBLE / chain.exits)).max())
        del slack
        if error <= tolerance:
            return Estimate(values, error)
    return None
