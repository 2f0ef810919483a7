"""Formulae over values, and the connectives. Each class's `matches` is its meaning."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import inf
from typing import Any, cast

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import ATOM, OPERAND, Printer
from rhocalc.calculus.processes import parts
from rhocalc.calculus.terms import (
    FALSE,
    TRUE,
    Env,
    Name,
    Naming,
    Node,
    Pattern,
    Private,
    Symbol,
    Term,
    Var,
    is_closed,
    substitute,
)
from rhocalc.calculus.values import NUMBERS, Tuple
from rhocalc.errors import RhoError

_DEFERRED = Symbol("deferred")  # in an env: negations that wait for their variables


class Formula(Pattern):
    """`fields` gives the constructor's arguments, so substitution and traversal are written once."""

    __slots__ = ()

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        """Each extension of `env` under which the term satisfies this. Use `solutions` from outside."""
        raise NotImplementedError

    def solutions(self, term: Term, env: Env) -> Iterator[Env]:
        ways = self.matches(term, env)
        if type(ways) is tuple and not (ways and _DEFERRED in ways[0]):  # no way, or just one
            return iter(ways)
        return self._settled(ways)

    def solution(self, term: Term, env: Env) -> Env | None:
        ways = self.matches(term, env)
        if type(ways) is tuple and not (ways and _DEFERRED in ways[0]):
            return ways[0] if ways else None
        return next(self._settled(ways), None)

    def ways(self, term: Term, env: Env) -> list[Env]:
        if not self.is_ambiguous():
            return [] if (found := self.solution(term, env)) is None else [found]
        return list({frozenset(found.items()): found for found in self.solutions(term, env)}.values())

    def binds(self) -> bool:
        """Whether it has a variable of its own."""
        return bool(self.free) and any(child.binds() for child in self.children())

    def is_ambiguous(self) -> bool:
        """Whether, as a pattern, it may bind its variables in several ways, as `k!(v) | _` may."""
        return bool(self.free) and any(child.is_ambiguous() for child in self.children())

    def has_unordered_variables(self) -> bool:
        return any(child.has_unordered_variables() for child in self.children())

    def _settled(self, ways: Iterable[Env]) -> Iterator[Env]:
        """The ways in which the negations that waited for their variables hold too."""
        for found in ways:
            if _DEFERRED in found:
                found = found.copy()
                if any(negated.holds(subject, found) for negated, subject in found.pop(_DEFERRED)):
                    continue
            yield found

    def holds(self, term: Term, env: Env | None = None) -> bool:
        return self.solution(term, env or {}) is not None

    def substitute(self, env: Env) -> Formula:
        def inner(field: Any) -> Any:
            return tuple(map(inner, field)) if type(field) is tuple else substitute(field, env)

        return type(self)(*map(inner, self.fields()))

    def children(self) -> list[Formula]:
        spread = [item for field in self.fields() for item in (field if type(field) is tuple else [field])]
        return [item for item in spread if isinstance(item, Formula)]

    def walk(self) -> Iterator[Formula]:
        yield self
        for child in self.children():
            yield from child.walk()

    def depth(self) -> int:
        """How many levels of a term it looks into."""
        return max((child.depth() for child in self.children()), default=0)

    def sizes(self) -> tuple[int, float]:
        """Bounds on the number of parallel components in a term that satisfies this."""
        return 0, inf

    def operand(self, printer: Printer) -> str:
        """Its text, in brackets if it needs them under a connective."""
        return self.text(printer)


def formula_of(reading: Reading) -> Formula:
    """The namespace of a `count` or a `payloads`, or the formula of a `holds`."""
    return cast(Formula, reading.args[0])


def index_patterns(reading: Reading) -> tuple[Formula, ...]:
    """The formulae by which a `fired` or a `propensity` selects a key's indices."""
    return cast("tuple[Formula, ...]", reading.args)


def match_all(formulae: Sequence[Formula], terms: Sequence[Term], env: Env) -> Iterable[Env]:
    """Match by position. The commonest formulae are inlined, since large networks spend time here."""
    if len(formulae) != len(terms):
        return ()
    env = env.copy()
    branching = []
    for formula, term in zip(formulae, terms):  # noqa: B905
        if type(formula) is Equal:
            if formula.value != term:
                return ()
        elif type(formula) is Capture and type(term) is int:
            if env.setdefault(formula.variable, term) != term:
                return ()
        elif formula is not ANYTHING:
            branching.append((formula, term))
    envs: Iterable[Env] = (env,)
    for formula, term in branching:
        envs = [found for known in envs for found in formula.matches(term, known)]
    return envs


class Anything(Formula):
    __slots__ = ()

    def __init__(self) -> None:
        self._holds(())

    def fields(self) -> tuple[Any, ...]:
        return ()

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        return (env,)

    def text(self, printer: Printer) -> str:
        return "_"


ANYTHING = Anything()


class Equal(Formula):
    __slots__ = ("value",)

    def __init__(self, value: Term) -> None:
        self.value = value
        self._holds((value,))

    def fields(self) -> tuple[Any, ...]:
        return (self.value,)

    def substitute(self, env: Env) -> Formula:
        return Equal(substitute(self.value, env))

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        return (env,) if term == self.value else ()

    def depth(self) -> int:
        def nesting(value: Term) -> int:
            inner = value.items if type(value) is Tuple else value
            return 1 + max(map(nesting, inner), default=0) if type(inner) is tuple else 0

        return nesting(self.value)

    def sizes(self) -> tuple[int, float]:
        size = sum(parts(self.value).values())
        return size, size

    def text(self, printer: Printer) -> str:
        if isinstance(self.value, Name | Private | Var):
            return "=" * printer.in_pattern + printer.value(self.value, OPERAND)
        text = printer.value(self.value, ATOM)
        literal = not isinstance(self.value, Node | tuple) or text.isidentifier()
        return text if literal or not printer.in_pattern else f"={{{text}}}"


class Capture(Formula):
    """A variable. If it is already bound, the term must agree."""

    __slots__ = ("variable",)

    def __init__(self, variable: Var) -> None:
        self.variable = variable
        self._holds((variable,))

    def fields(self) -> tuple[Any, ...]:
        return (self.variable,)

    def substitute(self, env: Env) -> Formula:
        return Equal(env[self.variable])

    def binds(self) -> bool:
        return True

    def form(self, naming: Naming) -> Hashable:
        return Capture, self.variable.form(naming)

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        if self.variable in env:
            return (env,) if env[self.variable] == term else ()
        return ({**env, self.variable: term},) if is_closed(term) else ()

    def text(self, printer: Printer) -> str:
        return printer.identifier(self.variable)


TYPES = {
    "Int": lambda term: type(term) is int,
    "Number": lambda term: type(term) in NUMBERS,
    "String": lambda term: type(term) is str,
    "Bool": lambda term: term is TRUE or term is FALSE,
    "List": lambda term: type(term) is tuple,
}


class OfType(Formula):
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name
        self._holds(())

    def fields(self) -> tuple[Any, ...]:
        return (self.name,)

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        return (env,) if TYPES[self.name](term) else ()

    def sizes(self) -> tuple[int, float]:
        return 1, 1

    def text(self, printer: Printer) -> str:
        return self.name


class Single(Formula):
    """A formula that looks inside exactly one component."""

    __slots__ = ()

    def depth(self) -> int:
        return 1 + super().depth()

    def sizes(self) -> tuple[int, float]:
        return 1, 1


class Items(Single):
    """A list, with `rest` for its tail if it is open-ended, or a tuple."""

    __slots__ = ("is_tuple", "items", "rest")

    def __init__(
        self, items: tuple[Formula, ...], rest: Formula | None = None, is_tuple: bool = False
    ) -> None:
        self.items = items
        self.rest = rest
        self.is_tuple = is_tuple
        self._holds((items, rest))

    def fields(self) -> tuple[Any, ...]:
        return self.items, self.rest, self.is_tuple

    def substitute(self, env: Env) -> Formula:
        return cast(Items, super().substitute(env)).folded()

    def folded(self) -> Formula:
        """The literal that this is, if it is one, so that `=xs` and its value written out are one pattern."""
        values = tuple([item.value for item in self.items if type(item) is Equal and is_closed(item.value)])
        if self.rest or len(values) < len(self.items):
            return self
        return Equal(Tuple(values) if self.is_tuple else values)

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        values = term.items if type(term) is Tuple else term
        if type(values) is not tuple or (values is term) == self.is_tuple:
            return ()
        if self.rest is None:
            return match_all(self.items, values, env)
        split = len(self.items)
        return match_all((*self.items, self.rest), (*values[:split], values[split:]), env)

    def text(self, printer: Printer) -> str:
        inside = ", ".join(item.text(printer) for item in self.items)
        if self.is_tuple:
            return f"({inside}{',' * (len(self.items) == 1)})"
        return f"[{inside} ...{self.rest.text(printer)}]" if self.rest else f"[{inside}]"


class Unary(Formula):
    __slots__ = ("inner",)

    def __init__(self, inner: Formula) -> None:
        self.inner = inner
        self._holds((inner,))

    def fields(self) -> tuple[Any, ...]:
        return (self.inner,)


class Not(Unary):
    __slots__ = ()

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        if any(type(name) is Var and name not in env for name in self.free):
            return ({**env, _DEFERRED: (*env.get(_DEFERRED, ()), (self.inner, term))},)
        settled = {name: value for name, value in env.items() if name is not _DEFERRED}
        return () if self.inner.holds(term, settled) else (env,)

    def text(self, printer: Printer) -> str:
        return f"not {self.inner.operand(printer)}"


class Connective(Formula):
    __slots__ = ("operands",)
    symbol: str

    def __init__(self, operands: tuple[Formula, ...]) -> None:
        self.operands = operands
        self._holds(operands)

    def fields(self) -> tuple[Any, ...]:
        return (self.operands,)

    def text(self, printer: Printer) -> str:
        return f" {self.symbol} ".join(operand.operand(printer) for operand in self.operands)

    def operand(self, printer: Printer) -> str:
        return f"({self.text(printer)})"


class And(Connective):
    __slots__ = ()
    symbol = "and"

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        return match_all(self.operands, [term] * len(self.operands), env)

    def sizes(self) -> tuple[int, float]:
        lows, highs = zip(*(operand.sizes() for operand in self.operands), strict=True)
        return max(lows), min(highs)


class Or(Connective):
    __slots__ = ()
    symbol = "or"

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        return (found for operand in self.operands for found in operand.matches(term, env))

    def sizes(self) -> tuple[int, float]:
        lows, highs = zip(*(operand.sizes() for operand in self.operands), strict=True)
        return min(lows), max(highs)


class Modal(Formula):
    """`can(F)`, `must(F)`, `nu(X, F)`, or the `X` of a `nu`. These hold of states of the chain, not terms."""

    __slots__ = ("inner", "kind", "variable")

    def __init__(self, kind: str, inner: Formula | None, variable: str = "") -> None:
        self.kind = kind
        self.inner = inner
        self.variable = variable
        self._holds((inner,))

    def fields(self) -> tuple[Any, ...]:
        return self.kind, self.inner, self.variable

    def matches(self, term: Term, env: Env) -> Iterable[Env]:
        raise RhoError("model", "can, must and nu look at the whole chain, so only a query may use them")

    def text(self, printer: Printer) -> str:
        if self.inner is None:
            return self.variable
        return f"{self.kind}({f'{self.variable}, ' * (self.kind == 'nu')}{self.inner.text(printer)})"


def is_structural(formula: Formula) -> bool:
    return not any(type(part) is Modal for part in formula.walk())


def name_text(formula: Formula, printer: Printer) -> str:
    """A formula in the place of a channel."""
    text = formula.operand(printer)
    return f"@{text}" if text[0] in '["' else text.removeprefix("*")
