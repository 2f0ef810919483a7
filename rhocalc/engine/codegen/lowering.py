"""Rates and updates as Python source over cells.

Whatever is known before the configuration is (params, indices, literals, which entry of a table is meant)
becomes an *operand*, which Python works out for each reaction. So the source depends only on the shape of the
theory, and nothing that a user wrote appears in it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Literal, NamedTuple

from attrs import Factory, define

from rhocalc.calculus.expressions import If, Let, Loop, Op, Probe, suspended
from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import FALSE, READY, TRUE, Budget, Env, Node, Term, Var, free_in, is_dynamic
from rhocalc.errors import RhoError
from rhocalc.theory.keys import Add, Assign, Branch, Each, Local, Statement
from rhocalc.theory.lattice import denominator_of, is_rational, lattice_constants
from rhocalc.theory.rates import comprehension, is_op


class Operand(NamedTuple):
    kind: Literal["constant", "cell", "loop", "arrival"]
    term: Term  # for a loop, its Block
    guard: Term  # the static condition under which the code uses it


class Write(NamedTuple):
    operand: int
    table: str
    denominator: int  # of the fixed constants that it adds, assigns or clamps to; 0 if it does anything else
    constants: list[Term]  # those that depend on indices


@define(eq=False)
class Block:
    """The operands of an entry, or of one pass of a loop."""

    variable: Var | None = None
    source: Term = None
    condition: Term = TRUE
    operands: dict[Operand, int] = Factory(dict)
    writes: list[Write] = Factory(list)
    masked: bool = False  # it runs over a threshold's binds, so passes are skipped unless they were picked
    runs: bool = False  # passes over consecutive cells are merged into one, for the vector units
    free: frozenset[Node] = frozenset()

    def varies(self, operand: Operand) -> bool:
        used = operand.term.free if operand.kind == "loop" else free_in((operand.term,))
        return self.variable in used or self.variable in free_in((operand.guard,))


_INFIX = ("+", "-", "*")
_CALLS = {"/": "divide", "^": "power", "abs": "abs", **{f: f for f in ("exp", "log", "sqrt", "sin", "cos")}}
_FOLDS = {
    "sum": "{} + {}",
    "mean": "{} + {}",
    "prod": "{} * {}",
    "min": "lesser({}, {})",
    "max": "greater({}, {})",
}
_STARTS = {"sum": "0.0", "mean": "0.0", "prod": "1.0", "min": "math.inf", "max": "-math.inf"}


def prepared(term: Term) -> Term:
    """A static term with its constant parts worked out once."""
    return suspended(term, {READY: Budget()})


class Lowering:
    """Writes one entry of a routine."""

    def __init__(self, inexact: set[str], definitions: Env, in_update: bool) -> None:
        self.inexact = inexact
        self.definitions = definitions
        self.in_update = in_update
        self.block = self.top = Block()
        self.guard: Term = TRUE
        self.lines: list[str] = []
        self.locals: dict[Var, str] = {}
        self._names = 0
        self._id = 0

    def source(self, result: str) -> str:
        return "\n".join([*self._loads(self.top, 0, "base"), *self.lines, f"return {result}"])

    def statements(self, update: tuple[Statement, ...]) -> None:
        for step in update:
            match step:
                case Assign(target, value):
                    self._assign(target, value)
                case Local(variable, value):
                    self.locals[variable] = self._temporary(self.number(value))
                case Each(variable, source, (Branch(condition, then, ()),)) if not is_dynamic(condition):
                    with self._loop(variable, source, condition):
                        self.statements(then)
                case Each(variable, source, body):
                    with self._loop(variable, source):
                        self.statements(body)
                case Branch(condition, then, otherwise):
                    for taken in self._branches(condition):
                        self.statements(then if taken else otherwise)
                case Add(process):
                    self.lines.append(f"schedule(m, m.time, {self._operand('arrival', process)})")

    def _assign(self, target: Probe, value: Term) -> None:
        cell, result = self._operand("cell", target), self._temporary(self.number(value))
        constants = lattice_constants(value, target, self.definitions) if target.kind == "weight" else None
        position = self.block.operands[Operand("cell", prepared(target), self.guard)]
        known = [*map(prepared, constants or ())]
        denominator = 0 if constants is None else denominator_of(known)
        self.block.writes.append(
            Write(position, target.subject, denominator, [c for c in known if free_in((c,))])
        )
        exact = constants is not None and (is_dynamic(value) or self._is_drawn(value))
        self.lines.append(f"bad |= int(not abs({result}) < math.inf)")
        self.lines.append(f"v[{cell}] = " + (f"snap({result}, m.lattice[{cell}])" if exact else result))
        if target.kind == "trace":
            self.lines.append(f"v[{cell} + 1] = m.time")

    def number(self, term: Term) -> str:
        """An expression for a term's value as a float. It may first add lines."""
        if not (is_dynamic(term) or self._is_drawn(term)):
            return f"v[{self._operand('constant', term)}]"
        match term:
            case Var():
                return self.locals[term]
            case Probe(kind="now"):
                return "m.time"
            case Probe():
                return ("decayed(m, {})" if term.kind == "trace" else "v[{}]").format(
                    self._operand("cell", term)
                )
            case If():
                result = self._temporary("0.0")
                for taken in self._branches(term.condition):
                    self.lines.append(f"{result} = {self.number(term.then if taken else term.otherwise)}")
                return result
            case Let():
                return self.number(prepared(term))
            case Op() if term.name in _FOLDS or term.name in ("len", "index"):
                return self._over_list(term)
            case Op() if found := self._operation(term):
                return found
        raise self._refusal(term)

    def _is_drawn(self, term: Term) -> bool:
        """Whether it is arithmetic on a fold over the binds, which a threshold draws as it fires."""
        if loop := comprehension(term, *_FOLDS):
            return self._over_binds(loop)
        return is_op(term, *_INFIX, *_CALLS, *_FOLDS, "negate", "clamp") and any(
            map(self._is_drawn, term.args)
        )

    def _over_binds(self, loop: Loop) -> bool:
        return self.in_update and any(getattr(source, "collects", False) for source in loop.ranges.sources)

    def _operation(self, op: Op) -> str | None:
        if op.name in ("list", "++", "range"):
            return None
        a, *others = args = [self.number(arg) for arg in op.args]
        rational = all(is_rational(arg, self.inexact, self.definitions) for arg in op.args)
        floor = "rational_floor" if rational else "floor"
        match op.name, others:
            case "-" | "+", [b] if rational:
                return f"minus({a}, {'-' * (op.name == '+')}{b})"
            case name, [b] if name in _INFIX:
                return f"({a} {name} {b})"
            case "==" | "!=" | "<" | "<=" | ">" | ">=", [b]:
                test = f"minus({a}, {b}) {op.name} 0" if rational else f"{a} {op.name} {b}"
                return f"(1.0 if {test} else 0.0)"
            case "negate" | "not", []:
                return f"(-{a})" if op.name == "negate" else f"(1.0 if {a} == 0 else 0.0)"
            case "floor" | "div", _:
                return f"{floor}(divide({a}, {others[0]}))" if others else f"{floor}({a})"
            case "%", [b]:
                a, b = self._temporary(a), self._temporary(b)
                return f"minus({a}, {b} * {floor}(divide({a}, {b})))"
            case "clamp", [low, high]:
                return f"lesser(greater({a}, {low}), {high})"
            case "float" | "re", []:
                return a
        return f"{_CALLS[op.name]}({', '.join(args)})" if op.name in _CALLS else None

    def _over_list(self, op: Op) -> str:
        if op.name in _FOLDS and len(op.args) > 1:
            return reduce(_FOLDS[op.name].format, [self.number(arg) for arg in op.args])
        wanted = self._temporary(self.number(op.args[1])) if op.name == "index" else ""
        result, length = self._temporary(_STARTS.get(op.name, "math.nan")), self._temporary("0.0")

        def visit(item: Term) -> None:
            if op.name == "index":
                self.lines.append(f"{result} = {self.number(item)} if {length} == {wanted} else {result}")
            elif op.name != "len":
                self.lines.append(f"{result} = {_FOLDS[op.name].format(result, self.number(item))}")
            self.lines.append(f"{length} += 1.0")

        self._items(op.args[0], visit)
        return length if op.name == "len" else f"divide({result}, {length})" if op.name == "mean" else result

    def _items(self, term: Term, visit: Callable[[Term], None], depth: int = 0) -> None:
        if type(term) is Loop and term.kind == "list" and (is_dynamic(term) or self._over_binds(term)):
            variables, sources, condition = term.ranges
            if depth < len(variables):
                early = depth + 1 == len(variables) and not is_dynamic(condition)
                with self._loop(variables[depth], sources[depth], condition if early else TRUE):
                    self._items(term, visit, depth + 1)
            elif is_dynamic(condition):
                for taken in self._branches(condition):
                    if taken:
                        visit(term.body)
            else:
                visit(term.body)
        elif not is_dynamic(term):
            with self._loop(item := Var("item"), term):
                visit(item)
        elif is_op(term, "list", "++"):
            for part in term.args:
                visit(part) if term.name == "list" else self._items(part, visit)
        else:
            raise self._refusal(term)

    def _refusal(self, term: Term) -> RhoError:
        rule = (
            "weights and counts can only enter arithmetic, conditions, and sums or products over fixed lists"
        )
        return RhoError(
            "model", f"cannot work out {brief(term)} during a run: {rule}", getattr(term, "place", None)
        )

    def _branches(self, condition: Term) -> Iterator[bool]:
        """Yields True inside the `if`, then False inside the `else`."""
        outer = self.guard
        for taken, head in ((True, f"if {self.number(condition)} != 0:"), (False, "else:")):
            if not is_dynamic(condition):
                self.guard = prepared(If(outer, condition if taken else Op("not", (condition,)), FALSE))
            start = len(self.lines)
            yield taken
            self.lines[start:] = [head, *_indented(self.lines[start:] or ["pass"])]
        self.guard = outer

    @contextmanager
    def _loop(self, variable: Var, source: Term, condition: Term = TRUE) -> Iterator[None]:
        """Its operands are the number of passes, then for each a header and the operands of the body."""
        if is_dynamic(source):
            raise self._refusal(source)
        block = Block(variable, prepared(source), prepared(condition))
        block.masked = self.in_update and getattr(source, "collects", False)
        self._names += 1
        outer, start, n = (self.block, self.guard, self._id), len(self.lines), self._names
        self.block, self.guard, self._id = block, TRUE, n
        yield
        self.block, self.guard, self._id = outer
        used = [o.term.free if o.kind == "loop" else free_in((o.term,)) for o in block.operands]
        block.free = free_in((block.source, block.condition, *(o.guard for o in block.operands))).union(*used)
        block.free -= {variable}
        block.runs = (
            not block.masked
            and all(
                o.kind == "constant" or (o.kind == "cell" and o.term.kind == "weight") for o in block.operands
            )
            and all(not write.denominator for write in block.writes)
        )
        inner = f"for k{n} in range(o[p{n}]):" if block.runs else f"if o[p{n}] < 0 or m.picked[o[p{n}]]:"
        body = [
            *self._loads(block, n, f"p{n} + 1"),
            f"k{n} = 0",
            inner,
            *_indented(self.lines[start:] or ["pass"]),
        ]
        offset = self._operand("loop", block)
        self.lines[start:] = [
            f"p{n} = {offset} + 1",
            f"for _ in range(o[p{n} - 1]):",
            *_indented([*body, f"p{n} += {len(block.operands) + 1}"]),
        ]

    def _operand(self, kind: Literal["constant", "cell", "loop", "arrival"], term: Term) -> str:
        operand = Operand(kind, term if kind == "loop" else prepared(term), self.guard)
        name = f"a{self._id}_{self.block.operands.setdefault(operand, len(self.block.operands))}"
        return f"{name} + k{self._id}" if self.block.variable and self.block.varies(operand) else name

    def _loads(self, block: Block, n: int, base: str) -> list[str]:
        return [f"a{n}_{position} = o[{base} + {position}]" for position in block.operands.values()]

    def _temporary(self, value: str) -> str:
        self._names += 1
        self.lines.append(f"t{self._names} = {value}")
        return f"t{self._names}"


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]
