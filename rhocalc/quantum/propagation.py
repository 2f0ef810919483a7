"""exp(tA) on a state vector: by Krylov steps, implicit ones if A is stiff, or by squaring if A is small."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import expm
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from rhocalc.errors import RhoError
from rhocalc.quantum.operators import Array, Sparse
from rhocalc.quantum.support import Support

Linear = Callable[[Array], Array]

TOLERANCE = 1e-8  # for the summed error of all steps
MAX_ROUNDING = 2e-7
MAX_STEPS = 200_000
MAX_SQUARED = 600  # entries for which dense matrices are cheap
MAX_ENVELOPE = 40_000_000
_KRYLOV = 24
_TAYLOR = 14  # terms that exhaust double precision where ‖tA‖ ≤ 1/2
_PATIENCE = 40  # steps between reviews of the method
_blas = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread. On many small products, threads gain little and slow a busy machine."""
    with _blas().limit(limits=1, user_api="blas"):
        yield


class Propagator:
    """Evolves a state in time under a Lindbladian A, on the entries of its support."""

    def __init__(self, support: Support) -> None:
        self.matrix: Sparse = support.lindbladian
        self.diagonal = support.diagonal
        self.size = len(support)
        self.norm = _norm(self.matrix)
        self.frequency = 2 * _norm(support.operators.hamiltonian)  # no undamped mode turns faster
        self.dimension = support.operators.dimension

    def states(self, state: Array, times: Array, max_steps: int = MAX_STEPS) -> Iterator[Array]:
        """The state at each of some ascending times, from `state` at time 0."""
        span = float(times[-1])
        if self.frequency * span > 1e15 or self.norm * span > 1e200:
            raise self._inaccurate(span)
        if self.size <= MAX_SQUARED and self.norm * span > max(self.size, 100):
            return self._squared(state, times)
        return self._stepped(state, times, max_steps)

    @cached_property
    def factorable(self) -> bool:
        """Whether LU factors fit in memory, judged by the envelope that holds them in a banded order."""
        if self.matrix.nnz > MAX_ENVELOPE // 4:
            return False
        pattern = sparse.csr_array(abs(self.matrix) + abs(self.matrix.T) + sparse.eye_array(self.size))
        rank = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
        return bool(
            (rank - np.minimum.reduceat(rank[pattern.indices], pattern.indptr[:-1])).sum() < MAX_ENVELOPE
        )

    def resolvent(self, time: float) -> Linear:
        """(1 − time·A)⁻¹: the mean state after an exponential wait with this mean."""
        shifted = sparse.csc_array(sparse.eye_array(self.size) - time * self.matrix)
        try:
            solve: Linear = splu(shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01).solve
        except RuntimeError:  # time·A is so large that adding 1 was lost to rounding
            raise self._inaccurate(time) from None
        return solve

    def _stepped(self, state: Array, times: Array, max_steps: int) -> Iterator[Array]:
        span = float(times[-1])
        now = rounding = shift = 0.0
        step = 10 / self.norm if self.norm else span
        explicit_step = step
        resolve: Linear | None = None
        done = int(np.searchsorted(times, 0, "right"))
        yield from [state] * done
        for steps in range(1, max_steps):
            if done == len(times):
                return
            # A long implicit step could miss a fast oscillation. So it is allowed only if the state changes
            # too slowly to contain an oscillation above the tolerance.
            fastest = min(self.frequency, np.linalg.norm(self.matrix @ state) / TOLERANCE)
            longest = 30 / fastest if fastest else np.inf
            if steps % _PATIENCE == 0:
                if resolve is None:
                    explicit_step = step
                    if min(longest, (span - now) / 20) > 10 * step and self.factorable:
                        step, shift = 10 * step, step
                        resolve = self.resolvent(shift)
                elif step < explicit_step:
                    resolve = None
                if steps > 25 * _PATIENCE and span - now > step * max_steps * 10:
                    break
            if resolve and not shift / 10 < step / 10 < shift * 10:
                shift = step / 5
                resolve = self.resolvent(shift)
            space = _Implicit(resolve, state, shift) if resolve else _Krylov(self.matrix.dot, state)
            step = space.reach(step, min(span - now, longest if resolve else np.inf), span)
            end = span if step >= span - now else now + step
            while done < len(times) and times[done] <= end:
                sample = space.state(times[done] - now)
                if not rounding + abs(sample[self.diagonal].sum() - 1) < MAX_ROUNDING:
                    raise self._inaccurate(span)
                yield sample
                done += 1
            state, now = space.state(step), end
            # Exact steps preserve the trace, so its drift measures the rounding error.
            trace = state[self.diagonal].sum()
            rounding += abs(trace - 1)
            if not rounding < MAX_ROUNDING:
                break
            state /= trace
        if done < len(times):
            raise self._inaccurate(span)

    def _squared(self, state: Array, times: Array) -> Iterator[Array]:
        """Evolve by squaring twice, in different units of time. A difference reveals rounding error."""
        dense = self.matrix.toarray()
        for batch in np.array_split(times, 1 + len(times) // 4096):
            with np.errstate(all="ignore"):
                first, second = (self._ladder(dense * unit, state, batch / unit) for unit in (1, 0.7))
                if not abs(first - second).sum(axis=0).max() < MAX_ROUNDING / 4:
                    raise self._inaccurate(times[-1])
            yield from first.T

    def _ladder(self, dense: Array, state: Array, times: Array) -> Array:
        """Apply exp(2ᵏA) for each binary digit of each time."""
        rung = 2.0 ** np.floor(np.log2(0.5 / self.norm))
        digits, rest = np.divmod(times, rung)
        states = np.tile(state[:, None], len(times))
        states += _expm1(dense, states, rest)
        change = _expm1(dense, np.eye(self.size), rung)  # without the identity, which would swamp slow rates
        while digits.any():
            # Each squaring would double any error in the trace.
            flows = change[self.diagonal]
            change[self.diagonal] -= abs(flows) * (flows.sum(axis=0) / (abs(flows).sum(axis=0) + 1e-300))
            digits, odd = np.divmod(digits, 2)
            states[:, odd == 1] += change @ states[:, odd == 1]
            change = 2 * change + change @ change
        return states

    def _inaccurate(self, time: float) -> RhoError:
        return RhoError(
            "limit",
            f"the density matrix, of dimension {self.dimension:,}, cannot be evolved accurately to time "
            f"{time:g} with rates as fast as {self.norm:.3g}; shorten the time or slow the fastest rates",
        )


class _Krylov:
    """Arnoldi's projection of A on the first few powers of a map, applied to a state."""

    def __init__(self, apply: Linear, state: Array) -> None:
        self.length = np.linalg.norm(state)
        basis = np.empty((_KRYLOV + 1, len(state)))
        small = np.zeros((_KRYLOV + 1, _KRYLOV + 1))
        basis[0] = state / self.length
        for n in range(1, _KRYLOV + 1):
            vector = apply(basis[n - 1])
            before = np.linalg.norm(vector)
            for _ in range(2):  # orthogonalising only once leaves rounding errors that grow
                overlap = basis[:n] @ vector
                vector -= overlap @ basis[:n]
                small[:n, n - 1] += overlap
            after = np.linalg.norm(vector)
            if after <= 1e-16 * before or n == len(state):
                basis[n] = 0
                break
            small[n, n - 1] = after
            basis[n] = vector / after
        self.basis, self.small = basis[: n + 1], small[: n + 1, : n + 1]

    def weights(self, time: float) -> Array:
        return np.asarray(expm(time * self.small)[:, 0])

    def error(self, time: float) -> float:
        return float(abs(self.weights(time)[-1]) * abs(self.basis[-1]).sum())

    def state(self, time: float) -> Array:
        return np.asarray(self.length * self.weights(time) @ self.basis)

    def reach(self, guess: float, most: float, span: float) -> float:
        """About the longest step whose error is within its share of the tolerance."""

        def holds(time: float) -> bool:
            with np.errstate(all="ignore"):
                return bool(self.length * self.error(time) <= max(TOLERANCE * time / span, 1e-12))

        step = min(guess, most)
        if holds(step):
            for growth in (4, 1.3):
                while step < min(most, 1e3 * guess) and holds(longer := min(step * growth, most)):
                    step = longer
            return step
        for _ in range(100):
            step *= 0.75
            if holds(step):
                return step
        raise RhoError(
            "limit", "the density matrix cannot be evolved accurately: its rates are too far apart"
        )


class _Implicit(_Krylov):
    """The projection on powers of (1 − shift·A)⁻¹. It finds the slow modes however fast others decay."""

    def __init__(self, resolve: Linear, state: Array, shift: float) -> None:
        super().__init__(resolve, state)
        size = len(self.small) - 1
        closed = not self.small[size, size - 1]
        self.basis = self.basis[:size]
        self.small, self.coarse = (
            (np.eye(n) - np.linalg.pinv(self.small[:n, :n], rcond=0)) / shift
            for n in (size, size if closed else size - 3)
        )

    def error(self, time: float) -> float:
        gap = self.weights(time)
        gap[: len(self.coarse)] -= expm(time * self.coarse)[:, 0]
        return float(np.linalg.norm(gap)) / 10  # the finer answer is the one used


def _expm1(dense: Array, columns: Array, times: Array | float) -> Array:
    """(exp(tA) − 1) on some columns, for small t."""
    total = np.zeros_like(columns)
    for order in range(_TAYLOR, 0, -1):
        total = dense @ (columns + total) * (times / order)
    return total


def _norm(matrix: Sparse) -> float:
    return float(abs(matrix).sum(axis=0).max())
