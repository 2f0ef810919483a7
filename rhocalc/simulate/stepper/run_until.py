"""Running until a condition holds, at the kernel's speed: it overshoots, and then comes back to the event."""

import math
from collections import deque
from threading import Event

import numpy as np

from rhocalc.calculus.terms import Term
from rhocalc.engine.network.breakdown import describe
from rhocalc.engine.network.network import Network
from rhocalc.engine.network.pricing import label
from rhocalc.engine.observables.frame import Column
from rhocalc.errors import RhoError
from rhocalc.simulate.run import event_loop
from rhocalc.simulate.run.batch import Rows
from rhocalc.simulate.run.trajectory import Listener, Run
from rhocalc.simulate.stepper.changes import Firing
from rhocalc.simulate.stepper.undo import Rewindable

RECENT = 5  # firings that a move names
_FAR = 1e300  # the kernel records waits only up to a finite time
_LONGEST_LEG = 2**20  # events


class _Instants(Rows):
    def time(self) -> Column:
        return self.rows[:, event_loop.TIME]


class Witness(Listener):
    """It keeps what one move prints and its last firings, and may look out for a condition."""

    def __init__(self) -> None:
        self.pressed = Event()
        self.output: list[str] = []
        self.recent: deque[tuple[float, Network, int]] = deque(maxlen=RECENT)
        self.condition: Term = None
        self.since: float | None = None  # when the condition first held

    def firings(self) -> list[Firing]:
        return [Firing(time, label(net.reactions[n]), describe(net, n)) for time, net, n in self.recent]

    def flush(self, run: Run) -> None:
        s = run.sampler
        for n in range(max(0, s.logged - RECENT), s.logged):
            self.recent.append((s.log_time[n], run.net, s.log_reaction[n]))
        if s.filled and self.since is None:
            rows = run.samples()
            holds = np.flatnonzero(_Instants(run.net, rows).values(self.condition) == 1)
            if len(holds):
                self.since, s.limit, s.halt = float(rows[holds[0], event_loop.TIME]), s.events, 0

    def printed(self, run: Run, lines: tuple[str, ...]) -> None:
        self.output += lines

    def tick(self, run: Run) -> bool:
        return self.pressed.is_set()


def seek(run: Rewindable, witness: Witness, condition: Term, most: int) -> str:
    """Stop as soon as the condition holds. The network must watch its probes."""
    s, leg = run.sampler, 16
    last = s.events + most
    while s.events < last:
        mark, printed, recent = run.mark(), len(witness.output), witness.recent.copy()
        steps = min(leg, last - s.events)
        stop = _scout(run, witness, condition, steps)
        if witness.since is not None or stop in ("absorbed", "until"):
            run.rewind(mark)
            witness.output[printed:], witness.recent = [], recent
            stop = run.advance(math.inf if witness.since is None else witness.since, steps)
            return stop if witness.since is None or stop == "interrupted" else "condition"
        if stop == "interrupted" or witness.pressed.is_set():
            return "interrupted"
        leg = min(4 * leg, _LONGEST_LEG)
    return "bound"


def _scout(run: Rewindable, witness: Witness, condition: Term, steps: int) -> str:
    s = run.sampler
    witness.condition = condition
    s.average_from, s.covered, s.batch = run.net.machine.time, run.net.machine.time, 0
    try:
        return run.advance(_FAR, steps)
    except RhoError:
        witness.flush(run)
        if witness.since is None:
            raise
        return ""  # the fault lies beyond where the run will stop
    finally:
        s.average_from = math.inf
