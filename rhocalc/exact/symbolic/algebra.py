"""Terms with open params, as sympy expressions.

A comparison that involves a symbol is decided at the params' present values, and the outcome is noted. What
is derived then holds wherever all the notes do.
"""

import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import sympy

from rhocalc.calculus.expressions import If, Op
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import FALSE, TRUE, Term, Var, evaluate, is_closed
from rhocalc.calculus.values import Undefined, is_number, number, wrong
from rhocalc.errors import RhoError

MAX_OPERATIONS = 200  # in the formula of one weight

# The operators on lists that still work when the items hold symbols.
_ON_LISTS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: list(items),
    "++": operator.add,
    "len": lambda items: sympy.Integer(len(items)),
    "index": lambda items, position: dict(enumerate(items))[position],
}
_ON_LISTS |= {".length": _ON_LISTS["len"], ".nth": _ON_LISTS["index"]}


class Algebra:
    def __init__(self, params: dict[Var, Term]) -> None:
        self.meanings: dict[Var, Any] = {name: sympy.Symbol(name.text, real=True) for name in params}
        self.point = {self.meanings[name]: self.expression(value) for name, value in params.items()}
        self.notes: dict[Any, None] = {}
        self._stand_ins: dict[Any, Var] = {}

    def term(self, expression: Any) -> Term:
        """A number, or a variable that stands for the expression."""
        if expression.is_Rational:
            return number(Fraction(expression.p, expression.q))
        if expression not in self._stand_ins:
            self._stand_ins[expression] = Var(str(expression))
            self.meanings[self._stand_ins[expression]] = expression
        return self._stand_ins[expression]

    def weight(self, term: Term) -> Any:
        """An expression in a normal form, so that equal weights make equal states."""
        found = self.expression(term)
        if sympy.count_ops(found) > MAX_OPERATIONS:
            message = f"a weight's formula grows past {MAX_OPERATIONS} operations; try fewer symbols"
            raise RhoError("limit", message, getattr(term, "place", None))
        return found if found.is_Atom else sympy.cancel(found)

    def expression(self, term: Term) -> Any:
        """True is 1, and a float is the decimal that it prints as."""
        if type(term) is Var and term in self.meanings:
            return self.meanings[term]
        if type(term) is If:
            return self.expression(term.then if self.expression(term.condition) != 0 else term.otherwise)
        if type(term) is tuple:
            return list(map(self.expression, term))
        if not is_closed(term):
            return self._operation(term)
        value = evaluate(term)
        if value is TRUE or value is FALSE:
            return sympy.Integer(value is TRUE)
        if not is_number(value):
            raise wrong("a part of a closed form", "a number", value)
        return sympy.Rational(str(value.real)) + sympy.I * sympy.Rational(str(value.imag))

    def _operation(self, term: Term) -> Any:
        name = term.name if type(term) is Op else ""
        args = [self.expression(arg) for arg in term.args] if type(term) is Op else []
        try:
            if name in _ON_LISTS:
                return _ON_LISTS[name](*args)
            if type(term) is Op and (row := OPERATORS[name]).symbolic:
                form = partial(row.symbolic, partial(self._compare, term))
                if not row.fold:
                    return form(*args)
                among = args[0] if len(args) == 1 else args
                folded = (
                    reduce(form, among) if among or not row.fold.allows_empty else sympy.S(row.fold.start)
                )
                return folded / len(among) if row.fold.averages else folded
        except TypeError, ValueError, AttributeError, KeyError:
            pass  # an argument has the wrong type
        raise RhoError(
            "model", f"{brief(term)} has no closed form in these symbols", getattr(term, "place", None)
        )

    def _compare(self, term: Op, left: Any, relation: str, right: Any) -> bool:
        """Decide a comparison within a term, unless the term is undefined at the params' present values.

        sympy's own result cannot show that, since it takes `sqrt(p) * sqrt(p)` for `p`.
        """
        evaluate(term, {name: self._present(name) for name in term.free if name in self.meanings})
        return self._decide(left, relation, right)

    def _present(self, name: Any) -> Term:
        value = self.meanings[name].xreplace(self.point)
        if not value.is_finite:
            raise Undefined("model", f"{name.text} is undefined at the present values of the params")
        return number(Fraction(value.p, value.q) if value.is_Rational else complex(value))

    def _decide(self, left: Any, relation: str, right: Any) -> bool:
        claim = sympy.Rel(sympy.expand(left - right), 0, relation)
        holds = bool(claim.xreplace(self.point))
        if claim.free_symbols:
            self.notes[claim if holds else claim.negated] = None
        return holds

    def fires(self, rate: Any) -> bool:
        """Whether a rate is positive. A rate that is positive for all positive symbols counts as such."""
        positive = {symbol: sympy.Dummy(positive=True) for symbol in rate.free_symbols}
        if rate.xreplace(positive).is_positive and all(self.point[symbol] >= 0 for symbol in positive):
            self.notes.update(dict.fromkeys(symbol > 0 for symbol in positive))
            return True
        if not (level := rate.xreplace(self.point)).is_nonnegative:
            raise RhoError("runtime", f"its rate is {'negative' if level.is_negative else 'not finite'}")
        return self._decide(rate, ">" if level else "!=", 0)


def simplified(notes: Iterable[Any]) -> list[Any]:
    """The same conditions, with the linear ones in a single symbol cut down to the tightest."""
    tightest: dict[tuple[Any, bool], tuple[Any, Any]] = {}
    others = []
    for note in notes:
        if not note.free_symbols:
            continue
        (symbol, *more), difference = sorted(note.free_symbols, key=str), note.lhs - note.rhs
        slope = difference.diff(symbol)
        if more or not slope.is_Rational or not slope:
            others.append(note.canonical)
            continue
        bound = -difference.subs(symbol, 0) / slope
        solved = note.func(symbol, bound) if slope > 0 else note.func(bound, symbol).reversed
        if solved.rel_op in ("==", "!="):
            others.append(solved)
            continue
        is_upper = solved.rel_op[0] == "<"
        rank = (bound if is_upper else -bound, solved.rel_op.endswith("="))
        if (symbol, is_upper) not in tightest or rank < tightest[symbol, is_upper][0]:
            tightest[symbol, is_upper] = rank, solved
    order = sorted(tightest, key=lambda side: (str(side[0]), side[1]))
    bounds = [tightest[side][1] for side in order]

    def is_implied(note: Any) -> bool:
        return note.rel_op == "!=" and any(bound.subs(note.lhs, note.rhs) == sympy.false for bound in bounds)

    return [*bounds, *(note for note in dict.fromkeys(others) if not is_implied(note))]
