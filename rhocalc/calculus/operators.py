"""Every operator by name, and its exact meaning on terms: check the types, apply, make a term of the result.

>>> MEANINGS["/"](1, 3)
Fraction(1, 3)
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from rhocalc.calculus.collections import COLLECTION_OPERATORS, OVERLOADS
from rhocalc.calculus.graphs import GRAPH_OPERATORS
from rhocalc.calculus.terms import Term, truth
from rhocalc.calculus.values import NeedsGroups, Subset, Undefined, boolean, items, number, real, wrong
from rhocalc.expressions.row import NUMBER, REAL, TRUTH, WHOLE, Kind, Operator
from rhocalc.expressions.table import NUMERIC

OPERATORS = {row.name: row for row in (*NUMERIC, *COLLECTION_OPERATORS, *GRAPH_OPERATORS)}

type Meaning = Callable[..., Term]

_RESULTS: dict[Kind, Meaning] = {NUMBER: number, REAL: number, WHOLE: number, TRUTH: truth}
_WITHOUT_THE_GROUP = ("len", ".length", "list")  # these need not know which binds of a threshold fired


def _checked(row: Operator, position: int, value: Term) -> Any:
    """An argument as the row's exact form takes it."""
    kind = row.takes[min(position, len(row.takes) - 1)]
    if type(value) is Subset and row.name not in _WITHOUT_THE_GROUP:
        user = "a comparison" if row.gives is TRUTH else "an index" if row.name == "index" else row.name
        raise NeedsGroups(f"{user.lstrip('.')} needs to know which binds fired")
    if kind is TRUTH:
        return boolean(value)
    if not kind.types or type(value) in kind.types:
        return value
    if kind is NUMBER or kind is REAL:
        return real(value)
    if row.notation == "method":
        raise wrong(f"{'an argument' if position else 'the subject'} of {row.name}", kind.description, value)
    if row.notation == "infix":
        raise wrong(f"the {'right' if position else 'left'} side of {row.name}", kind.description, value)
    raise wrong(f"the {('first', 'second', 'third', 'fourth')[position]} argument", kind.description, value)


def _applied(row: Operator, exact: Meaning, *args: Term) -> Term:
    if args and (overload := OVERLOADS.get((row.name, type(args[0])))):
        return overload(*args)
    result = exact(*[_checked(row, position, value) for position, value in enumerate(args)])
    return _RESULTS[row.gives](result) if row.gives in _RESULTS else result


def _binary(row: Operator) -> Meaning:
    """Most of what is evaluated has two small whole numbers, which need no checks."""
    exact, finish = row.exact, _RESULTS[row.gives]

    def apply(left: Term, right: Term) -> Term:
        if type(left) in REAL.types and type(right) in REAL.types:
            result = exact(left, right)
            return result if type(result) is int and -(2**62) < result < 2**62 else finish(result)
        return _applied(row, exact, left, right)

    return apply


def _folded(row: Operator, combine: Meaning, *args: Term) -> Term:
    assert row.fold
    among = items(args[0], row.name) if len(args) == 1 else args
    if not among and not row.fold.allows_empty:
        raise Undefined("model", f"an empty list has no {row.name}")
    result = reduce(
        combine, among, row.fold.start if row.fold.allows_empty or row.fold.averages else among[0]
    )
    return MEANINGS["/"](result, len(among)) if row.fold.averages else result


def _meaning(row: Operator) -> Meaning:
    if row.name == "list":
        return row.exact
    if row.draws:
        return lambda generator, *args: _applied(row, partial(row.exact, generator), *args)
    if row.machine and len(row.takes) == 2:
        return partial(_folded, row, _binary(row)) if row.fold else _binary(row)
    return partial(_applied, row, row.exact)


MEANINGS = {name: _meaning(row) for name, row in OPERATORS.items()}
