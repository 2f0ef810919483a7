"""Kernels that a theory's generated code calls. Each gives the same bits in Python as in machine code."""

import math

from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline

# Floats that stand for rationals are equal if they agree this closely, relative to their size.
TOLERANCE = 2.0**-44


@inline
def minus(a: float, b: float) -> float:
    """A difference of rationals, which is 0 when only rounding is left of it."""
    return 0.0 if abs(a - b) < TOLERANCE * abs(a) else a - b


@inline
def floor(a: float) -> float:
    return float(math.floor(a)) if abs(a) < 2.0**52 else a


@inline
def rational_floor(a: float) -> float:
    nearest = floor(a + 0.5)
    return nearest if minus(a, nearest) == 0 else floor(a)


@inline
def snap(a: float, denominator: float) -> float:
    """The float nearest to the lattice point that `a` stands for, whatever sums led there."""
    if denominator > 0 and abs(a * denominator) < 2.0**50:
        return floor(a * denominator + 0.5) / denominator
    return a


@inline
def divide(a: float, b: float) -> float:
    return a / b if b != 0 else math.nan


@inline
def lesser(a: float, b: float) -> float:
    return a if a < b or a != a else b


@inline
def greater(a: float, b: float) -> float:
    return a if a > b or a != a else b


@inline
def exp(a: float) -> float:
    return math.inf if a > 709.78 else math.exp(a)


@inline
def log(a: float) -> float:
    return math.log(a) if a > 0 else math.nan


@inline
def sqrt(a: float) -> float:
    return math.sqrt(a) if a >= 0 else math.nan


@inline
def sin(a: float) -> float:
    return math.sin(a) if abs(a) < math.inf else math.nan


@inline
def cos(a: float) -> float:
    return math.cos(a) if abs(a) < math.inf else math.nan


@inline
def power(a: float, b: float) -> float:
    if (a < 0 and b != floor(b)) or (a == 0 and b < 0):
        return math.nan
    if a != 0 and not (abs(b) <= 10 and 1e-30 < abs(a) < 1e30) and b * math.log(abs(a)) > 709.78:
        return math.inf
    return math.pow(a, b)


@inline
def decayed(m: Machine, trace: int) -> float:
    level: float = m.value[trace]
    return level * math.exp((m.value[trace + 1] - m.time) / m.value[trace + 2]) if level != 0 else 0.0
