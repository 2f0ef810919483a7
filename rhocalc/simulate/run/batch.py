"""Some consecutive runs of an experiment, as arrays."""

import math
from array import array
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np
from attrs import define
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.observables.frame import Column
from rhocalc.simulate.run import event_loop, sampling
from rhocalc.simulate.run.averaging import Averager
from rhocalc.simulate.run.engines import Runnable
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.simulate.run.rows import Rows, blamed_on
from rhocalc.simulate.run.trajectory import NEVER, Listener, Run
from rhocalc.theory.theory import Observable

EventSink = Callable[[Runnable, int, Column, NDArray[np.int32]], None]  # (network, run, times, reactions)


class Batch(NamedTuple):
    values: Column  # by run, time and observable; NaN where a run did not get that far
    stop: NDArray[np.int64]
    events: NDArray[np.int64]
    end: Column
    fired: Column  # by key, over all of these runs
    output: list[str]
    batches: Column | None  # time averages by run, batch and observable
    final: Run | None = None  # as the last of these runs ended
    # With a time average, by run and key:
    enabled: NDArray[np.bool_] | None = None  # whether it was seen to be enabled in the period's second half
    fired_in_window: Column | None = None  # its events in the period


@define
class Hooks:
    """Callbacks through which a caller follows the runs, and may stop them."""

    progress: Callable[[float], None] = lambda done: None  # in runs, over all batches
    stopping: Callable[[], bool] = lambda: False
    events: EventSink | None = None
    event_keys: Container[str] | None = None  # those that `events` needs; None for all
    printed: Callable[[str], None] | None = None


class _Recorder(Listener):
    def __init__(
        self, observables: tuple[Observable, ...], runs: int, points: int, averaged: bool, hooks: Hooks
    ) -> None:
        self.observables = observables
        self.hooks = hooks
        self.values = np.full((runs * points, len(observables)), np.nan)
        self.averager = Averager(observables, runs) if averaged else None
        self.output: list[tuple[int, tuple[str, ...]]] = []
        self.done = 0.0

    def flush(self, run: Run) -> None:
        s = run.sampler
        if s.logged and self.hooks.events:
            self.hooks.events(
                run.net, s.run, np.array(s.log_time[: s.logged]), np.array(s.log_reaction[: s.logged])
            )
        if not s.filled:
            return
        rows = run.samples()
        slots = rows[:, sampling.SLOT].astype(np.int64)
        is_wait = slots < 0
        frame = Rows(run.net, rows[~is_wait] if is_wait.any() else rows)
        points = slots[~is_wait]
        for position, observable in enumerate(self.observables if len(points) else ()):
            with blamed_on(observable):
                self.values[points, position] = frame.values(observable.value)
        if self.averager and is_wait.any():
            self.averager.add(run.net, rows[is_wait] if len(points) else rows)

    def printed(self, run: Run, lines: tuple[str, ...]) -> None:
        self.keep_output(run.sampler.run, lines)

    def keep_output(self, run: int, lines: tuple[str, ...]) -> None:
        self.output.append((run, lines))
        for line in lines if self.hooks.printed else ():
            assert self.hooks.printed
            self.hooks.printed(line)

    def tick(self, run: Run) -> bool:
        s = run.sampler
        self.report(
            s.run
            - s.first_run
            + min(1.0, max(run.net.machine.time / (s.until or 1), s.events / max(s.limit, 1)))
        )
        return self.hooks.stopping()

    def report(self, done: float) -> None:
        self.hooks.progress(done - self.done)
        self.done = done


def simulate(
    start: Runnable, observables: tuple[Observable, ...], experiment: Experiment, runs: range, hooks: Hooks
) -> Batch:
    grid, averaged = experiment.grid(), experiment.average_from is not None
    recorder = _Recorder(observables, len(runs), len(grid), averaged, hooks)
    run = Run(start, experiment.key(), recorder, runs.start)
    s = run.sampler
    if experiment.resumed:
        run.resume(experiment.resumed)
    else:
        for number in runs if start.output else ():
            recorder.keep_output(number, start.output)
    s.grid, s.points, s.last_run = array("d", grid), len(grid), runs.stop
    s.until = math.inf if experiment.until is None else experiment.until
    s.limit = NEVER if experiment.steps is None else min(NEVER, s.events + experiment.steps)
    s.average_from = math.inf if experiment.average_from is None else experiment.average_from
    s.stop, s.total_events, s.end = (array(code, bytes(8 * len(runs))) for code in "qqd")
    if recorder.averager:
        s.sums_waits = not recorder.averager.needs_each_wait
        s.enabled, s.fired_in_window = (array(code, [0]) * (len(runs) * s.keys) for code in "Bd")
    if hooks.events:
        run.keep_log(hooks.event_keys)

    with limits.nesting():
        run.proceed()
    run.listener = Listener()  # the hooks lead back to the results, and that cycle would keep the run alive
    recorder.report(len(runs))
    stop, events, end, fired = (np.array(a) for a in (s.stop, s.total_events, s.end, s.fired))
    if stop[current := s.run - s.first_run] == event_loop.UNFINISHED:
        m = run.net.machine
        events[current], end[current] = s.events, m.time
        fired += m.value[FIRST_KEY : FIRST_KEY + s.keys]
    batches = enabled = fired_in_window = None
    if recorder.averager:
        enabled = np.array(s.enabled, dtype=bool).reshape(len(runs), s.keys)
        fired_in_window = np.array(s.fired_in_window).reshape(len(runs), s.keys)
        with limits.nesting():
            totals = recorder.averager.totals()
        batches = totals.reshape(len(runs), sampling.BATCHES, -1) * (
            sampling.BATCHES / (s.until - s.average_from)
        )
        batches[(stop == event_loop.STEPS) | (stop == event_loop.UNFINISHED)] = np.nan
    output = [line for _, lines in sorted(recorder.output, key=lambda told: told[0]) for line in lines]
    values = recorder.values.reshape(len(runs), len(grid), len(observables))
    return Batch(values, stop, events, end, fired, output, batches, run, enabled, fired_in_window)
