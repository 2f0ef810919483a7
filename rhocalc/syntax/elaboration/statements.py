"""Parse trees to keys: the price, the costs and the update."""

from itertools import pairwise
from typing import cast

from attrs import evolve
from lark import Tree

from rhocalc.calculus.expressions import Loop, Op, Reading, readings_in
from rhocalc.calculus.terms import STATE, TRUE, Term, Var, evaluate, is_dynamic, takes_draws
from rhocalc.logic.formulae import Formula
from rhocalc.syntax.elaboration import formulae, readings, terms
from rhocalc.syntax.elaboration.scope import AMPLITUDE, PROCESS, RATE, UPDATE, Declared, Scope
from rhocalc.syntax.parser import Syntax
from rhocalc.theory.keys import Add, Assign, Branch, Cost, Each, Key, Local, Remove, Statement, assignments

UPDATE_USES = 1000
_PRICES = ("rate", "instant", "amplitude")


def indices(node: Syntax, scope: Scope, may_collect: bool = False) -> tuple[tuple[Var, ...], Scope]:
    tokens = node.children if node else []
    variables, inner = scope.fresh(token for token in tokens if token.type == "NAME")
    for before, token in pairwise(tokens):
        if token.type == "DOTS":
            if not may_collect:
                raise scope.error(token, "only a key's index can collect with `...`")
            if before == "_":
                raise scope.error(before, "an index that collects needs a name, as in j...")
            cast(Var, inner.locals[before]).collects = True
    return variables, inner


def key(scope: Scope, name: Syntax, brackets: Syntax, shape: Syntax, where: Syntax, body: Syntax) -> Key:
    """A key, or the default when it has no formula."""
    variables, inner = indices(brackets, scope, may_collect=True)
    formula: Formula | None = None if shape is None else evaluate(formulae.formula(shape, scope, variables))
    condition = TRUE if where is None else inner.constant(where)
    prices: list[tuple[Syntax, Term]] = []
    costs = []
    before = inner  # here every `let` is inlined, since a price sees the state before the update
    steps = [_as_meant(step, scope) for step in body.children]
    for statement in steps:
        first, *rest = statement.children
        if statement.data in _PRICES:
            access = before.may_read(AMPLITUDE if statement.data == "amplitude" else RATE)
            price = 1 if rest[0] is None else terms.term(rest[0], access)
            readings.check(price, rest[0], access)
            prices.append((first, price))
        elif statement.data == "cost":
            costs.append(Cost(*(evaluate(before.may_read(RATE).static(part, "a cost")) for part in rest)))
        elif statement.data == "let":
            before = before.binding({str(first): terms.shared(rest[0], before.may_read(UPDATE))})
    if len(prices) != 1:
        message = f"{name} needs exactly one `rate`, `instant` or `amplitude`"
        raise scope.error(prices[1][0] if prices else name, message)
    steps = [step for step in steps if step.data not in (*_PRICES, "cost")]
    (word, price), update = prices[0], block(steps, inner, may_add=False)
    return Key(
        str(name),
        variables,
        formula,
        condition,
        price,
        word == "amplitude",
        tuple(costs),
        update,
        scope.place(name),
        word == "instant",
    )


def _as_meant(step: Syntax, scope: Scope) -> Syntax:
    """`instant(x);` and `remove(x);` call an update if the model has one of that name."""
    if step.data not in ("instant", "remove"):
        return step
    word, argument = step.children
    if getattr(scope.globals.get(word), "kind", "") != "update":
        return step
    if getattr(argument, "data", "") not in ("parens", "tuple"):
        return step
    first, *others = argument.children
    rest = others[0].children if others and others[0] else []
    return Tree("perform", [word, Tree("args", [first, *rest])])


def intervention(steps: list[Syntax], scope: Scope, variables: tuple[Var, ...], word: Syntax) -> Key:
    update = block(steps, scope, may_add=True)
    return Key("at", variables, None, TRUE, 0, update=update, place=scope.place(word))


def block(steps: list[Syntax], scope: Scope, may_add: bool) -> tuple[Statement, ...]:
    reader = _Reader(may_add)
    update = reader.block(steps, scope.may_read(UPDATE))
    written = {step.target.subject for step in assignments(update)}
    for node, where, value in reader.lists:
        if not written.isdisjoint(reading.subject for reading in readings_in(value)):
            raise where.error(
                node, "a `let` cannot keep a list of weights that change; keep its sum or its entries"
            )
    return update


class _Reader:
    def __init__(self, may_add: bool) -> None:
        self.may_add = may_add
        self.lists: list[tuple[Syntax, Scope, Term]] = []
        self._performing: list[str] = []
        self._performed = 0

    def block(self, steps: list[Syntax], scope: Scope) -> tuple[Statement, ...]:
        update: list[Statement] = []
        for written in steps:
            step = _as_meant(written, scope)
            first, *rest = step.children
            match step.data:
                case "let":
                    scope.may_bind(first)
                    scope = scope.binding({str(first): self._kept(first, rest[0], scope, update)})
                case "assign":
                    update.append(Assign(self._target(first, rest[0], scope), terms.term(rest[1], scope)))
                case "each":
                    (variable,), inner = scope.fresh([first])
                    source = scope.static(rest[0], "the list of an `each`")
                    update.append(Each(variable, source, self.block(rest[1].children, inner)))
                case "branch":
                    then, otherwise = rest
                    others = (
                        []
                        if otherwise is None
                        else otherwise.children
                        if otherwise.data == "body"
                        else [otherwise]
                    )
                    update.append(
                        Branch(
                            terms.term(first, scope),
                            self.block(then.children, scope),
                            self.block(others, scope),
                        )
                    )
                case "perform":
                    self._perform(first, rest[0].children if rest[0] else [], scope, update)
                case "add" if self.may_add:
                    process = scope.may_read(PROCESS).process(rest[0])
                    if any(name is not STATE and is_dynamic(name) for name in getattr(process, "free", ())):
                        raise scope.error(first, "`add` may read a weight itself, but not through a `let`")
                    update.append(Add(process))
                case "remove" if self.may_add:
                    update.append(Remove(formulae.formula(rest[0], scope)))
                case "add" | "remove":
                    raise scope.error(first, f"`{first}` is allowed only in an `at` block")
                case _:
                    raise scope.error(
                        first,
                        f"`{first}` belongs directly in a key, not under `if`, `each`, `at` or `update`",
                    )
        return tuple(update)

    def _kept(self, name: Syntax, node: Syntax, scope: Scope, update: list[Statement]) -> Term:
        """What a name stands for from here on: the expression itself, unless later writes could change it."""
        value = terms.shared(node, scope)
        if not is_dynamic(value):
            return value
        if type(value) is Loop or (type(value) is Op and value.name in ("list", "++")):
            if takes_draws(value):
                raise scope.error(node, "a `let` cannot keep a list of draws; keep its sum or its entries")
            self.lists.append((node, scope, value))
            return value
        variable = Var(str(name))
        variable.free |= {STATE}
        update.append(Local(variable, value))
        return variable

    def _target(self, name: Syntax, args: Syntax, scope: Scope) -> Reading:
        meaning = scope.meaning(name)
        if meaning is None:
            raise scope.undeclared(name)
        if type(meaning) is not Declared or meaning.kind not in ("weight", "trace"):
            raise scope.error(name, f"{name} is not a weight or a trace, so `:=` cannot change it")
        return cast(Reading, readings.named(name, args.children if args else [], scope))

    def _perform(self, name: Syntax, args: list[Syntax], scope: Scope, update: list[Statement]) -> None:
        meaning = scope.globals.get(name)
        if meaning is None:
            raise scope.undeclared(name)
        if type(meaning) is not Declared or meaning.kind != "update":
            raise scope.error(name, f"{name} is not an update")
        if name in self._performing:
            raise scope.error(name, f"{name} is defined in terms of itself")
        scope.check_arity(name, len(args), meaning.arity, meaning.arity)
        _, parameters, body = meaning.syntax.children
        given = {
            str(p): self._kept(p, arg, scope, update)
            for p, arg in zip(parameters.children, args, strict=True)
        }
        self._performed += 1
        if self._performed > UPDATE_USES:
            raise scope.error(name, f"a key may unfold {UPDATE_USES:,} uses of updates at most", "limit")
        self._performing.append(name)
        update += self.block(body.children, evolve(meaning.scope, locals=given, access=UPDATE))
        self._performing.pop()
