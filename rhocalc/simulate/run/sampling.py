"""Kernels: recording rows of cells, at the points of a grid and for each wait of a time average."""

import math

from rhocalc.engine.kernels.clock import is_past
from rhocalc.engine.kernels.machine import FIRST_KEY, INTERPRET_SAMPLE, Effect, Machine
from rhocalc.engine.kernels.pools import summed
from rhocalc.engine.kernels.propensity import current
from rhocalc.native.kernel import inline, kernel
from rhocalc.native.primitives import delegate
from rhocalc.simulate.run.sampler import Sampler

# A row starts with these. Its slot is its place among the samples, or for a wait, -1 less its batch's place.
TIME, TIME_LOW, SLOT, LENGTH, ROW_HEADER = range(5)
BATCHES = 64  # equal parts of the period of a time average
_INSPECTED = 4  # reactions that each wait looks at, to see which keys are enabled


@kernel
def record_until(s: Sampler, m: Machine, time: float, low: float) -> bool:
    """Record the configuration, which holds until a time. False if the buffer filled up first."""
    while s.point < s.points and is_past(m, time, low, s.grid[s.point]):
        point = s.grid[s.point]
        if not _record_point(s, m, point, m.time_low if point == m.time else 0.0):
            return False
    return time < s.average_from or s.average_from == math.inf or _record_wait(s, m, time, low)


@kernel
def record_end(s: Sampler, m: Machine, time: float, low: float) -> bool:
    """Record how a run ended. A grid whose last point is infinity asks for a sample of that."""
    while s.point < s.points and s.grid[s.points - 1] == math.inf:
        if not _record_point(s, m, time, low):
            return False
    if s.covered >= s.average_from:
        _count_firings(s, m, 1.0)
    return True


@inline
def _record_point(s: Sampler, m: Machine, time: float, low: float) -> bool:
    has_room = _record(s, m, time, low, (s.run - s.first_run) * s.points + s.point, 0.0)
    s.point += int(has_room)
    return has_room


@kernel
def _record_wait(s: Sampler, m: Machine, time: float, low: float) -> bool:
    """Record a row for each batch that the wait until a time falls in."""
    if s.covered < s.average_from:
        s.covered, s.covered_low = s.average_from, m.time_low if m.time == s.average_from else 0.0
        _count_firings(s, m, -1.0)
    while s.batch < BATCHES:
        edge = s.until - (s.until - s.average_from) * (BATCHES - 1 - s.batch) / BATCHES
        to_edge, to_time = (edge - s.covered) - s.covered_low, (time - s.covered) + (low - s.covered_low)
        if to_time <= 0:
            break
        slot = -1 - ((s.run - s.first_run) * BATCHES + s.batch)
        if to_edge > 0 and not _record(s, m, s.covered, s.covered_low, slot, min(to_edge, to_time)):
            return False
        if 2 * s.batch >= BATCHES and len(s.enabled) != 0:
            _inspect(s, m, m.reactions if to_edge <= to_time else min(m.reactions, _INSPECTED))
        if to_time < to_edge:
            s.covered, s.covered_low = time, low
        else:
            s.covered, s.covered_low, s.batch = edge, 0.0, s.batch + 1
    return True


@inline
def _count_firings(s: Sampler, m: Machine, sign: float) -> None:
    for key in range(s.keys if len(s.fired_in_window) != 0 else 0):
        s.fired_in_window[(s.run - s.first_run) * s.keys + key] += sign * m.value[FIRST_KEY + key]


@inline
def _inspect(s: Sampler, m: Machine, reactions: int) -> None:
    for _ in range(reactions):
        reaction = s.next_inspected if s.next_inspected < m.reactions else 0
        key = Effect(m.effect, 4 * reaction).key_cell - FIRST_KEY
        if key >= 0 and summed(m, reaction) > 0:
            s.enabled[(s.run - s.first_run) * s.keys + key] = 1
        s.next_inspected = reaction + 1


@inline
def _record(s: Sampler, m: Machine, time: float, low: float, slot: int, length: float) -> bool:
    row, width = s.filled, ROW_HEADER + m.columns
    is_summed = s.sums_waits != 0 and slot < 0
    continues = is_summed and row != 0 and s.sample[row - width + SLOT] == slot
    if row + width > s.room and not continues:
        return False
    if m.sums != 0:
        _sum_propensities(m, time, low)
    if m.interpreter != 0:
        delegate(m.interpreter, m.interpreter_state, INTERPRET_SAMPLE, 0)
    if continues:
        s.sample[row - width + LENGTH] += length
        for n in range(m.columns):
            s.sample[row - m.columns + n] += m.value[m.column[n]] * length
        return True
    s.sample[row + TIME], s.sample[row + TIME_LOW] = time, low
    s.sample[row + SLOT], s.sample[row + LENGTH] = slot, length
    for n in range(m.columns):
        s.sample[row + ROW_HEADER + n] = m.value[m.column[n]] * (length if is_summed else 1.0)
    s.filled = row + width
    return True


@kernel
def _sum_propensities(m: Machine, time: float, low: float) -> None:
    """Fill the cells of the observed propensities. Those that move are read at the sample's time."""
    present = m.time, m.time_low
    m.time, m.time_low = time, low
    for n in range(m.sums):
        m.value[m.summed[2 * n]] = 0.0
    for n in range(m.sums):
        m.value[m.summed[2 * n]] += current(m, m.summed[2 * n + 1])
    m.time, m.time_low = present
