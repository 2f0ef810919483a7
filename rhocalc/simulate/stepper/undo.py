"""A run that can be put back exactly as it was: its cells, its generator and the order of its reactions.

Networks share their tables until one has to grow. So a move that grew nothing is undone from the cells that
it changed, and any other from the network that it left behind.
"""

import copy
from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.expressions import Probe
from rhocalc.engine.kernels.machine import STATE_ARRAYS, Machine
from rhocalc.engine.network.network import Network
from rhocalc.simulate.run.trajectory import Checkpoint, Collection, Listener, Run

_SCALARS = [name for name in Machine.scalars if name != "routine"]  # which points at one machine's callback
_SHORT = 64  # an array this short is kept whole


class Counters(NamedTuple):
    """What a run knows beyond its network."""

    events: int
    due: float
    pause: int
    collection: Collection


class Mark(NamedTuple):
    """A whole position."""

    net: Network
    counters: Counters

    @property
    def size(self) -> int:
        return 50 * len(self.net.meaning) + len(self.net.machine.timer) + len(self.net.machine.operand)


class Patch(NamedTuple):
    """A position, as it differs from another over the same tables."""

    arrays: dict[str, tuple[NDArray[np.intp] | None, Any]]  # (where, what), or (None, the whole array)
    scalars: list[float]
    counters: Counters

    @property
    def size(self) -> int:
        return 200 + 2 * sum(len(values) for _, values in self.arrays.values())

    def apply(self, m: Machine) -> None:
        for name, (where, values) in self.arrays.items():
            if where is None:
                setattr(m, name, copy.copy(values))
            else:
                _bits(getattr(m, name))[where] = values
        for name, value in zip(_SCALARS, self.scalars, strict=True):
            setattr(m, name, value)


def _bits(values: array[Any]) -> NDArray[Any]:
    return np.frombuffer(values, f"u{values.itemsize}")


def differing(one: array[Any], other: array[Any]) -> NDArray[np.intp]:
    unequal: NDArray[np.bool_] = _bits(one) != _bits(other)
    return unequal.nonzero()[0]


def same_tables(one: Network, other: Network) -> bool:
    return one.reactions is other.reactions


def same_cells(one: Network, other: Network) -> bool:
    """Whether one grew from the other, with no rebuilding between them."""
    return one.namespaces is other.namespaces


class Rewindable(Run):
    """`committed` is the position at the last `commit`, to which `rewind` can always return."""

    def __init__(self, start: Network, key: tuple[int, int], listener: Listener) -> None:
        super().__init__(start, key, listener)
        self.keep_log()
        self.committed = self.mark()

    def resume(self, saved: Checkpoint, probes: tuple[Probe, ...] = ()) -> None:
        """Products are worked out ahead, to keep single firings cheap, unless they bring new species."""
        super().resume(saved, probes)
        self.catch_up()
        ahead = self.net.borrow()
        ahead.own()
        ahead.anticipate(most_species=len(self.net.species))
        if len(ahead.species) == len(self.net.species):
            self.adopt(ahead)

    def catch_up(self) -> None:
        """Bring in whatever is due at this very time, and draw the next wait. Every position is left so."""
        while self.advance(steps=0) == "interrupted":
            pass

    def mark(self) -> Mark:
        self.net.borrowed = True
        return Mark(self.net.borrow(), self._counters())

    def commit(self) -> Mark | Patch:
        """Accept the present position, and give the way back to the one before."""
        before = self.committed
        if not same_tables(before.net, self.net):
            self.committed = self.mark()
            return before
        old, new = before.net.machine, self.net.machine
        back = Patch({}, [getattr(old, name) for name in _SCALARS], before.counters)
        forth = Patch({}, [getattr(new, name) for name in _SCALARS], self._counters())
        for name in STATE_ARRAYS:
            was, now = getattr(old, name), getattr(new, name)
            if len(was) != len(now) or len(now) <= _SHORT:
                back.arrays[name], forth.arrays[name] = (None, was), (None, now)
            else:
                where = differing(was, now)
                back.arrays[name], forth.arrays[name] = (where, _bits(was)[where]), (where, _bits(now)[where])
        forth.apply(old)
        self.committed = Mark(before.net, forth.counters)
        return back

    def rewind(self, to: Mark | Patch) -> None:
        if isinstance(to, Mark):
            self.adopt(to.net.borrow())
        else:
            to.apply(self.net.machine)
        s = self.sampler
        s.events, s.due, s.pause, self.collection = to.counters
        s.chosen, s.filled, s.logged, s.counted = -1, 0, 0, s.events

    def _counters(self) -> Counters:
        s = self.sampler
        return Counters(s.events, s.due, s.pause, self.collection)
