"""What every move of the stepper shares: it is reported, it can be undone, and a failure takes it back."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rhocalc import limits
from rhocalc.calculus.printing import shortened
from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import Undefined
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine
from rhocalc.engine.readings import value_of
from rhocalc.errors import RhoError
from rhocalc.interrupts import deferred_interrupt
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.recording.events import KeyCodes
from rhocalc.simulate.run.experiment import experiment
from rhocalc.simulate.stepper.changes import Change, between
from rhocalc.simulate.stepper.history import History, Move
from rhocalc.simulate.stepper.listing import Numbering
from rhocalc.simulate.stepper.private_names import PrivateNames
from rhocalc.simulate.stepper.undo import Rewindable, Snapshot
from rhocalc.simulate.stepper.witness import Witness
from rhocalc.syntax.program import Program


class Moves:
    """A run and its history. Without `undo` there is no history, and most moves copy and compare nothing."""

    def __init__(self, program: Program, rng: Any, undo: bool) -> None:
        self._program = program
        plan = experiment(rng=rng)
        self.seed = plan.seed
        start, self.witness = adapt(Simulator(program).start), Witness()
        self.run = Rewindable(start, plan.key(), self.witness)
        self.opening = [*start.output, *self.witness.output]
        self.watches: dict[str, Term] = {}
        self._first = self.run.snapshot()
        self._history = History() if undo else None
        self._recorder: KeyCodes | None = None
        self._numbering: Numbering | None = None
        self._began = 0  # the number of events when the present move began
        self._failed = False
        if undo:
            self.run.keep_log()

    @property
    def engine(self) -> Engine:
        return self.run.engine

    @property
    def history(self) -> History:
        return self.require_undo()

    def require_undo(self) -> History:
        if self._history is None:
            raise RhoError("model", "this needs the history of moves, and the stepper has undo=False")
        return self._history

    def require_sound(self) -> None:
        if self._failed:
            raise RhoError("runtime", "an earlier move failed and cannot be undone; reset, or load a state")

    @property
    def numbering(self) -> Numbering:
        self._numbering = self._numbering or Numbering(self.engine.copy(), self._program.scope.globals)
        return self._numbering

    @property
    def passing_numbering(self) -> Numbering:
        """The same numbers with no copy of the engine, for finding a redex just before a move."""
        return self._numbering or Numbering(self.engine, self._program.scope.globals)

    def value(self, term: Term) -> Term:
        return PrivateNames(self._program.scope.globals, self.engine.counts)(value_of(self.engine, term))

    def attempt(self, term: Term, excused: type[RhoError] = Undefined) -> Term | None:
        """A watched value, or None while it has none."""
        try:
            return self.value(term)
        except excused:
            return None

    def record_keys(self, keys: Iterable[str]) -> None:
        self._recorder = KeyCodes(self._program.theory, keys) if keys else None
        chosen = self._recorder.keys if self._recorder else {}
        self.run.keep_log(chosen if self._history is None else None)  # with undo, a move names its firings

    @contextmanager
    def moving(self, *, frequent: bool = False, restarts: bool = False) -> Iterator[None]:
        """Without undo, a `frequent` move has no copy to fall back on. If it fails, the run must restart."""
        run = self.run
        if not restarts:
            self.require_sound()
        fallback = run.committed if self._history is not None else None if frequent else run.snapshot()
        run.listener = self.witness = Witness(self._recorder, describes=self._history is not None)
        self._began = run.events
        try:
            with deferred_interrupt() as self.witness.pressed, limits.nesting():
                yield
            self._failed = False
        except BaseException:
            if fallback is None:
                self._failed = True
            else:
                run.rewind(fallback)
            raise
        finally:
            self._numbering = None

    def finish(
        self, what: str, stop: str = "", landmarks: tuple[Snapshot, ...] = (), events: int | None = None
    ) -> Change:
        """Report the present move, and add it to the history."""
        run, before = self.run, self.run.committed
        if stop == "interrupted":
            run.catch_up()
        events = run.events - self._began if events is None else events
        change = self.change(before.engine, events, stop)
        change.firings, change.output = self.witness.firings(), self.witness.output
        change.recorded = self.witness.recorded()
        if self._history is None:
            return change
        if stop and not events and run.time == before.engine.machine.time:
            run.rewind(before)  # nothing happened, so there is nothing to undo
        else:
            self._history.add(Move(shortened(what, 100), run.time, events, run.commit(), landmarks))
        return change

    def intervened(self, what: str) -> Change:
        self.run.changed()
        return self.finish(what)

    def back(self, steps: int) -> Change:
        history = self.history
        with self.moving():
            return self._arrived(-history.back(self.run, steps))

    def reset(self) -> Change:
        with self.moving(restarts=True):
            self.run.rewind(self._first)
            self._history = None if self._history is None else History()
            return self._arrived(0)

    def _arrived(self, events: int) -> Change:
        change = self.change(self.run.committed.engine, events)
        self.run.commit()
        return change

    def change(self, before: Engine, events: int, stop: str = "") -> Change:
        machine = self.engine.machine
        differences = ({}, {}, {}, {}) if self._history is None else between(before, self.engine)
        watched = {text: self.attempt(term, RhoError) for text, term in self.watches.items()}
        return Change(machine.time, events, *differences, machine.timers, stop, watched=watched)
