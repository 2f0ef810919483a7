"""Kernels: the heap of pending `after`s and `at`s, by time and then by the order of scheduling."""

from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Floats
from rhocalc.network.machine import Machine

# An `at` goes before any `after` of its time, and what it adds goes before the next `at`.
FIRST_AT = -(2**52)
AT_SPACING = 2**26


@inline
def _sooner(timer: Floats, one: int, other: int) -> bool:
    if timer[3 * one] != timer[3 * other]:
        return bool(timer[3 * one] < timer[3 * other])
    return bool(timer[3 * one + 1] < timer[3 * other + 1])


@inline
def _swap(timer: Floats, one: int, other: int) -> None:
    for n in range(3):
        timer[3 * one + n], timer[3 * other + n] = timer[3 * other + n], timer[3 * one + n]


@kernel
def schedule(m: Machine, due: float, arrival: int) -> None:
    timer, at = m.timer, m.timers
    timer[3 * at], timer[3 * at + 1], timer[3 * at + 2] = due, m.sequence, arrival
    m.sequence += 1
    m.timers += 1
    while at > 0 and _sooner(timer, at, (at - 1) >> 1):
        _swap(timer, at, (at - 1) >> 1)
        at = (at - 1) >> 1


@kernel
def unschedule(m: Machine) -> None:
    """Remove the soonest timer."""
    timer, at = m.timer, 0
    m.timers -= 1
    _swap(timer, 0, m.timers)
    while 2 * at + 1 < m.timers:
        child = 2 * at + 1
        if child + 1 < m.timers and _sooner(timer, child + 1, child):
            child += 1
        if not _sooner(timer, child, at):
            break
        _swap(timer, at, child)
        at = child
