"""Parse trees to formulae, for declarations and for patterns, which differ only in what an identifier is."""

from collections.abc import Mapping
from math import inf

from attrs import evolve, frozen
from lark import Token, Tree

from rhocalc import limits
from rhocalc.calculus.processes import NIL
from rhocalc.calculus.terms import Name, Var, free_in, is_dynamic
from rhocalc.calculus.values import whole
from rhocalc.errors import RhoError, placed
from rhocalc.logic.entries import Entries
from rhocalc.logic.formulae import (
    ANYTHING,
    TYPES,
    And,
    Capture,
    Equal,
    Formula,
    Items,
    Modal,
    Not,
    OfType,
    Or,
)
from rhocalc.logic.spatial import Comm, In, Out, Separation, separation
from rhocalc.syntax.elaboration.scope import EMPTY_MAP, LITERALS, Declared, Scope
from rhocalc.syntax.parser import Syntax

_BINDERS = ("receipt", "contract", "select", "new")
FORMS = ("out", "comm", "leak", "can", "must", "nu")


def formula(node: Syntax, scope: Scope, indices: tuple[Var, ...] = ()) -> Formula:
    """A formula in a declaration. `indices` are its variables, and every other identifier is a value."""
    return _Reader(scope, {index.text: index for index in indices}).read(node)


def pattern(
    node: Syntax, scope: Scope, captured: dict[str, Var], shared: dict[str, Var] | None = None
) -> Formula:
    """A formula in a receipt or a case. Each identifier binds afresh, and is added to `captured`."""
    return _checked(_Reader(scope, {} if shared is None else shared, captured).read(node), node, scope)


def test(node: Syntax, scope: Scope) -> Formula:
    """The pattern of a `matches`, in which an identifier matches anything and binds nothing."""
    return _checked(_Reader(scope, {}, {}, binds=False).read(node), node, scope)


def _checked(found: Formula, node: Syntax, scope: Scope) -> Formula:
    for part in found.walk():
        if type(part) is Modal:
            raise scope.error(node, "a pattern looks at a value alone, so it cannot use can, must or nu")
        if not _may_bind(part) and part.binds():
            raise scope.error(node, f"the pattern {part} could bind its variables in two ways, or in none")
    return found


def _may_bind(part: Formula) -> bool:
    """Whether a pattern may have variables here. `k!(v) | _` may, but `x | _` has a way for every subset."""
    if type(part) is Separation:
        any_size = [operand for operand in part.operands if operand.sizes()[1] == inf]
        return len(any_size) < 2 or not any(operand.binds() for operand in any_size)
    if type(part) is In or type(part) is Comm:
        return len(part.channels) == 1 and not getattr(part, "rest", None)
    return type(part) not in (Not, Or)


@frozen
class _Reader:
    scope: Scope
    variables: dict[str, Var]
    captured: dict[str, Var] | None = None  # given only in a pattern
    fixed_points: Mapping[str, bool] = {}  # the variables of enclosing `nu`s, and whether each is negated
    repeated: bool = False  # inside the `N` of `comm(N...)`
    binds: bool = True

    def read(self, node: Syntax) -> Formula:
        if isinstance(node, Token):
            return self._identifier(node) if node.type == "NAME" else self._value(node)
        children = node.children
        match node.data:
            case "name" | "block" | "quote" | "drop" | "parens" | "phrase":
                return self.read(children[0])
            case "outer":
                return evolve(self, captured=None, variables={})._value(children[0])
            case "disj" | "conj":
                return (Or if node.data == "disj" else And)(self._each(children))
            case "not_":
                flipped = {name: not negated for name, negated in self.fixed_points.items()}
                return Not(evolve(self, fixed_points=flipped).read(children[0]))
            case "proc":
                return self._separation(self._each(children), node)
            case "copies":
                return self._copies(children[0], children[2])
            case "list":
                rest = self.read(children[2]) if children[1:] else None
                return Items(self._args(children[0]), rest).folded()
            case "map":
                *entries, _, rest = children[1:]
                return self._entries(self._each(entries[::2]), self._each(entries[1::2]), rest)
            case "call" if children[0] == "Set" and type(self.scope.globals.get("Set")) is not Declared:
                if children[2] and not children[3]:
                    raise self.scope.error(
                        children[2], "a remainder needs a name, as in Set(1 ...rest) or ..._"
                    )
                return self._entries(self._args(children[1]), None, children[3])
            case "tuple":
                return Items((self.read(children[0]), *self._args(children[1])), None, True).folded()
            case "send":
                return Out(self.read(children[0]), self._args(children[2]), children[1] == "!!" or None)
            case "in_":
                return self._in(children[0].children)
            case "call" if children[0] in FORMS:
                if children[3]:
                    raise self.scope.error(children[3], "this `...` takes no name after it")
                return self._form(children[0], children[1].children if children[1] else [], children[2])
        return self._value(node)

    def _each(self, nodes: list[Syntax]) -> tuple[Formula, ...]:
        return tuple([self.read(node) for node in nodes])

    def _args(self, args: Syntax) -> tuple[Formula, ...]:
        return self._each(args.children) if args else ()

    def _entries(
        self, keys: tuple[Formula, ...], values: tuple[Formula, ...] | None, rest: Syntax
    ) -> Formula:
        return Entries(keys, values, rest and self.read(rest), self.captured is not None).folded()

    def _joined(self, node: Syntax) -> list[Syntax]:
        return node.children if isinstance(node, Tree) and node.data == "arg" else [node]

    def _identifier(self, token: Syntax) -> Formula:
        name = str(token)
        if name == "_":
            return ANYTHING
        if name in TYPES:
            return OfType(name)
        if name in ("ByteArray", "Uri") and self.captured is not None:
            return Not(ANYTHING)  # Rholang has these types, and no value here is of either
        if name in self.fixed_points:
            if self.fixed_points[name]:
                raise self.scope.error(token, f"{name} is negated, so nu({name}, ...) has no fixed point")
            return Modal("variable", None, name)
        if self.captured is not None and name not in LITERALS:
            if not self.binds:
                return ANYTHING
            if name in self.captured:
                raise self.scope.error(
                    token, f"{name} is bound twice here; compare two variables in the body"
                )
            self.captured[name] = self.variables.setdefault(name, Var(name))
        if name not in self.variables:
            return self._value(token)
        if self.variables[name].collects and not self.repeated:
            raise self.scope.error(
                token, f"{name}... collects from several binds, so it belongs in comm(N...)"
            )
        return Capture(self.variables[name])

    def _value(self, node: Syntax) -> Formula:
        if isinstance(node, Token) and type(channel := self.scope.meaning(node)) is Name:
            return Equal(channel)
        if self.captured is not None:
            node = self._outer_only(node)
        try:
            value = self.scope.binding(self.variables if self.captured is None else {}).term(node)
        except RhoError as error:
            if self.captured is None or getattr(node, "data", "") not in _BINDERS:
                raise
            rule = "in a pattern, a receipt or a `new` is a literal and binds nothing; use in(N, F)"
            raise RhoError(error.kind, f"{error.message}\n{rule}", error.place) from None
        if is_dynamic(value) and self.captured is None:
            raise self.scope.error(node, "a formula may read params and indices, but not weights or counts")
        if not free_in((value,)).isdisjoint(self.variables.values()):
            raise self.scope.error(node, "a formula cannot compute with its own variable; use a `where`")
        return Equal(value)

    def _outer_only(self, node: Syntax) -> Syntax:
        """Arithmetic in a pattern, with the `=` taken off its variables. A bare one has nothing to bind."""
        if not isinstance(node, Tree):
            if getattr(node, "type", "") == "NAME" and node not in LITERALS:
                raise self.scope.error(
                    node, f"{node} would bind afresh here; write ={node} for the outer one"
                )
            return node
        if node.data == "outer":
            return node.children[0]
        if node.data in _BINDERS:
            return node
        word = {"call": 0, "method": 1}.get(node.data)  # the position of a function's or a method's name
        return Tree(node.data, [c if n == word else self._outer_only(c) for n, c in enumerate(node.children)])

    def _separation(self, operands: tuple[Formula, ...], node: Syntax) -> Formula:
        if any(type(part) is Modal for operand in operands for part in operand.walk()):
            raise self.scope.error(
                node, "can, must and nu hold of a whole term, so they cannot stand under `|`"
            )
        with placed(self.scope.place(node)):
            return separation(operands)

    def _copies(self, count: Syntax, body: Syntax) -> Formula:
        with placed(self.scope.place(count)):
            copies = whole(self.scope.constant(count), "a number of copies", least=0)
            limits.within(copies, limits.FORMULA_COPIES, "copies in a formula")
        return self._separation((self.read(body),) * copies, body)

    def _in(self, args: list[Syntax]) -> Formula:
        if len(args) > 2:
            raise self.scope.error(args[2], "in(...) takes channels and at most a formula for the body")
        bodies = [Equal(NIL) if body == Equal(EMPTY_MAP) else body for body in self._each(args[1:])]
        return In(self._each(self._joined(args[0])), *bodies)

    def _form(self, word: Syntax, args: list[Syntax], dots: Syntax) -> Formula:
        least, most = {"can": (1, 1), "must": (1, 1), "nu": (2, 2)}.get(word, (1, inf))
        self.scope.check_arity(word, len(args), least, most)
        if dots and word != "comm":
            raise self.scope.error(dots, "`...` belongs in comm(N...) or in a list")
        if word == "nu":
            if getattr(args[0], "type", "") != "NAME":
                raise self.scope.error(args[0], "nu takes a variable and a formula, as in nu(X, can(X))")
            inner = evolve(self, fixed_points={**self.fixed_points, str(args[0]): False})
            return Modal("nu", inner.read(args[1]), str(args[0]))
        if word in ("can", "must"):
            return Modal(str(word), self.read(args[0]))
        if word != "comm":
            return Out(self.read(args[0]), self._each(args[1:]) or None, False if word == "leak" else None)
        channels = self._joined(args[0])
        if args[1:] and (dots or len(channels) > 1):
            raise self.scope.error(args[1], "only a single-bind comm takes values; add `and out(N, F) | _`")
        if not dots:
            return Comm(self._each(channels), None, self._each(args[1:]) or None)
        fixed, rest = self._each(channels[:-1]), evolve(self, repeated=True).read(channels[-1])
        return Comm(
            fixed, rest, None, tuple([v for v in self.variables.values() if v.collects and v in rest.free])
        )
