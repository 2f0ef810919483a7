"""Some consecutive runs of an experiment, as arrays."""

import math
from array import array
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from attrs import define
from numpy.typing import NDArray

from rhocalc import limits
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.network.network import Network
from rhocalc.engine.observables.frame import Column, Frame
from rhocalc.errors import RhoError
from rhocalc.simulate.run import event_loop
from rhocalc.simulate.run.experiment import Experiment
from rhocalc.simulate.run.trajectory import NEVER, Listener, Run
from rhocalc.theory.theory import Observable

EventSink = Callable[[Network, int, Column, NDArray[np.int32]], None]  # (network, run, times, reactions)


class Batch(NamedTuple):
    values: Column  # by run, time and observable; NaN where a run did not get that far
    stop: NDArray[np.int64]
    events: NDArray[np.int64]
    end: Column
    fired: Column  # by key, over all of these runs
    output: list[str]
    batches: Column | None  # time averages by run, batch and observable
    final: Run | None = None  # as the last of these runs ended


@define
class Hooks:
    """Whoever watches the runs."""

    progress: Callable[[float], None] = lambda done: None  # in runs, over all batches
    stopping: Callable[[], bool] = lambda: False
    events: EventSink | None = None
    printed: Callable[[str], None] | None = None


class Rows(Frame):
    def __init__(self, net: Network, rows: Column) -> None:
        super().__init__(net, len(rows))
        self.rows = rows

    def column(self, cell: int) -> Column:
        return self.rows[:, event_loop.ROW_HEADER + self.net.position[cell]]

    def time(self) -> Column:
        # A trace moves during a wait. A point drawn evenly from it gives its integral without bias.
        bits = (self.rows[:, event_loop.TIME] + math.pi).view(np.uint64)
        spread = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64
        time: Column = self.rows[:, event_loop.TIME] + spread * self.rows[:, event_loop.LENGTH]
        return time


def observe(frame: Frame, observable: Observable) -> Column:
    try:
        return frame.values(observable.value)
    except RhoError as error:
        raise error.at(observable.place).during_run(observable.name) from None


class _Recorder(Listener):
    def __init__(
        self, observables: tuple[Observable, ...], runs: int, points: int, averaged: bool, hooks: Hooks
    ) -> None:
        self.observables = observables
        self.hooks = hooks
        self.values = np.full((runs * points, len(observables)), np.nan)
        self.integrals = np.zeros((runs * event_loop.BATCHES * averaged, len(observables)))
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
        slots = rows[:, event_loop.SLOT].astype(np.int64)
        sampled = slots >= 0 if len(self.integrals) else slice(None)
        frame = Rows(run.net, rows)
        for position, observable in enumerate(self.observables):
            values = observe(frame, observable)
            self.values[slots[sampled], position] = values[sampled]
            if len(self.integrals):
                waits = slots < 0
                areas = (values * rows[:, event_loop.LENGTH])[waits]
                self.integrals[:, position] += np.bincount(-1 - slots[waits], areas, len(self.integrals))

    def printed(self, run: Run, lines: tuple[str, ...]) -> None:
        self.tell(run.sampler.run, lines)

    def tell(self, run: int, lines: tuple[str, ...]) -> None:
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
    start: Network, observables: tuple[Observable, ...], experiment: Experiment, runs: range, hooks: Hooks
) -> Batch:
    grid, averaged = experiment.grid(), experiment.average_from is not None
    recorder = _Recorder(observables, len(runs), len(grid), averaged, hooks)
    run = Run(start, experiment.key(), recorder, runs.start)
    s = run.sampler
    if experiment.resumed:
        run.resume(experiment.resumed)
    else:
        for number in runs if start.output else ():
            recorder.tell(number, start.output)
    s.grid, s.points, s.last_run = array("d", grid), len(grid), runs.stop
    s.until = math.inf if experiment.until is None else experiment.until
    s.limit = NEVER if experiment.steps is None else min(NEVER, s.events + experiment.steps)
    s.average_from = math.inf if experiment.average_from is None else experiment.average_from
    s.stop, s.total_events, s.end = (array(code, bytes(8 * len(runs))) for code in "qqd")
    if hooks.events:
        run.keep_log()

    with limits.nesting():
        run.proceed()
    recorder.report(len(runs))
    stop, events, end, fired = (np.array(a) for a in (s.stop, s.total_events, s.end, s.fired))
    if stop[current := s.run - s.first_run] == event_loop.UNFINISHED:
        m = run.net.machine
        events[current], end[current] = s.events, m.time
        fired += m.value[FIRST_KEY : FIRST_KEY + s.keys]
    batches = None
    if averaged:
        batches = recorder.integrals.reshape(len(runs), event_loop.BATCHES, -1) * (
            event_loop.BATCHES / (s.until - s.average_from)
        )
        batches[(stop == event_loop.STEPS) | (stop == event_loop.UNFINISHED)] = np.nan
    output = [line for _, lines in sorted(recorder.output, key=lambda told: told[0]) for line in lines]
    values = recorder.values.reshape(len(runs), len(grid), len(observables))
    return Batch(values, stop, events, end, fired, output, batches, run)
