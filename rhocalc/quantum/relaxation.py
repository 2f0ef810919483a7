"""Bounds how far a nearly stationary state is from the state in which it ends.

A small residual proves nothing if some mode relaxes more slowly still. So in each strongly connected block of
the Lindbladian that holds any of the state, the residual is divided by the block's slowest rate of
relaxation. That rate is the first singular value after the exact zeros, which are counted without rounding.
"""

import math

import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh, svdvals
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import gcrotmk, splu

from rhocalc.exact.chain import ROUNDOFF
from rhocalc.quantum import modular
from rhocalc.quantum.operators import Array, Sparse
from rhocalc.quantum.propagation import Propagator
from rhocalc.quantum.support import Support

MAX_ERROR = 2e-7  # summed over the entries of the density matrix
MAX_DENSE = 2500  # entries in a block with several stationary states
_SMALL = 200


class Relaxation:
    def __init__(self, support: Support, flow: Propagator, state: Array) -> None:
        self.support = support
        self.flow = flow
        self.state = state
        operators, matrix = support.operators, flow.matrix
        speeds = abs(operators.drift).sum(axis=0)
        self.speed = (
            speeds[support.row] + speeds[support.column]
        )  # the size of the terms that A's entries sum
        self.residual = matrix @ state
        self.rounding = 4 * ROUNDOFF * (abs(matrix) @ abs(state) + self.speed * abs(state))
        size = len(support)
        mirrors = sparse.csr_array((np.ones(size), (np.arange(size), support.mirror)))
        self.block = connected_components(abs(matrix) + mirrors, connection="strong")[1]
        couplings = matrix.tocoo()
        leaves = (self.block[couplings.row] != self.block[couplings.col]) & (couplings.data != 0)
        leaks = couplings.col[leaves & (support.row == support.column)[couplings.row]]
        # A block of populations with no outflow keeps its trace, so it has a stationary state.
        self.is_closed = np.bincount(self.block[support.diagonal], minlength=self.block.max() + 1) > 0
        self.is_closed[self.block[leaks]] = False

    def is_bounded(self) -> bool:
        """Whether the state is within `MAX_ERROR` of the one in which it ends."""
        masses = np.bincount(self.block, abs(self.state) * (self.speed > 0))
        order = np.argsort(masses)
        slight = np.cumsum(masses[order]) <= MAX_ERROR / 8
        left = MAX_ERROR - 2 * masses[order[slight]].sum()
        members, ends = np.argsort(self.block, kind="stable"), np.append(0, np.bincount(self.block).cumsum())
        for block in order[~slight][::-1]:
            entries = members[ends[block] : ends[block + 1]]
            left -= min(2 * masses[block], self._error(entries, int(self.is_closed[block]), left / 2))
            if left < 0:
                return False
        return True

    def _error(self, entries: Array, known: int, enough: float) -> float:
        """The error in a block with at least `known` stationary states, by the cheapest adequate method."""
        size, operators = len(entries), self.support.operators
        matrix = self.flow.matrix[:, entries][entries]
        residual = 2 * math.sqrt(size) * np.linalg.norm(abs(self.residual[entries]) + self.rounding[entries])
        noise = 4 * ROUNDOFF * math.sqrt(size) * self.speed[entries].max()

        def given(gap: float) -> float:
            return float(residual / (gap - noise)) if gap > noise else math.inf

        if size > _SMALL:
            states = np.unique(self.support.row[entries])
            if not np.isin(states, operators.source).any():  # so its rates are differences of energies
                hamiltonian = operators.hamiltonian[states][:, states]
                gaps = np.append(np.sort(np.diff(eigvalsh(hamiltonian.toarray()))), math.inf)
                return given(gaps[len(states) - modular.distinct_eigenvalues(hamiltonian)])
            error = self._by_solving(matrix, entries, known)
            if error <= enough or size > MAX_DENSE:
                return error
        singular = np.append(svdvals(matrix.toarray())[::-1], math.inf)
        if given(singular[known]) > enough:
            known = modular.nullity(modular.lindbladian(self.support, entries))
        return given(singular[known])

    def _by_solving(self, matrix: Sparse, entries: Array, known: int) -> float:
        """Solve for the error, from the residual with ten times its rounding added at random.

        A leak added at the largest population removes the known stationary state from the system. If there
        is another stationary state, the system is singular and this method fails.
        """
        populations = self.state[entries] * (self.support.row == self.support.column)[entries]
        pin = np.arange(len(entries)) == populations.argmax()
        leaking = sparse.csc_array(matrix - sparse.diags_array(known * self.speed[entries].max() * pin))
        noise = 10 * self.rounding[entries] * np.random.default_rng(0).normal(size=(2, len(entries)))
        residuals = self.residual[entries] + noise
        if self.flow.factorable:
            try:
                errors = (
                    splu(leaking, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01).solve(residuals.T).T
                )
            except RuntimeError:  # it is singular
                return math.inf
        else:
            errors = np.empty_like(residuals)
            for n, (residual, size) in enumerate(
                zip(residuals, np.linalg.norm(residuals, axis=1), strict=True)
            ):
                wanted = 1e-3 * np.linalg.norm(noise[n]) / size / math.sqrt(len(entries))
                solution, failed = gcrotmk(leaking, residual / size, rtol=wanted, maxiter=300, k=10)
                errors[n] = math.inf if failed else solution * size
        return float(np.nan_to_num(2 * abs(errors).sum(axis=1).max(), nan=math.inf))
