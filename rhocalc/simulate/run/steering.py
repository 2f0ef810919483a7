"""A run that is steered from outside. The stepper reaches the sampler through this class alone."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhocalc.calculus.terms import Term
from rhocalc.engine.kernels.clock import later, low_part
from rhocalc.engine.kernels.instants import is_instant
from rhocalc.engine.kernels.machine import ROOT
from rhocalc.engine.kernels.timers import Timer
from rhocalc.engine.network.network import Network
from rhocalc.engine.observables.frame import Column
from rhocalc.errors import RhoError
from rhocalc.simulate.run.rows import Rows
from rhocalc.simulate.run.sampling import TIME
from rhocalc.simulate.run.trajectory import Checkpoint, Collection, Listener, Run

_FAR = 1e300  # the kernel records waits only up to a finite time


class Bookmark(NamedTuple):
    """What a run knows beyond its network. Other modules read only `events`."""

    events: int
    due: float
    pause: int
    collection: Collection


class SteeredRun(Run):
    @property
    def events(self) -> int:
        return self.sampler.events

    @property
    def time(self) -> float:
        return self.net.machine.time

    def logged(self) -> tuple[Column, NDArray[np.int32]]:
        """The times and numbers of the events that wait for the listener. Valid during its `flush`."""
        s = self.sampler
        return np.frombuffer(s.log_time, float, s.logged), np.frombuffer(s.log_reaction, np.int32, s.logged)

    def bookmark(self) -> Bookmark:
        s = self.sampler
        return Bookmark(s.events, s.due, s.pause, self.collection)

    def return_to(self, bookmark: Bookmark) -> None:
        """Go back to a bookmark. The caller puts the network back as it was then."""
        s = self.sampler
        s.events, s.due, s.pause, self.collection = bookmark
        s.chosen, s.filled, s.logged, s.counted, s.idle_after = -1, 0, 0, s.events, -1

    def catch_up(self) -> None:
        """Bring in the timers that are due at this very time, and draw the next wait. No event fires."""
        while self.advance(steps=0) == "interrupted":
            pass

    def take_up(self, saved: Checkpoint, observed: tuple[Term, ...] = ()) -> None:
        """Resume, and work products out ahead to keep single firings cheap, unless they bring new species."""
        self.resume(saved, observed)
        self.catch_up()
        if isinstance(self.net, Network):
            ahead = self.net.borrow()
            ahead.own()
            ahead.anticipate(most_species=len(self.net.species))
            if len(ahead.species) == len(self.net.species):
                self.adopt(ahead)

    def changed(self) -> None:
        """Take note that the configuration was changed from outside."""
        self.sampler.due = math.nan  # it was drawn at other rates
        self.grown()
        self.catch_up()

    def fire(self, reaction: int, at: float | None) -> str:
        """Fire a reaction at a time, or after the wait that the next event would have before any timer."""
        s, m = self.sampler, self.net.machine
        timer, timer_low = (m.timer[0], Timer(m.timer, 0).due_low) if m.timers else (math.inf, 0.0)
        if is_instant(m, reaction):
            if at is not None and at != m.time:
                raise RhoError("model", f"an instant step takes no time, so it can only fire at {m.time:.6g}")
            s.due, m.due_low = m.time, m.time_low
        elif at is None:  # the wait has no memory, so its remainder is the wait given that it beats the timer
            wait = (s.due - m.time) + (m.due_low - m.time_low)
            wait *= m.tree[ROOT] / m.scale / self.net.total  # it was drawn in quanta, and against bounds
            wait = math.fmod(wait, (timer - m.time) + (timer_low - m.time_low))
            s.due, m.due_low = later(m.time, m.time_low, wait)
        elif at >= timer:
            raise RhoError("model", f"an `after` or an `at` is due first, at {timer:.6g}; run to there")
        else:
            s.due, m.due_low = at, m.time_low if at == m.time else low_part(at)
        s.chosen = reaction
        return self.advance(steps=1)

    def scout(self, condition: Term, steps: int) -> tuple[str, float | None]:
        """Run for some events, and give why that stopped and the first time when the condition held.

        The run overshoots that time. The network must watch all that the condition reads.
        """
        s, listener = self.sampler, self.listener
        self.listener = lookout = _Lookout(listener, condition)
        s.average_from, s.covered, s.batch = self.time, -1.0, 0
        try:
            return self.advance(_FAR, steps), lookout.since
        except RhoError:
            lookout.flush(self)
            if lookout.since is None:
                raise
            return "", lookout.since  # the fault comes after the condition holds
        finally:
            s.average_from, self.listener = math.inf, listener


class _Lookout(Listener):
    """Passes everything on to another listener, and tests a condition at the start of each wait."""

    def __init__(self, inner: Listener, condition: Term) -> None:
        self.inner = inner
        self.condition = condition
        self.since: float | None = None

    def flush(self, run: Run) -> None:
        self.inner.flush(run)
        s = run.sampler
        if s.filled and self.since is None:
            rows = run.samples()
            holds = np.flatnonzero(Rows(run.net, rows).values(self.condition) == 1)
            if len(holds):
                self.since, s.limit, s.halt = float(rows[holds[0], TIME]), s.events, 0

    def printed(self, run: Run, lines: tuple[str, ...]) -> None:
        self.inner.printed(run, lines)

    def tick(self, run: Run) -> bool:
        return self.inner.tick(run)
