"""The density matrix on a grid of times."""

from collections.abc import Callable, Iterator

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike
from scipy import sparse

from rhocalc.quantum.operators import Array, Operators, Sparse, diagonals, time_grid
from rhocalc.quantum.propagation import Propagator, one_thread
from rhocalc.quantum.support import Support


@frozen(eq=False)
class Evolution:
    times: Array
    mean: Array  # a row for each time, a column for each observable
    purity: Array  # tr ρ²
    coherence: Array  # the sum of |ρ[i, j]| over i ≠ j
    densities: list[Sparse]  # empty unless asked for
    entries: int  # how many entries of ρ can be non-zero


@one_thread()
def evolve(
    operators: Operators,
    times: ArrayLike,
    observables: Sparse | ArrayLike | None = None,
    *,
    densities: bool = False,
    progress: Callable[[float], object] = lambda fraction: None,
) -> Evolution:
    """Solve the Lindblad equation from basis state 0 at time 0.

    `observables` has a row for each state and a column for each observable. Without it, `mean` holds the
    populations.
    """
    grid = time_grid(times)
    table = diagonals(observables, operators.dimension, len(grid)).T
    support = Support(operators)
    mean, purity, coherence = np.empty((len(grid), table.shape[0])), np.empty_like(grid), np.empty_like(grid)
    kept = []
    for n, state in enumerate(Propagator(support).states(support.initial(), grid)):
        mean[n] = table @ support.populations(state)
        purity[n] = state @ state
        coherence[n] = support.coherence(state)
        if densities:
            kept.append(support.density(state))
        progress((n + 1) / len(grid))
    return Evolution(grid, mean, purity, coherence, kept, len(support))


@one_thread()
def largest_gap(one: Operators, other: Operators, times: ArrayLike) -> float:
    """The largest difference between the populations of two equations on one basis, over some times."""
    grid = time_grid(times)

    def populations(support: Support) -> Iterator[Array]:
        return map(support.populations, Propagator(support).states(support.initial(), grid))

    pairs = zip(populations(Support(one)), populations(Support(other)), strict=True)
    return max(float(abs(first - second).max()) for first, second in pairs)


def survival(
    operators: Operators,
    times: ArrayLike,
    watch: ArrayLike,
    progress: Callable[[float], object] = lambda fraction: None,
) -> Array:
    """The chance that none of the operators in `watch` has jumped, by each time."""
    sink, watched = operators.dimension, np.isin(operators.operator, watch)
    # Watched jumps end in a new state. One operator for each outcome keeps ΣL†L as it was.
    stopped = Operators(
        sink + 1,
        sparse.block_diag([operators.hamiltonian, sparse.csr_array((1, 1))]),
        np.where(watched, operators.count + operators.outcome, operators.operator),
        operators.source,
        np.where(watched, sink, operators.target),
        operators.amplitude,
    )
    waiting = np.arange(sink + 1)[:, None] < sink
    return np.clip(evolve(stopped, times, waiting, progress=progress).mean[:, 0], 0, 1)
