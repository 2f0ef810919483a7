"""Finds which keys can change which observables, by following a network's dependency graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.expressions import readings_in
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.network.network import Network
from rhocalc.theory.theory import Observable

type Influence = NDArray[np.bool_]  # by key and observable; False only where no effect is possible

_MOST_REACTIONS = 10_000


def influence(net: Network, observables: Sequence[Observable]) -> Influence | None:
    """The network must have all of its reactions worked out. None if it is too large to follow."""
    m = net.machine
    if m.reactions > _MOST_REACTIONS or net.shared_steps or net.thresholds:  # these hide some readers
        return None
    by_key: list[list[int]] = [[] for _ in net.theory.all_keys]
    for reaction in range(m.reactions):
        by_key[m.effect[4 * reaction + 2] - FIRST_KEY].append(reaction)
    read = [_cells_read(net, observable) for observable in observables]
    changed = [_cells_changed(net, reactions) for reactions in by_key]
    return np.array([[a is None or b is None or not a.isdisjoint(b) for b in read] for a in changed], bool)


def _cells_read(net: Network, observable: Observable) -> set[int] | None:
    """None if the observable may read any cell."""
    cells = set()
    for reading in readings_in(observable.value):
        if reading.kind in ("count", "fired", "weight", "trace") and reading in net.watched:
            cells.add(net.watched[reading])
        elif reading.kind != "now":
            return None
    return cells


def _cells_changed(net: Network, reactions: list[int]) -> set[int] | None:
    """The cells changed by these reactions and by all whose rates depend on them. None if that may be any."""
    m, cells = net.machine, set[int]()
    seen, pending = set(reactions), list(reactions)
    for reaction in pending:
        if reaction < 0:  # a capacity
            return None
        first, last, key_cell, steps = m.effect[4 * reaction : 4 * reaction + 4]
        if steps:  # an update, a delay or the like
            return None
        for cell in {key_cell, *m.change_cell[first:last]} - cells:
            cells.add(cell)
            pending += (readers := set(net.readers(cell)) - seen)
            seen |= readers
    return cells
