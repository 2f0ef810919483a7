"""Rows that the sampler has recorded, as a frame over which observables are evaluated."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from rhocalc.calculus.expressions import Reading
from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.network.tables import Tables, unchained
from rhocalc.engine.observables.frame import Column, Frame, payloads_of
from rhocalc.errors import RhoError
from rhocalc.simulate.run.engines import Runnable
from rhocalc.simulate.run.sampling import ROW_HEADER, TIME, TIME_LOW
from rhocalc.theory.theory import Observable

_LEVEL, _WRITTEN, _TIME_CONSTANT, _WRITTEN_LOW = map(
    Trace.fields.index, ("level", "written", "time_constant", "written_low")
)


class _Carriers(NamedTuple):
    """The species of a network that carry some payloads."""

    members: object  # the network's list of them when this was worked out
    columns: list[int]
    shares: Column  # for each: how many payloads it has, and `scale` times their sum and absolute sum
    scale: int  # 0 if they are not all small rationals


_CARRIERS: WeakKeyDictionary[Tables, dict[Reading, _Carriers]] = WeakKeyDictionary()


def _carriers(net: Tables, reading: Reading) -> _Carriers:
    cells = [cell for cell, _ in unchained(net.members[reading])]
    carried = [payloads_of(net.meaning[cell], reading) for cell in cells]
    scale = 1
    for value in (value for own in carried for value, _ in own):
        is_small = type(value) in (int, Fraction) and abs(value) < 2**53
        if not is_small or (scale := math.lcm(scale, value.denominator)) >= 2**53:
            return _Carriers(net.members[reading], [], np.empty(0), 0)
    shares = [
        [sum(n for _, n in own), sum(x * n * scale for x, n in own), sum(abs(x) * n * scale for x, n in own)]
        for own in carried
    ]
    columns = [ROW_HEADER + net.position[cell] for cell in cells]
    return _Carriers(net.members[reading], columns, np.array(shares, float).reshape(-1, 3), scale)


@contextmanager
def blamed_on(observable: Observable) -> Iterator[None]:
    try:
        yield
    except RhoError as error:
        raise error.at(observable.place).during_run(observable.name) from None


class Rows(Frame):
    """`chosen` picks rows, perhaps with repeats. Each is read `offset` after its own time."""

    def __init__(
        self,
        net: Runnable,
        rows: Column,
        chosen: slice | np.ndarray = slice(None),
        offset: Column | float = 0.0,
    ) -> None:
        self.rows, self.chosen, self.offset = rows, chosen, offset
        # The interpreter computes whatever a frame would need the species of a network for.
        super().__init__(cast(Tables, net), len(self.header(TIME)))

    def header(self, position: int) -> Column:
        return self.rows[self.chosen, position]

    def column(self, cell: int) -> Column:
        return self.header(ROW_HEADER + self.net.position[cell])

    def time(self) -> Column:
        return self.header(TIME) + (self.header(TIME_LOW) + self.offset)

    def payload_fold(self, name: str, reading: Reading) -> Column | None:
        """Rational payloads are added up as multiples of one fraction, for as long as floats are exact."""
        known = _CARRIERS.setdefault(self.net, {})
        if reading not in known or known[reading].members is not self.net.members[reading]:
            known[reading] = _carriers(self.net, reading)
        _, columns, shares, scale = known[reading]
        if not scale:
            return None
        length, total, size = (self.rows[self.chosen][:, columns] @ shares).T
        if scale * length.max(initial=0) + size.max(initial=0) >= 2**53:
            return None
        found: Column = length if name == "len" else total / (scale * length if name == "mean" else scale)
        return found

    def time_constant(self, cell: int) -> Column:
        return self.column(cell + _TIME_CONSTANT)

    def trace(self, cell: int) -> Column:
        age = self.header(TIME) - self.column(cell + _WRITTEN)
        age += self.header(TIME_LOW) - self.column(cell + _WRITTEN_LOW)
        return self.column(cell + _LEVEL) * np.exp(-(age + self.offset) / self.time_constant(cell))
