"""Small sets of operators, built by hand."""

import itertools

import numpy as np
from scipy import sparse

from rhocalc.quantum.operators import Operators


def build(dimension, hops=(), jumps=()):
    """From hops (state, state, amplitude) and jumps (operator, source, target, amplitude)."""
    h = sparse.dok_array((dimension, dimension))
    for i, j, amplitude in hops:
        h[i, j] = h[j, i] = amplitude
    return Operators(dimension, h, *(list(zip(*jumps, strict=True)) or [[]] * 4))


def chain(dimension, rates, hops=()):
    """One operator for each (source, target, rate)."""
    return build(dimension, hops, [(n, s, t, rate**0.5) for n, (s, t, rate) in enumerate(rates)])


def random_operators(seed, one_to_one, dimension=7):
    rng = np.random.default_rng(seed)
    hops = [(0, 1, rng.normal())] + [(*rng.integers(dimension, size=2), rng.normal()) for _ in range(2)]
    jumps = []
    for operator in range(4):
        ends = [rng.choice(dimension, 3, replace=not one_to_one) for _ in range(2)]
        jumps += [(operator, s, t, complex(*rng.normal(size=2)) / 2) for s, t in zip(*ends, strict=True)]
    return build(dimension, hops, jumps)


def ring(spikes=(2, 2, 1, 1, 1, 1), capacity=3, rates=None):
    """Spikes go round a ring, and hop coherently between two opposite synapses. Also gives the markings."""
    n = len(spikes)
    others = (m for m in itertools.product(range(capacity + 1), repeat=n) if sum(m) == sum(spikes))
    number = {m: k for k, m in enumerate(dict.fromkeys([spikes, *others]))}

    def moves(i, j):
        for m, k in number.items():
            if (moved := tuple(c - (x == i) + (x == j) for x, c in enumerate(m))) in number:
                yield k, number[moved], m[i]

    rates = rates or [1] * n
    jumps = [(i, s, t, (m * rates[i]) ** 0.5) for i in range(n) for s, t, m in moves(i, (i + 1) % n)]
    return build(len(number), [(s, t, 1) for s, t, _ in moves(0, n // 2)], jumps), np.array(list(number))


def mesolve(operators, times):
    import qutip

    h, jumps = operators.to_qutip()
    start = qutip.fock_dm(operators.dimension, 0)
    options = {"atol": 1e-12, "rtol": 1e-10, "nsteps": 10**6}
    return np.array([state.full() for state in qutip.mesolve(h, start, times, jumps, options=options).states])


def _routes(first, second):
    return build(4, jumps=[(first, 0, 1, 1), (second, 0, 2, 1), (second, 1, 3, 1), (first, 2, 3, 1)])


_GATE = [(0, 0, 2, 1), (0, 1, 3, 1), (1, 2, 0, 1), (1, 3, 1, 1)]
_DRAIN = [(0, n, n + 1, (0.6 + 0.8j) * (5 - n) ** 0.5) for n in range(5)]

# Operators, a time, the states of an event, and its chance.
FIGURES = {
    "lossless hop": (build(2, [(0, 1, 1)]), 1, [1], np.sin(1) ** 2),
    "lossy hop": (build(3, [(0, 1, 1)], [(0, 1, 2, 1)]), 2, [1], 0.34222524989485237),
    "dephasing": (build(2, [(0, 1, 1)], [(0, 1, 1, 1)]), 2, [1], 0.7334473752680778),
    "carried coherence": (build(4, [(0, 1, 1)], _GATE), 2, [1, 3], 0.7075390497928028),
    "multiplicity": (build(6, jumps=_DRAIN), 0.2, [0], np.exp(-1)),
    "namespace by effect": (_routes(0, 1), 1, [3], (1 - np.exp(-1)) ** 2),
    "namespace by key": (_routes(0, 0), 1, [3], 1 - 3 * np.exp(-2)),
    "nothing happens": (build(1), 3, [0], 1),
}
