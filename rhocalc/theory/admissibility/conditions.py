"""A `where` as steps of the search. An ill-typed one has no way through: it is neither true nor false.

Logic and equality are settled here. Arithmetic is only recorded in the store, for `arithmetic` to judge.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from rhocalc.calculus.expressions import If, Op
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import FALSE, TRUE, Term, Var, evaluate, free_in, is_closed, truth
from rhocalc.calculus.values import Tuple
from rhocalc.errors import RhoError
from rhocalc.expressions.row import NUMBER, REAL
from rhocalc.logic.formulae import ANYTHING, Capture, Items
from rhocalc.theory.admissibility import store as kind
from rhocalc.theory.admissibility.matching import match
from rhocalc.theory.admissibility.search import (
    Outcome,
    either,
    guess,
    holds,
    let,
    of_kind,
    same,
    unless,
    wait,
)
from rhocalc.theory.admissibility.store import (
    Application,
    Bindings,
    Goal,
    Hole,
    Partial,
    Shape,
    Steps,
    Store,
    bag,
)

# Each comparison in terms of `<`: whether it swaps its operands, and whether it negates the answer.
_ORDERS = {"<": (False, False), ">": (True, False), ">=": (False, True), "<=": (True, True)}
_PREDICATES = {*_ORDERS, "==", "!=", "not"}
_OPERANDS = {
    **dict.fromkeys(("+", "-", "*", "/", "negate", "abs"), kind.NUMBER),
    **dict.fromkeys(("%", "div", "floor", "min", "max", "clamp"), kind.REAL),
    "len": kind.LIST | kind.STRING | kind.TUPLE,
}
# The operators that can take rational numbers to a float.
IRRATIONAL = {"^"} | {
    name
    for name, row in OPERATORS.items()
    if row.machine and not row.rational and row.gives in (NUMBER, REAL)
}
_DIVISIONS = ("/", "%", "div")
_LONGEST_PATTERN = 100


def is_arithmetic(application: Application) -> bool:
    name, operands, _ = application
    return name == "^" or (name in _OPERANDS and not (name in ("min", "max") and len(operands) == 1))


def is_linear(name: str, operands: Sequence[Partial]) -> bool:
    unknown = [type(operand) is Hole for operand in operands]
    return not (name == "^" or (name == "*" and all(unknown)) or (name in _DIVISIONS and unknown[1]))


def condition(where: Term) -> Steps:
    """The steps that test a `where`. They run last, since the formulae often settle the question first."""
    return () if where is TRUE else ((wait,), (_test, where, True))


def _test(store: Store, env: Bindings, expression: Term, wanted: bool) -> Outcome:
    if type(expression) is If:
        branches = ((True, expression.then), (False, expression.otherwise))
        return [
            (((_test, expression.condition, taken), (_test, branch, wanted)), env)
            for taken, branch in branches
            if branch is not truth(not wanted)
        ]
    if type(expression) is not Op or expression.name not in _PREDICATES:
        return _with_values(env, (expression, truth(wanted)), _compare, "==", True)
    if expression.name == "not":
        return _test(store, env, expression.args[0], not wanted)
    return _with_values(env, expression.args, _compare, expression.name, wanted)


def _with_values(env: Bindings, expressions: tuple[Term, ...], *step: Any) -> Outcome:
    """Evaluate each expression, then take the step with their values as its last argument."""
    slots = [object() for _ in expressions]
    steps = [(_value, expression, slot) for expression, slot in zip(expressions, slots, strict=True)]
    return [((*steps, (_call, step, slots)), env)]


def _call(store: Store, env: Bindings, step: tuple[Any, ...], slots: list[object]) -> Outcome:
    return [(((*step, tuple([store.resolve(env[slot]) for slot in slots])),), env)]


def _compare(
    store: Store, env: Bindings, name: str, wanted: bool, values: tuple[Partial, Partial]
) -> Outcome:
    if name not in _ORDERS:
        return [(((same, *values) if wanted is (name == "==") else (unless, (same, *values)),), env)]
    if (known := store.all_closed(values)) is not None:
        return _evaluated(Op(name, known), {}) is truth(wanted)
    swaps, negates = _ORDERS[name]
    less = (holds, Application("<", values[::-1] if swaps else values), wanted is not negates)
    return [
        ((*[(of_kind, value, kinds) for value in values], less), env) for kinds in (kind.REAL, kind.STRING)
    ]


def _evaluated(expression: Term, env: Bindings) -> Term | None:
    try:
        return evaluate(expression, env)
    except RhoError as error:
        if error.kind not in ("model", "runtime"):
            raise
        return None


def _value(store: Store, env: Bindings, expression: Term, slot: object) -> Outcome:
    variables = [name for name in free_in((expression,)) if type(name) is Var]
    if any(variable not in env for variable in variables):
        return False
    if type(expression) is Var:
        is_rows = store.kinds(env[expression]) == kind.ROWS
        return let(store, env, slot, _collected(store, env, env[expression]) if is_rows else env[expression])
    if type(expression) is Op and expression.name == "len" and type(expression.args[0]) is Var:
        rows = env[expression.args[0]]
        if store.kinds(rows) == kind.ROWS and rows.surplus:
            return _result(store, env, slot, Application("+", (len(rows.fields), rows.surplus)))
        if store.kinds(rows) == kind.ROWS:
            return let(store, env, slot, len(rows.fields))
    known = {variable: store.closed(env[variable]) for variable in variables}
    if None not in known.values():
        value = _evaluated(expression, known)
        return value is not None and is_closed(value) and let(store, env, slot, value)
    if type(expression) is If:
        branches = ((True, expression.then), (False, expression.otherwise))
        return [(((_test, expression.condition, taken), (_value, to, slot)), env) for taken, to in branches]
    if type(expression) is Op and expression.name in _PREDICATES:
        return [(((_test, expression, to is TRUE), (let, slot, to)), env) for to in (TRUE, FALSE)]
    if type(expression) is Op:
        return _with_values(env, expression.args, _apply, expression.name, slot)
    if type(expression) is Tuple:
        return _with_values(env, expression.items, _apply, "tuple", slot)
    return [((guess(store, f"a `where` computes {brief(expression)}"), (let, slot, Hole())), env)]


def _collected(store: Store, env: Bindings, rows: Shape) -> Partial:
    """The list that a `j...` stands for: what the binds gave it, with the numbers ascending."""
    items = tuple([Hole() for _ in rows.fields])
    if rows.surplus or sum(getattr(name, "collects", False) for name in env) > 1:
        store.doubt = store.doubt or "a `where` reads the entries of a collected list"
        return kind.listed(items, Hole(kind.LIST))
    application = Application("sorted", rows.fields)
    if application not in store.results:
        store.results[application] = result = Hole(kind.LIST)
        ascending = [
            (
                unless,
                (of_kind, low, kind.REAL),
                (of_kind, high, kind.REAL),
                (holds, Application("<", (high, low))),
            )
            for low, high in pairwise(items)
        ]
        steps = (same, result, kind.listed(items)), (same, bag(items), bag(rows.fields)), *ascending
        store.woken.append(Goal(True, steps, {}))
    return store.results[application]


def _apply(store: Store, env: Bindings, name: str, slot: object, values: tuple[Partial, ...]) -> Outcome:
    first = values[0]
    if (known := store.all_closed(values)) is not None and name != "tuple":
        return _value(store, env, Op(name, known), slot)
    application = Application(name, values, None if is_linear(name, values) else slot)
    steps: Steps
    if name in ("list", "tuple"):
        steps = (
            (let, slot, kind.listed(values) if name == "list" else Shape(kind.TUPLE, (kind.listed(values),))),
        )
    elif name in _OPERANDS and is_arithmetic(application):
        steps = tuple([(of_kind, value, _OPERANDS[name]) for value in values])
        steps += ((unless, (same, values[-1], 0)),) * (name in _DIVISIONS)
        steps += ((_result, slot, application),)
        if store.has_sets and name in ("+", "-"):
            on_sets = Application(f"set {name}", values)
            is_defined = (_is_defined, f"a `where` may use `{name}` on a set or a map", on_sets)
            return [(steps, env), (((of_kind, first, kind.OTHER), is_defined, (_result, slot, on_sets)), env)]
    elif name == "^" and type(values[1]) is int and values[1] > 0:
        steps = (of_kind, first, kind.NUMBER), (_result, slot, application)
    elif name in IRRATIONAL and name != "float":
        steps = guess(store, f"a `where` uses `{name}`, which is non-linear"), (let, slot, Hole(kind.NUMBER))
    elif name == "index" and type(listed := store.closed(first)) is tuple:
        steps = (holds, application), (_result, slot, application)
        store.woken.append(Goal(True, ((wait,), (_look_up, application, listed)), {}))
    elif name == "index" and type(values[1]) is int and values[1] < _LONGEST_PATTERN:
        return values[1] >= 0 and _item(store, env, slot, first, values[1])
    else:
        # Of any other function we know only that equal arguments give equal results.
        steps = guess(store, f"a `where` uses `{name}`", application), (_result, slot, application)
    return [(steps, env)]


def _is_defined(store: Store, env: Bindings, reason: str, application: Application) -> Outcome:
    return [((guess(store, reason, application),), env)]


def _result(store: Store, env: Bindings, slot: object, application: Application) -> Outcome:
    if application not in store.results:
        kinds = kind.OTHER if application.name in ("set +", "set -") else kind.ANY
        store.results[application] = Hole(kind.NUMBER if is_arithmetic(application) else kinds)
    return let(store, env, slot, store.results[application])


def _look_up(store: Store, env: Bindings, application: Application, table: tuple[Term, ...]) -> Outcome:
    """Tie `xs[i]` to its table. This is left until last, as keys mostly differ whatever the table holds."""
    position = application.operands[1]
    if not store.assumed.get(application, True):
        return unless(store, env, (either, *[((same, position, n),) for n in range(len(table))]))
    if application not in store.results:
        return True
    result = store.results[application]
    rows = [(n, item) for n, item in enumerate(table) if same(store, env, position, n)]
    return [(((same, result, item), (same, position, n)), env) for n, item in rows]


def _item(store: Store, env: Bindings, slot: object, sequence: Partial, position: int) -> Outcome:
    item = Var("item")
    prefix = Items((*[ANYTHING] * position, Capture(item)), ANYTHING)
    fetch = (_value, item, slot)
    return [
        (((match, prefix, sequence), fetch), env),
        (((of_kind, sequence, kind.TUPLE), (_in_tuple, prefix, sequence), fetch), env),
        (((of_kind, sequence, kind.STRING), (_character, slot, sequence, position)), env),
    ]


def _in_tuple(store: Store, env: Bindings, prefix: Items, sequence: Partial) -> Outcome:
    return match(store, env, prefix, kind.fields(store.resolve(sequence))[0])


def _character(store: Store, env: Bindings, slot: object, text: Partial, position: int) -> Outcome:
    application = Application("character", (store.resolve(text), position))
    return [((guess(store, "a `where` indexes a string", application), (_result, slot, application)), env)]
