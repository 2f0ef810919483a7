"""Runs until a condition holds, at the kernel's speed: it overshoots, and then replays up to the event."""

import math

from rhocalc.calculus.terms import Term
from rhocalc.simulate.stepper.undo import Rewindable
from rhocalc.simulate.stepper.witness import Witness

_LONGEST_LEG = 2**20  # events


def seek(run: Rewindable, witness: Witness, condition: Term, most: int) -> str:
    """Stop as soon as the condition holds. The engine must follow all that it reads."""
    leg, last = 16, run.events + most
    while run.events < last:
        start, progress = run.snapshot(), witness.progress()
        steps = min(leg, last - run.events)
        stop, since = run.scout(condition, steps)
        if since is not None or stop in ("absorbed", "until"):
            run.rewind(start)
            witness.forget_since(progress)
            stop = run.advance(math.inf if since is None else since, steps)
            return stop if since is None or stop == "interrupted" else "condition"
        if stop == "interrupted" or witness.interrupted:
            return "interrupted"
        leg = min(4 * leg, _LONGEST_LEG)
    return "bound"
