"""Speeds up iteration on a chain whose blocks of states are joined only by slow transitions.

One small linear system, with an unknown for each block, balances the flows between the blocks.
"""

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from rhocalc.exact.chain import Chain, Vector

_SLOW = 0.01  # a transition is slow below this fraction of the total rate out of its state
_MAX_BLOCKS = 1500


class Blocks:
    """The connected parts of a chain once its slow transitions are removed."""

    def __init__(self, chain: Chain) -> None:
        slow = np.flatnonzero(chain.rates < np.repeat(_SLOW * chain.exits, np.diff(chain.starts)))
        fast = chain.matrix()
        fast.data[slow] = 0
        fast.eliminate_zeros()
        self.count, self.of = connected_components(fast, connection="weak")
        self.useful = 1 < self.count <= _MAX_BLOCKS
        self.sources = np.searchsorted(chain.starts, slow, "right") - 1
        self.pairs = self.of[self.sources].astype(np.int64) * self.count + self.of[chain.targets[slow]]
        self.rates = chain.rates[slow]

    def correction(self, shape: Vector, residual: Vector) -> Vector:
        """For each state, the multiple of `shape` to add so that no block gains or loses mass."""
        sums = np.bincount(self.pairs, shape[self.sources] * self.rates, self.count**2).astype(float)
        flows = sums.reshape(self.count, self.count)
        np.fill_diagonal(flows, 0)
        leaving = flows.sum(axis=1)
        system = np.diag(leaving) - flows.T
        excess = np.bincount(self.of, residual, self.count)
        fixed = leaving.argmax()
        system[fixed], excess[fixed] = np.arange(self.count) == fixed, 0
        try:
            multiples = np.linalg.solve(system, excess)
        except np.linalg.LinAlgError:  # the flow out of a block has underflowed
            return np.zeros(len(shape))
        return np.asarray(multiples[self.of], float)
