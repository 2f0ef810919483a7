"""Kernels: Gillespie's direct method, with sampling, timers and one run after another."""

import math

from rhocalc.engine.kernels.firing import fire, ready
from rhocalc.engine.kernels.machine import FIRED, FIRST_KEY, PRINTED, ROOT, Machine
from rhocalc.engine.kernels.pools import current
from rhocalc.engine.kernels.propensity import settle
from rhocalc.engine.kernels.sum_tree import is_ready, select
from rhocalc.engine.kernels.timers import AT_SPACING, unschedule
from rhocalc.native.kernel import Native, inline, kernel
from rhocalc.native.random import exponential, seed
from rhocalc.native.struct import Floats, Ints, Longs, Struct, Words, struct
from rhocalc.simulate.run.vector_loop import WORTHWHILE, Small, burst

# Why the kernel returns, besides what a firing reports.
MARKED, PAUSED, FULL, FINISHED = range(10, 14)
# Why a run ends. UNFINISHED is also what `_boundary` says when the next event may go ahead.
UNFINISHED, UNTIL, ABSORBED, STEPS = range(4)
_EVENT, _AGAIN = -1, -2

TIME, SLOT, LENGTH, ROW_HEADER = range(4)  # a row of samples, before the columns
BATCHES = 64
_EARLY = 1 - 1e-12  # ten delays of 0.1 are due by time 1, whatever their sum rounds to


@struct
class Sampler(Struct):
    machine: Machine
    small: Small
    in_lanes: int  # whether that still describes the network

    # The run. A drawn wait or reaction is kept over a return, so returning never changes the path.
    until: float
    limit: int  # on events
    events: int
    due: float  # NaN when it has yet to be drawn
    chosen: int
    arriving: int  # whether `last` is an arrival
    last: int
    pause: int  # return once `events` reaches this
    fuel: int  # or after about this many more
    counted: int  # the events that fuel has paid for
    halt: int
    horizon: float

    # Samples: one row for each point of the grid, and from `average_from` on, one for each wait.
    grid: Floats
    points: int
    point: int
    average_from: float
    batch: int
    covered: float
    sample: Floats
    filled: int
    room: int

    # The log of events.
    log_time: Floats
    log_reaction: Ints
    logged: int
    log_room: int

    # The runs from `first_run` to `last_run`, each of which starts from a copy of these.
    key: Words
    run: int
    first_run: int
    last_run: int
    restarts: int  # 0 once the network has grown, since the next run must not see that
    start: Machine
    cells: int
    stop: Longs
    total_events: Longs
    end: Floats
    keys: int
    fired: Floats


def _advance(s: Sampler) -> int:
    m = s.machine
    settle(m)
    s.halt = 0
    while True:
        if not is_ready(m):
            return PAUSED if s.events >= s.pause else MARKED
        total = m.tree[ROOT]
        if s.due != s.due or total == 0:
            s.due = m.time + exponential(m.random) * m.scale / total if total > 0 else math.inf
        if s.due >= s.horizon or s.events >= s.halt or (m.timers != 0 and m.timer[0] * _EARLY <= s.due):
            status = _boundary(s, m)
            if status == _AGAIN:
                continue
            if status != _EVENT:
                return status
        reaction, m.time = s.chosen if s.chosen >= 0 else select(m), s.due
        if reaction < 0:
            s.due, s.halt = math.nan, 0
            continue
        status = fire(m, m.effect, reaction)
        if status != FIRED and status != PRINTED:
            s.chosen, s.last, s.arriving = reaction, reaction, 0
            return status
        s.events += 1
        s.due, s.chosen = math.nan, -1
        if s.log_room != 0:
            s.log_time[s.logged], s.log_reaction[s.logged] = m.time, reaction
            s.logged += 1
        if status == PRINTED:
            s.last, s.arriving = reaction, 0
            return status


advance = Native(_advance, "the simulator")


@kernel
def _boundary(s: Sampler, m: Machine) -> int:
    """Whatever comes before the next event: a pause, samples, a timer, or the end of the run."""
    s.fuel -= s.events - s.counted
    s.counted = s.events
    if s.events >= s.pause or s.fuel <= 0:
        return PAUSED
    s.fuel -= 1
    timed = m.timers != 0 and m.timer[0] <= s.due
    following = m.timer[0] * _EARLY if timed else s.due
    if not _record_until(s, m, following):
        return FULL
    if following > s.until or following == math.inf:
        return _finish(s, m, ABSORBED if m.tree[ROOT] == 0 and m.timers == 0 else UNTIL)
    if s.events >= s.limit and not (timed and following <= m.time):
        return _finish(s, m, STEPS)
    if timed:
        return _arrive(s, m)
    if s.log_room != 0 and s.logged == s.log_room:
        return FULL
    most = min(s.fuel + 1, s.limit - s.events, s.pause - s.events)
    most = min(most, s.log_room - s.logged) if s.log_room != 0 else most
    s.halt = s.events + most
    s.horizon = min(s.until, s.average_from, s.grid[s.point] if s.point < s.points else math.inf)
    horizon = min(s.horizon, m.timer[0] * _EARLY) if m.timers != 0 else s.horizon
    expected = min((horizon - s.due) * m.tree[ROOT] / m.scale, most)
    if s.in_lanes == 0 or s.chosen >= 0 or s.log_room != 0 or expected <= WORTHWHILE:
        return _EVENT
    s.small.due = s.due
    events = burst(s.small, m, horizon, most)
    if events == 0:
        return _EVENT
    s.events, s.due, s.halt = s.events + events, s.small.due, 0
    return _AGAIN


@kernel
def _arrive(s: Sampler, m: Machine) -> int:
    due, order, arrival = m.timer[0], int(m.timer[1]), int(m.timer[2])
    s.last, s.arriving = arrival, 1
    status = ready(m, m.arrival, arrival)
    if status != FIRED:
        return status
    unschedule(m)
    m.time = max(m.time, min(due, s.until))
    sequence = m.sequence
    is_at = order < 0 and order & (AT_SPACING - 1) == 0
    m.sequence = order + 1 if is_at else sequence
    status = fire(m, m.arrival, arrival)
    m.sequence = sequence if is_at else m.sequence
    s.due, s.chosen = math.nan, -1  # the wait has no memory, so it is drawn afresh
    return _AGAIN if status == FIRED else status


@kernel
def _record_until(s: Sampler, m: Machine, following: float) -> bool:
    """Sample the configuration, which holds until `following`. False if the buffer filled up first."""
    run = s.run - s.first_run
    while s.point < s.points and s.grid[s.point] < following:
        if not _record(s, m, s.grid[s.point], run * s.points + s.point, 0.0):
            return False
        s.point += 1
    while s.batch < BATCHES and max(s.covered, s.average_from) < min(following, s.until):
        start = max(s.covered, s.average_from)
        edge = s.until - (s.until - s.average_from) * (BATCHES - 1 - s.batch) / BATCHES
        end = min(following, edge)
        if not _record(s, m, start, -1 - (run * BATCHES + s.batch), end - start):
            return False
        s.covered = end
        s.batch += int(end == edge)
    return True


@inline
def _record(s: Sampler, m: Machine, time: float, slot: int, length: float) -> bool:
    row = s.filled
    if row + ROW_HEADER + m.columns > s.room:
        return False
    for n in range(m.sums):
        m.value[m.summed[2 * n]] = 0.0
    for n in range(m.sums):
        m.value[m.summed[2 * n]] += current(m, m.summed[2 * n + 1])
    s.sample[row + TIME], s.sample[row + SLOT], s.sample[row + LENGTH] = time, slot, length
    for n in range(m.columns):
        s.sample[row + ROW_HEADER + n] = m.value[m.column[n]]
    s.filled = row + ROW_HEADER + m.columns
    return True


@kernel
def _finish(s: Sampler, m: Machine, stop: int) -> int:
    run = s.run - s.first_run
    if s.point < s.points and s.grid[s.points - 1] == math.inf:  # a last point at infinity means the end
        if not _record(s, m, m.time, run * s.points + s.points - 1, 0.0):
            return FULL
        s.point = s.points
    s.stop[run], s.total_events[run] = stop, s.events
    s.end[run] = s.until if stop == UNTIL and s.until < math.inf else m.time
    if stop != STEPS and s.until < math.inf:
        m.time = s.until
    for key in range(s.keys):
        s.fired[key] += m.value[FIRST_KEY + key]
    if s.run + 1 == s.last_run or s.restarts == 0:
        return FINISHED
    start = s.start
    for cell in range(s.cells):
        m.value[cell] = start.value[cell]
    for reaction in range(m.reactions):
        m.propensities[reaction] = start.propensities[reaction]
    for node in range(m.leaves + m.reactions):
        m.tree[node] = start.tree[node]
    for n in range(m.pooled_size):
        m.pooled[n] = start.pooled[n]
    for n in range(3 * start.timers):
        m.timer[n] = start.timer[n]
    m.timers, m.sequence, m.time, m.scale = start.timers, start.sequence, 0.0, start.scale
    m.twig, m.before = start.twig, start.before
    s.fuel -= (s.cells + m.reactions) >> 5
    begin(s, m, s.run + 1)
    return _AGAIN


@kernel
def begin(s: Sampler, m: Machine, run: int) -> None:
    seed(m.random, s.key, run)
    s.run = run
    s.events = s.counted = s.point = s.batch = s.halt = 0
    s.covered, s.due, s.chosen = 0.0, math.nan, -1
