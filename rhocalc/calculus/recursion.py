"""Recursive defs. A use of one stays folded while a receipt or an `after` guards it.

With `def Gene() = { for (_ <<- on) { protein!() | Gene() } }`, the term `Gene()` evaluates to that receipt.
The `Gene()` in its body is a `Call`, which unfolds when the receipt fires.
"""

from collections.abc import Iterable
from typing import Any

from rhocalc.calculus.processes import NIL, After
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.terms import (
    READY,
    STATE,
    UNFOLD,
    Compound,
    Constant,
    Env,
    Node,
    Term,
    Var,
    hiding,
    substitute,
    unfolded,
)


class Definition(Constant):
    """A def that uses itself, directly or through others. Its body is set once all of those exist."""

    __slots__ = ("body", "variables")

    def __init__(self, text: str, variables: tuple[Var, ...]) -> None:
        super().__init__(text)
        self.variables = variables
        self.body: Term = NIL  # evaluated as far as it can be without the arguments

    def contents(self) -> tuple[Any, ...]:
        return (self.body,)


class Call(Compound):
    """A folded use. Two are congruent when they use one def, and their arguments are congruent."""

    __slots__ = ("args", "definition")

    def __init__(self, definition: Definition, args: tuple[Term, ...]) -> None:
        self.definition = definition
        self.args = args
        self._holds((UNFOLD, *args))

    def fields(self) -> tuple[Any, ...]:
        return self.definition, self.args

    def substitute(self, env: Env) -> Term:
        folded = hiding(env, (UNFOLD,))  # the body may put an argument under a receipt
        args = tuple([substitute(arg, folded) for arg in self.args])
        if UNFOLD not in env:
            return Call(self.definition, args)
        env[READY].spend(10)
        bindings: Env = {name: env[name] for name in (READY, STATE) if name in env}
        bindings.update(zip(self.definition.variables, args, strict=True))
        return unfolded(substitute(self.definition.body, bindings), env)


def unguarded(definitions: Iterable[Definition]) -> Definition | None:
    """One of these defs that reaches itself with no receipt or `after` between, if any does."""
    # For each def, the defs and the variables that unfolding a use of it reaches.
    reached: dict[Definition, set[Node]] = {definition: set() for definition in definitions}

    def walk(part: Any, found: set[Node], seen: set[int]) -> None:
        if isinstance(part, tuple):
            for item in part:
                walk(item, found, seen)
        elif type(part) is Var:
            found.add(part)
        elif isinstance(part, Compound) and part.free and id(part) not in seen:
            seen.add(id(part))
            if type(part) is Call:
                inner = reached.setdefault(part.definition, set())
                found.update({part.definition}, [one for one in inner if type(one) is Definition])
                pairs = zip(part.definition.variables, part.args, strict=True)
                walk(tuple([arg for variable, arg in pairs if variable in inner]), found, seen)
            elif type(part) is Receipt:
                walk(tuple([arm.binds for arm in part.arms]), found, seen)
            else:
                walk(part.delay if type(part) is After else part.fields(), found, seen)

    size = -1
    while size != (size := len(reached) + sum(map(len, reached.values()))):
        for definition, found in list(reached.items()):
            walk(definition.body, found, set())
    return next((definition for definition, found in reached.items() if definition in found), None)
