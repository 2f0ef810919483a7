"""One run of a model, moved by hand, with exact undo."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rhocalc import limits
from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.printing import brief, indexed
from rhocalc.calculus.terms import Term, is_closed
from rhocalc.calculus.values import as_float
from rhocalc.engine.interface import Engine, Handle
from rhocalc.engine.readings import require_counted, satisfies
from rhocalc.errors import RhoError
from rhocalc.exact.statespace.steps import Step
from rhocalc.files import FilePath
from rhocalc.logic.formulae import formula_of
from rhocalc.simulate.recording.events import KeyEvents
from rhocalc.simulate.stepper import views
from rhocalc.simulate.stepper.arrays import TableView, arrivals
from rhocalc.simulate.stepper.changes import Change
from rhocalc.simulate.stepper.display import Answer, Block, Shown, figure, plural
from rhocalc.simulate.stepper.explanation import explain
from rhocalc.simulate.stepper.listing import Redex, Redexes
from rhocalc.simulate.stepper.moves import Moves
from rhocalc.simulate.stepper.route import STATES, Route
from rhocalc.simulate.stepper.run_until import seek
from rhocalc.simulate.storage import saved_states
from rhocalc.syntax.elaboration.scope import PROCESS
from rhocalc.syntax.program import Program
from rhocalc.syntax.python_values import from_python, to_python
lazy from rhocalc.exact.queries.conditions import read_condition, with_observables
lazy from rhocalc.exact.shortest_path import shortest_path
lazy from rhocalc.simulate.stepper.derivation import Derivation, derivation


class Stepper(Shown):
    """Text is in the model's language. A call that raises changes nothing, and Ctrl-C pauses a long one.

    Left to choose its own events, it takes the path that `run` takes with the same seed. With `undo`
    off it keeps no history, which makes moves cheap, and a fault during a move ends the run.
    """

    def __init__(self, program: Program, rng: Any = None, *, undo: bool = True) -> None:
        self.program = program
        self._moves = Moves(program, rng, undo)
        self._run = self._moves.run
        self.seed = self._moves.seed
        self.opening = self._moves.opening  # what the model printed as it started
        self._process = lru_cache(2**16)(self._read_process)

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
        return self._moves.value(self._read(expression))

    def redexes(self, key: str | None = None, *, blocked: bool | None = None, page: int = 1) -> Redexes:
        """`key` is as in `syn` or `syn[0, _]`. A filter leaves each redex its number."""
        narrowed = None if key is None else self.program.read(f"propensity({key})")
        if narrowed is not None and type(narrowed) is not Reading:
            raise RhoError("model", f"{key} is not a key, as in k or k[0, _]")
        return Redexes(self._moves.numbering, narrowed, blocked, _whole(page, "a page", 1))

    def why(self, redex: int | Redex) -> Answer:
        return explain(self._moves.numbering, self._number(redex))

    def find(
        self, condition: str, states: int = STATES, progress: Callable[..., None] | None = None
    ) -> Route:
        """A shortest sequence of firings from here to a condition, among that many configurations."""
        goal, most = read_condition(self.program, condition), _whole(states, "the bound", 1)
        require_counted(self._engine, goal)
        with limits.nesting():
            found = shortest_path(self.program.theory, self._engine.configuration(), goal, most, progress)
        return Route(condition, *found)

    def history(self, page: int | None = None) -> Answer:
        """The moves so far; by default their last page."""
        return views.moves(self._moves.history, page)

    def derivation(self) -> Derivation:
        """The terms that the moves so far have led through, one for each event, as source or as LaTeX."""
        return derivation(self._moves)

    def watch(self, expression: str) -> Term | None:
        """Have every later change report this value."""
        term = self._read(expression)
        value = self._moves.attempt(term)
        if any(p.kind == "fired" and p.args and not self._engine.follows(p) for p in readings_in(term)):
            with self._moves.moving():
                self._observe(term)
                self._moves.finish(f"watch {expression}")
        self._moves.watches[expression] = term
        return value

    def unwatch(self, expression: str | None = None) -> None:
        if expression is not None and expression not in self._moves.watches:
            raise RhoError("model", f"{expression} is not being watched")
        self._moves.watches = {
            text: term for text, term in self._moves.watches.items() if expression not in (None, text)
        }

    def blocks(self) -> Iterator[Block]:
        yield f"time {figure(self.time)}, after {plural(self.events, 'event')}; seed {self.seed}"
        yield from self.redexes().blocks()

    def as_dict(self) -> dict[str, Any]:
        return {"seed": self.seed, "time": self.time, "events": self.events}

    # ---- Going forward

    def fire(self, redex: int | Redex, at: float | None = None) -> Change:
        """Fire one redex, at a time or after a random wait. A wide threshold draws its group."""
        number, numbering = self._number(redex), self._moves.passing_numbering
        family, handle = numbering.locate(number)
        if not numbering.can_fire(family):
            reason = self._moves.numbering.redex(number).blocked
            if reason == "priority":
                raise RhoError("model", f"redex {number} has a rate, and an instant step must fire first")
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
        with self._moves.moving(frequent=True):
            stop = self._run.advance(end, steps)
            return self._moves.finish(f"step {steps}" if until is None else f"run to {figure(end)}", stop)

    def until(self, condition: str, steps: int = limits.DEFAULT_STEPS) -> Change:
        """Run until a condition holds, or for that many events. It is tested after each event and arrival."""
        goal, most = self._read(condition), _whole(steps, "the bound", 0)
        with self._moves.moving():
            if satisfies(self._engine, goal):
                return self._moves.finish("", "condition")
            landmarks = (self._run.snapshot(),) if self._observe(goal) else ()
            return self._moves.finish(
                f"until {condition}", seek(self._run, self._moves.witness, goal, most), landmarks
            )

    def follow(self, route: Route) -> Change:
        """Fire what `find` found."""
        if route.firings is None:
            raise RhoError("model", "that search found no sequence to follow")
        self._moves.require_undo()
        before, changes = self._run.snapshot(), []
        try:
            for step in route.firings:
                changes.append(self._fire(self._redex_of(step), step.key, None))
            if not self._holds(route.condition):
                raise RhoError("model", "the sequence no longer reaches the condition; search again")
        except BaseException:
            self.back(len(changes))
            raise
        change = self._moves.change(before.engine, len(changes), "condition")
        change.firings = [firing for one in changes for firing in one.firings]
        change.output = [line for one in changes for line in one.output]
        for key in changes[0].recorded if changes else ():
            columns = zip(*(one.recorded[key] for one in changes), strict=True)
            change.recorded[key] = KeyEvents(*map(np.concatenate, columns))
        return change

    # ---- Intervening

    def add(self, process: str) -> Change:
        """Put a process beside the term. As in an `at` block, what exceeds a capacity is discarded."""
        term = self._process(process)
        with self._moves.moving(frequent=True):
            self._engine.add(term, self.time)
            return self._moves.intervened(f"add {process}")

    def remove(self, namespace: str) -> Change:
        """Discard every message on the channels of a namespace, such as `@[*net, _, 3]`."""
        counted = self.program.read(f"count({namespace})")
        if type(counted) is not Reading or not is_closed(counted.args[0]):
            raise RhoError("model", f"{namespace} is not a namespace, as in a or @[*net, _, 3]")
        with self._moves.moving(frequent=True):
            self._engine.remove(formula_of(counted))
            return self._moves.intervened(f"remove {namespace}")

    def set(self, entry: str, value: Any) -> Change:
        """Write a weight or a trace. The value is a number, or an expression as text."""
        target = self.program.read(entry)
        if (
            type(target) is not Reading
            or target.kind not in ("weight", "trace")
            or not is_closed(target.args)
        ):
            raise RhoError("model", f"{entry} is not a weight or a trace, so it cannot be set")
        exact = self.exact_value(value) if isinstance(value, str) else from_python(value, "the value")
        as_float(exact, f"a {target.kind}")
        with self._moves.moving(frequent=True):
            self._engine.write((target.subject, *target.args), exact)
            return self._moves.intervened(f"set {indexed(target.subject, target.args)} = {brief(exact)}")

    def feed(self, process: str, times: ArrayLike, /, **variables: ArrayLike) -> Change:
        """Have a process arrive at each of some times. Each keyword gives a variable's integer for each time.

        For example, `feed("@[*input, i]!()", [0.1, 0.4], i=[3, 7])` feeds two spikes.
        """
        train = arrivals(times, variables, self.time, partial(self._process, process))
        with self._moves.moving(frequent=True):
            engine = self._engine
            for term, time in train:
                engine.add(term, time)
            return self._moves.intervened(f"feed {len(train):,} of {process}")

    def table(self, name: str, *indices: ArrayLike) -> TableView:
        """Entries of a weight or a trace, to read and write as arrays. By default, those met so far."""
        return TableView(self._moves, name, indices)

    def record(self, *keys: str) -> None:
        """Have every later change list the events of just these keys in its `recorded`."""
        self._moves.record_keys(keys)

    def save(self, path: FilePath) -> None:
        self._moves.require_sound()
        saved_states.save(path, self.program, self._run.checkpoint())

    def load(self, path: FilePath) -> Change:
        """Take up a saved state. Like any other move, this can be undone."""
        checkpoint = saved_states.load(path, self.program)
        with self._moves.moving(restarts=True):
            self._run.take_up(checkpoint)
            return self._moves.finish(f"load {path}", events=0)

    # ---- Going back

    def back(self, steps: int = 1) -> Change:
        """Undo events one by one, inside a long run too. A move with no event, such as `add`, is one step."""
        return self._moves.back(_whole(steps, "steps", 0))

    def undo(self) -> Change:
        """Undo the whole of the last move."""
        return self.back(moves[-1].steps if (moves := self._moves.history.moves) else 1)

    def reset(self) -> Change:
        """Go back to the start, with the same seed."""
        return self._moves.reset()

    # ---- Helpers

    @property
    def _engine(self) -> Engine:
        return self._run.engine

    @cached_property
    def _with_deadlock(self) -> Program:
        """`deadlock` is written in terms of propensities here, since the kernel can follow those."""
        total = ", ".join(f"propensity({key.name})" for key in self.program.theory.all_keys)
        return with_observables(self.program, {"deadlock": self.program.read(f"sum([{total}]) == 0")})

    def _read(self, expression: str) -> Term:
        return (self._with_deadlock if "deadlock" in expression else self.program).read(expression)

    def _holds(self, condition: str) -> bool:
        """Whether a condition of `find` holds already. Only a search can tell, if it has modalities."""
        return self.find(condition, 1).firings == []

    def _redex_of(self, step: Step) -> Handle:
        numbering = self._moves.numbering
        for family in numbering.firable():
            if indexed(family.key.name, family.indices) == step.key:
                for handle in family.redexes:
                    found = numbering.engine.inspect(handle)
                    species = [one.species for one in found.reactants for _ in range(one.taken)]
                    if (found.shape.text(10_000), Counter(species)) == (step.redex, Counter(step.species)):
                        return handle
        why = "the term has moved on, or it is one group of a wide threshold"
        raise RhoError("model", f"{step.key} cannot be fired as it was found: {why}")

    def _read_process(self, text: str, *bindings: tuple[str, int]) -> Term:
        ranges = ", ".join(f"{name} in [{value}]" for name, value in bindings)
        return self.program.read(f"par ({ranges}) {{ {text}\n}}" if bindings else text, PROCESS)

    def _fire(self, redex: Handle, label: str, at: float | None) -> Change:
        time = None if at is None else self._time(at)
        with self._moves.moving():
            return self._moves.finish(f"fire {label}", self._run.fire(self._engine.choose(redex), time))

    def _observe(self, term: Term) -> bool:
        """Rebuild the engine, if it has to be, so that the kernel follows what an expression reads."""
        if is_missing := not self._engine.follows(term):
            require_counted(self._engine, term)
            self._run.take_up(self._run.checkpoint(), (term,))
        return is_missing

    def _number(self, redex: int | Redex) -> int:
        if not isinstance(redex, Redex):
            return _whole(redex, "a redex's number", 1)
        if self._moves.numbering.redex(redex.number) != redex:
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
