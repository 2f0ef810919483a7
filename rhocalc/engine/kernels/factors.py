"""Kernel: the factors and gates of a propensity that do not fit its three cells."""

import math

from rhocalc.engine.kernels.machine import ASK, AT_LEAST, AT_MOST, END, RATE, TIMES, Machine
from rhocalc.native.kernel import inline
from rhocalc.native.primitives import invoke


@inline
def through(m: Machine, at: int, a: float) -> float:
    """`a`, after a list of steps. A negative rate passes every gate, so that a gate never hides it."""
    step, value = m.step, m.value
    while a != 0 and step[at] != END:
        operation, x, y = step[at], step[at + 1], step[at + 2]
        if operation == TIMES:
            a *= value[x] - y
        elif operation == RATE:
            a *= invoke(m.routine, m, x, y)
        elif not 0 < a < math.inf:
            break
        elif operation == AT_LEAST:
            a = a if value[x] >= value[y] else 0.0
        elif operation == AT_MOST:
            a = a if value[x] <= value[y] else 0.0
        elif operation == ASK or value[x] != value[y]:
            a = math.inf
        at += 3
    return a
