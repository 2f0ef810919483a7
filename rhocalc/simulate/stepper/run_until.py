"""Runs until a condition holds, at the kernel's speed: it overshoots, and then replays up to the event."""

import math
from collections import deque
from threading import Event

from rhocalc.calculus.terms import Term
from rhocalc.engine.interface import Shape
from rhocalc.simulate.run.trajectory import Listener, Run
from rhocalc.simulate.stepper.changes import Firing
from rhocalc.simulate.stepper.undo import Rewindable

RECENT = 5  # firings that a move names
_LONGEST_LEG = 2**20  # events


class Witness(Listener):
    """Keeps what one move prints, and its last firings."""

    def __init__(self) -> None:
        self.pressed = Event()
        self.output: list[str] = []
        self.recent: deque[tuple[float, Shape]] = deque(maxlen=RECENT)

    def firings(self) -> list[Firing]:
        return [Firing(time, shape.label, shape.text()) for time, shape in self.recent]

    def flush(self, run: Run) -> None:
        assert isinstance(run, Rewindable)
        times, events = (column[-RECENT:].tolist() for column in run.logged())
        self.recent += zip(times, map(run.engine.event, events), strict=True)

    def printed(self, run: Run, lines: tuple[str, ...]) -> None:
        self.output += lines

    def tick(self, run: Run) -> bool:
        return self.pressed.is_set()


def seek(run: Rewindable, witness: Witness, condition: Term, most: int) -> str:
    """Stop as soon as the condition holds. The engine must follow all that it reads."""
    leg, last = 16, run.events + most
    while run.events < last:
        start, printed, recent = run.snapshot(), len(witness.output), witness.recent.copy()
        steps = min(leg, last - run.events)
        stop, since = run.scout(condition, steps)
        if since is not None or stop in ("absorbed", "until"):
            run.rewind(start)
            witness.output[printed:], witness.recent = [], recent
            stop = run.advance(math.inf if since is None else since, steps)
            return stop if since is None or stop == "interrupted" else "condition"
        if stop == "interrupted" or witness.pressed.is_set():
            return "interrupted"
        leg = min(4 * leg, _LONGEST_LEG)
    return "bound"
