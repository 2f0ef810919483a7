"""Runs the event loop, supplies what it returns to Python for, and collects dead species."""

import math
import time
from array import array
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from rhocalc import limits
from rhocalc.calculus.terms import Term
from rhocalc.engine.kernels.forecast import discard, new_forecast
from rhocalc.engine.kernels.machine import FIRST_KEY, MOVES, NEEDS_PRODUCTS, NEEDS_ROOM, PRINTED, TOO_MANY
from rhocalc.engine.kernels.timers import is_inside_at
from rhocalc.engine.network.network import Configuration, Network
from rhocalc.engine.network.tables import reached_fault
from rhocalc.engine.observables.frame import Column
from rhocalc.errors import RhoError
from rhocalc.simulate.run import event_loop, vector_loop
from rhocalc.simulate.run.engines import Runnable
from rhocalc.simulate.run.sampler import Sampler
from rhocalc.simulate.run.sampling import ROW_HEADER

NEVER = 2**62
STOPS = {
    event_loop.UNFINISHED: "interrupted",
    event_loop.UNTIL: "until",
    event_loop.ABSORBED: "absorbed",
    event_loop.STEPS: "steps",
}
_TICK = 0.05  # seconds between returns from the kernel
_LOG_ROOM = 2**16
_SLACK = 1024  # species and reactions that a small network may gain before the dead are collected


class Collection(NamedTuple):
    """When dead species are next collected, and when they last were."""

    crowded: int  # a size of network
    events: int
    size: int


class Checkpoint(NamedTuple):
    """A run resumed from this takes the path of an unbroken one, or if rates move, has the same law."""

    configuration: Configuration
    events: int
    due: float  # the time drawn for the next event, or NaN
    collection: Collection


class Listener:
    """Receives a run's buffers and output. `flush` is called before the network's tables change."""

    def flush(self, run: Run) -> None: ...

    def printed(self, run: Run, lines: tuple[str, ...]) -> None: ...

    def tick(self, run: Run) -> bool:
        """Called several times a second. True stops the run between two events."""
        return False


class Run:
    """One trajectory at a time of a network, from `start`, which it never changes."""

    def __init__(self, start: Runnable, key: tuple[int, int], listener: Listener, run: int = 0) -> None:
        self.start = start
        self.listener = listener
        s = self.sampler = Sampler(key=array("Q", key), until=math.inf, average_from=math.inf, limit=NEVER)
        s.stop, s.total_events, s.end = array("q", [0]), array("q", [0]), array("d", [0])
        s.keys = len(start.theory.all_keys)
        s.fired = array("d", bytes(8 * s.keys))
        m = start.machine
        s.start, s.cells = m.alias(), len(m.value)
        s.first_run, s.last_run = run, run + 1
        self._fuel, s.forecast = 16, new_forecast(m)
        s.lanes = vector_loop.UNFIT if m.interpreter else vector_loop.tabulate(m)
        self.restart(run)

    def restart(self, run: int) -> None:
        self.adopt(self.start.borrow())
        self.sampler.restarts, self.sampler.pause = not self.sampler.log_room, NEVER
        self.sampler.in_lanes = self.sampler.lanes.blocks
        event_loop.begin(self.sampler, self.net.machine, run)
        self.collection = Collection(2 * self._size + _SLACK, 0, self._size)

    def keep_log(self, keys: Container[str] | None = None) -> None:
        """Have each event's time and reaction wait for the listener. Those of other keys may be left out."""
        s, wanted = self.sampler, [keys is None or key.name in keys for key in self.start.theory.all_keys]
        s.is_logged = array("B", [True] * FIRST_KEY + wanted)
        s.restarts, s.log_room = 0, _LOG_ROOM
        s.log_time, s.log_reaction = array("d", bytes(8 * _LOG_ROOM)), array("i", bytes(4 * _LOG_ROOM))

    def samples(self) -> Column:
        """The rows that wait for the listener."""
        s = self.sampler
        return np.frombuffer(s.sample, count=s.filled).reshape(-1, ROW_HEADER + self.net.machine.columns)

    def checkpoint(self) -> Checkpoint:
        s = self.sampler
        return Checkpoint(self.net.configuration(), s.events, s.due, self.collection)

    def resume(self, saved: Checkpoint, observed: tuple[Term, ...] = ()) -> None:
        s = self.sampler
        s.events, s.due, s.chosen, s.restarts, s.idle_after = saved.events, saved.due, -1, 0, -1
        self.adopt(self.net.restored(saved.configuration, observed))
        s.counted = s.events
        self.collection = saved.collection
        s.pause = s.events + 1 if self._size > self.collection.crowded else NEVER

    def advance(self, until: float = math.inf, steps: int | None = None) -> str:
        """Go on to a time, or for some more events, and say why that stopped."""
        s = self.sampler
        s.until, s.limit, s.stop[0] = (
            until,
            NEVER if steps is None else min(NEVER, s.events + steps),
            event_loop.UNFINISHED,
        )
        self.proceed()
        return STOPS[s.stop[0]]

    def proceed(self) -> None:
        """Run until the sampler's last run ends, or the listener says to stop."""
        s, listener = self.sampler, self.listener
        discard(s.forecast, self.net.machine)
        self.net.prepare(s.log_room != 0)
        loop = event_loop.advance_growing if self.net.machine.interpreter else event_loop.advance
        advance, address = loop.load(), s.pin()
        s.fuel = self._fuel
        ticked = fuelled = time.perf_counter()
        stalled = self.net.machine.time, s.events, s.run
        while True:
            status = advance(address)
            if status < event_loop.PAUSED:
                self._supply(status)
                self.net.machine.pin()  # nothing else has moved, and this may happen at every event
            else:
                if status != event_loop.PAUSED or s.events >= s.pause:
                    self._flush(enlarge=status == event_loop.FULL)
                if status == event_loop.FINISHED:
                    if s.run + 1 == s.last_run:
                        return
                    self.restart(s.run + 1)
                    self.net.prepare(s.log_room != 0)
                elif status == event_loop.PAUSED and s.events >= s.pause:
                    self._collect()
                s.pin()
            now = time.perf_counter()
            if s.fuel <= 0:
                growth = min(max(_TICK / 2 / (now - fuelled + 1e-9), 0.5), 16)
                self._fuel = s.fuel = max(1, int(self._fuel * growth))
                fuelled = now
            if now - ticked > _TICK and s.chosen < 0 and not is_inside_at(self.net.machine):
                ticked = now
                self.net.prepare(s.log_room != 0)
                stalled = self._check_progress(stalled)
                if listener.tick(self):
                    self._flush()
                    return

    def _supply(self, status: int) -> None:
        s, net = self.sampler, self.net
        if status in (NEEDS_PRODUCTS, event_loop.MARKED):
            if s.filled or s.logged:
                self._flush()
            if status == NEEDS_PRODUCTS and isinstance(net, Network):
                net.resolve(s.last, s.arriving != 0)
            else:
                net.attend()
            self.grown()
        elif status == PRINTED:
            if lines := net.lines_printed(bool(s.arriving), s.last):
                self.listener.printed(self, lines)
            if not isinstance(net, Network) and net.is_crowded:
                self._flush()
                net.rebuild()
        elif status == NEEDS_ROOM:
            net.make_room()
        else:
            raise self._failure(status)

    def grown(self) -> None:
        """Take note that the network has changed."""
        s, size = self.sampler, self._size
        s.restarts = s.in_lanes = 0
        garbage = self.net.garbage if isinstance(self.net, Network) else 0
        if size > self.collection.crowded or garbage > 10 * size + 10_000:
            s.pause = min(s.pause, s.events + 1)

    @property
    def _size(self) -> int:
        """It is 0 for the interpreter, which removes its own dead species."""
        return self.net.machine.reactions + len(self.net.species) if isinstance(self.net, Network) else 0

    def _collect(self) -> None:
        """Rebuild the network from the living species. When that happens follows from the path alone."""
        s = self.sampler
        s.pause = NEVER
        assert isinstance(self.net, Network)
        most, events, size = self.collection
        crowded = self._size > most
        if crowded and s.events - events > 4 * (self._size - size) and self._size < limits.KEPT_SPECIES:
            self.collection = Collection(2 * most, s.events, self._size)  # the terms recur, so they are kept
            s.pause = s.events + 1 if self._size > 2 * most else NEVER
            return
        self.adopt(self.net.restored(self.net.configuration(living_only=crowded)))
        if crowded:
            self.collection = Collection(3 * self._size + _SLACK, s.events, self._size)

    def adopt(self, net: Runnable) -> None:
        self.net = net
        self.sampler.machine = net.machine
        self.sampler.in_lanes = 0
        discard(self.sampler.forecast, net.machine)
        if MOVES in net.machine.timing:  # the wait was drawn under bounds that this network may not have
            self.sampler.due = math.nan

    def _flush(self, enlarge: bool = False) -> None:
        s = self.sampler
        if s.filled or s.logged:
            self.listener.flush(self)
            s.filled = s.logged = 0
            if not isinstance(self.net, Network):
                self.net.forget_log()
        if enlarge:
            s.room = max(min(8 * s.room, 2**19), 2**12, 4 * (ROW_HEADER + self.net.machine.columns))
            s.sample = s.sample if len(s.sample) == s.room else array("d", bytes(8 * s.room))

    def _check_progress(self, stalled: tuple[float, int, int]) -> tuple[float, int, int]:
        s, now = self.sampler, self.net.machine.time
        if (now, s.run) != (stalled[0], stalled[2]):
            return now, s.events, s.run
        if s.events - stalled[1] > limits.STALLED_EVENTS and s.limit == NEVER:
            if self.net.is_vanishing:
                message = f"instant steps never end at time {now:.6g}: {s.events - stalled[1]:,} in a row"
                raise RhoError("runtime", f"{message}; give one key of their loop a rate, or a way out")
            message = f"the model explodes: events come so fast that time stands still at {now:.6g}"
            raise RhoError("limit", f"{message}; add a capacity, or slow the rate that grows")
        return stalled

    def _failure(self, status: int) -> RhoError:
        s, net = self.sampler, self.net
        when = f"at time {net.machine.time:.6g}"
        if status == event_loop.OVERTAKEN:
            return RhoError("model", f"an instant step comes first, {when}")
        if status == event_loop.TOO_SLOW:
            what = "the next event"
            if s.last >= 0:
                what = f"the next event, of {net.culprit(False, s.last)[0]},"
            problem = f"{when}, {what} is further off than a float can hold (1e308)"
            return RhoError("limit", f"{problem}; give the run an end, or rescale the rates")
        name, place = net.culprit(bool(s.arriving), s.last)
        if status == TOO_MANY:
            return RhoError("limit", f"{name} takes a count past the limit of {limits.COUNT:,} {when}", place)
        if fault := reached_fault(net.machine, net.deferred, f"the update of {name} {when}"):
            return fault.at(place)
        problem = "meets a value that is undefined or not finite"
        return RhoError("runtime", f"the update of {name} {problem} {when}", place)
