"""Compiles expressions. Whatever has no instruction of its own is left to the term evaluator."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

from rhocalc.calculus.collections import Map, Set
from rhocalc.calculus.expressions import If, Let, Loop, Op, Ranges, Reading, drawn, suspended
from rhocalc.calculus.printing import indexed
from rhocalc.calculus.processes import Bundle
from rhocalc.calculus.terms import (
    READY,
    RENAMING,
    TRUE,
    Budget,
    Node,
    Private,
    Term,
    Var,
    evaluate,
    free_in,
    is_dynamic,
)
from rhocalc.calculus.values import Tuple, as_float, boolean, items, wrong
from rhocalc.errors import Place, RhoError, placed
from rhocalc.interpreter.bytecode import instructions as op
from rhocalc.interpreter.bytecode.assembler import Assembler, Fallback, Label, Slot, Slots, Unsupported
from rhocalc.interpreter.tables.lookups import ENTRY
from rhocalc.interpreter.values import heap
from rhocalc.interpreter.values.functions import DISTRIBUTIONS, FUNCTIONS
from rhocalc.interpreter.values.methods import METHODS
from rhocalc.theory.theory import Table

_BINARY = {
    "+": op.ADD,
    "-": op.SUBTRACT,
    "*": op.MULTIPLY,
    "/": op.DIVIDE,
    "%": op.REMAINDER,
    "div": op.QUOTIENT,
    "^": op.POWER,
    "min": op.LESSER,
    "max": op.GREATER,
    "<": op.LESS,
    "<=": op.AT_MOST,
    "==": op.EQUAL,
    "!=": op.UNEQUAL,
    "++": op.JOIN,
    "index": op.INDEX,
}
_MIRRORED = {">": op.LESS, ">=": op.AT_MOST}
_UNARY = {
    "not": op.NOT,
    "floor": op.FLOOR,
    "len": op.LENGTH,
    "sum": op.SUM,
    "prod": op.PRODUCT,
    "min": op.LEAST,
    "max": op.GREATEST,
}
_LEVELS = {op.ANY_LEVEL: "", op.NOT_NEGATIVE: "0 or more", op.POSITIVE: "positive"}


def variables_of(term: Term, slots: Slots) -> tuple[Node, ...]:
    """The variables that a term uses, in an order that does not depend on hashes."""
    used = [name for name in free_in((term,)) if name in slots]
    return tuple(sorted(used, key=lambda name: (slots[name], repr(name))))


def substituted(term: Term, variables: Sequence[Node], *values: Term) -> Term:
    renaming = {RENAMING: True} if Private in map(type, variables) else {}
    return evaluate(term, dict(zip(variables, values, strict=True)) | renaming)


class ExpressionCompiler(Assembler):
    def __init__(self, tables: Mapping[str, Table]) -> None:
        super().__init__()
        self.tables = tables

    def value(self, term: Term, slots: Slots) -> Slot:
        """Emit the code of a term, and give the slot that then holds its value."""
        if type(term) is Var or type(term) is Private:
            return slots[term]
        if not free_in((term,)):
            return self.constant(term)
        match term:
            case tuple():
                return self.build(heap.LIST, self.values(term, slots))
            case Tuple():
                return self.build(heap.TUPLE, self.values(term.items, slots))
            case Map() | Set():
                name = "map" if type(term) is Map else "set"
                return self.applied(name, self.values(term.fields(), slots))
            case Bundle():
                return self.result(
                    op.RESTRICT, self.value(term.body, slots), term.may_send + 2 * term.may_receive
                )
            case Op():
                return self._operation(term, slots)
            case Reading():
                return self.reading(term, slots)
            case Loop(kind="list"):
                mark = self.result(op.MARK)
                with self.loops(term.ranges, slots, term.place) as inner:
                    self.push(self.value(term.body, inner))
                return self.result(op.GATHER, heap.LIST, mark)
            case If() | Let():
                result = self.slots()
                for branch, inner in self.branches(term, slots):
                    self.emit(op.MOVE, result, self.value(branch, inner))
                return result
        return self.quoted(term, slots)

    def values(self, terms: Sequence[Term], slots: Slots) -> list[Slot]:
        return [self.value(term, slots) for term in terms]

    def quoted(self, term: Term, slots: Slots) -> Slot:
        """A term that is no expression of this module, as a value."""
        if is_dynamic(term):
            raise Unsupported(f"a weight or a draw inside {term}")
        variables = variables_of(term, slots)
        return self.in_python(partial(substituted, term, variables), [slots[name] for name in variables])

    def in_python(self, function: Callable[..., Term], inputs: Sequence[Slot]) -> Slot:
        return self.result(op.PYTHON, fallback=Fallback(function, inputs))

    def branches(self, term: If | Let, slots: Slots) -> Iterator[tuple[Term, Slots]]:
        """Yield each term that an `if` or a macro may come to, while the code is in its branch."""
        if isinstance(term, Let):
            yield term.body, slots | dict(zip(term.variables, self.values(term.args, slots), strict=True))
            return
        otherwise, end = Label(), Label()
        self.unless(otherwise, term.condition, slots, term.place)
        yield term.then, slots
        self.jump(op.JUMP, end)
        self.place(otherwise)
        yield term.otherwise, slots
        self.place(end)

    def unless(self, label: Label, condition: Term, slots: Slots, place: Place | None) -> None:
        if condition is not TRUE:
            slot = self.value(condition, slots)
            self.jump(op.UNLESS, label, slot, fallback=self.check(boolean, slot, place))

    def check(self, function: Callable[[Term], Any], slot: Slot, place: Place | None) -> Fallback:
        """A fallback that applies a function, and puts its error at a place."""
        return Fallback(partial(_at, place, function), [slot])

    @contextmanager
    def loop(self, source: Slot, place: Place | None, user: str = "a loop") -> Iterator[tuple[Slot, Label]]:
        """The code inside runs once for each item. It is given the item, and the label of the next pass."""
        source = self.result(
            op.SEQUENCE, source, fallback=self.check(partial(items, user=user), source, place)
        )
        counter, end = self.slots(3), Label()
        self.emit(op.MOVE, counter, self.constant(0))
        again = self.place(Label())
        self.jump(op.NEXT, end, source, counter)
        yield counter + 1, again
        self.jump(op.JUMP, again)
        self.place(end)

    @contextmanager
    def loops(self, ranges: Ranges, slots: Slots, place: Place | None) -> Iterator[Slots]:
        (variable, *variables), (source, *sources), condition = ranges
        with self.loop(self.value(source, slots), place) as (slot, again):
            slots = slots | {variable: slot}
            if variables:
                with self.loops(Ranges(tuple(variables), tuple(sources), condition), slots, place) as inner:
                    yield inner
            else:
                self.unless(again, condition, slots, place)
                yield slots

    def channel(self, slot: Slot, sending: bool, place: Place | None) -> Slot:
        """The channel that a value gives access to."""
        return self.result(
            op.CHANNEL,
            slot,
            2 - sending,
            self.check(lambda bundle: cast(Bundle, bundle).channel(sending), slot, place),
        )

    def level(self, slot: Slot, what: str, place: Place | None, wanted: int = op.ANY_LEVEL) -> Slot:
        """A value that is sure to convert to a float."""
        return self.result(op.LEVEL, slot, wanted, self.check(partial(_level, what, wanted), slot, place))

    def reading(self, reading: Reading, slots: Slots) -> Slot:
        if reading.kind == "weight":
            return self.result(op.READ_WEIGHT, self.entry(reading, slots))
        if reading.kind != "draw":
            raise Unsupported(f"{reading} in a term")
        args = self.values(reading.args, slots)
        refusal = Fallback(partial(_draw_again, reading), args)
        return self.result(op.DRAW, self.build(heap.TUPLE, args), DISTRIBUTIONS[reading.subject], refusal)

    def entry(self, reading: Reading, slots: Slots) -> Slot:
        """The cell of a weight or a trace, which is made if this is its first use."""
        table, indices = self.tables[reading.subject], self.values(reading.args, slots)
        number, cell, found = self.constant(list(self.tables).index(table.name)), self.slots(), Label()
        self.jump(op.FIND_ENTRY, found, cell, self.listed([self.constant(ENTRY), number, *indices]))
        first = self.address
        self.make_entry(table, cell, dict(zip(table.indices, indices, strict=False)))
        for address in range(first, self.address, op.WIDTH):
            if inner := self.fallbacks.get(address):
                function = partial(_in_entry, table, len(indices), inner.function)
                self.fallbacks[address] = Fallback(function, [*indices, *inner.inputs], inner.outputs)
        self.place(found)
        return cell

    def make_entry(self, table: Table, cell: Slot, slots: Slots) -> None:
        start = self.value(table.value, slots)
        if table.is_trace:
            self.emit(
                op.MAKE_TRACE, cell, cell, self.level(start, "a time constant", table.place, op.POSITIVE)
            )
        else:
            self.emit(op.MAKE_WEIGHT, cell, cell, self.level(start, "a weight", table.place))

    def _operation(self, term: Op, slots: Slots) -> Slot:
        name, place = term.name, term.place
        if term.free == {READY} and name not in ("range", "fail"):
            return self.value(suspended(term, {READY: Budget()}), slots)
        if name == "clamp":
            return self.value(Op("min", (Op("max", term.args[:2], place), term.args[2]), place), slots)
        return self.applied(name, self.values(term.args, slots), place)

    def uses(self, method: str) -> bool:
        """Whether any code so far applies this method."""
        operations, methods = self.code[:: op.WIDTH], self.code[2 :: op.WIDTH]
        return (op.APPLY, METHODS[method]) in zip(operations, methods, strict=True)

    def applied(self, name: str, args: list[Slot], place: Place | None = None) -> Slot:
        """Emit a row of the operator table, on operands that are already in slots."""
        fallback = Fallback(partial(_apply, name, place), args)
        if name == "list":
            return self.build(heap.LIST, args)
        if name in METHODS:
            return self.result(op.APPLY, METHODS[name], self.listed(args), fallback)
        if name == "negate":
            return self.result(op.SUBTRACT, self.constant(0), args[0], fallback)
        if name in ("abs", "ceil"):
            negated = self.result(op.SUBTRACT, self.constant(0), args[0], _starting_with("negate", fallback))
            if name == "abs":
                return self.result(op.GREATER, args[0], negated, fallback)
            return self.applied("negate", [self.applied("floor", [negated], place)], place)
        if name == "mean":
            total = self.result(op.SUM, args[0], fallback=_starting_with("sum", fallback))
            return self.result(op.DIVIDE, total, self.applied("len", args, place), fallback)
        if name == "range":
            bounds = [self.constant(0)] * (len(args) == 1) + [*args, self.constant(1)]
            return self.result(op.RANGE, self.build(heap.TUPLE, bounds[:3]), fallback=fallback)
        if len(args) == 2 and name in _BINARY:
            return self.result(_BINARY[name], args[0], args[1], fallback)
        if name in _MIRRORED:
            return self.result(_MIRRORED[name], args[1], args[0], fallback)
        if name in _UNARY:
            operand = args[0] if len(args) == 1 else self.build(heap.TUPLE, args)
            return self.result(_UNARY[name], operand, fallback=fallback)
        if name in FUNCTIONS:
            return self.result(op.FUNCTION, args[0], FUNCTIONS[name], fallback)
        return self.result(op.PYTHON, fallback=fallback)


def _apply(name: str, place: Place | None, *args: Term) -> Term:
    return Op(name, args, place).substitute({})


def _starting_with(name: str, whole: Fallback) -> Fallback:
    """For the first of the operations that another is made of. Its error has to be that of the whole."""

    def first_step(*args: Term) -> Term:
        whole.function(*args)
        return _apply(name, None, *args)

    return Fallback(first_step, whole.inputs)


def _at(place: Place | None, function: Callable[[Term], Any], value: Term) -> Any:
    with placed(place):
        return function(value)


def _level(what: str, wanted: int, value: Term) -> float:
    level = as_float(value, what)
    if (wanted == op.NOT_NEGATIVE and level < 0) or (wanted == op.POSITIVE and level <= 0):
        raise wrong(what, _LEVELS[wanted], value)
    return level


def _in_entry(table: Table, arity: int, function: Callable[..., Any], *values: Term) -> Any:
    try:
        return function(*values[arity:])
    except RhoError as error:
        message = f"{indexed(table.name, values[:arity])}: {error.message}"
        raise RhoError(error.kind, message, error.place or table.place) from None


def _draw_again(reading: Reading, *args: Term) -> Term:
    """Raise the error of a draw's parameters. A draw that has none failed by being too large."""
    drawn(Reading("draw", reading.subject, args, reading.place), array("Q", [1, 2, 3, 4]))
    raise RhoError("model", f"the parameters of {reading.subject} are too large", reading.place)
