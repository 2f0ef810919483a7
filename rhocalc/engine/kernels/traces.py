"""Kernels: traces, which decay between writes, and the ranges that they and `now` cover in a window of time.

A bound on a rate assumes that each trace which the rate reads stays in a range. The trace's *guard* is the
set of levels that can be written to it without breaking any such assumption. A write inside the guard costs
no more than the write. One outside it puts the trace on a list, and its readers then get new bounds.
"""

import math

from rhocalc.engine.kernels.clock import later
from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import Table
from rhocalc.native.struct import Record

END_OF_TIME = 1e150  # a rate that moves is followed this far
_FAINTEST = 2.0**-1022
_TABULATED, _STEPS = 8, 256  # time constants, and entries of the table for each
_DECAYS = Table(math.exp(-step / _STEPS) for step in range(_TABULATED * _STEPS))


class Trace(Record):
    """The cells of a trace."""

    level: float  # when it was last written
    written: float
    time_constant: float
    written_low: float
    guard_low: float
    guard_high: float
    next_escaped: float


RECORDED_CELLS = Trace.fields.index("guard_low")  # those that a sample needs


def new_trace(time_constant: float) -> tuple[float, ...]:
    """The first values of a trace's cells."""
    return 0.0, 0.0, time_constant, 0.0, -math.inf, math.inf, 0.0


@inline
def _decay(level: float, x: float) -> float:
    """A level after `x` time constants. It keeps its sign for ever, so underflow crosses no threshold."""
    if x < _TABULATED:  # a table and a short series are right to the last digit, and much quicker than `exp`
        steps = int(x * _STEPS)
        left, rest = level * _DECAYS[steps], math.fma(steps, -1 / _STEPS, x)
        square = rest * rest
        tail = math.fma(square, math.fma(rest, -1 / 120, 1 / 24), math.fma(rest, -1 / 6, 1 / 2))
        left = math.fma(left, math.fma(square, tail, -rest), left)
    else:
        left = level * math.exp(-x) if x < 745 else 0.0
    return left if abs(left) > _FAINTEST else math.copysign(min(_FAINTEST, abs(level)), level)


@inline
def decayed(m: Machine, cell: int) -> float:
    """A trace's present value."""
    trace = Trace(m.value, cell)
    age = (m.time - trace.written) + (m.time_low - trace.written_low)
    return _decay(trace.level, max(age, 0.0) / trace.time_constant)


@inline
def write_trace(m: Machine, cell: int, level: float) -> None:
    trace = Trace(m.value, cell)
    trace.level, trace.written, trace.written_low = level, m.time, m.time_low
    if level < trace.guard_low or level > trace.guard_high:
        trace.guard_low, trace.guard_high = -math.inf, math.inf
        trace.next_escaped, m.escaped = float(m.escaped), cell


@kernel
def trace_range(m: Machine, cell: int) -> tuple[float, float]:
    """The least and the greatest value of a trace in the window, if writes keep it within the margin."""
    trace, level = Trace(m.value, cell), decayed(m, cell)
    x = m.window_width / trace.time_constant
    last = _decay(level, x)
    low, high = min(level, last), max(level, last)
    if m.margin == 0:
        if m.guarding != 0:
            trace.guard_low, trace.guard_high = math.inf, -math.inf
        return low, high
    if m.keeps_sign == 0:
        low, high = low - m.margin, high + m.margin
    elif level < 0:
        low, high = low - m.margin, min(high + m.margin, -_FAINTEST)
    else:
        low, high = max(low - m.margin, 0.0), high + m.margin
    if m.guarding != 0:
        trace.guard_low, trace.guard_high = max(trace.guard_low, low), min(trace.guard_high, high)
    return min(low, _decay(low, x)), max(high, _decay(high, x))


@inline
def time_range(m: Machine) -> tuple[float, float]:
    """The least and the greatest value of `now` in the window."""
    return m.time, max(m.time, later(m.time, m.time_low, min(m.window_width, END_OF_TIME))[0])
