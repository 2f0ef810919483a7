"""Kernels: weights whose initial value is drawn.

Each entry has a stream of its own, made from the run's `weight_seed` and a hash of the entry's address. So
its value does not depend on when the run first meets it.
"""

from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import kernel
from rhocalc.native.primitives import invoke
from rhocalc.native.random import seed
from rhocalc.native.struct import Record


class DrawnWeight(Record):
    cell: int
    entry: int  # of the theory's routine
    operands: int
    stream: int


DRAWN_SIZE = len(DrawnWeight.fields)


@kernel
def initial_value(m: Machine, at: int) -> float:
    """The value in this run of the drawn weight at an offset of `m.drawn`. The run's own stream is kept."""
    weight, saved = DrawnWeight(m.drawn, at), (m.random[0], m.random[1], m.random[2], m.random[3])
    seed(m.random, m.weight_seed, weight.stream)
    value = invoke(m.routine, m, weight.entry, weight.operands)
    m.random[0], m.random[1], m.random[2], m.random[3] = saved
    return value


@kernel
def draw_weights(m: Machine) -> None:
    """Give every drawn weight its initial value. The propensities must then be settled."""
    for at in range(0, len(m.drawn), DRAWN_SIZE):
        m.value[DrawnWeight(m.drawn, at).cell] = initial_value(m, at)
        m.settled = 0
    m.needs_draws = 0
