"""The entries of the density matrix that can ever be non-zero, and the Lindbladian on just those.

G fills the whole rectangle between two coherent blocks once any entry of it is non-zero, so the support is
found as pairs of blocks. A Hermitian ρ is held as the real matrix Re ρ + Im ρ: its symmetric part is Re ρ
and the rest is Im ρ, so one real number for each entry is enough, and lengths are kept.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from rhocalc.errors import RhoError
from rhocalc.quantum.operators import Array, Operators, Sparse

MAX_ENTRIES = 3_000_000
MAX_COUPLINGS = 50_000_000  # non-zero entries of the Lindbladian
_CHUNK = 500_000  # couplings worked out at a time


class Support:
    """Entry n of a state vector stands for ρ[row[n], column[n]]. Entry 0 is ρ[0, 0]."""

    def __init__(self, operators: Operators) -> None:
        self.operators = operators
        starts, members = operators.members
        self._sizes = sizes = np.diff(starts)
        left, right = np.divmod(self._block_pairs(), len(sizes))
        pair, within = _ranges(np.zeros_like(left), sizes[left] * sizes[right])
        down, across = np.divmod(within, sizes[right[pair]])
        rows, columns = members[starts[left[pair]] + down], members[starts[right[pair]] + across]
        self._keys = np.sort(rows * operators.dimension + columns)
        self.row, self.column = np.divmod(self._keys, operators.dimension)
        self.mirror = self._find(self.column, self.row)
        self.diagonal = np.flatnonzero(self.row == self.column)

    def __len__(self) -> int:
        return len(self._keys)

    def initial(self) -> Array:
        return np.eye(1, len(self)).ravel()

    def populations(self, state: Array) -> Array:
        weights = state[self.diagonal]
        return np.bincount(self.row[self.diagonal], weights, self.operators.dimension)

    def coherence(self, state: Array) -> float:
        """The sum of |ρ[i, j]| over i ≠ j."""
        sizes = np.sqrt((state**2 + state[self.mirror] ** 2) / 2)
        sizes[self.diagonal] = 0
        return float(sizes.sum())

    def density(self, state: Array) -> Sparse:
        values = (state * (1 + 1j) + state[self.mirror] * (1 - 1j)) / 2
        return sparse.csr_array((values, (self.row, self.column)), shape=self.operators.hamiltonian.shape)

    @cached_property
    def lindbladian(self) -> Sparse:
        """The real matrix A with d(state)/dt = A state."""
        operators = self.operators
        drift = operators.drift.tocsc()
        jumps = _Jumps(operators.source, operators.operator, operators.dimension)
        degree = np.diff(drift.indptr).astype(np.int64)
        drifts = degree[self.row] + degree[self.column]
        self._admit(int(drifts.sum()) - len(self), MAX_COUPLINGS, "couplings between its entries")
        parts, total = [], 0
        for chunk in _chunks(drifts + jumps.cost[self.row]):
            i, j = self.row[chunk], self.column[chunk]
            a, left = _ranges(drift.indptr[i], degree[i])
            b, right = _ranges(drift.indptr[j], degree[j])
            c, ket, bra = jumps.shared(i, j)
            origin = np.concatenate([a, b, c])
            entry = self._find(
                np.concatenate([drift.indices[left], i[b], operators.target[ket]]),
                np.concatenate([j[a], drift.indices[right], operators.target[bra]]),
            )
            jumped = operators.amplitude[ket] * operators.amplitude[bra].conj()
            value = np.concatenate([drift.data[left], drift.data[right].conj(), jumped])
            # On Re ρ + Im ρ, a coupling's imaginary part acts on the mirror entry.
            values = np.append(value.real, -value.imag)
            kept = values != 0
            places = np.array([np.append(entry, self.mirror[entry]), np.tile(origin, 2)], np.int32)[:, kept]
            parts.append(sparse.csc_array((values[kept], (places[0], places[1])), shape=(len(self), len(i))))
            total += parts[-1].nnz
            self._admit(total, MAX_COUPLINGS, "couplings between its entries")
        return sparse.hstack(parts, format="csc")

    def _find(self, rows: Array, columns: Array) -> Array:
        return np.asarray(np.searchsorted(self._keys, rows * self.operators.dimension + columns))

    def _block_pairs(self) -> Array:
        """The pairs of blocks that jumps reach from the initial one, each as left · blocks + right."""
        operators, sizes, blocks = self.operators, self._sizes, len(self._sizes)
        moves = np.array(
            [operators.block[operators.source], operators.operator, operators.block[operators.target]]
        )
        moves = moves[:, np.lexsort(moves[::-1])]
        source, operator, target = moves[:, np.diff(moves, prepend=-1).any(axis=0)]
        jumps = _Jumps(source, operator, blocks)
        graph = sparse.csr_array((np.ones(len(source)), (source, target)), shape=(blocks, blocks))
        reached = breadth_first_order(graph, int(operators.block[0]), return_predecessors=False)
        frontier = reached.astype(np.int64) * (blocks + 1)
        seen = set(frontier.tolist())
        entries = int((sizes[reached] ** 2).sum())
        self._admit(entries, MAX_ENTRIES, "entries that can be non-zero")
        while frontier.size:
            left, right = np.divmod(frontier, blocks)
            found = []
            for chunk in _chunks(jumps.cost[left]):
                _, ket, bra = jumps.shared(left[chunk], right[chunk])
                fresh = set(np.unique(target[ket] * blocks + target[bra]).tolist()) - seen
                seen |= fresh
                found.append(np.fromiter(fresh, np.int64))
                entries += int(sizes[found[-1] // blocks] @ sizes[found[-1] % blocks])
                self._admit(entries, MAX_ENTRIES, "entries that can be non-zero")
            frontier = np.concatenate(found)
        return np.fromiter(seen, np.int64)

    def _admit(self, amount: int, limit: int, what: str) -> None:
        if amount > limit:
            raise RhoError(
                "limit",
                f"the density matrix, of dimension {self.operators.dimension:,}, has over {limit:,} {what}; "
                "sample quantum-jump trajectories instead, with --runs",
            )


class _Jumps:
    """Entries of jump operators, sorted by source and then by operator."""

    def __init__(self, source: Array, operator: Array, sources: int) -> None:
        self.operator = operator
        self.stride = int(operator.max(initial=0)) + 1
        self.keys = source * self.stride + operator
        self.degree = np.bincount(source, minlength=sources)
        self.start = np.cumsum(self.degree) - self.degree
        widest = np.unique(self.keys, return_counts=True)[1].max(initial=0)
        self.cost = self.degree * widest  # the most that `shared` returns for a pair with this left source

    def shared(self, left: Array, right: Array) -> tuple[Array, Array, Array]:
        """Each way in which one operator acts on both sources of a pair: the pair, and the two entries."""
        pair, ket = _ranges(self.start[left], self.degree[left])
        wanted = right[pair] * self.stride + self.operator[ket]
        first = np.searchsorted(self.keys, wanted)
        match, bra = _ranges(first, np.searchsorted(self.keys, wanted, "right") - first)
        return pair[match], ket[match], bra


def _ranges(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Concatenate ranges. Returns the range that each element comes from, and the elements."""
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts + lengths - np.cumsum(lengths))[owner]


def _chunks(cost: Array) -> Iterator[slice]:
    cuts = np.flatnonzero(np.diff(np.cumsum(cost) // _CHUNK)) + 1
    return map(slice, [0, *cuts], [*cuts, len(cost)])
