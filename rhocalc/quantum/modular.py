"""Exact facts about a Lindbladian, by arithmetic modulo a prime.

Floats cannot tell a mode that never decays from one that decays at a rate of 1e-20. But each amplitude is a
fraction, so it has an exact residue modulo a prime, and arithmetic on residues loses nothing to rounding.
"""

from collections import defaultdict
from functools import cache

import numpy as np
from scipy import sparse

from rhocalc.quantum.operators import Array, Operators, Sparse
from rhocalc.quantum.support import Support

PRIME = 2**31 - 19
_I = pow(2, (PRIME - 1) // 4, PRIME)  # a square root of −1


def residue(z: complex) -> int:
    (a, b), (c, d) = z.real.as_integer_ratio(), z.imag.as_integer_ratio()
    return (a * pow(b, -1, PRIME) + _I * c * pow(d, -1, PRIME)) % PRIME


def lindbladian(support: Support, entries: Array) -> Sparse:
    """The Lindbladian on some entries of the complex density matrix, as residues."""
    columns = _Columns(support.operators)
    jumps, drift = cache(columns.jumps), cache(columns.drift)
    pairs = zip(support.row[entries].tolist(), support.column[entries].tolist(), strict=True)
    number = {pair: n for n, pair in enumerate(pairs)}
    found = defaultdict[tuple[int, int], int](int)
    for (i, j), n in number.items():
        couplings = [((a, j), z) for a, z in drift(i, False).items()]
        couplings += [((i, b), z) for b, z in drift(j, True).items()]
        for operator, kets in jumps(i, False).items():
            couplings += [((a, b), y * z) for a, y in kets for b, z in jumps(j, True).get(operator, ())]
        for pair, z in couplings:
            if pair in number:
                found[number[pair], n] += z
    places = np.array([*found], np.int64).reshape(-1, 2).T
    values = np.array([z % PRIME for z in found.values()], np.int64)
    return sparse.coo_array((values, tuple(places)), shape=(len(entries),) * 2)


class _Columns:
    """The columns of the jump operators and of G = −iH − ½ ΣL†L, or of their complex conjugates."""

    def __init__(self, operators: Operators) -> None:
        self.operators = operators
        self.starts = np.searchsorted(operators.source, np.arange(operators.dimension + 1))
        size = len(operators.outcome)
        self.by_outcome = sparse.csr_array(
            (np.ones(size), (operators.outcome, np.arange(size))), (size, size)
        )

    def _amplitude(self, entry: int, conjugated: bool) -> int:
        z = complex(self.operators.amplitude[entry])
        return residue(z.conjugate() if conjugated else z)

    def jumps(self, state: int, conjugated: bool) -> dict[int, list[tuple[int, int]]]:
        """By operator, each target with its amplitude."""
        found, operators = defaultdict(list), self.operators
        for n in range(*self.starts[state : state + 2]):
            found[int(operators.operator[n])].append(
                (int(operators.target[n]), self._amplitude(n, conjugated))
            )
        return found

    def drift(self, state: int, conjugated: bool) -> dict[int, int]:
        found, operators = defaultdict[int, int](int), self.operators
        row = operators.hamiltonian[[state]]
        for other, h in zip(row.indices.tolist(), row.data.tolist(), strict=True):
            found[other] += residue(h * (1j if conjugated else -1j))
        for n in range(*self.starts[state : state + 2]):
            half = residue(-0.5) * self._amplitude(n, conjugated)
            for m in self.by_outcome.indices[slice(*self.by_outcome.indptr[operators.outcome[n] :][:2])]:
                found[int(operators.source[m])] += half * self._amplitude(m, not conjugated)
        return found


def nullity(matrix: Sparse) -> int:
    rows, rank = matrix.toarray(), 0
    for column in range(len(rows)):
        found = rank + np.flatnonzero(rows[rank:, column])
        if len(found):
            rows[[rank, found[0]]] = rows[[found[0], rank]]
            filled = np.flatnonzero(rows[rank])
            pivot = rows[rank, filled] * pow(int(rows[rank, column]), -1, PRIME) % PRIME
            rest = np.ix_(found[1:], filled)
            rows[rest] = (rows[rest] - np.outer(rows[found[1:], column], pivot)) % PRIME
            rank += 1
    return len(rows) - rank


def distinct_eigenvalues(hamiltonian: Sparse) -> int:
    matrix = sparse.coo_array(hamiltonian)
    matrix.data = np.array([residue(h) for h in matrix.data.tolist()], np.int64)
    return (
        len(_minimal_polynomial(matrix, np.random.default_rng(1).integers(PRIME, size=matrix.shape[0]))) - 1
    )


def has_undamped_oscillation(support: Support) -> bool:
    """Whether the initial state has a mode of imaginary eigenvalue λ ≠ 0.

    No eigenvalue has a positive real part, so λ is imaginary if and only if −λ is an eigenvalue too.
    """
    matrix = lindbladian(support, np.arange(len(support)))
    first = np.trim_zeros(_minimal_polynomial(matrix, support.initial().astype(np.int64)), "b")
    second = first * (-1) ** np.arange(len(first)) % PRIME
    while len(second):  # Euclid's algorithm
        while len(first) >= len(second):
            factor = int(first[0]) * pow(int(second[0]), -1, PRIME) % PRIME
            first = np.trim_zeros(
                (first - factor * np.pad(second, (0, len(first) - len(second)))) % PRIME, "f"
            )
        first, second = second, first
    return len(first) > 1


def _minimal_polynomial(matrix: Sparse, vector: Array) -> Array:
    """A matrix's minimal polynomial on a vector, highest power first (Wiedemann, Berlekamp-Massey)."""
    size = len(vector)
    projection, sequence = np.random.default_rng(0).integers(PRIME, size=size), np.zeros(2 * size, np.int64)
    for n in range(2 * size):
        sequence[n] = (projection * vector % PRIME).sum() % PRIME
        vector = (
            np.bincount(matrix.row, matrix.data * vector[matrix.col] % PRIME, size).astype(np.int64) % PRIME
        )
    current, previous = np.eye(1, 2 * size + 1, dtype=np.int64).ravel(), np.ones(1, np.int64)
    degree, shift, last = 0, 1, 1
    for n in range(2 * size):
        miss = int((current[: degree + 1] * sequence[n - degree : n + 1][::-1] % PRIME).sum() % PRIME)
        if miss:
            before, changed = current[: degree + 1].copy(), current[shift : shift + len(previous)]
            changed[:] = (changed - miss * pow(last, -1, PRIME) % PRIME * previous) % PRIME
            if 2 * degree <= n:
                degree, previous, last, shift = n + 1 - degree, before, miss, 0
        shift += 1
    return current[: degree + 1]
