"""Kernels: the heap of pending `after`s and `at`s, by time and then by the order of scheduling."""

from rhocalc.engine.kernels.clock import TIE, delayed, low_part, precedes
from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.struct import Floats, Record

# An `at` goes before any `after` of its time, and what it adds goes before the next `at`.
FIRST_AT = -(2**52)
AT_SPACING = 2**26


class Timer(Record):
    due: float
    order: float
    arrival: float
    due_low: float


TIMER_SIZE = len(Timer.fields)


@inline
def _is_sooner(heap: Floats, position: int, due: float, low: float, order: float) -> int:
    """No branch could be predicted here, so there is none."""
    timer = Timer(heap, TIMER_SIZE * position)
    gap, tie = (due - timer.due) + (low - timer.due_low), TIE * min(due, timer.due)
    return int(gap > tie) | (int(gap >= -tie) & int(timer.order < order))


@inline
def _move(heap: Floats, source: int, hole: int) -> None:
    for n in range(TIMER_SIZE):
        heap[TIMER_SIZE * hole + n] = heap[TIMER_SIZE * source + n]


@inline
def _place(heap: Floats, hole: int, due: float, low: float, order: float, arrival: float) -> None:
    while hole > 0 and not _is_sooner(heap, (hole - 1) >> 1, due, low, order):
        _move(heap, (hole - 1) >> 1, hole)
        hole = (hole - 1) >> 1
    timer = Timer(heap, TIMER_SIZE * hole)
    timer.due, timer.due_low, timer.order, timer.arrival = due, low, order, arrival


@kernel
def schedule_exactly(m: Machine, due: float, low: float, arrival: int) -> None:
    """Add a timer. The heap must have room for it."""
    _place(m.timer, m.timers, due, low, float(m.sequence), float(arrival))
    m.sequence += 1
    m.timers += 1
    m.alarm = min(m.alarm, due)


@inline
def schedule(m: Machine, due: float, arrival: int) -> None:
    """Add a timer for a written time. `m.time` stands for this very moment."""
    schedule_exactly(m, due, m.time_low if due == m.time else low_part(due), arrival)


@inline
def schedule_after(m: Machine, delay: float, arrival: int) -> None:
    due, low = delayed(m.time, m.time_low, delay)
    schedule_exactly(m, due, low, arrival)


@inline
def is_due(m: Machine) -> bool:
    """Whether a timer is due at this very moment."""
    timer = Timer(m.timer, 0)
    return m.timers != 0 and not precedes(m.time, m.time_low, timer.due, timer.due_low)


def is_inside_at(m: Machine) -> bool:
    """Whether an `at` block has begun, and something that it adds or removes is still to come."""
    order = int(Timer(m.timer, 0).order) if m.timers else 0
    return order < 0 and order % AT_SPACING != 0


@kernel
def unschedule(m: Machine) -> None:
    """Remove the soonest timer. Its hole sinks all the way, since the last timer belongs near the leaves."""
    m.timers -= 1
    heap, hole = m.timer, 0
    while 2 * hole + 2 <= m.timers:
        child = 2 * hole + 1
        left = Timer(heap, TIMER_SIZE * child)
        child += _is_sooner(heap, child + 1, left.due, left.due_low, left.order)
        _move(heap, child, hole)
        hole = child
    if hole != m.timers:
        last = Timer(heap, TIMER_SIZE * m.timers)
        _place(heap, hole, last.due, last.due_low, last.order, last.arrival)
