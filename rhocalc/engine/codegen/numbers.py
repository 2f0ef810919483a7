"""Expressions as source over cells, from the table of operators.

`Points` writes code for a value now. `Bounds` writes code for an interval that holds every value in a window
of time. Both walk a term in the same order, so they read the same operands.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce

from rhocalc.calculus.expressions import Case, If, Let, Loop, Match, Op, Reading, suspended
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.terms import READY, STATE, TRUE, Budget, Env, Term, Var, is_dynamic, takes_draws
from rhocalc.engine.codegen.lowering import Writer, prepared, refusal
from rhocalc.engine.kernels.traces import decayed, time_range, trace_range
from rhocalc.expressions import intervals
from rhocalc.expressions.row import TRUTH, Monotone, Operator
from rhocalc.logic.formulae import Capture
from rhocalc.theory.lattice import slack_of
from rhocalc.theory.rates import comprehension, is_op, moves

_LENGTHS, _INDEXINGS = ("len", ".length"), ("index", ".nth")


class Points:
    """Each method gives an expression for a float, and may first add lines to the writer."""

    def __init__(self, writer: Writer, inexact: set[str], definitions: Env) -> None:
        self.writer = writer
        self.inexact = inexact
        self.definitions = definitions  # of each `let`
        self.locals: dict[Var, str] = {}

    def number(self, term: Term) -> str:
        if not (is_dynamic(term) or self.reads_group(term)):
            return self.writer.constant(term)
        match term:
            case Var():
                return self.locals[term]
            case Reading():
                return self.reading(term)
            case If():
                return self.choice(term)
            case Let():
                return self.number(prepared(term))
            case Match(cases=(Case(Capture(variable=variable), _, body),)):
                return self.number(suspended(body, {variable: self._named(term.subject), READY: Budget()}))
            case Op() if term.name in _LENGTHS:
                return self._length(term.args[0])
            case Op() if term.name in _INDEXINGS:
                return self._item(*term.args)
            case Op() if (row := OPERATORS[term.name]).machine:
                slack = slack_of(term, self.inexact, self.definitions)
                if row.fold:
                    return self._fold(row, term.args, slack)
                return self.apply(row, [self.number(arg) for arg in term.args], slack)
        raise refusal(term)

    def reads_group(self, term: Term) -> bool:
        """Whether it is arithmetic on a fold over a threshold's binds, which are picked as it fires."""
        if type(term) is not Op or not (row := OPERATORS[term.name]).machine or row.gives is TRUTH:
            return False
        if row.fold and (loop := comprehension(term, term.name)):
            return self._over_binds(loop)
        return any(map(self.reads_group, term.args))

    def literal(self, value: float) -> str:
        return repr(float(value)).replace("inf", "math.inf").replace("nan", "math.nan")

    def apply(self, row: Operator, args: list[str], slack: tuple[float, ...] = ()) -> str:
        assert row.machine
        return self.writer.call(row.machine, *args, *slack)

    def reading(self, reading: Reading) -> str:
        writer = self.writer
        if reading.kind == "now":
            return "m.time"
        if reading.kind == "draw":
            args = ["m.random", *map(self.number, reading.args)]
            return writer.temporary(self.apply(OPERATORS[reading.subject], args))
        cell = writer.operand("cell", reading)
        return writer.call(decayed, "m", cell) if reading.kind == "trace" else f"v[{cell}]"

    def branches(self, condition: Term, if_undefined: str) -> Iterator[bool]:
        """Yields True inside the code for a true condition, then False inside that for a false one."""
        writer, truth = self.writer, self.writer.temporary(self.number(condition))
        with writer.branch(f"if abs({truth}) > 0:", condition, True):
            yield True
        with writer.branch(f"elif {truth} == 0:", condition, False):
            yield False
        with writer.branch("else:"):
            writer.lines.append(if_undefined)

    def choice(self, term: If) -> str:
        result = self.writer.temporary("math.nan")
        for taken in self.branches(term.condition, "pass"):
            self.writer.lines.append(f"{result} = {self.number(term.then if taken else term.otherwise)}")
        return result

    def accumulate(self, variable: str, value: str) -> None:
        """Update a variable for one item of a list."""
        self.writer.lines.append(f"{variable} = {value}")

    def filtered(self, condition: Term, fault: str, visit: Callable[[], None]) -> None:
        for taken in self.branches(condition, f"{fault} = math.nan"):
            if taken:
                visit()

    def undefined_with(self, value: str, other: str) -> str:
        """`value`, unless `other` is undefined."""
        return f"({value} if {other} == {other} else math.nan)"

    def selection(self, wanted: str, position: str, item: str, so_far: str) -> str:
        return f"{item} if {position} == {wanted} else {so_far}"

    def nothing_selected(self) -> str:
        return "math.nan"

    def within_list(self, found: str, wanted: str, length: str) -> str:
        return found

    def _operation(self, name: str, *args: str) -> str:
        return self.apply(OPERATORS[name], list(args), (0.0,) * OPERATORS[name].tolerant)

    def _fold(self, row: Operator, args: tuple[Term, ...], slack: tuple[float, ...]) -> str:
        assert row.fold
        if len(args) > 1:
            return reduce(lambda a, b: self.apply(row, [a, b], slack), [self.number(arg) for arg in args])
        total, negative = (self.writer.temporary(self.literal(row.fold.start)) for _ in range(2))

        def visit(item: Term, _: str) -> None:
            value, zero = self.writer.temporary(self.number(item)), self.literal(0)
            if any(slack):  # adding each sign apart leaves one step that can cancel, and keeps the loop quick
                self.accumulate(negative, self._operation("+", negative, self._operation("min", value, zero)))
                value = self._operation("max", value, zero)
            self.accumulate(total, self._operation(row.name, total, value))

        length = self._each(args[0], visit)
        if any(slack):
            self.writer.lines.append(f"{total} = {self.apply(row, [total, negative], slack)}")
        if row.fold.averages:
            return self._operation("/", total, length)
        needed = (
            length if row.fold.allows_empty else self.writer.temporary(self._operation("/", length, length))
        )
        return self.undefined_with(total, needed)

    def _length(self, items: Term) -> str:
        return self._each(items, lambda item, position: None)

    def _item(self, items: Term, index: Term) -> str:
        """As in a term, it is undefined if any item is."""
        writer = self.writer
        wanted, found = writer.temporary(self.number(index)), writer.temporary(self.nothing_selected())
        others = writer.temporary(self.literal(0))

        def visit(item: Term, position: str) -> None:
            value = writer.temporary(self.number(item))
            writer.lines.append(f"{found} = {self.selection(wanted, position, value, found)}")
            writer.lines.append(f"{others} = {self.undefined_with(others, value)}")

        length = self._each(items, visit)
        return self.undefined_with(
            self.undefined_with(self.within_list(found, wanted, length), others), length
        )

    def _each(self, items: Term, visit: Callable[[Term, str], None]) -> str:
        """Visit each item and its position. Gives the length, which is undefined if a filter ever is."""
        length = self.writer.temporary(self.literal(0))

        def counted(item: Term) -> None:
            visit(item, length)
            self.accumulate(length, self._operation("+", length, self.literal(1)))

        self._items(items, counted, length)
        return length

    def _items(self, term: Term, visit: Callable[[Term], None], length: str) -> None:
        if type(term) is Loop and term.kind == "list" and (is_dynamic(term) or self._over_binds(term)):
            self._comprehension(*term.ranges, term.body, visit, length)
        elif not is_dynamic(term):
            with self.writer.loop(item := Var("item"), term):
                visit(item)
        elif is_op(term, "list", "++"):
            for part in term.args:
                visit(part) if term.name == "list" else self._items(part, visit, length)
        else:
            raise refusal(term)

    def _comprehension(
        self,
        variables: tuple[Var, ...],
        sources: tuple[Term, ...],
        condition: Term,
        body: Term,
        visit: Callable[[Term], None],
        length: str,
    ) -> None:
        if not variables:
            visit(body) if condition is TRUE else self.filtered(condition, length, lambda: visit(body))
        else:
            early = len(variables) == 1 and not is_dynamic(condition)
            with self.writer.loop(variables[0], sources[0], condition if early else TRUE):
                self._comprehension(
                    variables[1:], sources[1:], TRUE if early else condition, body, visit, length
                )

    def _named(self, value: Term) -> Term:
        """What replaces a variable for this value. A draw is kept in a local, so that it is taken once."""
        if not takes_draws(value):
            return value
        variable = Var("drawn")
        variable.free |= {STATE}
        self.definitions[variable], self.locals[variable] = value, self.writer.temporary(self.number(value))
        return variable

    def _over_binds(self, loop: Loop) -> bool:
        return self.writer.in_update and any(getattr(one, "collects", False) for one in loop.ranges.sources)


class Bounds(Points):
    """Each method gives an expression for a (lower, upper) pair."""

    def __init__(self, writer: Writer, inexact: set[str]) -> None:
        super().__init__(writer, inexact, {})
        writer.reports_faults = False  # a branch that bounds take in may never be taken
        self._points = Points(writer, inexact, {})
        self._sure: list[str] = []  # for each enclosing filter, whether it holds throughout the window

    def number(self, term: Term) -> str:
        if moves(term):
            return super().number(term)
        point = self.writer.temporary(self._points.number(term))
        return f"({point}, {point})"

    def literal(self, value: float) -> str:
        return f"({super().literal(value)}, {super().literal(value)})"

    def apply(self, row: Operator, args: list[str], slack: tuple[float, ...] = ()) -> str:
        assert row.machine and row.interval
        writer = self.writer
        if not isinstance(row.interval, Monotone):
            return writer.call(row.interval, *args, *slack)
        pairs = [*zip(map(writer.temporary, args), row.interval.directions, strict=True)]
        lower = writer.call(row.machine, *(f"{pair}[{int(sign < 0)}]" for pair, sign in pairs), *slack)
        upper = writer.call(row.machine, *(f"{pair}[{int(sign > 0)}]" for pair, sign in pairs), *slack)
        return writer.call(intervals.between, lower, upper)

    def reading(self, reading: Reading) -> str:
        if reading.kind == "now":
            return self.writer.call(time_range, "m")
        return self.writer.call(trace_range, "m", self.writer.operand("cell", reading))

    def choice(self, term: If) -> str:
        writer, truth = self.writer, self.writer.temporary(self.number(term.condition))
        result = writer.temporary(self.undefined_with(self.nothing_selected(), truth))
        for taken, possible in ((True, intervals.may_be_true), (False, intervals.may_be_false)):
            with writer.branch(f"if {writer.call(possible, truth)}:", term.condition, taken):
                value = self.number(term.then if taken else term.otherwise)
                writer.lines.append(f"{result} = {writer.call(intervals.hull, result, value)}")
        return result

    def accumulate(self, variable: str, value: str) -> None:
        """An item that a filter may or may not let through leaves either result possible."""
        if self._sure:
            value = self.writer.temporary(value)
            either = self.writer.call(intervals.hull, variable, value)
            value = f"{value} if {' and '.join(self._sure)} else {either}"
        super().accumulate(variable, value)

    def filtered(self, condition: Term, fault: str, visit: Callable[[], None]) -> None:
        writer, truth = self.writer, self.writer.temporary(self.number(condition))
        writer.lines.append(f"{fault} = {self.undefined_with(fault, truth)}")
        with writer.branch(f"if {writer.call(intervals.may_be_true, truth)}:", condition):
            self._sure.append(f"not {writer.call(intervals.may_be_false, truth)}")
            visit()
            self._sure.pop()

    def undefined_with(self, value: str, other: str) -> str:
        return f"({value} if {other}[0] == {other}[0] else {self.literal(math.nan)})"

    def selection(self, wanted: str, position: str, item: str, so_far: str) -> str:
        overlap = f"{position}[0] <= {wanted}[1] and {wanted}[0] <= {position}[1]"
        return f"{self.writer.call(intervals.hull, so_far, item)} if {overlap} else {so_far}"

    def nothing_selected(self) -> str:
        return "(math.inf, -math.inf)"

    def within_list(self, found: str, wanted: str, length: str) -> str:
        valid = self.writer.call(intervals.are_positions, wanted, f"{length}[0]")
        return f"({found} if {valid} else {self.literal(math.nan)})"
