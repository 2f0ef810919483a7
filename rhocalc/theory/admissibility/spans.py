"""Facts read directly from a `where`: the indices that it fixes, their ranges, and their strict orders."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import inf
from typing import NamedTuple

from rhocalc.calculus.expressions import If, Op
from rhocalc.calculus.terms import FALSE, Env, Term, Var, evaluate, free_in, is_closed
from rhocalc.calculus.values import REALS
from rhocalc.logic.formulae import And, Capture, Formula, Items
from rhocalc.logic.spatial import Comm, Out
from rhocalc.theory.keys import Key

Path = tuple[int, ...]
_PIECEWISE = ("+", "-", "negate", "abs", "floor", "min", "max", "clamp", "len")
_MIRRORED = {"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Span(NamedTuple):
    """An interval. An open end lies just inside its number, as (3, -1) is just below 3."""

    low: tuple[Term, int] = (-inf, 0)
    high: tuple[Term, int] = (inf, 0)

    def cut(self, other: Span) -> Span:
        return Span(max(self.low, other.low), min(self.high, other.high))


Spans = dict[Term, Span]  # by an expression over the parts of a message


def _comparisons(where: Term) -> Iterator[tuple[Term, str, Term]]:
    """Those that must all hold, each both ways round."""
    if type(where) is If and where.otherwise is FALSE:
        yield from _comparisons(where.condition)
        yield from _comparisons(where.then)
    elif type(where) is Op and where.name in _MIRRORED:
        yield where.args[0], where.name, where.args[1]
        yield where.args[1], _MIRRORED[where.name], where.args[0]


def pinned(where: Term) -> dict[Var, Term]:
    """The indices that a `where` of the form `i == 3 and ...` fixes."""
    return {
        index: value
        for index, relation, value in _comparisons(where)
        if relation == "==" and type(index) is Var and not index.collects and not free_in((value,))
    }


def _positions(formula: Formula, path: Path) -> Iterator[tuple[Var, Path]]:
    """Where the variables that a formula always binds lie in the term."""
    if type(formula) is Capture:
        yield formula.variable, path
    elif type(formula) is Items:
        for n, item in enumerate(formula.items):
            yield from _positions(item, (*path, n))
    elif type(formula) is And:
        for operand in formula.operands:
            yield from _positions(operand, path)
    elif not path and (type(formula) is Out or (type(formula) is Comm and formula.sizes() == (2, 2))):
        yield from _positions(Items((formula.children()[0], Items(formula.values or ()))), path)


def _is_linear(term: Term) -> bool:
    """The language leaves non-linear conditions undecided, even where they could be told apart."""
    if type(term) is not Op:
        return type(term) is Var or is_closed(term)
    known = list(map(is_closed, term.args))
    by_constant = any(known) if term.name in ("*", "index") else known[-1] and term.name in ("/", "%", "div")
    return (by_constant or term.name in _PIECEWISE) and all(map(_is_linear, term.args))


_part = cache(lambda path: Var(str(path)))


def spans(key: Key) -> Spans:
    """For a key on one message. Two keys that give one expression disjoint spans share no redex."""
    found: Spans = {}
    parts: Env = {}
    for quantity, relation, bound in _comparisons(key.where):
        if type(bound) in REALS and key.formula and _is_linear(quantity):
            parts = parts or {variable: _part(path) for variable, path in _positions(key.formula, ())}
            low = (bound, int(relation == ">")) if relation[0] != "<" else Span().low
            high = (bound, -(relation == "<")) if relation[0] != ">" else Span().high
            if parts and parts.keys() >= free_in((quantity,)).intersection(key.indices):
                quantity = evaluate(quantity, parts)
                found[quantity] = found.get(quantity, Span()).cut(Span(low, high))
    return found


def are_apart(one: Spans, other: Spans) -> bool:
    shared = (one[quantity].cut(other[quantity]) for quantity in one.keys() & other.keys())
    return any(low > high for low, high in shared)


def clusters(every: Sequence[Spans]) -> list[dict[int, int]]:
    """For each key and expression, a number that it shares with every key whose span meets its own."""
    by_quantity: dict[Term, list[tuple[Span, int]]] = {}
    for position, own in enumerate(every):
        for quantity, span in own.items():
            by_quantity.setdefault(quantity, []).append((span, position))
    found: list[dict[int, int]] = [{} for _ in every]
    for number, members in enumerate(by_quantity.values()):
        cluster, reach, numbers = 0, min(members)[0].low, {}
        for span, position in sorted(members):
            numbers[position] = cluster = cluster + (span.low > reach)
            reach = max(reach, span.high)
        for position in numbers if cluster else ():
            found[position][number] = numbers[position]
    return found


def are_sorted(channels: Sequence[Formula], where: Term) -> bool:
    """Whether a `where` puts these formulae in a strict order by one part of their channels."""
    below = {(a, b) for a, relation, b in _comparisons(where) if relation == "<"}
    at = [{path: variable for variable, path in _positions(channel, (0,))} for channel in channels]
    for path in set(at[0]).intersection(*at):
        left = [own[path] for own in at]
        while len(least := [b for b in left if not any((a, b) in below for a in left)]) == 1:
            left.remove(least[0])
        if not left:
            return True
    return False
