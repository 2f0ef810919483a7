"""Compiles a whole theory: its keys, what it says of each channel, and some of its observables."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeGuard, cast

from rhocalc.calculus.expressions import Op, Reading, readings_in
from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import FALSE, TRUE, Compound, Term, Var, is_closed, truth
from rhocalc.calculus.values import ascending
from rhocalc.engine.codegen.routine import Routine
from rhocalc.engine.kernels.machine import FIRST_KEY
from rhocalc.engine.network.watching import contained, structural_parts
from rhocalc.errors import RhoError
from rhocalc.interpreter.bytecode import instructions as op
from rhocalc.interpreter.bytecode.assembler import Fallback, Label, Slot, Slots
from rhocalc.interpreter.bytecode.claims import channels_with_read_values
from rhocalc.interpreter.bytecode.keys import KeyCompiler
from rhocalc.interpreter.bytecode.patterns import widened
from rhocalc.logic.formulae import ANYTHING, Formula, Items, formula_of, index_patterns
from rhocalc.logic.spatial import Out
from rhocalc.logic.whole_term import satisfies
from rhocalc.theory.rates import is_op

_UNORDERED = ("sum", "mean", "len", "min", "max", "prod")  # these need no sorted list


class TheoryCompiler(KeyCompiler):
    """Call `watch` for all that will be observed, before any routine is compiled."""

    def __init__(self, routine: Routine) -> None:
        super().__init__(routine)
        self.cells: dict[Reading, int] = {}  # of the counts, propensities and `holds` that are observed
        self.computed: dict[Term, int] = {}  # the cell of each reading that a routine works out for a sample

    def watch(self, term: Term) -> None:
        """Give cells to all that an observable reads, but for weights and traces, which have their own."""
        for reading in readings_in(term):
            if not all(map(is_closed, reading.args)):
                message = f"what {brief(reading)} reads must not depend on the configuration"
                raise RhoError("model", message, reading.place)
            if reading.kind == "holds":
                for formula in structural_parts(formula_of(reading)):
                    self._follow(Reading("holds", "", (formula,)))
            elif reading.kind not in ("now", "weight", "trace"):
                self._follow(reading)
        for part in _payload_readings(term):
            self.computed[part] = self.computed.get(part) or self.new_cell()

    def _follow(self, reading: Reading) -> None:
        if reading in self.cells:
            return
        if reading.kind in ("count", "payloads"):
            self.cells[reading] = self.sum_of(formula_of(reading))
        elif reading.kind == "fired" and not reading.args and reading.subject in self.routine.positions:
            self.cells[reading] = FIRST_KEY + self.routine.positions[reading.subject]
        else:
            cell = self.cells[reading] = self.new_cell()
            if reading.kind != "holds":
                formula = Items(index_patterns(reading)) if reading.args else ANYTHING
                self.watchers.setdefault((reading.kind, reading.subject), []).append((formula, cell))
                return
            self.computed[reading] = cell
            if type(message := contained(formula_of(reading))) is Out:
                self.sum_of(message.channel)

    def samples(self) -> int:
        """The address of the routine that fills the cells of the computed readings."""
        if not self.computed:
            return 0
        address = self.address
        for term, cell in self.computed.items():
            undefined, done = Label(), Label()
            self.jump(op.TRY, undefined)
            value = (
                self._holds(formula_of(term))
                if type(term) is Reading and term.kind == "holds"
                else self.value(term, {})
            )
            self.emit(op.WRITE_CELL, cell, self.level(value, "an observable", getattr(term, "place", None)))
            self.jump(op.JUMP, done)
            self.place(undefined)
            self.emit(op.WRITE_UNDEFINED, cell)
            self.place(done)
        self.emit(op.RETURN)
        return address

    def value(self, term: Term, slots: Slots) -> Slot:
        if is_op(term, *_UNORDERED) and len(term.args) == 1 and _is_payloads(reading := term.args[0]):
            listed = Var("payloads")
            unsorted = self.result(op.PAYLOADS, self.cells[reading])
            return self.value(Op(term.name, (listed,), term.place), {listed: unsorted})
        return super().value(term, slots)

    def reading(self, reading: Reading, slots: Slots) -> Slot:
        if reading.kind == "payloads":
            return self.in_python(_sorted, [self.result(op.PAYLOADS, self.cells[reading])])
        if reading.kind == "holds":
            return self._holds(formula_of(reading))
        if reading in self.cells:
            return self.result(op.READ_CELL, self.cells[reading])
        return super().reading(reading, slots)

    def _holds(self, formula: Formula) -> Slot:
        if type(message := contained(formula)) is not Out or message.channel not in self.sums:
            return self.result(
                op.PYTHON, fallback=Fallback(partial(_satisfied, formula), (), reads_term=True)
            )
        cell, found, done = self.sums[message.channel], self.result(op.MOVE, self.constant(FALSE)), Label()
        if message == Out(message.channel):
            return self.result(op.LESS, self.constant(0), self.result(op.READ_CELL, cell))
        with self.loop(self.result(op.MESSAGES, cell), None) as (one, again):
            self.match(message, one, {}, again)
            self.emit(op.MOVE, found, self.constant(TRUE))
            self.jump(op.JUMP, done)
        self.place(done)
        return found

    def channels(self) -> int:
        """The address of the routine that classifies the channel of a message. Compile the keys first."""

        def note(fact: tuple[int, ...], _: Slots) -> None:
            self.code.extend((*fact, 0, 0, 0)[: op.WIDTH])

        theory = self.routine.theory
        facts: list[tuple[Formula, tuple[int, ...]]] = [
            (name, (op.FEED, cell)) for name, cell in self.sums.items()
        ]
        facts += [(name, (op.COUNT_CHANNEL,)) for name in dict.fromkeys(map(widened, self.counted))]
        facts += [
            (one.namespace, (op.CAPACITY, self.constant(one.bound), one.drops)) for one in theory.capacities
        ]
        facts += [(name, (op.SPLIT,)) for key in theory.keys for name in channels_with_read_values(key)]
        return self._by_channel([(name, partial(note, fact)) for name, fact in facts])

    def geometry(self) -> int:
        def scale(factor: Term, place: Any, slots: Slots) -> None:
            self.emit(
                op.SCALE, self.level(self.value(factor, slots), "a geometric factor", place, op.NOT_NEGATIVE)
            )

        geometries = self.routine.theory.geometries
        return self._by_channel([(name, partial(scale, factor, place)) for name, factor, place in geometries])

    def _by_channel(self, actions: list[tuple[Formula, Callable[[Slots], None]]]) -> int:
        """A routine that takes each action whose namespace holds the channel of its message."""

        def act(namespace: Formula, action: Callable[[Slots], None]) -> None:
            action(self.match(namespace, channel, {}, other := Label()))
            self.place(other)

        if not actions:
            return 0
        address = self.address
        (channel,) = self.unpack(op.UNPACK, self.result(op.INPUT, 1), 1)
        self.cases(channel, [(namespace, partial(act, namespace, action)) for namespace, action in actions])
        self.emit(op.RETURN)
        return address

    def registrations(self) -> int:
        """The address of the routine that fills the hash table of cases. It comes after all the others."""
        address = self.address
        for case, key in self.registered:
            self.emit(op.REGISTER, case, c=self.listed(key))
        self.emit(op.RETURN)
        return address

    def entry_finder(self, name: str) -> int:
        """The address of a routine that takes a list of indices, and pushes that entry's cell."""
        table, address = self.tables[name], self.address
        variables = tuple([Var("index") for _ in table.indices])
        indices = self.unpack(op.UNPACK, self.result(op.INPUT, 0), len(variables))
        reading = Reading("trace" if table.is_trace else "weight", name, variables)
        self.push(self.entry(reading, dict(zip(variables, indices, strict=True))))
        self.emit(op.RETURN)
        return address


def _is_payloads(term: Term) -> TypeGuard[Reading]:
    return type(term) is Reading and term.kind == "payloads"


def _payload_readings(term: Term) -> list[Term]:
    """The largest parts of an observable that read payloads, and nothing that moves between events."""
    kinds = {reading.kind for reading in readings_in(term)}
    if "payloads" not in kinds:
        return []
    if kinds.isdisjoint(("trace", "now")):
        return [term]
    inner = term.fields() if isinstance(term, Compound) else cast("tuple[Term, ...]", term)
    return [part for one in inner if isinstance(one, Compound | tuple) for part in _payload_readings(one)]


def _sorted(values: tuple[Term, ...]) -> Term:
    return tuple(sorted(values, key=ascending))


def _satisfied(formula: Formula, counts: dict[Term, int]) -> Term:
    return truth(satisfies(counts, formula))
