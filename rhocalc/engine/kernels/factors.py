"""Kernels: the factors and gates of a propensity that do not fit in its three cells."""

import math

from rhocalc.engine.kernels.machine import ASK, AT_LEAST, AT_MOST, END, RATE, RECTIFIED, TIMES, Machine
from rhocalc.expressions.floats import greater
from rhocalc.native.kernel import inline
from rhocalc.native.primitives import invoke


@inline
def through(m: Machine, at: int, a: float) -> float:
    """A partial propensity `a`, after the list of steps at an offset."""
    while a != 0 and m.step[at] != END:
        a = after_step(m, at, a)
        at += 3
    return a


@inline
def after_step(m: Machine, at: int, a: float) -> float:
    """A rate that is negative or not finite passes every gate, so that a gate never hides it."""
    operation, x, y, value = m.step[at], m.step[at + 1], m.step[at + 2], m.value
    if operation == TIMES:
        return float(a * (value[x] - y))
    if operation == RECTIFIED:
        return a * greater(value[x], 0.0)
    if operation == RATE:
        return a * invoke(m.routine, m, x, y)
    if not 0 < a < math.inf:
        return a
    if operation == AT_LEAST:
        return a if value[x] >= value[y] else 0.0
    if operation == AT_MOST:
        return a if value[x] <= value[y] else 0.0
    return math.inf if operation == ASK or value[x] != value[y] else a
