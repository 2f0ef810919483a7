"""Keeps a rate that is too small for a float from becoming 0, which would disable its redexes.

It becomes the smallest float of its sign. Only the operators that lead from a rate's value down to its
factors are changed, so the argument of a logarithm, a divisor or a condition is worked out as ever.
"""

import math
from fractions import Fraction

from rhocalc.calculus.expressions import If, Loop, Op
from rhocalc.calculus.terms import Term, is_dynamic
from rhocalc.engine.codegen.numbers import Points
from rhocalc.engine.kernels.underflow import SMALLEST
from rhocalc.expressions import floats
from rhocalc.expressions.row import Form, Operator
from rhocalc.native.kernel import inline
from rhocalc.theory.rates import comprehension, is_op

# These give a small result for a small argument, and never lose one.
_PASSING = {"+", "-", "negate", "abs", "min", "max", "clamp", "float", "tanh", "sin", "sum", "list"}


@inline
def unless_lost(result: float, a: float, b: float) -> float:
    """A zero that comes of underflow has the sign of the true result."""
    return math.copysign(SMALLEST, result) if result == 0 and a != 0 and b != 0 else result


@inline
def _scaled(result: float, a: float) -> float:
    """The size of a lost value is unknown, so nothing is taken to bring it back into range."""
    return math.copysign(SMALLEST, result) if abs(a) == SMALLEST and 0 < abs(result) < 1 else result


@inline
def _times(a: float, b: float) -> float:
    return _scaled(_scaled(unless_lost(a * b, a, b), a), b)


@inline
def _divide(a: float, b: float) -> float:
    return _scaled(unless_lost(floats.divide(a, b), a, b), a)


@inline
def _power(a: float, b: float) -> float:
    return _scaled(unless_lost(floats.power(a, b), a, b), a)


@inline
def _sqrt(a: float) -> float:
    return _scaled(math.sqrt(a), a) if 0 <= a < math.inf else math.nan


@inline
def _exp(a: float) -> float:
    return unless_lost(floats.exp(a), a, a)


_KEEPING: dict[str, Form] = {
    "*": _times,
    "prod": _times,
    "/": _divide,
    "^": _power,
    "sqrt": _sqrt,
    "exp": _exp,
}


class RatePoints(Points):
    """Writes the code of a rate that does not move."""

    _carriers: tuple[Term, ...] | None = None  # the arguments that keep a small value; None for all of them
    _keeps = True

    def number(self, term: Term) -> str:
        outer = self._keeps, self._carriers
        self._keeps &= self._carriers is None or any(term is one for one in self._carriers)
        self._carriers = _carriers(term)
        code = super().number(term if is_dynamic(term) or not self._keeps else kept(term))
        self._keeps, self._carriers = outer
        return code

    def apply(self, row: Operator, args: list[str], slack: tuple[float, ...] = ()) -> str:
        if self._keeps and row.name in _KEEPING:
            return self.writer.call(_KEEPING[row.name], *args)
        return super().apply(row, args, slack)


def _carriers(term: Term) -> tuple[Term, ...] | None:
    if type(term) is If:
        return term.then, term.otherwise
    if type(term) is not Op:
        return None
    if loop := comprehension(term, "sum", "prod", "mean", "min", "max"):
        return (loop.body,)
    if term.name in ("/", "^"):
        return term.args[:1]
    return None if term.name in _PASSING or term.name in ("*", "prod", "mean", "sqrt") else ()


def kept(term: Term) -> Term:
    """A monomial or a static term, with each constant that could underflow guarded."""
    if type(term) is If:
        return If(term.condition, kept(term.then), kept(term.otherwise), term.place)
    if type(term) is Loop and term.kind == "list":
        return Loop("list", term.ranges, kept(term.body), term.place)
    if type(term) is not Op or not (term.name in _PASSING or term.name in _KEEPING):
        return term
    carried = 0 if term.name == "exp" else 1 if term.name in ("/", "^") else len(term.args)
    args = (*map(kept, term.args[:carried]), *term.args[carried:])
    if term.name in _PASSING or is_dynamic(term):
        return Op(term.name, args, term.place)
    if (sign := _true_sign(term, args)) is None:
        return term
    return If(Op("==", (term, 0)), Op("*", (sign, SMALLEST)), term, term.place)


def _true_sign(term: Op, args: tuple[Term, ...]) -> Term | None:
    """The sign of a static operation whose float is 0, or None if it needs no guard."""
    if term.name == "exp":
        return 1
    if term.name == "sqrt":
        return None if args == term.args else _sign(args[0])
    if term.name == "^":
        return Op("^", (_sign(args[0]), args[1]))
    if term.name == "prod":
        loop = comprehension(Op("prod", args), "prod")
        if loop:
            return Op("prod", (Loop("list", loop.ranges, _sign(loop.body), loop.place),))
        listed = args[0]
        return Op("prod", (Op("list", tuple(map(_sign, listed.args))),)) if is_op(listed, "list") else None
    scales = args[1:] if term.name == "/" else args
    is_scaling = any(isinstance(scale, int | Fraction) and (1e-9 < scale < 1e9) for scale in scales)
    return None if is_scaling and args == term.args else Op("*", tuple(map(_sign, args)))


def _sign(term: Term) -> Term:
    return Op("/", (Op("clamp", (term, -SMALLEST, SMALLEST)), SMALLEST))
