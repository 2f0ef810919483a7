"""Kernels on traces."""

import math

from rhocalc.engine.kernels.machine import Machine
from rhocalc.native.kernel import inline


@inline
def decayed(m: Machine, trace: int) -> float:
    level: float = m.value[trace]
    return level * math.exp((m.value[trace + 1] - m.time) / m.value[trace + 2]) if level != 0 else 0.0


@inline
def write_trace(m: Machine, trace: int, level: float) -> None:
    m.value[trace], m.value[trace + 1] = level, m.time


@inline
def trace_range(m: Machine, trace: int) -> tuple[float, float]:
    return min(decayed(m, trace), 0.0), max(decayed(m, trace), 0.0)


@inline
def time_range(m: Machine) -> tuple[float, float]:
    return m.time, math.inf
