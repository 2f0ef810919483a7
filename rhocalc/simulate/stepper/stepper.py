"""One run of a model, moved by hand, with exact undo."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

from rhocalc import limits
from rhocalc.calculus.expressions import Probe, probes
from rhocalc.calculus.printing import brief, indexed, shortened
from rhocalc.calculus.terms import Term, is_closed
from rhocalc.calculus.values import as_float
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine, Handle
from rhocalc.engine.readings import require_counted, satisfies, value_of
from rhocalc.errors import RhoError
from rhocalc.interrupts import deferred_interrupt
from rhocalc.simulate.ensemble.simulator import Simulator
from rhocalc.simulate.run.experiment import experiment
from rhocalc.simulate.stepper import views
from rhocalc.simulate.stepper.changes import Change, between
from rhocalc.simulate.stepper.display import Answer, Block, Shown, figure, plural
from rhocalc.simulate.stepper.explanation import explain
from rhocalc.simulate.stepper.history import History, Move
from rhocalc.simulate.stepper.listing import Numbering, Redex, Redexes
from rhocalc.simulate.stepper.run_until import Witness, seek
from rhocalc.simulate.stepper.search import STATES, Hop, Route, search
from rhocalc.simulate.stepper.undo import Rewindable, Snapshot
from rhocalc.simulate.storage import saved_states
from rhocalc.syntax.elaboration.scope import PROCESS
from rhocalc.syntax.program import Program
from rhocalc.syntax.python_values import from_python, to_python


class Stepper(Shown):
    """Text is in the model's language. A call that raises changes nothing, and Ctrl-C pauses a long one.

    Left to choose its own events, it takes the path that `run` takes with the same seed.
    """

    def __init__(self, program: Program, rng: Any = None) -> None:
        self.program = program
        plan = experiment(rng=rng)
        self.seed = plan.seed
        start, self._witness = adapt(Simulator(program.theory, program.term).start), Witness()
        self._run = Rewindable(start, plan.key(), self._witness)
        self.opening = [*start.output, *self._witness.output]  # what the model printed as it started
        self._first = self._run.snapshot()
        self._history = History()
        self._watches: dict[str, Term] = {}
        self._numbering: Numbering | None = None

    # ---- Looking

    @property
    def time(self) -> float:
        return self._run.time

    @property
    def events(self) -> int:
        return self._run.events

    @property
    def term(self) -> views.TermView:
        return views.TermView(self._engine)

    @property
    def weights(self) -> views.Weights:
        """The entries of each weight and trace that the run has come across."""
        return views.Weights(self._engine)

    def value(self, expression: str) -> Any:
        """Anything that `observe` takes, as a number, a truth, a string or a list."""
        return to_python(self.exact_value(expression))

    def exact_value(self, expression: str) -> Term:
        return value_of(self._engine, self.program.read(expression))

    def redexes(self, key: str | None = None, *, blocked: bool | None = None, page: int = 1) -> Redexes:
        """`key` is as in `syn` or `syn[0, _]`. A filter leaves each redex its number."""
        narrowed = None if key is None else self.program.read(f"propensity({key})")
        if key is not None and type(narrowed) is not Probe:
            raise RhoError("model", f"{key} is not a key, as in k or k[0, _]")
        return Redexes(self._numbered(), narrowed, blocked, _whole(page, "a page", 1))

    def why(self, redex: int | Redex) -> Answer:
        return explain(self._numbered(), self._number(redex))

    def find(self, condition: str, states: int = STATES) -> Route:
        """A shortest sequence of firings from here to a condition, among that many configurations."""
        goal = self.program.read(condition)
        require_counted(self._engine, goal)
        with limits.nesting():
            return search(self._engine, goal, _whole(states, "the bound", 1))

    def history(self, page: int | None = None) -> Answer:
        """The moves so far; by default their last page."""
        return views.moves(self._history, page)

    def watch(self, expression: str) -> Term:
        """Have every later change report this value."""
        term = self.program.read(expression)
        value = views.attempt(self._engine, term)
        if any(p.kind == "fired" and p.args and p not in self._engine.probes for p in probes(term)):
            with self._moving():
                self._observe(term)
                self._record(f"watch {expression}")
        self._watches[expression] = term
        return value

    def unwatch(self, expression: str | None = None) -> None:
        if expression is not None and expression not in self._watches:
            raise RhoError("model", f"{expression} is not being watched")
        self._watches = {text: term for text, term in self._watches.items() if expression not in (None, text)}

    def blocks(self) -> Iterator[Block]:
        yield f"time {figure(self.time)}, after {plural(self.events, 'event')}; seed {self.seed}"
        yield from self.redexes().blocks()

    def as_dict(self) -> dict[str, Any]:
        return {"seed": self.seed, "time": self.time, "events": self.events}

    # ---- Going forward

    def fire(self, redex: int | Redex, at: float | None = None) -> Change:
        """Fire one redex, at a time or after a random wait. A wide threshold draws its group."""
        number = self._number(redex)
        family, handle = self._numbered().locate(number)
        if not family.propensity:
            reason = self._numbered().redex(number).blocked
            raise RhoError(
                "model", f"redex {number} is blocked by its {reason}; `why {number}` has the details"
            )
        return self._fire(handle, indexed(family.key.name, family.indices), at)

    def step(self, events: int = 1) -> Change:
        return self.advance(steps=events)

    def advance(self, until: float | None = None, *, steps: int | None = None) -> Change:
        """Run to a time, or for some events, whichever comes first. With neither, for one event."""
        end = math.inf if until is None else self._time(until)
        steps = (
            1 if until is None and steps is None else steps if steps is None else _whole(steps, "steps", 0)
        )
        with self._moving():
            stop = self._run.advance(end, steps)
            return self._record(f"step {steps}" if until is None else f"run to {figure(end)}", stop)

    def until(self, condition: str, steps: int = limits.DEFAULT_STEPS) -> Change:
        """Run until a condition holds, or for that many events. It is tested after each event and arrival."""
        goal, most = self.program.read(condition), _whole(steps, "the bound", 0)
        with self._moving():
            if satisfies(self._engine, goal):
                return self._record("", "condition")
            landmarks = (self._run.snapshot(),) if self._observe(goal) else ()
            return self._record(f"until {condition}", seek(self._run, self._witness, goal, most), landmarks)

    def follow(self, route: Route) -> Change:
        """Fire what `find` found."""
        if route.firings is None:
            raise RhoError("model", "that search found no sequence to follow")
        before, changes = self._run.snapshot(), []
        try:
            for hop in route.firings:
                engine = self._engine.copy()
                families = (f for f in engine.families(False) if indexed(f.key.name, f.indices) == hop.key)
                alike = (handle for family in families for handle in family.redexes)
                handle = next((one for one in alike if Hop.of(engine.inspect(one)) == hop), None)
                if handle is None:
                    why = "the term has moved on, or it is one group of a wide threshold"
                    raise RhoError("model", f"{hop.key} cannot be fired as it was found: {why}")
                changes.append(self._fire(handle, hop.key, None))
            if not satisfies(self._engine, route.condition):
                raise RhoError("model", "the sequence no longer reaches the condition; search again")
        except BaseException:
            self.back(len(changes))
            raise
        change = self._change(before.engine, len(changes), "condition")
        change.firings = [firing for one in changes for firing in one.firings]
        change.output = [line for one in changes for line in one.output]
        return change

    # ---- Intervening

    def add(self, process: str) -> Change:
        """Put a process beside the term. As in an `at` block, what exceeds a capacity is discarded."""
        term = self.program.read(process, PROCESS)
        with self._moving():
            self._engine.add(term)
            return self._intervened(f"add {process}")

    def set(self, entry: str, value: Any) -> Change:
        """Write a weight or a trace. The value is a number, or an expression as text."""
        target = self.program.read(entry)
        if type(target) is not Probe or target.kind not in ("weight", "trace") or not is_closed(target.args):
            raise RhoError("model", f"{entry} is not a weight or a trace, so it cannot be set")
        exact = self.exact_value(value) if isinstance(value, str) else from_python(value, "the value")
        as_float(exact, f"a {target.kind}")
        with self._moving():
            self._engine.write((target.subject, *target.args), exact)
            return self._intervened(f"set {indexed(target.subject, target.args)} = {brief(exact)}")

    def save(self, path: str | os.PathLike[str]) -> None:
        saved_states.save(path, self.program, self._run.checkpoint())

    def load(self, path: str | os.PathLike[str]) -> Change:
        """Take up a saved state. Like any other move, this can be undone."""
        checkpoint = saved_states.load(path, self.program)
        with self._moving():
            self._run.take_up(checkpoint)
            return self._record(f"load {path}", events=0)

    # ---- Going back

    def back(self, steps: int = 1) -> Change:
        """Undo events one by one, inside a long run too. A move with no event, such as `add`, is one step."""
        count = _whole(steps, "steps", 0)
        with self._moving():
            return self._accept(-self._history.back(self._run, count))

    def undo(self) -> Change:
        """Undo the whole of the last move."""
        return self.back(self._history.moves[-1].steps if self._history.moves else 1)

    def reset(self) -> Change:
        """Go back to the start, with the same seed."""
        with self._moving():
            self._run.rewind(self._first)
            self._history = History()
            return self._accept(0)

    # ---- Moves

    @property
    def _engine(self) -> Engine:
        return self._run.engine

    @contextmanager
    def _moving(self) -> Iterator[None]:
        self._run.listener = self._witness = Witness()
        try:
            with deferred_interrupt() as self._witness.pressed, limits.nesting():
                yield
        except BaseException:
            self._run.rewind(self._run.committed)
            raise
        finally:
            self._numbering = None

    def _fire(self, redex: Handle, label: str, at: float | None) -> Change:
        time = None if at is None else self._time(at)
        with self._moving():
            return self._record(f"fire {label}", self._run.fire(self._engine.choose(redex), time))

    def _intervened(self, what: str) -> Change:
        self._run.changed()
        return self._record(what)

    def _observe(self, term: Term) -> bool:
        """Rebuild the engine, if it has to be, so that the kernel follows what an expression reads."""
        missing = tuple(
            probe for probe in probes(term) if probe not in self._engine.probes and probe.kind != "now"
        )
        if missing:
            require_counted(self._engine, term)
            self._run.take_up(self._run.checkpoint(), missing)
        return bool(missing)

    def _record(
        self, what: str, stop: str = "", landmarks: tuple[Snapshot, ...] = (), events: int | None = None
    ) -> Change:
        run, before = self._run, self._run.committed
        if stop == "interrupted":
            run.catch_up()
        events = self.events - before.bookmark.events if events is None else events
        change = self._change(before.engine, events, stop)
        change.firings, change.output = self._witness.firings(), self._witness.output
        if stop and not events and self.time == before.engine.machine.time:
            run.rewind(before)  # nothing happened, so there is nothing to undo
        else:
            self._history.add(Move(shortened(what, 100), self.time, events, run.commit(), landmarks))
        return change

    def _accept(self, events: int) -> Change:
        change = self._change(self._run.committed.engine, events)
        self._run.commit()
        return change

    def _change(self, before: Engine, events: int, stop: str = "") -> Change:
        change = between(before, self._engine, events)
        change.stop = stop
        change.watched = {
            text: views.attempt(self._engine, term, RhoError) for text, term in self._watches.items()
        }
        return change

    def _numbered(self) -> Numbering:
        self._numbering = self._numbering or Numbering(self._engine)
        return self._numbering

    def _number(self, redex: int | Redex) -> int:
        if not isinstance(redex, Redex):
            return _whole(redex, "a redex's number", 1)
        if self._numbered().redex(redex.number) != redex:
            raise RhoError(
                "model", f"that {redex.label} was listed in another configuration; list them again"
            )
        return redex.number

    def _time(self, time: float) -> float:
        if not (isinstance(time, Real) and self.time <= time < 1e300):
            raise RhoError("model", f"the time must be finite and from {figure(self.time)} on, not {time}")
        return float(time)


def _whole(value: Any, what: str, least: int) -> int:
    if not (
        (isinstance(value, Integral) or (type(value) is float and value.is_integer())) and int(value) >= least
    ):
        raise RhoError("model", f"{what} must be a whole number from {least} up, not {value!r}")
    return int(value)
