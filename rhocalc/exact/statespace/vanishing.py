"""Sums out the vanishing states: those in which an instant step is enabled, so that no time passes.

Nothing is subtracted, so a loop that is left only rarely costs no digits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from rhocalc import limits
from rhocalc.errors import RhoError
from rhocalc.exact.chain import Chain, Mask, Progress
from rhocalc.exact.solvers.reduction import Row, bypass
from rhocalc.exact.statespace.configurations import Configurations

type Sparse = Any  # a SciPy sparse array

MAX_OPERATIONS = 50_000_000  # on loops of instant steps
MAX_PRODUCTS = 2_000_000_000  # of probabilities, in one multiplication of matrices


def landings(chain: Chain, vanishing: Mask, found: Configurations, progress: Progress) -> Sparse:
    """For each state, the distribution of the first state in which time passes.

    The rates out of a vanishing state are the weights of its instant steps. There is a column for each state
    that is not vanishing.
    """
    sources = chain.sources()
    instant = vanishing[sources]
    sources, targets = sources[instant], chain.targets[instant]
    shape = (chain.states, chain.states)
    steps = sparse.csr_array((chain.rates[instant] / chain.exits[sources], (sources, targets)), shape)
    _, component = connected_components(steps, connection="strong")
    leaving = component[sources] != component[targets]
    if (trapped := vanishing & ~np.isin(component, component[sources[leaving]])).any():
        where = found[int(trapped.argmax())].located()
        raise RhoError(
            "runtime", f"instant steps never stop {where}, so time cannot pass; give the loop an exit"
        )
    if not leaving.all():
        entered = np.zeros(chain.states, bool)
        entered[0] = True
        entered[chain.targets[~instant]] = entered[targets[leaving]] = True
        steps = _without_loops(steps, component, entered, progress)
    reach = (steps + sparse.diags_array(~vanishing, dtype=float)).tocsr()
    while vanishing[reach.indices].any():  # each squaring doubles the number of steps that are followed
        products = int(np.diff(reach.indptr)[reach.indices].sum())
        limits.within(products, MAX_PRODUCTS, "paths of instant steps to sum out")
        progress("summing out instant steps", 0.5)
        reach = reach @ reach
    return reach[:, np.flatnonzero(~vanishing)]


def _without_loops(steps: Sparse, component: NDArray[np.int32], entered: Mask, progress: Progress) -> Sparse:
    """Lead each state at which a loop is entered straight to its exits, and cut off its other states."""
    looping = np.bincount(component)[component] > 1
    members = np.flatnonzero(looping)
    members = members[np.argsort(component[members], kind="stable")]
    spent = 0

    def spend(left: float, right: float) -> None:
        nonlocal spent
        spent += 1
        if spent % 100_000 == 0:
            limits.within(spent, MAX_OPERATIONS, "operations to sum out loops of instant steps")
            progress("summing out loops of instant steps", spent / MAX_OPERATIONS)

    entries: list[tuple[int, int, float]] = []
    for loop in np.split(members, np.flatnonzero(np.diff(component[members])) + 1):
        numbers = {state: n for n, state in enumerate(loop.tolist())}  # the exits follow
        rows: list[Row] = []
        for state in loop:
            own = slice(steps.indptr[state], steps.indptr[state + 1])
            ends = [numbers.setdefault(target, len(numbers)) for target in steps.indices[own].tolist()]
            rows.append(dict(zip(ends, steps.data[own].tolist(), strict=True)))
        states, ways_in = (
            list(numbers),
            {state: {numbers[state]: 1.0} for state in loop[entered[loop]].tolist()},
        )
        bypass([*rows, *({} for _ in states[len(loop) :]), *ways_in.values()], spend)
        entries += [(state, states[n], chance) for state, row in ways_in.items() for n, chance in row.items()]
    sources, targets, chances = zip(*entries, strict=True)
    direct = sparse.csr_array((chances, (sources, targets)), steps.shape)
    return sparse.diags_array(~looping, dtype=float) @ steps + direct
