"""Kernels: the heap of pending `after`s and `at`s, by time and then by the order of scheduling."""

from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Floats

# An `at` goes before any `after` of its time, and what it adds goes before the next `at`.
FIRST_AT = -(2**52)
AT_SPACING = 2**26


@inline
def _sooner(timer: Floats, at: int, due: float, order: float) -> int:
    return int(timer[3 * at] < due) | (int(timer[3 * at] == due) & int(timer[3 * at + 1] < order))


@inline
def _move(timer: Floats, source: int, hole: int) -> None:
    for n in range(3):
        timer[3 * hole + n] = timer[3 * source + n]


@inline
def _place(timer: Floats, hole: int, due: float, order: float, arrival: float) -> None:
    while hole > 0 and not _sooner(timer, (hole - 1) >> 1, due, order):
        _move(timer, (hole - 1) >> 1, hole)
        hole = (hole - 1) >> 1
    timer[3 * hole], timer[3 * hole + 1], timer[3 * hole + 2] = due, order, arrival


@kernel
def schedule(m: Machine, due: float, arrival: int) -> None:
    _place(m.timer, m.timers, due, float(m.sequence), float(arrival))
    m.sequence += 1
    m.timers += 1


@kernel
def unschedule(m: Machine) -> None:
    """Remove the soonest timer. Its hole sinks all the way, since the last timer belongs near the leaves."""
    m.timers -= 1
    timer, last, hole = m.timer, m.timers, 0
    while 2 * hole + 2 <= last:
        child = 2 * hole + 1
        child += _sooner(timer, child + 1, timer[3 * child], timer[3 * child + 1])
        _move(timer, child, hole)
        hole = child
    if hole != last:
        _place(timer, hole, timer[3 * last], timer[3 * last + 1], timer[3 * last + 2])
