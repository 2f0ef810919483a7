"""Rows that the sampler has recorded, as a frame over which observables are evaluated."""

from typing import cast

import numpy as np

from rhocalc.engine.kernels.traces import Trace
from rhocalc.engine.network.tables import Tables
from rhocalc.engine.observables.frame import Column, Frame
from rhocalc.simulate.run.engines import Runnable
from rhocalc.simulate.run.sampling import ROW_HEADER, TIME, TIME_LOW

_LEVEL, _WRITTEN, _TIME_CONSTANT, _WRITTEN_LOW = map(
    Trace.fields.index, ("level", "written", "time_constant", "written_low")
)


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

    def time_constant(self, cell: int) -> Column:
        return self.column(cell + _TIME_CONSTANT)

    def trace(self, cell: int) -> Column:
        age = self.header(TIME) - self.column(cell + _WRITTEN)
        age += self.header(TIME_LOW) - self.column(cell + _WRITTEN_LOW)
        return self.column(cell + _LEVEL) * np.exp(-(age + self.offset) / self.time_constant(cell))
