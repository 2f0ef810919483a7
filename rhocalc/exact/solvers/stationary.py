"""The stationary distribution of one irreducible chain, by whichever method suits its shape."""

import numpy as np

from rhocalc.errors import RhoError
from rhocalc.exact.chain import ROUNDOFF, Chain, Estimate, Progress
from rhocalc.exact.solvers import elimination, iteration

MAX_WORK = 1e11  # transitions visited by iteration


def elimination_error(states: int) -> float:
    """The relative error that is allowed for rounding in subtraction-free elimination."""
    return 8 * ROUNDOFF * (states + 8)


def stationary(chain: Chain, tolerance: float, progress: Progress) -> Estimate:
    """A multiple of the stationary distribution. The last state may be a neighbour of all the others."""
    affordable = _elimination_cost(chain) / chain.transitions
    budget = MAX_WORK / chain.transitions
    hurried = min(affordable, budget)
    if affordable > 400 and (found := iteration.stationary(chain, tolerance, hurried, progress)):
        return found
    if (weights := elimination.stationary(chain, chain.states - 1, progress)) is not None:
        return Estimate(weights, elimination_error(chain.states))
    if hurried < budget and (found := iteration.stationary(chain, tolerance, budget, progress)):
        return found
    raise RhoError(
        "limit",
        f"cannot establish the answer: a class of {chain.states:,} states is too large to eliminate, and "
        "too stiff or slow to mix for iteration to prove its error; try smaller capacities or closer rates",
    )


def _elimination_cost(chain: Chain) -> float:
    """Estimate the cost of elimination, in visits to a transition.

    States are numbered breadth first, so the distance from a row to its targets is about a level's width.
    """
    last = chain.states - 1
    rows = np.linspace(0, last - 1, 64).astype(np.int64)
    edges = np.minimum(chain.starts[rows, None] + np.arange(32), chain.starts[rows + 1, None] - 1)
    targets = chain.targets[edges]
    width = np.abs(np.where(targets == last, 0, targets - rows[:, None])).max(axis=1).mean()
    return float(200 * chain.transitions + width**3 / 2)
