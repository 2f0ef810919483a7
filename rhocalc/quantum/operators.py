"""The Hamiltonian and the jump operators of a Lindblad equation, on a numbered basis."""

from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
lazy from qutip import Qobj

from rhocalc.errors import RhoError

Array = NDArray[Any]
Sparse = Any  # a SciPy sparse array

MAX_INTERFERING_PAIRS = 20_000_000
MAX_SAMPLES = 20_000_000  # times × observables
MAX_RATE = 1e100  # squares of rates must stay finite


class Operators:
    """A real symmetric H, and jump operators as flat arrays. Evolution starts in basis state 0.

    Operator number `operator[n]` has `amplitude[n]` in row `target[n]` and column `source[n]`.
    Repeated entries add as amplitudes, so sum rates before taking their square root.
    """

    def __init__(
        self,
        dimension: int,
        hamiltonian: Sparse | None,
        operator: ArrayLike,
        source: ArrayLike,
        target: ArrayLike,
        amplitude: ArrayLike,
    ) -> None:
        shape = (dimension, dimension)
        self.dimension = dimension
        self.hamiltonian: Sparse = sparse.csr_array(shape if hamiltonian is None else hamiltonian, copy=True)
        self.hamiltonian.eliminate_zeros()
        amplitudes = np.asarray(amplitude, np.complex128)
        indices = np.array([operator, source, target], np.int64)
        if not all(np.all(abs(z) <= MAX_RATE**0.5) for z in (amplitudes, self.hamiltonian.data)):
            raise RhoError("model", f"every amplitude must be finite, and at most {MAX_RATE**0.5:g} in size")
        h: Sparse = self.hamiltonian
        if h.shape != shape or np.iscomplexobj(h) or (h - h.T).count_nonzero():
            raise RhoError("model", f"H must be a real symmetric matrix of dimension {dimension}")
        if (indices < 0).any() or (indices[1:] >= dimension).any():
            raise RhoError("model", f"a jump operator has an entry outside dimension {dimension}")
        self.count = int(indices[0].max(initial=-1)) + 1
        order = np.lexsort((indices[0], indices[1]))
        order = order[amplitudes[order] != 0]
        self.operator, self.source, self.target = (row[order] for row in indices)  # by source, then operator
        self.amplitude = amplitudes[order]

    @cached_property
    def outcome(self) -> Array:
        """A number for each entry's operator and target. Entries with the same number interfere."""
        return np.unique(self.operator * self.dimension + self.target, return_inverse=True)[1]

    @cached_property
    def drift(self) -> Sparse:
        """G = −iH − ½ ΣL†L, which moves a state between jumps."""
        if (np.bincount(self.outcome) ** 2).sum() - len(self.outcome) > MAX_INTERFERING_PAIRS:
            raise RhoError(
                "limit",
                f"at dimension {self.dimension:,}, over {MAX_INTERFERING_PAIRS:,} pairs of jumps interfere; "
                "use one operator per effect (--jumps effect)",
            )
        shape = (len(self.outcome), self.dimension)
        stacked = sparse.csr_array((self.amplitude, (self.outcome, self.source)), shape=shape)
        return sparse.csr_array(-1j * self.hamiltonian - 0.5 * (stacked.conj().T @ stacked))

    @cached_property
    def block(self) -> Array:
        """Each state's coherent block: the states that G connects it to."""
        return connected_components(abs(self.drift), directed=False)[1].astype(np.int64)

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """Where each block starts in a list of the states by block, and that list."""
        return np.append(0, np.cumsum(np.bincount(self.block))), np.argsort(self.block, kind="stable")

    def to_qutip(self) -> tuple[Any, list[Any]]:
        """H and the list of jump operators, as `mesolve` and `mcsolve` take them."""
        if find_spec("qutip") is None:
            raise RhoError("io", 'QuTiP is not installed; install it with pip install ".[qutip]"')
        order = np.argsort(self.operator, kind="stable")
        entries = np.split(order, np.searchsorted(self.operator[order], np.arange(self.count + 1)))[1:-1]
        shape = self.hamiltonian.shape
        jumps = [
            Qobj(sparse.csr_matrix((self.amplitude[n], (self.target[n], self.source[n])), shape=shape))
            for n in entries
        ]
        return Qobj(sparse.csr_matrix(self.hamiltonian, dtype=complex)), jumps


def time_grid(times: ArrayLike) -> Array:
    grid = np.array(times, np.float64)
    if grid.ndim != 1 or not grid.size or not np.isfinite(grid).all() or (np.diff(grid, prepend=0) < 0).any():
        raise RhoError("model", "times must be a list of finite numbers that ascend from 0 or later")
    return grid


def diagonals(observables: Sparse | ArrayLike | None, dimension: int, points: int) -> Sparse:
    """A row for each state and a column for each diagonal observable; by default, the populations."""
    given: Any = sparse.eye_array(dimension) if observables is None else observables
    table = sparse.csr_array(given, dtype=np.float64)
    if table.ndim != 2 or table.shape[0] != dimension:
        raise RhoError("model", f"observables need a column each, and a row for each of {dimension} states")
    if points * table.shape[1] > MAX_SAMPLES:
        raise RhoError("limit", f"the most is {MAX_SAMPLES:,} times × observables; ask for fewer points")
    return table
