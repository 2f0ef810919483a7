"""Kernels: Gillespie's direct method, with timers, instant steps and thinning, for one run after another.

`_advance` does only what every event needs. All else waits for `_boundary`, which it calls when the next
event would pass a sample, a limit or the machine's alarm.
"""

import math

from rhocalc.engine.kernels.clock import is_past, later, low_part, move_to, precedes
from rhocalc.engine.kernels.drawn_weights import draw_weights
from rhocalc.engine.kernels.firing import fire, ready
from rhocalc.engine.kernels.forecast import discard, select_next
from rhocalc.engine.kernels.instants import draw_instant, instant_total, is_instant, timing_of
from rhocalc.engine.kernels.machine import (
    FIRED,
    FIRST_KEY,
    INTERPRET_ARRIVAL,
    INTERPRET_REACTION,
    MOVES,
    NEEDS_PRODUCTS,
    PRINTED,
    ROOT,
    Effect,
    Machine,
)
from rhocalc.engine.kernels.propensity import renew, settle, survives_thinning
from rhocalc.engine.kernels.sum_tree import is_ready
from rhocalc.engine.kernels.timers import AT_SPACING, TIMER_SIZE, Timer, unschedule
from rhocalc.engine.kernels.traces import END_OF_TIME
from rhocalc.engine.kernels.underflow import underflowed
from rhocalc.engine.kernels.windows import WINDOW_SIZE, first_to_end, window_end
from rhocalc.native.kernel import Native, inline, kernel
from rhocalc.native.primitives import delegate
from rhocalc.native.random import exponential, seed
from rhocalc.simulate.run.sampler import Sampler
from rhocalc.simulate.run.sampling import record_end, record_until
from rhocalc.simulate.run.vector_loop import WORTHWHILE, burst

# Why the kernel returns, besides what a firing reports.
TOO_SLOW, OVERTAKEN, MARKED, PAUSED, FULL, FINISHED = range(8, 14)
# Why a run ends.
UNFINISHED, UNTIL, ABSORBED, STEPS = range(4)
# What `_boundary` tells the loop to do, and what can come next.
_FIRE, _AGAIN = -1, -2
_EVENT, _INSTANT, _WINDOW_END, _TIMER = range(4)


def _advance(s: Sampler) -> int:
    m = s.machine
    _prepare(m)
    s.halt = 0
    while True:
        if not is_ready(m):
            return PAUSED if s.events >= s.pause else MARKED
        total = m.tree[ROOT]
        if total == 0:
            s.due = math.inf if s.chosen < 0 else s.due
        elif s.due != s.due:
            s.due, m.due_low = later(m.time, m.time_low, exponential(m.random) * m.scale / total)
        if s.due >= s.horizon or s.events >= s.halt or m.alarm <= s.due:
            status = _boundary(s, m)
            if status == _AGAIN:
                continue
            if status != _FIRE:
                return status
        reaction = s.chosen
        if reaction < 0:
            reaction = select_next(s.forecast, m)
            if (reaction < 0 or timing_of(m, reaction) != 0) and not _is_accepted(s, m, reaction):
                continue
        m.time, m.time_low = s.due, m.due_low
        status = fire(m, m.effect, reaction)
        is_interpreted = status == NEEDS_PRODUCTS and m.interpreter != 0
        if is_interpreted:
            status, reaction = _interpret(s, m, INTERPRET_REACTION, reaction), m.event
        if status != FIRED and status != PRINTED:
            s.chosen, s.last, s.arriving = reaction, reaction, 0
            return status
        s.events += 1
        s.due, s.chosen = math.nan, -1
        if s.log_room != 0:
            s.log_time[s.logged], s.log_reaction[s.logged] = m.time, reaction
            s.logged += 1 if is_interpreted else s.is_logged[Effect(m.effect, 4 * reaction).key_cell]
        if status == PRINTED:
            s.last, s.arriving = reaction, 0
            return status


advance = Native(_advance, "the simulator")
advance_growing = Native(_advance, "the simulator for growing terms", grows=True)


@inline
def _interpret(s: Sampler, m: Machine, request: int, index: int) -> int:
    s.restarts = 0  # the next run needs the tables as they were
    return delegate(m.interpreter, m.interpreter_state, request, index)


@kernel
def _prepare(m: Machine) -> None:
    if m.needs_draws != 0:
        draw_weights(m)
    settle(m)


@kernel
def _is_accepted(s: Sampler, m: Machine, reaction: int) -> bool:
    """Go to the drawn time, and say whether an event happens there."""
    _pass_time(s, m, s.due, m.due_low)
    if reaction >= 0 and survives_thinning(m, reaction):
        return True
    s.due = math.nan
    s.halt -= 1  # a rejected draw uses fuel as an event does
    s.fuel -= 1
    return False


@inline
def _pass_time(s: Sampler, m: Machine, time: float, low: float) -> None:
    """Move the clock with no event. If the run proves to be absorbed, it ended where this first happened."""
    if s.idle_after != s.events:
        s.idle_after, s.idle_from, s.idle_from_low = s.events, m.time, m.time_low
    move_to(m, time, low)


@inline
def _what_is_next(s: Sampler, m: Machine) -> tuple[int, float, float]:
    """Its kind and its time. At one time, timers come first, then the ends of windows, then instant steps."""
    kind, time, low = _EVENT, s.due, m.due_low if s.due < math.inf else 0.0
    if instant_total(m) > 0:
        kind, time, low = _INSTANT, m.time, m.time_low
    m.alarm, end_low = window_end(m, first_to_end(m))
    if m.alarm < math.inf and not precedes(time, low, m.alarm, end_low):
        kind, time, low = _WINDOW_END, m.alarm, end_low
    if m.timers != 0:
        timer = Timer(m.timer, 0)
        m.alarm = min(m.alarm, timer.due)
        if not precedes(time, low, timer.due, timer.due_low):
            kind, time, low = _TIMER, timer.due, timer.due_low
    return kind, time, low


@kernel
def _boundary(s: Sampler, m: Machine) -> int:
    """Do whatever comes before the next event: a pause, samples, a timer, or the end of the run."""
    s.fuel -= s.events - s.counted
    s.counted, s.halt = s.events, 0
    if s.events >= s.pause or s.fuel <= 0:
        return PAUSED
    s.fuel -= 1
    kind, time, low = _what_is_next(s, m)
    if not record_until(s, m, time, low):
        return FULL
    is_never = time == math.inf or (time > END_OF_TIME and m.special_keys & MOVES != 0 and m.timers == 0)
    if is_never or is_past(m, time, low, s.until):
        return _finish(s, m, _why_nothing_comes(s, m) if is_never else UNTIL)
    is_present = kind >= _WINDOW_END and not precedes(m.time, m.time_low, time, low)
    if s.events >= s.limit and not is_present:
        return _finish(s, m, STEPS)
    if kind == _TIMER:
        return _arrive(s, m)
    if kind == _WINDOW_END:
        _pass_time(s, m, time, low)
        total = m.tree[ROOT]
        renew(m, first_to_end(m))
        if s.chosen < 0 and (m.tree[ROOT] != total or m.overflowed != 0):
            s.due = math.nan  # the wait has no memory, so it is drawn afresh at the new total
        return _AGAIN
    if s.log_room != 0 and s.logged == s.log_room:
        return FULL
    if kind == _INSTANT:
        return _choose_instant(s, m)
    return _proceed(s, m)


@inline
def _choose_instant(s: Sampler, m: Machine) -> int:
    if s.chosen >= 0 and not is_instant(m, s.chosen):
        return OVERTAKEN
    if instant_total(m) == math.inf:
        return MARKED
    s.chosen = draw_instant(m) if s.chosen < 0 else s.chosen
    s.due, m.due_low = m.time, m.time_low
    return _FIRE


@inline
def _proceed(s: Sampler, m: Machine) -> int:
    """Say how far the loop may go before the next boundary, and go there in vector lanes if that pays."""
    most = min(s.fuel + 1, s.limit - s.events, s.pause - s.events)
    most = min(most, s.log_room - s.logged) if s.log_room != 0 else most
    s.halt = s.events + most
    s.horizon = min(s.until, s.average_from, s.grid[s.point] if s.point < s.points else math.inf)
    s.horizon = min(s.horizon, END_OF_TIME) if m.special_keys & MOVES != 0 else s.horizon
    horizon = min(s.horizon, m.alarm)
    expected = min((horizon - s.due) * m.tree[ROOT] / m.scale, most)
    if s.in_lanes == 0 or s.chosen >= 0 or s.log_room != 0 or expected <= WORTHWHILE:
        return _FIRE
    s.lanes.due = s.due
    events = burst(s.lanes, m, horizon, most)
    if events == 0:
        return _FIRE
    s.events, s.due, s.halt = s.events + events, s.lanes.due, 0
    return _AGAIN


@kernel
def _arrive(s: Sampler, m: Machine) -> int:
    timer = Timer(m.timer, 0)
    order, arrival = int(timer.order), int(timer.arrival)
    move_to(m, timer.due, timer.due_low)
    s.last, s.arriving, s.idle_after = arrival, 1, -1
    s.due, s.chosen = math.nan, -1  # the wait has no memory, so it is drawn afresh
    status = ready(m, m.arrival, arrival)
    is_interpreted = status == NEEDS_PRODUCTS and m.interpreter != 0
    if status != FIRED and not is_interpreted:
        s.due = m.time  # this keeps a return to Python from using up a random number
        m.due_low = m.time_low
        return status
    unschedule(m)
    sequence = m.sequence
    is_at = order < 0 and order & (AT_SPACING - 1) == 0
    m.sequence = order + 1 if is_at else sequence
    status = _interpret(s, m, INTERPRET_ARRIVAL, arrival) if is_interpreted else fire(m, m.arrival, arrival)
    m.sequence = sequence if is_at else m.sequence
    return _AGAIN if status == FIRED else status


@kernel
def _why_nothing_comes(s: Sampler, m: Machine) -> int:
    """The run is absorbed, unless a rate or a delay is past what a float can hold."""
    s.last = underflowed(m) if m.tree[ROOT] == 0 else -1
    if s.last < 0 and m.timers == 0 and (m.tree[ROOT] == 0 or m.special_keys & MOVES != 0):
        return ABSORBED
    return UNTIL if s.until < math.inf else STEPS if s.events >= s.limit else TOO_SLOW


@kernel
def _finish(s: Sampler, m: Machine, stop: int) -> int:
    if stop == TOO_SLOW:
        return stop
    run, was_idle = s.run - s.first_run, stop == ABSORBED and s.idle_after == s.events
    end, low = (s.idle_from, s.idle_from_low) if was_idle else (m.time, m.time_low)
    if not record_end(s, m, end, low):
        return FULL
    if was_idle and s.until == math.inf:
        m.time, m.time_low, m.settled = end, low, 0
    end = s.until if stop == UNTIL else end
    s.stop[run], s.total_events[run], s.end[run], s.idle_after = stop, s.events, end, -1
    if stop != STEPS and s.until < math.inf:
        move_to(m, s.until, low_part(s.until))
    for key in range(s.keys):
        s.fired[key] += m.value[FIRST_KEY + key]
    if s.run + 1 == s.last_run or s.restarts == 0:
        return FINISHED
    _restore(m, s.start, s.cells)
    s.fuel -= (s.cells + m.reactions) >> 5
    discard(s.forecast, m)
    begin(s, m, s.run + 1)
    if m.needs_draws != 0:
        _prepare(m)
    return _AGAIN


@inline
def _restore(m: Machine, start: Machine, cells: int) -> None:
    """Put a machine back in the state that it was copied from."""
    for cell in range(cells):
        m.value[cell] = start.value[cell]
    for reaction in range(m.reactions):
        m.propensities[reaction] = start.propensities[reaction]
    for node in range(m.leaves + m.reactions):
        m.tree[node] = start.tree[node]
    for n in range(m.pooled_size):
        m.pooled[n] = start.pooled[n]
    for n in range(TIMER_SIZE * start.timers):
        m.timer[n] = start.timer[n]
    for node in range(2 * m.special_room):
        m.instant_sums[node], m.soonest[node] = start.instant_sums[node], start.soonest[node]
    for n in range(WINDOW_SIZE * m.special_room):
        m.window[n] = start.window[n]
    m.epoch += 1
    m.timers, m.sequence, m.time, m.time_low = start.timers, start.sequence, 0.0, 0.0
    m.scale, m.expected, m.quanta_before, m.settled = (
        start.scale,
        start.expected,
        start.quanta_before,
        start.settled,
    )


@kernel
def begin(s: Sampler, m: Machine, run: int) -> None:
    seed(m.random, s.key, run)
    m.weight_seed[0], m.weight_seed[1], m.needs_draws = m.random[0], m.random[1], len(m.drawn)
    s.run = run
    s.events = s.counted = s.point = s.batch = s.halt = s.next_inspected = 0
    s.covered, s.covered_low, s.due, s.chosen, s.idle_after = -1.0, 0.0, math.nan, -1, -1
